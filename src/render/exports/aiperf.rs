//! AIPerf's files, as far as InferenceX's scripts read them. Its `inter_token_latency` is our TPOT.

use super::columns::latency_ms;
use crate::analysis::{Latency, Statistic, Total};
use crate::record::{Nanos, Row, ServerSample};
use crate::results::RecordedRun;
use serde_json::{Map, Value, json};
use std::io::{self, Write};

type Writer = fn(&RecordedRun, &mut dyn Write) -> io::Result<()>;

const LATENCIES: [(&str, Latency); 4] = [
    ("time_to_first_token", Latency::Ttft),
    ("inter_token_latency", Latency::Tpot),
    ("inter_chunk_latency", Latency::Itl),
    ("request_latency", Latency::E2el),
];
const PERCENTS: [f64; 9] = [1.0, 5.0, 10.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0];

pub fn aiperf_files() -> [(&'static str, Writer); 3] {
    [
        ("profile_export.jsonl", |run, out| {
            run.run.records.iter().try_for_each(|row| writeln!(out, "{}", request(run, row)))
        }),
        ("profile_export_aiperf.json", |run, out| writeln!(out, "{:#}", summary(run))),
        ("server_metrics_export.json", |run, out| writeln!(out, "{:#}", server_metrics(run))),
    ]
}

fn request(run: &RecordedRun, row: Row) -> Value {
    let since_epoch = |at: Nanos| (run.run.facts.wall_origin + at).0;
    let mut metrics = Map::new();
    let mut add = |name: &str, value: Value, unit: &str| {
        metrics.extend(
            (row.succeeded() && !value.is_null()).then(|| (name.into(), json!({"value": value, "unit": unit}))),
        );
    };
    LATENCIES.iter().for_each(|&(name, latency)| add(name, latency_ms(run, row, latency).into(), "ms"));
    let gaps = (run.is_streamed && row.token_events() > 1).then(|| Value::from_iter(row.gaps().map(Nanos::as_millis)));
    add("inter_chunk_latency", gaps.into(), "ms");
    add("input_sequence_length", row.input_tokens().into(), "tokens");
    add("output_sequence_length", row.output_tokens().into(), "tokens");
    json!({
        "metadata": {
            "session_num": row.index(),
            "conversation_id": row.arrival().to_string(),
            "turn_index": row.turn_number().map_or(0, |number| number.saturating_sub(1)),
            "credit_issued_ns": since_epoch(row.due()),
            "request_start_ns": since_epoch(row.sent().unwrap_or(row.due())),
            "request_end_ns": since_epoch(row.ended()),
            "worker_id": "tokpace",
            "record_processor_id": "tokpace",
            "benchmark_phase": "profiling",
            "was_cancelled": !row.succeeded() && !row.failed(),
        },
        "metrics": metrics,
        "error": row.failure_kind().map(|kind| json!({"type": kind, "code": row.status(), "message": row.error()})),
    })
}

fn summary(run: &RecordedRun) -> Value {
    let result = run.result;
    let mut all = Map::new();
    for (name, total, unit) in [
        ("request_count", Total::Completed, "requests"),
        ("error_request_count", Total::Failed, "requests"),
        ("benchmark_duration", Total::Duration, "sec"),
        ("request_throughput", Total::RequestThroughput, "requests/sec"),
        ("output_token_throughput", Total::OutputThroughput, "tokens/sec"),
        ("total_token_throughput", Total::TokenThroughput, "tokens/sec"),
        ("total_isl", Total::InputTokens, "tokens"),
        ("total_osl", Total::OutputTokens, "tokens"),
    ] {
        all.extend(result.figure(total).map(|figure| (name.into(), json!({"unit": unit, "avg": figure}))));
    }
    for (name, latency) in LATENCIES {
        let Some(times) = run.distribution(latency, &PERCENTS) else { continue };
        let mut figures = json!({
            "unit": "ms", "avg": times.mean_ms, "std": times.std_ms, "min": times.min_ms, "max": times.max_ms, "count": times.samples,
        });
        PERCENTS
            .iter()
            .for_each(|&percent| figures[format!("p{percent}")] = times.ms(Statistic::Percentile(percent)).into());
        all.insert(name.into(), figures);
    }
    let ideal = result.figure(Total::IdealCacheHitRate).map(|share| json!({"unit": "%", "avg": share * 100.0}));
    all.extend(ideal.map(|ideal| ("theoretical_prefix_cache_hit".into(), ideal)));
    let [start, end] = run.span();
    all.extend([("start_time".into(), json!(start)), ("end_time".into(), json!(end))]);
    // Its own `input_config` must be a whole configuration of AIPerf's.
    let load = json!({"rate": result.finite_rate(), "concurrency": result.figure(Total::MaxConcurrency)});
    all.insert(
        "measured_by".into(),
        json!({"tool": "tokpace", "load": load, "verdict": result.trust, "reasons": result.reasons}),
    );
    all.into()
}

/// Under vLLM's names, whatever the engine, since the records keep what a counter means and not what it was called.
fn server_metrics(run: &RecordedRun) -> Value {
    let log = &run.run.facts.server;
    let metric = |kind: &str, stats: Value| json!({"type": kind, "description": "", "series": [{"stats": stats}]});
    let mut metrics = Map::new();
    for (name, total) in [
        ("prompt_tokens", log.prompt_tokens),
        ("generation_tokens", log.generated_tokens),
        ("prefix_cache_queries", log.cache_queried_tokens),
        ("prefix_cache_hits", log.cache_hit_tokens),
        ("num_preemptions", log.preemptions),
    ] {
        metrics.extend(total.map(|total| (format!("vllm:{name}"), metric("counter", json!({"total": total})))));
    }
    let mut add_gauge = |name: &str, of: fn(&ServerSample) -> Option<f64>| {
        let most = log.samples.iter().filter_map(of).reduce(f64::max);
        metrics.extend(most.map(|most| (format!("vllm:{name}"), metric("gauge", json!({"max": most})))));
    };
    add_gauge("kv_cache_usage_perc", |sample| Some(sample.kv_cache_percent? / 100.0));
    add_gauge("num_requests_running", |sample| sample.running);
    add_gauge("num_requests_waiting", |sample| sample.waiting);
    let [start, end] = run.span();
    let summary = json!({"endpoints_configured": log.sources, "endpoints_successful": log.sources, "start_time": start, "end_time": end});
    json!({"summary": summary, "metrics": metrics})
}
