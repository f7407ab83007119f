//! `sweep`, `capacity` and `compare` on llama.cpp, with one slot and with four.

use crate::servers::{installed, take_turn};
use crate::support::Workspace;

const SMALL: &str = "--input-len 16 --output-len 8 --result-filename result.json";

fn engine(slots: u32) -> String {
    let (server, model) = (installed("llama/bin/llama-server"), installed("smol.gguf"));
    format!("exec {server} -m {model} --port {{port}} -t 1 -c 2048 --metrics --offline -np {slots}")
}

#[test]
fn one_slot_has_its_knee_at_one_request() {
    let (_turn, workspace) = (take_turn(), Workspace::new());
    let line = format!("sweep {SMALL} --max-concurrency 1,8 --num-prompts 16 --num-warmups 1 --seed 1");
    let ran = workspace.finish(workspace.start(&line, &["--launch", &engine(1)]));
    assert_eq!((ran.exit, ran.ours("/sweep/knee").as_f64(), workspace.processes()), (Some(0), Some(1.0), vec![]));
    assert_eq!(workspace.json("result.runs/result_concurrency_8.json")["tokpace"]["metrics"]["cached_tokens"], 0);
}

#[test]
fn a_stopped_probe_leaves_nothing_in_the_server_for_the_next() {
    let (_turn, workspace) = (take_turn(), Workspace::new());
    let line = format!("capacity {SMALL} --vary concurrency --goodput ttft:0.01");
    let ran = workspace.finish(workspace.start(&line, &["--launch", &engine(4)]));
    assert!(ran.exit == Some(1) && ran.stdout.contains("No load passes") && !ran.stderr.contains("still be busy"));
    let last = workspace.json("result.runs/result_concurrency_1_run_3.json");
    assert!(!last["tokpace"]["verdict"].to_string().contains("other_traffic") && workspace.processes().is_empty());
}

#[test]
fn four_slots_make_each_stream_slower_than_one_does() {
    let (_turn, workspace) = (take_turn(), Workspace::new());
    let line = format!("compare {SMALL} --max-concurrency 4 --num-prompts 4 --rounds 2 --metric mean_tpot_ms");
    let ran = workspace.finish(workspace.start(&line, &[&engine(1), &engine(4)]));
    let row = ran.ours("/comparison/tests/0/figures/0");
    assert!(ran.exit == Some(0) && row["change"].as_f64() > Some(0.0) && row["interval"].is_array());
    assert_eq!(workspace.processes(), []);
}
