//! LoRA adapters.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::support::Workspace;
use serde_json::json;

#[test]
fn adapters_are_assigned_in_turn_at_random_or_by_popularity() {
    let workspace = Workspace::new();
    let models = |flags: &str| {
        workspace.plan(&format!("--lora-modules a b c --input-len 2 --num-prompts 3300 {flags}")).planned("/body/model")
    };
    assert_eq!(models("--lora-assignment round-robin")[..4], ["a", "b", "c", "a"]);
    assert_eq!(
        models("--lora-assignment round-robin --multi-turn --multi-turn-num-turns 2")[..4],
        ["a", "a", "b", "b"]
    );
    for (flags, expected) in [("", [1100, 1100, 1100]), ("--lora-assignment zipf", [1800, 900, 600])] {
        let models = models(flags);
        let counts = ["a", "b", "c"].map(|name| models.iter().filter(|model| *model == name).count());
        assert!(counts.iter().zip(expected).all(|(count, expected)| count.abs_diff(expected) < 90), "{counts:?}");
    }
}

#[test]
fn each_adapter_has_its_own_figures_and_an_unlisted_one_is_refused_before_any_load() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--lora-modules a b --fault http-500:25%");
    assert_refused(&workspace.serve(&url, "--lora-modules a x"), 2, "does not list the adapter \"x\"; only: sim, a, b");
    let ran =
        workspace.serve(&url, "--lora-modules sim a --lora-assignment round-robin --num-prompts 8 --max-concurrency 1");
    let figures = |name: &str| {
        ["completed", "failed", "total_output_tokens"].map(|key| ran.ours("/metrics/by_adapter")[name][key].clone())
    };
    assert_eq!(json!([figures("sim"), figures("a")]), json!([[4, 0, 32], [2, 2, 16]]));
    assert!(ran.stdout.contains("By Adapter"));
    assert!(ran.ours("/metrics/by_adapter/a/latencies/ttft/samples") == 2);
}

#[test]
fn engines_that_answer_to_any_model_name_get_the_adapter_in_their_own_way() {
    let engine = |owner: &'static str| {
        Mock::new(move |request| match request.path.as_str() {
            "/v1/models" => Some(plain(200, json!({"data": [{"id": "m", "owned_by": owner}, {"id": "b"}]}))),
            "/lora-adapters" => Some(plain(200, json!([{"id": 0, "path": "/x/a.gguf"}, {"id": 1, "path": "b.gguf"}]))),
            _ => None,
        })
    };
    for (owner, key, value) in [
        ("llamacpp", "lora", json!([{"id": 0, "scale": 0.0}, {"id": 1, "scale": 1.0}])),
        ("sglang", "lora_path", json!("b")),
    ] {
        let workspace = Workspace::new();
        let mock = engine(owner);
        assert_refused(
            &workspace.serve(&mock.url, "--lora-modules c --skip-server-check"),
            2,
            "does not list the adapter \"c\"",
        );
        workspace.serve(&mock.url, "--lora-modules b");
        assert_eq!(mock.generations()[0].body[key], value);
    }
}
