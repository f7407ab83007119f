//! The changes that a study makes to the run that it was given.

use super::dataset::{Client, DatasetName};
use super::knob::KnobValue;
use super::load::MOST_STREAMS;
use super::prefix_groups::MOST_IN_GROUPS;
use super::run_spec::RunSpec;
use super::synthetic::RangeRatio;
use super::values::{Positive, Seconds, Secret};
use crate::error::{Result, require};
use std::time::Duration;

/// Each takes the place of what the user gave. `None` takes that back.
#[derive(Debug, Clone, PartialEq)]
pub enum Override {
    /// `None` sends each request as soon as there is a slot.
    Rate(Option<f64>),
    /// `None` is Poisson.
    Burstiness(Option<f64>),
    Concurrency(Option<usize>),
    /// So that `Concurrency` caps conversations too.
    NoCapOnConversations,
    Prompts(u64),
    Duration(Option<Duration>),
    /// Of random prompts, which have a common prefix on top. The others are spread by this share either way.
    Lengths {
        input: u32,
        output: u32,
        prefix: u32,
        spread: f64,
    },
    SampleInterval(Duration),
    TextSeed(u64),
    ArrivalSeed(Option<u64>),
    Percentiles(Vec<f64>),
    MaxErrorRate(f64),
    BaseUrl(Secret),
    Launch(Secret),
    /// One of the engine's flags, by its name.
    Knob(String, KnobValue),
    /// The study names its runs' files, and shows its own dry run.
    AsPartOfStudy,
}

impl RunSpec {
    /// It is checked and resolved anew, and its command repeats it.
    pub fn with(&self, overrides: &[Override]) -> Result<Self> {
        let mut changed = self.as_typed.as_deref().unwrap_or(self).clone();
        overrides.iter().try_for_each(|each| changed.apply(each.clone()))?;
        changed.metrics.asserted_percentiles = self.metrics.asserted_percentiles.clone();
        changed.resolved()
    }

    fn apply(&mut self, change: Override) -> Result<()> {
        fn text(value: Option<impl ToString>) -> Option<String> {
            value.map(|value| value.to_string())
        }
        match change {
            Override::Rate(rate) => {
                require!(rate.is_none_or(|rate| rate >= Positive::LEAST), "a rate must be above zero");
                self.load.request_rate = Positive(rate.unwrap_or(f64::INFINITY));
                self.given.set("request_rate", text(rate));
            }
            Override::Burstiness(shape) => {
                self.load.burstiness = Positive(shape.unwrap_or(1.0));
                self.given.set("burstiness", text(shape));
            }
            Override::Concurrency(cap) => {
                require!(
                    cap.is_none_or(|cap| (1..=MOST_STREAMS).contains(&cap)),
                    "a concurrency must be from 1 to {MOST_STREAMS}"
                );
                self.load.max_concurrency = cap;
                self.given.set("max_concurrency", text(cap));
            }
            Override::NoCapOnConversations => {
                self.dataset.conversation.multi_turn_concurrency = None;
                self.given.set("multi_turn_concurrency", None);
            }
            Override::Prompts(count) if self.dataset.dataset_name == DatasetName::GeneratedSharedPrefix => {
                let groups = &mut self.dataset.groups;
                groups.gsp_prompts_per_group =
                    count.div_ceil(groups.gsp_num_groups.into()).min(MOST_IN_GROUPS.into()) as u32;
                self.given.set("gsp_prompts_per_group", text(Some(groups.gsp_prompts_per_group)));
            }
            Override::Prompts(count) => {
                self.load.set_prompts(count)?;
                self.given.set("given_prompts", text(Some(count)));
            }
            Override::Duration(time) => {
                self.load.duration = time.map(Seconds);
                self.given.set("duration", text(time.map(|time| time.as_secs_f64())));
            }
            Override::Lengths { input, output, prefix, spread } => {
                if self.request.flags_of.is_some() || self.sign_of_sglang().is_some() {
                    self.request.flags_of = Some(Client::Vllm);
                    self.given.set("flags_of", Some("vllm".into()));
                }
                let random = &mut self.dataset.random;
                (random.random_input_len, random.random_output_len, random.random_prefix_len) = (input, output, prefix);
                random.random_range_ratio = RangeRatio { input: spread, output: spread };
                self.given.set("random_input_len", text(Some(input)));
                self.given.set("random_output_len", text(Some(output)));
                self.given.set("random_prefix_len", text(Some(prefix)));
                self.given.set("random_range_ratio", text(Some(spread)));
            }
            Override::SampleInterval(time) => {
                self.watch.sample_interval = Seconds(time);
                self.given.set("sample_interval", text(Some(time.as_secs_f64())));
            }
            Override::TextSeed(seed) => {
                self.dataset.text_seed = Some(seed);
                self.given.set("text_seed", text(Some(seed)));
            }
            Override::ArrivalSeed(seed) => {
                self.load.arrival_seed = seed;
                self.given.set("arrival_seed", text(seed));
            }
            Override::Percentiles(percents) => {
                let listed = Vec::from_iter(percents.iter().map(f64::to_string)).join(",");
                self.metrics.metric_percentiles = percents;
                self.given.set("metric_percentiles", Some(listed));
            }
            Override::MaxErrorRate(share) => {
                self.metrics.max_error_rate = share;
                self.given.set("max_error_rate", text(Some(share)));
            }
            Override::BaseUrl(url) => {
                self.given.set("base_url", Some(url.0.clone()));
                self.target.base_url = vec![url];
            }
            Override::Launch(command) => {
                self.given.set("launch", Some(command.0.clone()));
                self.launch.launch = Some(command);
            }
            Override::Knob(name, value) => {
                self.launch.turn(&name, &value);
                let variables = self.launch.variables().into_iter().map(|(name, value)| format!("{name}={value}"));
                self.given.replace("engine_env", variables.collect());
                self.given.replace("launch", self.launch.launch.iter().map(|command| command.0.clone()).collect());
            }
            Override::AsPartOfStudy => {
                self.output.result_filename = None;
                self.offline.iter_mut().for_each(|offline| offline.output_json = None);
                self.given.set("result_filename", None);
                self.given.set("output_json", None);
                self.given.set("dry_run", None);
                self.given.set("json", None);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Benchmark;
    use serde_json::json;

    #[test]
    fn the_command_of_a_changed_run_gives_that_run_again() {
        let flags = "--multi-turn --multi-turn-concurrency 3 --duration 9 --request-rate 2 --arrival-seed 1 --result-filename x";
        let base = RunSpec::from_flags(flags).unwrap();
        let changes = [
            vec![Override::Rate(Some(0.25)), Override::Burstiness(Some(f64::INFINITY)), Override::ArrivalSeed(None)],
            vec![Override::Rate(None), Override::Concurrency(Some(7)), Override::NoCapOnConversations],
            vec![Override::Prompts(12), Override::Duration(None), Override::AsPartOfStudy],
            vec![Override::Duration(Some(Duration::from_millis(1500))), Override::TextSeed(5)],
            vec![Override::Percentiles(vec![99.5, 50.0]), Override::MaxErrorRate(0.05)],
            vec![
                Override::Lengths { input: 9, output: 8, prefix: 7, spread: 0.5 },
                Override::SampleInterval(Duration::ZERO),
            ],
            vec![Override::BaseUrl(Secret("http://h:1".into()))],
            vec![Override::Launch(Secret("serve {port}".into()))],
        ];
        let state = |spec: &RunSpec| (json!(spec), spec.target.base_url.clone(), spec.launch.launch.clone());
        for overrides in changes {
            let changed = base.with(&overrides).unwrap();
            let words = changed.words(&[]);
            let again = RunSpec::of(Benchmark::Serve, &words[1..words.len() - 1], &[]).unwrap();
            assert_eq!(state(&again), state(&changed), "{overrides:?}");
            assert_ne!(state(&changed), state(&base), "{overrides:?}");
        }
    }

    #[test]
    fn a_change_gets_the_checks_of_its_flag() {
        let base = RunSpec::from_flags("--duration 9 --max-concurrency 2").unwrap();
        assert!(base.with(&[Override::Concurrency(None)]).is_err());
        assert!(base.with(&[Override::Prompts(u64::MAX)]).is_err());
    }
}
