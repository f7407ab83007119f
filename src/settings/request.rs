use super::values::{JsonObject, MOST_TOKENS, number, whole};
use crate::error::{Result, require};
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// Completions
    Openai,
    /// Completions, under vLLM's other name for them
    Vllm,
    /// Chat completions
    OpenaiChat,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Openai => "openai",
            Self::Vllm => "vllm",
            Self::OpenaiChat => "openai-chat",
        }
    }

    /// Its route, after `/v1`.
    pub fn path(self) -> &'static str {
        if self == Self::OpenaiChat { "/chat/completions" } else { "/completions" }
    }

    /// The member of the body that limits the reply.
    pub fn length_key(self) -> &'static str {
        if self == Self::OpenaiChat { "max_completion_tokens" } else { "max_tokens" }
    }
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Requests")]
pub struct RequestSettings {
    /// The API to call
    #[arg(long, alias = "endpoint-type", default_value = "openai")]
    pub backend: Backend,
    /// Ask for whole replies. Only end-to-end latency can then be measured
    #[arg(long)]
    pub disable_stream: bool,
    /// Ask the server to go on past the end-of-sequence token (always on for random)
    #[arg(long)]
    pub ignore_eos: bool,
    /// Members to add to each body; they win over flags. Also as --extra-body.a.b VALUE
    #[arg(long, value_name = "JSON", default_value = "{}", hide_default_value = true)]
    pub extra_body: JsonObject,
    /// Log probabilities to ask for with each token (completions only)
    #[arg(long, value_name = "N", value_parser = whole(0..=1_000_000u32))]
    pub logprobs: Option<u32>,
    /// What each x-request-id starts with [default: bench-<random>-]
    #[arg(long, value_name = "TEXT")]
    pub request_id_prefix: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub sampling: Sampling,
    /// Has no effect, as in vLLM
    #[arg(long, hide = true)]
    #[serde(skip)]
    pub use_beam_search: bool,
}

/// Each is sent under its own name, and only when given.
#[derive(Debug, Clone, clap::Args, Serialize)]
pub struct Sampling {
    /// Sampling temperature [default: the server's, as for all sampling flags]
    #[arg(long, value_name = "X", value_parser = number(0.0..=1e6))]
    pub temperature: Option<f64>,
    /// Sample from the likeliest tokens that make up this share
    #[arg(long, value_name = "X", value_parser = number(0.0..=1.0))]
    pub top_p: Option<f64>,
    /// Sample from this many of the likeliest tokens
    #[arg(long, value_name = "N", value_parser = whole(-1..=i32::MAX))]
    pub top_k: Option<i32>,
    /// Leave out tokens less likely than this share of the likeliest
    #[arg(long, value_name = "X", value_parser = number(0.0..=1.0))]
    pub min_p: Option<f64>,
    /// Penalty for each earlier use of a token
    #[arg(long, value_name = "X", value_parser = number(-1e6..=1e6))]
    pub frequency_penalty: Option<f64>,
    /// Penalty for any earlier use of a token
    #[arg(long, value_name = "X", value_parser = number(-1e6..=1e6))]
    pub presence_penalty: Option<f64>,
    /// Factor against tokens already seen
    #[arg(long, value_name = "X", value_parser = number(0.0..=1e6))]
    pub repetition_penalty: Option<f64>,
}

impl RequestSettings {
    /// The reply length that `--extra-body` sets for every request.
    pub fn forced_output_tokens(&self) -> Option<u32> {
        let limit =
            [self.backend.length_key(), "max_tokens"].iter().find_map(|key| self.extra_body.0.get(*key)?.as_u64());
        limit.map(|limit| limit.min(MOST_TOKENS.into()) as u32)
    }

    pub fn ignores_eos(&self) -> bool {
        self.extra_body.0.get("ignore_eos").and_then(Value::as_bool).unwrap_or(self.ignore_eos)
    }

    pub(super) fn check(&self) -> Result<()> {
        let extra = &self.extra_body.0;
        require!(
            extra.get("stream").is_none_or(|stream| *stream == !self.disable_stream),
            "--extra-body cannot change \"stream\"; use --disable-stream for whole replies"
        );
        require!(
            !extra.contains_key("prompt") && !extra.contains_key("messages"),
            "--extra-body cannot set the prompt; prompts come from the dataset"
        );
        require!(
            extra.get("n").is_none_or(|n| n.is_null() || n.as_f64() == Some(1.0)),
            "--extra-body asks for several choices (\"n\"), whose mixed streams have no time per token; \
             raise --max-concurrency instead"
        );
        require!(
            extra.get("echo").is_none_or(|echo| echo != true),
            "--extra-body asks for \"echo\", which would have the prompt timed as output"
        );
        require!(
            self.logprobs.is_none() || self.backend != Backend::OpenaiChat,
            "--logprobs is for completions; for chat use --extra-body '{{\"logprobs\":true,\"top_logprobs\":N}}'"
        );
        require!(
            self.request_id_prefix.iter().flat_map(|prefix| prefix.chars()).all(|c| c.is_ascii_graphic() || c == ' '),
            "--request-id-prefix goes into a header, so it must be printable ASCII"
        );
        Ok(())
    }
}
