//! Engines that tokpace launches, and must leave nothing of.

use crate::engine::{Engine, assert_audited, assert_valid, totals};
use crate::servers::{installed, take_turn};
use crate::support::{self, Ran, Workspace};
use serde_json::json;
use std::thread;

const SAVE: &str = "--save-result --result-filename result.json";
const TO_FILE: &str = "--output-json result.json";

#[track_caller]
fn run(workspace: &Workspace, engine: Engine, command: &str, flags: &str) -> Ran {
    let ran = workspace.run(&format!("{command} {} {flags}", engine.launch_flags()));
    assert_eq!(workspace.processes(), []);
    ran
}

#[test]
fn each_is_launched_with_two_adapters_at_once_and_agrees_with_its_own_metrics() {
    let _turn = take_turn();
    for engine in [Engine::Vllm, Engine::VllmRust, Engine::Sglang] {
        let adapters = format!("--lora-modules a={0} b={0} --lora-assignment round-robin", installed("lora"));
        let load = "--num-prompts 6 --input-len 32 --output-len 8 --num-warmups 2";
        let ran = run(&engine.workspace(), engine, "serve", &format!("{load} {adapters} {SAVE} -- --max-lora-rank 8"));
        assert_audited(&ran);
        assert_eq!((totals(&ran), ran.ours("/workload/cache_reset")), ([192, 48], &json!(true)), "{engine:?}");
        assert_eq!(ran.ours("/metrics/by_adapter/b/completed"), 3);
        assert!(ran.ours("/hardware/peak_memory_bytes").as_u64() > Some(538_000_000));
    }
}

#[test]
fn killing_one_of_its_processes_mid_run_gives_an_invalid_result_and_leaves_nothing() {
    let _turn = take_turn();
    let victims = [(Engine::Vllm, "vllm"), (Engine::VllmRust, "VLLM::EngineCor"), (Engine::Sglang, "sglang::schedul")];
    // No time is checked, so they can start together.
    thread::scope(|scope| {
        for (engine, victim) in victims {
            scope.spawn(move || kill_mid_run(engine, victim));
        }
    });
}

fn kill_mid_run(engine: Engine, victim: &str) {
    let workspace = engine.workspace();
    let load = "--num-prompts 400 --max-concurrency 2 --input-len 16 --output-len 4";
    let client = workspace.start(&format!("serve {} {load} {SAVE}", engine.launch_flags()), &[]);
    workspace.wait_for_reply();
    support::signal(workspace.processes().iter().find(|(_, name)| name == victim).unwrap().0, "KILL");
    let ran = workspace.finish(client);
    assert_eq!((ran.exit, ran.ours("/verdict/status"), workspace.processes()), (Some(1), &json!("invalid"), vec![]));
    assert!(ran.codes().contains(&"engine_died"), "{engine:?}");
}

#[test]
fn throughput_has_the_totals_of_vllms_own_benchmark() {
    let _turn = take_turn();
    let load = format!("--dataset ShareGPT.json --num-prompts 6 --seed 3 {TO_FILE}");
    let measure = |way: &str| run(&Engine::Vllm.workspace(), Engine::Vllm, "throughput", &format!("{load} {way}"));
    let (http, own) = thread::scope(|scope| {
        let own = scope.spawn(|| measure("--in-process"));
        (measure(""), own.join().unwrap())
    });
    [&http, &own].into_iter().for_each(assert_valid);
    assert_eq!([http.ours("/method"), own.ours("/method")], ["http", "in_process"]);
    assert_eq!((totals(&http), &http.result["total_num_tokens"]), (totals(&own), &own.result["total_num_tokens"]));
}

#[test]
fn in_process_runs_latency_and_says_that_sonnet_is_gone() {
    let _turn = take_turn();
    let workspace = Engine::Vllm.workspace();
    let load = "--batch-size 2 --output-len 8 --num-iters 3 --num-iters-warmup 1";
    let latency = run(&workspace, Engine::Vllm, "latency", &format!("--in-process {load} {TO_FILE}"));
    assert_valid(&latency);
    assert_eq!(latency.result["latencies"].as_array().unwrap().len(), 3);

    workspace.write("sonnet.txt", "Shall I compare thee to a summer's day?\n".repeat(100));
    let sonnet =
        run(&workspace, Engine::Vllm, "throughput", "--in-process --dataset-name sonnet --dataset-path sonnet.txt");
    assert_eq!(sonnet.exit, Some(2));
    assert!(sonnet.stderr.contains("has no --dataset-name sonnet"));
}
