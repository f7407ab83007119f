//! The command line: one file for each command, and the exit status.

mod benchmark;
mod completions;
mod demo;
mod downloads;
mod fetch;
mod guard;
mod help;
mod history;
mod nightly;
mod progress;
mod ranks;
mod report;
mod sim;
mod study;
mod suite;

use crate::error::{Error, Result, escaped_for_terminal};
use crate::server::GUARD_COMMAND;
use crate::settings::{
    self, Benchmark, CapacityFlags, CompareFlags, FetchSettings, HistoryCommand, MergeSettings, NightlySettings,
    PublishSettings, RepeatedOfflineFlags, ReportSettings, ServeFlags, SimSettings, SuiteSettings, SweepFlags,
};
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser};
use std::ffi::OsString;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

const FAILED: u8 = 1;
const WRONG_INPUT: u8 = 2;
const REGRESSION: u8 = 3;
const OFFLINE_HELP: &str = "With no server or engine named, vLLM is launched. Flags that are not listed here go to it.";

/// Benchmarks LLM inference servers, and says when its numbers cannot be trusted
#[derive(Parser)]
#[command(name = "tokpace", version, max_term_width = 120)]
enum Command {
    /// Run a small suite on the built-in simulated engine; needs no model, GPU or network
    Demo(demo::DemoSettings),
    /// Benchmark a server, running or launched; takes the flags of `vllm bench serve`
    #[command(mut_args = help::shorten)]
    Serve(Box<ServeFlags>),
    /// Time a whole set of prompts that are sent at once; takes the flags of `vllm bench throughput`
    #[command(mut_args = settings::hide_others(Benchmark::Throughput), mut_args = help::shorten, after_help = OFFLINE_HELP)]
    Throughput(Box<RepeatedOfflineFlags>),
    /// Time one batch after another; takes the flags of `vllm bench latency`
    #[command(mut_args = settings::hide_others(Benchmark::Latency), mut_args = help::shorten, after_help = OFFLINE_HELP)]
    Latency(Box<RepeatedOfflineFlags>),
    /// Measure at several rates or concurrencies, and mark the knee of the curve
    #[command(mut_args = help::for_sweep)]
    Sweep(Box<SweepFlags>),
    /// Find the highest load at which requests meet --goodput
    #[command(mut_args = help::for_capacity)]
    Capacity(Box<CapacityFlags>),
    /// Tell whether B really differs from A: saved results, or two servers measured in turn
    #[command(mut_args = help::for_study)]
    Compare(Box<CompareFlags>),
    /// Run a file of tests, and report on them; also reads vLLM's and vllm-ascend's
    Suite(Box<SuiteSettings>),
    /// Turn saved results, tokpace's or vLLM's, into Markdown, HTML and CSV
    Report(ReportSettings),
    /// Keep results by commit, and find the commits that changed them
    #[command(subcommand)]
    History(HistoryCommand),
    /// Send the history's good results to Elasticsearch or OpenSearch, as escli does
    Publish(PublishSettings),
    /// Run a suite on each commit that is not yet measured; record, publish and check
    #[command(mut_args = NightlySettings::reword)]
    Nightly(Box<NightlySettings>),
    /// Join the records of `serve --distributed` into one result, or give a killed run's figures
    #[command(mut_args = MergeSettings::hide_others)]
    Merge(Box<MergeSettings>),
    /// Download a dataset, a tokenizer or adapters into the cache, for a machine with no network
    #[command(mut_args = FetchSettings::hide_others)]
    Fetch(Box<FetchSettings>),
    /// Run a simulated OpenAI-style server
    Sim(Box<SimSettings>),
    /// Print a shell's completions
    Completions {
        #[arg(value_name = "SHELL")]
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for each command
    Man {
        /// The folder to write them in, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        folder: Option<std::path::PathBuf>,
    },
    #[command(name = GUARD_COMMAND, hide = true)]
    Guard,
}

/// Runs the `tokpace` program with these arguments, the program's name first.
///
/// It prints to the standard streams, and handles SIGINT, SIGTERM, SIGHUP and SIGXFSZ for the whole process. To launch an
/// engine it runs the current executable again, which must pass its arguments here.
pub fn run_command_line(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    // A write past `ulimit -f` then fails like one to a full disk. Children get the default back.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
    let outcome = parse(arguments).and_then(|parsed| parsed.map_or_else(|words| Ok(show_usage(&words)), run));
    ExitCode::from(outcome.unwrap_or_else(fail))
}

fn run(command: Command) -> Result<u8> {
    match command {
        Command::Demo(settings) => demo::run(settings),
        Command::Suite(settings) => suite::run(&settings),
        Command::Serve(flags) => study::serve(*flags),
        Command::Throughput(all) => {
            study::repeated(all.flags.resolved(Benchmark::Throughput)?, &all.repeats, all.limits)
        }
        Command::Latency(all) => study::repeated(all.flags.resolved(Benchmark::Latency)?, &all.repeats, all.limits),
        Command::Sweep(flags) => study::sweep(*flags),
        Command::Capacity(flags) => study::capacity(*flags),
        Command::Compare(flags) => study::compare(*flags),
        Command::Report(settings) => report::run(settings),
        Command::History(command) => history::run(command),
        Command::Publish(settings) => history::publish(&settings),
        Command::Nightly(settings) => nightly::run(*settings),
        Command::Fetch(settings) => fetch::run(*settings),
        Command::Sim(settings) => sim::run(&settings),
        Command::Merge(settings) => ranks::merge(&settings),
        Command::Completions { shell } => completions::for_shell(shell),
        Command::Man { folder } => completions::man(folder.as_deref()),
        Command::Guard => guard::run(),
    }
}

/// A gate that could not judge does not pass.
fn gate_status(has_regression: bool, is_judged: bool) -> u8 {
    match (has_regression, is_judged) {
        (true, _) => REGRESSION,
        (false, true) => 0,
        (false, false) => FAILED,
    }
}

fn show_usage(words: &clap::Error) -> u8 {
    let _ = words.print();
    if words.use_stderr() { WRONG_INPUT } else { 0 }
}

/// Shows the error, and returns its exit status.
fn fail(error: Error) -> u8 {
    tell(format_args!("error: {error}"));
    if matches!(error, Error::Input(_)) { WRONG_INPUT } else { FAILED }
}

/// The inner error is the help, the version, or the parser's own words on a wrong flag.
fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Result<Command, clap::Error>> {
    let (program, arguments) = (Command::command().mut_subcommands(settings::like_vllm), Vec::from_iter(arguments));
    // Results keep the command and its paths as JSON, which only has text. It may be a secret, so it is not shown.
    if let Some(place) = arguments.iter().skip(1).position(|argument| argument.to_str().is_none()) {
        return Err(Error::input(format!("argument {} is not UTF-8; if it is a path, rename that", place + 1)));
    }
    let (ours, engines) = match arguments.get(1).and_then(|name| program.find_subcommand(name)) {
        Some(command) => settings::separate(command, arguments)?,
        None => (arguments, Vec::new()),
    };
    let divider = engines.first().map(|_| "--".into());
    let mut ours = settings::respell(ours)?;
    if ours.get(1).is_some_and(|name| name == "sweep") {
        settings::lists_to_sweep_flags(&mut ours);
    }
    let matches = program.try_get_matches_from(ours.into_iter().chain(divider).chain(engines));
    matches.and_then(|matches| Command::from_arg_matches(&matches)).map(Ok).or_else(|error| {
        let unknown = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
        let value = error.get(ContextKind::InvalidValue).and_then(|value| settings::value_refusal(&value.to_string()));
        unknown
            .and_then(|flag| settings::refusal(&flag.to_string()))
            .or(value)
            .map_or(Ok(Err(error)), |why| Err(Error::Input(why)))
    })
}

/// Writes results to stdout. A reader that has gone away, as `head` does, is no failure.
fn print(text: &str) -> Result<ControlFlow<()>> {
    print_with(|out| out.write_all(escaped_for_terminal(text).as_bytes()))
}

fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<ControlFlow<()>> {
    match write(&mut io::stdout()).and_then(|()| io::stdout().flush()) {
        Ok(()) => Ok(ControlFlow::Continue(())),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        Err(error) => Err(Error::failed(format!("cannot write to stdout: {error}"))),
    }
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic when that is closed.
fn tell(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", escaped_for_terminal(&line.to_string()));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(path: &str, command: &clap::Command, all: &mut Vec<(String, String)>) {
        for flag in command.get_arguments() {
            let names = flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default());
            let mut words = Vec::from_iter(names.map(|name| format!("--{name}")));
            words.extend(flag.get_short().map(|letter| format!("-{letter}")));
            if flag.get_action().takes_values() {
                let choices = flag.get_possible_values();
                let choices = Vec::from_iter(choices.iter().flat_map(|choice| choice.get_name_and_aliases()));
                words.push(format!(
                    "<{}>",
                    if flag.is_positional() { flag.get_id().to_string() } else { choices.join("|") }
                ));
                words.extend(flag.get_default_values().iter().map(|value| format!("[{}]", value.display())));
            }
            all.push((words.join(" "), path.trim().into()));
        }
        command.get_subcommands().for_each(|inner| describe(&format!("{path} {}", inner.get_name()), inner, all));
    }

    /// A line may be added to the snapshot, and a command or a value to a line. Nothing may go.
    #[test]
    fn the_commands_and_flags_that_scripts_rely_on_stay() {
        let mut all = Vec::new();
        describe("", &Command::command(), &mut all);
        all.sort();
        let lines = all.chunk_by(|one, next| one.0 == next.0).map(|same| {
            format!("{}: {}\n", same[0].0, Vec::from_iter(same.iter().map(|(_, path)| path.as_str())).join(", "))
        });
        insta::assert_snapshot!(lines.collect::<String>());
    }
}
