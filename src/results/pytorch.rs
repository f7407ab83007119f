//! The format of PyTorch's benchmark database, which vLLM also writes when asked through the environment.

use super::analysed_run::AnalysedRun;
use super::object::object;
use super::verdict::StoredVerdict;
use super::vllm_keys::vllm_keys;
use serde_json::{Map, Value, json};

pub const SWITCH: &str = "SAVE_TO_PYTORCH_BENCHMARK_FORMAT";

pub fn records(outcome: &AnalysedRun) -> Value {
    let is_metric = |key: &str| {
        let parts: Vec<&str> = key.split('_').collect();
        matches!(parts[..], ["mean" | "median" | "std" | "p99", "ttft" | "tpot" | "itl", "ms"])
            || ["requests_per_second", "tokens_per_second"].contains(&key)
            || (key == "latencies" && outcome.offline.is_some())
    };
    let (metrics, mut rest): (Map<_, _>, Map<_, _>) =
        vllm_keys(outcome).into_iter().partition(|(key, _)| is_metric(key));
    rest.insert(
        "tokpace".into(),
        json!({"verdict": StoredVerdict::of(&outcome.verdict), "simulated": outcome.setup.simulated}),
    );
    let mut arguments = object(serde_json::to_value(&outcome.settings).unwrap_or_default());
    arguments.extend(rest.get("tensor_parallel_size").map(|size| ("tensor_parallel_size".into(), size.clone())));
    let record = |(name, value): (String, Value)| {
        let (name, values) = if value.is_array() { ("latency".into(), value) } else { (name, json!([value])) };
        json!({
            "benchmark": {"name": "vLLM benchmark", "extra_info": {"args": arguments}},
            "model": {"name": outcome.setup.model_id},
            "metric": {"name": name, "benchmark_values": values, "extra_info": rest},
        })
    };
    metrics.into_iter().filter(|(_, value)| !value.is_null()).map(record).collect()
}
