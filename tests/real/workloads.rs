//! Templates, conversations, adapters, embeddings and rerank on llama.cpp.

use crate::servers::{WHEN_READY, installed, llama_cpp, llama_cpp_with, take_turn};
use crate::support::Workspace;
use serde_json::json;
use std::collections::HashSet;

#[test]
fn our_template_gives_the_tokens_that_the_servers_gives() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let server = llama_cpp(&workspace);
    let rows = [json!({"prompt": "Name a red fruit."}), json!({"system": "Sei kurz.", "prompt": "Wie spät ist es?"})];
    workspace.write("rows.json", json!(rows).to_string());
    let lengths = |flags: &str| {
        let dataset = "--dataset-name custom --dataset-path rows.json --num-prompts all --output-len 2";
        let ran =
            workspace.serve(&server.url, &format!("{WHEN_READY} {dataset} --extra-body.cache_prompt false {flags}"));
        assert_eq!((ran.outcome(), ran.lasting_codes()), ((0, 2, 0), vec![]));
        ran.result["input_lens"].clone()
    };
    let by_server = lengths("--backend openai-chat");
    assert_eq!(
        [lengths(&format!("--tokenizer {}", installed("model"))), lengths("--tokenizer server")],
        [by_server.clone(), by_server]
    );
}

#[test]
fn conversations_grow_and_find_their_history_cached_in_every_api() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let server = llama_cpp(&workspace);
    for backend in ["openai-chat", "openai-responses", "anthropic-messages"] {
        let ran =
            workspace.serve(&server.url, &format!("{WHEN_READY} --multi-turn --num-prompts 1 --backend {backend}"));
        assert_eq!((ran.outcome(), ran.lasting_codes()), ((0, 3, 0), vec![]));
        let figure = |turn: u32, key: &str| ran.ours(&format!("/metrics/by_turn/{turn}/{key}")).as_u64().unwrap();
        for turn in [2, 3] {
            let before = figure(turn - 1, "total_input_tokens");
            assert!(figure(turn, "total_input_tokens") > before + 32);
            assert!(figure(turn, "cached_tokens") >= before - 1);
        }
    }
}

#[test]
fn recorded_sessions_have_their_lengths_and_tool_results_are_taken_in_every_api() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let server = llama_cpp(&workspace);
    let request = |blocks: u64| {
        let ids = Vec::from_iter(0..blocks);
        json!({"t": blocks, "in": blocks * 64, "out": 4, "hash_ids": ids, "stop": "tool_use"})
    };
    let requests = [3, 5, 7].map(request);
    workspace.write("weka.json", json!({"system_tokens": 64, "requests": requests}).to_string());
    let result = json!({"role": "tool", "tool_call_id": "c1", "content": "It rains."});
    let turns = [json!({"text": "How is the weather?"}), json!({"messages": [result]})];
    workspace.write("real.json", json!({"turns": turns}).to_string());
    for backend in ["openai-chat", "openai-responses", "anthropic-messages"] {
        let flags =
            format!("{WHEN_READY} --backend {backend} --num-prompts 1 --max-think-time 0 --dataset-name sessions");
        let ran = workspace.serve(&server.url, &format!("{flags} --dataset-path weka.json"));
        assert_eq!((ran.lasting_codes(), &ran.result["input_lens"]), (vec![], &json!([192, 320, 448])), "{backend}");
        let rate = |key: &str| ran.ours("/metrics/conversations")[key].as_f64().unwrap();
        assert!((rate("cache_hit_rate") - rate("ideal_cache_hit_rate")).abs() < 0.02, "{backend}");

        let real = workspace.serve(&server.url, &format!("{flags} --dataset-path real.json --output-len 4"));
        assert_eq!(real.outcome(), (0, 2, 0), "{backend}");
    }
}

#[test]
fn each_adapter_changes_the_reply() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let server = llama_cpp_with(&workspace, "smol.gguf", "-c 1024 -np 1 --lora lora-a.gguf,lora-b.gguf");
    workspace.write("prompt.txt", "The capital of France is");
    let flags =
        format!("{WHEN_READY} --dataset-name custom --dataset-path prompt.txt --output-len 8 --skip-chat-template");
    let ran = workspace
        .serve(&server.url, &format!("{flags} --lora-modules smol lora-a lora-b --lora-assignment round-robin"));
    let texts = ran.result["generated_texts"].as_array().unwrap();
    assert_eq!((ran.outcome(), texts.iter().collect::<HashSet<_>>().len()), ((0, 6, 0), 3));
    assert!(texts[0].as_str().unwrap().contains("Paris"));
    assert!(texts[..3] == texts[3..]);
    assert_eq!(workspace.serve(&server.url, &format!("{flags} --lora-modules lora-c")).exit, Some(2));
}

#[test]
fn embeddings_and_rerank_have_the_planned_lengths() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    for (mode, flags, lengths) in [
        ("--embeddings --pooling cls", "--backend openai-embeddings", 6 * 32..=6 * 32),
        ("--reranking", "--dataset-name random-rerank", 6 * 31..=6 * 33),
    ] {
        let server = llama_cpp_with(&workspace, "reranker.gguf", mode);
        let common =
            format!("--ready-check-timeout-sec 120 --random-batch-size 4 --tokenizer {}", installed("reranker"));
        let ran = workspace.serve(&server.url, &format!("{common} {flags}"));
        assert_eq!(
            (ran.outcome(), ran.lasting_codes(), &ran.result["total_input_sequences"]),
            ((0, 2, 0), vec![], &json!(6))
        );
        assert!(lengths.contains(&ran.result["total_input_tokens"].as_u64().unwrap()));
    }
}
