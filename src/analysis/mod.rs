//! Records into figures and a verdict. Everything here is a pure function.

mod counting;
mod distribution;
mod groups;
mod latency;
mod peaks;
mod steady;
mod summary;
mod verdict;

pub use counting::count_tokens;
pub use distribution::{Distribution, percentile_name};
pub use groups::{Conversations, Group};
pub use latency::Latency;
pub use summary::Summary;
pub use verdict::{Status, Verdict};

#[cfg(test)]
mod tests;
