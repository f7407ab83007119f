//! What several runs say together, in words, and how far that can be trusted.

use super::row::ResultRow;
use super::run_result::RunResult;
use super::setup::SuitePart;
use super::verdict::Trust;
use crate::analysis::Metric;
use crate::error::{Error, Result};
use crate::settings::nearest;
use crate::words::{SIMULATED, printable};
use std::sync::Arc;

#[derive(Debug, Clone)]
pub struct Statement {
    pub answer: String,
    pub remarks: Vec<String>,
    pub trust: Trust,
}

#[derive(Debug, Clone)]
pub struct NamedResult {
    pub part: SuitePart,
    pub result: Arc<RunResult>,
}

impl NamedResult {
    pub fn row(&self) -> ResultRow {
        let mut row = ResultRow::new(self.part.clone(), String::new());
        row.take(self.result.clone());
        row
    }
}

impl Statement {
    /// Adds what speaks against the runs that it rests on.
    pub fn add_doubts<'a>(&mut self, runs: impl Iterator<Item = &'a NamedResult>) {
        let runs = Vec::from_iter(runs);
        let (predicted, measured): (Vec<&NamedResult>, Vec<_>) =
            runs.iter().partition(|run| run.result.prediction().is_some());
        if let Some(least_sure) = predicted.iter().max_by_key(|run| run.result.reasons.len()) {
            self.answer = format!("Predicted, not measured. {}", self.answer);
            self.remarks.extend(least_sure.result.reasons.iter().cloned());
            self.trust = self.trust.max(Trust::Suspect);
        }
        let suspects = Vec::from_iter(measured.iter().filter(|run| run.result.trust == Trust::Suspect));
        if let Some(NamedResult { part, result }) = suspects.first() {
            let reasons = result.reasons.join("; ");
            self.remarks.push(format!(
                "Suspect runs: {} of {}. The first, {}: {reasons}",
                suspects.len(),
                runs.len(),
                part.name
            ));
            self.trust = self.trust.max(Trust::Suspect);
        }
        let trouble = |run: &&NamedResult| Some(format!("In {}: {}", run.part.name, run.result.troubles().first()?));
        self.remarks.extend(runs.iter().find_map(trouble).map(|words| printable(&words)));
        if runs.iter().any(|run| run.result.is_simulated()) {
            self.remarks.push(SIMULATED.into());
        }
    }
}

/// The figure that a flag names by its key. The result must have it.
pub fn metric_of(result: &RunResult, key: &str, flag: &str) -> Result<Metric> {
    Metric::named(key).filter(|&metric| result.figure(metric).is_some()).ok_or_else(|| {
        let known = Vec::from_iter(result.usual_metrics().iter().map(Metric::to_string));
        let meant = nearest(key, known.iter().map(String::as_str)).map(|meant| format!("did you mean {meant}?"));
        let advice = meant.unwrap_or_else(|| format!("it has {}", known.join(", ")));
        Error::input(format!("{flag}: the result has no figure {key}; {advice}"))
    })
}
