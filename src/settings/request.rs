use super::backend::{Api, Backend};
use super::dataset::Client;
use super::properties::Property::{
    AlsoInProcess, Common, Holds, NoCondition, NotForVllm, OnlyLatency, OnlyServe, Path,
};
use super::properties::{Described, Secrecy};
use super::values::{JsonObject, MOST_TOKENS, number, whole};
use crate::error::{Error, Result, require};
use serde::Serialize;
use serde_json::{Map, Value};

pub const SAMPLING_PARAMS: &str = "sampling_params";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LoraAssignment {
    Random,
    #[value(alias = "round_robin")]
    RoundRobin,
    Zipf,
    Geometric,
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Requests")]
pub struct RequestSettings {
    /// The API to call [default: openai, or the one that the dataset needs]
    #[arg(long = "backend", alias = "endpoint-type", value_name = "BACKEND", is = [Common, AlsoInProcess, NotForVllm])]
    #[serde(skip)]
    pub(super) given_backend: Option<Backend>,
    #[arg(skip)]
    pub backend: Backend,
    /// Whose client's defaults and meanings the other flags have [default: sglang with any word that only it has]
    #[arg(long, value_name = "CLIENT", is = [OnlyServe])]
    #[serde(skip)]
    pub(super) flags_of: Option<Client>,
    /// The voice for --backend openai-audio-speech [default: the server's]
    #[arg(long, value_name = "NAME", is = [OnlyServe])]
    pub voice: Option<String>,
    /// Ask for whole replies. Only end-to-end latency can then be measured
    #[arg(long, is = [OnlyServe])]
    pub disable_stream: bool,
    /// Ask the server to go on past the end-of-sequence token (on wherever prompts are random words)
    #[arg(long)]
    pub ignore_eos: bool,
    /// Never send ignore_eos, for servers that reject it
    #[arg(long, alias = "disable-ignore-eos", conflicts_with = "ignore_eos")]
    #[serde(skip)]
    no_ignore_eos: bool,
    /// JSON fields to add to each request body; they override flags. Also as --extra-body.a.b VALUE
    #[arg(long, value_name = "JSON", default_value = "{}", hide_default_value = true, is = [Holds(Secrecy::Json)])]
    pub extra_body: JsonObject,
    /// Log probabilities to ask for with each token (completions only)
    #[arg(long, value_name = "N", value_parser = whole(0..=1_000_000u32))]
    pub logprobs: Option<u32>,
    /// What each x-request-id starts with [default: bench-<random>-]
    #[arg(long, value_name = "TEXT", is = [NoCondition])]
    pub request_id_prefix: Option<String>,
    /// Adapters that the server has loaded, or NAME=PATH with --engine; each request or conversation uses one
    #[arg(long, value_name = "NAME", num_args = 1.., action = clap::ArgAction::Set, is = [Path])]
    pub lora_modules: Vec<String>,
    /// How adapters are assigned to requests
    #[arg(long, value_name = "HOW", default_value = "random", is = [AlsoInProcess])]
    pub lora_assignment: LoraAssignment,
    /// With zipf, the k-th adapter's share is in proportion to 1/k^S; with geometric, to 1/S^k
    #[arg(long, value_name = "S", default_value_t = 1.0, value_parser = number(0.0..=100.0))]
    pub lora_zipf_exponent: f64,
    #[command(flatten)]
    #[serde(flatten)]
    pub sampling: Sampling,
    /// For latency, search with a beam of --n; for serve it has no effect, as in vLLM
    #[arg(long, is = [OnlyLatency, AlsoInProcess])]
    #[serde(skip)]
    pub use_beam_search: bool,
}

/// Each is sent under its own name, and only when given.
#[derive(Debug, Clone, clap::Args, Serialize)]
pub struct Sampling {
    /// Sampling temperature [default: the server's, as for all sampling flags]
    #[arg(long, value_name = "X", value_parser = number(0.0..=1e6))]
    pub temperature: Option<f64>,
    /// Sample from the likeliest tokens whose probabilities add up to this
    #[arg(long, value_name = "X", value_parser = number(0.0..=1.0))]
    pub top_p: Option<f64>,
    /// Sample from this many of the likeliest tokens
    #[arg(long, value_name = "N", value_parser = whole(-1..=i32::MAX))]
    pub top_k: Option<i32>,
    /// Leave out tokens whose probability is below this share of the likeliest token's
    #[arg(long, value_name = "X", value_parser = number(0.0..=1.0))]
    pub min_p: Option<f64>,
    /// Penalty for each earlier use of a token
    #[arg(long, value_name = "X", value_parser = number(-1e6..=1e6))]
    pub frequency_penalty: Option<f64>,
    /// Penalty for any earlier use of a token
    #[arg(long, value_name = "X", value_parser = number(-1e6..=1e6))]
    pub presence_penalty: Option<f64>,
    /// Penalty factor for tokens that have already appeared
    #[arg(long, value_name = "X", value_parser = number(0.0..=1e6))]
    pub repetition_penalty: Option<f64>,
}

impl Sampling {
    pub fn members(&self) -> Map<String, Value> {
        let Ok(Value::Object(members)) = serde_json::to_value(self) else { return Map::new() };
        members.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }
}

/// Why a body with these members would give wrong figures.
pub fn unmeasurable(members: &Map<String, Value>) -> Option<&'static str> {
    if members.get("n").is_some_and(|n| !n.is_null() && n.as_f64() != Some(1.0)) {
        Some("asks for several choices (\"n\"), whose mixed streams have no time per token; raise the load instead")
    } else if members.get("echo").is_some_and(|echo| echo == true) {
        Some("asks for \"echo\", which would have the prompt timed as output")
    } else {
        None
    }
}

impl RequestSettings {
    pub fn api(&self) -> Api {
        self.backend.api()
    }

    /// A member of `--extra-body`. SGLang's own route keeps some in an object of their own.
    fn extra(&self, key: &str) -> Option<&Value> {
        let members = &self.extra_body.0;
        members
            .get(SAMPLING_PARAMS)
            .and_then(|nested| nested.get(key))
            .filter(|_| self.api() == Api::Generate)
            .or(members.get(key))
    }

    /// The reply length that `--extra-body` sets for every request.
    pub fn forced_output_tokens(&self) -> Option<u32> {
        let keys = [self.api().length_key()?, "max_tokens"];
        let limit = keys.iter().find_map(|key| self.extra(key)?.as_u64());
        limit.map(|limit| limit.min(MOST_TOKENS.into()) as u32)
    }

    /// The replies to each prompt, which the server counts as one.
    pub fn choices(&self) -> u32 {
        self.extra_body.0.get("n").and_then(Value::as_u64).map_or(1, |n| n as u32)
    }

    /// Whether the server makes several requests of each, so that its counters cannot be set against ours.
    pub fn fans_out(&self) -> bool {
        self.choices() > 1 || self.extra_body.0.get("use_beam_search").is_some_and(|beam| beam == true)
    }

    pub fn ignores_eos(&self) -> bool {
        self.extra("ignore_eos").and_then(Value::as_bool).unwrap_or(self.ignore_eos)
    }

    pub(super) fn fix_lengths(&mut self) {
        self.ignore_eos = !self.no_ignore_eos;
    }

    /// `fixed_lengths` says that the dataset's reply lengths are meant to be kept.
    pub(super) fn resolve(&mut self, default_backend: Backend, fixed_lengths: bool) -> Result<()> {
        self.backend = self.given_backend.unwrap_or(default_backend);
        let generates = self.api().generates();
        let backend = self.backend.name();
        self.disable_stream |= self.api().pools();
        // A transcript is as long as what was said.
        let can_go_on = generates && self.api() != Api::Transcription;
        self.ignore_eos = can_go_on && !self.no_ignore_eos && (self.ignore_eos || fixed_lengths);
        let extra = &self.extra_body.0;
        let prompt_keys: &[&str] = match self.api() {
            Api::Generate => &["text", "input_ids"],
            Api::Transcription => &["file"],
            _ => &["prompt", "messages", "input", "query", "documents"],
        };
        require!(
            extra.get("stream").is_none_or(|stream| *stream == !self.disable_stream),
            "--extra-body cannot change \"stream\"; use --disable-stream for whole replies"
        );
        require!(
            prompt_keys.iter().all(|key| !extra.contains_key(*key)),
            "--extra-body cannot set the prompt; prompts come from the dataset"
        );
        require!(
            self.api() != Api::Speech
                || extra.get("response_format").is_none_or(|format| format == "wav" || format == "pcm"),
            "speech is timed by its samples, so \"response_format\" must be wav or pcm"
        );
        require!(
            self.api() != Api::Generate || extra.get(SAMPLING_PARAMS).is_none_or(Value::is_object),
            "\"{SAMPLING_PARAMS}\" must be a JSON object"
        );
        let nested = extra.get(SAMPLING_PARAMS).and_then(Value::as_object);
        if let Some(why) = unmeasurable(extra).or(nested.and_then(unmeasurable)) {
            return Err(Error::input(format!("--extra-body {why}")));
        }
        require!(
            self.lora_assignment != LoraAssignment::Geometric || self.lora_zipf_exponent >= 1.0,
            "--lora-assignment geometric needs a --lora-zipf-exponent of 1 or more"
        );
        require!(
            !extra.contains_key("model"),
            "--extra-body cannot set \"model\", since the result would name another; use --served-model-name"
        );
        require!(
            self.logprobs.is_none() || self.api() == Api::Completions,
            "--logprobs is for completions; for chat use --extra-body '{{\"logprobs\":true,\"top_logprobs\":N}}'"
        );
        require!(
            generates || self.sampling.members().is_empty(),
            "--backend {backend} generates no text, so it takes no sampling flags"
        );
        require!(
            self.request_id_prefix.iter().flat_map(|prefix| prefix.chars()).all(|c| c.is_ascii_graphic() || c == ' '),
            "--request-id-prefix goes into a header, so it must be printable ASCII"
        );
        Ok(())
    }
}
