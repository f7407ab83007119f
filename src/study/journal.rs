//! `study.state`, in the folder of a study's runs: what each was asked to be, and how the server stood up to it.
//!
//! A strategy is pure, so given the same results it asks for the same runs. To resume is to play these back to it.

use super::order::Order;
use crate::analysis::LoadResponse;
use crate::error::Result;
use crate::hub::short_hash;
use crate::results::{is_plain_name, read_text, stream_atomically};
use crate::settings::RunSpec;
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
    /// Of the flags that the study was given.
    fingerprint: String,
    pub runs: Vec<JournalRun>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JournalRun {
    pub file: String,
    pub fingerprint: String,
    pub response: LoadResponse,
    pub took: Duration,
    pub is_first_of_pair: bool,
    pub is_invalid: bool,
}

impl Journal {
    pub fn new(base: &RunSpec) -> Self {
        // A file of prompts that has been written to may hold others.
        let file = base.dataset.dataset_path.as_ref().and_then(|path| fs::metadata(path).ok());
        let file = file.map(|file| (file.len(), file.modified().ok()));
        let fingerprint = short_hash(&format!("{:?} {file:?}", base.fingerprint(&NOT_OF_A_RUN)));
        Self { format_version: FORMAT_VERSION, fingerprint, runs: Vec::new() }
    }

    /// The one in this folder, if it is of the same study.
    pub fn earlier(&self, folder: &Path) -> Option<Self> {
        let mut earlier: Self =
            serde_json::from_str(&read_text(&folder.join(JOURNAL_NAME), LARGEST_JOURNAL).ok()?).ok()?;
        // A study that an invalid run has ended would only end there again.
        while earlier.runs.pop_if(|run| run.is_first_of_pair || run.is_invalid).is_some() {}
        let is_same = earlier.format_version == FORMAT_VERSION && earlier.fingerprint == self.fingerprint;
        let stays_inside = earlier.runs.iter().all(|run| is_plain_name(&run.file));
        (is_same && stays_inside).then_some(earlier)
    }

    /// So that no later study takes it for its own.
    pub fn forget(&mut self) {
        self.fingerprint.clear();
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        stream_atomically(&folder.join(JOURNAL_NAME), |out| Ok(serde_json::to_writer(out, self)?))
    }
}

impl Order {
    /// Without its text's seed, which may be drawn anew for each process.
    pub(super) fn fingerprint(&self) -> String {
        let flags = self.spec.fingerprint(&[&NOT_OF_A_RUN[..], &["text-seed"]].concat());
        short_hash(&format!("{} {flags:?} {:?}", self.file_name, self.context.attainment))
    }
}
