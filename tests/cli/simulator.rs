//! The simulator, and what only a server with a cache and faults can show.

use crate::support::Workspace;
use serde_json::json;

#[test]
fn the_demo_needs_nothing_and_says_that_it_is_simulated() {
    let workspace = Workspace::new().with("TEST_SELECTOR", "nothing");
    let ran = workspace.run("demo");
    assert!(ran.exit == Some(0));
    assert!(ran.stdout.contains("== Ranking =="));
    assert!(ran.stdout.ends_with("(simulated)\n"));
    for ending in [".md", ".html"] {
        let path = ran.stderr.split_whitespace().find(|word| word.ends_with(ending)).unwrap();
        assert!(workspace.read(path).contains("Simulated figures say nothing"));
    }
}

#[test]
fn every_backend_gets_exact_totals_streamed_or_not() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--api-key letmein --reasoning-tokens 3");
    for (flags, template) in [("--backend vllm", 0), ("--backend openai-chat", 4)] {
        for streamed in [true, false] {
            let ran = workspace
                .serve(&url, &format!("{flags} --api-key letmein {}", if streamed { "" } else { "--disable-stream" }));
            assert_eq!((ran.outcome(), ran.lasting_codes(), ran.ours("/simulated")), ((0, 6, 0), vec![], &json!(true)));
            assert_eq!(
                [&ran.result["total_input_tokens"], &ran.result["total_output_tokens"]],
                [6 * (32 + template), 48]
            );
            assert_eq!(
                (ran.result["ttfts"][0].is_number(), ran.result["mean_e2el_ms"].is_number()),
                (streamed, !streamed)
            );
            assert_eq!(ran.stdout.contains("Mean time to answer"), streamed && template > 0);
        }
    }
}

#[test]
fn latency_rises_with_load() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--max-num-seqs 2 --step-ms 10");
    let ran = workspace.serve(&url, "--num-prompts 12 --max-concurrency 12 --request-rate 1e6");
    // The last pair waits for five others, of eight steps each.
    assert!(ran.ours("/metrics/latencies/ttft_from_due/max_ms").as_f64().unwrap() > 400.0);
}

#[test]
fn each_fault_hits_its_share_and_shows_as_what_it_is() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--fault http-500:0.1 http-429:0.2 error-event:0.1 disconnect:0.1 truncate:0.1 stall:0.1 no-usage:0.1 early-stop:0.1");
    let ran = workspace.serve(&url, "--num-prompts 20 --stall-timeout 3");
    let failures = ran
        .ours("/metrics/failures")
        .as_object()
        .unwrap()
        .iter()
        .map(|(kind, group)| (kind.clone(), group["count"].clone()));
    let expected = json!({"connection_lost": 2, "rate_limited": 4, "http_status": 2, "error_event": 2, "truncated": 2, "stalled": 2});
    assert_eq!(json!(failures.collect::<serde_json::Map<_, _>>()), expected);
    assert_eq!(ran.ours("/metrics/output_counted_by"), &json!({"usage": 4, "chunks": 2}));
    assert_eq!(ran.ours("/metrics/finish_reasons"), &json!({"length": 4, "stop": 2}));
    assert_eq!(ran.lasting_codes(), ["error_rate", "output_length"]);
}

#[test]
fn a_suspect_run_exits_with_one_only_when_strict() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--fault buffer --step-ms 20");
    for (flags, exit) in [("", 0), ("--strict", 1)] {
        let ran = workspace.serve(&url, flags);
        assert!(ran.exit == Some(exit));
        assert!(ran.codes().contains(&"buffered_replies"));
    }
}

#[test]
fn chunks_of_several_tokens_are_named_as_such() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--stream-interval 4");
    let ran = workspace.serve(&url, "--output-len 17");
    assert_eq!((ran.result["itls"][0].as_array().unwrap().len(), &ran.result["output_lens"][0]), (4, &json!(17)));
    assert!(ran.stdout.contains("ITL is the gap between chunks, which held 3.40 tokens"));
}

#[test]
fn a_second_run_finds_nothing_in_the_cache_or_else_says_so() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("");
    let second_run = |flags: &str| {
        let [_, second] = [0, 1].map(|_| workspace.serve(&url, &format!("--input-len 200 --num-warmups 2 {flags}")));
        (second.ours("/metrics/cached_tokens").as_u64().unwrap(), second.lasting_codes().join(" "))
    };
    assert_eq!(second_run(""), (0, "".into()));
    assert_eq!(second_run("--seed 7"), (0, "".into()));
    assert_eq!(second_run("--seed 7 --extra-body.cache_salt same"), (6 * 192, "cache_hits".into()));
    assert_eq!(second_run("--seed 7 --extra-body.cache_salt same --reset-prefix-cache"), (0, "".into()));
    assert_eq!(second_run("--random-prefix-len 64 --max-concurrency 1"), (5 * 64, "".into()));
}

#[test]
fn an_adapter_is_served_under_its_name() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--lora-modules a=/some/path b");
    let ran = workspace.serve(&url, "--model b");
    assert_eq!((ran.outcome(), ran.ours("/server/listed_models")), ((0, 6, 0), &json!(["sim", "a", "b"])));
}
