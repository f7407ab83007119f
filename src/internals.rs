//! What `bench/simulations` needs to run the real strategies and statistics on simulated servers. It changes freely.

pub use crate::analysis::{Finding, LoadResponse, pace_of};
pub use crate::results::{Findings, Measured, NamedResult, RunResult};
pub use crate::run::{Notes, Observer};
pub use crate::server::Demand;
pub use crate::settings::{RunSpec, parse};
pub use crate::stats::{changes, difference, intervals, probe, search};
pub use crate::study::{Driver, Executor, Order, Setback, StudyJob};
