//! One run from end to end, in one process or by ranks.

mod adapters;
mod caches;
mod cancel;
mod command_line;
mod context;
mod event;
mod execution;
mod fetch;
mod finished;
mod forecast;
mod guard;
mod hope;
mod in_process;
mod lifecycle;
mod measure;
mod model_files;
mod overheads;
mod planning;
mod predicting;
mod prepare;
mod ranks;
mod refusals;
mod rehearsal;
mod requests;
mod session;
mod stored_run;
mod tokenizers;
mod trials;
mod vllm_bench;
mod warming;
mod watching;

pub use cancel::Cancel;
pub use command_line::command_line;
pub use context::RunContext;
pub use event::{Event, Notes, Observer};
pub use fetch::fetch;
pub use finished::Finished;
pub use planning::fresh_number;
#[cfg(feature = "internals")]
pub use predicting::simulate;
pub use prepare::Prepared;
pub use ranks::{merge, run_rank};
pub use rehearsal::{engine_command, rehearse};
pub use requests::DryRun;
pub use session::Session;
