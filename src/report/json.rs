//! The result file: vLLM's keys, and one key, `tokpace`, for all that is ours.

use super::{Outcome, details, offline};
use crate::analysis::{Latency, percentile_name};
use crate::record::{Nanos, Row};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::{Map, Value, json};

type Column = fn(&Outcome, Row) -> Value;

pub struct ResultFile<'a> {
    pub outcome: &'a Outcome,
    /// The name of the records file beside it.
    pub records_file: Option<&'a str>,
}

/// The lists with an entry for each request are written one entry at a time, since they can be long.
impl Serialize for ResultFile<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let columns = columns(self.outcome);
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in vllm_keys(self.outcome) {
            if key != "tokpace" && columns.iter().all(|(name, _)| *name != key) {
                map.serialize_entry(&key, &value)?;
            }
        }
        map.serialize_entry("tokpace", &details::ours(self.outcome, self.records_file))?;
        for (name, column) in columns {
            map.serialize_entry(name, &ColumnValues(self.outcome, column))?;
        }
        map.end()
    }
}

struct ColumnValues<'a>(&'a Outcome, Column);

impl Serialize for ColumnValues<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.run.records.iter().map(|record| self.1(self.0, record)))
    }
}

/// For a result that is not read from its file.
pub fn result_json(outcome: &Outcome) -> crate::error::Result<Value> {
    serde_json::to_value(ResultFile { outcome, records_file: None }).map_err(crate::error::Error::failed)
}

pub fn object(value: Value) -> Map<String, Value> {
    if let Value::Object(members) = value { members } else { Map::new() }
}

/// All but the lists by request. As in vLLM, metadata can replace what describes the run, and nothing measured.
pub fn vllm_keys(outcome: &Outcome) -> Map<String, Value> {
    let Outcome { settings, setup, summary, run, .. } = outcome;
    let metadata = settings.output.shown_metadata().filter(|(key, _)| !names_a_figure(key));
    let metadata = metadata.map(|(key, value)| (key, json!(value)));
    if let Some(figures) = &outcome.offline {
        return [("model_id".into(), json!(setup.model_id))]
            .into_iter()
            .chain(metadata)
            .chain(offline::keys(figures))
            .collect();
    }
    let mut keys = object(json!({
        "date": setup.began.strftime("%Y%m%d-%H%M%S").to_string(),
        "endpoint_type": settings.request.backend,
        "backend": settings.request.backend,
        "label": settings.output.label,
        "model_id": setup.model_id,
        "tokenizer_id": setup.tokenizer.name,
        "num_prompts": settings.load.num_prompts.unwrap_or(summary.conversations.as_ref().map_or(run.records.len() as u64, |talks| talks.started)),
    }));
    keys.extend(metadata);
    keys.extend(object(json!({
        "request_rate": settings.load.request_rate,
        "burstiness": settings.load.burstiness,
        "max_concurrency": settings.load.max_concurrency,
        "duration": summary.duration.as_secs(),
        "completed": summary.completed,
        "failed": summary.failed,
        "total_input_tokens": summary.total_input_tokens(),
        "total_output_tokens": summary.output.total,
        "request_throughput": summary.request_throughput(),
        "request_goodput": summary.request_goodput(),
        "output_throughput": summary.output_throughput(),
        "total_token_throughput": summary.total_token_throughput(),
        "max_output_tokens_per_s": summary.peak_output_tokens_per_s,
        "max_concurrent_requests": summary.peak_concurrency,
        "rtfx": 0.0,
    })));
    if let Some(inputs) = summary.inputs {
        keys.retain(|key, _| {
            !["total_output_tokens", "output_throughput", "max_output_tokens_per_s", "rtfx"].contains(&key.as_str())
        });
        keys.insert("total_input_sequences".into(), json!(inputs));
        keys.insert("input_sequence_throughput".into(), json!(summary.input_sequence_throughput()));
    }
    if let Some(conversations) = &summary.conversations {
        keys.extend(object(json!({
            "num_conversations": conversations.started,
            "conversations_completed": conversations.completed,
            "conversations_failed": conversations.failed,
            "avg_turns_completed": conversations.mean_turns_completed,
            "avg_conversation_duration_ms": conversations.duration.as_ref().map(|time| time.mean_ms),
        })));
    }
    keys.extend(ramp_keys(outcome).unwrap_or_default());
    if let Some(speculation) = &run.facts.server.speculation {
        keys.extend(object(json!({
            "spec_decode_acceptance_rate": speculation.acceptance_percent(),
            "spec_decode_acceptance_length": speculation.acceptance_length(),
            "spec_decode_num_drafts": speculation.drafts,
            "spec_decode_draft_tokens": speculation.draft_tokens,
            "spec_decode_accepted_tokens": speculation.accepted_tokens,
            "spec_decode_per_position_acceptance_rates": speculation.acceptance_by_position(),
        })));
    }
    for latency in settings.metrics.percentile_metrics.iter().map(|&metric| Latency::from(metric)) {
        let times = summary.latencies.get(&latency);
        let mut put = |name: &str, ms: Option<f64>| keys.insert(format!("{name}_{latency}_ms"), json!(ms));
        put("mean", times.map(|times| times.mean_ms));
        put("median", times.map(|times| times.median_ms));
        put("std", times.map(|times| times.std_ms));
        for &percent in &settings.metrics.metric_percentiles {
            put(&percentile_name(percent), times.and_then(|times| times.percentile_ms(percent)));
        }
    }
    keys
}

/// Whether a reader of any of vLLM's results may take this key for something that was measured.
fn names_a_figure(key: &str) -> bool {
    const FIGURES: &str = "avg_latency latencies percentiles elapsed_time num_requests total_num_tokens \
        requests_per_second tokens_per_second completed failed total_input_tokens total_output_tokens \
        request_throughput request_goodput output_throughput total_token_throughput ttfts itls errors";
    let is_statistic = |name: &str| {
        ["mean", "median", "std"].contains(&name) || name.strip_prefix('p').is_some_and(|n| n.parse::<f64>().is_ok())
    };
    FIGURES.split_whitespace().any(|figure| figure == key)
        || key.strip_suffix("_ms").and_then(|key| key.split_once('_')).is_some_and(|(start, _)| is_statistic(start))
}

fn ramp_keys(Outcome { settings, setup, run, summary, .. }: &Outcome) -> Option<Map<String, Value>> {
    let ramp = settings.load.ramp()?;
    let whole_if_it_is = |rps: f64| if rps.fract() == 0.0 { json!(rps as u64) } else { json!(rps) };
    let event = |rps: f64, at: Nanos| {
        let moment = Timestamp::UNIX_EPOCH + SignedDuration::from_nanos((run.facts.wall_origin + at).0);
        let local =
            moment.to_zoned_datetime(setup.began.time_zone().clone()).strftime("%Y-%m-%dT%H:%M:%S%.6f").to_string();
        json!({"rps": whole_if_it_is(rps), "timestamp": local})
    };
    let (mut events, mut passed) = (vec![event(ramp.start_rps, summary.start)], ramp.start_rps.floor());
    for record in run.records.openers() {
        let at = record.scheduled();
        let progress = match (settings.load.num_prompts, settings.load.duration) {
            (Some(count), _) => record.arrival() as f64 / (count - 1).max(1) as f64,
            (None, duration) => (at - summary.start).as_secs() / duration?.0.as_secs_f64(),
        };
        while passed + 1.0 <= ramp.rps_at(progress) + 1e-9 {
            passed += 1.0;
            events.push(event(passed, at));
        }
    }
    Some(object(json!({
        "ramp_up_strategy": ramp.strategy,
        "ramp_up_start_rps": whole_if_it_is(ramp.start_rps),
        "ramp_up_end_rps": whole_if_it_is(ramp.end_rps),
        "rps_change_events": events,
    })))
}

fn seconds(time: Option<Nanos>) -> Value {
    json!(time.map(Nanos::as_secs))
}

fn columns(outcome: &Outcome) -> Vec<(&'static str, Column)> {
    if outcome.offline.is_some() {
        return Vec::new();
    }
    let mut columns: Vec<(&str, Column)> = vec![
        ("latencies", |_, record| seconds(record.timing().e2el().filter(|_| record.succeeded()))),
        ("queue_times", |_, record| seconds(record.queue_time())),
    ];
    if !outcome.settings.output.save_detailed {
        return columns;
    }
    columns.extend::<[(&str, Column); _]>([
        ("input_lens", |_, record| json!(record.input_tokens())),
        ("output_lens", |_, record| json!(record.output_tokens())),
        ("ttfts", |outcome, record| {
            seconds(record.timing().ttft().filter(|_| record.succeeded() && !outcome.settings.request.disable_stream))
        }),
        ("itls", |_, record| record.gaps().filter(|_| record.succeeded()).map(Nanos::as_secs).collect()),
        ("start_times", |outcome, record| seconds(record.sent().map(|at| outcome.run.facts.monotonic_origin + at))),
        ("generated_texts", |_, record| json!(record.text())),
        ("errors", |_, record| json!(record.error())),
    ]);
    if !outcome.settings.request.api().generates() {
        columns.retain(|(name, _)| !["output_lens", "ttfts", "itls", "generated_texts"].contains(name));
    }
    if outcome.run.records.iter().any(Row::has_server_timing) {
        columns.extend::<[(&str, Column); _]>([
            ("server_queue_times", |_, record| seconds(record.server_queue())),
            ("server_ttfts", |_, record| seconds(record.server_ttft())),
        ]);
    }
    columns
}
