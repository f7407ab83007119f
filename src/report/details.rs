//! What a result holds under its `tokpace` key. `docs/results.md` describes it.

use super::json::object;
use super::{Outcome, Setup, stability};
use crate::analysis::{Group, Latency, Offline};
use crate::record::RankFacts;
use crate::settings::Settings;
use serde_json::{Map, Value, json};

pub const FORMAT_VERSION: u32 = 1;

/// What is known before the run. The records file opens with it too.
pub fn setup_json(settings: &Settings, setup: &Setup) -> Value {
    let mut keys = object(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "started": setup.began.timestamp().to_string(),
        "benchmark": settings.benchmark,
        "method": if settings.is_in_process() { "in_process" } else { "http" },
    }));
    keys.extend(object(json!(setup)));
    let resolved = object(serde_json::to_value(settings).unwrap_or_default());
    keys.insert("settings".into(), resolved.into_iter().chain(setup.starred_settings.clone()).collect());
    keys.into()
}

pub fn ours(outcome: &Outcome, records_file: Option<&str>) -> Value {
    let mut keys = object(json!({"format_version": FORMAT_VERSION, "verdict": outcome.verdict}));
    keys.extend(object(setup_json(&outcome.settings, &outcome.setup)));
    let (over_http, summary) = (!outcome.settings.is_in_process(), &outcome.summary);
    keys.extend(object(json!({
        "metrics": if over_http { metrics(outcome) } else { engines_own_metrics(outcome) },
        "accounts": over_http.then_some(&summary.audit),
        "stability": over_http.then(|| stability(outcome)),
        "intervals": outcome.confidence,
        "server_metrics": summary.server,
        "hardware": summary.hardware,
        "client": over_http.then(|| client(outcome)),
        "records_file": records_file,
    })));
    if let ranks @ [_, ..] = &outcome.run.facts.ranks[..] {
        keys.insert("ranks".into(), ranks.iter().map(rank).collect());
    }
    if !over_http {
        ["server", "tokenizer", "method_version"].iter().for_each(|key| keys[*key] = Value::Null);
    }
    keys.into()
}

fn engines_own_metrics(outcome: &Outcome) -> Value {
    let Some(Offline::Throughput(run)) = &outcome.offline else { return json!({}) };
    json!({"input_tokens": {"total": run.input_tokens}, "output_tokens": {"total": run.output_tokens}})
}

fn metrics(Outcome { summary, run, .. }: &Outcome) -> Value {
    let latencies: Map<_, _> = Latency::ALL.iter().map(|l| (l.to_string(), json!(summary.latencies.get(l)))).collect();
    let groups = |groups: &[(String, Group)]| {
        groups.iter().map(|(name, group)| (name.clone(), json!(group))).collect::<Map<_, _>>()
    };
    json!({
        "error_rate": summary.error_rate(),
        "failures": summary.failures,
        "cancelled": summary.cancelled,
        "unsent": run.facts.unsent,
        "resent": summary.resent,
        "finish_reasons": summary.finish_reasons,
        "stopped_at_once": summary.stopped_at_once,
        "replies_with_reasoning": summary.reasoned,
        "repetitive_replies": summary.repetitive,
        "good_requests": summary.good_requests,
        "request_rate_reached": summary.sent_per_s,
        "input_tokens": summary.input,
        "input_counted_by": {"usage": summary.inputs_from_usage, "tokenizer": summary.input.count - summary.inputs_from_usage},
        "output_tokens": summary.output,
        "output_counted_by": summary.output_sources,
        "cached_tokens": summary.cache.tokens(),
        "prefill_apart": summary.cache.is_disaggregated,
        "token_events": summary.token_events,
        "tokens_per_chunk": summary.tokens_per_chunk(),
        "events_with_doubtful_stamps": summary.doubtful_events,
        "events_sent_together": summary.events_sent_together,
        "latencies": latencies,
        "steady_state": summary.steady_state,
        "images": summary.images,
        "conversations": summary.conversations,
        "by_server": groups(&summary.by_server),
        "by_turn": groups(&summary.by_turn),
        "by_adapter": groups(&summary.by_adapter),
    })
}

fn stability(outcome: &Outcome) -> Value {
    let mut keys = json!(outcome.summary.stability);
    keys["remarks"] = stability::remarks(outcome).into();
    keys
}

fn client(outcome: &Outcome) -> Value {
    let used = &outcome.run.facts.client;
    json!({
        "threads": used.threads,
        "cpu_s": used.cpu.as_secs(),
        "cores_used": used.cores_used(),
        "busiest_thread_cpu_s": used.busiest_thread_cpu.as_secs(),
        "peak_memory_bytes": used.peak_memory_bytes,
        "connections_opened": used.connections_opened,
        "reads_with_kernel_stamp": used.stamped_reads,
        "reads_without_kernel_stamp": used.unstamped_reads,
        "clock_steps": used.clock_steps,
        "hardware": outcome.run.facts.ranks.first().map_or_else(crate::sys::host, |first| first.hardware.clone()),
    })
}

fn rank(facts: &RankFacts) -> Value {
    json!({
        "rank": facts.rank,
        "host": facts.host,
        "requests": facts.requests,
        "late_ms": facts.late.as_millis(),
        "cores_used": facts.cores_used,
        "clock": {
            "synchronised": facts.clock.synchronised,
            "max_error_ms": facts.clock.max_error_us.map(|micros| f64::from(micros) / 1e3),
            "offset_ms": facts.alignment.offset.as_millis(),
            "doubt_ms": facts.alignment.doubt.as_millis(),
        },
        "hardware": facts.hardware,
    })
}
