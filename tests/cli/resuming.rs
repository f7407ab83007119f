//! Studies that go on after a kill, and their dry runs.

use crate::mock::*;
use crate::studies::limited;
use crate::support::{Workspace, signal, wait_for};
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const SMALL: &str = "--input-len 16 --output-len 2 --num-prompts 4";

/// Its request of this number never ends.
fn hanging_at(number: usize) -> Mock {
    Mock::generating(move |request| match request.number == number {
        true => vec![write(STREAM_HEAD), Step::Forever(token(), 20)],
        false => good(request),
    })
}

fn kill_when_it_hangs(workspace: &Workspace, line: &str, server: &Mock, number: usize) {
    let process = workspace.start(line, &[]);
    wait_for("the request that hangs", || server.generations().len() > number);
    signal(process.0.id(), "KILL");
    workspace.finish(process);
}

#[test]
fn a_sweep_goes_on_in_its_own_files_with_no_name_given() {
    let workspace = Workspace::new();
    let server = hanging_at(8);
    let line = format!("sweep --base-url {} {SMALL} --request-rate 100,200,400 --result-dir out", server.url);
    kill_when_it_hangs(&workspace, &line, &server, 8);
    let [.., json, runs] = &workspace.files("out")[..] else { panic!("nothing was saved") };
    let first = workspace.read(&format!("out/{runs}/sweep_qps_100.json"));

    let resumed = workspace.run(&format!("{line} --resume"));
    assert_eq!(resumed.exit, Some(0));
    assert_eq!(resumed.stderr.matches("is finished already").count(), 2);
    assert_eq!(workspace.read(&format!("out/{runs}/sweep_qps_100.json")), first);
    let sweep = &workspace.json(&format!("out/{json}"))["tokpace"]["sweep"];
    assert_eq!(sweep["complete"], true);
    assert_eq!(sweep["points"].as_array().unwrap().len(), 3);
    assert_eq!(workspace.files(&format!("out/{runs}.earlier-1")), ["sweep_qps_400.records.jsonl.partial"]);

    let other = workspace.run(&format!("{line} --resume --output-len 3"));
    assert!(other.stderr.contains("there is no unfinished study with these flags to resume"));
    assert!(!other.stderr.contains("is finished already"));
}

#[test]
fn half_a_round_is_measured_again() {
    let workspace = Workspace::new();
    let server = hanging_at(12);
    let line =
        format!("compare {0} {0} {SMALL} --max-concurrency 1 --rounds 2 --result-filename result.json", server.url);
    kill_when_it_hangs(&workspace, &line, &server, 12);
    let resumed = workspace.run(&format!("{line} --resume"));
    assert_eq!(resumed.stderr.matches("is finished already").count(), 2);
    assert_eq!(server.generations().len(), 13 + 8);
    assert_eq!(resumed.ours("/comparison/tests/0/runs"), &json!([["A_run_1", "A_run_2"], ["B_run_1", "B_run_2"]]));
}

#[test]
fn runs_of_another_model_are_never_mixed_in() {
    let workspace = Workspace::new();
    let has_changed = Arc::new(AtomicBool::new(false));
    let is_new = has_changed.clone();
    let server = Mock::new(move |request| {
        let model = if is_new.load(SeqCst) { "new" } else { "old" };
        request.path.ends_with("/models").then(|| plain(200, json!({"data": [{"id": model}]})))
    });
    let line = format!("serve --base-url {} {SMALL} --save-result --result-filename result.json --resume", server.url);
    assert_eq!(workspace.run(&format!("{line} --num-runs 2")).exit, Some(0));
    has_changed.store(true, SeqCst);
    let refused = workspace.run(&format!("{line} --num-runs 3"));
    assert_eq!(refused.exit, Some(1));
    assert!(refused.stderr.contains("the server has changed: model old → new"));
    assert_eq!(refused.ours("/repeats/runs").as_array().unwrap().len(), 2);

    let anew = workspace.run(&format!("{line} --num-runs 3"));
    assert_eq!(anew.exit, Some(0));
    assert_eq!(workspace.json("result.runs/result_run_1.json")["model_id"], "new");
    assert_eq!(workspace.json("result.runs.earlier-1/result_run_1.json")["model_id"], "old");
}

#[test]
fn a_dry_run_shows_the_commands_that_the_study_then_runs() {
    let workspace = Workspace::new();
    let server = Mock::healthy();
    let line =
        format!("sweep --base-url {} {SMALL} --max-concurrency 1,2 --seed 3 --result-filename s.json", server.url);
    let planned = workspace.run(&format!("{line} --dry-run")).stdout;
    assert!(server.requests().is_empty());
    workspace.run(&line);
    let made = ["s_concurrency_1.json", "s_concurrency_2.json"].map(|name| {
        let result = workspace.json(&format!("s.runs/{name}"));
        format!("{name}\n  repeat: {}\n", result["tokpace"]["command"].as_str().unwrap())
    });
    assert_eq!(planned, made.concat());
}

#[test]
fn a_study_that_has_its_answer_is_measured_anew_and_another_keeps_to_its_own_files() {
    let workspace = Workspace::new();
    let [a, b, c] = [(); 3].map(|()| Mock::healthy());
    let compare = |other: &Mock| {
        workspace.run(&format!("compare {} {} {SMALL} --rounds 2 --result-dir out --resume", a.url, other.url))
    };
    for other in [&b, &b, &c] {
        assert!(!compare(other).stderr.contains("is finished already"));
    }
    assert_eq!(b.generations().len(), 16);
    let files = workspace.files("out");
    assert_eq!(files.iter().filter(|name| name.ends_with(".json")).count(), 3);
    assert!(files.iter().all(|name| !name.contains("earlier")), "{files:?}");
}

#[test]
fn kept_probes_need_none_of_a_short_budget() {
    let workspace = Workspace::new();
    let server = limited(50, 1, 503);
    let line = format!(
        "capacity --base-url {} --input-len 16 --output-len 2 --goodput e2el:1e6 --request-rate 8 --burstiness inf \
         --max-load 9 --result-filename result.json",
        server.url
    );
    let process = workspace.start(&line, &[]);
    wait_for("the second probe", || workspace.read("stderr").contains("[2] "));
    signal(process.0.id(), "KILL");
    workspace.finish(process);
    let resumed = workspace.run(&format!("{line} --resume --time-budget 2"));
    assert!(resumed.stderr.contains("[1] result_qps_8_run_1 is finished already"), "{}", resumed.stderr);
}
