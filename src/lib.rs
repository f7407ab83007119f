//! tokpace benchmarks LLM inference servers, and says when its numbers cannot be trusted.
//!
//! A [`Benchmark`] takes the flags of the program, and gives an [`Outcome`]:
//!
//! ```no_run
//! use tokpace::{Benchmark, Status};
//!
//! let outcome = Benchmark::serve(["--base-url", "http://127.0.0.1:8000", "--request-rate", "10"])?.run()?;
//! match outcome.status() {
//!     Status::Valid => println!("p99 TTFT: {:?} ms", outcome.figure("p99_ttft_ms")),
//!     _ => outcome.reasons().iter().for_each(|reason| println!("{}: {}", reason.code, reason.message)),
//! }
//! # Ok::<(), tokpace::Error>(())
//! ```
//!
//! A [`Study`] makes several runs: a sweep, or a search for the capacity. After [`host_engines`], either can launch its engine.
//!
//! The README is the manual, and `docs/architecture.md` the guide to the code.
#![cfg_attr(not(feature = "internals"), warn(missing_docs))]

mod analysis;
mod api;
mod cli;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod history;
mod hub;
#[cfg(feature = "internals")]
pub mod internals;
mod load;
mod net;
mod nightly;
mod protocol;
mod record;
mod render;
mod results;
mod run;
mod server;
mod settings;
mod sim;
mod stats;
mod study;
mod suite;
mod sys;
mod tokenizer;
mod words;
mod workload;

pub use analysis::Status;
pub use api::{Answer, Benchmark, Outcome, Reason, Study, host_engines};
pub use cli::run_command_line;
pub use error::Error;
