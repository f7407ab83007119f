//! What the user asked for, in small structs by concern. The field names are the flags' names.

mod backend;
mod catalogue;
mod conversation;
mod dataset;
mod engine_flags;
mod fetch;
mod files;
mod given;
mod history;
mod hub;
mod idle_flags;
mod launch;
mod load;
mod nightly;
mod offline;
mod output;
mod ranks;
mod report;
mod request;
mod scope;
mod secret_signs;
mod sim;
mod spelling;
mod study;
mod suite;
mod synthetic;
mod target;
mod tokenizer;
mod unsupported;
mod values;

pub use backend::{Api, Backend};
pub use catalogue::{Flag, Given, Shape, nearest};
pub use conversation::ConversationSettings;
pub use dataset::{DatasetName, DatasetSettings};
pub use engine_flags::{PARALLEL_FLAGS, last_value, misspelling, separate};
pub use fetch::FetchSettings;
pub use files::{CustomOutputLength, FileSettings, TraceSettings};
pub use history::{
    AcceptSettings, AddSettings, CheckSettings, CompareSettings, HistoryCommand, IndexSettings, PublishSettings,
    Selection, ShowSettings, TrendSettings,
};
pub use hub::{HubName, HubSettings};
pub use idle_flags::dataset_reads;
pub use launch::{Engine, HardwareChoice, LaunchSettings, PORT_MARK, WatchSettings};
pub use load::{DEFAULT_PROMPTS, LoadSettings, Ramp};
pub use nightly::NightlySettings;
pub use offline::{Benchmark, OfflineFlags, OfflineSettings};
pub use output::{Metric, MetricSettings, OutputSettings, Slo, SloMetric};
pub use ranks::{MOST_RANKS, MergeSettings, RankSettings};
pub use report::{Format, ReportSettings};
pub use request::{LoraAssignment, RequestSettings, unmeasurable};
pub use scope::{hide_others, is_among};
pub use secret_signs::{holds_secret, looks_secret, names_secret};
pub use sim::{FaultKind, SIMULATOR_OWNER, SimSettings};
pub use spelling::{like_vllm, respell};
pub use study::{
    CapacityFlags, CompareFlags, JudgingSettings, Limits, RepeatSettings, RepeatedOfflineFlags, ServeFlags, SweepFlags,
    SweepSettings, Vary, lists_to_sweep_flags,
};
pub use suite::{Dialect, SuiteSettings};
pub use synthetic::ImageSize;
pub use target::TargetSettings;
pub use tokenizer::TokenizerSettings;
pub use unsupported::{NO_AUDIO_OR_VIDEO, refusal, value_refusal};
pub use values::{JsonObject, MOST_TOKENS, STARS, Seconds};

use crate::error::{Error, Result, printable, require};
use clap::error::ContextKind;
use serde::Serialize;
use values::Secret;

/// Everything about one benchmark. Serialising it leaves secrets out.
#[derive(Debug, Clone, clap::Args, Serialize)]
pub struct Settings {
    #[command(flatten)]
    #[serde(skip)]
    given: given::GivenFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub target: TargetSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub launch: LaunchSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub request: RequestSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub dataset: DatasetSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub tokenizer: TokenizerSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub hub: HubSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub load: LoadSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub metrics: MetricSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub watch: WatchSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub output: OutputSettings,
    #[arg(skip)]
    #[serde(skip)]
    pub benchmark: Benchmark,
    #[arg(skip)]
    #[serde(flatten)]
    pub offline: Option<OfflineSettings>,
}

impl Settings {
    /// Resolved, from the words that follow the benchmark's command.
    pub fn of(benchmark: Benchmark, words: &[String], engine_flags: &[String]) -> Result<Self> {
        let ours = respell(words.iter().map(Into::into))?;
        let ours = ours.iter().filter_map(|word| word.to_str());
        let words = ours.chain(["--"]).chain(engine_flags.iter().map(String::as_str));
        match benchmark {
            Benchmark::Serve => parse::<Self>(words)?.resolved(),
            _ => parse::<OfflineFlags>(words)?.resolved(benchmark),
        }
    }

    /// How many requests or conversations `--num-prompts` makes.
    pub fn arrivals(&self) -> Option<u64> {
        self.load.num_prompts.map(|prompts| self.dataset.requests_in(prompts))
    }

    /// How long it sends, where that does not depend on the server.
    pub fn schedule_s(&self) -> Option<f64> {
        let rate = self.load.request_rate.0;
        let by_count = self.arrivals().filter(|_| rate.is_finite()).map(|count| count as f64 / rate);
        by_count.into_iter().chain(self.load.duration.map(|duration| duration.0.as_secs_f64())).reduce(f64::min)
    }

    /// In the order of the help.
    pub fn given_flags(&self) -> Vec<Given> {
        self.given.listed()
    }

    /// Checks what no single flag can, and fills in the defaults that depend on other flags.
    pub fn resolved(self) -> Result<Self> {
        self.launch.check(&self.target)?;
        let settings = self.resolved_in_part()?;
        settings.load.check_is_bounded().map(|()| settings)
    }

    /// For settings that each of several runs completes with its own load or server.
    pub fn resolved_in_part(mut self) -> Result<Self> {
        let is_replay = self.dataset.dataset_name == DatasetName::Burstgpt && self.load.self_timed;
        self.request.resolve(self.dataset.default_backend(), self.dataset.has_fixed_lengths() || is_replay)?;
        self.dataset.resolve()?;
        self.dataset.check_backend(self.request.backend)?;
        if !self.request.api().generates() {
            (self.dataset.random.random_output_len, self.dataset.random.prefix_repetition_output_len) = (0, 0);
        }
        if let Some(cap) = self.dataset.conversation.multi_turn_concurrency {
            self.load.max_concurrency = Some(cap);
        }
        self.load.resolve(self.dataset.dataset_name)?;
        require!(
            self.tokenizer.chat_template.is_none() || self.request.api() == Api::Completions,
            "--chat-template is for completions; with --backend {} the server applies its own",
            self.request.backend.name()
        );

        let streamed = !self.request.disable_stream;
        if self.metrics.percentile_metrics.is_empty() {
            self.metrics.percentile_metrics =
                if streamed { vec![Metric::Ttft, Metric::Tpot, Metric::Itl] } else { vec![Metric::E2el] };
        }
        require!(
            streamed || self.metrics.goodput.iter().all(|slo| slo.metric == SloMetric::E2el),
            "--goodput can limit only e2el here: a reply that is not streamed has no ttft or tpot"
        );
        self.metrics.metric_percentiles.sort_by(f64::total_cmp);
        self.metrics.metric_percentiles.dedup();
        self.note_secrets();
        Ok(self)
    }

    /// A server may repeat any of them, so whatever talks to one must know them all.
    fn note_secrets(&mut self) {
        let named = self.launch.variables().into_iter().chain(self.output.metadata.clone());
        let (secrets, others): (Vec<_>, Vec<_>) =
            named.partition(|(name, value)| names_secret(name) || holds_secret(value));
        let in_json = self.request.extra_body.secrets();
        self.target.other_secrets = secrets.into_iter().map(|(_, value)| value).chain(in_json).map(Secret).collect();
        let flags = shlex::try_join(self.launch.engine_flags.iter().map(|flag| flag.0.as_str())).ok();
        let commands = others.into_iter().map(|(_, value)| value).chain(flags).map(Secret);
        self.target.texts_with_secrets = commands.chain(self.launch.launch.clone()).collect();
    }

    /// The command and all that was given, secrets too, but for these flags.
    pub fn words(&self, left_out: &[&str]) -> Vec<String> {
        let given = self.given_flags().into_iter().filter(|given| !left_out.contains(&given.flag.name()));
        let ours = [self.benchmark.name().into()].into_iter().chain(given.flat_map(|g| g.words(g.flag.name())));
        ours.chain(["--".into()]).chain(self.launch.engine_flags.iter().map(|flag| flag.0.clone())).collect()
    }

    /// With these flags in the place of what was given for them. One with no value is left out.
    pub fn changed(&self, changes: &[(&str, Option<String>)]) -> Result<Self> {
        let words = self.words(&Vec::from_iter(changes.iter().map(|(name, _)| *name)));
        let (ours, engines) = words[1..].split_at(words.len() - self.launch.engine_flags.len() - 2);
        let new = changes.iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        Self::of(self.benchmark, &Vec::from_iter(ours.iter().cloned().chain(new)), &engines[1..])
    }

    /// By the flag's name.
    pub fn was_given(&self, name: &str) -> bool {
        Flag::named(name).is_some_and(|flag| self.given.has(flag.id()))
    }

    pub fn notes_on_flags(&self) -> Vec<String> {
        idle_flags::notes(self)
    }

    pub fn is_in_process(&self) -> bool {
        self.offline.as_ref().is_some_and(|offline| offline.in_process)
    }

    #[cfg(any(test, fuzzing))]
    pub fn from_flags(flags: &str) -> Result<Self> {
        parse::<Self>(flags.split_whitespace())?.resolved()
    }
}

/// Settings from flags, for a caller other than the command line.
pub fn parse<'a, T: clap::Args + clap::FromArgMatches>(flags: impl IntoIterator<Item = &'a str>) -> Result<T> {
    let command = like_vllm(T::augment_args(clap::Command::new("tokpace").no_binary_name(true)));
    command.try_get_matches_from(flags).and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        let value = error.get(ContextKind::InvalidValue).and_then(|value| value_refusal(&value.to_string()));
        let text = error.to_string();
        // What follows is advice for a command line.
        let message = text.trim_start_matches("error: ").split("\n\nUsage:").next().unwrap_or_default();
        Error::Input(
            value.unwrap_or_else(|| printable(message.split("For more information").next().unwrap_or_default())),
        )
    })
}
