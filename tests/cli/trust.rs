//! What `valid` rests on with servers that are strict, hide things, or stand behind a router.

use crate::mock::*;
use crate::support::Workspace;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

fn listing(owner: &str) -> Vec<Step> {
    plain(200, json!({"data": [{"id": "m", "owned_by": owner}]}))
}

/// A server of this owner, with routes of its own.
fn owned_by(owner: &'static str, script: impl Fn(&Request) -> Option<Vec<Step>> + Send + Sync + 'static) -> Mock {
    Mock::new(move |request| if request.path.contains("/v1/models") { Some(listing(owner)) } else { script(request) })
}

/// A good reply whose closing event has these members too.
fn closing_with(request: &Request, members: Value) -> Vec<Step> {
    let mut steps = good(request);
    steps.insert(steps.len() - 1, write(event(members)));
    steps
}

pub fn strict(known: &'static [&str]) -> Mock {
    owned_by("system", move |request| {
        request.is_generation().then(|| {
            match request.body.as_object().unwrap().keys().find(|key| !known.contains(&key.as_str())) {
                Some(key) => plain(400, json!({"error": {"message": format!("Unknown parameter: '{key}'.")}})),
                None => good(request),
            }
        })
    })
}

fn asked(mock: &Mock, path: &str) -> usize {
    mock.requests().iter().filter(|request| request.path == path).count()
}

#[test]
fn a_strict_api_gets_only_what_it_takes_and_the_result_says_so() {
    let workspace = Workspace::new();
    let completions = strict(&["model", "prompt", "max_tokens", "stream", "stream_options", "logprobs"]);
    for flags in ["", "--num-warmups 1"] {
        let ran = workspace.serve(&completions.url, flags);
        assert_eq!(ran.outcome(), (0, 6, 0));
        assert_eq!(ran.ours("/server/members_left_out"), &json!(["repetition_penalty", "ignore_eos"]));
        assert_eq!(ran.ours("/settings/ignore_eos"), false);
        assert!(ran.stdout.contains("the model chose the replies' lengths"));
        assert_eq!(workspace.read("result.records.jsonl").lines().count(), 8);
    }
    let older_chat = strict(&["model", "messages", "max_tokens", "stream"]);
    let ran = workspace.serve(&older_chat.url, "--backend openai-chat");
    assert_eq!((ran.outcome(), &ran.result["total_output_tokens"]), ((0, 6, 0), &json!(48)));
}

#[test]
fn a_member_that_was_asked_for_is_never_left_out() {
    let workspace = Workspace::new();
    let mock = strict(&["model", "messages", "max_completion_tokens", "stream", "stream_options"]);
    let ran = workspace.serve(&mock.url, "--backend openai-chat --ignore-eos --num-prompts 1000000");
    assert_eq!((ran.exit, ran.codes()), (Some(1), vec!["no_tokens"]));
    assert!(ran.stdout.contains("Try: give --no-ignore-eos"));

    let quoting = Mock::generating(|request| match request.number {
        0 => plain(400, format!("the prompt was flagged: {}", request.body)),
        _ => [vec![Step::Sleep(150)], good(request)].concat(),
    });
    let ran = workspace.serve(&quoting.url, "");
    assert_eq!((ran.outcome(), ran.ours("/server/members_left_out")), ((1, 5, 1), &json!([])));

    let too_long = Mock::generating(|_| plain(400, "max_completion_tokens is too large"));
    assert_eq!(workspace.serve(&too_long.url, "--backend openai-chat").outcome(), (1, 0, 6));
    assert_eq!(too_long.generations().len(), 6);
}

#[test]
fn a_run_that_begins_again_has_new_prompts_for_the_server_that_took_the_first() {
    let slow = Mock::generating(|request| [vec![Step::Sleep(400)], good(request)].concat());
    let picky = strict(&["model", "messages", "max_completion_tokens", "stream", "stream_options"]);
    let ran = Workspace::new().serve(&format!("{} {}", slow.url, picky.url), "--backend openai-chat");
    assert_eq!(ran.outcome(), (0, 6, 0));
    assert_eq!(HashSet::<String>::from_iter(slow.prompts()).len(), slow.prompts().len());
}

#[test]
fn ollama_gets_its_limit_under_the_name_that_it_honours() {
    let mock = Mock::new(|request| (request.path == "/api/version").then(|| plain(200, json!({"version": "0.24"}))));
    Workspace::new().serve(&mock.url, "--backend openai-chat");
    let body = &mock.generations()[0].body;
    assert_eq!((&body["max_tokens"], body.get("max_completion_tokens")), (&json!(8), None));
}

#[test]
fn replies_must_come_from_the_model_that_was_asked_for() {
    let workspace = Workspace::new();
    let from = |model: &'static str| Mock::generating(move |request| closing_with(request, json!({"model": model})));
    assert_eq!(workspace.serve(&from("org/M-2026-01-31").url, "").lasting_codes(), [""; 0]);
    let fallback = from("m-mini");
    assert_eq!(workspace.serve(&fallback.url, "").lasting_codes(), ["other_model"]);
    assert_eq!(workspace.serve(&fallback.url, "--model m-mini --served-model-name m").lasting_codes(), [""; 0]);
}

#[test]
fn a_hosted_list_need_not_have_the_very_name() {
    let workspace = Workspace::new();
    for (list, exit) in [
        (json!({"data": [{"id": "models/big-20260101"}]}), 0),
        (json!({"data": [{"id": "other"}], "has_more": true}), 0),
        (json!({"data": [{"id": "big-mini"}]}), 2),
    ] {
        let mock = Mock::new(move |request| request.path.contains("/v1/models").then(|| plain(200, &list)));
        assert_eq!(workspace.serve(&mock.url, "--model big").exit, Some(exit));
    }
}

#[test]
fn a_200_that_any_route_gets_confirms_no_reset() {
    let workspace = Workspace::new();
    for body in [r#"{"error":"no such route"}"#, "{}", "<html></html>"] {
        let is_other = |request: &Request| !request.is_generation() && !request.path.contains("/v1/models");
        let mock = Mock::new(move |request| is_other(request).then(|| plain(200, body)));
        assert_eq!(workspace.serve(&mock.url, "--reset-prefix-cache").exit, Some(1), "{body}");
        assert_eq!(workspace.serve(&mock.url, "--seed 1").lasting_codes(), ["cache_unknown"], "{body}");
    }
}

#[test]
fn a_server_is_ready_once_it_lists_a_model_and_litellms_paid_check_is_not_called() {
    let lists = AtomicU64::new(0);
    let mock = Mock::new(move |request| match request.path.as_str() {
        "/health/readiness" => Some(plain(200, json!({"status": "healthy"}))),
        "/v1/models" if lists.fetch_add(1, SeqCst) < 2 => Some(plain(200, json!({"data": []}))),
        _ => None,
    });
    assert_eq!(Workspace::new().serve(&mock.url, "--ready-check-timeout-sec 200").outcome(), (0, 6, 0));
    assert_eq!((asked(&mock, "/health/readiness"), asked(&mock, "/health")), (3, 0));
}

#[test]
fn prompts_that_can_recur_are_kept_cold_by_the_gentlest_means_that_is_sure() {
    let workspace = Workspace::new();
    let sglang = |version: &'static str| {
        owned_by("sglang", move |request| match request.path.as_str() {
            "/get_server_info" => Some(plain(200, json!({"version": version}))),
            "/flush_cache" => Some(plain(200, "Cache flushed.")),
            _ => None,
        })
    };
    let smg = owned_by("self_hosted", |request| {
        let workers = json!({"workers": [{"connection_mode": "http", "runtime_type": "vllm"}]});
        (request.path == "/workers").then(|| plain(200, workers))
    });
    for (mock, salt_reset_and_switch) in [
        (owned_by("vllm-frontend-rs", |_| None), [true, false, false]),
        (sglang("1.0.1"), [true, false, false]),
        (sglang("0.4.9"), [true, true, false]),
        (smg, [true, false, false]),
        (owned_by("llamacpp", |_| None), [false, false, true]),
    ] {
        let ran = workspace.serve(&mock.url, "--seed 1");
        let body = &mock.generations()[0].body;
        let means =
            [body["cache_salt"].is_string(), ran.ours("/workload/cache_reset") == true, body["cache_prompt"] == false];
        assert_eq!((means, ran.lasting_codes()), (salt_reset_and_switch, vec![]), "{}", ran.ours("/server"));
    }
    assert_eq!(workspace.serve(&Mock::healthy().url, "--seed 1").lasting_codes(), ["cache_unknown"]);
}

#[test]
fn on_llama_cpp_a_shared_prefix_stays_shared_within_a_run_and_not_between_two() {
    let workspace = Workspace::new();
    let mock = owned_by("llamacpp", |_| None);
    for _ in 0..2 {
        assert_eq!(workspace.serve(&mock.url, "--seed 1 --random-prefix-len 32").lasting_codes(), [""; 0]);
    }
    let starts = HashSet::<String>::from_iter(mock.prompts().iter().map(|prompt| prompt[..60].to_owned()));
    assert_eq!(starts.len(), 2);
    assert!(mock.generations().iter().all(|request| request.body.get("cache_prompt").is_none()));
}

#[test]
fn on_llama_cpp_a_datasets_own_common_start_keeps_the_cache_on_and_a_chat_template_does_not() {
    let workspace = Workspace::new();
    workspace.write(
        "chat.jinja",
        "<|im_start|>system\nBe brief and kind.\n<|im_start|>user\n{{ messages[0].content }}\nReply:",
    );
    for (start, switch) in [("", json!(false)), (&"Read this first. ".repeat(20), json!(null))] {
        let mock = owned_by("llamacpp", |_| None);
        workspace.write("p.txt", ["Name a red fruit.", "Is water wet?"].map(|ask| format!("{start}{ask}\n")).concat());
        workspace
            .serve(&mock.url, "--dataset-name custom --dataset-path p.txt --chat-template chat.jinja --num-prompts 2");
        assert_eq!(mock.generations()[1].body["cache_prompt"], switch);
    }
}

#[test]
fn a_new_prompt_tells_a_warm_cache_from_a_prefill_elsewhere() {
    let workspace = Workspace::new();
    let usage = |cached: u64| json!({"usage": {"prompt_tokens_details": {"cached_tokens": cached}}});
    let decoder = Mock::generating(move |request| closing_with(request, usage(31)));
    let ran = workspace.serve(&decoder.url, "");
    assert_eq!((ran.lasting_codes(), ran.ours("/metrics/prefill_apart")), (vec![], &json!(true)));
    assert_eq!(decoder.generations().len(), 6);
    let ran = workspace.serve(&decoder.url, "--seed 1");
    assert_eq!((ran.lasting_codes(), ran.ours("/metrics/cached_tokens")), (vec!["cache_unknown"], &json!(null)));

    let seen = Mutex::new(HashSet::new());
    let cache = Mock::generating(move |request| {
        let is_new = seen.lock().unwrap().insert(request.prompt().to_owned());
        closing_with(request, usage(if is_new { 0 } else { 31 }))
    });
    assert_eq!(workspace.serve(&cache.url, "--seed 1").lasting_codes(), [""; 0]);
    assert_eq!(workspace.serve(&cache.url, "--seed 1").lasting_codes(), ["cache_hits"]);
}

#[test]
fn an_adapter_is_selected_on_sglang_only_in_a_way_that_its_route_reads() {
    let list = json!({"data": [{"id": "m", "owned_by": "sglang"}, {"id": "a", "owned_by": "sglang"}]});
    let mock = Mock::new(move |request| request.path.contains("/v1/models").then(|| plain(200, &list)));
    let plan = |backend: &str| {
        let flags = format!("--backend {backend} --lora-modules a --num-prompts 1 --dry-run --show-bodies");
        Workspace::new().run(&format!("serve --base-url {} {flags}", mock.url))
    };
    assert_eq!(plan("openai-chat").planned("/body/lora_path"), ["a"]);
    assert_eq!(plan("anthropic-messages").planned("/body/model"), ["m:a"]);
    assert!(plan("openai-responses").stderr.contains("would measure its base model"));
}

#[test]
fn metrics_that_go_round_workers_are_no_other_traffic_and_no_restart() {
    let workspace = Workspace::new();
    let reading = |counts: fn(u64) -> u64| {
        let readings = AtomicU64::new(0);
        let text = move || format!("vllm:generation_tokens_total {}\n", counts(readings.fetch_add(1, SeqCst)));
        let mock = Mock::new(move |request| (request.path == "/metrics").then(|| plain(200, text())));
        workspace.serve(&mock.url, "--sample-interval 0")
    };
    let router = reading(|number| [100, 5_000, 9_000][number as usize % 3]);
    assert_eq!((router.lasting_codes(), router.ours("/stability/restarted_by_s")), (vec![], &json!(null)));
    assert!(router.stdout.contains("A router passes /metrics round its workers"));
    let restarted = reading(|number| if number == 0 { 5_000 } else { 30 });
    assert_eq!(restarted.lasting_codes(), [""; 0]);
    assert!(restarted.stdout.contains("The server restarted"));
}

#[test]
fn each_of_several_servers_has_its_own_figures_and_failures() {
    let sound = Mock::healthy();
    let broken = Mock::generating(|_| plain(500, "out of memory"));
    let ran = Workspace::new().serve(&format!("{} {}", sound.url, broken.url), "");
    let by_server = ran.ours("/metrics/by_server");
    assert_eq!([&by_server[&sound.url]["completed"], &by_server[&broken.url]["failures"]["http_status"]], [3, 3]);
    assert!(ran.ours("/verdict/reasons/0/message").as_str().unwrap().ends_with(&format!("(3 on {})", broken.url)));
}

#[test]
fn a_run_with_nothing_to_check_against_says_so() {
    let mock = Mock::generating(|request| {
        let mut steps = good(request);
        *steps.last_mut().unwrap() = write(event("[DONE]") + "0\r\n\r\n");
        steps
    });
    let ran = Workspace::new().serve(&mock.url, "");
    assert_eq!(ran.ours("/accounts/checked_against"), &json!([]));
    assert!(ran.stdout.contains("Nothing to check against"));
}
