//! What the loop has found, or would do.

use super::commits::Coverage;
use crate::history::{Commit, CommitComparison, Gaps, Snapshot};
use crate::results::Collection;
use std::path::PathBuf;

pub struct Night {
    pub findings: NightFindings,
    /// What could not be judged.
    pub gaps: Gaps,
    pub remarks: Vec<String>,
    pub has_regressions: bool,
    /// Something failed, or could not be judged.
    pub has_failures: bool,
}

pub enum NightFindings {
    /// With `--dry-run`: the commits to be measured, newest first, of so many.
    Plan {
        open: Vec<(Commit, Coverage)>,
        commits: usize,
        worktree: PathBuf,
    },
    /// With `--current`. There are no results if the set-up failed.
    Current {
        comparison: CommitComparison,
        results: Option<Collection>,
    },
    Covered {
        history: Snapshot,
        branch: String,
    },
}
