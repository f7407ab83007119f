//! Launching and stopping llama.cpp.

use crate::servers::{installed, take_turn};
use crate::support::{Ran, Workspace, signal, wait_for};
use serde_json::json;

const SERVE: &str =
    "serve --input-len 32 --output-len 8 --max-concurrency 2 --save-result --result-filename result.json";

fn workspace() -> Workspace {
    Workspace::new().with("PATH", &installed("llama/bin"))
}

fn engine() -> String {
    format!("--engine llama.cpp --model {} -t 1 --offline", installed("smol.gguf"))
}

#[track_caller]
fn run(workspace: &Workspace, line: &str) -> Ran {
    let ran = workspace.run(&format!("{line} {}", engine()));
    assert_eq!((ran.exit, ran.lasting_codes(), workspace.processes()), (Some(0), vec![], vec![]));
    assert_eq!(ran.ours("/server_metrics/generated_tokens"), ran.ours("/metrics/output_tokens/total"));
    ran
}

#[test]
fn each_command_launches_it_and_leaves_nothing() {
    let _turn = take_turn();
    let workspace = workspace();
    let serve = run(&workspace, &format!("{SERVE} --num-prompts 4"));
    assert_eq!([&serve.result["total_input_tokens"], &serve.result["total_output_tokens"]], [128, 32]);
    // The model's file is 145 MB.
    assert!(serve.ours("/hardware/peak_memory_bytes").as_u64() > Some(140_000_000));

    let flags = "--output-len 8 --output-json result.json";
    let latency =
        run(&workspace, &format!("latency {flags} --batch-size 6 --num-iters 2 --num-iters-warmup 1 --seed 1"));
    assert_eq!(
        (latency.result["latencies"].as_array().unwrap().len(), latency.ours("/metrics/cached_tokens")),
        (2, &json!(0))
    );
    assert!(latency.ours("/engine/command").as_str().unwrap().contains("--parallel 6"));

    let lora =
        format!("--enable-lora --lora-path {} --max-loras 3 --lora-assignment round-robin", installed("lora-a.gguf"));
    let throughput = run(&workspace, &format!("throughput {flags} --input-len 16 --num-prompts 6 {lora}"));
    assert_eq!(
        [&throughput.result["total_num_tokens"], throughput.ours("/metrics/by_adapter/lora-3/completed")],
        [144, 2]
    );
}

#[test]
fn its_death_at_the_start_or_mid_run_is_told_with_its_log() {
    let _turn = take_turn();
    let workspace = workspace();
    let ran = workspace.run(&format!("{SERVE} {} --no-such-flag", engine()));
    assert!(ran.exit == Some(1));
    assert!(ran.stderr.contains("  | error: invalid argument: --no-such-flag"));

    let client = workspace.start(&format!("{SERVE} {}", engine()), &[]);
    workspace.wait_for_reply();
    signal(workspace.processes().iter().find(|(_, name)| name == "llama-server").unwrap().0, "KILL");
    let ran = workspace.finish(client);
    assert_eq!((ran.exit, ran.codes()[0], workspace.processes()), (Some(1), "engine_died", vec![]));
}

#[test]
fn nothing_is_left_when_our_whole_group_is_killed() {
    let _turn = take_turn();
    let workspace = workspace();
    let client = workspace.start(&format!("{SERVE} {}", engine()), &[]);
    workspace.wait_for_reply();
    assert_eq!(workspace.processes().len(), 3);
    signal(format!("-{}", client.0.id()), "KILL");
    wait_for("the guardian to finish", || workspace.processes().is_empty());
}

#[test]
fn its_defaults_fit_long_inputs_to_embed_and_what_it_miscounts_is_refused() {
    let _turn = take_turn();
    let workspace = workspace();
    let ran = workspace.run(&format!(
        "{SERVE} {} --backend openai-embeddings --num-prompts 1 --input-len 600 --pooling mean",
        engine()
    ));
    assert_eq!(
        (ran.outcome(), ran.lasting_codes(), &ran.result["total_input_tokens"]),
        ((0, 1, 0), vec![], &json!(600))
    );
    let ran = workspace.run(&format!("latency --n 2 {}", engine()));
    assert!(ran.exit == Some(2));
    assert!(ran.stderr.contains("--n cannot be measured on llama.cpp"));
}

#[test]
fn a_killed_sweep_goes_on_only_with_an_engine_of_the_same_size() {
    let _turn = take_turn();
    let workspace = workspace();
    let load = "--input-len 32 --output-len 16 --num-prompts 8 --result-filename result.json --resume";
    let line = |streams: &str| format!("sweep --max-concurrency {streams} {load} {}", engine());
    let process = workspace.start(&line("1,2"), &[]);
    wait_for("the second point", || workspace.read("stderr").contains("[2] "));
    signal(process.0.id(), "KILL");
    workspace.finish(process);
    wait_for("the engine's end", || workspace.processes().is_empty());

    let resumed = workspace.run(&line("1,2"));
    assert_eq!(resumed.exit, Some(0));
    assert!(resumed.stderr.contains("[1] result_concurrency_1 is finished already"));
    let wider = workspace.run(&line("1,2,4"));
    assert_eq!(wider.exit, Some(0));
    assert!(wider.stderr.contains("the earlier runs had another size of engine"));
    assert!(workspace.read("result.runs/result_concurrency_1.json").contains("--parallel 4"));
    assert_eq!(workspace.processes(), []);
}
