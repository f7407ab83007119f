//! The rows of AIPerf's `dag_jsonl` and `multi_turn`. An unknown key is an error, since it may change the graph.

use crate::protocol::Members;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conversation {
    pub session_id: Option<Value>,
    #[serde(rename = "type")]
    _kind: Option<IgnoredAny>,
    pub turns: Vec<Turn>,
    pub context_mode: Option<ContextMode>,
    pub pre_session_spawns: Vec<String>,
    pub orchestrator: bool,
    pub spawns: Vec<String>,
    pub rounds: Option<Rounds>,
    pub think_time_ms: Option<f64>,
    pub think_time_sigma: Option<f64>,
    pub think_time_min_ms: Option<f64>,
    pub think_time_max_ms: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ContextMode {
    DeltasWithoutResponses,
    /// Each turn is sent alone.
    MessageArrayWithResponses,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "\"rounds\" must be a number, or a list of {spawns, think_time_ms}")]
pub enum Rounds {
    Count(usize),
    Each(Vec<Round>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Round {
    pub spawns: Vec<String>,
    pub think_time_ms: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Turn {
    #[serde(rename = "type")]
    _kind: Option<IgnoredAny>,
    pub messages: Option<Value>,
    pub role: Option<String>,
    #[serde(alias = "texts")]
    pub text: Option<Value>,
    #[serde(alias = "images")]
    pub image: Option<Value>,
    #[serde(alias = "audios")]
    pub audio: Option<IgnoredAny>,
    #[serde(alias = "videos")]
    pub video: Option<IgnoredAny>,
    pub model: Option<String>,
    #[serde(alias = "output_length")]
    pub max_tokens: Option<u32>,
    pub tools: Option<Value>,
    pub extra: Option<Members>,
    pub timestamp: Option<f64>,
    pub delay: Option<f64>,
    pub forks: Vec<Fork>,
    pub spawns: Vec<Spawn>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a fork must be an id, or {child, background}")]
pub enum Fork {
    Plain(String),
    Stated {
        child: String,
        #[serde(default)]
        background: bool,
    },
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a spawn must be an id, or {children, join_at}")]
pub enum Spawn {
    Plain(String),
    Stated { children: Vec<String>, join_at: Option<usize> },
}

impl Fork {
    pub fn child(&self) -> &String {
        let (Self::Plain(child) | Self::Stated { child, .. }) = self;
        child
    }

    pub fn ends_parent(&self) -> bool {
        !matches!(self, Self::Stated { background: true, .. })
    }
}

impl Spawn {
    pub fn children(&self) -> &[String] {
        match self {
            Self::Plain(child) => std::slice::from_ref(child),
            Self::Stated { children, .. } => children,
        }
    }

    pub fn join_at(&self) -> Option<usize> {
        if let Self::Stated { join_at, .. } = self { *join_at } else { None }
    }
}

impl Conversation {
    /// All that it names as children.
    pub fn children(&self) -> impl Iterator<Item = &String> {
        let rounds = if let Some(Rounds::Each(rounds)) = &self.rounds { &rounds[..] } else { &[] };
        let forks = self.turns.iter().flat_map(|turn| &turn.forks).map(Fork::child);
        let spawns = self.turns.iter().flat_map(|turn| &turn.spawns).flat_map(Spawn::children);
        let of_rounds = rounds.iter().flat_map(|round| &round.spawns);
        self.pre_session_spawns.iter().chain(&self.spawns).chain(of_rounds).chain(forks).chain(spawns)
    }
}
