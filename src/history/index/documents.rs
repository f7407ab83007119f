//! The documents: escli's fields, and one more, `tokpace`, for all that is ours. Each is written and read here.

use crate::analysis::Metric;
use crate::history::entries::{Attempt, Commit, DEFAULT_BRANCH, ESCLI, Failure, Known, Series};
use crate::history::figures::Figures;
use crate::history::intake::{normal_id, parse_time};
use crate::history::measurement::{Facts, Measurement};
use crate::hub::short_hash;
use crate::results::{Conditions, Trust, object};
use crate::settings::{Benchmark, IndexSettings, PublishSettings};
use serde::Deserialize;
use serde_json::{Map, Value, json};

const FORMAT_VERSION: u32 = 1;
const OF_SERVING: [&str; 12] = [
    "mean_ttft_ms",
    "median_ttft_ms",
    "p99_ttft_ms",
    "mean_tpot_ms",
    "median_tpot_ms",
    "p99_tpot_ms",
    "mean_itl_ms",
    "median_itl_ms",
    "p99_itl_ms",
    "request_throughput",
    "output_throughput",
    "total_token_throughput",
];
const OF_THROUGHPUT: [&str; 2] = ["requests_per_second", "tokens_per_second"];
/// Its field, and our figure.
const OF_LATENCY: [(&str, &str); 4] = [
    ("avg_latency", "mean_latency_ms"),
    ("mean_latency", "mean_latency_ms"),
    ("median_latency", "median_latency_ms"),
    ("percentile_99", "p99_latency_ms"),
];
const PERCENTILES: [(&str, &str); 6] = [
    ("10", "p10_latency_ms"),
    ("25", "p25_latency_ms"),
    ("50", "median_latency_ms"),
    ("75", "p75_latency_ms"),
    ("90", "p90_latency_ms"),
    ("99", "p99_latency_ms"),
];

pub fn mappings(benchmark: Benchmark) -> Value {
    // Dashboards that were made on dynamic mappings ask for `field.keyword`.
    let sub = json!({"keyword": {"type": "keyword", "ignore_above": 1024}});
    let word = json!({"type": "keyword", "fields": sub});
    let number = json!({"type": "double"});
    let mut fields = object(json!({
        "commit_title": {"type": "text", "fields": sub},
        "created_at": {"type": "date"},
        "tp": {"type": "integer"},
        "extra_features": {"type": "object"},
        "tokpace": {"properties": {"conditions": {"type": "text", "index": false}, "failures": {"type": "text"}}},
    }));
    let words = ["commit_id", "test_name", "vllm_branch", "vllm_ascend_branch", "device", "model_name", "status"];
    let (more_words, numbers): (&[&str], Vec<&str>) = match benchmark {
        // A rate can be "inf".
        Benchmark::Serve => (&["request_rate", "model_id"], OF_SERVING.into()),
        Benchmark::Throughput => (&[], OF_THROUGHPUT.into()),
        Benchmark::Latency => (&[], OF_LATENCY.map(|(field, _)| field).into()),
    };
    fields.extend(words.iter().chain(more_words).map(|&name| (name.into(), word.clone())));
    fields.extend(numbers.into_iter().map(|name| (name.into(), number.clone())));
    let templates = json!([
        {"numbers": {"match_mapping_type": "double", "mapping": number}},
        {"words": {"match_mapping_type": "string", "mapping": word}},
    ]);
    json!({"date_detection": false, "dynamic_templates": templates, "properties": fields})
}

fn of_commit(commit: &Commit, status: &str, ours: Value) -> Map<String, Value> {
    let mut ours = object(ours);
    ours.extend(object(json!({
        "format_version": FORMAT_VERSION, "branch": commit.branch, "tags": commit.tags, "parent": commit.parent, "depth": commit.depth,
    })));
    let created_at = commit.time.strftime("%Y-%m-%dT%H:%M:%S").to_string();
    object(
        json!({"status": status, "commit_id": commit.id, "commit_title": commit.title, "created_at": created_at, "tokpace": ours}),
    )
}

/// Logs stay at home: it has only each failure's first line.
pub fn failure_marker(Known { commit, failures, attempt, .. }: &Known, labels: &IndexSettings) -> Value {
    let ours = json!({
        "failures": Vec::from_iter(failures.iter().map(Failure::in_words)),
        "failed_tests": Vec::from_iter(failures.iter().map(|failure| &failure.test)),
        "attempts": attempt.count,
        "recipe": attempt.recipe,
        "device": labels.device,
        "extra_features": labels.extra_features.as_ref().map(|extra| json!(extra).to_string()),
    });
    of_commit(commit, "error", ours).into()
}

/// Whether a marker may be about a job with these labels. escli's have none.
pub fn is_marker_of(source: &Value, labels: &IndexSettings) -> bool {
    let ours = &source["tokpace"];
    let extra = ours["extra_features"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    labels.device.as_deref().zip(ours["device"].as_str()).is_none_or(|(own, its)| own == its)
        && labels.extra_features.as_ref().zip(extra).is_none_or(|(own, its)| json!(own) == its)
}

/// One for all the repeats, with their medians. `among` is how many the commit has, so that a lost one is missed.
pub fn result(
    commit: &Commit,
    series: &Series,
    repeats: &[&Measurement],
    among: usize,
    settings: &PublishSettings,
) -> Value {
    let figures = Measurement::figures_of_repeats(repeats);
    let facts = &repeats[0].facts;
    let conditions = &series.conditions;
    let mut ours = json!({
        "method": conditions.get("method"),
        "caches": facts.caches,
        "verdict": repeats.iter().map(|repeat| repeat.verdict).max(),
        "simulated": conditions.get("simulated").is_some(),
        "runs": repeats.len(),
        "results_of_commit": among,
        "version": facts.tokpace_version,
        "engine_version": facts.engine_version,
        "driver": facts.driver,
        "benchmark": series.benchmark,
        "series": series.id(),
        "conditions": json!(conditions).to_string(),
        "figures": figures,
    });
    // Documents of the first method stay as they were published.
    facts.method_version.into_iter().for_each(|version| ours["method_version"] = version.into());
    facts.goodput_limits.iter().for_each(|limits| ours["goodput_limits"] = json!(limits));
    let model =
        conditions.get("model").and_then(|model| model.trim_end_matches('/').rsplit('/').next()).unwrap_or("unknown");
    let vllms =
        facts.engine_version.as_ref().filter(|_| conditions.get("served_by") == Some("vllm")).map(|v| format!("v{v}"));
    let mut fields = of_commit(commit, "normal", ours);
    fields.extend(object(json!({
        "test_name": series.test,
        "vllm_branch": settings.index.vllm_branch.clone().or(vllms).unwrap_or_else(|| "unknown".into()),
        "vllm_ascend_branch": settings.vllm_ascend_branch.as_ref().unwrap_or(&commit.branch),
        "device": settings.index.device.as_deref().or(facts.device.as_deref()).unwrap_or("unknown"),
        "tp": facts.tp.unwrap_or(1),
        "extra_features": settings.index.extra_features.clone().unwrap_or_default(),
        "model_name": model,
    })));
    let in_hundredths = |&(field, name): &(&str, &str)| {
        (field.to_owned(), json!(by_key(&figures, name).map(|ms| (ms * 100.0).round() / 100.0)))
    };
    match series.benchmark {
        Benchmark::Serve => {
            let rate =
                facts.request_rate.as_deref().and_then(|rate| rate.parse().ok()).filter(|rate: &f64| rate.is_finite());
            fields.extend([
                ("request_rate".into(), rate.map_or(json!("inf"), Value::from)),
                ("model_id".into(), model.into()),
            ]);
            fields.extend(OF_SERVING.map(|name| (name.into(), json!(by_key(&figures, name)))));
        }
        Benchmark::Throughput => fields.extend(OF_THROUGHPUT.map(|name| (name.into(), json!(by_key(&figures, name))))),
        Benchmark::Latency => {
            fields.extend(OF_LATENCY.iter().map(in_hundredths));
            fields.insert(
                "percentiles".into(),
                PERCENTILES.iter().map(in_hundredths).filter(|(_, ms)| !ms.is_null()).collect(),
            );
        }
    }
    fields.into()
}

/// escli's earliest documents have none.
pub fn status(source: &Value) -> &str {
    source["status"].as_str().unwrap_or("normal")
}

pub fn is_readable(source: &Value) -> bool {
    source["tokpace"].is_null() || source["tokpace"]["format_version"] == FORMAT_VERSION
}

pub fn read_commit(source: &Value) -> Option<Commit> {
    let ours = &source["tokpace"];
    let text = |value: &Value| value.as_str().map(String::from);
    Some(Commit {
        id: normal_id(source["commit_id"].as_str().map(str::trim).filter(|id| !id.is_empty())?),
        time: parse_time(source["created_at"].as_str()?)?,
        title: text(&source["commit_title"]).unwrap_or_default(),
        branch: text(&ours["branch"]).or(text(&source["vllm_ascend_branch"])).unwrap_or_else(|| DEFAULT_BRANCH.into()),
        tags: Vec::deserialize(&ours["tags"]).unwrap_or_default(),
        parent: text(&ours["parent"]),
        depth: ours["depth"].as_i64(),
    })
}

pub fn read_marker(source: &Value) -> (Vec<Failure>, Attempt) {
    let ours = &source["tokpace"];
    let [tests, reasons] =
        ["failed_tests", "failures"].map(|key| Vec::<String>::deserialize(&ours[key]).unwrap_or_default());
    let failure = |(test, words): (String, String)| Failure {
        reason: words.strip_prefix(&format!("{test}: ")).unwrap_or(&words).into(),
        test,
    };
    let mut failures: Vec<Failure> = tests.into_iter().zip(reasons).map(failure).collect();
    failures.extend(failures.is_empty().then(|| Failure::whole("escli marked it as failed")));
    let count = u32::deserialize(&ours["attempts"]).unwrap_or(0);
    let recipe = ours["recipe"].as_str().unwrap_or_default();
    (failures, Attempt { count, recipe: recipe.into(), ..Attempt::default() })
}

/// An error is a result that escli sent although it has no tokens.
pub fn read_result(source: &Value, benchmark: Benchmark) -> Option<Result<(Series, Measurement), Failure>> {
    let ours = &source["tokpace"];
    let test = source["test_name"].as_str()?.to_owned();
    let text = |value: &Value| value.as_str().map(String::from);
    let rate = source["request_rate"].as_f64().map(|rate| rate.to_string()).or(text(&source["request_rate"]));
    let facts = Facts {
        engine_version: text(if ours.is_null() { &source["vllm_branch"] } else { &ours["engine_version"] }),
        tokpace_version: text(&ours["version"]),
        method_version: u32::deserialize(&ours["method_version"]).ok(),
        driver: text(&ours["driver"]),
        request_rate: rate.clone(),
        device: text(&source["device"]),
        tp: u32::deserialize(&source["tp"]).ok(),
        caches: text(&ours["caches"]),
        goodput_limits: text(&ours["goodput_limits"]),
        ..Facts::default()
    };
    let (conditions, figures, verdict) = if ours.is_null() {
        let mut conditions = Conditions::default();
        conditions.set("method", ESCLI);
        conditions.set("model", &source["model_name"]);
        conditions.set("hardware", &source["device"]);
        conditions.set("request_rate", rate);
        let extra = source["extra_features"].as_object().filter(|extra| !extra.is_empty());
        conditions.set("extra_features", extra.map(|extra| extra.iter().collect::<std::collections::BTreeMap<_, _>>()));
        (conditions, Figures::of(|metric| esclis_figure(source, &metric.to_string())), Trust::Unchecked)
    } else {
        let conditions = serde_json::from_str(ours["conditions"].as_str()?).ok()?;
        (conditions, Figures::deserialize(&ours["figures"]).ok()?, Trust::deserialize(&ours["verdict"]).ok()?)
    };
    let main: &[&str] = match benchmark {
        Benchmark::Serve => &["output_throughput", "request_throughput"],
        Benchmark::Latency => &["mean_latency_ms"],
        Benchmark::Throughput => &["tokens_per_second"],
    };
    if main.iter().find_map(|name| by_key(&figures, name))? <= 0.0 || verdict == Trust::Invalid {
        return Some(Err(Failure { test, reason: "no_tokens: its document in the index has no throughput".into() }));
    }
    let digest = short_hash(&json!([source["commit_id"], figures]).to_string());
    let measurement = Measurement { digest: digest.into(), verdict, figures, facts: facts.into() };
    Some(Ok((Series { test, benchmark, conditions }, measurement)))
}

fn by_key(figures: &Figures, key: &str) -> Option<f64> {
    figures.get(Metric::named(key)?)
}

fn esclis_figure(source: &Value, name: &str) -> Option<f64> {
    let field = OF_LATENCY.iter().find(|(_, figure)| *figure == name).map_or(name, |(field, _)| field);
    let percentile = PERCENTILES.iter().find(|(_, figure)| *figure == name).map(|(key, _)| &source["percentiles"][key]);
    source[field].as_f64().or(percentile.and_then(Value::as_f64))
}
