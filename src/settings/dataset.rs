use super::agents::AgentSettings;
use super::audio::AudioSettings;
use super::files::{CustomOutputLength, FileSettings, TraceSettings};
use super::prefix_groups::GroupSettings;
use super::properties::Described;
use super::properties::Property::AlsoFit;
use super::properties::Property::Common;
use super::properties::Property::NoCondition;
use super::properties::Property::NotForVllm;
use super::properties::Property::OnlyOverHttp;
use super::properties::Property::OnlyThroughput;
use super::properties::Property::Path;
use super::sessions::SessionSettings;
use super::synthetic::RandomSettings;
use super::values::{MOST_TOKENS, whole};
use super::{Api, Backend, ConversationSettings};
use crate::error::{Result, require};
use serde::Serialize;
use std::fmt;
use std::path::PathBuf;

const SGLANGS_SEED: u64 = 42;

/// Whose benchmark client a line is written for. The same flags have other defaults and meanings in each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Client {
    #[default]
    Vllm,
    Sglang,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum DatasetName {
    /// Random words, to exact token lengths
    Random,
    /// Random words with images or videos of noise
    #[value(name = "random-mm", alias = "random_mm")]
    #[serde(rename = "random-mm")]
    RandomMm,
    /// A random query with random documents
    #[value(name = "random-rerank", alias = "random_rerank")]
    #[serde(rename = "random-rerank")]
    RandomRerank,
    /// Clips of noise, to transcribe or with random words
    #[value(name = "random-audio", alias = "random_audio")]
    #[serde(rename = "random-audio")]
    RandomAudio,
    /// Random words after one of a few shared prefixes
    #[value(alias = "prefix-repetition")]
    PrefixRepetition,
    /// Conversations in ShareGPT's format; downloaded if there is no file
    Sharegpt,
    /// Your prompts, messages or request bodies: JSON Lines, JSON, CSV, Parquet or plain text
    Custom,
    /// Like custom, with images
    #[value(alias = "custom-image")]
    CustomImage,
    /// Like custom, with audio; or an audio file, or a folder of them
    #[value(alias = "custom-audio")]
    CustomAudio,
    /// Prompts made of the lines of a text file
    Sonnet,
    /// Spec-Bench or MT-Bench questions
    #[value(alias = "spec-bench")]
    SpecBench,
    /// SPEED-Bench questions
    #[value(alias = "speed-bench")]
    SpeedBench,
    /// A dataset on a hub, or a copy of one in a folder
    Hf,
    /// Lengths sampled from a BurstGPT trace
    Burstgpt,
    /// The replay of a Mooncake, Azure, BurstGPT or similar trace
    #[value(alias = "timed-trace", alias = "trace")]
    TimedTrace,
    /// Recorded sessions of agents or users: Weka, AIPerf, Mooncake, Bailian, TraceLab, OpenTelemetry or MLPerf
    Sessions,
    /// Made-up sessions of agents, with tools and sub-agents
    Agents,
    /// ShareGPT's prompts, repeated or cut to random lengths. SGLang's client calls it random
    #[value(name = "random-sharegpt")]
    #[serde(rename = "random-sharegpt")]
    RandomSharegpt,
    /// Random words. This and the next three read the other flags as SGLang's client does
    #[value(name = "random-ids")]
    #[serde(rename = "random-ids")]
    RandomIds,
    /// Groups of random questions, each group after one system prompt
    #[value(name = "generated-shared-prefix")]
    #[serde(rename = "generated-shared-prefix")]
    GeneratedSharedPrefix,
    /// Random words with images, by the --image flags
    Image,
    /// A Mooncake trace, with the shorter prompts that SGLang's client makes of it
    Mooncake,
}

impl DatasetName {
    /// Whether it reads no file.
    pub fn is_synthetic(self) -> bool {
        matches!(
            self,
            Self::Random
                | Self::RandomMm
                | Self::RandomRerank
                | Self::RandomAudio
                | Self::PrefixRepetition
                | Self::GeneratedSharedPrefix
                | Self::Agents
        )
    }

    /// Whether only SGLang's client has this name.
    pub fn is_sglangs(self) -> bool {
        matches!(self, Self::RandomIds | Self::GeneratedSharedPrefix | Self::Image | Self::Mooncake)
    }

    pub fn reads_sharegpt(self) -> bool {
        matches!(self, Self::Sharegpt | Self::RandomSharegpt)
    }

    pub fn has_sessions(self) -> bool {
        matches!(self, Self::Sessions | Self::Agents)
    }

    /// Whether its prompts are random words.
    pub fn has_random_text(self) -> bool {
        self.is_synthetic() || matches!(self, Self::Burstgpt | Self::TimedTrace)
    }
}

impl fmt::Display for DatasetName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Dataset")]
pub struct DatasetSettings {
    /// Where prompts come from
    #[arg(long, value_name = "NAME", default_value = "random", is = [Common, OnlyThroughput, NotForVllm])]
    pub dataset_name: DatasetName,
    /// The dataset's file or folder, or for hf and sessions its id on the hub
    #[arg(long, alias = "dataset", value_name = "PATH", is = [Common, OnlyThroughput, NotForVllm, NoCondition, Path])]
    pub dataset_path: Option<PathBuf>,
    /// Fixes rows, lengths, arrivals and random text [default: 0, but with fresh random text]
    #[arg(long, value_name = "N", value_parser = whole(0..=u64::MAX), is = [Common, AlsoFit])]
    pub seed: Option<u64>,
    /// Fixes the random text alone; a result's text_seed replays that run's prompts
    #[arg(long, value_name = "N", value_parser = whole(0..=u64::MAX), is = [OnlyOverHttp, NoCondition])]
    pub text_seed: Option<u64>,
    /// Overrides --random-input-len, --sonnet-input-len and --agent-input-len
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS), is = [Common, NotForVllm])]
    #[serde(skip)]
    pub input_len: Option<u32>,
    /// Overrides the output length of any dataset
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS), is = [Common, NotForVllm])]
    pub output_len: Option<u32>,
    /// Leave out requests or sessions whose prompt and reply together exceed this length
    #[arg(long, value_name = "TOKENS", value_parser = whole(2..=u32::MAX), is = [AlsoFit])]
    pub max_model_len: Option<u32>,
    /// Send fewer requests rather than repeat rows
    #[arg(long, is = [OnlyThroughput])]
    pub no_oversample: bool,
    /// Take rows in the file's order
    #[arg(long, is = [OnlyThroughput])]
    pub disable_shuffle: bool,
    /// Has no effect: messages are always built ahead
    #[arg(long, hide = true)]
    #[serde(skip)]
    pub enable_multimodal_chat: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub random: RandomSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub files: FileSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub trace: TraceSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub conversation: ConversationSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub sessions: SessionSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub agents: AgentSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub audio: AudioSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub groups: GroupSettings,
    #[arg(skip)]
    pub flags_of: Client,
    /// Its file has turned out to hold lengths and no text.
    #[arg(skip)]
    #[serde(skip)]
    pub(super) has_no_text: bool,
}

impl DatasetSettings {
    /// For rows, lengths and arrivals.
    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(if self.flags_of == Client::Sglang { SGLANGS_SEED } else { 0 })
    }

    /// A pipe cannot.
    pub fn can_be_read_twice(&self) -> bool {
        self.dataset_path.as_ref().is_none_or(|path| !path.exists() || path.is_file() || path.is_dir())
    }

    /// Whether its prompts are random words. For recorded sessions, only their file can tell.
    pub fn has_random_text(&self) -> bool {
        self.dataset_name.has_random_text() || self.has_no_text
    }

    /// Whether its requests come in sessions or conversations.
    pub fn has_turns(&self) -> bool {
        self.dataset_name.has_sessions() || self.conversation.multi_turn
    }

    /// Whether no other run has its prompts.
    pub fn has_fresh_text(&self) -> bool {
        self.has_random_text() && self.seed.or(self.text_seed).is_none()
    }

    /// How many of a request's inputs are a query that each one has, and how many are its own.
    fn batch(&self) -> (u64, u64) {
        let query = u64::from(self.dataset_name == DatasetName::RandomRerank && self.random.no_reranker);
        (query, (u64::from(self.random.random_batch_size) - query).max(1))
    }

    pub fn items_in_a_request(&self) -> u64 {
        self.batch().1
    }

    /// `--num-prompts` counts the inputs where they go in batches, and a query once.
    pub fn items_in(&self, prompts: u64) -> u64 {
        prompts.saturating_sub(self.batch().0).max(1)
    }

    pub fn requests_in(&self, prompts: u64) -> u64 {
        self.items_in(prompts).div_ceil(self.items_in_a_request())
    }

    pub fn prompts_for(&self, requests: u64) -> u64 {
        requests.saturating_mul(self.items_in_a_request()).saturating_add(self.batch().0)
    }

    /// Whether replies are to go on past the end-of-sequence token, as in the client that the line is for.
    pub(super) fn has_fixed_lengths(&self) -> bool {
        use DatasetName::{Agents, GeneratedSharedPrefix, Random, RandomAudio, RandomMm, RandomSharegpt, TimedTrace};
        self.flags_of == Client::Sglang
            || matches!(
                self.dataset_name,
                Random | RandomMm | RandomAudio | RandomSharegpt | GeneratedSharedPrefix | TimedTrace | Agents
            )
    }

    pub(super) fn default_backend(&self) -> Backend {
        let (chat, completions) = match self.flags_of {
            Client::Vllm => (Backend::OpenaiChat, Backend::Openai),
            Client::Sglang => (Backend::SglangOaiChat, Backend::Sglang),
        };
        match self.dataset_name {
            DatasetName::RandomRerank if self.random.no_reranker => Backend::OpenaiEmbeddings,
            DatasetName::RandomRerank => Backend::VllmRerank,
            DatasetName::RandomMm | DatasetName::CustomImage => chat,
            DatasetName::RandomAudio | DatasetName::CustomAudio => Backend::OpenaiAudio,
            _ if self.has_turns() => chat,
            _ => completions,
        }
    }

    pub(super) fn resolve(&mut self) -> Result<()> {
        let name = self.dataset_name;
        let random = &mut self.random;
        let files = &mut self.files;
        if let Some(tokens) = self.input_len {
            random.random_input_len = tokens;
            files.sonnet_input_len = tokens;
            self.agents.agent_input_len = Some(tokens).filter(|_| name == DatasetName::Agents);
        }
        if let Some(tokens) = self.output_len {
            random.random_output_len = tokens;
            random.prefix_repetition_output_len = tokens;
            self.groups.gsp_output_len = tokens;
            files.sonnet_output_len = tokens;
            files.spec_bench_output_len = tokens;
            files.speed_bench_output_len = tokens;
            files.sharegpt_output_len = Some(tokens);
            files.hf_output_len = Some(tokens);
            files.custom_output_len = Some(CustomOutputLength::Fixed(tokens));
        }
        require!(
            self.dataset_path.is_none() || !name.is_synthetic(),
            "--dataset-path is given, but the dataset is {name} and reads no file; say what it is with --dataset-name"
        );
        require!(
            self.dataset_path.is_some() || name.is_synthetic() || name.reads_sharegpt(),
            "--dataset-name {name} needs --dataset-path"
        );
        require!(
            random.random_cache_ratio > 0.0 || random.random_cache_hit_fraction.is_none_or(|share| share == 0.0),
            "--random-cache-hit-fraction needs --random-cache-ratio, the share of each such prompt that is cached"
        );
        require!(
            random.random_cache_ratio == 0.0 || matches!(name, DatasetName::Random | DatasetName::RandomMm),
            "--random-cache-ratio is for --dataset-name random or random-mm"
        );
        require!(
            self.flags_of == Client::Sglang
                || random.random_range_ratio.input.max(random.random_range_ratio.output) < 1.0,
            "--random-range-ratio must be below 1, and 0 gives fixed lengths. For SGLang's client 1 does; \
             --flags-of sglang reads the line as that one does"
        );
        require!(
            random.random_prefix_len == 0 || name != DatasetName::RandomSharegpt,
            "--random-prefix-len needs random words; use --dataset-name random-ids"
        );
        self.audio.check()?;
        self.groups.check()?;
        if name == DatasetName::RandomMm {
            let buckets = &mut random.random_mm_bucket_config.0;
            let limits = random.random_mm_limit_mm_per_prompt;
            buckets.retain(|bucket| bucket.frames == 1 || limits.video != Some(0));
            require!(
                !buckets.is_empty(),
                "--random-mm-bucket-config has only videos, and --random-mm-limit-mm-per-prompt allows none"
            );
        }
        require!(
            !self.conversation.multi_turn
                || matches!(
                    name,
                    DatasetName::Random
                        | DatasetName::Sharegpt
                        | DatasetName::SpecBench
                        | DatasetName::GeneratedSharedPrefix
                ),
            "--multi-turn needs --dataset-name random, sharegpt or spec_bench"
        );
        require!(
            name.has_sessions() || self.sessions.join_sessions_at.is_none(),
            "--join-sessions-at needs --dataset-name sessions or agents"
        );
        self.conversation.resolve(name == DatasetName::Random)
    }

    pub(super) fn check_backend(&self, backend: Backend) -> Result<()> {
        let name = self.dataset_name;
        let api = backend.api();
        let backend = backend.name();
        let has_videos = self.random.random_mm_bucket_config.0.iter().any(|bucket| bucket.frames > 1);
        let takes_any_media = matches!(api, Api::Chat | Api::ChatEmbeddings);
        require!(
            api != Api::Transcription
                || matches!(
                    name,
                    DatasetName::RandomAudio | DatasetName::CustomAudio | DatasetName::Custom | DatasetName::Hf
                ),
            "--backend {backend} needs audio: use --dataset-name custom_audio, hf or random-audio"
        );
        let suits = match name {
            DatasetName::RandomRerank => api == self.default_backend().api(),
            DatasetName::RandomMm if has_videos => takes_any_media,
            DatasetName::RandomMm | DatasetName::CustomImage => api.takes_messages(),
            DatasetName::RandomAudio | DatasetName::CustomAudio => takes_any_media || api == Api::Transcription,
            DatasetName::Sessions | DatasetName::Agents => api.generates(),
            _ => true,
        };
        require!(
            suits,
            "--dataset-name {name} does not suit --backend {backend}; use --backend {}",
            self.default_backend().name()
        );
        require!(
            api != Api::Rerank || matches!(name, DatasetName::RandomRerank | DatasetName::Custom),
            "--backend {backend} needs a query and documents: use --dataset-name random-rerank, or custom"
        );
        require!(
            !self.conversation.multi_turn || (api.takes_messages() && api.generates()),
            "--multi-turn needs a backend that takes messages, such as openai-chat; {backend} does not"
        );
        let can_batch = matches!(name, DatasetName::Random | DatasetName::RandomRerank)
            && matches!(api, Api::Embeddings | Api::Rerank);
        require!(
            self.random.random_batch_size == 1 || can_batch,
            "--random-batch-size is for random and random-rerank, with a backend for embeddings, pooling or rerank"
        );
        require!(
            name != DatasetName::RandomRerank || !self.random.no_reranker || self.random.random_batch_size > 1,
            "--no-reranker needs a --random-batch-size of 2 or more: the query is one input of each batch"
        );
        Ok(())
    }
}
