//! Records into figures and a verdict. Everything here is a pure function.

mod accounts;
mod agentx;
mod audio;
mod audit;
mod cache;
mod confidence;
mod diagnosis;
mod distribution;
mod early_signs;
mod fitting;
mod groups;
mod load_response;
mod metric;
mod offline;
mod peaks;
mod ranking;
mod sessions;
mod stability;
mod statistic;
mod steady;
mod summary;
mod tally;
mod troubles;
mod usage;
mod verdict;
mod witness;

pub use accounts::Accounts;
pub use agentx::Agentx;
pub use audio::AudioFigures;
pub use cache::are_all_called_cached;
pub use confidence::Confidence;
pub use diagnosis::{Diagnosis, Limit, TtftSplit, part_that_moved};
pub use distribution::{Distribution, has_too_few_samples};
pub use early_signs::EarlySigns;
pub use fitting::{Checked, Depth, Fitted, Sighting, fit, forecast};
pub use groups::{Group, known_latencies};
pub use load_response::{Finding, LoadResponse, OpeningWave, is_miss, pace_of};
pub use metric::{Family, Latency, Metric, Total, USUAL_STATISTICS, Unit};
pub use offline::{LATENCY_PERCENTS, Offline, Throughput, latency_spread};
pub use sessions::Conversations;
pub use statistic::Statistic;
pub use summary::{FailureGroup, Summary};
pub use troubles::{Drift, Stability, Stop, StopKind};
pub use usage::{HardwareUse, Level, ServerUse};
pub use verdict::{Bounds, Doubts, Range, Status, Verdict, readable_ranges};
pub use witness::{Audit, Witness};

#[cfg(test)]
mod tests;
#[cfg(test)]
pub use load_response::Disturbance;
