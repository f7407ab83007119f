//! Other tools' results, turned into vLLM's keys. What AIPerf and GuideLLM call the inter-token latency is our TPOT.

use super::sglang_results;
use crate::analysis::{Latency, Metric, Statistic};
use serde_json::{Value, json};

const PERCENTS: [u8; 5] = [25, 75, 90, 95, 99];

/// A file of theirs gives a result for each of its benchmarks. Any other JSON stays as it is.
pub fn in_vllms_keys(json: Value) -> Vec<Value> {
    if json["request_count"].is_object() || json["error_request_count"].is_object() {
        return vec![of_aiperf(&json)];
    } else if sglang_results::is_sglangs(&json) {
        return vec![sglang_results::in_vllms_keys(json)];
    }
    match json["benchmarks"].as_array() {
        Some(benchmarks) if json["metadata"]["guidellm_version"].is_string() => {
            benchmarks.iter().map(of_guidellm).collect()
        }
        _ => vec![json],
    }
}

fn add_latency(result: &mut Value, latency: Latency, ms: impl Fn(Statistic) -> Option<f64>) {
    let percentiles = PERCENTS.map(|percent| Statistic::Percentile(percent.into()));
    for statistic in [Statistic::Mean, Statistic::Median, Statistic::Std].into_iter().chain(percentiles) {
        if let Some(ms) = ms(statistic) {
            result[Metric::Request(statistic, latency).to_string()] = ms.into();
        }
    }
}

fn rate_or_inf(rate: &Value) -> Value {
    rate.as_f64().map_or("inf".into(), Value::from)
}

fn of_aiperf(json: &Value) -> Value {
    let average = |name: &str| json[name]["avg"].as_f64();
    let count = |name: &str| average(name).map(|count| count.round() as u64);
    let config = &json["input_config"];
    let mut phases = config["phases"].as_array().into_iter().flatten();
    let phase = phases.find(|phase| phase["kind"] == "profiling").unwrap_or(&json["measured_by"]["load"]);
    // Its throughputs are over the phase, which is longer than its `benchmark_duration`.
    let duration = average("request_count").zip(average("request_throughput")).map(|(count, rate)| count / rate);
    let mut result = json!({
        "measured_by": json["measured_by"]["tool"].as_str().unwrap_or("AIPerf"),
        "model_id": config["models"]["items"][0]["name"],
        "request_rate": phase.is_object().then(|| rate_or_inf(&phase["rate"])),
        "max_concurrency": phase["concurrency"],
        "num_prompts": phase["requests"],
        "duration": duration,
        "completed": count("request_count").unwrap_or(0),
        "failed": count("error_request_count").unwrap_or(0),
        "total_input_tokens": count("total_isl"),
        "request_throughput": average("request_throughput"),
        "output_throughput": average("output_token_throughput"),
        "total_token_throughput": average("total_token_throughput"),
        "was_cut_short": json["was_cancelled"] == true || json["is_complete"] == false,
    });
    // An embedding has none.
    count("total_osl").into_iter().for_each(|tokens| result["total_output_tokens"] = tokens.into());
    for (name, latency) in [
        ("time_to_first_token", Latency::Ttft),
        ("inter_token_latency", Latency::Tpot),
        ("inter_chunk_latency", Latency::Itl),
        ("request_latency", Latency::E2el),
    ] {
        let key = |statistic| match statistic {
            Statistic::Mean => "avg".into(),
            Statistic::Median => "p50".into(),
            other => other.to_string(),
        };
        add_latency(&mut result, latency, |statistic| {
            json[name][key(statistic)].as_f64().filter(|_| json[name]["unit"] == "ms")
        });
    }
    result
}

/// Its `time_per_output_token_ms` has the first token's time in it, and so is not used.
fn of_guidellm(benchmark: &Value) -> Value {
    let metrics = &benchmark["metrics"];
    let of_successes = |name: &str| &metrics[name]["successful"];
    let total = |name: &str| of_successes(name)["total_sum"].as_f64().map(|sum| sum.round() as u64);
    let strategy = &benchmark["config"]["strategy"];
    let mut result = json!({
        "measured_by": "GuideLLM",
        "model_id": benchmark["config"]["backend"]["model"],
        "request_rate": rate_or_inf(&strategy["rate"]),
        "max_concurrency": if strategy["type_"] == "synchronous" { json!(1) } else { strategy["streams"].clone() },
        "duration": benchmark["duration"],
        "completed": metrics["request_totals"]["successful"],
        "failed": metrics["request_totals"]["errored"],
        "total_input_tokens": total("prompt_token_count"),
        "total_output_tokens": total("output_token_count"),
        "request_throughput": of_successes("requests_per_second")["mean"],
        "output_throughput": of_successes("output_tokens_per_second")["mean"],
        "total_token_throughput": of_successes("tokens_per_second")["mean"],
    });
    for (name, latency, ms_in_its_unit) in [
        ("time_to_first_token_ms", Latency::Ttft, 1.0),
        ("inter_token_latency_ms", Latency::Tpot, 1.0),
        ("request_latency", Latency::E2el, 1e3),
    ] {
        let times = of_successes(name);
        let figure = |statistic| match statistic {
            Statistic::Std => times["std_dev"].as_f64(),
            Statistic::Percentile(_) => times["percentiles"][statistic.to_string()].as_f64(),
            other => times[other.to_string()].as_f64(),
        };
        // It writes zeros for a time that it did not measure.
        let is_measured = times["mean"].as_f64() > Some(0.0);
        add_latency(&mut result, latency, |statistic| {
            figure(statistic).filter(|_| is_measured).map(|time| time * ms_in_its_unit)
        });
    }
    result
}
