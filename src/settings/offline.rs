//! `throughput` and `latency`, which vLLM calls offline benchmarks. Each is `serve`'s settings with a load of its own.

use super::dataset::DatasetSettings;
use super::given::GivenFlags;
use super::properties::Described;
use super::properties::Property::{
    Common, NoCondition, NoKey, NotForVllm, OfLora, OnlyInProcess, OnlyThroughput, Path,
};
use super::request::RequestSettings;
use super::values::{MOST_TOKENS, whole};
use super::{Api, DatasetName};
use crate::error::{Result, require};
use serde::Serialize;
use serde_json::json;
use std::path::PathBuf;

const LATENCY_INPUT_TOKENS: u32 = 32;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Benchmark {
    #[default]
    Serve,
    Throughput,
    Latency,
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Benchmark")]
pub struct OfflineSettings {
    /// Save the result in this file
    #[arg(long, value_name = "FILE", conflicts_with = "result_filename", is = [NotForVllm, NoKey])]
    #[serde(skip)]
    pub(super) output_json: Option<PathBuf>,
    /// Run the installed vLLM's own benchmark, with no server, and read its result
    #[arg(long, is = [Common, NotForVllm, NoCondition])]
    pub in_process: bool,
    /// Replies for each prompt
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(1..=1024u32))]
    pub n: u32,
    /// Overrides --random-prefix-len and --sonnet-prefix-len
    #[arg(long, value_name = "TOKENS", value_parser = whole(0..=MOST_TOKENS), is = [OnlyThroughput, NotForVllm])]
    #[serde(skip)]
    prefix_len: Option<u32>,
    /// With --in-process, use the asynchronous engine, as a server always does
    #[arg(long, is = [OnlyThroughput])]
    pub async_engine: bool,
    /// With --in-process, pause the scheduler until all requests are queued
    #[arg(long, is = [OnlyThroughput, OnlyInProcess])]
    pub prequeue_requests: bool,
    /// With --in-process, do not turn tokens into text
    #[arg(long, is = [OnlyInProcess])]
    pub disable_detokenize: bool,
    /// Give each request a LoRA adapter
    #[arg(long, conflicts_with = "lora_modules", is = [OfLora])]
    pub enable_lora: bool,
    /// The adapter: a folder, an id on the hub, or for llama.cpp a GGUF file
    #[arg(long, value_name = "PATH", requires = "enable_lora", is = [NotForVllm, Path])]
    pub lora_path: Option<String>,
    /// Register the adapter under this many names, and spread requests over them; 0 runs with no LoRA
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(0..=4096u32), is = [OfLora])]
    pub max_loras: u32,
    /// The highest LoRA rank that the engine makes room for
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = whole(1..=65_536u32), is = [OfLora])]
    pub max_lora_rank: u32,
    /// With `--in-process`, the flags that go to vLLM as they were given.
    #[arg(skip)]
    #[serde(skip)]
    pub flags_for_vllm: Vec<String>,
}

impl Benchmark {
    pub const ALL: [Self; 3] = [Self::Serve, Self::Latency, Self::Throughput];

    pub fn name(self) -> &'static str {
        match self {
            Self::Serve => "serve",
            Self::Throughput => "throughput",
            Self::Latency => "latency",
        }
    }
}

impl OfflineSettings {
    pub(super) fn choose_prompts(&self, dataset: &mut DatasetSettings, benchmark: Benchmark, given: &GivenFlags) {
        if benchmark == Benchmark::Latency {
            dataset.input_len.get_or_insert(LATENCY_INPUT_TOKENS);
        } else if dataset.dataset_path.is_some() && !given.has("dataset_name") {
            dataset.dataset_name = DatasetName::Sharegpt;
        }
        if let Some(tokens) = self.prefix_len {
            dataset.random.random_prefix_len = tokens;
            dataset.files.sonnet_prefix_len = tokens;
        }
    }

    /// vLLM's fixed sampling, so that a model's own defaults do not change the work.
    pub(super) fn set_sampling(&self, request: &mut RequestSettings) -> Result<()> {
        if request.api().generates() {
            request.sampling.temperature.get_or_insert(1.0);
            request.sampling.top_p.get_or_insert(1.0);
        }
        let is_openai = matches!(request.api(), Api::Completions | Api::Chat);
        require!(
            is_openai || (self.n == 1 && !self.in_process && !request.use_beam_search),
            "--n, --use-beam-search and --in-process need --backend vllm or vllm-chat"
        );
        request.extra_body.0.extend((self.n > 1).then(|| ("n".into(), json!(self.n))));
        request.extra_body.0.extend(request.use_beam_search.then(|| ("use_beam_search".into(), json!(true))));
        Ok(())
    }

    pub(super) fn resolve_lora(&mut self, benchmark: Benchmark, given: &GivenFlags) -> Result<()> {
        if self.max_loras == 0 {
            self.enable_lora = false;
            self.lora_path = None;
            return Ok(());
        }
        require!(
            self.enable_lora || !(given.has("max_loras") || given.has("max_lora_rank")),
            "--max-loras and --max-lora-rank need --enable-lora"
        );
        // vLLM's latency has no adapters, but can time an engine that is ready for them.
        require!(
            !self.enable_lora || self.lora_path.is_some() || benchmark == Benchmark::Latency,
            "--enable-lora needs --lora-path; there is no default, since an adapter belongs to one model"
        );
        require!(
            self.lora_path.is_none() || !self.in_process || benchmark == Benchmark::Throughput,
            "vLLM's own latency benchmark takes no adapter; leave out --in-process or --lora-path"
        );
        Ok(())
    }
}
