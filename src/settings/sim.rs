use super::values::{Secret, number, share, whole};
use clap::ValueEnum;
use std::net::IpAddr;
use std::str::FromStr;

/// The `owned_by` of the simulator's models, by which its results are labelled as simulated.
pub const SIMULATOR_OWNER: &str = "tokpace-sim";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FaultKind {
    /// Answer with status 500
    #[value(name = "http-500")]
    Http500,
    /// Answer with status 429
    #[value(name = "http-429")]
    Http429,
    /// Send the headers, then close
    DieAfterHeaders,
    /// Halfway, send an error event and [DONE]
    ErrorEvent,
    /// Halfway, close the connection
    Disconnect,
    /// Halfway, end the body with no finish reason
    Truncate,
    /// Halfway, fall silent
    Stall,
    /// Halfway, finish with "stop" despite ignore_eos
    EarlyStop,
    /// Send no usage
    NoUsage,
    /// Hold the reply back until it is complete
    Buffer,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    pub share: f64,
}

impl FromStr for Fault {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let (name, part) = text.split_once(':').unwrap_or((text, "1"));
        let kind = FaultKind::from_str(name, true).map_err(|_| format!("the kinds are {}", fault_names()))?;
        Ok(Self { kind, share: share(part)? })
    }
}

fn fault_names() -> String {
    let values = FaultKind::value_variants().iter().filter_map(ValueEnum::to_possible_value);
    values.map(|value| value.get_name().to_owned()).collect::<Vec<_>>().join(", ")
}

#[derive(Debug, Clone, clap::Args)]
pub struct SimSettings {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    pub host: IpAddr,
    /// The port; 0 picks a free one
    #[arg(long, default_value_t = 8000, value_parser = whole(0..=u16::MAX))]
    pub port: u16,
    /// The model's name
    #[arg(long, alias = "served-model-name", default_value = "sim")]
    pub model: String,
    /// Require this bearer token on /v1 routes
    #[arg(long, value_name = "KEY")]
    pub api_key: Option<Secret>,
    /// The fixed cost of each step
    #[arg(long, value_name = "MS", default_value_t = 8.0, value_parser = number(0.01..=1e6))]
    pub step_ms: f64,
    /// A step's cost for each prompt token that it computes
    #[arg(long, value_name = "MS", default_value_t = 0.05, value_parser = number(0.0..=1e6))]
    pub prefill_ms_per_token: f64,
    /// A step's cost for each sequence that it decodes
    #[arg(long, value_name = "MS", default_value_t = 0.15, value_parser = number(0.0..=1e6))]
    pub decode_ms_per_seq: f64,
    /// A step's cost for each adapter in it
    #[arg(long, value_name = "MS", default_value_t = 0.5, value_parser = number(0.0..=1e6))]
    pub lora_ms: f64,
    /// The most sequences in a step
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = whole(1..=1_000_000usize))]
    pub max_num_seqs: usize,
    /// The most tokens in a step; longer prompts take several
    #[arg(long, value_name = "N", default_value_t = 8192, value_parser = whole(1..=100_000_000usize))]
    pub max_num_batched_tokens: usize,
    /// The longest prompt and reply together
    #[arg(long, value_name = "TOKENS", default_value_t = 32768, value_parser = whole(2..=100_000_000usize))]
    pub max_model_len: usize,
    /// The KV cache's size; when it is full, the newest sequence is preempted
    #[arg(long, value_name = "TOKENS", default_value_t = 400_000, value_parser = whole(16..=1_000_000_000usize))]
    pub kv_cache_tokens: usize,
    /// Compute every prompt in full
    #[arg(long)]
    pub no_enable_prefix_caching: bool,
    /// Adapters to serve, as NAME or NAME=PATH
    #[arg(long, value_name = "NAME", num_args = 1..)]
    pub lora_modules: Vec<String>,
    /// The most adapters in a step
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = whole(1..=1_000_000usize))]
    pub max_loras: usize,
    /// Tokens in each chunk of a stream
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(1..=1_000_000usize))]
    pub stream_interval: usize,
    /// Send this many of a chat reply's first tokens as reasoning
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = whole(0..=100_000_000usize))]
    pub reasoning_tokens: usize,
    #[arg(long, value_name = "KIND[:SHARE]", num_args = 1..)]
    #[arg(help = format!("Spoil an evenly spread share of the replies: {}", fault_names()))]
    pub fault: Vec<Fault>,
}
