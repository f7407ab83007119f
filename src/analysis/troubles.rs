//! The ways in which a server may not hold up.

use super::metric::Latency;
use serde::Serialize;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Stability {
    /// The longest ones, in order of time.
    pub stops: Vec<Stop>,
    pub stop_count: usize,
    /// In which any server stood still.
    pub stopped_s: f64,
    /// Of the rest of the run.
    pub output_throughput_otherwise: Option<f64>,
    pub drifts: Vec<Drift>,
    /// When its counters were first seen to have begun anew, from the start of the run.
    pub restarted_by_s: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Stop {
    pub kind: StopKind,
    /// Where there are several.
    pub server: Option<String>,
    pub start_s: f64,
    pub duration_s: f64,
    /// Those that it held up, or that failed in it.
    pub requests: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StopKind {
    /// Requests waited, and no token came.
    Freeze,
    /// It took no connections, and later answered again.
    Outage,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Drift {
    pub latency: Latency,
    /// Medians of the run's first and last fifth.
    pub first_ms: f64,
    pub last_ms: f64,
    /// From when it stayed nearer to the last.
    pub since_s: f64,
}
