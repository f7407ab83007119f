//! Exact statistics of a set of times, by vLLM's definitions.

use super::ranking::Census;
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
    pub fn of(samples: impl Iterator<Item = Nanos> + Clone, percents: &[f64]) -> Option<Self> {
        let (mut census, mut number, mut sum) = (Census::new(), 0usize, 0);
        samples.clone().for_each(|sample| {
            census.count(sample);
            (number, sum) = (number + 1, sum + i128::from(sample.0));
        });
        let (last, count) = (number.checked_sub(1)?, number as f64);
        let (mean_ms, mut squares) = (sum as f64 / count / 1e6, 0.0);
        let rank = |percent: f64| percent / 100.0 * last as f64;
        let around = |percent: f64| [rank(percent).floor() as usize, rank(percent).ceil() as usize];
        let places = Vec::from_iter(percents.iter().copied().chain([0.0, 50.0, 100.0]).flat_map(around));
        let sorted = census.find(&places, samples.inspect(|sample| squares += (sample.as_millis() - mean_ms).powi(2)));
        let at = |percent: f64| {
            let [low, high] = around(percent).map(|place| sorted[&place].as_millis());
            low + (high - low) * rank(percent).fract()
        };
        let percentile = |&percent: &f64| Percentile {
            percent,
            ms: at(percent),
            too_few_samples: has_too_few_samples(count, percent),
        };
        Some(Self {
            samples: number,
            mean_ms,
            median_ms: at(50.0),
            std_ms: (squares / count).sqrt(),
            min_ms: at(0.0),
            max_ms: at(100.0),
            percentiles: percents.iter().map(percentile).collect(),
        })
    }

    /// The mean, median and percentiles, by name.
    pub fn figures(&self) -> impl Iterator<Item = (String, f64)> + '_ {
        let percentiles = self.percentiles.iter().map(|p| (percentile_name(p.percent), p.ms));
        [("mean".into(), self.mean_ms), ("median".into(), self.median_ms)].into_iter().chain(percentiles)
    }

    pub fn percentile_ms(&self, percent: f64) -> Option<f64> {
        self.percentiles.iter().find(|one| one.percent == percent).map(|one| one.ms)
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
