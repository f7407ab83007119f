//! The command line: one file for each command, and the exit status.

mod demo;
mod downloads;
mod fetch;
mod progress;
mod serve;
mod sim;

use crate::error::{Error, Result};
use crate::settings::{self, FetchSettings, Settings, SimSettings};
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser};
use std::ffi::OsString;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

const FAILED: u8 = 1;
const WRONG_INPUT: u8 = 2;

/// Benchmarks LLM inference servers, and says when its numbers cannot be trusted
#[derive(Parser)]
#[command(name = "tokpace", version, max_term_width = 120)]
enum Command {
    /// Benchmark the built-in simulated engine; needs no model, GPU or network
    Demo,
    /// Benchmark a running server; takes the flags of `vllm bench serve`
    Serve(Box<Settings>),
    /// Download a dataset, a tokenizer or adapters into the cache, for a machine with no network
    Fetch(Box<FetchSettings>),
    /// Run a simulated OpenAI-style server
    Sim(Box<SimSettings>),
}

/// Runs the `tokpace` program with these arguments, the program's name first.
///
/// It prints to the standard streams, and handles SIGINT and SIGTERM for the whole process.
pub fn run_command_line(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let outcome = parse(arguments).and_then(|command| match command {
        Command::Demo => demo::run(),
        Command::Serve(settings) => serve::run(*settings),
        Command::Fetch(settings) => fetch::run(*settings),
        Command::Sim(settings) => sim::run(&settings),
    });
    ExitCode::from(outcome.unwrap_or_else(|error| {
        tell(format_args!("error: {error}"));
        if matches!(error, Error::Input(_)) { WRONG_INPUT } else { FAILED }
    }))
}

fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Command> {
    let matches =
        Command::command().mut_subcommands(settings::like_vllm).try_get_matches_from(settings::respell(arguments)?);
    matches.and_then(|matches| Command::from_arg_matches(&matches)).map_err(|error| {
        let unknown = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
        let value = error.get(ContextKind::InvalidValue).and_then(|value| settings::value_refusal(&value.to_string()));
        unknown
            .and_then(|flag| settings::refusal(&flag.to_string()))
            .or(value)
            .map_or_else(|| error.exit(), Error::Input)
    })
}

/// Writes results to stdout. A reader that has gone away, as `head` does, is no failure.
fn print(text: &str) -> Result<ControlFlow<()>> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Ok(()) => Ok(ControlFlow::Continue(())),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        Err(error) => Err(Error::failed(format!("cannot write to stdout: {error}"))),
    }
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic when that is closed.
fn tell(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
