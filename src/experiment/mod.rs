//! One benchmark, end to end.

mod adapters;
mod fetch;
mod in_process;
mod measure;
mod model_files;
mod planning;
mod prepare;
mod requests;
mod session;
mod tokenizers;
mod vllm_bench;
mod watching;

pub use fetch::fetch;
pub use measure::Finished;
pub use session::Session;

use crate::hub::Watcher;
use crate::load::Activity;
use crate::record::Record;
use std::sync::Arc;

/// Whoever watches a benchmark as it goes.
pub trait Observer {
    /// Something that the user should know. Those from before the run are also saved with the result.
    fn note(&mut self, note: &str);

    /// What is happening to the engine.
    fn step(&mut self, words: &str);

    /// A stage begins. `requests` is `None` where time, not a count, ends it.
    fn begin(&mut self, stage: &str, requests: Option<u64>);

    /// These requests have just ended.
    fn advance(&mut self, ended: &[Record], activity: Activity);

    fn end(&mut self);

    fn watcher(&self) -> Arc<dyn Watcher>;
}
