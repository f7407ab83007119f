//! Runs of runs: the strategies that ask for them, and the one driver that makes them.

mod archive;
mod driver;
mod executor;
mod folder;
mod forecast;
mod job;
mod journal;
mod moment;
mod order;
mod planner;
mod strategies;
mod strategy;

pub use archive::Archive;
pub use driver::Driver;
pub use executor::{Executor, RealExecutor};
pub use folder::{StudyFolder, WithinSuite};
pub use job::{FinishedStudy, StudyJob};
pub use journal::is_unfinished;
pub use moment::Moment;
pub use order::{Attempt, Cause, Order, Setback};
pub use strategies::{is_server, study_of};
pub use strategy::{Action, Outline, Strategy, Study};

#[cfg(test)]
pub mod pretend;
#[cfg(test)]
mod tests;
#[cfg(test)]
pub use archive::NoArchive;
