//! The keys that SGLang's client writes, for the result of one of its lines.

use super::analysed_run::AnalysedRun;
use super::object::object;
use crate::analysis::{Latency, Statistic};
use crate::record::Row;
use crate::settings::DatasetName;
use serde_json::{Map, Value, json};

/// With `others` among them. The tag comes first, as in its own files.
pub fn around(others: Map<String, Value>, outcome: &AnalysedRun) -> Map<String, Value> {
    let AnalysedRun { settings, summary, run, .. } = outcome;
    let seconds = summary.duration.as_secs();
    let successes = || run.records.successes();
    let input = summary.total_input_tokens();
    let of_media = |record: Row| u64::from(record.input_tokens().unwrap_or(0).saturating_sub(record.asked_input()));
    let vision: u64 = successes().filter(|record| record.has_media()).map(of_media).sum();
    let retokenized: Option<u64> = successes().map(|record| record.retokenized().map(u64::from)).sum();
    let e2el = summary.latencies.get(&Latency::E2el);

    let mut keys = object(json!({"tag": settings.sglang.tag, "dataset_name": settings.typed_dataset_name()}));
    keys.extend(others);
    keys.extend(dataset_keys(outcome));
    keys.extend(object(json!({
        // It may hold the server's keys.
        "server_info": null,
        "total_input_text_tokens": input.map(|all| all - vision),
        "total_input_vision_tokens": input.map(|_| vision),
        "total_output_tokens_retokenized": retokenized,
        "input_throughput": input.map(|all| all as f64 / seconds),
        "total_throughput": summary.total_token_throughput(),
        "concurrency": summary.mean_concurrency(),
        "accept_length": run.facts.server.speculation.as_ref().map(|speculation| speculation.acceptance_length()),
    })));
    let percentiles = settings.metrics.metric_percentiles.iter().map(|&percent| Statistic::Percentile(percent));
    for statistic in [Statistic::Mean, Statistic::Median, Statistic::Std].into_iter().chain(percentiles) {
        keys.insert(format!("{statistic}_e2e_latency_ms"), json!(e2el.and_then(|times| times.ms(statistic))));
    }
    if let Some(good) = summary.good_requests {
        let limit = |slo: &crate::settings::Slo| (Latency::from(slo.metric).to_string(), slo.limit_ms);
        keys.insert("goodput_slos_ms".into(), settings.metrics.goodput.iter().map(limit).collect());
        keys.insert("slo_attainment".into(), json!(good as f64 / (summary.completed + summary.failed) as f64));
    }
    keys
}

fn dataset_keys(AnalysedRun { settings, .. }: &AnalysedRun) -> Map<String, Value> {
    let dataset = &settings.dataset;
    object(match dataset.dataset_name {
        DatasetName::Sharegpt => json!({"sharegpt_output_len": dataset.files.sharegpt_output_len}),
        DatasetName::GeneratedSharedPrefix => json!(dataset.groups),
        DatasetName::Random | DatasetName::RandomSharegpt | DatasetName::RandomMm => json!({
            "random_input_len": dataset.random.random_input_len,
            "random_output_len": dataset.random.random_output_len,
            "random_range_ratio": dataset.random.random_range_ratio.input,
        }),
        _ => json!({}),
    })
}
