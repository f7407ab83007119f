//! One run of a study or a suite.

use crate::analysis::{Latency, LoadResponse, Metric, Sighting, Total};
use crate::results::object::object;
use crate::results::run_result::RunResult;
use crate::results::statement::NamedResult;
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

#[derive(Debug, Clone)]
pub struct Measured {
    pub named: NamedResult,
    pub path: Option<PathBuf>,
    pub response: LoadResponse,
    /// With the engine's start, if it needed one.
    pub took: Duration,
    /// Only for a fit's probe, none of whose requests failed.
    pub sighting: Option<Arc<Sighting>>,
}

impl Measured {
    pub fn result(&self) -> &RunResult {
        &self.named.result
    }

    /// At a set rate, TTFT and E2EL count from when a request was due, so that a wait for a slot is not hidden.
    pub fn figure_from_due(&self, metric: impl Into<Metric>) -> Option<f64> {
        self.result().figure(self.metric_from_due(metric.into()))
    }

    /// How long an arrival stays, on average: a whole session, or a request.
    pub fn stay_ms(&self) -> Option<f64> {
        self.figure_from_due(Total::ConversationTime).or(self.figure_from_due(Latency::E2el.mean()))
    }

    pub fn metric_from_due(&self, metric: Metric) -> Metric {
        if self.result().is_paced() { metric.since_due() } else { metric }
    }

    /// From the study's own result.
    pub(super) fn file(&self) -> Option<&Path> {
        let path = self.path.as_ref()?;
        path.strip_prefix(path.parent()?.parent()?).ok()
    }

    pub(super) fn facts(&self) -> Map<String, Value> {
        let result = self.result();
        let count = |total| result.figure(total).map(|count| count as u64);
        let figures =
            result.usual_metrics().into_iter().map(|metric| (metric.to_string(), json!(result.figure(metric))));
        object(json!({
            "result": self.file(),
            "verdict": result.trust,
            "limit": result.diagnosis().map(|found| found.limit),
            "completed": count(Total::Completed),
            "failed": count(Total::Failed),
            "figures": Value::from_iter(figures),
        }))
    }
}

pub fn cost_of_a_million(cost_per_hour: Option<f64>, per_second: Option<f64>) -> Option<f64> {
    Some(cost_per_hour? * 1e6 / 3600.0 / per_second.filter(|&rate| rate > 0.0)?)
}
