//! What is read back of a study's file, under its `tokpace` key.

use crate::analysis::Bounds;
use crate::settings::{Positive, Vary};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use std::path::PathBuf;

/// The code of the doubt about a search that has open bounds.
pub const OPEN_SEARCH: &str = "open_search";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StudyEnding {
    /// Nothing cut the study short.
    pub complete: Option<bool>,
    pub answer: String,
    pub remarks: Vec<String>,
}

/// Why no higher load is the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitedBy {
    Server,
    Client,
    RateLimit,
    MaxLoad,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CapacityFacts {
    pub vary: Option<Vary>,
    pub attainment: Option<f64>,
    /// A probe's first requests, one for each stream, were not held to the limits.
    pub opening_wave_excused: bool,
    pub load: Option<f64>,
    pub confirmed: Option<bool>,
    /// The truth is between these. `None` where no probe bounds it.
    pub bracket: [Option<f64>; 2],
    pub limited_by: Option<LimitedBy>,
    /// At the answer.
    pub cost_per_million_output_tokens: Option<f64>,
    pub sizing: Option<Sizing>,
    #[serde(flatten)]
    pub ending: StudyEnding,
}

/// For `--demand`. The costs are of all the replicas, at that demand.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sizing {
    pub demand: f64,
    pub replicas: u64,
    /// By the ends of the capacity's bracket, the fewest first.
    pub replicas_bracket: [Option<u64>; 2],
    /// By what share the demand could rise.
    pub headroom: f64,
    pub cost_per_month: Option<f64>,
    pub cost_per_million_output_tokens: Option<f64>,
    pub cost_per_million_tokens: Option<f64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepFacts {
    pub vary: Option<Vary>,
    pub knee: Option<Load>,
    pub points: Vec<PointFacts>,
    #[serde(flatten)]
    pub ending: StudyEnding,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PointFacts {
    pub load: Load,
    /// From the study's own file. `None` if it saved none.
    pub results: Vec<Option<PathBuf>>,
}

/// A rate or a concurrency. JSON has no infinity, so that is written as `"inf"`.
#[derive(Debug, Clone, Copy)]
pub struct Load(pub f64);

impl CapacityFacts {
    /// Where the capacity may lie, unless it is the server's own limit and confirmed.
    pub fn open_bounds(&self) -> Option<Bounds> {
        let load = self.load?;
        let is_confirmed = self.confirmed != Some(false);
        let [low, high] = self.bracket;
        if is_confirmed && self.limited_by == Some(LimitedBy::Server) {
            return None;
        }
        let least = if is_confirmed { load } else { low.unwrap_or(0.0) };
        Some(Bounds { least, most: high.unwrap_or(f64::MAX) })
    }
}

impl Serialize for Load {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Positive(self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Load {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Value::deserialize(deserializer)?.as_f64().unwrap_or(f64::INFINITY)))
    }
}
