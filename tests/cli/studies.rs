//! Repeats, `sweep` and `capacity`, on servers whose limits are counts and so do not depend on this machine's speed.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::support::{PROGRAM, Ran, Workspace, wait_for};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub const SMALL: &str = "--input-len 16 --output-len 2 --result-filename result.json";

/// It holds each request for so long, and answers with the status while it has `slots` already.
pub fn limited(slots: usize, hold_ms: u64, status: u16) -> Mock {
    let busy = Arc::new(AtomicUsize::new(0));
    Mock::generating(move |request| {
        let busy = busy.clone();
        if busy.fetch_update(SeqCst, SeqCst, |count| (count < slots).then_some(count + 1)).is_err() {
            return plain(status, "too many");
        }
        [vec![Step::Sleep(hold_ms), Step::Call(Arc::new(move || _ = busy.fetch_sub(1, SeqCst)))], good(request)]
            .concat()
    })
}

fn run(workspace: &Workspace, command: &str, mock: &Mock, flags: &str) -> Ran {
    workspace.run(&format!("{command} --base-url {} {SMALL} {flags}", mock.url))
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn repeats_give_students_interval_and_share_neither_text_nor_arrivals() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let ran = run(&workspace, "serve", &mock, "--num-runs 3 --num-prompts 4 --request-rate 200 --seed 1 --save-result");
    let runs = [1, 2, 3].map(|number| workspace.json(&format!("result.runs/result_run_{number}.json")));
    let times = runs.each_ref().map(|run| run["mean_ttft_ms"].as_f64().unwrap());
    let mean = times.iter().sum::<f64>() / 3.0;
    let margin = 4.302653 * (times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / 6.0).sqrt();
    let stated = ran.ours("/repeats/figures/mean_ttft_ms");
    assert!((stated["mean"].as_f64().unwrap() - mean).abs() < 1e-9);
    assert!((stated["interval"][0].as_f64().unwrap() - (mean - margin).max(0.0)).abs() < 1e-3);
    assert!(ran.exit == Some(0));
    assert!(times.contains(&ran.result["mean_ttft_ms"].as_f64().unwrap()));
    assert!(ran.stdout.contains("Mean TTFT"));
    assert_eq!(HashSet::<String>::from_iter(mock.prompts()).len(), 12);
    assert_eq!(runs.map(|run| run["tokpace"]["settings"]["arrival_seed"].clone()), [Value::Null, json!(2), json!(3)]);

    let again = format!("latency --base-url {} {SMALL} --num-runs 2 --num-iters 2 --save-result", mock.url);
    assert!(workspace.command(PROGRAM).args(again.split(' ')).output().unwrap().status.success());
    assert_eq!(workspace.json("result.runs.earlier-1/result.json"), ran.result);
    assert_eq!(workspace.files("result.runs").len(), 5);
    let unsaved = Workspace::new();
    assert!(run(&unsaved, "throughput", &mock, "--num-runs 2 --num-prompts 2").stdout.contains("Means of 2 runs"));
    assert!(!unsaved.files("").iter().any(|name| name.starts_with("result")));
}

#[test]
fn repeats_end_at_the_precision_the_limit_or_an_invalid_run() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let repeat = |mock, flags: &str| {
        let ran = run(&workspace, "serve", mock, &format!("--num-prompts 2 --save-result {flags}"));
        (
            ran.exit.unwrap(),
            ran.ours("/repeats/runs").as_array().unwrap().len(),
            ran.ours("/repeats/precision_reached").clone(),
        )
    };
    assert_eq!(repeat(&mock, "--until-precision 1% --precision-of total_output_tokens"), (0, 5, json!(true)));
    assert_eq!(repeat(&mock, "--until-precision 0.0001% --max-runs 6"), (0, 6, json!(false)));
    assert!(workspace.read("stdout").contains("was not reached in 6 runs"));
    let failing = Mock::generating(|request| if request.number == 3 { plain(500, "oops") } else { good(request) });
    assert_eq!(repeat(&failing, "--num-runs 4"), (1, 2, Value::Null));
    let ours = &workspace.json("result.json")["tokpace"];
    assert!(ours["verdict"]["status"] == "invalid");
    assert!(ours["repeats"]["figures"] == json!({}));
}

#[test]
fn only_a_run_that_is_long_enough_has_intervals() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let short = run(&workspace, "serve", &mock, "--num-prompts 200 --save-result");
    assert!(short.ours("/intervals").as_object().unwrap().values().all(Value::is_null));
    assert!(short.stdout.contains("too short"));
    let long = run(&workspace, "serve", &mock, "--num-prompts 300 --max-concurrency 1 --save-result");
    let known = long.ours("/intervals").as_object().unwrap().iter().filter(|(_, ends)| ends.is_array());
    let holds = |(key, ends): (&String, &Value)| {
        long.result[key].as_f64().map(|f| ends[0].as_f64() <= Some(f) && Some(f) <= ends[1].as_f64())
    };
    let held: Vec<bool> = known.filter_map(holds).collect();
    assert!(!held.is_empty());
    assert!(!held.contains(&false));
    assert!(long.ours("/intervals/p99_ttft_ms").is_null());
}

#[test]
fn an_overloaded_point_is_a_finding_and_a_rate_limit_is_told_from_it() {
    for (status, finding, knee) in [(503, "failures", json!(4.0)), (429, "rate_limited", Value::Null)] {
        let workspace = Workspace::new();
        let mock = limited(4, 150, status);
        let ran = run(&workspace, "sweep", &mock, "--sweep-num-prompts-factor 3 --cost-per-hour 3.6");
        let points = ran.ours("/sweep/points");
        assert_eq!(
            (ran.exit, ran.ours("/sweep/knee"), each(points, "load")),
            (Some(0), &knee, json!([1.0, 2.0, 4.0, 8.0]))
        );
        assert_eq!(each(points, "finding"), json!(["kept_up", "kept_up", "kept_up", finding]));
        let result = workspace.json(points[2]["results"][0].as_str().unwrap());
        let cost = points[2]["cost_per_million_output_tokens"].as_f64().unwrap();
        assert!(result["completed"] == 12);
        assert!((cost * result["output_throughput"].as_f64().unwrap() - 1000.0).abs() < 1e-6);
        assert_eq!(workspace.read("result.html").contains("class=\"good ring"), status == 503);
        workspace.write("curve.json", ran.result.to_string());
        std::fs::rename(workspace.path("result.runs"), workspace.path("curve.runs")).unwrap();
        assert!(workspace.run("report curve.json").stdout.contains("result_concurrency_4"));
    }
}

#[test]
fn vllms_sweep_flags_work_on_serve_under_the_ceiling_and_with_cold_caches() {
    let workspace = Workspace::new();
    workspace.write(
        "p.jsonl",
        (0..4).map(|n| format!("{}\n", json!({"prompt": format!("word{n} ").repeat(90)}))).collect::<String>(),
    );
    let flags = "--dataset-name custom --dataset-path p.jsonl --skip-chat-template --num-prompts 4 --output-len 2 --save-result";
    let ran = workspace.run(&format!("serve --engine sim {flags} --result-filename result.json --sweep-request-rate inf,80,40 --max-load 90 --sweep-summary-percentiles 90"));
    assert_eq!(
        (ran.exit, each(ran.ours("/sweep/points"), "load"), workspace.processes()),
        (Some(0), json!([40.0, 80.0]), vec![])
    );
    assert!(ran.stderr.matches("Starting: ").count() == 1);
    assert!(ran.stdout.contains("(p90 ms)"));
    assert!(ran.stdout.contains("above --max-load: inf"));
    let point = workspace.json("result.runs/result_qps_80.json");
    let figures = ran.ours("/sweep/points/1/figures");
    assert_eq!(point["tokpace"]["metrics"]["cached_tokens"], 0);
    let from_due = &point["tokpace"]["metrics"]["latencies"]["ttft_from_due"]["mean_ms"];
    assert_eq!([&figures["mean_ttft_ms"], &figures["mean_ttft_from_due_ms"]], [&point["mean_ttft_ms"], from_due]);
}

#[test]
fn a_studys_counts_are_of_requests_where_prompts_go_in_batches() {
    let flags =
        "--engine sim --backend openai-embeddings --random-batch-size 4 --input-len 8 --result-filename result.json";
    let workspace = Workspace::new();
    workspace.run(&format!("sweep {flags} --sweep-max-concurrency 3 --sweep-num-prompts-factor 2"));
    let point = workspace.json("result.runs/result_concurrency_3.json");
    assert_eq!([&point["completed"], &point["total_input_sequences"]], [6, 24]);
    let search = "--goodput e2el:60000 --vary concurrency --max-load 2 --num-prompts 16";
    assert_eq!(workspace.run(&format!("capacity {flags} {search}")).ours("/capacity/load"), 2.0);
}

#[test]
fn the_budget_a_signal_or_a_kill_keeps_the_points_that_ended() {
    for signal in [None, Some("INT"), Some("KILL")] {
        let workspace = Workspace::new();
        let mock =
            Mock::generating(|request| if request.number < 2 { good(request) } else { vec![Step::Sleep(600_000)] });
        let budget = if signal.is_none() { "--time-budget 4" } else { "" };
        let client = workspace.start(
            &format!("sweep --base-url {} {SMALL} --max-concurrency 1,2,3 --num-prompts 2 {budget}", mock.url),
            &[],
        );
        wait_for("the second point", || mock.generations().len() > 2);
        signal.iter().for_each(|name| client.signal(name));
        let ran = workspace.finish(client);
        assert_eq!(ran.exit, signal.map_or(Some(0), |name| (name == "INT").then_some(130)));
        assert_eq!(
            (each(ran.ours("/sweep/points"), "load"), ran.ours("/sweep/complete")),
            (json!([1.0]), &json!(false))
        );
        assert_eq!(workspace.files("result.runs").iter().filter(|name| name.ends_with(".json")).count(), 1);
    }
}

#[test]
fn capacity_finds_a_known_limit_and_saves_the_best_passing_probe() {
    for (status, limited_by, high) in [(503, "server", json!(12.0)), (429, "rate_limit", Value::Null)] {
        let workspace = Workspace::new();
        let mock = limited(11, 100, status);
        let ran = run(&workspace, "capacity", &mock, "--vary concurrency --goodput e2el:60000 --num-prompts 24");
        let found = ran.ours("/capacity");
        assert_eq!(
            (ran.exit, &found["bracket"], &found["limited_by"]),
            (Some(0), &json!([11.0, high]), &json!(limited_by))
        );
        assert!(found["confirmed"] == true);
        assert!(found["probes"].as_array().unwrap().len() <= 12);
        assert_eq!((&ran.result["max_concurrency"], ran.outcome()), (&json!(11), (0, 48, 0)));
        assert_eq!(ran.stdout.contains("Capacity: at least 11 streams"), status == 429);
    }
}

#[test]
fn capacity_says_when_no_load_passes_and_stops_hopeless_probes() {
    for vary in ["rate", "concurrency"] {
        let workspace = Workspace::new();
        let mock = limited(1000, 50, 503);
        let ran = run(&workspace, "capacity", &mock, &format!("--vary {vary} --goodput ttft:5 --num-prompts 5000"));
        assert!(ran.exit == Some(1));
        assert!(ran.stdout.contains("No load passes"));
        assert!(mock.generations().len() < 5000);
        assert!(ran.result["completed"].is_null());
        assert!(ran.ours("/capacity/load").is_null());
        assert!(ran.ours("/verdict/status") == "invalid");
        assert_eq!(ran.ours("/capacity/probes/0/stopped_early"), true);
    }
    let broken = Mock::generating(|_| plain(500, "no model"));
    assert_refused(
        &run(&Workspace::new(), "capacity", &broken, "--goodput ttft:5"),
        1,
        "no request succeeded: http_status",
    );
}

#[test]
fn capacity_names_the_ceiling_and_the_client_as_limits() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let ran =
        run(&workspace, "capacity", &mock, "--goodput e2el:60000 --burstiness inf --max-load 30 --num-prompts 20");
    assert_eq!((ran.ours("/capacity/load"), ran.ours("/capacity/limited_by")), (&json!(30.0), &json!("max_load")));
    assert_eq!(workspace.json("result.runs/scout_1.json.scout")["request_rate"], 30.0);

    let line = format!(
        "ulimit -n 100; exec \"$0\" capacity --base-url {} {SMALL} --goodput e2el:60000 --vary concurrency",
        mock.url
    );
    let ran =
        workspace.finish(workspace.spawn(workspace.command("/bin/sh").args(["-c", &line, crate::support::PROGRAM])));
    assert!(ran.ours("/capacity/limited_by") == "client");
    assert!(ran.stdout.contains("The client was the limit"));
}

#[test]
fn a_queue_that_keeps_growing_fails_a_probe_that_is_within_the_slo() {
    let workspace = Workspace::new();
    // It serves 25 a second at the very most.
    let (_sim, url) = workspace.sim("--max-num-seqs 1 --step-ms 20");
    let flags =
        "--goodput ttft:600000 --burstiness inf --request-rate 100 --num-prompts 40 --max-load 100 --tolerance 90%";
    let ran = workspace.run(&format!("capacity --base-url {url} {SMALL} {flags} --time-budget 6"));
    let first = ran.ours("/capacity/probes/0");
    assert_eq!(
        (&first["finding"], &first["attainment"], &first["passed"]),
        (&json!("queue_grew"), &json!(1.0), &json!(false))
    );
}

#[test]
fn wrong_flags_are_refused_and_a_dry_run_says_the_time_with_no_request_sent() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    for (command, flags, words) in [
        ("capacity", "", "needs the SLO"),
        ("capacity", "--goodput ttft:5 --vary concurrency --request-rate 3", "would hold the concurrency down"),
        ("sweep", "--max-concurrency 4", "is what the sweep varies"),
        ("sweep", "--request-rate 4,8 --vary concurrency", "another load than the list"),
        ("sweep", "--request-rate 4,8 --max-load 2", "above --max-load"),
        ("sweep", "--append-result", "is for single runs"),
        ("serve", "--cost-per-hour 3", "needs --sweep-request-rate"),
        ("serve", "--time-budget 3", "are for several runs"),
        ("serve", "--num-runs 2 --max-load 5", "above --max-load"),
    ] {
        assert_refused(&run(&workspace, command, &mock, flags), 2, words);
    }
    let ran = run(&workspace, "sweep", &mock, "--request-rate 1,2 --num-prompts 400 --dry-run");
    assert!(ran.exit == Some(0));
    assert!(ran.stderr.contains("2 points: about 10 min"));
    assert!(mock.generations().is_empty());
    assert!(!workspace.path("result.runs").exists());
}

#[test]
fn a_load_that_was_never_there_is_neither_a_capacity_nor_a_knee() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    workspace
        .write("p.jsonl", (0..30).map(|n| format!("{}\n", json!({"prompt": format!("word {n}")}))).collect::<String>());
    let search = "--vary concurrency --goodput e2el:90000";
    let few = format!("{search} --dataset-name custom --dataset-path p.jsonl --skip-chat-template --no-oversample");
    assert_refused(&run(&workspace, "capacity", &mock, &few), 2, "and the dataset gave 30");
    assert_refused(&run(&workspace, "capacity", &mock, &format!("{search} tpot:1 --output-len 1")), 2, "limits TPOT");
    let ran = run(&workspace, "sweep", &limited(64, 300, 503), "--max-concurrency 2,9,64 --num-prompts 10");
    assert_eq!(
        (each(ran.ours("/sweep/points"), "finding"), ran.ours("/sweep/knee")),
        (json!(["kept_up", "too_short", "too_short"]), &Value::Null)
    );
}

#[test]
fn under_a_ceiling_the_warm_up_keeps_to_the_rate() {
    let times = Arc::new(std::sync::Mutex::new(Vec::new()));
    let seen = times.clone();
    let began = std::time::Instant::now();
    let mock = Mock::generating(move |request| (seen.lock().unwrap().push(began.elapsed()), good(request)).1);
    run(&Workspace::new(), "sweep", &mock, "--sweep-request-rate 4 --max-load 4 --num-prompts 1 --num-warmups 9");
    assert!(times.lock().unwrap()[8].as_secs_f64() >= 2.0);
}

/// It drops the connections of these requests, as a server does that restarts.
fn restarting(requests: std::ops::Range<usize>) -> Mock {
    Mock::generating(move |request| if requests.contains(&request.number) { vec![Step::Close] } else { good(request) })
}

#[test]
fn a_run_that_a_restart_has_failed_is_made_again_and_decides_nothing() {
    let workspace = Workspace::new();
    let flags = "--vary concurrency --max-concurrency 2 --max-load 8 --num-prompts 16 --goodput e2el:60000";
    let ran = run(&workspace, "capacity", &restarting(18..24), flags);
    assert_eq!((ran.ours("/capacity/load"), ran.ours("/capacity/confirmed")), (&json!(8.0), &json!(true)));
    assert_eq!(each(ran.ours("/capacity/probes"), "decides"), json!([true, false, true, true]));

    let ran = run(&workspace, "sweep", &restarting(1..5), "--max-concurrency 1,2 --num-prompts 16");
    assert_eq!((ran.exit, each(ran.ours("/sweep/points"), "error_rate")), (Some(0), json!([0.0, 0.0])));
    assert!(ran.stdout.contains("failed while the server went away, and was made again"));
}
