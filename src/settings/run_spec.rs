//! Everything about one run: as it was typed, and as it is resolved.

use super::dataset::DatasetSettings;
use super::given::GivenFlags;
use super::hub::HubSettings;
use super::launch::{LaunchSettings, WatchSettings};
use super::load::{Batches, LoadSettings};
use super::offline::{Benchmark, OfflineSettings};
use super::output::{MetricSettings, OutputSettings};
use super::request::RequestSettings;
use super::sglang_flags::SglangFlags;
use super::target::TargetSettings;
use super::tokenizer::TokenizerSettings;
use serde::Serialize;
use std::sync::Arc;

/// Serialising it leaves secrets out.
#[derive(Debug, Clone, clap::Args, Serialize)]
pub struct RunSpec {
    #[command(flatten)]
    #[serde(skip)]
    pub(super) given: GivenFlags,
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
    #[command(flatten)]
    #[serde(skip)]
    pub sglang: SglangFlags,
    #[arg(skip)]
    #[serde(skip)]
    pub benchmark: Benchmark,
    #[arg(skip)]
    #[serde(flatten)]
    pub offline: Option<OfflineSettings>,
    /// Before it was resolved. An override changes that, so that all which depends on a flag follows it.
    #[arg(skip)]
    #[serde(skip)]
    pub(super) as_typed: Option<Arc<RunSpec>>,
}

impl RunSpec {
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

    pub fn is_in_process(&self) -> bool {
        self.offline.as_ref().is_some_and(|offline| offline.in_process)
    }
}

/// The command line of `throughput` and `latency`. `scope` says which flags each has.
#[derive(Debug, Clone, clap::Args)]
pub struct OfflineFlags {
    #[command(flatten)]
    given: GivenFlags,
    #[command(flatten)]
    offline: OfflineSettings,
    #[command(flatten)]
    batches: Batches,
    #[command(flatten)]
    settings: RunSpec,
}

impl OfflineFlags {
    /// It is still to be resolved.
    pub fn into_spec(self, benchmark: Benchmark) -> RunSpec {
        let mut spec = RunSpec { given: self.given, offline: Some(self.offline), benchmark, ..self.settings };
        spec.load.batches = Some(self.batches).filter(|_| benchmark == Benchmark::Latency);
        spec
    }
}
