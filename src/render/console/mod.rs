//! What one run, or a dry run, prints.

mod accounts;
mod diagnosis;
mod dry_run;
mod groups;
mod offline;
mod summary;
mod table;
mod usage;

pub use dry_run::{planned_run, planned_study, planned_suite};
pub use summary::console;
