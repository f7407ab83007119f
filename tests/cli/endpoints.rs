//! The Responses and Anthropic APIs, embeddings, pooling and rerank.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::support::Workspace;
use crate::tokenizers::workspace_with_tokenizer;
use serde_json::json;

#[test]
fn each_backend_has_its_own_body() {
    let workspace = Workspace::new();
    workspace.write("a.txt", "hi");
    let backends =
        ["openai-responses", "anthropic-messages", "openai-embeddings", "openai-embeddings-chat", "vllm-pooling"];
    let body = |flags: &str| {
        workspace.plan(&format!("--dataset-name custom --num-prompts 1 {flags}")).planned("/body")[0].to_string()
    };
    let mut bodies = backends.map(|backend| body(&format!("--dataset-path a.txt --backend {backend}"))).to_vec();
    workspace.write("a.jsonl", json!({"query": "q", "documents": ["a", {"text": "b"}], "top_n": 1}).to_string());
    bodies.push(body("--dataset-path a.jsonl --backend vllm-rerank"));
    insta::assert_snapshot!(bodies.join("\n"));
}

#[test]
fn replies_are_measured_and_faults_found_in_each_generating_api() {
    let workspace = Workspace::new();
    let (_sim, healthy) = workspace.sim("--reasoning-tokens 3");
    let (_faulty_sim, faulty) = workspace.sim("--fault error-event:50% truncate:50%");
    for backend in ["openai-responses", "anthropic-messages"] {
        for flags in ["", "--disable-stream"] {
            let ran = workspace.serve(&healthy, &format!("--backend {backend} {flags}"));
            assert_eq!((ran.outcome(), ran.lasting_codes()), ((0, 6, 0), vec![]));
            assert_eq!([&ran.result["total_input_tokens"], &ran.result["total_output_tokens"]], [6 * 36, 6 * 8]);
            assert_eq!(
                [ran.ours("/metrics/replies_with_reasoning"), ran.ours("/metrics/finish_reasons/length")],
                [6, 6]
            );
        }
        let ran = workspace.serve(&faulty, &format!("--backend {backend}"));
        assert_eq!(
            ["error_event", "truncated"].map(|kind| ran.ours("/metrics/failures")[kind]["count"].clone()),
            [3, 3]
        );
    }
}

#[test]
fn anthropics_key_goes_in_its_own_header_and_only_to_that_api() {
    let workspace = Workspace::new().with("ANTHROPIC_API_KEY", "anthropic-key");
    for (backend, key) in [("anthropic-messages", Some("anthropic-key")), ("openai-chat", None)] {
        let mock = Mock::healthy();
        workspace.serve(&mock.url, &format!("--backend {backend} --no-ignore-eos"));
        let request = &mock.generations()[0];
        assert_eq!(
            (request.header("x-api-key"), request.header("anthropic-version")),
            (key, key.map(|_| "2023-06-01"))
        );
        assert!(request.head.contains("anthropic-key") == key.is_some());
        assert!(request.body.get("ignore_eos").is_none());
    }
}

#[test]
fn inputs_go_in_batches_and_results_have_no_output_figures() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--max-model-len 40");
    for (flags, lengths, inputs) in [
        ("--backend openai-embeddings --random-batch-size 4", json!([128, 64]), 6),
        ("--backend vllm-pooling --num-prompts 2", json!([32, 32]), 2),
        ("--backend openai-embeddings-chat --num-prompts 1", json!([36]), 1),
        ("--dataset-name random-rerank --random-batch-size 4", json!([128, 64]), 6),
        ("--dataset-name random-rerank --random-batch-size 4 --no-reranker", json!([128, 96]), 7),
    ] {
        let ran = workspace.serve(&url, &format!("{flags} --num-warmups 3 --goodput e2el:600000"));
        assert_eq!((ran.exit, ran.lasting_codes(), &ran.result["input_lens"]), (Some(0), vec![], &lengths), "{flags}");
        assert!(ran.result["total_input_sequences"] == inputs);
        assert!(ran.result["mean_e2el_ms"].as_f64() > Some(0.0));
        assert!(
            ["total_output_tokens", "output_throughput", "mean_ttft_ms", "output_lens"]
                .iter()
                .all(|key| ran.result.get(key).is_none())
        );
        assert!(ran.stdout.contains("Input throughput (inputs/s):"));
        assert!(!ran.stdout.contains("generated"));
    }
}

#[test]
fn a_rerank_query_is_shared_and_half_of_each_pair() {
    let ran = workspace_with_tokenizer().plan("--dataset-name random-rerank --input-len 20 --num-prompts 2");
    let queries = ran.planned("/body/query");
    let documents = ran.planned("/body/documents/0");
    assert!(queries[0] == queries[1]);
    assert!(documents[0] != documents[1]);
    assert!(ran.planned("/input_tokens") == [20, 20]);
    assert_eq!([&queries[0], &documents[0]].map(|text| text.as_str().unwrap().split(' ').count()), [8, 10]);
}

#[test]
fn what_does_not_go_together_is_refused() {
    for (flags, words) in [
        ("--backend openai-audio", "openai-audio needs audio"),
        ("--dataset-name custom_audio", "custom_audio needs --dataset-path"),
        (
            "--dataset-name random-mm --random-mm-bucket-config {(8,8,4):1} --backend anthropic",
            "use --backend openai-chat",
        ),
        ("--dataset-name random-mm --random-mm-bucket-config {(8192,8192,5):1}", "pixels"),
        ("--dataset-name random-mm --random-mm-bucket-config {(8,8):1}", "it must have the form"),
        ("--dataset-name random-mm --backend openai", "use --backend openai-chat"),
        ("--backend vllm-rerank", "needs a query and documents"),
        ("--backend openai-embeddings --temperature 0", "takes no sampling flags"),
        ("--backend openai-embeddings --goodput ttft:5", "only e2el"),
        ("--endpoint /v1/embeddings", "use --backend openai-embeddings"),
        ("--random-batch-size 2", "--random-batch-size is for"),
        ("--multi-turn --backend openai", "--multi-turn needs a backend that takes messages"),
        ("--multi-turn --multi-turn-min-turns 5 --multi-turn-max-turns 2", "must not be above"),
        ("--multi-turn-delay-ms 5", "--multi-turn"),
        ("--random-cache-hit-fraction 0.5", "needs --random-cache-ratio"),
        ("--dataset-name prefix_repetition --num-prompts 5", "must be at least --prefix-repetition-num-prefixes"),
        ("--dataset-name custom", "needs --dataset-path"),
        ("--self-timed", "needs a trace"),
        ("--hub elsewhere", "huggingface, modelscope, or the URL"),
    ] {
        assert_refused(&Workspace::new().plan(flags), 2, words);
    }
}
