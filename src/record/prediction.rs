//! What marks a run as played out on a fitted model, and not measured.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prediction {
    /// The file of the fit.
    pub fitted: String,
    /// `None` if the fit ended before it had checked itself.
    pub error: Option<ModelError>,
    /// How this load goes beyond all that the fit has seen, in words.
    pub beyond_probes: Vec<String>,
}

/// How far a model was off on loads that it was not fitted to, as shares of the measured figures.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelError {
    pub output_throughput: f64,
    pub mean_tpot: f64,
    pub mean_ttft: f64,
}

impl ModelError {
    /// With more than this in any figure, the server does not behave like the model.
    const MOST: Self = Self { output_throughput: 0.1, mean_tpot: 0.1, mean_ttft: 0.3 };

    pub fn is_small(self) -> bool {
        self.max(Self::MOST) == Self::MOST
    }

    /// The larger size in each figure.
    pub fn max(self, other: Self) -> Self {
        Self {
            output_throughput: self.output_throughput.abs().max(other.output_throughput.abs()),
            mean_tpot: self.mean_tpot.abs().max(other.mean_tpot.abs()),
            mean_ttft: self.mean_ttft.abs().max(other.mean_ttft.abs()),
        }
    }
}

impl std::fmt::Display for ModelError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [throughput, tpot, ttft] =
            [self.output_throughput, self.mean_tpot, self.mean_ttft].map(|share| share * 100.0);
        write!(formatter, "{throughput:.1}% in throughput, {tpot:.1}% in mean TPOT and {ttft:.1}% in mean TTFT")
    }
}
