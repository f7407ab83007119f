//! llm-d's benchmark report, in version 0.2 of its schema. That refuses a key that it does not know.

use crate::analysis::{Latency, Statistic, Total};
use crate::record::{Lengths, Row};
use crate::results::RecordedRun;
use serde_json::{Value, json};

const PERCENTS: [f64; 11] = [0.1, 1.0, 5.0, 10.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.9];

pub fn report(run: &RecordedRun) -> Value {
    let result = run.result;
    let records = &run.run.records;
    let inputs = Lengths::from_iter(records.successes().filter_map(Row::input_tokens));
    let outputs = Lengths::from_iter(records.successes().map(Row::output_tokens));
    let counted = |lengths: Lengths| json!({"units": "count", "mean": lengths.mean().unwrap_or(0.0), "min": lengths.min, "max": lengths.max});
    let rate = |count: u64, units: &str| Some(json!({"units": units, "mean": count as f64 / run.duration_s?}));
    let failures = records.iter().filter(|row| row.failed()).count() as u64;
    let [start, end] = run.span();
    let mut report = json!({
        "version": "0.2",
        "run": {
            "uid": result.digest(),
            "description": format!("{}, measured by tokpace as {}. {}", run.name, result.trust, result.reasons.join(" ")).trim_end(),
            "time": {"start": start, "end": end, "duration": run.duration_s.map(|seconds| format!("PT{seconds:.6}S"))},
        },
        "scenario": {"stack": [engine(run)], "load": load(run, inputs, outputs)},
        "results": {"request_performance": {"aggregate": {
            "requests": {
                "total": records.len(),
                "failures": failures,
                "incomplete": records.len() as u64 - outputs.count - failures,
                "input_length": counted(inputs),
                "output_length": counted(outputs),
            },
            "latency": {
                "time_to_first_token": latency(run, Latency::Ttft, "ms"),
                "time_per_output_token": latency(run, Latency::Tpot, "ms/token"),
                "inter_token_latency": latency(run, Latency::Itl, "ms/token"),
                "request_latency": latency(run, Latency::E2el, "ms"),
            },
            "throughput": {
                "input_token_rate": rate(inputs.total, "tokens/s"),
                "output_token_rate": rate(outputs.total, "tokens/s"),
                "total_token_rate": rate(inputs.total + outputs.total, "tokens/s"),
                "request_rate": rate(outputs.count, "queries/s"),
            },
        }}},
    });
    drop_nulls(&mut report);
    report
}

/// A generic part, since an `inference_engine` must state its role, replicas and accelerators.
fn engine(run: &RecordedRun) -> Value {
    let result = run.result;
    let name = result.server().and_then(|server| server.owned_by.as_deref()).unwrap_or("unknown");
    json!({
        "metadata": {"label": name, "cfg_id": result.digest()},
        "standardized": {
            "kind": "generic",
            "tool": name,
            "tool_version": result.engine_version().unwrap_or_default(),
            "model": {"name": result.model()},
            "accelerators": result.hardware().and_then(|hardware| hardware.accelerators.as_ref()),
        },
        "native": {"config": result.engine().map(|engine| json!({"command": engine.command}))},
    })
}

fn load(run: &RecordedRun, inputs: Lengths, outputs: Lengths) -> Value {
    let result = run.result;
    let length = |lengths: Lengths| {
        let distribution = if lengths.min == lengths.max { "fixed" } else { "other" };
        let most = lengths.max.filter(|&most| most > 0);
        json!({"distribution": distribution, "value": lengths.mean().unwrap_or(0.0), "min": lengths.min, "max": most})
    };
    let has_file = result.ours().is_some_and(|ours| ours.workload.file.is_some());
    json!({
        "metadata": {},
        "standardized": {
            "tool": "tokpace",
            "tool_version": result.ours().and_then(|ours| ours.version.as_deref()).unwrap_or_default(),
            "source": if has_file { "sampled" } else { "random" },
            "input_seq_len": length(inputs),
            "output_seq_len": length(outputs),
            "rate_qps": result.finite_rate(),
            "concurrency": result.figure(Total::MaxConcurrency).map(|cap| cap as u64),
        },
        "native": {"config": {"command": result.command()}},
    })
}

fn latency(run: &RecordedRun, latency: Latency, units: &str) -> Option<Value> {
    let times = run.distribution(latency, &PERCENTS)?;
    let mut figures = json!({"units": units, "mean": times.mean_ms, "stddev": times.std_ms, "min": times.min_ms, "max": times.max_ms});
    for percent in PERCENTS {
        figures[format!("p{percent}").replace('.', "p")] = times.ms(Statistic::Percentile(percent)).into();
    }
    Some(figures)
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
