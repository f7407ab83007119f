//! What vLLM's own result files need: Python's JSON, a verdict, and requests from their lists.

use super::detail::{Detail, Request};
use super::verdict::Trust;
use crate::record::{Column, Nanos};
use crate::settings::Benchmark;
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};
use std::borrow::Cow;

/// As for a run of ours outside a suite.
const MOST_FAILED_SHARE: f64 = 0.01;
const MOST_ERROR_KINDS: usize = 20;

/// Python writes `NaN` and `Infinity`. The latter is a rate in older results.
pub fn strict_json(text: &str) -> Cow<'_, str> {
    let has_any = text.contains("NaN") || text.contains("Infinity");
    let Some(Ok(tokens)) = has_any.then(|| Regex::new(r#""(?:[^"\\]|\\.)*"|NaN|-?Infinity"#)) else {
        return text.into();
    };
    tokens.replace_all(text, |found: &Captures| match &found[0] {
        "Infinity" => "\"inf\"".into(),
        "NaN" | "-Infinity" => "null".into(),
        string => string.to_owned(),
    })
}

pub fn verdict(benchmark: Benchmark, json: &Value) -> (Trust, Vec<String>) {
    let number = |key: &str| json[key].as_f64();
    let needed: &[&str] = match benchmark {
        // SGLang's first files have no count of requests, and its embeddings no output.
        Benchmark::Serve if json["measured_by"] == "SGLang" && json["completed"].is_null() => &["total_output_tokens"],
        Benchmark::Serve if json["backend"].as_str().is_some_and(|name| name.ends_with("-embedding")) => {
            &["request_throughput"]
        }
        Benchmark::Serve if json.get("total_output_tokens").is_none() => &["request_throughput"],
        Benchmark::Serve => &["request_throughput", "total_output_tokens"],
        Benchmark::Throughput => &["requests_per_second", "tokens_per_second"],
        Benchmark::Latency => &["avg_latency"],
    };
    if let Some(key) = needed.iter().find(|key| number(key).is_none_or(|figure| figure <= 0.0)) {
        let code = if json[key].is_string() { "a figure was saved as text" } else { "no_tokens" };
        return (Trust::Invalid, vec![format!("{code}: its {key} is {:.40}", json[key].to_string())]);
    }
    if number("completed") == Some(0.0) {
        return (Trust::Invalid, vec!["no_tokens: it counts no request as completed".into()]);
    } else if json["was_cut_short"] == true {
        return (Trust::Invalid, vec!["interrupted: its tool says that the run was cut short".into()]);
    }
    let done = number("completed").unwrap_or_default();
    let failed = number("failed").or(number("num_prompts").zip(number("completed")).map(|(all, done)| all - done));
    match failed.filter(|&failed| failed > (failed + done) * MOST_FAILED_SHARE) {
        Some(failed) => (Trust::Invalid, vec![format!("error_rate: {failed} of {} requests failed", failed + done)]),
        None => (Trust::Unchecked, Vec::new()),
    }
}

/// Counted by their last lines, since they are tracebacks.
pub fn errors(json: &Value) -> Value {
    let texts = json["errors"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut kinds = Map::new();
    for line in texts.filter_map(|text| text.trim().lines().last()) {
        let kind = if kinds.len() < MOST_ERROR_KINDS || kinds.contains_key(line) { line } else { "others" };
        let count = kinds.get(kind).and_then(|group| group["count"].as_u64()).unwrap_or(0);
        kinds.insert(kind.into(), json!({"count": count + 1}));
    }
    kinds.into()
}

pub fn detail(benchmark: Benchmark, json: &Value) -> Option<Detail> {
    let ttfts = json["ttfts"].as_array().filter(|_| benchmark == Benchmark::Serve)?;
    let time = |seconds: &Value| seconds.as_f64().map(Nanos::from_secs);
    let mut requests = Vec::new();
    let mut all_gaps = Column::default();
    for (index, ttft) in ttfts.iter().enumerate() {
        let length = |key: &str| json[key][index].as_u64().and_then(|tokens| u32::try_from(tokens).ok());
        let output = length("output_lens");
        let has_error = json["errors"][index].as_str().is_some_and(|e| !e.is_empty());
        let ttft = time(ttft).filter(|_| !has_error && output != Some(0));
        let gaps = json["itls"][index].as_array().into_iter().flatten().filter_map(time).filter(|_| ttft.is_some());
        let decoding = gaps.inspect(|&gap| all_gaps.push(gap)).fold(Nanos::ZERO, |sum, gap| sum + gap);
        let sent = time(&json["start_times"][index]).unwrap_or_default();
        let waited = time(&json["queue_times"][index]).unwrap_or_default();
        requests.push(Request {
            due: sent - waited,
            sent,
            ended: sent + ttft.map_or(Nanos::ZERO, |ttft| ttft + decoding),
            ttft,
            tpot: ttft.and(output).filter(|&tokens| tokens > 1).map(|tokens| decoding / (i64::from(tokens) - 1)),
            e2el: ttft.map(|ttft| ttft + decoding),
            input: length("input_lens"),
            output: ttft.and(output),
        });
    }
    let mut detail = Detail::of(requests, all_gaps.iter());
    if !json["start_times"].is_array() {
        detail.timeline = None;
    }
    Some(detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pythons_numbers_change_outside_strings_only() {
        let text = r#"{"a": Infinity, "b": [NaN, -Infinity], "c": "NaN \" Infinity\\", "d": NaN}"#;
        let expected = json!({"a": "inf", "b": [null, null], "c": "NaN \" Infinity\\", "d": null});
        assert_eq!(serde_json::from_str::<Value>(&strict_json(text)).unwrap(), expected);
    }
}
