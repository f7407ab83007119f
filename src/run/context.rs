//! What a run has from the study or suite that it is part of.

use crate::results::SuitePart;
use crate::server::Demand;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// One of several runs that share a server, and must not share its caches.
#[derive(Debug, Clone, Default)]
pub struct RunContext {
    /// Of all those runs.
    pub demand: Demand,
    pub deadline: Option<Instant>,
    /// For an engine that it launches, unless the user gave one.
    pub startup_limit: Option<Duration>,
    pub suite: Option<SuitePart>,
    pub notes: Vec<String>,
    /// An earlier process may have sent its prompts to a running server.
    pub is_resumed: bool,
    /// The run is stopped once this share of its requests cannot meet `--goodput`.
    pub attainment: Option<f64>,
    /// Its result is to come with its requests' token times, for a fit.
    pub is_sighted: bool,
    /// The warm-up keeps to the run's rate.
    pub paces_warm_up: bool,
    /// Its text's seed was drawn for these runs, so no earlier one has had its prompts.
    pub has_fresh_text: bool,
    /// Where its summary is kept as text.
    pub summary_file: Option<PathBuf>,
}

impl RunContext {
    /// Adds what holds for all the runs of a study or suite.
    pub fn inherit(&mut self, scope: &Self) {
        self.demand = self.demand.or(scope.demand);
        self.deadline = self.deadline.into_iter().chain(scope.deadline).min();
        self.notes.extend(scope.notes.iter().cloned());
        self.is_resumed |= scope.is_resumed;
    }
}
