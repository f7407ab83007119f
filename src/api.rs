//! What other Rust programs may use. All of it is promised for good, so it hands out no inner type.

use crate::analysis::Status;
use crate::error::{Error, Result, require};
use crate::experiment::{Cancel, Finished, Observer, Session};
use crate::hub::Watcher;
use crate::load::Activity;
use crate::record::Record;
use crate::report;
use crate::settings::{self, Settings};
use serde_json::Value;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

/// One run against a server that is already up, set by the flags of the command of the same name.
///
/// Launching an engine, and several runs in one command, are left to [`run_command_line`](crate::run_command_line).
#[derive(Clone)]
pub struct Benchmark(Settings);

/// What a run measured. It displays as the program's summary.
#[derive(Debug, Clone)]
pub struct Outcome {
    status: Status,
    reasons: Vec<Reason>,
    notes: Vec<String>,
    result: Value,
    summary: String,
    saved: Result<Option<PathBuf>>,
}

/// Why a run is suspect or invalid.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reason {
    /// A name that never changes, such as `error_rate`.
    pub code: String,
    /// What was seen, with its figure.
    pub message: String,
    /// What to try.
    pub advice: String,
}

impl Benchmark {
    /// Like `tokpace serve`.
    ///
    /// # Errors
    /// [`Error::Input`] for a flag that is unknown, wrong, or only for the program.
    pub fn serve(flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::of(settings::Benchmark::Serve, flags)
    }

    /// Like `tokpace throughput`, with the errors of [`serve`](Self::serve).
    pub fn throughput(flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::of(settings::Benchmark::Throughput, flags)
    }

    /// Like `tokpace latency`, with the errors of [`serve`](Self::serve).
    pub fn latency(flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::of(settings::Benchmark::Latency, flags)
    }

    fn of(kind: settings::Benchmark, flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let settings = Settings::of(kind, &Vec::from_iter(flags.into_iter().map(Into::into)), &[])?;
        // An engine's guardian is the current executable, run again.
        require!(
            !settings.launch.launches() && !settings.is_in_process(),
            "only the tokpace program launches engines; start one, and give its --base-url"
        );
        require!(!settings.output.dry_run, "only the tokpace program has --dry-run");
        Ok(Self(settings))
    }

    /// Sends the load, and blocks until it has ended. It prints nothing and handles no signal.
    ///
    /// It raises the process's limit on open files, and counts the whole process's CPU time as the client's.
    ///
    /// # Errors
    /// If nothing could be measured. Requests that fail are no error: they give an [`Outcome`] that is not valid.
    pub fn run(&self) -> Result<Outcome, Error> {
        let (mut session, mut notes) = (Session::new(&Cancel::default()), Notes::default());
        let finished = session.run(self.0.clone(), None, &mut notes);
        session.close(&mut notes)?;
        let Finished { outcome, saved } = finished?;
        let reasons = outcome.verdict.reasons.iter().map(|reason| Reason {
            code: reason.code.to_string(),
            message: reason.message.clone(),
            advice: reason.advice.clone(),
        });
        Ok(Outcome {
            status: outcome.verdict.status,
            reasons: reasons.collect(),
            notes: std::mem::take(&mut notes.0.lock().unwrap_or_else(PoisonError::into_inner)),
            result: report::result_json(&outcome)?,
            summary: report::console(&outcome),
            saved,
        })
    }
}

/// Shows the command that it stands for, with secrets starred.
impl fmt::Debug for Benchmark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Benchmark").field(&crate::experiment::command_line(&self.0)).finish()
    }
}

impl Outcome {
    /// Whether the figures can be trusted. Read it before any of them.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Empty for a valid run.
    pub fn reasons(&self) -> &[Reason] {
        &self.reasons
    }

    /// What the program would have noted on stderr.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A number of the result by its key, such as `p99_ttft_ms`, or by a JSON pointer, such as
    /// `/tokpace/metrics/error_rate`. `None` if there is no such key, or it was not measured.
    pub fn figure(&self, key: &str) -> Option<f64> {
        self.result.get(key).or_else(|| self.result.pointer(key))?.as_f64()
    }

    /// The whole result, in the format of its file.
    pub fn to_json(&self) -> String {
        self.result.to_string()
    }

    /// Where `--save-result` put it, or `None` without that flag.
    ///
    /// # Errors
    /// If it could not be written after the run, as on a full disk.
    pub fn saved(&self) -> Result<Option<&Path>, Error> {
        self.saved.as_ref().map(Option::as_deref).map_err(Error::clone)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.summary)
    }
}

/// Keeps the notes, and lets the progress go.
#[derive(Clone, Default)]
pub(crate) struct Notes(Arc<Mutex<Vec<String>>>);

impl Watcher for Notes {
    fn begin(&self, _: &str, _: u64, _: Option<u64>) {}

    fn advance(&self, _: u64) {}

    fn end(&self) {}

    fn note(&self, note: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(note.into());
    }
}

impl Observer for Notes {
    fn note(&mut self, note: &str) {
        Watcher::note(self, note);
    }

    fn step(&mut self, _: &str) {}

    fn next_run(&mut self, _: &str, _: &Settings) {}

    fn begin(&mut self, _: &str, _: Option<u64>) {}

    fn advance(&mut self, _: &[Record], _: Activity) {}

    fn end(&mut self) {}

    fn watcher(&self) -> Arc<dyn Watcher> {
        Arc::new(self.clone())
    }
}
