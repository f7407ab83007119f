//! The ways to sum up many times in one figure.

use std::fmt;

/// It displays as the start of a key, such as `mean` or `p99.9`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Statistic {
    Mean,
    Median,
    Std,
    Min,
    Max,
    /// From 0 to 100.
    Percentile(f64),
}

impl Statistic {
    pub const P99: Self = Self::Percentile(99.0);

    pub fn named(name: &str) -> Option<Self> {
        let percent = name.strip_prefix('p').and_then(|number| number.parse().ok());
        let percentile = percent.filter(|percent| (0.0..=100.0).contains(percent)).map(Self::Percentile);
        let mut candidates = [Self::Mean, Self::Median, Self::Std, Self::Min, Self::Max].into_iter().chain(percentile);
        candidates.find(|statistic| statistic.to_string() == name)
    }

    pub fn capitalised(self) -> String {
        let mut name = self.to_string();
        name[..1].make_ascii_uppercase();
        name
    }
}

impl Eq for Statistic {}

impl std::hash::Hash for Statistic {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mean => formatter.write_str("mean"),
            Self::Median => formatter.write_str("median"),
            Self::Std => formatter.write_str("std"),
            Self::Min => formatter.write_str("min"),
            Self::Max => formatter.write_str("max"),
            Self::Percentile(percent) => write!(formatter, "p{percent}"),
        }
    }
}
