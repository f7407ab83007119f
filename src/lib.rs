//! tokpace benchmarks LLM inference servers, and says when its numbers cannot be trusted.
//!
//! The README is the manual, and `docs/architecture.md` the guide to the code.

mod analysis;
mod cli;
mod error;
mod experiment;
mod history;
mod hub;
mod load;
mod net;
mod protocol;
mod record;
mod report;
mod server;
mod settings;
mod sim;
mod suite;
mod sys;
mod tokenizer;
mod workload;

pub use cli::run_command_line;
