//! What was found out and decided before a run.

use crate::record::Share;
use crate::workload::FileFacts;
use serde::{Deserialize, Serialize};

/// Rises when the same replies give other figures. `docs/metrics.md` says how the versions differ.
pub const METHOD_VERSION: u32 = 2;

/// Of results that state none.
pub fn first_method_version() -> u32 {
    1
}

/// It holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setup {
    #[serde(skip)]
    pub began: jiff::ZonedDateTime,
    #[serde(skip)]
    pub model_id: String,
    #[serde(default = "first_method_version")]
    pub method_version: u32,
    /// The command line that repeats the run.
    pub command: String,
    /// Those that `RunSpec` does not serialise.
    #[serde(skip)]
    pub starred_settings: serde_json::Map<String, serde_json::Value>,
    pub suite: Option<SuitePart>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<RankSetup>,
    pub simulated: bool,
    pub server: ServerSetup,
    /// `None` unless tokpace launched it.
    pub engine: Option<EngineSetup>,
    pub tokenizer: TokenizerSetup,
    pub workload: WorkloadSetup,
    pub notes: Vec<String>,
}

/// Only a rank's own records have it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RankSetup {
    pub job: String,
    #[serde(flatten)]
    pub share: Share,
    pub model_id: String,
    /// The requests, input tokens and output tokens of all ranks, as far as the plan was surveyed.
    pub planned: [u64; 3],
}

/// A result's place in its suite.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SuitePart {
    pub name: String,
    pub test: String,
    /// Its values in the matrix, by key.
    pub matrix: Vec<(String, String)>,
    /// From 1.
    pub repeat: u32,
    /// Equal for results whose settings and prompts are.
    pub fingerprint: String,
}

impl SuitePart {
    /// What all the repeats of a result with this name are called.
    pub fn without_repeat<'a>(&self, name: &'a str) -> &'a str {
        let ending = format!("_run_{}", self.repeat);
        name.strip_suffix(&ending)
            .filter(|start| !self.test.is_empty() && start.starts_with(&self.test))
            .unwrap_or(name)
    }

    /// That of one load of a sweep that is this result.
    pub fn at_load(&self, key: &str, load: &str) -> Self {
        let start = self.without_repeat(&self.name);
        let repeat = &self.name[start.len()..];
        let name = format!("{start}_{}_{load}{repeat}", Self::load_word(key).unwrap_or(key));
        let matrix = self.matrix.iter().cloned().chain([(key.into(), load.into())]).collect();
        Self { name, matrix, ..self.clone() }
    }

    /// What a result's name calls a key that sets the load, as vLLM's scripts do.
    pub fn load_word(key: &str) -> Option<&'static str> {
        match key {
            "request-rate" => Some("qps"),
            "max-concurrency" | "multi-turn-concurrency" => Some("concurrency"),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerSetup {
    pub urls: Vec<String>,
    pub proxy: Option<String>,
    pub served_model: String,
    pub listed_models: Vec<String>,
    pub owned_by: Option<String>,
    pub version: Option<String>,
    /// The longest prompt and reply that it says it takes.
    pub context_tokens: Option<u64>,
    /// Those of a request's usual members that it refuses or ignores.
    pub members_left_out: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EngineSetup {
    pub command: String,
    pub log: String,
    /// From its start until it answered as ready.
    pub startup_s: Option<f64>,
    /// If it died during the run: how, and the end of its log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub death: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TokenizerSetup {
    pub source: TokenizerSource,
    /// The path or hub id.
    pub name: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenizerSource {
    File,
    Hub,
    Server,
    #[default]
    None,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadSetup {
    pub seed: u64,
    pub text_seed: u64,
    /// How many different words random text is drawn from.
    pub vocabulary: Option<usize>,
    pub file: Option<FileFacts>,
    /// The users of a closed loop began their first sessions within this time, and thought as long between sessions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_spread_over_s: Option<f64>,
    /// Those that brought the sessions that were joined midway into the cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priming_requests: Option<u64>,
    pub cache_salted: bool,
    pub cache_reset: bool,
    pub request_id_prefix: String,
}
