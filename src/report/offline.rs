//! vLLM's summary lines and result keys for `throughput` and `latency`.

use super::json::object;
use super::table::{MISSING, Table};
use crate::analysis::{LATENCY_PERCENTS, Offline, latency_spread};
use serde_json::{Map, Value, json};

pub fn lines(table: &mut Table, figures: &Offline) {
    let shown = |figure: Option<String>| figure.unwrap_or_else(|| MISSING.into());
    match figures {
        Offline::Throughput(run) => {
            let rates = [Some(run.requests), run.all_tokens, run.output_tokens].map(|count| run.per_second(count));
            let [requests, all, output] = rates.map(|rate| shown(rate.map(|rate| format!("{rate:.2}"))));
            table.line(format_args!(
                "Throughput: {requests} requests/s, {all} total tokens/s, {output} output tokens/s"
            ));
            for (what, tokens) in [("prompt", run.input_tokens), ("output", run.output_tokens)] {
                table.line(format_args!("Total num {what} tokens:  {}", shown(tokens.map(|n| n.to_string()))));
            }
        }
        Offline::Latency(_) => {
            let keys = Value::from(keys(figures));
            let seconds = |figure: &Value| shown(figure.as_f64().map(|seconds| seconds.to_string()));
            table.line(format_args!("Avg latency: {} seconds", seconds(&keys["avg_latency"])));
            for percent in LATENCY_PERCENTS {
                let figure = seconds(&keys["percentiles"][percent.to_string()]);
                table.line(format_args!("{percent}% percentile latency: {figure} seconds"));
            }
        }
    }
}

pub fn keys(figures: &Offline) -> Map<String, Value> {
    object(match figures {
        Offline::Throughput(run) => json!({
            "elapsed_time": run.elapsed.as_secs(),
            "num_requests": run.requests,
            "total_num_tokens": run.all_tokens,
            "requests_per_second": run.per_second(Some(run.requests)),
            "tokens_per_second": run.per_second(run.all_tokens),
        }),
        Offline::Latency(times) => {
            let spread = latency_spread(times);
            let percentile = |(place, percent): (usize, &f64)| {
                (percent.to_string(), json!(spread.as_ref().map(|spread| spread.percentiles[place].ms / 1e3)))
            };
            json!({
                "avg_latency": spread.as_ref().map(|spread| spread.mean_ms / 1e3),
                "latencies": times.iter().map(|time| time.as_secs()).collect::<Vec<_>>(),
                "percentiles": LATENCY_PERCENTS.iter().enumerate().map(percentile).collect::<Map<_, _>>(),
            })
        }
    })
}
