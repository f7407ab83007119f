//! One launch of an engine with one setting, and what came of it.

use super::measured::Measured;
use crate::analysis::Limit;
use crate::settings::KnobValue;
use crate::words::listed;
use serde::Serialize;
use serde_json::{Map, Value, json};

/// Each name with its value. A flag that stays as the user gave it is not among them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct EngineSetting(pub Vec<(String, KnobValue)>);

#[derive(Clone)]
pub struct SettingTrial {
    pub setting: EngineSetting,
    pub devices: usize,
    pub outcome: Result<Score, Failure>,
}

#[derive(Clone)]
pub struct Score {
    /// The aim's figure. It is an estimate if the trial was dropped.
    pub figure: f64,
    /// The higher the better. It also tells apart settings whose figure is zero.
    pub merit: f64,
    /// It was so far behind the best that it was not measured in full.
    pub was_dropped: bool,
    /// The run that gave the figure.
    pub run: Measured,
    pub limit: Option<Limit>,
}

#[derive(Clone)]
pub struct Failure {
    pub kind: FailureCause,
    pub words: String,
}

/// Programs match on these names, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureCause {
    NoStart,
    OutOfMemory,
    Crashed,
    FailedRequests,
    DegenerateOutput,
    OutOfTime,
}

impl EngineSetting {
    pub fn words(&self) -> String {
        match &self.0[..] {
            [] => "the defaults".into(),
            values => listed(values.iter().map(|(name, value)| format!("{name}={value}"))),
        }
    }

    pub fn value_of(&self, name: &str) -> Option<&KnobValue> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub(super) fn json(&self) -> Map<String, Value> {
        self.0.iter().map(|(name, value)| (name.clone(), json!(value))).collect()
    }
}

impl SettingTrial {
    pub fn score(&self) -> Option<&Score> {
        self.outcome.as_ref().ok()
    }

    /// With `{port}` in it.
    pub fn command(&self) -> Option<&str> {
        Some(&self.score()?.run.result().engine()?.command)
    }
}

impl FailureCause {
    pub fn words(self) -> &'static str {
        match self {
            Self::NoStart => "did not start",
            Self::OutOfMemory => "ran out of memory",
            Self::Crashed => "crashed",
            Self::FailedRequests => "failed its requests",
            Self::DegenerateOutput => "gave degenerate output",
            Self::OutOfTime => "ran out of time",
        }
    }
}
