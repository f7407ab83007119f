//! `throughput` and `latency` over HTTP.

use crate::hub::Hub;
use crate::mock::*;
use crate::support::{Ran, Workspace, wait_for};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::{Arc, Barrier};

const TO_FILE: &str = "--output-json result.json";

fn whole(request: &Request) -> Vec<Step> {
    let tokens = request.body["max_tokens"].as_u64().unwrap() * request.body["n"].as_u64().unwrap_or(1);
    let usage = json!({"prompt_tokens": request.prompt().split_whitespace().count(), "completion_tokens": tokens});
    plain(200, json!({"choices": [{"text": "words", "finish_reason": "length"}], "usage": usage}))
}

fn keys(ran: &Ran) -> String {
    ran.result.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

fn with_adapter(workspace: Workspace) -> Workspace {
    workspace.write("lora/adapter_config.json", json!({"r": 8}).to_string());
    workspace
}

#[test]
fn throughput_sends_everything_at_once_and_has_vllms_lines_and_keys() {
    let workspace = Workspace::new().with("SAVE_TO_PYTORCH_BENCHMARK_FORMAT", "1");
    let all_here = Barrier::new(5);
    let mock = Mock::generating(move |request| (all_here.wait(), whole(request)).1);
    let lengths = "--input_len 20 --output_len 7 --prefix-len 4 --n 2";
    let ran = workspace.run(&format!("throughput --base-url {} --num-prompts 5 {lengths} {TO_FILE}", mock.url));
    assert_eq!((ran.exit, ran.lasting_codes(), ran.ours("/method")), (Some(0), vec![], &json!("http")));
    assert_eq!(
        keys(&ran),
        "model_id elapsed_time num_requests total_num_tokens requests_per_second tokens_per_second tokpace"
    );
    let seconds = ran.result["elapsed_time"].as_f64().unwrap();
    let [requests, all, output] = [5.0, 190.0, 70.0].map(|count| count / seconds);
    assert_eq!([&ran.result["total_num_tokens"], &ran.result["tokens_per_second"]], [&json!(190), &json!(all)]);
    assert!(ran.stdout.starts_with(&format!(
        "Throughput: {requests:.2} requests/s, {all:.2} total tokens/s, {output:.2} output tokens/s\n\
         Total num prompt tokens:  120\nTotal num output tokens:  70\n"
    )));
    let body = &mock.generations()[0].body;
    assert_eq!(
        json!(["temperature", "top_p", "ignore_eos", "stream"].map(|key| &body[key])),
        json!([1.0, 1.0, true, false])
    );
    let pytorch: Value = serde_json::from_str(&workspace.read("result.pytorch.json")).unwrap();
    assert_eq!(pytorch[1]["metric"]["benchmark_values"], json!([all]));
}

#[test]
fn latency_sends_each_batch_together_and_times_it_to_its_slowest_reply() {
    let workspace = Workspace::new();
    let batch_is_here = Arc::new(Barrier::new(3));
    let mock = Mock::generating(move |request| {
        let delay_ms = if batch_is_here.wait().is_leader() { 150 } else { 0 };
        [vec![Step::Sleep(delay_ms)], whole(request)].concat()
    });
    let ran = workspace
        .run(&format!("latency --base-url {} --batch-size 3 --num-iters 4 --num-iters-warmup 2 {TO_FILE}", mock.url));
    assert_eq!((ran.exit, keys(&ran).as_str()), (Some(0), "model_id avg_latency latencies percentiles tokpace"));
    let mut times: Vec<f64> = serde_json::from_value(ran.result["latencies"].clone()).unwrap();
    times.sort_by(f64::total_cmp);
    assert!(times.len() == 4);
    assert!(times[0] >= 0.15);
    let figure = |pointer| ran.result.pointer(pointer).unwrap().as_f64().unwrap();
    assert!((figure("/avg_latency") - times.iter().sum::<f64>() / 4.0).abs() < 1e-9);
    assert!((figure("/percentiles/90") - (0.3 * times[2] + 0.7 * times[3])).abs() < 1e-9);
    assert!(
        ran.stdout.starts_with(&format!("Avg latency: {} seconds\n10% percentile latency: ", figure("/avg_latency")))
    );

    let records = workspace.read("result.records.jsonl");
    let records = records.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["request"].take());
    let span = |record: Value| Some((record["dispatch"]["sent"].as_u64()?, record["reply"]["ended"].as_u64()?));
    let spans: Vec<(u64, u64)> = records.filter_map(span).collect();
    assert!((3..12).all(|later| spans[..later / 3 * 3].iter().all(|earlier| earlier.1 < spans[later].0)));
    assert_eq!(
        (mock.prompts().iter().collect::<HashSet<_>>().len(), ran.ours("/metrics/input_tokens/max")),
        (18, &json!(32))
    );
}

#[test]
fn one_failure_makes_either_invalid_and_its_batch_has_no_time() {
    let workspace = Workspace::new();
    for (flags, pointer, expected) in [
        ("throughput --num-prompts 200", "/num_requests", 199),
        ("latency --batch-size 2 --num-iters 2 --num-iters-warmup 0", "/latencies", 1),
    ] {
        let mock = Mock::generating(|request| if request.number == 1 { plain(500, "{}") } else { whole(request) });
        let ran = workspace.run(&format!("{flags} --input-len 4 --base-url {} {TO_FILE}", mock.url));
        let found = ran.result.pointer(pointer).unwrap();
        assert_eq!(found.as_u64().or(found.as_array().map(|times| times.len() as u64)), Some(expected));
        assert_eq!((ran.exit, ran.lasting_codes()), (Some(1), vec!["error_rate"]));
    }
}

#[test]
fn vllms_lora_command_works_with_only_its_name_changed() {
    let workspace = with_adapter(Workspace::new().with_scripts());
    let row = |n| json!({"conversations": [{"value": format!("{n} is what the user says")}, {"value": "and this is the whole answer"}]});
    workspace.write("ShareGPT.json", json!((0..60).map(row).collect::<Vec<_>>()).to_string());
    let adapters = "--lora-modules lora-1 lora-2 lora-3 lora-4";
    workspace.script(
        "vllm",
        &format!("echo \"$@\" >arguments; exec \"$TOKPACE\" sim --model \"$2\" --port \"$6\" {adapters}"),
    );
    let ran = workspace.run(&format!(
        "throughput --model M --backend vllm --dataset ShareGPT.json --num-prompts 40 --enable-lora --lora-path lora \
         --max-loras 4 --max-lora-rank 8 --async-engine --load_format dummy {TO_FILE}"
    ));
    assert_eq!(
        (ran.exit, &ran.result["total_num_tokens"], &ran.result["model_id"]),
        (Some(0), &json!(480), &json!("M"))
    );
    assert!(
        ran.ours("/metrics/by_adapter").as_object().unwrap().values().filter(|part| part["completed"] != 0).count()
            == 4
    );
    assert!(ran.stderr.contains("a server is always asynchronous"));
    assert!(ran.stderr.contains("the adapter has no tokenizer"));
    let arguments = workspace.read("arguments");
    let last = format!("lora-4={} ", workspace.path("lora").display());
    assert!(arguments.contains(&last));
    assert!(arguments.ends_with(" --load_format dummy\n"));
    assert!(!arguments.contains("async"));
}

#[test]
fn a_running_server_gets_the_adapters_and_an_empty_cache_and_is_left_as_it_was() {
    let workspace = with_adapter(Workspace::new());
    let (_sim, url) = workspace.sim("");
    let line = format!(
        "throughput --base-url {url} --num-prompts 4 --input-len 64 --seed 1 --extra-body.cache_salt x {TO_FILE}"
    );
    let lora = "--enable-lora --lora-path lora --max-loras 2 --lora-assignment round-robin";
    let ran = workspace.run(&format!("{line} --output-len 2 {lora}"));
    let counts: Vec<_> =
        ran.ours("/metrics/by_adapter").as_object().unwrap().values().map(|part| &part["completed"]).collect();
    assert_eq!(counts, [2, 2]);

    let client = workspace.start(&format!("{line} --output-len 30000 {lora}"), &[]);
    wait_for("the run", || workspace.path("result.records.jsonl.partial").exists());
    client.signal("INT");
    assert_eq!(workspace.finish(client).exit, Some(130));
    let [_, again] =
        [0, 1].map(|_| workspace.run(&format!("{line} --output-len 2 --enable-lora --lora-path lora --max-loras 0")));
    assert_eq!(
        [again.ours("/server/listed_models"), again.ours("/metrics/cached_tokens")],
        [&json!(["sim"]), &json!(0)]
    );
}

#[test]
fn an_adapter_from_a_hub_is_downloaded_and_its_own_tokenizer_counts() {
    let vocabulary = json!({"model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}, "pre_tokenizer": {"type": "Whitespace"}, "version": "1.0", "added_tokens": []});
    let files = [
        ("adapter_config.json", "{}".to_owned()),
        ("adapter_model.safetensors", "x".into()),
        ("tokenizer.json", vocabulary.to_string()),
    ];
    let hub = Hub::new(&files.map(|(name, content)| ("models/org/lora", name, content)));
    let workspace = hub.workspace();
    workspace.write("prompts.txt", "one two three");
    let dataset = "--dataset-name custom --dataset-path prompts.txt --num-prompts 1 --output-len 2";
    let ran = workspace.run(&format!("throughput --engine sim {dataset} --enable-lora --lora-path org/lora {TO_FILE}"));
    assert_eq!(ran.ours("/tokenizer"), &json!({"source": "hub", "name": "org/lora"}));
    assert!(ran.ours("/engine/command").as_str().unwrap().contains("models--org--lora/snapshots/"));
}

#[test]
fn a_flag_that_cannot_be_honoured_is_refused_by_name() {
    let workspace = with_adapter(Workspace::new());
    for (line, words) in [
        ("throughput --request-rate 2", "has no --request-rate"),
        ("throughput --batch-size 2", "has no --batch-size"),
        ("latency --num-prompts 2", "has no --num-prompts"),
        ("latency --batch-size 0", "--batch-size"),
        ("latency --disable-detokenize", "needs --in-process"),
        ("throughput --backend hf", "does not have vLLM's hf"),
        ("throughput --enable-lora", "needs --lora-path"),
        ("throughput --lora-path lora", "--enable-lora"),
        ("throughput --max-loras 2", "need --enable-lora"),
        ("throughput --enable-lora --lora-path ./absent", "does not exist"),
        ("throughput --enable-lora --lora-path tmp", "not an adapter's folder"),
        ("throughput --enable-lora --lora-path lora --max-lora-rank 4", "rank is 8"),
        ("throughput --in-process", "other engines are measured over HTTP"),
        ("throughput --in-process --max-concurrency 2", "--max-concurrency is for measuring over HTTP"),
    ] {
        let ran = workspace.run(&format!("{line} --engine sim"));
        assert!(ran.exit == Some(2), "{line}");
        assert!(ran.stderr.contains(words), "{line}");
        assert!(!ran.stderr.contains("Starting"), "{line}");
    }
    let ran = workspace.run("latency --port 1 --tensor-parallel-size 2");
    assert!(ran.exit == Some(2));
    assert!(ran.stderr.contains("--tensor-parallel-size cannot change a running server"));
}
