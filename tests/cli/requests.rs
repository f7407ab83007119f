//! What is sent.

use crate::mock::*;
use crate::support::Workspace;
use serde_json::json;
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

#[test]
fn a_completion_has_vllms_body_and_headers_and_nothing_else_is_generated() {
    let mock = Mock::healthy();
    let flags = "--top_k -1 --temp=0.5 --top-p 0.9 --extra-body {\"top_p\":0.1} --extra-body.a.b 2 \
                 --header X-A=b=c X-D=e --request-id-prefix id- --ready-check-timeout-sec 60 --max-concurrency 1";
    assert_eq!(Workspace::new().with("OPENAI_API_KEY", "key").serve(&mock.url, flags).outcome(), (0, 6, 0));
    let sent = mock.generations();
    let expected = json!({
        "model": "m", "prompt": sent[5].prompt(), "max_tokens": 8, "logprobs": null, "repetition_penalty": 1.0,
        "stream": true, "stream_options": {"include_usage": true}, "ignore_eos": true,
        "temperature": 0.5, "top_k": -1, "top_p": 0.1, "a": {"b": 2},
    });
    assert_eq!((sent.len(), sent[5].path.as_str(), &sent[5].body), (6, "/v1/completions", &expected));
    assert_eq!(["x-a", "x-d", "x-request-id"].map(|name| sent[5].header(name).unwrap()), ["b=c", "e", "id-5"]);
    assert!(mock.requests().iter().all(|request| request.header("authorization") == Some("Bearer key")));
}

#[test]
fn chat_finds_its_endpoint_and_takes_the_old_flag_name() {
    let mock = Mock::healthy();
    let ran = Workspace::new().serve(&mock.url, "--endpoint-type openai-chat --model org/real --served-model-name m");
    let sent = &mock.generations()[0];
    let expected = json!({
        "model": "m", "messages": [{"role": "user", "content": [{"type": "text", "text": sent.prompt()}]}],
        "max_completion_tokens": 8, "stream": true, "stream_options": {"include_usage": true}, "ignore_eos": true,
    });
    assert_eq!((sent.path.as_str(), &sent.body), ("/v1/chat/completions", &expected));
    assert_eq!((&ran.result["backend"], &ran.result["model_id"]), (&json!("openai-chat"), &json!("org/real")));
}

#[test]
fn the_model_comes_from_the_servers_list() {
    let list = json!({"data": [{"id": "alias", "root": "org/real"}, {"id": "other"}]});
    let mock = Mock::new(move |request| (request.path == "/v1/models").then(|| plain(200, &list)));
    assert_eq!(Workspace::new().serve(&mock.url, "").result["model_id"], "org/real");
    assert_eq!(mock.generations()[0].body["model"], "alias");
}

#[test]
fn several_base_urls_take_turns() {
    let one = Mock::healthy();
    let other = Mock::healthy();
    assert_eq!(Workspace::new().serve(&one.url, &format!("--base-url {}", other.url)).outcome(), (0, 6, 0));
    assert_eq!((one.generations().len(), other.generations().len()), (3, 3));
}

#[test]
fn a_warm_up_shares_no_text_with_the_run_and_is_outside_the_profile() {
    let mock = Mock::new(|request| request.path.ends_with("_profile").then(|| plain(200, "")));
    let ran = Workspace::new().serve(&mock.url, "--num-warmups 4 --seed 1 --random-prefix-len 8 --profile");
    assert_eq!(ran.outcome(), (0, 6, 0));
    let opening = |prompt: &String| prompt.split(' ').take(8).collect::<String>();
    let [warm, run] = [0..4, 4..10].map(|part| mock.prompts()[part].iter().map(opening).collect::<HashSet<_>>());
    assert!(run.len() == 1);
    assert!(warm.is_disjoint(&run));
    let mut posts: Vec<String> = mock
        .requests()
        .into_iter()
        .filter(|r| r.is_generation() || r.path.ends_with("_profile"))
        .map(|r| r.path)
        .collect();
    assert_eq!(posts[4], "/start_profile");
    posts.dedup();
    assert_eq!(posts, ["/v1/completions", "/start_profile", "/v1/completions", "/stop_profile"]);
}

#[test]
fn the_ready_check_waits_on_health_or_else_on_the_model_list() {
    for slow_route in ["/health", "/v1/models"] {
        let asked = AtomicUsize::new(0);
        let mock = Mock::new(move |request| {
            match (request.path == slow_route).then(|| asked.fetch_add(1, Ordering::SeqCst))? {
                0 | 1 => Some(plain(503, "loading")),
                _ => (slow_route == "/health").then(|| plain(200, "")),
            }
        });
        assert_eq!(Workspace::new().serve(&mock.url, "--ready-check-timeout-sec 200").outcome(), (0, 6, 0));
        assert!(mock.requests().iter().filter(|request| request.path == slow_route).count() >= 3);
    }
}

#[test]
fn a_cache_reset_is_asked_for_until_it_succeeds() {
    let asked = AtomicUsize::new(0);
    let mock = Mock::new(move |request| {
        (request.path == "/reset_prefix_cache")
            .then(|| plain(200, json!({"success": asked.fetch_add(1, Ordering::SeqCst) > 0})))
    });
    assert_eq!(Workspace::new().serve(&mock.url, "--reset-prefix-cache").outcome(), (0, 6, 0));
    assert_eq!(mock.requests().iter().filter(|request| request.path == "/reset_prefix_cache").count(), 2);
}
