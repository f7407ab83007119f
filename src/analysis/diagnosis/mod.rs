//! What limited a run, with the evidence and what to try. `docs/diagnosis.md` states each rule.

mod admissions;
mod advice;
mod gauges;
mod limit;
mod neighbours;
mod pace;
mod replicas;
mod rules;
mod split;
mod step_times;
mod timeline;

pub use limit::{Diagnosis, Limit, TtftSplit};
pub use split::part_that_moved;
