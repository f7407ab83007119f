//! The studies on llama.cpp, with few slots.

use crate::servers::{installed, take_turn};
use crate::support::Workspace;

const SMALL: &str = "--input-len 16 --output-len 8 --result-filename result.json";

fn engine(slots: u32) -> String {
    let server = installed("llama/bin/llama-server");
    let model = installed("smol.gguf");
    format!("exec {server} -m {model} --port {{port}} -t 1 -c 2048 --metrics --offline -np {slots}")
}

#[test]
fn one_slot_has_its_knee_at_one_request() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let line = format!("sweep {SMALL} --max-concurrency 1,8 --sweep-num-prompts-factor 5 --num-warmups 1 --seed 1");
    let ran = workspace.finish(workspace.start(&line, &["--launch", &engine(1)]));
    assert_eq!((ran.exit, ran.ours("/sweep/knee").as_f64(), workspace.processes()), (Some(0), Some(1.0), vec![]));
    assert_eq!(workspace.json("result.runs/result_concurrency_8.json")["tokpace"]["metrics"]["cached_tokens"], 0);
}

#[test]
fn a_stopped_probe_leaves_nothing_in_the_server_for_the_next() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let line = format!("capacity {SMALL} --vary concurrency --goodput ttft:0.01");
    let ran = workspace.finish(workspace.start(&line, &["--launch", &engine(4)]));
    assert!(ran.exit == Some(1));
    assert!(ran.stdout.contains("No load passes"));
    assert!(!ran.stderr.contains("still be busy"));
    let last = workspace.json("result.runs/result_concurrency_1_run_3.json");
    assert!(!last["tokpace"]["verdict"].to_string().contains("other_traffic"));
    assert!(workspace.processes().is_empty());
}

#[test]
fn four_slots_make_each_stream_slower_than_one_does() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let line = format!("compare {SMALL} --max-concurrency 4 --num-prompts 4 --rounds 2 --metric mean_tpot_ms");
    let ran = workspace.finish(workspace.start(&line, &[&engine(1), &engine(4)]));
    let row = ran.ours("/comparison/tests/0/figures/0");
    assert!(ran.exit == Some(0));
    assert!(row["change"].as_f64() > Some(0.0));
    assert!(row["interval"].is_array());
    assert_eq!(workspace.processes(), []);
}

#[test]
fn prompts_that_are_meant_to_share_a_cache_get_a_new_engine_for_each_run() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    workspace.write("prompts.txt", ["cat", "dog"].map(|word| format!("{}{word}\n", "the ".repeat(40))).concat());
    let line = "serve --dataset-name custom --dataset-path prompts.txt --skip-chat-template --num-prompts 2 \
                --output-len 2 --max-concurrency 1 --num-runs 3 --save-result --result-filename result.json";
    let ran = workspace.finish(workspace.start(line, &["--launch", &engine(1)]));
    assert_eq!((ran.exit, ran.stderr.matches("Starting: ").count(), workspace.processes()), (Some(0), 3, vec![]));
    let cached = [1, 2, 3].map(|number| {
        workspace.json(&format!("result.runs/result_run_{number}.json"))["tokpace"]["metrics"]["cached_tokens"].take()
    });
    assert_eq!(cached, [40; 3]);
}

#[test]
fn one_slot_is_named_as_the_limit_and_a_fit_finds_two() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let line = format!("serve {SMALL} --save-result --max-concurrency 4 --num-prompts 8 --output-len 32");
    let ran = workspace.finish(workspace.start(&line, &["--launch", &engine(1)]));
    assert_eq!(ran.ours("/diagnosis/limit"), "slots");
    assert!(ran.stdout.contains("--parallel"));
    let line = "fit --time-budget 20s --result-filename result.json";
    let fitted = workspace.finish(workspace.start(line, &["--launch", &engine(2)]));
    assert_eq!(fitted.ours("/fit/model/slots"), 2);
}

#[test]
fn tuning_records_the_engines_own_reason_for_a_setting_that_cannot_start() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let line = format!("tune {SMALL} --max-concurrency 2 --num-prompts 4 --try cache-type-k=f16,none --rounds 2");
    let ran = workspace.finish(workspace.start(&line, &["--launch", &engine(2)]));
    let trials = ran.ours("/tune/trials").as_array().unwrap();
    let failed = trials.iter().find(|trial| trial["outcome"] == "no_start").unwrap();
    assert!(failed["cause"].as_str().unwrap().contains("cache type"), "{failed}");
    assert_eq!((ran.exit, trials.len(), workspace.processes()), (Some(0), 3, vec![]));
}
