//! Playing sessions: what waits for what, what is carried forward, and the figures.

use crate::conversations::{numbering_server, records, talks};
use crate::mock::*;
use crate::session_files::{SESSIONS, lines, says, weka_request, weka_trace};
use crate::support::{Ran, Workspace};
use serde_json::{Value, json};
use std::collections::HashSet;

const MS: i64 = 1_000_000;

pub fn moment(record: &Value, pointer: &str) -> i64 {
    record.pointer(pointer).unwrap().as_i64().unwrap()
}

fn play(workspace: &Workspace, url: &str, rows: &[Value], flags: &str) -> Ran {
    workspace.write("a.jsonl", lines(rows));
    workspace.serve(url, &format!("{SESSIONS} a.jsonl --num-prompts all {flags}"))
}

fn delta(delta: Value) -> String {
    event(json!({"choices": [{"delta": delta}]}))
}

fn reply(events: String, finish: &str) -> Vec<Step> {
    let end = event(json!({"choices": [{"delta": {}, "finish_reason": finish}]})) + &event("[DONE]") + "0\r\n\r\n";
    vec![write(STREAM_HEAD), Step::Sleep(3), write(events + &end)]
}

/// The lead thinks for 0.4 s before its second turn. Its third waits for the aide, who begins 0.1 s after the first.
fn lead_and_aide() -> Value {
    let aide = [weka_request(0.2, 200, [7, 8, 9]), weka_request(0.65, 400, 7..=12)];
    weka_trace([
        weka_request(0.0, 300, 1..=4),
        json!({"t": 0.2, "type": "subagent", "agent_id": "w", "duration_ms": 550, "requests": aide}),
        weka_request(0.5, 3_000, [1, 2, 3, 4].into_iter().chain(20..62)),
        weka_request(0.8, 9_000, [1, 2, 3, 4].into_iter().chain(20..156)),
    ])
}

#[test]
fn a_turn_is_due_its_recorded_gap_after_the_replies_that_it_waits_for() {
    let workspace = Workspace::new();
    let mock = numbering_server(|_| false);
    for (flags, [to_aide, to_second, to_third]) in [
        ("", [100, 400, 200]),
        ("--trace-speed 4", [25, 100, 50]),
        ("--max-think-time 0.15", [100, 150, 150]),
        ("--max-think-time 0", [0, 0, 0]),
    ] {
        assert_eq!(play(&workspace, &mock.url, &[lead_and_aide()], flags).outcome(), (0, 5, 0));
        let all = records(&workspace);
        let agents = Vec::from_iter(all.iter().map(|record| record["asked"]["turn"]["agent"].as_u64().unwrap_or(0)));
        assert_eq!(agents, [0, 1, 0, 1, 0]);
        let due = |turn: usize| moment(&all[turn], "/dispatch/due");
        let ended = |turn: usize| moment(&all[turn], "/reply/ended");
        let is_near = |one: i64, other: i64| (one - other).abs() < 10;
        assert!(is_near(due(1), ended(0) + to_aide * MS), "{flags}");
        assert!(is_near(due(2), ended(1).max(ended(0) + to_second * MS)), "{flags}");
        assert!(is_near(due(4), ended(3).max(ended(2) + to_third * MS)), "{flags}");
        assert!(all.iter().all(|record| moment(record, "/dispatch/sent") >= moment(record, "/dispatch/due")));
    }
}

#[test]
fn prompts_have_their_recorded_lengths_by_the_servers_count_and_its_cache_gets_the_ideal_hits() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--prefill-ms-per-token 0");
    for backend in ["openai", "openai-chat", "openai-responses", "anthropic-messages"] {
        let flags = format!("--backend {backend} --max-think-time 0 --num-prompts 2 --max-concurrency 1");
        let ran = play(&workspace, &url, &[lead_and_aide()], &flags);
        assert_eq!((ran.lasting_codes(), talks(&ran)), (vec![], [2, 0, 0, 0]), "{backend}");
        assert_eq!(ran.result["input_lens"], json!([300, 200, 3_000, 400, 9_000].repeat(2)), "{backend}");
        assert_eq!(ran.result["output_lens"], json!([20].repeat(10)));
        let rate = |key: &str| ran.ours("/metrics/conversations")[key].as_f64().unwrap();
        let ideal = f64::from(256 + 192 + 46 * 64) / 12_900.0;
        assert!((rate("ideal_cache_hit_rate") - ideal).abs() < 1e-9, "{backend}");
        // The simulator caches whole blocks of 16.
        assert!((ideal - 3.0 * 16.0 / 12_900.0..=ideal + 1e-9).contains(&rate("cache_hit_rate")), "{backend}");
    }
}

#[test]
fn agents_that_a_capture_has_interleaved_are_told_apart() {
    let workspace = Workspace::new();
    let overlapping = |t: f64, ids: &[u64]| {
        let mut request = weka_request(t, ids.len() as u64 * 64, ids.to_vec());
        request["api_time"] = 5.into();
        request
    };
    let trace = weka_trace([
        overlapping(0.0, &[1, 2]),
        overlapping(1.0, &[1, 50]),
        overlapping(6.0, &[1, 2, 3]),
        overlapping(7.0, &[1, 50, 51]),
    ]);
    let ran = play(&workspace, &numbering_server(|_| false).url, &[trace], "--max-think-time 0");
    let agent = |record: &Value| record["asked"]["turn"]["agent"].as_u64().unwrap_or(0);
    assert_eq!(Vec::from_iter(records(&workspace).iter().map(agent)), [0, 1, 0, 1]);
    assert_eq!(ran.ours("/metrics/conversations/sub_agent_requests"), 2);
}

#[test]
fn an_empty_or_tool_only_reply_is_carried_forward_and_ends_nothing() {
    let workspace = Workspace::new();
    let mock = Mock::generating(|request| match request.number {
        0 => {
            let named = json!({"index": 0, "id": "real", "function": {"name": "grep", "arguments": "{\"for\":"}});
            let rest = json!({"index": 0, "function": {"arguments": "1}"}});
            reply(delta(json!({"tool_calls": [named]})) + &delta(json!({"tool_calls": [rest]})), "tool_calls")
        }
        1 => reply(String::new(), "stop"),
        _ => reply(delta(json!({"content": "ok"})), "stop"),
    });
    let result = json!([{"role": "tool", "tool_call_id": "c1", "content": "found"}]);
    let turns = [says("find"), result, says("and?")].map(|messages| json!({"messages": messages}));
    play(&workspace, &mock.url, &[json!({"turns": turns})], "");
    let messages = &mock.generations()[2].body["messages"];
    let call = json!({"id": "c1", "type": "function", "function": {"name": "grep", "arguments": "{\"for\":1}"}});
    assert_eq!(messages[1]["tool_calls"], json!([call]));
    assert_eq!(messages[3], json!({"role": "assistant", "content": "..."}));
}

#[test]
fn a_failure_ends_a_session_only_if_later_prompts_need_its_reply() {
    let workspace = Workspace::new();
    let mock = numbering_server(|request| request.header("x-request-id") == Some("r0"));
    let flags = "--request-id-prefix r --max-think-time 0";
    let recorded = play(&workspace, &mock.url, &[lead_and_aide()], flags);
    assert_eq!((recorded.outcome(), talks(&recorded)), ((1, 4, 1), [0, 1, 0, 0]));
    let real = play(&workspace, &mock.url, &[json!({"turns": [{"text": "a"}, {"text": "b"}]})], flags);
    assert_eq!((real.outcome(), talks(&real)), ((1, 0, 1), [0, 1, 0, 1]));
}

#[test]
fn a_session_keeps_its_identity_for_each_router() {
    let workspace = Workspace::new();
    let mock = Mock::generating(|request| {
        let token = format!("x-session-token: to-{}\r\n\r\n", request.header("x-session-id").unwrap_or("nobody"));
        let mut steps = good(request);
        steps[0] = write(STREAM_HEAD.replace("\r\n\r\n", &format!("\r\n{token}")));
        steps
    });
    let flags = "--max-think-time 0 --output-len 1 --request-id-prefix r --num-prompts 2";
    play(&workspace, &mock.url, &[lead_and_aide()], &format!("{flags} --session-header X-Mine"));
    for request in mock.generations() {
        let index: usize = request.header("x-request-id").unwrap()[1..].parse().unwrap();
        let session = format!("rsession-{}", index / 5);
        for name in ["X-Session-ID", "X-SMG-Routing-Key", "X-Correlation-ID", "X-Mine"] {
            assert_eq!(request.header(name), Some(&*session), "{name}");
        }
        let is_aide = index % 5 % 2 == 1;
        let own = if is_aide { format!("{session}-1") } else { session.clone() };
        assert_eq!(request.header("X-Dynamo-Session-ID"), Some(&*own));
        assert_eq!(request.header("X-Dynamo-Parent-Session-ID"), is_aide.then_some(&*session));
        assert_eq!(request.header("x-session-token"), (!index.is_multiple_of(5)).then_some(&*format!("to-{session}")));
    }
    play(&workspace, &mock.url, &[lead_and_aide()], &format!("{flags} --no-session-headers"));
    let later = &mock.generations()[10..];
    assert!(later.len() == 10 && later.iter().all(|request| !request.head.to_lowercase().contains("session")));
}

#[test]
fn the_figures_of_sessions_are_those_of_the_records_and_reach_the_reports() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--prefill-ms-per-token 0");
    let ran = play(&workspace, &url, &[lead_and_aide()], "--trace-speed 10");
    let all = records(&workspace);
    let ms_to = |turn: usize, token: fn(&[Value]) -> Option<&Value>| {
        let at = token(all[turn]["reply"]["token_times"].as_array().unwrap()).unwrap().as_i64().unwrap();
        (at - moment(&all[0], "/dispatch/sent")) as f64 / 1e6
    };
    let figure = |pointer: &str| ran.ours(&format!("/metrics/conversations/{pointer}")).as_f64().unwrap();
    assert!((figure("duration/median_ms") - ms_to(4, <[Value]>::last)).abs() < 1e-6);
    // The first reply starts a sub-agent, so the user's is the lead's second.
    assert!((figure("first_user_token/median_ms") - ms_to(2, <[Value]>::first)).abs() < 1e-6);
    assert!((figure("per_second") * ran.result["duration"].as_f64().unwrap() - 1.0).abs() < 1e-9);
    let completed = |groups: &str| {
        let groups = ran.ours(groups).as_object().unwrap().iter();
        Value::from_iter(groups.map(|(name, group)| (name.clone(), group["completed"].clone())))
    };
    assert_eq!(completed("/metrics/by_turn"), json!({"1": 2, "2": 2, "3": 1}));
    assert_eq!(completed("/metrics/by_context"), json!({"1-256": 1, "257-512": 2, "2049-4096": 1, "8193-16384": 1}));

    workspace.write("kept.json", ran.result.to_string());
    let report = workspace.run("report kept.json -o report.html -o report.md");
    assert_eq!(report.exit, Some(0));
    for text in [ran.stdout, workspace.read("report.html"), workspace.read("report.md")] {
        for words in ["session time", "by turn", "by context", "8193-16384", "ideal"] {
            assert!(text.to_lowercase().contains(words), "no {words} in {text:.3000}");
        }
    }
}

#[test]
fn two_runs_of_one_trace_share_no_text() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    for _ in 0..2 {
        play(&workspace, &mock.url, &[lead_and_aide()], "--backend openai --max-think-time 0 --output-len 1");
    }
    let openings = HashSet::<String>::from_iter(mock.prompts().iter().map(|prompt| prompt[..100].into()));
    assert_eq!(openings.len(), 4);
}
