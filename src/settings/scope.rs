//! Which flags `throughput` and `latency` have, and what becomes of each with `--in-process`.

use super::given::GivenFlags;
use super::{Benchmark, OfflineFlags};
use crate::error::{Result, require};
use clap::{Arg, Args, Command};

/// In these lists a name with a capital is a heading of the help, and the others are ids.
const ONLY_SERVE: &[&str] = &[
    "Conversations",
    "duration",
    "request_rate",
    "burstiness",
    "arrival_seed",
    "ramp_up_strategy",
    "ramp_up_start_rps",
    "ramp_up_end_rps",
    "self_timed",
    "no_self_timed",
    "trace_speed",
    "stall_timeout",
    "disable_stream",
    "percentile_metrics",
    "metric_percentiles",
    "goodput",
    "steady_state_threshold",
    "steady_state_min_window",
    "no_steady_state",
    "save_detailed",
];
const ONLY_THROUGHPUT: &[&str] = &[
    "Random prompts",
    "Prompts from files",
    "Traces",
    "dataset_name",
    "dataset_path",
    "no_oversample",
    "disable_shuffle",
    "given_prompts",
    "max_concurrency",
    "num_warmups",
    "prefix_len",
    "async_engine",
    "prequeue_requests",
];
const NOT_SERVE: &[&str] = &["Benchmark", "Batches"];
const ONLY_LATENCY: &[&str] = &["Batches", "use_beam_search"];
const ONLY_IN_PROCESS: &[&str] = &["prequeue_requests", "disable_detokenize"];

const ONLY_OVER_HTTP: &[&str] = &["Server", "Requests", "Load", "launch", "metrics_url", "text_seed"];
const YET_IN_PROCESS: &[&str] = &[
    "model",
    "served_model_name",
    "profile",
    "ca_cert",
    "given_backend",
    "lora_assignment",
    "use_beam_search",
    "given_prompts",
    "num_warmups",
];
/// Those that tokpace acts on itself, or hands over in another form.
const NOT_FOR_VLLM: &[&str] = &[
    "Launching",
    "Hardware and server metrics",
    "Downloads",
    "Metrics",
    "Output",
    "ca_cert",
    "in_process",
    "output_json",
    "given_backend",
    "dataset_name",
    "dataset_path",
    "hf_name",
    "lora_path",
    "input_len",
    "output_len",
    "prefix_len",
    "random_input_len",
    "random_output_len",
    "random_prefix_len",
    "sharegpt_output_len",
    "hf_output_len",
    "sonnet_input_len",
    "sonnet_output_len",
    "sonnet_prefix_len",
    "no_stream",
];
const LORA: &[&str] = &["enable_lora", "max_loras", "max_lora_rank"];

/// A name is an id, or a heading of the help.
pub fn is_among(flag: &Arg, names: &[&str]) -> bool {
    names.contains(&flag.get_id().as_str()) || flag.get_help_heading().is_some_and(|heading| names.contains(&heading))
}

/// Whether the benchmark has the flag, when it is measured in that way.
pub fn takes(benchmark: Benchmark, in_process: bool, flag: &Arg) -> bool {
    let is_for_way = match in_process {
        true => !is_among(flag, ONLY_OVER_HTTP) || is_among(flag, YET_IN_PROCESS),
        false => !is_among(flag, ONLY_IN_PROCESS),
    };
    match benchmark {
        Benchmark::Serve => !is_among(flag, NOT_SERVE),
        _ => belongs_to(benchmark, flag) && is_for_way,
    }
}

fn belongs_to(benchmark: Benchmark, flag: &Arg) -> bool {
    let others = if benchmark == Benchmark::Latency { ONLY_THROUGHPUT } else { ONLY_LATENCY };
    !is_among(flag, ONLY_SERVE) && !is_among(flag, others)
}

fn given_flags(given: &GivenFlags) -> Vec<Arg> {
    let command = OfflineFlags::augment_args(Command::new(""));
    command.get_arguments().filter(|flag| given.has(flag.get_id().as_str())).cloned().collect()
}

/// A flag that a command lacks stays known, so that it is refused by name and never taken for the engine's.
pub fn hide_others(benchmark: Benchmark) -> impl Fn(Arg) -> Arg {
    move |flag| if belongs_to(benchmark, &flag) { flag } else { flag.hide(true) }
}

pub fn check(benchmark: Benchmark, in_process: bool, given: &GivenFlags) -> Result<()> {
    for flag in &given_flags(given) {
        let (name, command) = (flag.get_long().unwrap_or_default(), benchmark.name());
        require!(belongs_to(benchmark, flag), "`tokpace {command}` has no --{name}; see its --help");
        let why = match in_process {
            true => "is for measuring over HTTP; leave out either it or --in-process",
            false => "needs --in-process: no server offers it",
        };
        require!(takes(benchmark, in_process, flag), "--{name} {why}");
    }
    Ok(())
}

pub fn flags_for_vllm(given: &GivenFlags, with_lora: bool) -> Vec<String> {
    let mut words = Vec::new();
    for flag in given_flags(given) {
        let is_kept = is_among(&flag, NOT_FOR_VLLM) || (is_among(&flag, LORA) && !with_lora);
        let Some(name) = flag.get_long().filter(|_| !is_kept) else { continue };
        words.push(format!("--{name}"));
        if flag.get_action().takes_values() {
            words.extend(given.values(flag.get_id().as_str()).map(|values| values.join(",")));
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serve_takes_just_the_flags_of_its_own_command() {
        let serve = crate::settings::Settings::augment_args(Command::new(""));
        for flag in OfflineFlags::augment_args(Command::new("")).get_arguments() {
            let has = serve.get_arguments().any(|own| own.get_id() == flag.get_id());
            assert_eq!(takes(Benchmark::Serve, false, flag), has, "{flag:?}");
        }
    }

    #[test]
    fn every_name_in_the_lists_exists() {
        let command = OfflineFlags::augment_args(Command::new(""));
        let lists =
            [ONLY_SERVE, ONLY_THROUGHPUT, ONLY_LATENCY, ONLY_IN_PROCESS, ONLY_OVER_HTTP, YET_IN_PROCESS, NOT_FOR_VLLM];
        for name in lists.concat().into_iter().chain(LORA.iter().copied()) {
            assert!(command.get_arguments().any(|flag| is_among(flag, &[name])), "{name}");
        }
    }
}
