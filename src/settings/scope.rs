//! Which flags `throughput` and `latency` have, and what becomes of each with `--in-process`.

use super::given::GivenFlags;
use super::offline::OfflineSettings;
use super::properties::{Described, Property};
use super::run_spec::OfflineFlags;
use super::{Benchmark, scope};
use crate::error::{Result, require};
use clap::{Arg, Args, Command};

/// Whether the benchmark has the flag, when it is measured in that way.
pub fn takes(benchmark: Benchmark, in_process: bool, flag: &Arg) -> bool {
    let is_for_way = match in_process {
        true => !flag.has(Property::OnlyOverHttp) || flag.has(Property::AlsoInProcess),
        false => !flag.has(Property::OnlyInProcess),
    };
    match benchmark {
        Benchmark::Serve => !flag.has(Property::NotServe),
        _ => belongs_to(benchmark, flag) && is_for_way,
    }
}

fn belongs_to(benchmark: Benchmark, flag: &Arg) -> bool {
    let others = if benchmark == Benchmark::Latency { Property::OnlyThroughput } else { Property::OnlyLatency };
    !flag.has(Property::OnlyServe) && !flag.has(others)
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
        let name = flag.get_long().unwrap_or_default();
        let command = benchmark.name();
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
        let is_kept = flag.has(Property::NotForVllm) || (flag.has(Property::OfLora) && !with_lora);
        let Some(name) = flag.get_long().filter(|_| !is_kept) else { continue };
        words.push(format!("--{name}"));
        if flag.get_action().takes_values() {
            words.extend(given.values(flag.get_id().as_str()).map(|values| values.join(",")));
        }
    }
    words
}

impl OfflineSettings {
    pub(super) fn resolve(&mut self, benchmark: Benchmark, given: &GivenFlags) -> Result<()> {
        scope::check(benchmark, self.in_process, given)?;
        self.resolve_lora(benchmark, given)?;
        if self.in_process {
            self.flags_for_vllm = flags_for_vllm(given, self.enable_lora);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serve_takes_just_the_flags_of_its_own_command() {
        let serve = crate::settings::RunSpec::augment_args(Command::new(""));
        for flag in OfflineFlags::augment_args(Command::new("")).get_arguments() {
            let has = serve.get_arguments().any(|own| own.get_id() == flag.get_id());
            assert_eq!(takes(Benchmark::Serve, false, flag), has, "{flag:?}");
        }
    }
}
