//! The built program launching real vLLM on the CPU. Run `tests/vllm/install.sh` first; without it these tests fail.

#[path = "../real/servers.rs"]
#[expect(dead_code, reason = "the other test tiers use the rest")]
mod servers;
#[path = "../support/mod.rs"]
#[expect(dead_code, reason = "the other test tiers use the rest")]
mod support;

use serde_json::json;
use servers::{installed, take_turn};
use support::{Ran, Workspace};

const TO_FILE: &str = "--output-json result.json";
const SHAREGPT: &str = "--dataset ShareGPT.json --num-prompts 6 --seed 3";

fn workspace() -> Workspace {
    let variables = "VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo \
                     OMP_NUM_THREADS=2 VLLM_CPU_KVCACHE_SPACE=1 VLLM_CPU_OMP_THREADS_BIND=all";
    let workspace = Workspace::new().with("PATH", &format!("{}:/usr/bin:/bin", installed("vllm/bin")));
    let pairs = variables.split(' ').map(|pair| pair.split_once('=').unwrap());
    let workspace = pairs.fold(workspace, |workspace, (name, value)| workspace.with(name, value));
    let row = |n: usize| {
        let prompt = format!("{n}: {}", "Wie heißt das 你好? ".repeat(1 + n % 5));
        json!({"conversations": [{"value": prompt}, {"value": "A short answer, this. ".repeat(1 + n % 3)}]})
    };
    workspace.write("ShareGPT.json", json!((0..40).map(row).collect::<Vec<_>>()).to_string());
    workspace
}

fn engine() -> String {
    format!("--model {} --dtype float32 --enforce-eager --max-model-len 1024 --max-num-seqs 8", installed("model"))
}

fn lora(count: u32) -> String {
    format!("--enable-lora --lora-path {} --max-loras {count} --max-lora-rank 8", installed("lora"))
}

#[track_caller]
fn run(workspace: &Workspace, command: &str, flags: &str) -> Ran {
    let ran = workspace.run(&format!("{command} {} {flags}", engine()));
    assert_eq!((ran.exit, ran.lasting_codes(), workspace.processes()), (Some(0), vec![], vec![]));
    ran
}

fn totals(ran: &Ran) -> [u64; 2] {
    ["input", "output"].map(|side| ran.ours(&format!("/metrics/{side}_tokens/total")).as_u64().unwrap())
}

#[test]
fn serve_launches_it_and_agrees_with_its_counters() {
    let (_turn, workspace) = (take_turn(), workspace());
    let load =
        "--num-prompts 6 --input-len 32 --output-len 8 --num-warmups 1 --save-result --result-filename result.json";
    let ran = run(
        &workspace,
        "serve",
        &format!("--engine vllm {load} --max-lora-rank 8 --lora-modules a={}", installed("lora")),
    );
    let counted =
        ["prompt", "generated"].map(|side| ran.ours(&format!("/server_metrics/{side}_tokens")).as_u64().unwrap());
    assert_eq!((totals(&ran), counted), ([192, 48], [192, 48]));
    assert_eq!((ran.ours("/server/version"), ran.ours("/workload/cache_reset")), (&json!("0.10.2"), &json!(true)));
    // The weights alone are 538 MB, in a process that is not the one launched.
    assert!(ran.ours("/hardware/peak_memory_bytes").as_u64() > Some(538_000_000));
}

#[test]
fn latency_has_the_same_shape_over_http_and_in_process() {
    let (_turn, workspace) = (take_turn(), workspace());
    let load = format!("--batch-size 2 --output-len 8 --num-iters 3 --num-iters-warmup 1 --n 2 {TO_FILE}");
    let [http, own] = ["", "--in-process"].map(|way| run(&workspace, "latency", &format!("{load} {way}")));
    assert_eq!([http.ours("/method"), own.ours("/method")], ["http", "in_process"]);
    assert_eq!([&http, &own].map(|ran| ran.result["latencies"].as_array().unwrap().len()), [3, 3]);
    assert_eq!(totals(&http), [6 * 32, 6 * 2 * 8]);
}

#[test]
fn throughput_has_the_totals_of_its_own_client_with_any_number_of_adapters() {
    let (_turn, workspace) = (take_turn(), workspace());
    let own = run(&workspace, "throughput", &format!("{SHAREGPT} {} --in-process {TO_FILE}", lora(4)));
    for count in [0, 1, 4] {
        let flags = format!("--backend vllm {SHAREGPT} {} --lora-assignment round-robin --async-engine", lora(count));
        let ran = run(&workspace, "throughput", &format!("{flags} {TO_FILE}"));
        assert_eq!((totals(&ran), &ran.result["total_num_tokens"]), (totals(&own), &own.result["total_num_tokens"]));
        let used =
            ran.ours("/metrics/by_adapter").as_object().unwrap().values().filter(|group| group["completed"] != 0);
        assert_eq!(used.count() as u32, count);
    }
}

#[test]
fn in_process_gives_this_older_version_the_lengths_and_passes_async_engine_on() {
    let (_turn, workspace) = (take_turn(), workspace());
    let ran = run(
        &workspace,
        "throughput",
        &format!("--in-process --async-engine --num-prompts 4 --input-len 40 --output-len 4 {TO_FILE}"),
    );
    assert!(totals(&ran)[1] == 16 && ran.ours("/engine/command").as_str().unwrap().contains("--async-engine"));
}

#[test]
fn a_launched_command_gets_its_adapters_at_run_time() {
    let (_turn, workspace) = (take_turn(), workspace());
    let command =
        engine().replace("--model", "vllm serve") + " --host 127.0.0.1 --port {port} --enable-lora --max-loras 2";
    let flags = format!("throughput {SHAREGPT} {} --lora-assignment round-robin {TO_FILE}", lora(2));
    let ran = workspace.finish(workspace.start(&flags, &["--launch", &command]));
    assert_eq!(
        (ran.exit, ran.ours("/metrics/by_adapter/lora-2/completed"), workspace.processes()),
        (Some(0), &json!(3), vec![])
    );
}

#[test]
fn killing_either_of_its_processes_mid_run_gives_an_invalid_result() {
    let (_turn, workspace) = (take_turn(), workspace());
    for name in ["VLLM::EngineCor", "vllm"] {
        let load = "--num-prompts 400 --max-concurrency 2 --input-len 16 --output-len 4 --save-result --result-filename result.json";
        let client = workspace.start(&format!("serve --engine vllm {} {load}", engine()), &[]);
        workspace.wait_for_reply();
        support::signal(workspace.processes().iter().find(|(_, its_name)| its_name == name).unwrap().0, "KILL");
        let ran = workspace.finish(client);
        assert_eq!(
            (ran.exit, ran.ours("/verdict/status"), workspace.processes()),
            (Some(1), &json!("invalid"), vec![])
        );
        assert!(ran.codes().contains(&"engine_died") && ran.stderr.contains("Its log, "));
    }
}

#[test]
fn a_suite_in_its_scripts_format_keeps_one_server_cold_and_runs_the_rest_in_process() {
    let (_turn, workspace) = (take_turn(), workspace());
    let (model, data) = (installed("model"), "ShareGPT.json");
    let server = json!({"model": model, "tensor_parallel_size": 1, "swap_space": 1, "load_format": "dummy"});
    let client =
        json!({"model": model, "backend": "vllm", "dataset_name": "sharegpt", "dataset_path": data, "num_prompts": 6});
    let tests = json!([
        {"test_name": "serving_s", "qps_list": [4, "inf"], "server_parameters": server, "client_parameters": client},
        {"test_name": "latency_s", "parameters": {"model": model, "num_iters_warmup": 1, "num_iters": 2, "output_len": 4}},
        {"test_name": "throughput_s", "parameters": {"model": model, "dataset_path": data, "num_prompts": 6, "backend": "vllm"}},
    ]);
    workspace.write("tests.json", tests.to_string());
    let ran = workspace.run("suite tests.json --max-model-len 1024 -- --enforce-eager");
    assert_eq!((ran.exit, ran.stderr.matches("Starting: ").count(), workspace.processes()), (Some(0), 3, vec![]));
    let ours = |name: &str| workspace.json(&format!("results/{name}.json"))["tokpace"].take();
    let [first, second] = ["serving_s_qps_4", "serving_s_qps_inf"].map(ours);
    assert_eq!(
        (&second["metrics"]["cached_tokens"], &second["workload"]["cache_reset"]),
        (&first["metrics"]["cached_tokens"], &json!(true))
    );
    assert_eq!(["latency_s", "throughput_s"].map(|name| ours(name)["method"].take()), ["in_process"; 2]);
}
