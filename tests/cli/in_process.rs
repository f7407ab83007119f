//! `--in-process`, with a stand-in for the `vllm` program.

use crate::hub::{Hub, SHAREGPT_NAME, SHAREGPT_ON_HUGGINGFACE};
use crate::support::{Ran, Workspace, wait_for};
use serde_json::json;

const THROUGHPUT: &str = r#"{"elapsed_time": 2.0, "num_requests": 4, "total_num_tokens": 152}"#;
const RANDOM: &str = "throughput --num-prompts 4 --input-len 30 --output-len 8";

/// The script notes its arguments, has them in variables, and leaves a worker behind.
fn with_vllm(workspace: Workspace, then: &str) -> Workspace {
    let workspace = workspace.with_scripts();
    let opening = r#"echo "$@" >>arguments; all=$*; setsid sleep 1000 &
        while [ $# -gt 0 ]; do case $1 in --output-json) out=$2 ;; --dataset-path) data=$2 ;; esac; shift; done"#;
    workspace.script("vllm", &format!("{opening}\n{then}"));
    workspace
}

fn writing(result: &str) -> String {
    format!("echo '{result}' >\"$out\"")
}

fn run(workspace: &Workspace, line: &str) -> Ran {
    let ran = workspace.run(&format!("{line} --model M --in-process --output-json result.json"));
    assert_eq!(workspace.processes(), []);
    ran
}

#[test]
fn its_result_is_read_marked_and_shown_with_vllms_lines() {
    let printing = "printf 'Total num prompt tokens:  120\\nTotal num output tokens:  32\\n'";
    let workspace = with_vllm(Workspace::new(), &format!("{printing}; {}", writing(THROUGHPUT)));
    let ran = run(&workspace, &format!("{RANDOM} --async-engine --disable-detokenize --seed 2 -tp 2 --stop-timeout 9"));
    assert_eq!(
        (ran.exit, ran.ours("/method"), &ran.result["tokens_per_second"]),
        (Some(0), &json!("in_process"), &json!(76.0))
    );
    assert!(ran.stdout.starts_with("Throughput: 2.00 requests/s, 76.00 total tokens/s, 16.00 output tokens/s\n"));
    let arguments = workspace.read("arguments");
    for part in [
        "bench throughput ",
        " --async-engine --disable-detokenize ",
        " --seed 2 ",
        " --input-len 30 ",
        " --random-input-len 30 ",
        " -tp 2\n",
    ] {
        assert!(arguments.contains(part), "{part} is not in {arguments}");
    }
    assert!(!arguments.contains("timeout"));
    assert!(!workspace.path("result.records.jsonl.partial").exists());

    let workspace = with_vllm(workspace, &format!("{}; sleep 1000", writing(r#"{"latencies": [1.0, 3.0]}"#)));
    let ran = run(&workspace, "latency --num-iters 2 --stop-timeout 0.1");
    assert_eq!(
        (ran.exit, &ran.result["avg_latency"], &ran.result["percentiles"]["25"]),
        (Some(0), &json!(2.0), &json!(1.5))
    );
}

#[test]
fn an_older_version_is_started_again_without_the_flags_that_it_lacks() {
    let older = r#"case $all in *--random-*) echo "vllm: error: unrecognized arguments: --random-input-len 30 \
        --random-output-len 8 --random-prefix-len 0"; exit 2 ;; esac"#;
    let workspace = with_vllm(Workspace::new(), &format!("{older}\n{}", writing(THROUGHPUT)));
    assert_eq!((run(&workspace, RANDOM).exit, workspace.read("arguments").lines().count()), (Some(0), 2));
}

#[test]
fn a_crash_or_a_result_that_is_not_what_was_asked_for_does_not_pass() {
    for (then, exit, words) in [
        ("echo no memory; exit 1".into(), 1, "exited with status 1. Its log"),
        ("true".into(), 1, "wrote no result"),
        (writing("{}"), 1, "without the usual figures"),
        (writing(&THROUGHPUT.replace("152", "0")), 1, "no_tokens"),
        (writing(&THROUGHPUT.replace("152", "4608")), 0, "vLLM counted 4608 tokens, where 152 were planned"),
        (writing(&THROUGHPUT.replace(": 4", ": 3")), 0, "vLLM measured 3 requests"),
    ] {
        let ran = run(&with_vllm(Workspace::new(), &then), RANDOM);
        assert!(ran.exit == Some(exit), "{then}");
        assert!((ran.stderr + &ran.stdout).contains(words), "{then}");
    }
}

#[test]
fn it_gets_the_local_paths_of_what_was_downloaded() {
    let row =
        json!([{"conversations": [{"value": "what the user has to say"}, {"value": "and this is the answer to it"}]}]);
    let rows = row.to_string();
    let hub = Hub::new(&[
        (SHAREGPT_ON_HUGGINGFACE, SHAREGPT_NAME, rows.clone()),
        ("datasets/org/set", "data/test-0.jsonl", r#"{"prompt": "from the hub"}"#.into()),
        ("models/org/lora", "adapter_config.json", "{}".into()),
        ("models/org/lora", "adapter_model.safetensors", "weights".into()),
    ]);
    let workspace = with_vllm(hub.workspace(), &format!("cat \"$data\" \"$data\"/* >seen; {}", writing(THROUGHPUT)));
    run(&workspace, &format!("throughput --dataset /absent/{SHAREGPT_NAME} --enable-lora --lora-path org/lora"));
    assert!(workspace.read("seen") == rows);
    assert!(workspace.read("arguments").contains("models--org--lora/snapshots"));
    run(&workspace, "throughput --dataset-name hf --dataset-path org/set --hf-split test");
    let seen = workspace.read("seen");
    assert!(seen.contains("from the hub"), "{seen}");
    assert!(seen.contains(r#"{"split":"test","path":["0-test-0.jsonl"]}"#), "{seen}");
    assert!(workspace.read("arguments").contains("--hf-name org/set"));
}

#[test]
fn ctrl_c_stops_it_and_leaves_no_folder() {
    let workspace = with_vllm(Workspace::new(), "touch running; sleep 1000");
    let client = workspace.start("latency --model M --in-process --engine-log log", &[]);
    wait_for("the benchmark", || workspace.path("running").exists());
    client.signal("INT");
    assert_eq!((workspace.finish(client).exit, workspace.processes()), (Some(130), vec![]));
    assert_eq!(std::fs::read_dir(workspace.path("tmp")).unwrap().count(), 0);
}
