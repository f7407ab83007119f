//! A model's figures beside the measured ones, for the very same requests.

use super::replay::Replay;
use super::sighting::{Seen, Sighting};
use crate::record::{ModelError, Nanos};
use crate::sim::EngineModel;
use serde::Serialize;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Checked {
    pub measured: CheckedFigures,
    pub predicted: CheckedFigures,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct CheckedFigures {
    pub output_throughput: f64,
    pub mean_tpot_ms: f64,
    pub mean_ttft_ms: f64,
}

impl CheckedFigures {
    fn of(requests: &[Seen]) -> Self {
        let mean = |of: fn(&Seen) -> f64| requests.iter().map(of).sum::<f64>() / requests.len() as f64;
        let tokens: usize = requests.iter().map(|seen| seen.token_times.len()).sum();
        let duration = requests.iter().map(Seen::last_token).fold(Nanos(1), Nanos::max);
        Self {
            output_throughput: tokens as f64 / duration.as_secs(),
            mean_tpot_ms: mean(|seen| {
                (seen.last_token() - seen.first_token()).as_millis() / (seen.token_times.len() - 1).max(1) as f64
            }),
            mean_ttft_ms: mean(|seen| (seen.first_token() - seen.sent).as_millis()),
        }
    }
}

impl Checked {
    pub fn of(sighting: &Sighting, model: &EngineModel) -> Self {
        Self {
            measured: CheckedFigures::of(&sighting.requests),
            predicted: CheckedFigures::of(&Replay::of(sighting, model).requests),
        }
    }

    /// Above zero where the model gives more.
    pub fn error(&self) -> ModelError {
        // A reply that came in one piece has a TPOT of zero.
        let share = |of: fn(&CheckedFigures) -> f64| of(&self.predicted) / of(&self.measured).max(1e-3) - 1.0;
        ModelError {
            output_throughput: share(|figures| figures.output_throughput),
            mean_tpot: share(|figures| figures.mean_tpot_ms),
            mean_ttft: share(|figures| figures.mean_ttft_ms),
        }
    }
}
