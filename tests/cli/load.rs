//! When requests are sent, and how a run ends.

use crate::mock::*;
use crate::support::{PROGRAM, Ran, Workspace, serve_line, wait_for};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

fn records(workspace: &Workspace) -> Vec<Value> {
    let text = workspace.read("result.records.jsonl");
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut records: Vec<Value> = lines.filter_map(|line| line.get("request").cloned()).collect();
    records.sort_by_key(|record| record["asked"]["index"].as_u64());
    records
}

fn nanos(record: &Value, key: &str) -> i64 {
    record["dispatch"][key].as_i64().unwrap()
}

#[test]
fn the_cap_is_filled_and_never_passed_on_any_number_of_threads() {
    for threads in [1, 3] {
        let running = Arc::new(AtomicUsize::new(0));
        let most = Arc::new(AtomicUsize::new(0));
        let all_seven = Barrier::new(7);
        let seen = most.clone();
        let mock = Mock::generating(move |request| {
            most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            all_seven.wait();
            running.fetch_sub(1, SeqCst);
            good(request)
        });
        let ran =
            Workspace::new().serve(&mock.url, &format!("--num-prompts 35 --max-concurrency 7 --threads {threads}"));
        assert_eq!(
            (ran.outcome(), seen.load(SeqCst), &ran.result["max_concurrent_requests"]),
            ((0, 35, 0), 7, &json!(7))
        );
    }
}

#[test]
fn deadlines_are_absolute_and_nothing_is_sent_early() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    workspace
        .serve(&mock.url, "--num-prompts 200 --request-rate 200 --burstiness inf --max-concurrency 200 --threads 2");
    let records = records(&workspace);
    assert_eq!(records.len(), 200);
    for (index, record) in (0..).zip(&records) {
        assert_eq!(nanos(record, "due") - nanos(&records[0], "due"), index * 5_000_000);
        assert!(nanos(record, "sent") >= nanos(record, "due"));
    }
}

#[test]
fn the_wait_behind_the_cap_is_reported_and_counts_against_goodput() {
    let mock = Mock::generating(|request| [vec![Step::Sleep(200)], good(request)].concat());
    let ran =
        Workspace::new().serve(&mock.url, "--max-concurrency 1 --request-rate 100 --burstiness inf --goodput e2el:900");
    assert!(ran.ours("/metrics/latencies/cap_wait/max_ms").as_f64().unwrap() >= 950.0);
    assert!(ran.ours("/metrics/latencies/e2el_from_due/max_ms").as_f64().unwrap() >= 1150.0);
    assert!(ran.ours("/metrics/good_requests").as_u64().unwrap() <= 4);
    assert!(ran.codes().contains(&"rate_missed"));
}

#[test]
fn after_the_duration_nothing_new_is_sent_and_what_is_in_flight_finishes() {
    let workspace = Workspace::new();
    let mock = Mock::generating(|request| [vec![Step::Sleep(600)], good(request)].concat());
    let line = |load: &str| {
        format!(
            "serve --base-url {} --output-len 4 --duration 0.5 --save-result --result-filename result.json {load}",
            mock.url
        )
    };
    assert_eq!(workspace.run(&line("--max-concurrency 2")).outcome(), (0, 2, 0));
    let paced = workspace.run(&line("--request-rate 20 --burstiness inf"));
    assert_eq!((paced.outcome(), &paced.result["num_prompts"]), ((0, 10, 0), &json!(10)));
    let capped = workspace.run(&line("--request-rate 20 --burstiness inf --max-concurrency 2"));
    assert_eq!((capped.outcome(), capped.ours("/metrics/unsent")), ((0, 2, 0), &json!(8)));
    assert!(capped.codes().contains(&"rate_missed"));
}

#[test]
fn a_ramp_is_recorded_under_vllms_keys() {
    let flags = "--ramp-up-strategy linear --ramp-up-start-rps 50 --ramp-up-end-rps 53";
    let result = Workspace::new().serve(&Mock::healthy().url, flags).result;
    let steps: Vec<&Value> =
        result["rps_change_events"].as_array().unwrap().iter().map(|event| &event["rps"]).collect();
    assert_eq!(steps, [50, 51, 52, 53]);
    assert_eq!((&result["ramp_up_strategy"], &result["ramp_up_end_rps"]), (&json!("linear"), &json!(53)));
}

#[test]
fn a_signal_keeps_what_was_measured() {
    for (signal, exit) in [("INT", 130), ("TERM", 143)] {
        let workspace = Workspace::new();
        let mock =
            Mock::generating(|request| if request.number < 4 { good(request) } else { vec![Step::Sleep(600_000)] });
        let line = serve_line(&mock.url, "--num-prompts 100");
        let client = workspace.spawn(workspace.command(PROGRAM).args(line.split_whitespace()));
        let written = || std::fs::read_to_string(workspace.path("result.records.jsonl.partial")).unwrap_or_default();
        wait_for("records to be written as the run goes", || {
            written().lines().count() == 5 && mock.generations().len() == 7
        });
        client.signal(signal);
        let ran = workspace.finish(client);
        assert_eq!((ran.outcome(), ran.lasting_codes()), ((exit, 4, 0), vec!["interrupted"]));
        assert_eq!((ran.ours("/verdict/status"), ran.ours("/metrics/cancelled")), (&json!("invalid"), &json!(3)));
        assert_eq!(records(&workspace).len(), 7);
    }
}

#[test]
fn a_run_that_is_only_ever_rejected_stops_early() {
    let mock = Mock::generating(|_| plain(404, json!({"detail": "Not Found"})));
    let ran = Workspace::new().serve(&mock.url, "--num-prompts 100000 --request-rate 200");
    assert_eq!((ran.exit, ran.lasting_codes()), (Some(1), vec!["no_tokens"]));
    assert!(ran.stdout.contains("HTTP 404 Not Found"));
    assert!(ran.stdout.contains("check --base-url, --endpoint and --model"));
    assert!(mock.generations().len() < 100_000);
}

fn with_file_limit(limit: &str, flags: &str) -> Ran {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--step-ms 100");
    let script = format!(
        "ulimit {limit}; exec \"$0\" {}",
        serve_line(&url, &format!("--num-prompts 300 --max-concurrency 300 {flags}"))
    );
    workspace.finish(workspace.spawn(workspace.command("/bin/sh").args(["-c", &script, PROGRAM])))
}

#[test]
fn the_open_file_limit_is_raised_or_else_the_client_takes_the_blame() {
    assert_eq!(with_file_limit("-Sn 100", "").outcome(), (0, 300, 0));
    let refused = with_file_limit("-n 100", "");
    assert!(refused.exit == Some(2));
    assert!(refused.stderr.contains("only 100 files"));
    let starved = with_file_limit("-n 100", "--request-rate 5000");
    assert_eq!(starved.lasting_codes(), ["error_rate", "client_resources"]);
}

#[test]
fn throughput_is_never_above_the_rate_that_was_offered_for_a_duration() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let paced = "--duration 600 --request-rate 0.001 --burstiness inf";
    assert_eq!(workspace.serve(&mock.url, paced).result["duration"], 600.0);
    assert!(workspace.serve(&mock.url, &format!("{paced} --num-prompts 1")).result["duration"].as_f64() < Some(600.0));
}

#[test]
fn a_closed_loop_backs_off_from_a_server_that_only_fails_and_gives_up() {
    for reply in [plain(502, "no upstream"), vec![write(format!("{STREAM_HEAD}{}", token())), Step::Close]] {
        let mock = Mock::generating(move |_| reply.clone());
        let ran = Workspace::new().serve(&mock.url, "--num-prompts 100000000 --max-concurrency 4 --stall-timeout 2");
        assert!(ran.exit == Some(1));
        assert!(ran.stdout.contains("gave up on a server that only failed"));
        // After a few rounds, each pause lasts a quarter of a second.
        let most = 4.0 * (10.0 + 4.0 * ran.result["duration"].as_f64().unwrap());
        assert!((mock.generations().len() as f64) < most.max(100.0));
    }
}
