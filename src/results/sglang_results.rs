//! The lines that SGLang's client adds to its `--output-file`, turned into vLLM's keys.

use super::object::object;
use serde_json::{Map, Value, json};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Its names, old and new, each with vLLM's.
const RENAMED: [(&str, &str); 10] = [
    ("total_input", "total_input_tokens"),
    ("total_output", "total_output_tokens"),
    ("output_token_throughput", "output_throughput"),
    ("total_throughput", "total_token_throughput"),
    ("benchmark_duration", "duration"),
    ("mean_e2e_latency", "mean_e2el_ms"),
    ("median_e2e_latency", "median_e2el_ms"),
    ("median_ttft", "median_ttft_ms"),
    ("median_itl", "median_itl_ms"),
    ("tag", "label"),
];
/// Its first key has changed once.
const STARTS: [&[u8]; 2] = [br#"{"tag":"#, br#"{"backend":"#];

pub fn is_sglangs(json: &Value) -> bool {
    let has = |key: &str| json.get(key).is_some();
    (has("total_output_tokens_retokenized") || has("total_output_retokenized")) && has("backend") && !has("tokpace")
}

/// Tells such a file from the datasets and records that a folder of results may hold too.
pub fn is_sglangs_file(path: &Path) -> bool {
    let mut start = [0; 16];
    let has_start = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    has_start && STARTS.iter().any(|its| start.starts_with(its))
}

pub fn in_vllms_keys(json: Value) -> Value {
    let mut keys = object(json);
    // It has the server's whole command line, with any keys.
    let server = keys.shift_remove("server_info").unwrap_or_default();
    let dataset = dataset_in_words(&keys);
    keys.shift_remove("dataset_name");
    keys.retain(|key, value| key != "request_rate" || value != "trace");
    let renamed = |key: String| match RENAMED.iter().find(|(its, _)| *its == key) {
        Some((_, vllms)) => (*vllms).to_owned(),
        None => key.replace("_e2e_latency_ms", "_e2el_ms"),
    };
    let mut result = Value::from_iter(keys.into_iter().map(|(key, value)| (renamed(key), value)));
    let number = |key: &str| result[key].as_f64();
    let per_second = |count: Option<f64>| Some(count? / number("duration")?);
    let tokens = number("total_input_tokens").zip(number("total_output_tokens")).map(|(input, output)| input + output);
    let failed =
        |errors: &Vec<Value>| errors.iter().filter(|error| error.as_str().is_some_and(|e| !e.is_empty())).count();
    let added = json!({
        "measured_by": "SGLang",
        "model_id": server["model_path"],
        "sglang_dataset": dataset,
        "request_throughput": number("request_throughput").or(per_second(number("completed"))),
        "total_token_throughput": number("total_token_throughput").or(per_second(tokens)),
        "failed": result["errors"].as_array().map(failed),
    });
    object(added).into_iter().for_each(|(key, value)| result[key] = value);
    result
}

/// Its old files have the flags of all datasets, whichever was used.
fn dataset_in_words(keys: &Map<String, Value>) -> Option<String> {
    let name = keys.get("dataset_name")?.as_str()?;
    let start = match name {
        "random" | "random-ids" | "image" | "mmmu" => "random_",
        "generated-shared-prefix" => "gsp_",
        _ => "sharegpt_",
    };
    let own = keys.iter().filter(|(key, value)| key.starts_with(start) && !value.is_null());
    Some(own.fold(name.into(), |words, (key, value)| format!("{words} {}={value}", &key[start.len()..])))
}
