//! Results by commit: their SQLite file, the changes in them, and the search index that dashboards read.

mod accepting;
mod comparison;
mod entries;
mod gate;
mod git;
mod index;
mod intake;
mod measurements;
mod pages;
mod store;
mod trends;

pub use comparison::Comparison;
pub use entries::{Addition, Attempt, Commit, Failure, Known, REWRITTEN, Snapshot, TRUNKS};
pub use git::Git;
pub use index::{Index, publish, pull};
pub use intake::{commit_for, intake, new_series_notes};
pub use store::Store;
pub use trends::{Review, Scope, pattern};
