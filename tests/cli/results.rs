//! The console summary and the saved files.

use crate::mock::*;
use crate::support::Workspace;
use serde_json::{Value, json};
use std::fs;

fn key_paths(value: &Value, path: &str, paths: &mut Vec<String>) {
    match value.as_object() {
        Some(members) if !path.contains("latencies.") || path.ends_with(".ttft") => {
            members.iter().for_each(|(key, member)| key_paths(member, &format!("{path}.{key}"), paths));
        }
        _ => paths.push(path[1..].to_owned()),
    }
}

#[test]
fn the_keys_and_labels_that_programs_rely_on_stay() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("");
    let flags = "--goodput ttft:1e6 --metric-percentiles 99.9,50 --percentile-metrics ttft,tpot,itl,e2el \
                 --metadata tp=2 completed=x --steady-state-min-window 0 --num-prompts 9 --sample-interval 0";
    let ran = workspace.serve(&url, flags);
    let mut paths = Vec::new();
    key_paths(&ran.result, "", &mut paths);
    insta::assert_snapshot!("result_keys", paths.join("\n"));
    let table = ran.stdout.lines().take_while(|line| *line != "=".repeat(50));
    let labels = table.map(|line| line.split_once(':').map_or(line, |(label, _)| label));
    insta::assert_snapshot!("console_labels", labels.collect::<Vec<_>>().join("\n"));

    assert!(ran.stdout.contains("\nSuccessful requests:                     9         \n"));
    assert_eq!(
        [&ran.result["request_rate"], &ran.result["tp"], &ran.result["completed"]],
        [&json!("inf"), &json!("2"), &json!(9)]
    );
    assert_eq!(ran.result["request_goodput"], ran.result["request_throughput"]);
    let first = |key: &str| &ran.result[key][0];
    let gaps: f64 = first("itls").as_array().unwrap().iter().map(|gap| gap.as_f64().unwrap()).sum();
    assert!((first("ttfts").as_f64().unwrap() + gaps - first("latencies").as_f64().unwrap()).abs() < 1e-9);
}

#[test]
fn an_engine_that_dies_after_its_headers_gives_an_invalid_result_with_no_latencies() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--fault die-after-headers");
    let ran = workspace.serve(&url, "--max-error-rate 1");
    assert_eq!((ran.outcome(), ran.codes()), ((1, 0, 6), vec!["no_tokens"]));
    assert_eq!([ran.result.get("mean_ttft_ms"), ran.result.get("p99_itl_ms")], [Some(&Value::Null); 2]);
    assert!(ran.stdout.contains("Mean TTFT (ms):                          n/a"));
}

#[test]
fn files_have_vllms_names_and_no_run_overwrites_another() {
    let workspace = Workspace::new().with("SAVE_TO_PYTORCH_BENCHMARK_FORMAT", "1");
    let mock = Mock::healthy();
    let line = format!("serve --base-url {} --num-prompts 1 --output-len 2 --save-result --result-dir a/b", mock.url);
    (0..3).for_each(|_| drop(workspace.run(&format!("{line} --request-rate 4 --max-concurrency 2 --label x"))));
    let names: Vec<String> =
        fs::read_dir(workspace.path("a/b")).unwrap().map(|f| f.unwrap().file_name().into_string().unwrap()).collect();
    assert!(names.iter().all(|name| name.starts_with("x-4.0qps-concurrency2-m-20")), "{names:?}");
    let count = |ending| names.iter().filter(|name| name.ends_with(ending)).count();
    assert_eq!((names.len(), count(".records.jsonl"), count(".pytorch.json")), (9, 3, 3));
}

#[test]
fn appending_keeps_earlier_results_and_their_records() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    workspace.write("all.json", "{\"earlier\": 1}");
    (0..2).for_each(|_| drop(workspace.serve(&mock.url, "--append-result --result-filename all.json")));
    let results: Vec<Value> =
        workspace.read("all.json").split('\n').map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((results.len(), &results[0]), (3, &json!({"earlier": 1})));
    let records = [1, 2].map(|run| workspace.read(results[run]["tokpace"]["records_file"].as_str().unwrap()));
    assert!(records[0] != records[1]);
    assert!(records.iter().all(|file| file.lines().count() == 8));
    assert!(records[0].starts_with(r#"{"tokpace_records":{"format_version":1,"#));
}

#[test]
fn no_secret_reaches_a_file_or_the_console_even_when_the_server_repeats_it() {
    let workspace = Workspace::new().with("OPENAI_API_KEY", "SECRET-env").with("SAVE_TO_PYTORCH_BENCHMARK_FORMAT", "1");
    let echo =
        |request: &Request| plain(500, format!("{} {} SECRET-url SECRET-env", request.head, request.body["api_key"]));
    let mock = Mock::generating(move |request| if request.number == 0 { good(request) } else { echo(request) });
    let url = mock.url.replace("://", "://me:SECRET-url@");
    let flags = "--api-key SECRET-flag --header X-Key=SECRET-header --endpoint /v1/completions?key=SECRET-query \
                 --extra-body.api_key SECRET-body";
    assert_eq!(workspace.serve(&url, flags).outcome(), (1, 1, 5));
    for file in ["stdout", "stderr", "result.json", "result.records.jsonl", "result.pytorch.json"] {
        assert!(workspace.read(file).contains("***"), "{file}");
        assert!(!workspace.read(file).contains("SECRET"), "{file}");
    }
    for flags in [
        "--base-url ftp://me:SECRET@x",
        "--base-url http://me:SECRET@[",
        "--header Key:SECRET",
        "--proxy socks5://me:SECRET@x",
    ] {
        let ran = workspace.serve(&mock.url, flags);
        assert!(ran.exit == Some(2));
        assert!(!ran.stderr.contains("SECRET"));
    }
}

#[test]
fn progress_without_a_terminal_is_plain_lines_on_stderr() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let stderr = workspace.serve(&mock.url, "").stderr;
    assert!(stderr.contains("6/6 done, 0 failed"));
    assert!(stderr.contains("TTFT p50"));
    assert!(!stderr.contains(['\r', '\x1b']));
    assert!(!workspace.serve(&mock.url, "--disable-tqdm").stderr.contains("done"));
}

#[test]
fn speculative_decoding_is_reported_from_the_servers_counters() {
    let mock = Mock::new(|request| {
        let series = [("drafts_total", 2), ("draft_tokens_total", 8), ("accepted_tokens_total", 2)];
        let lines = series.map(|(name, each)| format!("vllm:spec_decode_num_{name} {}\n", 7 + each * request.number));
        (request.path == "/metrics").then(|| plain(200, lines.concat()))
    });
    let ran = Workspace::new().serve(&mock.url, "");
    let figures = ["acceptance_rate", "acceptance_length", "num_drafts"]
        .map(|key| ran.result[format!("spec_decode_{key}")].as_f64());
    assert_eq!(figures, [Some(25.0), Some(2.0), Some(12.0)]);
}
