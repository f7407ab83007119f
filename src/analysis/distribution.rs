//! Exact statistics of a set of times, by vLLM's definitions.

use crate::record::Nanos;
use serde::ser::{Serialize, SerializeMap, Serializer};

/// A percentile with fewer samples than this beyond it is marked.
const FEWEST_BEYOND: f64 = 5.0;

/// In milliseconds.
#[derive(Debug, Clone, PartialEq)]
pub struct Distribution {
    pub samples: usize,
    pub mean_ms: f64,
    pub median_ms: f64,
    pub std_ms: f64,
    pub min_ms: f64,
    pub max_ms: f64,
    pub percentiles: Vec<Percentile>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Percentile {
    pub percent: f64,
    pub ms: f64,
    pub too_few_samples: bool,
}

impl Distribution {
    /// `None` when there are no samples.
    pub fn of(mut samples: Vec<Nanos>, percents: &[f64]) -> Option<Self> {
        samples.sort_unstable();
        let (min, max, count) = (*samples.first()?, *samples.last()?, samples.len() as f64);
        let mean_ms = samples.iter().map(|sample| i128::from(sample.0)).sum::<i128>() as f64 / count / 1e6;
        let variance = samples.iter().map(|sample| (sample.as_millis() - mean_ms).powi(2)).sum::<f64>() / count;
        let at = |percent: f64| {
            let rank = percent / 100.0 * (count - 1.0);
            let (low, high) = (samples[rank.floor() as usize].as_millis(), samples[rank.ceil() as usize].as_millis());
            low + (high - low) * rank.fract()
        };
        let percentile = |&percent: &f64| Percentile {
            percent,
            ms: at(percent),
            too_few_samples: has_too_few_samples(count, percent),
        };
        Some(Self {
            samples: samples.len(),
            mean_ms,
            median_ms: at(50.0),
            std_ms: variance.sqrt(),
            min_ms: min.as_millis(),
            max_ms: max.as_millis(),
            percentiles: percents.iter().map(percentile).collect(),
        })
    }

    /// The mean, median and percentiles, by name.
    pub fn figures(&self) -> impl Iterator<Item = (String, f64)> + '_ {
        let percentiles = self.percentiles.iter().map(|p| (percentile_name(p.percent), p.ms));
        [("mean".into(), self.mean_ms), ("median".into(), self.median_ms)].into_iter().chain(percentiles)
    }

    pub fn weak_percentiles(&self) -> impl Iterator<Item = String> + '_ {
        self.percentiles.iter().filter(|p| p.too_few_samples).map(|p| percentile_name(p.percent))
    }
}

pub fn has_too_few_samples(samples: f64, percent: f64) -> bool {
    percent % 100.0 > 0.0 && samples * percent.min(100.0 - percent) / 100.0 + 1e-9 < FEWEST_BEYOND
}

/// `p99` or `p99.9`.
pub fn percentile_name(percent: f64) -> String {
    format!("p{percent}")
}

impl Serialize for Distribution {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("samples", &self.samples)?;
        let spread = [("std".into(), self.std_ms), ("min".into(), self.min_ms), ("max".into(), self.max_ms)];
        for (name, ms) in self.figures().chain(spread) {
            map.serialize_entry(&format!("{name}_ms"), &ms)?;
        }
        map.serialize_entry("too_few_samples", &self.weak_percentiles().collect::<Vec<_>>())?;
        map.end()
    }
}
