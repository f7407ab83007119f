//! Exact statistics of a set of times, by vLLM's definitions.

use super::ranking::Census;
use super::statistic::Statistic;
use crate::record::Nanos;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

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
        let mut census = Census::new();
        let mut number = 0usize;
        let mut sum = 0;
        samples.clone().for_each(|sample| {
            census.count(sample);
            number += 1;
            sum += i128::from(sample.0);
        });
        let last = number.checked_sub(1)?;
        let count = number as f64;
        let mean_ms = sum as f64 / count / 1e6;
        let mut squares = 0.0;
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

    /// The mean, median and percentiles.
    pub fn figures(&self) -> impl Iterator<Item = (Statistic, f64)> + '_ {
        let percentiles = self.percentiles.iter().map(|one| (Statistic::Percentile(one.percent), one.ms));
        [(Statistic::Mean, self.mean_ms), (Statistic::Median, self.median_ms)].into_iter().chain(percentiles)
    }

    fn spread(&self) -> [(Statistic, f64); 3] {
        [(Statistic::Std, self.std_ms), (Statistic::Min, self.min_ms), (Statistic::Max, self.max_ms)]
    }

    /// `None` for a percentile that was not asked for.
    pub fn ms(&self, statistic: Statistic) -> Option<f64> {
        self.figures().chain(self.spread()).find(|(its, _)| *its == statistic).map(|(_, ms)| ms)
    }

    pub fn weak_percentiles(&self) -> impl Iterator<Item = Statistic> + '_ {
        self.percentiles.iter().filter(|one| one.too_few_samples).map(|one| Statistic::Percentile(one.percent))
    }
}

pub fn has_too_few_samples(samples: f64, percent: f64) -> bool {
    percent % 100.0 > 0.0 && samples * percent.min(100.0 - percent) / 100.0 + 1e-9 < FEWEST_BEYOND
}

impl Serialize for Distribution {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("samples", &self.samples)?;
        for (statistic, ms) in self.figures().chain(self.spread()) {
            map.serialize_entry(&format!("{statistic}_ms"), &ms)?;
        }
        let weak = Vec::from_iter(self.weak_percentiles().map(|statistic| statistic.to_string()));
        map.serialize_entry("too_few_samples", &weak)?;
        map.end()
    }
}

/// A figure that is not there is no number.
impl<'de> Deserialize<'de> for Distribution {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let members = Map::<String, Value>::deserialize(deserializer)?;
        let samples = members.get("samples").and_then(Value::as_u64).unwrap_or(0);
        let ms = |key: &str| members.get(key).and_then(Value::as_f64).unwrap_or(f64::NAN);
        let percentile = |key: &String| match Statistic::named(key.strip_suffix("_ms")?)? {
            Statistic::Percentile(percent) => {
                Some(Percentile { percent, ms: ms(key), too_few_samples: has_too_few_samples(samples as f64, percent) })
            }
            _ => None,
        };
        Ok(Self {
            samples: samples as usize,
            mean_ms: ms("mean_ms"),
            median_ms: ms("median_ms"),
            std_ms: ms("std_ms"),
            min_ms: ms("min_ms"),
            max_ms: ms("max_ms"),
            percentiles: members.keys().filter_map(percentile).collect(),
        })
    }
}
