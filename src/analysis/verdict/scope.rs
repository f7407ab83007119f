//! Which figures a reason may have moved, and how far. The other figures of a suspect run stand.

use super::reason::{Code, Range};
use crate::analysis::metric::{Family, Metric};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// How the reported figures may differ from the true ones.
#[derive(Clone, Copy, PartialEq)]
enum Lean {
    TooGood,
    TooBad,
    Either,
}

/// A stored run's reasons by their codes, each with the ranges that it gave.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Doubts(pub BTreeMap<String, Vec<Range>>);

/// Where a figure's true value lies. Where nothing bounds it, they are zero and infinity.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bounds {
    pub least: f64,
    pub most: f64,
}

const LATENCIES: [Family; 4] = [Family::Ttft, Family::Tpot, Family::Itl, Family::E2el];

impl Code {
    /// `None` if it leaves that family alone.
    fn lean(self, family: Family) -> Option<Lean> {
        use Family::*;
        let is_latency = LATENCIES.contains(&family);
        let is_speed = is_latency || family == Throughput;
        match self {
            Self::ClientLag | Self::ConnectWait => matches!(family, Wait | Throughput).then_some(Lean::TooBad),
            // What was served is the server's doing, and the time from due has the rest of each wait.
            Self::RateMissed => is_latency.then_some(Lean::TooGood),
            Self::ClientResources | Self::RanksApart | Self::RanksUneven if is_latency => Some(Lean::TooGood),
            Self::ClientResources => matches!(family, Throughput | Errors).then_some(Lean::TooBad),
            Self::RanksApart | Self::RanksUneven => (family == Throughput).then_some(Lean::TooBad),
            Self::MergedStamps => is_latency.then_some(Lean::Either),
            Self::BufferedReplies => matches!(family, Ttft | Tpot | Itl).then_some(Lean::Either),
            Self::UnbalancedReplies | Self::ServerDisagrees => {
                matches!(family, Ttft | Tpot | E2el | TokenCounts).then_some(Lean::Either)
            }
            Self::InputLength => is_speed.then_some(Lean::Either),
            Self::OutputLength => matches!(family, E2el | Throughput).then_some(Lean::Either),
            Self::NoFinishReason => matches!(family, E2el | Throughput | Errors).then_some(Lean::Either),
            Self::CacheHits | Self::CacheUnknown => is_speed.then_some(Lean::TooGood),
            Self::OtherTraffic | Self::SharedDevice => (family != TokenCounts).then_some(Lean::TooBad),
            Self::OtherModel
            | Self::Predicted
            | Self::BeyondProbes
            | Self::PoorFit
            | Self::Interrupted
            | Self::EngineDied
            | Self::NoTokens
            | Self::ErrorRate
            | Self::RankMissing => Some(Lean::Either),
        }
    }

    /// A reason that gives ranges has moved only their families.
    pub(super) fn scope(self, ranges: &[Range]) -> Vec<Family> {
        let is_moved = |&family: &Family| ranges.is_empty() || ranges.iter().any(|range| range.is_of(family));
        Family::ALL.into_iter().filter(|&family| self.lean(family).is_some()).filter(is_moved).collect()
    }
}

impl Range {
    fn is_of(&self, family: Family) -> bool {
        self.figure.families().first() == Some(&family)
    }
}

impl Doubts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Of a figure that was reported as `value`. Each reason's share comes on top of the others'.
    pub fn bounds(&self, figure: Metric, value: f64) -> Bounds {
        let mut bounds = Bounds::exactly(value);
        for (code, ranges) in &self.0 {
            let own = by_one_reason(code, ranges, figure, value);
            bounds.least = (bounds.least - (value - own.least).max(0.0)).max(0.0);
            bounds.most += (own.most - value).max(0.0);
        }
        bounds
    }
}

impl<'de> Deserialize<'de> for Doubts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let reasons = BTreeMap::<String, Value>::deserialize(deserializer)?;
        let with_ranges = |(code, ranges): (String, Value)| (code, readable_ranges(ranges).unwrap_or_default());
        Ok(Self(reasons.into_iter().map(with_ranges).collect()))
    }
}

/// None if any is of a figure that only a newer tokpace knows. The doubt then has no bounds.
pub fn readable_ranges<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Range>, D::Error> {
    Value::deserialize(deserializer).map(|ranges| Vec::deserialize(ranges).unwrap_or_default())
}

fn by_one_reason(code: &str, ranges: &[Range], figure: Metric, value: f64) -> Bounds {
    if let Some(&Range { least, most, .. }) = ranges.iter().find(|range| range.figure == figure) {
        return Bounds { least, most };
    }
    // A newer tokpace's reason may have moved anything.
    let code = Code::deserialize(serde_json::Value::from(code)).unwrap_or(Code::OtherModel);
    let moved = code.scope(ranges);
    let mut bounds = Bounds::exactly(value);
    for &family in figure.families().iter().filter(|family| moved.contains(family)) {
        // A figure with no range of its own gets the widest of its family.
        let widths = ranges.iter().filter(|range| range.is_of(family)).map(|range| range.most / range.least);
        let width = widths.reduce(f64::max).filter(|_| !figure.is_of_limits()).unwrap_or(f64::INFINITY);
        let may_be_higher =
            code.lean(family) != Some(if figure.is_higher_better() { Lean::TooGood } else { Lean::TooBad });
        let may_be_lower =
            code.lean(family) != Some(if figure.is_higher_better() { Lean::TooBad } else { Lean::TooGood });
        if may_be_higher {
            bounds.most = bounds.most.max(if width.is_finite() { value * width } else { f64::INFINITY });
        }
        if may_be_lower {
            bounds.least = bounds.least.min(value / width);
        }
    }
    bounds
}

impl Bounds {
    pub fn exactly(value: f64) -> Self {
        Self { least: value, most: value }
    }

    pub fn is_exact(self) -> bool {
        self.least == self.most
    }

    /// The best that the figure can be, and the worst.
    pub fn best_and_worst(self, figure: Metric) -> [f64; 2] {
        if figure.is_higher_better() { [self.most, self.least] } else { [self.least, self.most] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANY: f64 = f64::INFINITY;

    type Ranges<'a> = &'a [(&'a str, f64, f64)];

    fn bounds(reasons: &[(&str, Ranges)], figure: &str) -> (f64, f64) {
        let range =
            |&(figure, least, most): &(&str, f64, f64)| Range { figure: Metric::named(figure).unwrap(), least, most };
        let reasons = reasons.iter().map(|(code, ranges)| (code.to_string(), ranges.iter().map(range).collect()));
        let Bounds { least, most } = Doubts(reasons.collect()).bounds(Metric::named(figure).unwrap(), 100.0);
        (least, most)
    }

    #[test]
    fn a_reason_moves_only_its_own_figures_and_only_one_way() {
        for (code, figure, expected) in [
            ("rate_missed", "output_throughput", (100.0, 100.0)),
            ("rate_missed", "median_ttft_ms", (100.0, ANY)),
            ("cache_hits", "output_throughput", (0.0, 100.0)),
            ("other_traffic", "output_throughput", (100.0, ANY)),
            ("other_traffic", "p99_tpot_ms", (0.0, 100.0)),
            ("buffered_replies", "mean_e2el_ms", (100.0, 100.0)),
            ("buffered_replies", "request_goodput", (0.0, ANY)),
            ("client_lag", "median_ttft_ms", (100.0, 100.0)),
            ("client_lag", "median_ttft_from_due_ms", (0.0, 100.0)),
            ("from_a_newer_version", "tokens_per_second", (0.0, ANY)),
            ("other_model", "startup_s", (100.0, 100.0)),
        ] {
            assert_eq!(bounds(&[(code, &[])], figure), expected, "{code}, {figure}");
        }
    }

    #[test]
    fn ranges_give_the_size_for_their_family_and_clear_the_others() {
        let lag = ("client_lag", &[("request_throughput", 8.0, 10.0)][..]);
        assert_eq!(bounds(&[lag], "output_throughput"), (100.0, 125.0));
        assert_eq!(bounds(&[lag], "p99_e2el_from_due_ms"), (100.0, 100.0));
        let stamps = ("merged_stamps", &[("mean_ttft_ms", 90.0, 100.0)][..]);
        let unbalanced = ("unbalanced_replies", &[("mean_ttft_ms", 80.0, 105.0)][..]);
        assert_eq!(bounds(&[stamps, unbalanced], "mean_ttft_ms"), (70.0, 105.0));
        assert_eq!(bounds(&[stamps, unbalanced], "mean_tpot_ms"), (100.0, 100.0));
    }
}
