//! `--json`, `export`, and other tools' results. `tests/install` gives the exports to their real readers.

use crate::support::{Ran, Workspace};
use serde_json::Value;

const SMALL: &str = "--engine sim --step-ms 1 --input-len 16 --output-len 4 --num-prompts 10";
/// Cut down from what AIPerf 0.13.0 and GuideLLM 0.8.1 wrote of the simulator.
const AIPERF: &str = include_str!("../fixtures/aiperf.json");
const GUIDELLM: &str = include_str!("../fixtures/guidellm.json");

fn saved(workspace: &Workspace, flags: &str) -> Ran {
    workspace.run(&format!("serve {SMALL} --save-result --result-filename run.json {flags}"))
}

fn rows(workspace: &Workspace, path: &str) -> Vec<Value> {
    let lines = workspace.run(&format!("export {path} --format jsonl")).stdout;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn json_is_all_that_any_command_then_prints() {
    let workspace = Workspace::new();
    let ran = saved(&workspace, "--json");
    assert_eq!(ran.json(), workspace.json("run.json"));
    workspace.write("s.toml", "[[test]]\nname = 't'\nengine = 'sim'\nnum-prompts = 2\ninput-len = 8\noutput-len = 2");
    for (line, pointer, wanted) in [
        (format!("serve {SMALL} --num-runs 2"), "/completed", 10),
        (format!("throughput {SMALL}"), "/num_requests", 10),
        (format!("sweep {SMALL} --max-concurrency 2,4"), "/tokpace/sweep/points/1/load", 4),
        ("suite s.toml".into(), "/results/0/result/completed", 2),
        ("report run.json".into(), "/results/0/result/completed", 10),
    ] {
        assert_eq!(
            workspace.run(&format!("{line} --json")).json().pointer(pointer).and_then(Value::as_f64),
            Some(f64::from(wanted)),
            "{line}"
        );
    }
    assert_eq!(workspace.run("serve --dry-run --json").exit, Some(2));
}

#[test]
fn the_rows_give_the_results_figures_and_a_failure_has_no_times() {
    let workspace = Workspace::new();
    let result = saved(&workspace, "--json --max-error-rate 50% --fault disconnect:20%").json();
    let (good, failed): (Vec<_>, Vec<_>) = rows(&workspace, "run.json").into_iter().partition(|row| row["ok"] == true);
    for name in ["ttft_ms", "tpot_ms"] {
        let mean = good.iter().map(|row| row[name].as_f64().unwrap()).sum::<f64>() / good.len() as f64;
        assert!((mean - result[format!("mean_{name}")].as_f64().unwrap()).abs() < 1e-5, "{name}");
    }
    assert_eq!(failed.len(), 2);
    assert!(failed.iter().all(|row| row["ttft_ms"].is_null() && row["failure"].is_string()));
    assert_eq!(workspace.run("export run.json").stdout.lines().count(), 11);
}

#[test]
fn a_study_gives_all_its_runs_and_a_conversation_its_turns() {
    let workspace = Workspace::new();
    let talk = "--backend openai-chat --multi-turn --multi-turn-num-turns 2";
    workspace.run(&format!("sweep {SMALL} {talk} --max-concurrency 2,4 --result-filename s.json"));
    let rows = rows(&workspace, "s.json");
    assert_eq!(rows.len(), 40);
    assert_eq!(
        (&rows[39]["run"], &rows[39]["session"], &rows[39]["turn"]),
        (&"s/s_concurrency_4".into(), &9.into(), &2.into())
    );
}

#[test]
fn a_timelines_slices_nest_on_each_track() {
    let workspace = Workspace::new();
    saved(&workspace, "--request-rate 300 --max-concurrency 2");
    let trace = workspace.run("export run.json --format perfetto").json();
    let events = trace["traceEvents"].as_array().unwrap();
    assert!(events.iter().any(|event| event["name"] == "server: waiting"));
    let slices = Vec::from_iter(events.iter().filter(|event| event["ph"] == "X"));
    assert_eq!(slices.iter().filter(|slice| slice["name"] == "generating").count(), 10);
    let span =
        |slice: &Value| (slice["ts"].as_i64().unwrap(), slice["ts"].as_i64().unwrap() + slice["dur"].as_i64().unwrap());
    for (one, other) in slices.iter().flat_map(|one| slices.iter().map(move |other| (one, other))) {
        let ((from, to), (its_from, its_to)) = (span(one), span(other));
        assert!(one["tid"] != other["tid"] || !(from < its_from && its_from < to && to < its_to), "{one} {other}");
    }
}

#[test]
fn an_export_replaces_nothing_unasked_and_passes_off_no_invalid_run() {
    let workspace = Workspace::new();
    saved(&workspace, "");
    workspace.write("out/profile_export.jsonl", "theirs");
    assert_eq!(workspace.run("export run.json --format aiperf -o out").exit, Some(0));
    assert!(workspace.files("out").iter().any(|name| workspace.read(&format!("out/{name}")) == "theirs"));
    workspace.run(&format!("serve {SMALL} --fault http-500 --save-result --result-filename bad.json"));
    for (line, why) in [
        ("run.json --format llm-d -o run.json", "would replace"),
        ("run.json -o run.records.jsonl", "would replace"),
        ("run.json -o rows.xlsx", "names no format"),
        ("run.records.jsonl", "give its result"),
        ("bad.json --format llm-d", "is invalid"),
        (". --format llm-d", "holds one run"),
    ] {
        let ran = workspace.run(&format!("export {line}"));
        assert_eq!((ran.exit, ran.stdout.as_str()), (Some(2), ""), "{line}");
        assert!(ran.stderr.contains(why), "{}", ran.stderr);
    }
}

#[test]
fn what_aiperf_and_guidellm_call_itl_is_read_as_tpot() {
    let workspace = Workspace::new();
    workspace.write("aiperf.json", AIPERF);
    workspace.write("guidellm.json", GUIDELLM);
    let read = workspace.run("report aiperf.json guidellm.json --json").json();
    let [of_aiperf, _, of_guidellm] = [0, 1, 2].map(|place| &read["results"][place]["result"]);

    let aiperf = workspace.json("aiperf.json");
    assert_eq!(of_aiperf["median_tpot_ms"], aiperf["inter_token_latency"]["p50"]);
    assert_eq!(of_aiperf["p99_itl_ms"], aiperf["inter_chunk_latency"]["p99"]);
    let guidellm = &workspace.json("guidellm.json")["benchmarks"][1];
    let mean = |name: &str| guidellm["metrics"][name]["successful"]["mean"].as_f64();
    assert_eq!(of_guidellm["mean_tpot_ms"].as_f64(), mean("inter_token_latency_ms"));
    assert_eq!(of_guidellm["mean_e2el_ms"].as_f64(), mean("request_latency").map(|seconds| seconds * 1e3));
    assert_eq!(of_guidellm["request_rate"], guidellm["config"]["strategy"]["rate"]);
    assert!(of_guidellm["mean_itl_ms"].is_null());

    let added = workspace.run("history add aiperf.json guidellm.json --commit abcdef0 --date 2026-01-01");
    assert_eq!(added.exit, Some(0));
    let trends = workspace.run("history show --json").json()["trends"].take();
    let of_throughput = trends.as_array().unwrap().iter().filter(|trend| trend["figure"] == "output_throughput");
    let methods = Vec::from_iter(of_throughput.map(|trend| trend["conditions"]["method"].as_str().unwrap()));
    assert_eq!(methods, ["AIPerf", "GuideLLM", "GuideLLM"]);
    assert!(workspace.run("compare aiperf.json aiperf.json").stdout.contains("mean_tpot_ms"));
}
