//! `study.state`, in the folder of a study's runs: what each was asked to be, and how the server stood up to it.
//!
//! A strategy is pure, so given the same results it asks for the same runs. To resume is to play these back to it.

use super::order::Order;
use super::strategy::Study;
use crate::analysis::LoadResponse;
use crate::error::Result;
use crate::hub::short_hash;
use crate::results::{is_plain_name, read_text, stream_atomically};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::Path;
use std::time::Duration;

pub const JOURNAL_NAME: &str = "study.state";
const FORMAT_VERSION: u32 = 1;
const LARGEST_JOURNAL: u64 = 64 << 20;
/// They say where a study's files go or how it shows its progress.
const NOT_OF_A_RUN: [&str; 4] = ["result-dir", "result-filename", "output-json", "disable-tqdm"];

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Journal {
    format_version: u32,
    /// Of the flags of its runs, and of how it begins.
    fingerprint: String,
    /// Of its own flags. With others, such as a longer list of loads, it may go on.
    question: String,
    /// Of the size of its engine, and of its test in a suite.
    pub setting: String,
    pub has_ended: bool,
    pub runs: Vec<JournalRun>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JournalRun {
    pub file: String,
    pub fingerprint: String,
    pub response: LoadResponse,
    pub took: Duration,
    pub is_first_of_pair: bool,
    #[serde(default)]
    pub warms_next: bool,
    pub is_invalid: bool,
    /// In the place of a result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<JournalFailure>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JournalFailure {
    pub has_started: bool,
    pub error: String,
}

impl Journal {
    pub fn new(study: &dyn Study) -> Result<Self> {
        let base = &study.planner().base;
        // A file of prompts that has been written to may hold others.
        let file = base.dataset.dataset_path.as_ref().and_then(|path| fs::metadata(path).ok());
        let file = file.map(|file| (file.len(), file.modified().ok()));
        let orders = study.foreseen()?;
        let first_runs = orders.split_inclusive(|order| !order.is_first_of_pair).next().unwrap_or_default();
        let first_runs = Vec::from_iter(first_runs.iter().map(Order::fingerprint));
        Ok(Self {
            format_version: FORMAT_VERSION,
            fingerprint: short_hash(&format!("{:?} {file:?} {first_runs:?}", base.fingerprint(&NOT_OF_A_RUN))),
            question: study.planner().question.clone(),
            ..Self::default()
        })
    }

    fn read(folder: &Path) -> Option<Self> {
        let text = read_text(&folder.join(JOURNAL_NAME), LARGEST_JOURNAL).ok()?;
        let journal: Self = serde_json::from_str(&text).ok()?;
        let stays_inside = journal.runs.iter().all(|run| is_plain_name(&run.file));
        (journal.format_version == FORMAT_VERSION && stays_inside).then_some(journal)
    }

    pub fn is_like_that_in(&self, folder: &Path) -> bool {
        Self::read(folder).is_some_and(|other| other.fingerprint == self.fingerprint)
    }

    /// The one in this folder, if it is of the same study and there is more to do.
    pub fn earlier(&self, folder: &Path) -> Option<Self> {
        let mut earlier = Self::read(folder).filter(|earlier| earlier.fingerprint == self.fingerprint)?;
        // A study that a failure or an invalid run has ended would only end there again.
        while earlier.runs.pop_if(|run| run.failure.is_some()).is_some() {}
        earlier.runs.pop_if(|run| run.warms_next);
        while earlier.runs.pop_if(|run| run.is_first_of_pair || run.is_invalid).is_some() {}
        // To give its answer again would pass yesterday's runs off as today's.
        let is_answered = earlier.has_ended && earlier.question == self.question;
        (!is_answered).then_some(earlier)
    }

    /// So that no later study takes it for its own.
    pub fn forget(&mut self) {
        self.fingerprint.clear();
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        stream_atomically(&folder.join(JOURNAL_NAME), |out| Ok(serde_json::to_writer(out, self)?))
    }
}

/// Whether this folder has the runs of a study that was stopped.
pub fn is_unfinished(runs: &Path) -> bool {
    Journal::read(runs).is_some_and(|journal| !journal.has_ended)
}

impl Order {
    /// Without its text's seed, which may be drawn anew for each process.
    pub(super) fn fingerprint(&self) -> String {
        let flags = self.spec.fingerprint(&[&NOT_OF_A_RUN[..], &["text-seed"]].concat());
        short_hash(&format!("{} {flags:?} {:?}", self.file_name, self.context.attainment))
    }
}
