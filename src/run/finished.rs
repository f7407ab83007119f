//! A run that has ended.

use crate::error::Result;
use crate::results::{AnalysedRun, SavedAt};

pub struct Finished {
    pub outcome: AnalysedRun,
    /// Where the result is, if it was to be saved. A failure here loses none of the figures above.
    pub saved: Result<Option<SavedAt>>,
}
