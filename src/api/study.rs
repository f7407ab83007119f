//! Several runs that answer one question, for a Rust program.

use super::hosting::check_may_run;
use super::outcome::figure_by_key;
use crate::analysis::Status;
use crate::error::{Error, Result};
use crate::hub::Watcher;
use crate::render::{PageFiles, page_of_study};
use crate::results::{RunResult, Trust};
use crate::run::{Cancel, Event, Notes, Observer, command_line};
use crate::settings::{lists_to_sweep_flags, parse, respell};
use crate::study::{FinishedStudy, StudyJob};
use serde_json::Value;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A sweep, a search for the capacity or a tuning, set by the flags of the command of the same name. Like that, it saves its files.
#[derive(Clone)]
pub struct Study(StudyJob);

/// What a study found. It displays as the program's tables and answer.
#[derive(Debug, Clone)]
pub struct Answer {
    status: Status,
    notes: Vec<String>,
    result: Option<Arc<RunResult>>,
    json: Value,
    text: String,
    saved: Option<PathBuf>,
}

/// Gathers the notes, and writes the study's page.
#[derive(Default)]
struct Listener {
    notes: Notes,
    pages: PageFiles,
}

impl Study {
    /// Like `tokpace sweep`.
    ///
    /// # Errors
    /// [`Error::Input`] for a flag that is unknown, wrong, or only for the program.
    pub fn sweep(flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        let mut words = words_of(flags)?;
        lists_to_sweep_flags(&mut words);
        Self::checked(StudyJob::sweep(parse(words.iter().filter_map(|word| word.to_str()))?)?)
    }

    /// Like `tokpace capacity`, with the errors of [`sweep`](Self::sweep).
    pub fn capacity(flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::checked(StudyJob::capacity(parse(words_of(flags)?.iter().filter_map(|word| word.to_str()))?)?)
    }

    /// Like `tokpace tune`, with the errors of [`sweep`](Self::sweep).
    pub fn tune(flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::checked(StudyJob::tune(parse(words_of(flags)?.iter().filter_map(|word| word.to_str()))?)?)
    }

    fn checked(job: StudyJob) -> Result<Self> {
        check_may_run(&job.base)?;
        job.study()?.outline()?;
        Ok(Self(job))
    }

    /// Makes the runs, and blocks until they have ended. It prints nothing and handles no signal.
    ///
    /// # Errors
    /// If an error ended it early. What it had measured by then is saved.
    pub fn run(&self) -> Result<Answer, Error> {
        let mut listener = Listener::default();
        let FinishedStudy { conclusion, paths, errors } = self.0.run(&Cancel::default(), &mut listener)?;
        errors.into_iter().next().map_or_else(|| listener.pages.check(), Err)?;
        let conclusion = conclusion.ok_or_else(|| Error::failed("the study made no run"))?;
        let json = conclusion.json(None)?;
        Ok(Answer {
            status: match conclusion.statement.trust {
                Trust::Valid => Status::Valid,
                Trust::Unchecked | Trust::Suspect => Status::Suspect,
                Trust::Invalid => Status::Invalid,
            },
            notes: listener.notes.take(),
            result: RunResult::from_json(json.clone())?.map(Arc::new),
            json,
            text: page_of_study(&conclusion).text(),
            saved: paths.map(|paths| paths.json),
        })
    }
}

/// What follows `--` is the engine's, and stays as it is spelt.
fn words_of(flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Vec<OsString>> {
    let mut ours = Vec::from_iter(flags.into_iter().map(|flag| OsString::from(flag.into())));
    let engines = ours.split_off(ours.iter().position(|word| word == "--").unwrap_or(ours.len()));
    Ok([respell(ours)?, engines].concat())
}

/// Shows the command of the run that it varies, with secrets starred.
impl fmt::Debug for Study {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Study").field(&command_line(&self.0.base)).finish()
    }
}

impl Answer {
    /// Whether the answer can be trusted. Read it before any figure.
    pub fn status(&self) -> Status {
        self.status
    }

    /// What the program would have noted on stderr.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// As [`Outcome::figure`](crate::Outcome::figure). A search also has `capacity`, and a sweep `knee`.
    pub fn figure(&self, key: &str) -> Option<f64> {
        figure_by_key(self.result.as_deref(), &self.json, key)
    }

    /// The whole result, in the format of its file.
    pub fn to_json(&self) -> String {
        self.json.to_string()
    }

    /// Its result's file. Its page and the folder of its runs are beside that.
    pub fn saved(&self) -> Option<&Path> {
        self.saved.as_deref()
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl Observer for Listener {
    fn see(&mut self, event: Event<'_>) {
        if let Some(note) = self.pages.see(&event) {
            self.notes.note(&note);
        }
        self.notes.see(event);
    }

    fn watcher(&self) -> Arc<dyn Watcher> {
        self.notes.watcher()
    }
}
