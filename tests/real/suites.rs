//! The example suites on llama.cpp.

use crate::servers::{installed, take_turn};
use crate::support::{Ran, Workspace};
use serde_json::json;

fn run(workspace: &Workspace, suite: &str, flags: &str) -> Ran {
    let ran = workspace.run(&format!("suite {suite} --model {} {flags} -- -t 1 --offline", installed("smol.gguf")));
    assert_eq!((ran.exit, workspace.processes()), (Some(0), vec![]));
    ran
}

fn example(name: &str) -> String {
    format!("{}/examples/{name}.toml", env!("CARGO_MANIFEST_DIR"))
}

fn workspace() -> Workspace {
    Workspace::new().with("PATH", &installed("llama/bin"))
}

#[test]
fn the_smoke_test_passes_with_one_server_sized_for_both_loads() {
    let _turn = take_turn();
    let workspace = workspace();
    assert_eq!(run(&workspace, &example("llama-smoke"), "").stderr.matches("Starting: ").count(), 3);
    let result = workspace.json("results/chat_concurrency_1.json");
    assert!(result["total_output_tokens"] == 128);
    assert!(result["tokpace"]["engine"]["command"].to_string().contains("--parallel 4"));
    assert_eq!(workspace.json("results/offline.json")["total_num_tokens"], 8 * 48);
    assert_eq!(
        workspace.read("results/benchmark_results.md").matches("\n## ").count(),
        4 + usize::from(workspace.read("stdout").contains("suspect"))
    );
}

#[test]
fn the_cost_of_adapters_is_a_change_from_none() {
    let _turn = take_turn();
    let workspace = workspace();
    let small = "--engine llama.cpp --num-prompts 4 --num-warmups 0 --input-len 8 --output-len 2 --select run_1";
    let ran = run(&workspace, &example("lora-cost"), &format!("{small} --lora-path {}", installed("lora-a.gguf")));
    for count in [0, 1, 4] {
        let result = workspace.json(&format!("results/lora_max-loras_{count}_run_1.json"));
        assert_eq!(result["tokpace"]["metrics"]["by_adapter"].as_object().unwrap().len(), count);
        let row = ran.stdout.lines().find(|line| line.contains(&format!(" max-loras {count} "))).unwrap();
        assert_eq!(row.contains("%)"), count > 0);
    }
}

#[test]
fn the_same_prompts_find_nothing_cached_whether_or_not_they_share_a_prefix() {
    let _turn = take_turn();
    let workspace = workspace();
    let tests = "[defaults]\nengine = 'llama.cpp'\nseed = 1\nnum-prompts = 2\ninput-len = 32\noutput-len = 2\n\
                 max-concurrency = 1\nrepeats = 2\n[[test]]\nname = 'own'\n[[test]]\nname = 'shared'\nrandom-prefix-len = 32";
    workspace.write("s.toml", tests);
    assert_eq!(run(&workspace, "s.toml", "").stderr.matches("Starting the engine again").count(), 1);
    let cached =
        |name: &str| workspace.json(&format!("results/{name}.json"))["tokpace"]["metrics"]["cached_tokens"].clone();
    assert_eq!([cached("own_run_2"), cached("shared_run_2")], [json!(0), cached("shared_run_1")]);
    assert!(cached("shared_run_1").as_u64() >= Some(32));
}
