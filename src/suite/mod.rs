//! Suite files into steps, and those into a strategy.

mod archive;
mod checked;
mod devices;
mod dry_run;
mod errors;
mod estimate;
mod expansion;
mod files;
mod folder;
mod layers;
mod matrix;
mod need;
mod readiness;
mod resume;
mod runner;
mod slo;
mod steps;

pub use checked::Suite;
pub use dry_run::{PlannedStep, planned_steps};
pub use files::{Source, find_sources, schema};
pub use folder::{SETUP_LOG, wait_for_writers};
pub use readiness::fetch_all;
pub use runner::run_suite;
pub use steps::Step;
