//! `throughput` and `latency`, which vLLM calls offline benchmarks. Each is `serve`'s settings with a load of its own.

use super::given::GivenFlags;
use super::load::Batches;
use super::scope::{self, flags_for_vllm};
use super::values::{MOST_TOKENS, whole};
use super::{Api, DatasetName, Engine, Settings};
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

/// The command line of both. `scope` says which flags each has.
#[derive(Debug, Clone, clap::Args)]
pub struct OfflineFlags {
    #[command(flatten)]
    given: GivenFlags,
    #[command(flatten)]
    offline: OfflineSettings,
    #[command(flatten)]
    batches: Batches,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Benchmark")]
pub struct OfflineSettings {
    /// Save the result in this file
    #[arg(long, value_name = "FILE", conflicts_with = "result_filename")]
    #[serde(skip)]
    output_json: Option<PathBuf>,
    /// Run the installed vLLM's own benchmark, with no server, and read its result
    #[arg(long)]
    pub in_process: bool,
    /// Replies for each prompt
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(1..=1024u32))]
    pub n: u32,
    /// Overrides --random-prefix-len and --sonnet-prefix-len
    #[arg(long, value_name = "TOKENS", value_parser = whole(0..=MOST_TOKENS))]
    #[serde(skip)]
    prefix_len: Option<u32>,
    /// With --in-process, use the asynchronous engine, as a server always does
    #[arg(long)]
    pub async_engine: bool,
    /// With --in-process, hold the scheduler until all is queued
    #[arg(long)]
    pub prequeue_requests: bool,
    /// With --in-process, do not turn tokens into text
    #[arg(long)]
    pub disable_detokenize: bool,
    /// Give each request a LoRA adapter
    #[arg(long, conflicts_with = "lora_modules")]
    pub enable_lora: bool,
    /// The adapter: a folder, an id on the hub, or for llama.cpp a GGUF file
    #[arg(long, value_name = "PATH", requires = "enable_lora")]
    pub lora_path: Option<String>,
    /// Register it under this many names, over which requests are spread; 0 runs with no LoRA
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(0..=4096u32))]
    pub max_loras: u32,
    /// The highest rank that the engine makes room for
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = whole(1..=65_536u32))]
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

impl OfflineFlags {
    pub fn resolved(self, benchmark: Benchmark) -> Result<Settings> {
        let Self { given, mut offline, batches, mut settings } = self;
        scope::check(benchmark, offline.in_process, &given)?;
        offline.resolve_lora(benchmark, &given)?;
        if offline.in_process {
            offline.flags_for_vllm = flags_for_vllm(&given, offline.enable_lora);
        }
        if !settings.target.names_server() && settings.launch.launch.is_none() {
            settings.launch.engine.get_or_insert(Engine::Vllm);
        }
        require!(
            !offline.in_process || settings.launch.engine == Some(Engine::Vllm),
            "--in-process runs vLLM's own benchmark; other engines are measured over HTTP"
        );
        if let Some(file) = offline.output_json.clone() {
            (settings.output.save_result, settings.output.result_filename) = (true, Some(file));
        }
        if !given.has("max_error_rate") {
            settings.metrics.max_error_rate = 0.0;
        }
        choose_prompts(&mut settings, benchmark, &offline, &given);
        settings.load.go_offline(Some(batches).filter(|_| benchmark == Benchmark::Latency))?;
        (settings.benchmark, settings.metrics.no_steady_state) = (benchmark, true);
        // An engine in the same process hands back whole replies too.
        (settings.request.disable_stream, settings.request.ignore_eos) = (true, true);

        let mut settings = settings.resolved()?;
        set_sampling(&mut settings, &offline)?;
        (settings.offline, settings.given) = (Some(offline), given);
        Ok(settings)
    }
}

fn choose_prompts(settings: &mut Settings, benchmark: Benchmark, offline: &OfflineSettings, given: &GivenFlags) {
    let dataset = &mut settings.dataset;
    if benchmark == Benchmark::Latency {
        dataset.input_len.get_or_insert(LATENCY_INPUT_TOKENS);
    } else if dataset.dataset_path.is_some() && !given.has("dataset_name") {
        dataset.dataset_name = DatasetName::Sharegpt;
    }
    if let Some(tokens) = offline.prefix_len {
        (dataset.random.random_prefix_len, dataset.files.sonnet_prefix_len) = (tokens, tokens);
    }
}

/// vLLM's fixed sampling, so that a model's own defaults do not change the work.
fn set_sampling(settings: &mut Settings, offline: &OfflineSettings) -> Result<()> {
    let request = &mut settings.request;
    if request.api().generates() {
        request.sampling.temperature.get_or_insert(1.0);
        request.sampling.top_p.get_or_insert(1.0);
    }
    let is_openai = matches!(request.api(), Api::Completions | Api::Chat);
    require!(
        is_openai || (offline.n == 1 && !offline.in_process && !request.use_beam_search),
        "--n, --use-beam-search and --in-process need --backend vllm or vllm-chat"
    );
    request.extra_body.0.extend((offline.n > 1).then(|| ("n".into(), json!(offline.n))));
    request.extra_body.0.extend(request.use_beam_search.then(|| ("use_beam_search".into(), json!(true))));
    Ok(())
}

impl OfflineSettings {
    fn resolve_lora(&mut self, benchmark: Benchmark, given: &GivenFlags) -> Result<()> {
        if self.max_loras == 0 {
            (self.enable_lora, self.lora_path) = (false, None);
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
