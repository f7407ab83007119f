//! A study's answer, and its file.

use super::capacity::FoundCapacity;
use super::curve::Curve;
use super::fit::FoundFit;
use super::measured::Measured;
use super::repeats::RepeatedRuns;
use super::tuning::FoundTuning;
use crate::error::{Error, Result};
use crate::results::comparison::{Comparison, Gate};
use crate::results::details::FORMAT_VERSION;
use crate::results::object::object;
use crate::results::reading::LARGEST_RESULT;
use crate::results::run_result::RunResult;
use crate::results::setup::SuitePart;
use crate::results::statement::Statement;
use crate::results::study_facts::StudyEnding;
use crate::results::text_file::read_text;
use crate::results::verdict::Trust;
use serde_json::{Value, json};
use std::path::Path;

#[derive(Clone)]
pub enum Findings {
    Repeats(RepeatedRuns),
    Curve(Curve),
    Capacity(FoundCapacity),
    Comparison(Comparison),
    Fit(Box<FoundFit>),
    Tuning(Box<FoundTuning>),
}

#[derive(Clone)]
pub struct Conclusion {
    pub findings: Findings,
    pub statement: Statement,
    /// Nothing cut the study short.
    pub is_complete: bool,
}

impl Conclusion {
    /// `None` while there is no run to conclude from.
    pub fn of(findings: Findings) -> Option<Self> {
        let statement = match &findings {
            Findings::Repeats(repeats) => repeats.statement()?,
            Findings::Curve(curve) => curve.statement()?,
            Findings::Capacity(found) => found.statement()?,
            Findings::Comparison(comparison) => comparison.statement(),
            Findings::Fit(found) => found.statement(),
            Findings::Tuning(found) => found.statement()?,
        };
        Some(Self { findings, statement, is_complete: true })
    }

    /// `None` unless it is a comparison with `--fail-over`.
    pub fn gate(&self) -> Option<Gate> {
        if let Findings::Comparison(comparison) = &self.findings { comparison.whole_gate() } else { None }
    }

    /// The run whose result stands for the whole.
    pub fn representative(&self) -> Option<&Measured> {
        match &self.findings {
            Findings::Repeats(repeats) => repeats.representative(),
            Findings::Capacity(found) => found.best(),
            Findings::Tuning(found) => found.representative(),
            Findings::Curve(_) | Findings::Comparison(_) | Findings::Fit(_) => None,
        }
    }

    /// Says why the study went no further. It can then be trusted at best this far.
    pub fn cut_short(&mut self, why: &str, trust: Trust) {
        self.statement.answer = format!("{} {why}", self.statement.answer.trim_end());
        self.statement.trust = self.statement.trust.max(trust);
        self.is_complete = false;
    }

    /// The representative's result, with the study's facts. `suite` is the study's own place in one.
    pub fn json(&self, suite: Option<&SuitePart>) -> Result<Value> {
        let mut json = match self.representative() {
            // Its lists by request are too long to be kept in memory for every run, so its file is copied.
            Some(Measured { path: Some(path), .. }) => read_json(path)?,
            Some(unsaved) => unsaved.result().json(),
            None => json!({"tokpace": {
                "format_version": FORMAT_VERSION,
                "version": env!("CARGO_PKG_VERSION"),
                "verdict": {"status": self.statement.trust, "reasons": []},
            }}),
        };
        let (key, facts) = match &self.findings {
            Findings::Repeats(repeats) => ("repeats", repeats.facts()),
            Findings::Curve(curve) => ("sweep", curve.facts()),
            Findings::Capacity(found) => ("capacity", found.facts()),
            Findings::Comparison(comparison) => ("comparison", comparison.facts()),
            Findings::Fit(found) => ("fit", found.facts()),
            Findings::Tuning(found) => ("tune", found.facts()),
        };
        let Statement { answer, remarks, .. } = self.statement.clone();
        let mut facts = object(facts);
        facts.extend(object(json!(StudyEnding { complete: Some(self.is_complete), answer, remarks })));
        let ours = json.get_mut("tokpace").and_then(Value::as_object_mut);
        let ours = ours.ok_or_else(|| Error::failed("a run's result was changed while the study went on"))?;
        // The run's own values of these two are true only in the folder of the runs.
        ours.insert("records_file".into(), Value::Null);
        ours.insert("suite".into(), json!(suite));
        ours.insert(key.into(), facts.into());
        Ok(json)
    }

    /// What `json` gave, as a suite has it among its results.
    pub fn as_result(&self, json: Value) -> Result<RunResult> {
        let mut result = RunResult::from_json(json)?.ok_or_else(|| Error::failed("the study gave no result"))?;
        if let Findings::Curve(curve) = &self.findings {
            for point in &curve.points {
                result.points.extend(point.repeats.runs.iter().map(|run| (point.load, run.named.result.clone())));
            }
        }
        Ok(result)
    }
}

fn read_json(path: &Path) -> Result<Value> {
    let text = read_text(path, LARGEST_RESULT)?;
    serde_json::from_str(&text).map_err(|error| Error::failed(format!("cannot read {}: {error}", path.display())))
}
