//! `compare`, on results whose figures are chosen, and live.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::studies::SMALL;
use crate::support::history::{by_method, latency, throughput};
use crate::support::{Ran, Workspace};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

fn figure(ran: &Ran, name: &str) -> Value {
    let all = ran.json()["tokpace"]["comparison"]["tests"][0]["figures"].take();
    all.as_array().unwrap().iter().find(|row| row["figure"] == name).unwrap().clone()
}

fn write_runs(workspace: &Workspace, folder: &str, seconds: &[f64]) {
    for (number, &seconds) in seconds.iter().enumerate() {
        workspace.write(&format!("{folder}/latency_run_{number}.json"), latency(seconds).to_string());
    }
}

#[test]
fn folders_of_repeats_get_welchs_interval_and_only_a_sure_loss_fails() {
    let workspace = Workspace::new().with("GITHUB_STEP_SUMMARY", "summary.md");
    write_runs(&workspace, "a", &[0.99, 1.0, 1.01]);
    write_runs(&workspace, "slow", &[1.089, 1.1, 1.111]);
    write_runs(&workspace, "noisy", &[0.8, 1.1, 1.5]);
    let compare =
        |sides: &str| workspace.run(&format!("compare {sides} --json --metric mean_latency_ms --fail-over 5%"));
    let slow = compare("a slow");
    let row = figure(&slow, "mean_latency_ms");
    // Student's t has 2% above 2.9985 at 4 degrees of freedom, and the logarithms' deviation is 0.01.
    let low = 1.1 * (-2.9985 * 0.01 * (2.0f64 / 3.0).sqrt()).exp() - 1.0;
    assert!(slow.exit == Some(3));
    assert!(row["outcome"] == "worse");
    assert!((row["interval"][0].as_f64().unwrap() - low).abs() < 1e-4);
    for (sides, exit, outcome) in
        [("slow a", 0, "better"), ("a noisy", 1, "not_distinguishable"), ("a a", 0, "not_distinguishable")]
    {
        let ran = compare(sides);
        assert_eq!((ran.exit, &figure(&ran, "mean_latency_ms")["outcome"]), (Some(exit), &json!(outcome)));
    }
    assert!(workspace.read("summary.md").contains("the gate needs more runs"));
    // The loss of 10% may be one of 11%, and is none of 13%.
    assert_eq!(
        [11, 13].map(|limit| workspace.run(&format!("compare a slow --fail-over {limit}%")).exit),
        [Some(1), Some(0)]
    );
    insta::assert_snapshot!(workspace.run("serve --compare a slow --result-filename out.json").stdout);
    assert!(workspace.read("out.html").contains("B is worse than A"));
}

#[test]
fn one_run_a_side_is_judged_by_its_interval_and_an_assumed_noise_and_a_copy_is_no_further_run() {
    let workspace = Workspace::new();
    write_runs(&workspace, "a", &[1.0, 1.0, 1.0]);
    write_runs(&workspace, "b", &[1.3]);
    let ran = workspace.run("compare a b --json --fail-over 5%");
    assert_eq!((ran.exit, &figure(&ran, "mean_latency_ms")["outcome"]), (Some(3), &json!("worse")));
    assert!(ran.stdout.contains("A: 1 run, B: 1 run"));
    workspace.write("short.json", by_method(latency(1.3), 2).to_string());
    let ran = workspace.run("compare a short.json --json --fail-over 5%");
    assert_eq!((ran.exit, &figure(&ran, "mean_latency_ms")["outcome"]), (Some(1), &json!("not_judged")));
    for (name, seconds, batch_size) in [("one", 1.0, 4), ("near", 1.04, 4), ("far", 1.3, 16)] {
        let mut result = latency(seconds);
        let ends = [seconds * 999.0, seconds * 1001.0];
        let verdict = json!({"status": "valid"});
        let settings = json!({"batch_size": batch_size});
        result["tokpace"] = json!({"format_version": 1, "verdict": verdict, "settings": settings, "intervals": {"mean_latency_ms": ends}});
        workspace.write(&format!("{name}.json"), result.to_string());
    }
    for (other, outcome) in
        [("near.json", "not_distinguishable"), ("near.json --run-noise 0.5%", "worse"), ("far.json", "worse")]
    {
        let ran = workspace.run(&format!("compare one.json {other} --json"));
        assert_eq!(
            [figure(&ran, "mean_latency_ms"), figure(&ran, "p99_latency_ms")].map(|row| row["outcome"].clone()),
            [outcome, "not_judged"]
        );
        assert_eq!(ran.stdout.contains("Differs: batch_size 4 → 16"), other == "far.json");
    }
}

#[test]
fn tests_are_matched_by_name_and_invalid_runs_are_refused() {
    let workspace = Workspace::new();
    for (name, result) in [
        ("a/latency_tp_1", latency(1.0)),
        ("a/latency_tp_4", latency(0.5)),
        ("a/throughput", throughput(9.0)),
        ("b/latency_tp_1", latency(1.0)),
        ("b/latency_tp_8", latency(0.2)),
        ("b/throughput", throughput(0.0)),
    ] {
        workspace.write(&format!("{name}.json"), result.to_string());
    }
    let ran = workspace.run("compare a b");
    assert!(ran.exit == Some(1));
    assert!(ran.stdout.contains("Only B has: latency_tp_8"));
    assert!(ran.stdout.contains("B's throughput is invalid"));
    assert_eq!(ran.stdout.matches("B against A").count(), 1);
    for (line, exit, words) in [
        ("a/throughput.json b/throughput.json", 1, "no_tokens"),
        ("a/throughput.json b/latency_tp_1.json", 2, "measure different things"),
        ("a absent", 2, "B, absent, is no file"),
        ("a http://127.0.0.1:1", 2, "one side is a server"),
        ("a a --num-prompts 3", 2, "is for measuring"),
        ("a a --metric mean_latency", 2, "did you mean mean_latency_ms?"),
        ("a a/throughput.json --result-filename a/throughput.json", 2, "would replace"),
    ] {
        assert_refused(&workspace.run(&format!("compare {line}")), exit, words);
    }
}

#[test]
fn two_servers_take_turns_to_go_first_on_the_same_fresh_prompts() {
    let workspace = Workspace::new();
    let order = Arc::new(Mutex::new(String::new()));
    let [a, b] = [('A', 20), ('B', 400)].map(|(side, wait_ms)| {
        let order = order.clone();
        Mock::generating(move |request| {
            order.lock().unwrap().push(side);
            [vec![Step::Sleep(wait_ms)], good(request)].concat()
        })
    });
    let flags = format!("{SMALL} --num-prompts 1 --metric mean_ttft_ms --fail-over 5% --json");
    let ran = workspace.run(&format!("compare {} {} {flags}", a.url, b.url));
    assert_eq!((ran.exit, order.lock().unwrap().clone(), &ran.result), (Some(3), "ABBA".repeat(5), &ran.json()));
    assert!(a.prompts() == b.prompts());
    assert!(HashSet::<String>::from_iter(a.prompts()).len() == 10);

    workspace.run(&format!("compare {0} {0} {flags} --rounds 2 --seed 1", a.url));
    assert_eq!(HashSet::<String>::from_iter(a.prompts()).len(), 14);
    let broken = Mock::generating(|request| if request.number < 2 { good(request) } else { plain(500, "oops") });
    let ran = workspace.run(&format!("compare {} {} {flags}", a.url, broken.url));
    assert!(ran.exit == Some(1));
    assert!(ran.stderr.contains("round 3 of B is invalid"));
    assert!(ran.ours("/comparison/complete") == false);
}

#[test]
fn launched_engines_are_never_up_together_and_show_no_secret() {
    let workspace = Workspace::new().with_scripts();
    let commands =
        ["2", "9"].map(|step| format!("MY_TOKEN=hunter22 exec \"$TOKPACE\" sim --port {{port}} --step-ms {step}"));
    let ran = workspace
        .finish(workspace.start(&format!("compare {SMALL} --num-prompts 2 --rounds 2"), &[&commands[0], &commands[1]]));
    assert_eq!((ran.exit, ran.stderr.matches("Starting: ").count(), workspace.processes()), (Some(0), 4, vec![]));
    assert!(ran.stdout.contains("--step-ms 9"));
    assert!(ran.stdout.contains("Simulated figures"));
    assert!(
        [ran.stdout, ran.stderr, ran.result.to_string(), workspace.read("result.html")]
            .iter()
            .all(|text| !text.contains("hunter"))
    );
}

fn served(throughput: f64, ttft_ms: f64) -> Value {
    json!({"request_throughput": throughput, "output_throughput": throughput, "mean_ttft_ms": ttft_ms, "completed": 100})
}

#[test]
fn two_capacities_are_judged_by_their_brackets_and_not_by_their_latencies() {
    let workspace = Workspace::new();
    for (name, load) in [("small", 6.0), ("large", 8.0)] {
        let mut result = served(load, load * 10.0);
        let found = json!({"vary": "concurrency", "load": load, "bracket": [load, load + 1.0]});
        result["tokpace"] = json!({"format_version": 1, "verdict": {"status": "valid"}, "capacity": found});
        workspace.write(&format!("{name}.json"), result.to_string());
    }
    for (a, b, exit, outcome) in
        [("small", "large", 0, "better"), ("large", "small", 3, "worse"), ("small", "small", 1, "not_distinguishable")]
    {
        let ran = workspace.run(&format!("compare {a}.json {b}.json --json --fail-over 5%"));
        assert_eq!((ran.exit, &figure(&ran, "capacity")["outcome"]), (Some(exit), &json!(outcome)));
    }
}

#[test]
fn what_b_lacks_is_said_and_numbered_tests_are_not_taken_for_repeats() {
    let workspace = Workspace::new();
    for (side, speed) in [("a", 1.0), ("slow", 0.7)] {
        for number in [1, 2, 4] {
            workspace.write(&format!("{side}/tp_{number}.json"), served(speed * f64::from(number), 5.0).to_string());
        }
    }
    let ran = workspace.run("compare a slow --fail-over 5%");
    assert!(ran.exit == Some(3));
    assert!(ran.stdout.matches("B against A").count() == 3);
    assert!(ran.stdout.contains("--run-noise"));
    for number in 1..=3 {
        let mut result = served(f64::from(100 + number), 5.0);
        workspace.write(&format!("whole/out_{number}.json"), result.to_string());
        result["mean_ttft_ms"].take();
        workspace.write(&format!("part/out_{number}.json"), result.to_string());
    }
    assert_eq!(workspace.run("compare part whole --strict").exit, Some(0));
    let ran = workspace.run("compare whole part --strict");
    assert!(ran.exit == Some(1));
    assert!(ran.stdout.contains("lacks them: mean_ttft_ms"));
    assert!(ran.stdout.contains("Taken as repeats"));
}

#[test]
fn a_figure_is_judged_in_its_own_direction_or_refused() {
    let workspace = Workspace::new();
    for (name, rate) in [("a", 80.0), ("b", 40.0)] {
        let result = json!({
            "request_throughput": 1.0, "completed": 9, "total_output_tokens": 90, "spec_decode_acceptance_rate": rate,
        });
        workspace.write(&format!("{name}.json"), result.to_string());
    }
    let compare = |words: &str| workspace.run(&format!("compare {words} --fail-over 5%"));
    let exits = ["a.json b.json", "b.json a.json"]
        .map(|sides| compare(&format!("{sides} --metric spec_decode_acceptance_rate")).exit);
    assert_eq!(exits, [Some(3), Some(0)]);
    assert_refused(&compare("a.json b.json --metric total_output_tokens"), 2, "neither more nor less");
    assert_refused(&compare("a.json b.json --time-budget 1m"), 2, "--time-budget is for measuring");
    let live = "serve --compare http://127.0.0.1:0 http://127.0.0.1:0 --dry-run --max-concurrency 9";
    assert!(workspace.run(&format!("{live} --num-runs 3")).stderr.contains("3 rounds of A and B"));
    assert_refused(&workspace.run(&format!("{live} --max-load 8")), 2, "above --max-load");
}

#[test]
fn a_suites_tests_are_never_taken_for_repeats_or_renamed_in_a_history() {
    let workspace = Workspace::new();
    let names = ["multi_round_1", "multi_round_2", "a-20260101-120000"];
    let tests = names.map(|name| format!("[[test]]\nname = '{name}'\n")).concat();
    crate::suites::suite(&workspace, &format!("{}{tests}", crate::suites::SMALL), "");
    let compared = workspace.run("compare results results --json").json();
    assert_eq!(compared["tokpace"]["comparison"]["tests"].as_array().unwrap().len(), 3);
    workspace.run("history add results --commit c --date 2026-01-01");
    assert!(workspace.run("history show").stdout.contains(names[2]));
}

#[test]
fn the_verdict_names_the_figure_that_decided_it() {
    let workspace = Workspace::new();
    write_runs(&workspace, "a", &[0.99, 1.0, 1.01]);
    for (number, seconds) in [0.99, 1.0, 1.01].into_iter().enumerate() {
        let mut result = latency(seconds);
        result["percentiles"]["50"] = json!(seconds / 2.0);
        workspace.write(&format!("b/latency_run_{number}.json"), result.to_string());
    }
    let said = workspace.run("compare a b").stdout;
    assert!(said.contains("B is better than A: median_latency_ms -50.0%, better; mean_latency_ms "), "{said}");
}

#[test]
fn results_of_two_methods_are_not_judged_against_each_other() {
    let workspace = Workspace::new();
    for (name, seconds, version) in [("old", 1.0, 1), ("new", 1.2, 2), ("slow", 1.2, 1)] {
        let mut result = by_method(latency(seconds), version);
        result["tokpace"]["intervals"] = json!({"mean_latency_ms": [seconds * 999.0, seconds * 1001.0]});
        workspace.write(&format!("{name}.json"), result.to_string());
    }
    let ran = workspace.run("compare old.json new.json --fail-over 5%");
    assert_eq!(ran.exit, Some(1));
    assert!(ran.stdout.contains("Differs: method_version 1 → 2"));
    assert_eq!(workspace.run("compare old.json slow.json --fail-over 5%").exit, Some(3));
}
