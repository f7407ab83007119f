//! Unlike things share no curve, series or heading, and what is printed does not decide what is kept.

use crate::mock::*;
use crate::suites::{SMALL, suite};
use crate::support::Workspace;
use crate::support::history::*;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

fn appended(results: impl IntoIterator<Item = Value>) -> String {
    results.into_iter().map(|result| format!("{result}\n")).collect()
}

fn deployed(name: &str, tokens_per_second: f64, run: usize) -> Value {
    serving(tokens_per_second, json!({"deployment": name, "run_number": run.to_string(), "sha": "same"}))
}

fn points(workspace: &Workspace, figure: &str) -> Vec<Vec<f64>> {
    let trends = workspace.run(&format!("history show --json --metric {figure}")).json()["trends"].take();
    let figures =
        |trend: &Value| trend["points"].as_array().unwrap().iter().map(|point| point[1].as_f64().unwrap()).collect();
    trends.as_array().unwrap().iter().map(figures).collect()
}

#[test]
fn metadata_starts_a_series_only_where_it_tells_a_commits_results_apart() {
    let workspace = Workspace::new();
    let add = |number: usize, results: Vec<Value>| {
        workspace.write("chat.json", appended(results));
        workspace.run(&format!("history add chat.json --commit c{number} --date 2026-01-0{number}"));
    };
    add(1, vec![deployed("plain", 80.0, 1), deployed("plain", 82.0, 2), deployed("routed", 100.0, 1)]);
    add(2, vec![deployed("routed", 101.0, 1)]);
    assert_eq!(points(&workspace, "output_throughput"), [vec![81.0], vec![100.0, 101.0]]);
    assert!(workspace.run("history show").stdout.contains("chat (deployment routed)"));

    let workspace = Workspace::new();
    (0..2).for_each(|n| _ = workspace.add(n, &[("chat", serving(80.0, json!({"version": format!("v{n}")})))], ""));
    workspace.add(1, &[("chat", serving(90.0, json!({"version": "v1", "cache": "on"})))], "");
    assert_eq!(points(&workspace, "output_throughput"), [vec![80.0, 80.0], vec![90.0]]);

    // A job that is run again has another build's number, and so has each one after it.
    let workspace = Workspace::new();
    for (number, build, flags) in [(0, "1", ""), (0, "2", "--again"), (1, "3", ""), (1, "4", ""), (2, "5", "")] {
        workspace.add(number, &[("chat", serving(80.0, json!({"build": build})))], flags);
    }
    assert_eq!(points(&workspace, "output_throughput"), [vec![80.0; 3], vec![80.0]]);
}

#[test]
fn each_load_and_variant_has_its_own_heading_and_its_own_match() {
    let workspace = Workspace::new();
    let result = |rate: u32, name: &str| {
        serving(f64::from(rate) + name.len() as f64, json!({"request_rate": rate, "deployment": name}))
    };
    workspace
        .write("a.json", appended([result(1, "plain"), result(1, "routed"), result(10, "plain"), result(20, "plain")]));
    workspace
        .write("b.json", appended([result(30, "plain"), result(10, "plain"), result(1, "routed"), result(1, "plain")]));
    let ran = workspace.run("compare a.json b.json --metric output_throughput");
    let headings = Vec::from_iter(
        ran.stdout.lines().filter_map(|line| line.strip_prefix("== B against A: a → b, ")?.split(" (").next()),
    );
    assert_eq!(
        headings,
        ["deployment plain, request_rate 1", "deployment routed, request_rate 1", "deployment plain, request_rate 10"]
    );
    assert_eq!(ran.stdout.matches("+0.0%").count(), 3);
    assert!(ran.stdout.contains("Only B has: b, deployment plain, request_rate 30"));
    let page = workspace.run("report a.json --format html").stdout;
    assert!(page.contains("deployment plain"));
    assert!(page.contains("deployment routed"));
}

#[test]
fn goodput_within_other_limits_is_another_figure() {
    let workspace = Workspace::new();
    let within = |limit_ms: u32, goodput: f64| {
        let mut result = judged(serving(100.0, json!({"request_goodput": goodput})), json!([]));
        result["tokpace"]["settings"] = json!({"goodput": [{"metric": "ttft", "limit_ms": limit_ms}]});
        result
    };
    (0..12)
        .for_each(|n| _ = workspace.add(n, &[("chat", if n < 8 { within(500, 10.0) } else { within(50, 2.0) })], ""));
    assert_eq!(
        [points(&workspace, "request_goodput"), points(&workspace, "output_throughput")],
        [[vec![2.0; 4]], [vec![100.0; 12]]]
    );
    workspace.write("a.json", within(500, 10.0).to_string());
    let ran = workspace.run("compare a.json added/chat.json --fail-over 9%");
    assert!(ran.exit == Some(1));
    assert!(ran.stdout.contains("the same --goodput and --attainment on both sides, for request_goodput"));
}

#[test]
fn metadata_cannot_pass_for_a_figure() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let ran = workspace.serve(&mock.url, "--metadata requests_per_second=5 p90_ttft_ms=1 tp=2");
    assert_eq!(
        ["requests_per_second", "p90_ttft_ms", "tp"].map(|key| ran.result.get(key).is_some()),
        [false, false, true]
    );
    workspace.write("vllms.json", serving(100.0, json!({"avg_latency": "5", "tokpace": "no"})).to_string());
    assert!(workspace.run("report vllms.json --format csv").stdout.contains(",serve,unchecked,"));
}

#[test]
fn resuming_on_another_model_or_version_measures_the_kept_results_again() {
    let workspace = Workspace::new();
    let now = Arc::new(Mutex::new(("small", "1.0")));
    let served = now.clone();
    let mock = Mock::new(move |request| {
        let (model, version) = *served.lock().unwrap();
        match request.path.as_str() {
            "/v1/models" => Some(plain(200, json!({"data": [{"id": model, "owned_by": "vllm"}]}))),
            "/version" => Some(plain(200, json!({"version": version}))),
            _ => None,
        }
    });
    let test =
        "[[test]]\nname = 't'\nnum-prompts = 2\ninput-len = 8\noutput-len = 2\nmatrix = { max-concurrency = [1, 2] }";
    for (next, change) in
        [(("small", "1.0"), ""), (("large", "1.0"), "model small → large"), (("small", "2.0"), "version 1.0 → 2.0")]
    {
        *now.lock().unwrap() = ("small", "1.0");
        suite(&workspace, test, &format!("--base-url {} --select concurrency_1", mock.url));
        *now.lock().unwrap() = next;
        let ran = suite(&workspace, test, &format!("--base-url {} --resume", mock.url));
        assert_eq!(
            (ran.exit, ran.stderr.contains(&format!("the server has changed: {change}"))),
            (Some(0), !change.is_empty())
        );
        let first = workspace.json("results/t_concurrency_1.json");
        assert_eq!([&first["model_id"], &first["tokpace"]["server"]["version"]], [next.0, next.1]);
    }
}

#[test]
fn the_99th_percentile_and_those_that_are_asserted_are_kept_whatever_is_printed() {
    let workspace = Workspace::new();
    let test = |rule: &str| format!("{SMALL}[[test]]\nname = 't'\nmetric-percentiles = 95\nslo = ['{rule}']");
    assert_eq!(suite(&workspace, &test("p90_e2el_ms > 0"), "").exit, Some(0));
    let result = workspace.json("results/t.json");
    assert!(result.get("p99_ttft_ms").is_none());
    assert!(result.get("p95_ttft_ms").is_some());
    let p99 = result["tokpace"]["metrics"]["latencies"]["ttft"]["p99_ms"].as_f64().unwrap();
    assert!(workspace.read("results/benchmark_results.csv").contains(&format!(",{p99},")));
    workspace.run("history add results --commit c --date 2026-01-01");
    assert!(workspace.run("history show --json --metric p99_ttft_ms").stdout.contains(&p99.to_string()));
    let ran = suite(&workspace, &test("p75_e2el_ms > 0"), "--resume");
    assert!(ran.exit == Some(0));
    assert!(ran.stderr.contains("t is not kept: it lacks the figure of p75_e2el_ms"));
}
