//! One result of a report, or what became of one that was to be made.

use super::conditions::Conditions;
use super::names::{FAILED_FOLDER, INVALID_ENDING};
use super::reading::ReadMode;
use super::run_result::RunResult;
use super::setup::SuitePart;
use super::suite_state::{Entry, State};
use super::verdict::Trust;
use crate::analysis::Latency;
use crate::settings::Vary;
use crate::words::{printable, rounded, without_log};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, Clone, Default)]
pub struct ResultRow {
    /// Its folder, where the results come from several.
    pub source: Option<String>,
    pub entry: Entry,
    pub result: Option<Arc<RunResult>>,
    /// The metadata that tells it from loose results with the same conditions.
    pub variant: Conditions,
    /// A later run that was to replace it, and was invalid.
    pub later_invalid: Option<PathBuf>,
}

impl ResultRow {
    /// It has not been run.
    pub fn new(part: SuitePart, stem: String) -> Self {
        Self { entry: Entry { part, stem, ..Entry::default() }, ..Self::default() }
    }

    pub(super) fn of_suite(folder: &Path, entry: Entry, mode: ReadMode, notes: &mut Vec<String>) -> Self {
        let name = format!("{}.json", entry.stem);
        let mut row = Self { entry, ..Self::default() };
        if row.entry.state == State::Done {
            match RunResult::read_one(&folder.join(&name), mode, notes) {
                Ok(result) => row.take(result.into()),
                Err(error) => row.fail(error.to_string()),
            }
        } else if row.entry.state == State::Failed {
            let path = folder.join(FAILED_FOLDER).join(name).with_added_extension(INVALID_ENDING);
            row.result = RunResult::read_one(&path, mode, notes).ok().map(Arc::new);
        }
        row
    }

    pub fn take(&mut self, result: Arc<RunResult>) {
        self.end_as(State::Done, None);
        if result.trust == Trust::Invalid {
            self.fail(result.reasons.join("\n"));
        }
        self.result = Some(result);
    }

    pub fn fail(&mut self, reason: String) {
        self.end_as(State::Failed, Some(reason));
    }

    pub fn end_as(&mut self, state: State, reason: Option<String>) {
        self.entry.state = state;
        self.entry.reason = reason;
    }

    /// A sweep stands in a report as its points. Any other row stays as it is.
    pub fn spread(self) -> Vec<Self> {
        let Some(sweep) = self.measured().filter(|result| !result.points.is_empty()) else { return vec![self] };
        let key = sweep.sweep().and_then(|facts| facts.vary).unwrap_or(Vary::Concurrency).flag();
        let row_of_point = |(place, (load, result)): (usize, &(f64, Arc<RunResult>))| {
            let mut row = Self { entry: self.entry.clone(), ..Self::default() };
            row.entry.part = self.entry.part.at_load(key, &load.to_string());
            row.entry.checks.retain(|check| check.point.unwrap_or(0) == place);
            row.take(result.clone());
            // To find the load that is too much is what a sweep is for.
            if row.entry.state == State::Failed && !row.missed_checks() {
                row.entry.state = State::Skipped;
            }
            row
        };
        sweep.points.iter().enumerate().map(row_of_point).collect()
    }

    /// How it came out.
    pub fn in_one_line(&self) -> String {
        let mut parts = self.measured().map(main_figures_in_words).unwrap_or_default();
        parts.extend(self.entry.reason.iter().map(|reason| without_log(reason).into()));
        parts.extend(self.measured().and_then(|result| result.troubles().first().cloned()));
        printable(&format!("{}: {}", self.status(), parts.join("; ")))
    }

    pub fn measured(&self) -> Option<&RunResult> {
        self.result.as_deref().filter(|_| self.entry.state == State::Done)
    }

    /// Whether it failed, missed an assertion or was left undone.
    pub fn is_failure(&self) -> bool {
        matches!(self.entry.state, State::Failed | State::NotRun) || self.missed_checks()
    }

    pub fn missed_checks(&self) -> bool {
        self.entry.checks.iter().any(|check| !check.met)
    }

    pub fn name(&self) -> String {
        self.source.iter().fold(self.entry.part.name.clone(), |name, source| format!("{source}/{name}"))
    }

    /// Its verdict, or what kept it from having one.
    pub fn status(&self) -> String {
        match (self.entry.state, &self.result) {
            (State::Done, Some(result)) => {
                let trust = if result.prediction().is_some() { "predicted".into() } else { result.trust.to_string() };
                trust + if self.missed_checks() { ", missed SLO" } else { "" }
            }
            (State::Skipped, _) => "skipped".into(),
            (State::NotRun, _) => "not run".into(),
            (State::Failed | State::Done, _) => "failed".into(),
        }
    }
}

fn main_figures_in_words(result: &RunResult) -> Vec<String> {
    if let Some(ending) = result.study_ending() {
        return vec![ending.answer.clone()];
    }
    let named =
        [result.main_figure(), (Latency::Ttft.median(), "ms median TTFT"), (Latency::Tpot.median(), "ms median TPOT")];
    named.into_iter().filter_map(|(metric, unit)| Some(format!("{} {unit}", rounded(result.figure(metric)?)))).collect()
}
