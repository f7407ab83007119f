//! Records into figures and a verdict. Everything here is a pure function.

mod changes;
mod counting;
mod distribution;
mod groups;
mod latency;
mod offline;
mod peaks;
mod steady;
mod summary;
mod usage;
mod verdict;

pub use changes::{Change, Levels, SHORTEST_LEVEL, Sensitivity, Shift, median, rough_noise};
pub use counting::count_tokens;
pub use distribution::{Distribution, has_too_few_samples, percentile_name};
pub use groups::{Conversations, Group};
pub use latency::Latency;
pub use offline::{LATENCY_PERCENTS, Offline, Throughput, latency_spread};
pub use summary::Summary;
pub use usage::{HardwareUse, Level, ServerUse};
pub use verdict::{Status, Verdict};

#[cfg(test)]
mod tests;
