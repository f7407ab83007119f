//! A result's `tokpace.metrics`.

use super::analysed_run::AnalysedRun;
use super::object::object;
use crate::analysis::{Conversations, Distribution, FailureGroup, Group, Latency, Offline, known_latencies};
use crate::record::Lengths;
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Measurements {
    #[serde(skip_serializing_if = "Option::is_none")]
    input_tokens: Option<TokenCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_tokens: Option<TokenCounts>,
    /// An engine's own benchmark tells nothing of its requests.
    #[serde(flatten, deserialize_with = "always_some")]
    pub requests: Option<OfRequests>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum TokenCounts {
    Each(Lengths),
    Sum { total: Option<u64> },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OfRequests {
    pub error_rate: Option<f64>,
    /// By their kind.
    pub failures: IndexMap<String, FailureGroup>,
    pub good_requests: Option<u64>,
    pub repetitive_replies: u64,
    pub latencies: Latencies,
    pub conversations: Option<Conversations>,
    pub by_turn: IndexMap<String, Group>,
    pub by_context: IndexMap<String, Group>,
    pub by_stage: IndexMap<String, Group>,
    pub by_server: IndexMap<String, Group>,
    pub by_adapter: IndexMap<String, Group>,
    /// Those that nothing reads back.
    #[serde(flatten, skip_deserializing)]
    further: Map<String, Value>,
}

/// Those that have samples. The others are written as null.
#[derive(Debug, Clone, Default)]
pub struct Latencies(pub BTreeMap<Latency, Distribution>);

impl Measurements {
    pub fn of(analysed: &AnalysedRun) -> Self {
        let summary = &analysed.summary;
        match (&analysed.offline, analysed.settings.is_in_process()) {
            (_, false) => Self {
                input_tokens: Some(TokenCounts::Each(summary.input)),
                output_tokens: Some(TokenCounts::Each(summary.output)),
                requests: Some(OfRequests::of(analysed)),
            },
            (Some(Offline::Throughput(run)), true) => Self {
                input_tokens: Some(TokenCounts::Sum { total: run.input_tokens }),
                output_tokens: Some(TokenCounts::Sum { total: run.output_tokens }),
                requests: None,
            },
            (_, true) => Self::default(),
        }
    }

    pub fn output_tokens(&self) -> Option<u64> {
        match self.output_tokens.as_ref()? {
            TokenCounts::Each(lengths) => Some(lengths.total),
            TokenCounts::Sum { total } => *total,
        }
    }
}

impl OfRequests {
    fn of(AnalysedRun { summary, run, .. }: &AnalysedRun) -> Self {
        let further = json!({
            "cancelled": summary.cancelled - summary.abandoned,
            "abandoned": summary.abandoned,
            "unsent": run.facts.unsent,
            "resent": summary.resent,
            "finish_reasons": summary.finish_reasons,
            "stopped_at_once": summary.stopped_at_once,
            "replies_with_reasoning": summary.reasoned,
            "request_rate_reached": summary.sent_per_s,
            "input_counted_by": {
                "usage": summary.inputs_from_usage,
                "tokenizer": summary.input.count - summary.inputs_from_usage,
            },
            "output_counted_by": summary.output_sources,
            "cached_tokens": summary.cache.tokens(),
            "prefill_apart": summary.cache.is_disaggregated,
            "token_events": summary.token_events,
            "tokens_per_chunk": summary.tokens_per_chunk(),
            "events_with_doubtful_stamps": summary.doubtful_events,
            "events_sent_together": summary.events_sent_together,
            "steady_state": summary.steady_state,
            "images": summary.images,
            "videos": summary.videos,
        });
        Self {
            error_rate: summary.error_rate(),
            failures: summary.failures.iter().map(|(kind, group)| (kind.to_string(), group.clone())).collect(),
            good_requests: summary.good_requests,
            repetitive_replies: summary.repetitive,
            latencies: Latencies(summary.latencies.clone()),
            conversations: summary.conversations.clone(),
            by_turn: summary.by_turn.iter().cloned().collect(),
            by_context: summary.by_context.iter().cloned().collect(),
            by_stage: summary.by_stage.iter().cloned().collect(),
            by_server: summary.by_server.iter().cloned().collect(),
            by_adapter: summary.by_adapter.iter().cloned().collect(),
            further: object(further),
        }
    }
}

/// A flattened `Option` would turn a damaged member into `None`, with no word.
fn always_some<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<OfRequests>, D::Error> {
    OfRequests::deserialize(deserializer).map(Some)
}

impl Serialize for Latencies {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Latency::ALL.iter().map(|latency| (latency, self.0.get(latency))))
    }
}

impl<'de> Deserialize<'de> for Latencies {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        known_latencies(deserializer).map(Self)
    }
}
