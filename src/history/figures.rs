//! The figures of one measurement, in little memory: a long history has hundreds of thousands.

use crate::analysis::Metric;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// A value for each of `Metric::kept`, or NaN.
#[derive(Debug, Clone)]
pub struct Figures(Box<[f64]>);

impl Figures {
    pub fn of(figure: impl Fn(Metric) -> Option<f64>) -> Self {
        Self(Metric::kept().iter().map(|&metric| figure(metric).unwrap_or(f64::NAN)).collect())
    }

    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.known().find(|(its, _)| *its == metric).map(|(_, figure)| figure)
    }

    fn known(&self) -> impl Iterator<Item = (Metric, f64)> {
        Metric::kept().iter().copied().zip(self.0.iter().copied()).filter(|(_, figure)| figure.is_finite())
    }
}

impl Serialize for Figures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.known())
    }
}

impl<'de> Deserialize<'de> for Figures {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static KEYS: LazyLock<Vec<String>> = LazyLock::new(|| Metric::kept().iter().map(Metric::to_string).collect());
        let stored = BTreeMap::<String, f64>::deserialize(deserializer)?;
        Ok(Self(KEYS.iter().map(|key| stored.get(key).copied().unwrap_or(f64::NAN)).collect()))
    }
}
