//! Any figure of a result, and all that reports, assertions, histories and comparisons need to know of it.

use super::family::Family;
use super::latency::Latency;
use super::total::{Better, Role, Total, Unit, WITHIN_LIMITS};
use crate::analysis::offline::LATENCY_PERCENTS;
use crate::analysis::statistic::Statistic;
use crate::settings::Benchmark;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::sync::LazyLock;

/// It displays as its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Metric {
    Total(Total),
    /// Over the successful requests.
    Request(Statistic, Latency),
    /// Over the batches of `latency`.
    Batch(Statistic),
}

const BATCH_KEY: &str = "latency";
/// Those that histories and spreadsheets have of each latency.
pub const USUAL_STATISTICS: [Statistic; 3] = [Statistic::Mean, Statistic::Median, Statistic::P99];
/// Two searches of one server can end this far apart, as a share.
const CAPACITY_RESOLUTION: f64 = 0.05;

static KEPT: LazyLock<Vec<Metric>> = LazyLock::new(|| {
    let percentiles = LATENCY_PERCENTS
        .map(|percent| if percent == 50.0 { Statistic::Median } else { Statistic::Percentile(percent) });
    let of_batches = [Statistic::Mean].into_iter().chain(percentiles).map(Metric::Batch);
    Metric::throughputs().chain(Metric::of_main_latencies()).chain(of_batches).chain(with_role(Role::Kept)).collect()
});

fn with_role(role: Role) -> impl Iterator<Item = Metric> {
    Total::ALL.iter().filter(move |total| total.definition().role == role).map(|&total| Metric::Total(total))
}

impl Metric {
    pub fn named(key: &str) -> Option<Self> {
        if let Some(total) = Total::named(key) {
            return Some(Self::Total(total));
        }
        let (statistic, subject) = key.strip_suffix("_ms")?.split_once('_')?;
        let statistic = Statistic::named(statistic)?;
        match subject {
            BATCH_KEY => Some(Self::Batch(statistic)),
            _ => Some(Self::Request(statistic, Latency::named(subject)?)),
        }
    }

    /// Those that a history keeps of a result.
    pub fn kept() -> &'static [Self] {
        &KEPT
    }

    pub fn throughputs() -> impl Iterator<Item = Self> {
        with_role(Role::Throughput)
    }

    /// The usual statistics of each.
    pub fn of_main_latencies() -> impl Iterator<Item = Self> {
        Latency::main().flat_map(|latency| USUAL_STATISTICS.map(|statistic| Self::Request(statistic, latency)))
    }

    /// The totals that a test of this benchmark may have an assertion on.
    pub fn asserted_totals(benchmark: Benchmark) -> impl Iterator<Item = Self> {
        let totals = Total::ALL.iter().filter(move |total| total.definition().asserted_of.contains(&benchmark));
        totals.map(|&total| Self::Total(total))
    }

    /// Such as "P99 TTFT (ms)". A request's median is the plain figure.
    pub fn heading(self) -> String {
        let label = match self {
            Self::Total(total) => total.definition().label.into(),
            Self::Request(Statistic::Median, latency) => latency.name().into(),
            Self::Request(statistic, latency) => format!("{} {}", statistic.capitalised(), latency.name()),
            Self::Batch(statistic) => format!("{} {BATCH_KEY}", statistic.capitalised()),
        };
        match self.unit() {
            Unit::Count | Unit::Share | Unit::Load => label,
            Unit::Millis => format!("{label} (ms)"),
            Unit::Named(unit) => format!("{label} ({unit})"),
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Total(total) => total.definition().unit,
            Self::Request(..) | Self::Batch(_) => Unit::Millis,
        }
    }

    pub fn better(self) -> Option<Better> {
        match self {
            Self::Total(total) => total.definition().better,
            Self::Request(..) | Self::Batch(_) => Some(Better::Less),
        }
    }

    pub fn is_higher_better(self) -> bool {
        self.better() == Some(Better::More)
    }

    pub fn is_worse(self, change: f64) -> bool {
        (change < 0.0) == self.is_higher_better()
    }

    /// Other tools write 0 for a time that they did not measure. Of any other figure, 0 is a measurement.
    pub fn is_measured(self, value: f64) -> bool {
        value > 0.0 || (value == 0.0 && self.unit() != Unit::Millis)
    }

    /// The doubts that can move it. Its own family comes first.
    pub fn families(self) -> &'static [Family] {
        match self {
            Self::Total(total) => total.definition().families,
            Self::Request(_, latency) => latency.definition().families,
            Self::Batch(_) => &[Family::Wait, Family::E2el],
        }
    }

    /// Whether it counts the requests within `--goodput`. A small move of a latency can then move it by any amount.
    pub fn is_of_limits(self) -> bool {
        self.families() == WITHIN_LIMITS
    }

    /// As a share. A smaller change may come from how the figure is found.
    pub fn resolution(self) -> f64 {
        if self == Total::Capacity { CAPACITY_RESOLUTION } else { 0.0 }
    }

    pub fn latency(self) -> Option<Latency> {
        if let Self::Request(_, latency) = self { Some(latency) } else { None }
    }

    /// If it is a percentile.
    pub fn percent(self) -> Option<f64> {
        match self {
            Self::Request(Statistic::Percentile(percent), _) | Self::Batch(Statistic::Percentile(percent)) => {
                Some(percent)
            }
            _ => None,
        }
    }

    /// Counted from when a request was due, where that makes a difference.
    pub fn since_due(self) -> Self {
        match self {
            Self::Request(statistic, latency) => Self::Request(statistic, latency.since_due().unwrap_or(latency)),
            _ => self,
        }
    }
}

impl Latency {
    pub const fn mean(self) -> Metric {
        Metric::Request(Statistic::Mean, self)
    }

    pub const fn median(self) -> Metric {
        Metric::Request(Statistic::Median, self)
    }

    pub const fn percentile(self, percent: f64) -> Metric {
        Metric::Request(Statistic::Percentile(percent), self)
    }
}

impl From<Total> for Metric {
    fn from(total: Total) -> Self {
        Self::Total(total)
    }
}

impl PartialEq<Total> for Metric {
    fn eq(&self, total: &Total) -> bool {
        *self == Self::Total(*total)
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Total(total) => write!(formatter, "{total}"),
            Self::Request(statistic, latency) => write!(formatter, "{statistic}_{latency}_ms"),
            Self::Batch(statistic) => write!(formatter, "{statistic}_{BATCH_KEY}_ms"),
        }
    }
}

impl Serialize for Metric {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Metric {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        Self::named(&key).ok_or_else(|| serde::de::Error::custom(format!("no figure is called {key}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_metric_is_found_by_its_own_key() {
        let totals = Total::ALL.iter().map(|&total| Metric::Total(total));
        let latencies = Latency::ALL.iter().flat_map(|latency| [latency.mean(), latency.percentile(99.9)]);
        for metric in totals.chain(latencies).chain([Metric::Batch(Statistic::Median)]) {
            assert_eq!(Metric::named(&metric.to_string()), Some(metric));
        }
    }

    #[test]
    fn a_key_that_no_result_has_is_no_metric() {
        for key in ["p99.0_ttft_ms", "p101_ttft_ms", "pNaN_ttft_ms", "mean_ttft", "mean_other_ms", ""] {
            assert_eq!(Metric::named(key), None, "{key}");
        }
    }

    /// The order is part of the digest by which a pulled document is stored only once.
    #[test]
    fn the_figures_of_format_1_are_kept_in_their_order() {
        let first = "request_throughput request_goodput output_throughput total_token_throughput requests_per_second \
            tokens_per_second mean_ttft_ms median_ttft_ms p99_ttft_ms mean_tpot_ms median_tpot_ms p99_tpot_ms mean_itl_ms \
            median_itl_ms p99_itl_ms mean_e2el_ms median_e2el_ms p99_e2el_ms mean_latency_ms p10_latency_ms p25_latency_ms \
            median_latency_ms p75_latency_ms p90_latency_ms p99_latency_ms peak_memory_mib joules_per_output_token startup_s";
        let first = Vec::from_iter(first.split_whitespace());
        let mut kept = Vec::from_iter(Metric::kept().iter().map(Metric::to_string));
        kept.retain(|key| first.contains(&key.as_str()));
        assert_eq!(kept, first);
    }
}
