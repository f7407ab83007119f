//! What `bench/simulations` needs to run the real strategies and statistics on simulated servers. It changes freely.

pub use crate::analysis::{Latency, Limit, Total};
pub use crate::record::{Nanos, Observed, PromptPiece, ReplicaLoad, ServerLog, ServerSample};
pub use crate::results::{AnalysedRun, Findings, FittedEngine, FoundTuning, Measured};
pub use crate::run::{Notes, Observer, simulate};
pub use crate::server::Demand;
pub use crate::settings::{RunSpec, parse};
pub use crate::sim::{ModelEngine, Served, Serving, Submission};
pub use crate::stats::{changes, difference, intervals, probe, search};
pub use crate::study::{Cause, Driver, Executor, Order, Setback, StudyJob};
