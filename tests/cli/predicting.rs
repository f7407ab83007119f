//! `fit` on the simulator, and predictions from models whose figures can be worked out by hand.

use crate::bad_input::assert_refused;
use crate::mock::Mock;
use crate::support::{Ran, Workspace};
use serde_json::{Value, json};

pub const SAVED: &str = "--save-result --result-filename result.json";

/// A step takes so long, and 1 ms more for each sequence and 0.1 ms for each prompt token.
pub fn fitted(step_ms: f64, slots: u32) -> Value {
    let costs = json!({
        "step_ms": step_ms, "sequence_ms": 1.0, "context_token_ms": 0.0, "prefill_step_ms": 0.0,
        "prompt_token_ms": 0.1, "attention_pair_ms": 0.0, "prompt_ms": 0.0, "by_tokens": [],
    });
    let fit = json!({
        "model": {
            "costs": costs, "request_ms": 2.0, "slots": slots, "batch_tokens": 2048, "kv_cache_tokens": 100_000,
            "cache_block_tokens": 16, "scheduling": "mixed", "plans_ahead": false,
        },
        "probed": {"sequences": slots, "step_tokens": 2048, "context_tokens": 4096, "held_tokens": 100_000},
        "error": {"output_throughput": 0.01, "mean_tpot": 0.02, "mean_ttft": 0.03},
        "model_id": "m",
    });
    json!({"tokpace": {"format_version": 1, "fit": fit}})
}

pub fn with_model() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("fitted.json", fitted(10.0, 4).to_string());
    workspace
}

pub fn predict(workspace: &Workspace, flags: &str) -> Ran {
    workspace.run(&format!("predict fitted.json --input-len 100 --output-len 11 {SAVED} {flags}"))
}

#[track_caller]
fn assert_near(figure: &Value, expected: f64) {
    assert!((figure.as_f64().unwrap() / expected - 1.0).abs() < 1e-3, "{figure} is not {expected}");
}

#[test]
fn a_prediction_has_the_usual_keys_and_says_what_it_is() {
    let workspace = with_model();
    let ran = predict(&workspace, "--max-concurrency 1 --num-prompts 20");
    assert_eq!((ran.outcome(), ran.codes()), ((0, 20, 0), vec!["predicted"]));
    assert_near(&ran.result["mean_ttft_ms"], 22.0);
    assert_near(&ran.result["mean_tpot_ms"], 11.0);
    assert_near(&ran.result["output_throughput"], 11.0 / 0.132);
    assert_eq!(ran.ours("/prediction/error/mean_ttft"), 0.03);
    assert!(ran.stdout.contains("Prediction, Not a Measurement"));
    assert!(ran.stdout.contains("3.0% in mean TTFT"));

    std::fs::rename(workspace.path("result.json"), workspace.path("kept.json")).unwrap();
    for format in ["markdown", "csv"] {
        assert!(workspace.run(&format!("report kept.json --format {format}")).stdout.contains("predicted"));
    }
    assert_eq!(predict(&workspace, "--num-prompts 2 --strict").exit, Some(1));
}

#[test]
fn a_prediction_enters_no_history_and_passes_no_gate() {
    let workspace = with_model();
    predict(&workspace, "--max-concurrency 2 --num-prompts 400");
    std::fs::rename(workspace.path("result.json"), workspace.path("kept.json")).unwrap();
    let added = workspace.run("history add kept.json --db history.db --commit abcdef0 --date 2026-01-01");
    assert_refused(&added, 2, "is a prediction");

    predict(&workspace, "--max-concurrency 2 --num-prompts 400");
    std::fs::rename(workspace.path("result.json"), workspace.path("again.json")).unwrap();
    let compared = workspace.run("compare kept.json again.json --fail-over 20%");
    assert_eq!(compared.exit, Some(1));
    assert!(compared.stdout.contains("predicted"));
}

#[test]
fn an_hour_of_load_is_played_out_in_simulated_time() {
    let ran = predict(&with_model(), "--request-rate 2 --burstiness inf --duration 1h");
    assert_eq!(ran.outcome(), (0, 7200, 0));
    assert_near(&ran.result["duration"], 3600.0);
}

#[test]
fn a_load_beyond_the_probes_and_a_poor_fit_are_named() {
    let workspace = with_model();
    let long = workspace.run(&format!("predict fitted.json --input-len 9000 --num-prompts 2 {SAVED}"));
    assert_eq!(long.codes(), ["predicted", "beyond_probes"]);
    assert!(long.stdout.contains("tokens in one request, against 4096"));

    let mut poor = fitted(10.0, 4);
    poor["tokpace"]["fit"]["error"]["mean_tpot"] = json!(0.4);
    workspace.write("fitted.json", poor.to_string());
    assert_eq!(predict(&workspace, "--num-prompts 2").codes(), ["predicted", "poor_fit"]);
}

#[test]
fn shared_prefixes_and_conversations_find_the_models_cache() {
    let workspace = with_model();
    let shared = predict(&workspace, "--random-prefix-len 160 --max-concurrency 1 --num-prompts 5");
    assert_eq!(shared.ours("/metrics/cached_tokens"), 4 * 160);

    let talk = predict(&workspace, "--backend openai-chat --multi-turn --multi-turn-num-turns 3 --num-prompts 4");
    assert_eq!(talk.outcome(), (0, 12, 0));
    assert!(talk.ours("/metrics/cached_tokens").as_u64() > Some(4 * 200));

    let agents = workspace.run(&format!("predict fitted.json --dataset-name agents --num-prompts 2 {SAVED}"));
    assert_eq!((agents.exit, agents.result["failed"].as_u64()), (Some(0), Some(0)));
    assert!(agents.result["completed"].as_u64() > Some(2));
}

#[test]
fn what_is_no_model_is_refused() {
    let workspace = with_model();
    for (flags, words) in
        [("--base-url http://127.0.0.1:1", "needs no server"), ("--backend openai-embeddings", "only plain generation")]
    {
        assert_refused(&predict(&workspace, flags), 2, words);
    }
    let edited = |pointer: &str, value: Value| {
        let mut model = fitted(10.0, 4);
        *model.pointer_mut(pointer).unwrap() = value;
        model.to_string()
    };
    for (content, words) in [
        ("{".into(), "is not the result of `tokpace fit`"),
        ("{\"completed\": 1}".into(), "is not the result of `tokpace fit`"),
        (edited("/tokpace/format_version", json!(2)), "newer format"),
        (edited("/tokpace/fit/model/slots", json!(0)), "damaged"),
        (edited("/tokpace/fit/model/costs/step_ms", json!(-1)), "damaged"),
        (edited("/tokpace/fit/model/scheduling", json!("other")), "damaged"),
    ] {
        workspace.write("fitted.json", content);
        assert_refused(&predict(&workspace, ""), 2, words);
    }
}

#[test]
fn a_fit_finds_the_simulators_slots_and_cache_and_its_file_predicts() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--max-num-seqs 6");
    let ran = workspace.run(&format!("fit --base-url {url} --time-budget 20s --max-model-len 2048 {SAVED}"));
    assert_eq!(ran.exit, Some(0));
    assert_eq!(ran.ours("/fit/model/slots"), 6);
    assert_eq!(ran.ours("/fit/model/cache_block_tokens"), 16);
    assert!(workspace.read("result.html").contains("Fitted model"));

    std::fs::rename(workspace.path("result.json"), workspace.path("fitted.json")).unwrap();
    let predicted = predict(&workspace, "--max-concurrency 2 --num-prompts 8");
    assert_eq!(predicted.outcome(), (0, 8, 0));
    assert_eq!(predicted.ours("/simulated"), true);
}

#[test]
fn a_fit_takes_no_workload() {
    let mock = Mock::healthy();
    let ran = Workspace::new().run(&format!("fit --base-url {} --request-rate 3", mock.url));
    assert_refused(&ran, 2, "give --request-rate to `tokpace predict`");
}
