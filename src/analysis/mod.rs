//! Records into figures and a verdict. Everything here is a pure function.

mod accounts;
mod audit;
mod cache;
mod changes;
mod confidence;
mod difference;
mod direction;
mod distribution;
mod groups;
mod intervals;
mod latency;
mod offline;
mod peaks;
mod probe;
mod ranking;
mod search;
mod stability;
mod standing;
mod steady;
mod summary;
mod usage;
mod verdict;

pub use accounts::Accounts;
pub use audit::{Audit, Witness};
pub use cache::{CacheUse, are_all_called_cached};
pub use changes::{Change, Levels, SHORTEST_LEVEL, Sensitivity, Shift, log_of, median, rough_noise};
pub use confidence::Confidence;
pub use difference::{Difference, FEWEST_EVENTS, Side};
pub use direction::{can_be_worse, is_higher_better, is_measured, is_worse};
pub use distribution::{Distribution, has_too_few_samples, percentile_name};
pub use groups::{Conversations, Group};
pub use intervals::{FEWEST_RUNS_TO_STOP, Interval, TAIL, TAIL_AFTER_STOPPING, of_runs};
pub use latency::Latency;
pub use offline::{LATENCY_PERCENTS, Offline, Throughput, latency_spread};
pub use probe::{Pace, most_misses};
pub use search::{
    Answer, FIRST_STREAMS, MOST_PROBES, Probe, SCOUT_STREAMS, Search, Stay, Trial, is_idle, requests_for, tidy,
};
pub use stability::{Drift, Stability, Stop, StopKind};
pub use standing::{Finding, Standing, is_miss, pace_of, upset_of};
pub use summary::Summary;
pub use usage::{HardwareUse, Level, ServerUse};
pub use verdict::{Bounds, Doubts, Status, Verdict, is_of_limits};

#[cfg(test)]
mod tests;
