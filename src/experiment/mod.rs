//! One benchmark, end to end.

mod measure;
mod prepare;
mod tokenizers;

pub use measure::{Finished, run};
pub use prepare::dry_run;

use crate::load::Activity;
use crate::record::Record;

/// Whoever watches a benchmark as it goes.
pub trait Observer {
    /// Something that the user should know. Those from before the run are also saved with the result.
    fn note(&mut self, note: &str);

    /// A stage begins. `requests` is `None` where time, not a count, ends it.
    fn begin(&mut self, stage: &str, requests: Option<u64>);

    /// These requests have just ended.
    fn advance(&mut self, ended: &[Record], activity: Activity);

    fn end(&mut self);
}
