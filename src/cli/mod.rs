//! The command line: one file for each command, and the exit status.

mod bar;
mod benchmark;
mod commands;
mod compare;
mod completions;
mod course;
mod demo;
mod downloads;
mod export;
mod fetch;
mod guard;
mod help;
mod history;
mod live_view;
mod nightly;
mod progress;
mod ranks;
mod report;
mod serve;
mod sim;
mod study;
mod suite;
mod terminal;

use crate::error::{Error, Result};
use crate::settings::{self, Benchmark};
use crate::study::StudyJob;
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches};
use commands::Command;
use std::ffi::OsString;
use std::process::ExitCode;
use terminal::{WRONG_INPUT, fail};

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
        Command::Serve(flags) => serve::run(*flags),
        Command::Throughput(all) => {
            study::repeated(all.flags.into_spec(Benchmark::Throughput).resolved()?, &all.repeats, all.limits)
        }
        Command::Latency(all) => {
            study::repeated(all.flags.into_spec(Benchmark::Latency).resolved()?, &all.repeats, all.limits)
        }
        Command::Sweep(flags) => study::conduct(StudyJob::sweep(*flags)?),
        Command::Capacity(flags) => study::conduct(StudyJob::capacity(*flags)?),
        Command::Fit(flags) => study::conduct(StudyJob::fit(*flags)?),
        Command::Tune(flags) => study::conduct(StudyJob::tune(*flags)?),
        Command::Predict(flags) => benchmark::run(flags.into_spec()?),
        Command::Compare(flags) => compare::run(*flags),
        Command::Report(settings) => report::run(settings),
        Command::Export(settings) => export::run(&settings),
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

fn show_usage(words: &clap::Error) -> u8 {
    let _ = words.print();
    if words.use_stderr() { WRONG_INPUT } else { 0 }
}

/// The inner error is the help, the version, or the parser's own words on a wrong flag.
fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Result<Command, clap::Error>> {
    let program = Command::command().mut_subcommands(settings::like_vllm);
    let arguments = Vec::from_iter(arguments);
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
            .and_then(|flag| settings::refusal(&flag.to_string()).or(settings::sglang_refusal(&flag.to_string())))
            .or(value)
            .map_or_else(|| Ok(Err(settings::without_opposite_tip(error))), |why| Err(Error::Input(why)))
    })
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
