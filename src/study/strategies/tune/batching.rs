//! A model of a batching engine, fitted to the trials so far. It says what other slots and sizes of a step would serve.
//!
//! A step takes a fixed time, and some more for each stream in it with that stream's share of the prompts. A run's TPOT is
//! the time of its steps, and its throughput times that is its streams.

use crate::analysis::{Latency, Total};
use crate::results::Measured;
use crate::settings::{RunSpec, SloMetric};
use crate::stats::LeastSquares;

/// Until the runs differ enough in their streams, this share of the shortest step is taken as fixed, with this weight.
const USUAL_FIXED_SHARE: f64 = 0.6;
const WEIGHT_OF_USUAL: f64 = 0.05;
/// Where the load sets no bound.
const MOST_STREAMS: f64 = 1024.0;

pub struct Batching {
    step_ms: f64,
    stream_ms: f64,
    /// A request's tokens in and out, for each token out.
    tokens_of_a_stream: f64,
    streams: f64,
    tpot_limit_ms: Option<f64>,
    /// The load is searched for, so the limit bounds it.
    is_load_free: bool,
}

impl Batching {
    /// `None` where the runs have no token times.
    pub fn fit(runs: &[&Measured], base: &RunSpec, is_load_free: bool) -> Option<Self> {
        let seen = |run: &&Measured| {
            let step_ms = run.figure_from_due(Latency::Tpot.mean()).filter(|&ms| ms > 0.0)?;
            Some((run.figure_from_due(Total::OutputThroughput)? * step_ms / 1e3, step_ms))
        };
        let mut squares = LeastSquares::new(2);
        for (streams, step_ms) in runs.iter().filter_map(seen) {
            squares.add(&[1.0, streams], step_ms, step_ms.powi(-2));
        }
        let shortest_ms = runs.iter().filter_map(seen).map(|(_, ms)| ms).reduce(f64::min)?;
        squares.add(&[1.0, 0.0], shortest_ms * USUAL_FIXED_SHARE, WEIGHT_OF_USUAL * shortest_ms.powi(-2));
        let costs = squares.solve();
        let output = runs[0].figure_from_due(Total::OutputTokens).filter(|&tokens| tokens > 0.0)?;
        let tpot_limit = base.metrics.goodput.iter().find(|slo| slo.metric == SloMetric::Tpot);
        Some(Self {
            step_ms: costs[0].max(shortest_ms / 100.0),
            stream_ms: costs[1].max(f64::EPSILON),
            tokens_of_a_stream: 1.0 + runs[0].figure_from_due(Total::InputTokens)? / output,
            streams: base.load.max_concurrency.map_or(MOST_STREAMS, |streams| streams as f64),
            tpot_limit_ms: tpot_limit.map(|slo| slo.limit_ms),
            is_load_free,
        })
    }

    /// As a share of what it would serve with neither bound. Tokens that come too slowly count for less.
    pub fn share_served(&self, slots: Option<f64>, step_tokens: Option<f64>) -> f64 {
        let by_tokens = step_tokens.map(|tokens| tokens / self.tokens_of_a_stream);
        let by_limit = self.tpot_limit_ms.map(|limit_ms| ((limit_ms - self.step_ms) / self.stream_ms).max(1.0));
        let most = by_limit.map_or(self.streams, |streams| streams.min(self.streams));
        // An engine takes a value below 1 for no bound.
        let bounds = slots.into_iter().chain(by_tokens).filter(|&bound| bound > 0.0);
        let streams = bounds.fold(if self.is_load_free { most } else { self.streams }, f64::min);
        let step_ms = |streams: f64| self.step_ms + self.stream_ms * streams;
        let too_slow = (step_ms(streams) / step_ms(most)).max(1.0);
        (streams / step_ms(streams)) / (most / step_ms(most)) / too_slow.powi(4)
    }
}
