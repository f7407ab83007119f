//! Conversations, in which the server's replies feed the next turn.

use crate::mock::*;
use crate::support::{Ran, Workspace};
use serde_json::{Value, json};

/// Each reply reasons, and then says which request it answers.
pub fn numbering_server(fails: fn(&Request) -> bool) -> Mock {
    Mock::generating(move |request| {
        let delta = |key: &str, text: String| event(json!({"choices": [{"delta": {key: text}}]}));
        let answer = delta("content", format!("\"{}\"\n", request.header("x-request-id").unwrap()));
        let reply = delta("reasoning", "hm".into()) + &answer + &event("[DONE]") + "0\r\n\r\n";
        if fails(request) { plain(500, "no") } else { vec![write(STREAM_HEAD), Step::Sleep(3), write(reply)] }
    })
}

pub fn records(workspace: &Workspace) -> Vec<Value> {
    let lines = workspace.read("result.records.jsonl");
    let mut records: Vec<Value> =
        lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get("request").cloned()).collect();
    records.sort_by_key(|record| record["asked"]["index"].as_u64());
    records
}

pub fn talks(ran: &Ran) -> [u64; 4] {
    ["completed", "failed", "cut_short", "turns_not_sent"]
        .map(|key| ran.ours("/metrics/conversations")[key].as_u64().unwrap())
}

#[test]
fn each_turn_holds_the_real_replies_so_far_without_their_reasoning() {
    let workspace = Workspace::new();
    let mock = numbering_server(|_| false);
    let ran = workspace.serve(
        &mock.url,
        "--multi-turn --num-prompts 40 --max-concurrency 8 --threads 2 --per-turn-input-len 5 --request-id-prefix r",
    );
    assert_eq!((ran.outcome(), talks(&ran)), ((0, 120, 0), [40, 0, 0, 0]));
    let mut sent = mock.generations();
    sent.sort_by_key(|request| request.header("x-request-id").unwrap()[1..].parse::<u64>().unwrap());
    for (number, turns) in sent.chunks(3).enumerate() {
        let [first, second, third] = [0, 1, 2].map(|turn| turns[turn].body["messages"].as_array().unwrap());
        assert!(first.len() == 1);
        assert!(third.len() == 5);
        assert!(second.starts_with(first));
        assert!(third.starts_with(second));
        let replies =
            [0, 1].map(|turn| json!({"role": "assistant", "content": format!("\"r{}\"\n", number * 3 + turn)}));
        assert_eq!([&third[1], &third[3]], replies.each_ref());
        assert_eq!(third[4]["content"][0]["text"].as_str().unwrap().split(' ').count(), 5);
    }
}

#[test]
fn a_conversation_keeps_its_slot_and_its_server_while_it_thinks() {
    let workspace = Workspace::new();
    let servers = [numbering_server(|_| false), numbering_server(|_| false)];
    let flags = format!(
        "--base-url {} --multi-turn --multi-turn-concurrency 1 --multi-turn-delay-ms 40 --num-prompts 3",
        servers[1].url
    );
    assert_eq!(workspace.serve(&servers[0].url, &flags).outcome(), (0, 9, 0));
    assert_eq!(servers.map(|server| server.generations().len()), [6, 3]);
    for pair in records(&workspace).windows(2) {
        let [ended, due, sent] =
            [&pair[0]["reply"]["ended"], &pair[1]["dispatch"]["due"], &pair[1]["dispatch"]["sent"]]
                .map(|at| at.as_i64().unwrap());
        // The user thinks before the next conversation too.
        assert_eq!((due - ended, sent >= due), (40_000_000, true));
    }
}

#[test]
fn a_failed_turn_or_the_end_of_the_duration_ends_a_conversation() {
    let workspace = Workspace::new();
    let mock = numbering_server(|request| request.header("x-request-id") == Some("r4"));
    let ran = workspace.serve(&mock.url, "--multi-turn --num-prompts 3 --request-rate 100 --request-id-prefix r");
    assert_eq!((ran.outcome(), talks(&ran)), ((1, 7, 1), [2, 1, 0, 1]));
    assert_eq!(["1", "2", "3"].map(|turn| ran.ours("/metrics/by_turn")[turn]["completed"].clone()), [3, 2, 2]);

    let slow = "--multi-turn --multi-turn-delay-ms 3600000 --request-rate 1000";
    let cut = workspace.serve(&mock.url, &format!("{slow} --duration 30m --num-prompts 9"));
    assert_eq!((cut.outcome(), talks(&cut)), ((0, 3, 0), [0, 0, 3, 6]));
}

#[test]
fn history_grows_and_is_cached_in_every_api() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("");
    for backend in ["openai-chat", "openai-responses", "anthropic-messages"] {
        let ran = workspace.serve(&url, &format!("--multi-turn --backend {backend} --num-prompts 2 --num-warmups 1"));
        assert_eq!(
            (ran.lasting_codes(), &ran.result["input_lens"]),
            (vec![], &json!([36, 80, 124, 36, 80, 124])),
            "{backend}"
        );
        assert_eq!(
            ["1", "2", "3"].map(|turn| ran.ours("/metrics/by_turn")[turn]["cached_tokens"].clone()),
            [0, 64, 160]
        );
        assert!(ran.stdout.contains("By Turn"));
        assert!(ran.result["conversations_completed"] == 2);
    }
    let shared = "--multi-turn-prefix-global-ratio 0.25 --multi-turn-prefix-conversation-ratio 0.5";
    let ran =
        workspace.serve(&url, &format!("--multi-turn {shared} --input-len 128 --num-prompts 2 --max-concurrency 1"));
    assert_eq!((ran.lasting_codes(), &ran.result["total_input_tokens"]), (vec![], &json!(6 * 132)));
    assert_eq!(ran.ours("/metrics/cached_tokens"), 32 + 4 * 96);
}

#[test]
fn a_server_that_drops_the_history_is_noticed() {
    let ran = Workspace::new().serve(&Mock::healthy().url, "--multi-turn --skip-tokenizer-init");
    assert_eq!(ran.lasting_codes(), [] as [&str; 0], "estimates prove nothing");
    let ran = crate::tokenizers::workspace_with_tokenizer().serve(&Mock::healthy().url, "--multi-turn --input-len 200");
    assert!(ran.ours("/verdict/reasons").to_string().contains("too few tokens in 12 of 12 prompts"));
}

#[test]
fn sharegpt_gives_the_users_turns_and_the_lengths_of_the_answers() {
    let workspace = crate::tokenizers::workspace_with_tokenizer();
    let row = |turns: &[(&str, &str)]| json!({"conversations": turns.iter().map(|(from, value)| json!({"from": from, "value": value})).collect::<Value>()});
    let long = row(&[
        ("system", "S"),
        ("gpt", "cut off"),
        ("human", "Q1"),
        ("gpt", "w"),
        ("human", "Q2"),
        ("gpt", "w w"),
        ("human", "Q3"),
        ("gpt", "w w w"),
        ("human", "Q4"),
    ]);
    workspace.write("a.json", json!([row(&[("human", "Q"), ("gpt", "A")]), long]).to_string());
    let plan = |flags: &str| {
        workspace.plan(&format!("--dataset-name sharegpt --dataset-path a.json --multi-turn --num-prompts all {flags}"))
    };
    let ran = plan("--backend anthropic-messages");
    assert_eq!(
        (json!(ran.planned("/body/max_tokens")), json!(ran.planned("/body/system"))),
        (json!([2, 3, 4]), json!(["S", "S", "S"]))
    );
    assert_eq!(
        json!([0, 2, 4].map(|place| ran.planned(&format!("/body/messages/{place}/content"))[2].clone())),
        json!(["Q1", "Q2", "Q3"])
    );
    assert!(ran.stderr.contains("skipped 1 row with too few turns"));
    assert_eq!(
        ["--multi-turn-max-turns 2", "--max-model-len 10", "--multi-turn-min-turns 1"]
            .map(|flags| plan(flags).planned("/index").len()),
        [2, 2, 4]
    );
}
