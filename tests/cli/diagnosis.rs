//! What a run says of its limit. Fitted models give exact times; the simulator gives real metrics.

use crate::predicting::{SAVED, fitted, predict, with_model};
use crate::support::Workspace;

#[test]
fn a_queue_before_full_slots_is_named_with_the_engines_flag() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--max-num-seqs 2 --step-ms 20");
    let ran =
        workspace.serve(&url, "--max-concurrency 8 --num-prompts 16 --random-output-len 16 --sample-interval 0.1");
    assert_eq!(ran.ours("/diagnosis/limit"), "slots");
    assert!(ran.stdout.contains("Try: raise --max-num-seqs"));

    let part = |name: &str| ran.ours(&format!("/diagnosis/ttft/{name}_ms")).as_f64().unwrap();
    let whole = part("waiting") + part("prefill") + ran.ours("/diagnosis/ttft/outside_ms").as_f64().unwrap_or(0.0);
    assert!((whole - ran.result["mean_ttft_ms"].as_f64().unwrap()).abs() < 1e-6);
    assert!(part("waiting") > part("prefill"));
}

#[test]
fn a_queue_before_a_full_cache_is_not_taken_for_slots() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--kv-cache-tokens 256 --step-ms 10");
    let ran = workspace.serve(&url, "--max-concurrency 8 --num-prompts 8 --random-output-len 64");
    assert_eq!(ran.ours("/diagnosis/limit"), "kv_cache");
}

#[test]
fn replies_that_are_not_streamed_leave_the_limit_unknown() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--step-ms 20");
    let ran = workspace.serve(&url, "--disable-stream --random-output-len 32");
    assert_eq!(ran.ours("/diagnosis/limit"), "unknown");
    assert!(ran.ours("/diagnosis/ttft").is_null());
}

#[test]
fn each_load_has_its_own_limit() {
    let workspace = with_model();
    workspace.write("wide.json", fitted(10.0, 256).to_string());
    for (model, flags, limit) in [
        ("fitted", "--input-len 16 --output-len 64 --max-concurrency 1", "none"),
        ("fitted", "--input-len 16 --output-len 64 --max-concurrency 12", "slots"),
        ("wide", "--input-len 4000 --output-len 4 --max-concurrency 12", "prefill"),
        ("wide", "--input-len 16 --output-len 200 --max-concurrency 40", "decode"),
        ("wide", "--input-len 16 --output-len 64 --max-concurrency 1 --request-rate 5", "client"),
    ] {
        let ran = workspace.run(&format!("predict {model}.json {flags} --num-prompts 120 {SAVED}"));
        assert_eq!(ran.ours("/diagnosis/limit"), limit, "{flags}");
    }
}

#[test]
fn a_sweep_says_where_the_limit_changes() {
    let line = format!("sweep --fitted fitted.json --input-len 16 --output-len 64 --max-concurrency 1,2,8,16 {SAVED}");
    let ran = with_model().run(&line);
    let limits = ran.ours("/sweep/points").as_array().unwrap().iter().map(|point| point["limit"].as_str().unwrap());
    assert_eq!(Vec::from_iter(limits), ["none", "none", "slots", "slots"]);
    assert!(ran.stdout.contains("From 8 streams, the limit is slots"));
}

#[test]
fn a_comparison_says_which_part_moved() {
    let workspace = with_model();
    for (name, slots) in [("a", 8), ("b", 2)] {
        workspace.write("fitted.json", fitted(10.0, slots).to_string());
        predict(&workspace, "--max-concurrency 8 --num-prompts 400");
        // A comparison draws no conclusion from predictions, so these stand for measured runs.
        let mut result = workspace.json("result.json");
        result["tokpace"]["prediction"].take();
        result["tokpace"]["verdict"] = serde_json::json!({"status": "valid", "reasons": []});
        workspace.write(&format!("{name}.json"), result.to_string());
    }
    let compared = workspace.run("compare a.json b.json");
    assert!(compared.stdout.contains("Moved most, of a request's time: waiting"));
    assert!(compared.stdout.contains("→ slots"));
}
