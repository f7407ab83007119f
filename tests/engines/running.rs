//! Servers that are running already, with their default flags, reached directly and through routers.

use crate::engine::{Engine, assert_audited, assert_valid, totals};
use crate::servers::{Server, free_port, installed, take_turn};
use crate::sglang_client::check_same_line;
use crate::support::{Ran, Workspace};
use serde_json::json;

/// Longer than a block of vLLM's cache.
const SEEDED: &str = "--seed 7 --num-prompts 2 --input-len 150 --output-len 2";
const WHEN_READY: &str = "--ready-check-timeout-sec 280";

/// It may still be starting.
fn start(engine: Engine, workspace: &Workspace) -> Server {
    let model = installed("model");
    let adapter = installed("lora");
    let line = match engine {
        Engine::Sglang => format!(
            "-m sglang.launch_server --model-path {model} --enable-metrics --lora-target-modules all --lora-paths a={adapter}"
        ),
        _ => format!("serve {model} --lora-modules a={adapter} --max-loras 2"),
    };
    let port = free_port();
    let mut command = workspace.command(engine.path());
    command.args(line.split(' ')).args(["--port", &port.to_string()]);
    command.args("--host 127.0.0.1 --served-model-name smol --enable-lora --max-lora-rank 8".split(' '));
    command.env("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "1").env("VLLM_RUNTIME_LORA_ALLOWED_PATH_PREFIXES", adapter);
    Server::spawn(workspace, &mut command, port)
}

fn router(workspace: &Workspace, program: &str, policy: &str, workers: &[&Server]) -> Server {
    let (name, subcommand) = program.split_once(' ').map_or((program, None), |(name, rest)| (name, Some(rest)));
    let port = free_port();
    let mut command = workspace.command(installed(&format!("router/bin/{name}")));
    command.args(subcommand).args("--host 127.0.0.1 --prometheus-host 127.0.0.1 --policy".split(' ')).arg(policy);
    command.args(["--port", &port.to_string(), "--prometheus-port", &free_port().to_string()]);
    command.arg("--worker-urls").args(workers.iter().map(|worker| &worker.url));
    Server::start(workspace, &mut command, port)
}

fn serve(workspace: &Workspace, server: &Server, flags: &str) -> Ran {
    workspace.serve(&server.url, &format!("{WHEN_READY} --tokenizer {} {flags}", installed("model")))
}

/// `counters` names the metrics that show the cache, where the server's own address has none.
#[track_caller]
fn assert_a_rerun_is_cold(workspace: &Workspace, server: &Server, counters: &str) {
    for _ in 0..2 {
        let ran = serve(workspace, server, &format!("{SEEDED} {counters}"));
        assert_audited(&ran);
        assert_eq!(
            (ran.ours("/workload/cache_salted"), ran.ours("/workload/cache_reset")),
            (&json!(true), &json!(false))
        );
        assert!(ran.ours("/metrics/cached_tokens").as_u64() < Some(8));
    }
}

/// Two turns for each, whose prompts have 300 and 404 tokens.
const AGENTS: &str = "--dataset-name agents --agent-system-len 0 --agent-context-len 300 --agent-input-len 100 \
                      --agent-turns 2 --agent-spread 0 --agent-spawn-share 0 --output-len 4 --max-think-time 0";

fn check_sessions(workspace: &Workspace, server: &Server) {
    let ran = serve(workspace, server, &format!("{AGENTS} --agent-tool-share 1 --num-prompts 2"));
    assert_audited(&ran);
    assert_eq!(ran.result["input_lens"], json!([300, 404, 300, 404]));
    assert!(ran.ours("/metrics/conversations/cache_hit_rate").as_f64() > Some(0.3));
}

/// A second turn finds its history in the cache only on the engine that had the first.
fn check_affinity(workspace: &Workspace, [one, other]: &[Server; 2]) {
    let router = router(workspace, "vllm-router", "consistent_hash", &[one, other]);
    let counters = format!("--metrics-url {} {}", one.url, other.url);
    let cached_tokens = |flags: &str| {
        let ran =
            serve(workspace, &router, &format!("{AGENTS} --num-prompts 12 --request-id-prefix r {counters} {flags}"));
        assert_valid(&ran);
        ran.ours("/metrics/cached_tokens").as_u64().unwrap()
    };
    // vLLM caches blocks of 128 tokens on a CPU.
    assert_eq!(cached_tokens(""), 12 * 256);
    assert!(cached_tokens("--no-session-headers") < 12 * 256);
}

fn check_directly(workspace: &Workspace, server: &Server) {
    let completions = serve(workspace, server, "");
    assert_audited(&completions);
    assert_eq!(totals(&completions), [192, 48]);
    // The weights alone are 538 MB, in a process that is not the one that listens.
    assert!(completions.ours("/hardware/peak_memory_bytes").as_u64() > Some(538_000_000));

    // The model answers in a few words, and then makes special tokens.
    workspace.write("greeting.txt", "Say hi.");
    let greeting = "--dataset-name custom --dataset-path greeting.txt --num-prompts 3 --temperature 0 --ignore-eos";
    let chat = serve(workspace, server, &format!("--backend openai-chat {greeting} --output-len 12"));
    assert_audited(&chat);
    assert_eq!((totals(&chat)[1], chat.ours("/accounts/corrected_replies")), (36, &json!(3)));
    for line in workspace.read("result.records.jsonl").lines().filter(|line| line.starts_with(r#"{"request""#)) {
        assert!(line.contains(r#""in_first_event":1,"in_later_events":11"#), "{line}");
    }

    let adapted =
        serve(workspace, server, &format!("--backend openai-chat {greeting} --output-len 12 --lora-modules a"));
    assert_audited(&adapted);
    assert_ne!(adapted.result["generated_texts"][0], chat.result["generated_texts"][0]);

    assert_a_rerun_is_cold(workspace, server, "");
    let with_own_salt = format!("{SEEDED} --extra-body.cache_salt same");
    let [_, warm] = [0, 1].map(|_| serve(workspace, server, &with_own_salt));
    assert_eq!(warm.lasting_codes(), ["cache_hits"]);
}

#[test]
fn vllm_with_either_front_end_and_both_behind_vllm_router() {
    let _turn = take_turn();
    let workspaces = [Engine::Vllm, Engine::VllmRust].map(Engine::workspace);
    let servers = [start(Engine::Vllm, &workspaces[0]), start(Engine::VllmRust, &workspaces[1])];
    let workspace = &workspaces[0];
    // Neither is measured while the other starts.
    servers.iter().for_each(|server| assert_valid(&serve(workspace, server, "--num-prompts 1")));
    for (server, owner) in servers.iter().zip(["vllm", "vllm-frontend-rs"]) {
        check_directly(workspace, server);
        let flags =
            format!("--enable-lora --lora-path {} --max-loras 2 --lora-assignment round-robin", installed("lora"));
        let load = "--num-prompts 4 --input-len 16 --output-len 4 --output-json result.json";
        let loaded = workspace.run(&format!("throughput --base-url {} {flags} {load}", server.url));
        assert_valid(&loaded);
        assert_eq!([loaded.ours("/server/owned_by"), loaded.ours("/server/version")], [owner, "0.36.0"]);
        assert!(!server.get("/v1/models").contains("tokpace-"));
    }

    check_sessions(workspace, &servers[0]);
    check_affinity(workspace, &servers);

    let router = router(workspace, "vllm-router", "round_robin", &[&servers[0], &servers[1]]);
    assert_a_rerun_is_cold(workspace, &router, &format!("--metrics-url {} {}", servers[0].url, servers[1].url));
    let unnamed = serve(workspace, &router, "");
    assert_valid(&unnamed);
    assert!(unnamed.stdout.contains("A router passes /metrics round its workers"));
    assert_eq!(unnamed.ours("/hardware"), &json!(null));
}

#[test]
fn sglang_by_itself_and_behind_smg() {
    let _turn = take_turn();
    let workspace = Engine::Sglang.workspace();
    let server = start(Engine::Sglang, &workspace);
    check_directly(&workspace, &server);
    check_sessions(&workspace, &server);
    check_same_line(&workspace, &server);
    let native = "--backend sglang --flags-of vllm";
    assert_a_rerun_is_cold(&workspace, &server, native);
    assert_audited(&serve(&workspace, &server, &format!("{native} --lora-modules a")));

    let router = router(&workspace, "smg launch", "round_robin", &[&server]);
    assert_a_rerun_is_cold(&workspace, &router, &format!("--metrics-url {}", server.url));
    let strict = serve(&workspace, &router, "--backend openai-responses");
    assert_eq!((strict.outcome(), strict.ours("/server/members_left_out")), ((0, 6, 0), &json!(["ignore_eos"])));
    assert_eq!(strict.ours("/hardware"), &json!(null));
}
