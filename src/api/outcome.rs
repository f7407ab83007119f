//! What a run gives a Rust program.

use crate::analysis::{Metric, Status};
use crate::error::{Error, Result};
use crate::render::console;
use crate::results::{ResultFile, RunResult};
use crate::run::Finished;
use serde_json::Value;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a run measured. It displays as the program's summary.
#[derive(Debug, Clone)]
pub struct Outcome {
    status: Status,
    reasons: Vec<Reason>,
    notes: Vec<String>,
    result: Arc<RunResult>,
    json: Value,
    summary: String,
    saved: Result<Option<PathBuf>>,
    stopped: Result<()>,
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

impl Outcome {
    pub(super) fn of(
        Finished { outcome: run, saved }: Finished,
        stopped: Result<()>,
        notes: Vec<String>,
    ) -> Result<Self> {
        let reasons = run.verdict.reasons.iter().map(|reason| Reason {
            code: reason.code.to_string(),
            message: reason.message.clone(),
            advice: reason.advice.clone(),
        });
        Ok(Self {
            status: run.verdict.status,
            reasons: reasons.collect(),
            notes,
            result: RunResult::of(&run, None).into(),
            json: serde_json::to_value(ResultFile::of(&run, None)).map_err(Error::failed)?,
            summary: console(&run),
            saved: saved.and_then(|saved| saved.map(|saved| saved.side_error.map_or(Ok(saved.path), Err)).transpose()),
            stopped,
        })
    }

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
        figure_by_key(Some(&self.result), &self.json, key)
    }

    /// The whole result, in the format of its file.
    pub fn to_json(&self) -> String {
        self.json.to_string()
    }

    /// Where `--save-result` put it, or `None` without that flag.
    ///
    /// # Errors
    /// If it could not be written after the run, as on a full disk.
    pub fn saved(&self) -> Result<Option<&Path>, Error> {
        self.saved.as_ref().map(Option::as_deref).map_err(Error::clone)
    }

    /// Whether the engine that it launched, if any, is gone.
    ///
    /// # Errors
    /// If the machine is not as it was found, as when a device's memory is still taken. The figures stand.
    pub fn cleaned_up(&self) -> Result<(), Error> {
        self.stopped.clone()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.summary)
    }
}

pub(super) fn figure_by_key(result: Option<&RunResult>, json: &Value, key: &str) -> Option<f64> {
    let as_metric = || result?.figure(Metric::named(key)?);
    json.get(key).or_else(|| json.pointer(key)).and_then(Value::as_f64).or_else(as_metric)
}
