//! Replies of the Responses and Anthropic APIs, and of embeddings and rerank.

use super::tests::{decode_as, kind, stream_as, times_ms};
use crate::record::{FailureKind, Reply};
use crate::settings::Api;
use serde_json::{Value, json};

fn whole(api: Api, body: Value) -> Reply {
    decode_as(api, ["HTTP/1.0 200 OK\r\n\r\n".into(), body.to_string()])
}

fn responses_events() -> Vec<Value> {
    let usage = json!({"input_tokens": 9, "output_tokens": 4, "input_tokens_details": {"cached_tokens": 2}});
    vec![
        json!({"type": "response.created", "response": {"error": null}}),
        json!({"type": "response.output_item.added", "item": {"type": "message"}}),
        json!({"type": "response.reasoning_text.delta", "delta": "hm"}),
        json!({"type": "response.output_text.delta", "delta": ""}),
        json!({"type": "response.output_text.delta", "delta": "so"}),
        json!({"type": "response.output_text.done", "text": "so"}),
        json!({"type": "response.output_item.added", "item": {"type": "function_call", "name": "f"}}),
        json!({"type": "response.function_call_arguments.delta", "delta": "{}"}),
        json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}, "usage": usage}}),
    ]
}

fn anthropic_events() -> Vec<Value> {
    let delta = |delta: Value| json!({"type": "content_block_delta", "delta": delta});
    let usage =
        json!({"input_tokens": 4, "cache_read_input_tokens": 2, "cache_creation_input_tokens": 3, "output_tokens": 1});
    vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "content_block_start", "content_block": {"type": "thinking", "thinking": ""}}),
        delta(json!({"thinking": "hm"})),
        delta(json!({"signature": "abc"})),
        delta(json!({"text": "so"})),
        json!({"type": "ping"}),
        json!({"type": "content_block_start", "content_block": {"type": "tool_use", "name": "f", "input": {}}}),
        delta(json!({"partial_json": "{}"})),
        json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"input_tokens": 4, "output_tokens": 4}}),
        json!({"type": "message_stop"}),
    ]
}

#[test]
fn only_generated_output_is_a_token_event_and_cached_input_is_counted_in() {
    for (api, events) in [(Api::Responses, responses_events()), (Api::Anthropic, anthropic_events())] {
        let reply = stream_as(api, &events);
        assert_eq!((times_ms(&reply), &reply.failure), (vec![3, 5, 7, 8], &None), "{api:?}");
        assert_eq!((reply.text.as_str(), reply.answer_within(0..reply.text.len()).as_str()), ("hmsof{}", "sof{}"));
        assert_eq!(
            (reply.first_answer, reply.finish_reason.as_deref()),
            (reply.token_times.get(1).copied(), Some("length"))
        );
        assert_eq!([reply.usage.input, reply.usage.output, reply.usage.cached], [9, 4, 2].map(Some));
    }
}

#[test]
fn a_stream_that_fails_or_lacks_its_own_end_is_no_success() {
    let failed = json!({"type": "response.failed", "response": {"error": {"message": "it broke"}}});
    let error = json!({"type": "error", "error": {"message": "it broke"}});
    for (api, events, failure) in
        [(Api::Responses, responses_events(), failed), (Api::Anthropic, anthropic_events(), error)]
    {
        let ending_in =
            |last: String| stream_as(api, &events[..5].iter().map(Value::to_string).chain([last]).collect::<Vec<_>>());
        assert_eq!(ending_in(failure.to_string()).failure.unwrap().to_string(), "error_event: it broke");
        assert_eq!(kind(&ending_in("[DONE]".into())), Some(FailureKind::Truncated));
        assert_eq!(kind(&stream_as(api, &events[..2])), Some(FailureKind::NoTokens));
    }
    let unfinished = json!({"status": "in_progress", "output": [{"type": "message", "content": [{"text": "so"}]}]});
    assert_eq!(kind(&whole(Api::Responses, unfinished)), Some(FailureKind::Aborted));
}

#[test]
fn vectors_must_be_there_and_as_many_as_the_inputs() {
    let outcome = |api, body| kind(&whole(api, body));
    assert_eq!(outcome(Api::Embeddings, json!({"data": [{"embedding": "AAAA"}]})), None);
    assert_eq!(outcome(Api::Embeddings, json!({"data": [{"data": [[0.5], [0.5]]}]})), None);
    assert_eq!(
        outcome(Api::Embeddings, json!({"data": [{"embedding": [1]}, {"embedding": [2]}]})),
        Some(FailureKind::Unreadable)
    );
    assert_eq!(outcome(Api::Embeddings, json!({"error": {"message": "no"}})), Some(FailureKind::ErrorEvent));
    for empty in
        [json!({}), json!({"data": []}), json!({"data": [{"embedding": []}]}), json!({"data": [{"embedding": [null]}]})]
    {
        assert_eq!(outcome(Api::Embeddings, empty), Some(FailureKind::NoTokens));
    }
    assert_eq!(outcome(Api::Rerank, json!([{"score": 0.5, "index": 0}])), None);
    assert_eq!(outcome(Api::Rerank, json!([])), Some(FailureKind::NoTokens));
    let ranked = whole(Api::Rerank, json!({"results": [{"relevance_score": 0.1}], "usage": {"total_tokens": 7}}));
    assert_eq!((ranked.failure, ranked.usage.input), (None, Some(7)));
}

#[test]
fn sglangs_own_route_may_repeat_the_text_so_far_or_not() {
    let event = |text: &str, ids: &[u32], count: u32| {
        let finish = (count == 3).then(|| json!({"type": "length", "length": 3}));
        json!({"text": text, "output_ids": ids, "meta_info": {"finish_reason": finish, "completion_tokens": count}})
    };
    let repeating = [event("a", &[1], 1), event("aa", &[1, 1], 2), event("aa b", &[1, 1, 2], 3)];
    let incremental = [event("a", &[1], 1), event("a", &[1], 2), event(" b", &[2], 3)];
    for events in [repeating, incremental] {
        let reply = stream_as(Api::Generate, &events);
        assert_eq!((kind(&reply), times_ms(&reply), reply.usage.output), (None, vec![1, 2, 3], Some(3)));
        assert_eq!(reply.text, "aa b");
    }
    let aborted = json!({"text": "a", "meta_info": {"finish_reason": {"type": "abort", "message": "no room"}}});
    assert_eq!(kind(&stream_as(Api::Generate, &[aborted])), Some(FailureKind::Aborted));
}
