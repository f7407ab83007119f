//! One benchmark end to end, and studies of several.

mod adapters;
mod caches;
mod cancel;
mod command_line;
mod execution;
mod fetch;
mod in_process;
mod measure;
mod model_files;
mod planning;
mod prepare;
mod ranks;
mod refusals;
mod rehearsal;
mod requests;
mod session;
mod stored_run;
mod study;
mod tokenizers;
mod trials;
mod vllm_bench;
mod watching;

pub use cancel::Cancel;
pub use command_line::command_line;
pub use fetch::fetch;
pub use measure::Finished;
pub use ranks::{merge, run_rank};
pub use rehearsal::{engine_command, rehearse};
pub use session::{Point, Session};
pub use study::{Ended, Study, is_server};

use crate::hub::Watcher;
use crate::load::Activity;
use crate::record::Record;
use crate::settings::Settings;
use std::sync::Arc;

/// Whoever watches a benchmark as it goes.
pub trait Observer {
    /// Something that the user should know. Those from before the run are also saved with the result.
    fn note(&mut self, note: &str);

    /// What is happening to the engine.
    fn step(&mut self, words: &str);

    /// One of several runs begins.
    fn next_run(&mut self, label: &str, settings: &Settings);

    /// A stage begins. `requests` is `None` where time, not a count, ends it.
    fn begin(&mut self, stage: &str, requests: Option<u64>);

    /// These requests have just ended.
    fn advance(&mut self, ended: &[Record], activity: Activity);

    fn end(&mut self);

    fn watcher(&self) -> Arc<dyn Watcher>;
}
