//! What `-h` leaves to `--help`, and the words for flags that mean something else where there are several runs.

use crate::settings::{Described, Property, is_for_fit};
use clap::Arg;

/// For a command that has all the flags of a benchmark.
pub fn shorten(flag: Arg) -> Arg {
    let is_common = flag.has(Property::Common);
    flag.hide_short_help(!is_common)
}

pub fn for_study(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "dry_run" => flag.help("Show the runs that are known ahead and how long all may take, and send no load"),
        "save_result" => flag.hide(true),
        _ => shorten(flag),
    }
}

pub fn for_sweep(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "given_prompts" => flag.help("Prompts at each load [default: as many as that load needs]"),
        "request_rate" => flag.help("The rates to measure at, such as 1,2,4").hide_default_value(true),
        "max_concurrency" => flag.help("The concurrencies to measure at, such as 1,4,16; or one cap for all rates"),
        "sweep_request_rate" | "sweep_max_concurrency" => flag.hide_short_help(true),
        _ => for_study(flag),
    }
}

pub fn for_capacity(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "given_prompts" => flag.help("Prompts in the shortest probe [default: as many as its load needs]"),
        "goodput" => flag.help_heading("Capacity"),
        _ => for_study(flag),
    }
}

pub fn for_fit(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "time_budget" => flag.help("Probe for at most this long, once the engine is ready [default: 2m]"),
        "max_load" => flag.help("Send no more requests at once, or in a second, than this [default: 1024]"),
        "max_model_len" => flag.help("Send no longer prompt and reply than this [default: what the server takes]"),
        "resume" | "fitted" | "goodput" => flag.hide(true),
        _ if !is_for_fit(&flag) => flag.hide(true),
        _ => for_study(flag),
    }
}

pub fn for_tune(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "given_prompts" => flag.help("Prompts in each trial [default: as many as the load and the time call for]"),
        "launch" => flag.help("Start this shell command instead, with {port} and any {NAME} of --try filled in"),
        "base_url" | "host" | "fitted" => flag.hide(true),
        _ => for_study(flag),
    }
}

pub fn for_predict(flag: Arg) -> Arg {
    let is_of_a_server =
        ["Server", "Launching", "Hardware and server metrics"].map(Some).contains(&flag.get_help_heading());
    match flag.get_id().as_str() {
        "file" => flag,
        _ if is_of_a_server => flag.hide(true),
        _ => shorten(flag),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_short_help_has_the_common_flags_and_the_long_one_the_rest() {
        let mut program = crate::cli::Command::command();
        for name in ["serve", "throughput", "latency", "sweep", "capacity", "compare"] {
            let command = program.find_subcommand_mut(name).unwrap();
            let short = command.render_help().to_string();
            let long = command.render_long_help().to_string();
            assert!(short.lines().count() < 80, "{short}");
            assert!(short.contains("--base-url"), "{short}");
            assert!(long.contains("--client-cert"), "{name}");
            assert!(!short.contains("--client-cert"), "{name}");
        }
    }
}
