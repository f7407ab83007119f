//! Synthetic agents, sessions that are joined midway, and the rules of AgentX.

use crate::bad_input::assert_refused;
use crate::conversations::records;
use crate::mock::*;
use crate::session_files::{SESSIONS, lines, weka_request, weka_trace};
use crate::sessions::moment;
use crate::support::Workspace;
use serde_json::{Value, json};
use std::collections::HashSet;

const SMALL_AGENTS: &str = "--dataset-name agents --agent-system-len 320 --agent-context-len 200 --agent-input-len 100 \
                            --agent-output-len 10 --agent-turns 5 --agent-spread 0 --max-think-time 0";

/// Its turns are so far apart, and each adds a block.
fn steady_trace(turns: u64, gap_s: f64) -> Value {
    weka_trace((1..=turns).map(|turn| weka_request((turn - 1) as f64 * gap_s, 640 + turn * 64, 1..=10 + turn)))
}

#[test]
fn synthetic_agents_have_the_shape_that_their_flags_give() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--prefill-ms-per-token 0");
    let flags =
        format!("{SMALL_AGENTS} --agent-spawn-share 0 --agent-compact-at 800 --num-prompts 2 --max-concurrency 1");
    let ran = workspace
        .run(&format!("serve --base-url {url} {flags} --save-result --save-detailed --result-filename result.json"));
    assert_eq!((ran.lasting_codes(), &ran.result["input_lens"]), (vec![], &json!([520, 630, 740, 520, 630].repeat(2))));
    // Only the system prompt is left after a compaction, and shared between sessions.
    let cached = Vec::from_iter(records(&workspace).iter().map(|record| record["reply"]["usage"]["cached"].clone()));
    assert_eq!([&cached[3], &cached[5]], [320, 320]);

    let spawning =
        workspace.serve(&url, &format!("{SMALL_AGENTS} --agent-tool-share 1 --agent-spawn-share 1 --num-prompts 1"));
    let of_sub_agents = spawning.ours("/metrics/conversations/sub_agent_requests").as_u64().unwrap();
    assert!((4 * 2 * 4..=4 * 4 * 4).contains(&of_sub_agents));
    assert_eq!(spawning.outcome(), (0, 5 + of_sub_agents, 0));
}

#[test]
fn each_preset_has_about_its_stated_means() {
    for (preset, turns, reply) in [("coding", 22.0, 1_000.0), ("research", 15.0, 300.0)] {
        let flags = format!("--dataset-name agents --agent-preset {preset} --agent-spawn-share 0 --num-prompts 100");
        let short = "--agent-system-len 1 --agent-context-len 1 --agent-input-len 1 --agent-compact-at 100";
        let replies = Workspace::new().plan(&format!("{flags} {short}")).planned("/output_tokens");
        let mean = replies.iter().map(|tokens| tokens.as_f64().unwrap()).sum::<f64>() / replies.len() as f64;
        assert!((replies.len() as f64 / 100.0 / turns - 1.0).abs() < 0.2, "{preset} {}", replies.len());
        assert!((mean / reply - 1.0).abs() < 0.1, "{preset} {mean}");
    }
}

#[test]
fn a_session_that_is_joined_midway_finds_its_context_in_the_cache() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--prefill-ms-per-token 0");
    workspace.write("a.jsonl", lines(&[steady_trace(10, 0.11)]));
    let flags = format!("{SESSIONS} a.jsonl --join-sessions-at 50% --max-concurrency 1 --num-prompts 2 --output-len 2");
    let ran = workspace.serve(&url, &flags);
    assert_eq!((ran.outcome(), ran.lasting_codes()), ((0, 15, 0), vec![]));
    assert_eq!([ran.ours("/workload/priming_requests"), ran.ours("/metrics/conversations/joined_midway")], [1, 1]);
    let usage = &records(&workspace)[0]["reply"]["usage"];
    assert_eq!(usage["input"], 640 + 6 * 64);
    assert!(usage["cached"].as_u64() >= Some(640 + 5 * 64 - 16));
}

#[test]
fn agentx_marks_each_play_primes_it_and_says_what_was_waived() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    workspace.write("a.jsonl", lines(&[steady_trace(60, 0.1)]));
    let flags = "--scenario agentx --dataset-path a.jsonl --max-concurrency 2 --num-prompts 3 --request-id-prefix r";
    let ran = workspace.serve(&mock.url, flags);
    let (priming, measured): (Vec<_>, Vec<_>) =
        mock.generations().into_iter().partition(|request| request.head.contains("warmup"));
    assert_eq!((priming.len(), ran.outcome()), (2 * 11, (0, measured.len() as u64, 0)));
    assert!(priming.iter().all(|request| request.body["max_completion_tokens"] == 1));
    assert!(measured.iter().all(|request| request.body["ignore_eos"] == true));
    let marked = |request: &Request| {
        let text = request.body["messages"][0]["content"].as_str().unwrap();
        assert_eq!([&text[..5], &text[17..20]], ["[rid:", "]\n\n"]);
        (request.header("x-session-id").unwrap().to_owned(), text[..20].to_owned())
    };
    let plays = HashSet::<_>::from_iter(priming.iter().chain(&measured).map(marked));
    assert_eq!([plays.len(), HashSet::<_>::from_iter(plays.iter().map(|(_, marker)| marker)).len()], [3, 3]);

    assert_eq!(ran.ours("/agentx/submission_invalid_reasons"), &json!(["unsafe_override"]));
    assert!(ran.stdout.contains("not the published corpus"));
    let metric = |name: &str| ran.ours("/agentx/metrics")[name].as_f64().unwrap();
    assert!((metric("mean_ttft") * 1e3 - ran.result["mean_ttft_ms"].as_f64().unwrap()).abs() < 1e-6);
    assert!((metric("p90_intvty") * metric("p90_itl") - 1.0).abs() < 1e-9);
}

#[test]
fn agentx_cuts_the_time_in_which_nothing_is_in_flight_to_ten_seconds() {
    let workspace = Workspace::new();
    workspace.write("a.jsonl", lines(&[steady_trace(2, 5_000.0)]));
    let flags = "--scenario agentx --dataset-path a.jsonl --max-concurrency 1 --num-prompts 2 --output-len 1";
    assert_eq!(workspace.serve(&Mock::healthy().url, flags).outcome(), (0, 3, 0));
    let all = records(&workspace);
    let idle_ms = (moment(&all[2], "/dispatch/due") - moment(&all[1], "/reply/ended")) / 1_000_000;
    assert!((10_000..20_000).contains(&idle_ms), "{idle_ms}");
}

#[test]
fn agentx_counts_overflows_and_stops_when_priming_fails() {
    let workspace = Workspace::new();
    workspace.write("a.jsonl", lines(&[steady_trace(60, 0.1)]));
    let flags = "--scenario agentx --dataset-path a.jsonl --max-concurrency 1 --num-prompts 1 --output-len 2";
    let short = Mock::generating(|request| match request.number {
        ..13 => good(request),
        _ => plain(400, r#"{"error":{"message":"This model's Maximum Context length is 9"}}"#),
    });
    let reasons = workspace.serve(&short.url, flags).ours("/agentx/submission_invalid_reasons").to_string();
    assert!(reasons.contains("context_overflow_rate_exceeded"));
    assert_refused(&workspace.serve(&Mock::generating(|_| plain(500, "no")).url, flags), 1, "priming requests failed");
}

#[test]
fn flags_that_do_not_go_with_sessions_are_refused() {
    let workspace = Workspace::new();
    workspace.write("real.jsonl", r#"{"turns": [{"text": "a"}, {"text": "b"}]}"#);
    for (flags, words) in [
        ("--scenario agentx --dataset-path real.jsonl", "give --max-concurrency"),
        ("--scenario agentx --dataset-path real.jsonl --max-concurrency 1", "cannot be joined midway"),
        ("--dataset-name sessions --dataset-path real.jsonl --backend openai", "a backend that takes messages"),
        ("--dataset-name sessions --dataset-path real.jsonl --self-timed", "when each session began"),
        ("--dataset-name sessions", "--dataset-path"),
        ("--dataset-name agents --agent-compact-at 100", "--agent-compact-at must be above"),
        ("--dataset-name agents --session-header Content-Length", "a header of your own"),
    ] {
        assert_refused(&workspace.plan(flags), 2, words);
    }
}
