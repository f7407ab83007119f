//! Results by commit: their SQLite file, the changes in them, and the search index that dashboards read.

mod accepting;
mod by_commit;
mod comparison;
mod entries;
mod figures;
mod gate;
mod git;
mod index;
mod intake;
mod measurement;
mod store;
mod trends;

pub use comparison::{CommitComparison, ComparedFigure};
pub use entries::{Addition, Attempt, Commit, Failure, Known, REWRITTEN, Snapshot, TRUNKS};
pub use gate::Gaps;
pub use git::Git;
pub use index::{Index, publish, pull};
pub use intake::{commit_for, intake, new_series_notes};
pub use store::Store;
pub use trends::{FoundChange, Kind, Review, Scope, Trend, pattern};
