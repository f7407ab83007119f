use super::*;
use crate::record::{BlankKind, FailureKind, Nanos, Reply};
use crate::settings::Api;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use std::fs;

const STREAM_HEAD: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

fn chunk(data: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()
}

fn text(text: &str, finish: Option<&str>) -> String {
    json!({"choices": [{"text": text, "finish_reason": finish}]}).to_string()
}

fn delta(delta: Value) -> String {
    json!({"choices": [{"delta": delta, "finish_reason": null}]}).to_string()
}

fn usage(output: u32) -> String {
    json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": output}}).to_string()
}

fn decode<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Reply {
    decode_as(Api::Chat, parts)
}

/// Part `i` arrives at `i` ms. The connection closes after the last.
pub(super) fn decode_as<T: AsRef<[u8]>>(api: Api, parts: impl IntoIterator<Item = T>) -> Reply {
    let mut decoder = ReplyDecoder::new(api, &Default::default(), 1);
    (0..).zip(parts).for_each(|(ms, part)| decoder.feed(part.as_ref(), Nanos::millis(ms)));
    decoder.close(Nanos::NEVER);
    decoder.into_reply()
}

fn stream(events: &[&str]) -> Reply {
    stream_as(Api::Chat, events)
}

/// Event `i` arrives at `i + 1` ms.
pub(super) fn stream_as(api: Api, events: &[impl std::fmt::Display]) -> Reply {
    let events = events.iter().map(|event| chunk(format!("data: {event}\n\n").as_bytes()));
    decode_as(api, [STREAM_HEAD.into()].into_iter().chain(events).chain([chunk(b"")]))
}

fn api_of(capture: &str) -> Api {
    let apis = [
        ("responses", Api::Responses),
        ("messages", Api::Anthropic),
        ("embeddings", Api::Embeddings),
        ("rerank", Api::Rerank),
        ("generate", Api::Generate),
        ("transcription", Api::Transcription),
    ];
    apis.into_iter().find(|(name, _)| capture.contains(name)).map_or(Api::Chat, |(_, api)| api)
}

fn until_close(body: &str) -> Reply {
    decode(["HTTP/1.0 200 OK\r\n\r\n", body])
}

pub(super) fn times_ms(reply: &Reply) -> Vec<i64> {
    reply.token_times.iter().map(|at| at.0 / 1_000_000).collect()
}

pub(super) fn kind(reply: &Reply) -> Option<FailureKind> {
    reply.failure.as_ref().map(|failure| failure.kind)
}

fn captures() -> Vec<(String, Vec<u8>)> {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/captures")).unwrap();
    let mut captures: Vec<_> = (folder.map(|entry| entry.unwrap().path()))
        .map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), fs::read(&path).unwrap()))
        .collect();
    captures.sort();
    captures
}

#[test]
fn only_events_that_carry_output_are_tokens() {
    let role = delta(json!({"role": "assistant", "content": ""}));
    let finish = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}).to_string();
    let [a, empty, b] = ["a", "", "b"].map(|content| delta(json!({"content": content})));
    let reply = stream(&[&role, &a, &empty, "{}", "", &b, &finish, &usage(2), "[DONE]"]);
    assert_eq!((times_ms(&reply), reply.text.as_str(), kind(&reply)), (vec![2, 6], "ab", None));
    assert_eq!((reply.usage.output, reply.bare_finish), (Some(2), true));
}

#[test]
fn reasoning_and_tool_calls_are_output() {
    let old_name = delta(json!({"reasoning_content": "a"}));
    let both_names = delta(json!({"reasoning": "b", "reasoning_content": "b"}));
    let call = delta(json!({"tool_calls": [{"function": {"name": "f", "arguments": "{\"x\""}}]}));
    let reply = stream(&[&old_name, &both_names, &delta(json!({"tool_calls": []})), &call, "[DONE]"]);
    assert_eq!((times_ms(&reply), reply.text.as_str()), (vec![1, 2, 4], "abf{\"x\""));
    assert_eq!((reply.reasoned, reply.first_answer), (true, Some(Nanos::millis(4))));
}

#[test]
fn events_without_output_are_kept_as_blanks_until_the_finish() {
    let reply = stream(&[&text("", None), &text("é", None), &text("", Some("length")), &text("", None)]);
    assert_eq!((times_ms(&reply), kind(&reply)), (vec![2], None));
    let blanks = Vec::from_iter(reply.blanks.iter().map(|blank| (blank.kind, blank.at.as_millis(), blank.after)));
    assert_eq!(blanks, [(BlankKind::Empty, 1.0, 0), (BlankKind::Finish, 3.0, 1)]);
}

#[test]
fn reasoning_is_read_from_lists_of_parts_and_of_details() {
    let thinking = delta(json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "a"}]}]}));
    let details = delta(json!({"content": "", "reasoning_details": [{"type": "reasoning.text", "text": "b"}]}));
    let twice = delta(json!({"reasoning": "c", "reasoning_details": [{"text": "c"}]}));
    let answer = delta(json!({"content": [{"type": "text", "text": "d"}]}));
    let reply = stream(&[&thinking, &details, &twice, &answer, "[DONE]"]);
    assert_eq!(
        (times_ms(&reply), reply.text.as_str(), reply.answer_within(0..reply.text.len()).as_str()),
        (vec![1, 2, 3, 4], "abcd", "d")
    );
}

#[test]
fn cache_hits_are_read_under_each_name() {
    for closing in [
        json!({"usage": {"prompt_tokens_details": {"cached_tokens": 7}}}),
        json!({"usage": {"cached_tokens": 7}}),
        json!({"usage": {"prompt_cache_hit_tokens": 7, "prompt_tokens_details": {"cached_tokens": 0}}}),
        json!({"usage": {"cache_read_input_tokens": 7}}),
        json!({"timings": {"cache_n": 7}}),
    ] {
        assert_eq!(stream(&[&text("a", Some("stop")), &closing.to_string()]).usage.cached, Some(7), "{closing}");
    }
}

#[test]
fn an_odd_count_beside_the_usual_two_is_passed_over() {
    let usage = json!({"usage": {"completion_tokens": 1, "total_tokens": 9.0, "cached_tokens": -1, "prompt_tokens_details": 0}});
    let reply = stream(&[&text("a", Some("stop")), &usage.to_string()]);
    assert_eq!((kind(&reply), reply.usage.output, reply.usage.cached), (None, Some(1), None));
}

#[test]
fn a_model_that_takes_over_a_reply_is_the_one_that_it_came_from() {
    let [asked, fallback] = ["m", "small"].map(|model| json!({"model": model, "choices": [{"text": "a"}]}).to_string());
    assert_eq!(stream(&[&asked, &asked, &fallback, &asked, "[DONE]"]).model.as_deref(), Some("small"));
}

#[test]
fn only_a_known_finish_reason_is_a_success() {
    for (reason, failure) in [
        ("eos_token", None),
        ("MAX_TOKENS", None),
        ("content_filter", Some(FailureKind::Aborted)),
        ("insufficient_system_resource", Some(FailureKind::Aborted)),
        ("never heard of", Some(FailureKind::Aborted)),
    ] {
        assert_eq!(kind(&stream(&[&text("a", Some(reason)), "[DONE]"])), failure, "{reason}");
    }
}

#[test]
fn a_redirect_is_named_without_its_query() {
    let reply = decode(["HTTP/1.1 307 X\r\nLocation: /pool/v1/completions?key=k\r\nContent-Length: 0\r\n\r\n"]);
    assert_eq!(reply.failure.unwrap().message, "HTTP 307 redirects to /pool/v1/completions?***");
}

#[test]
fn a_finish_is_the_token_only_when_usage_counts_one() {
    let reply = stream(&[&text("", Some("stop")), &usage(1), "[DONE]"]);
    assert_eq!((times_ms(&reply), reply.stopped_at_once, kind(&reply)), (vec![1], true, None));
    assert_eq!(kind(&stream(&[&text("", Some("stop")), &usage(0), "[DONE]"])), Some(FailureKind::NoTokens));
}

#[test]
fn each_bad_ending_has_its_kind() {
    let token = text("a", None);
    for (events, expected) in [
        (&[&token, r#"{"error":{"message":"died"}}"#, "[DONE]"][..], FailureKind::ErrorEvent),
        (&[&text("a", Some("length")), r#"{"object":"error","message":"died"}"#], FailureKind::ErrorEvent),
        (&[&token, &text("", Some("abort")), &usage(1), "[DONE]"], FailureKind::Aborted),
        (&[&token, "{\"choices\":[", "[DONE]"], FailureKind::Unreadable),
        (&[&token, "[]", "[DONE]"], FailureKind::Unreadable),
        (&[&token, &usage(1)], FailureKind::Truncated),
        (&["[DONE]"], FailureKind::NoTokens),
        (&[], FailureKind::NoTokens),
    ] {
        assert_eq!(kind(&stream(events)), Some(expected), "{events:?}");
    }
    assert_eq!(kind(&decode([STREAM_HEAD])), Some(FailureKind::ConnectionLost));
    assert_eq!(kind(&decode([STREAM_HEAD, "zz\r\n"])), Some(FailureKind::Unreadable));
    assert_eq!(kind(&decode(["SSH-2.0\r\n"])), Some(FailureKind::Unreadable));
    assert_eq!(kind(&decode(["HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"])), Some(FailureKind::Unreadable));
    assert_eq!(kind(&until_close("<html>Sign in</html>")), Some(FailureKind::Unreadable));
    assert_eq!(kind(&until_close(&format!("data: {token}\n\ndata: {{\"cho"))), Some(FailureKind::Truncated));
}

#[test]
fn a_failure_has_the_servers_own_words() {
    let token = format!("data: {}\n\n", text("a", None));
    for ending in
        ["event: error\ndata: it died\n\n", "error: {\"message\":\"it died\"}\n\n", "{\"error\":\"it\\u001b died\"}"]
    {
        assert_eq!(until_close(&format!("{token}{ending}")).failure.unwrap().to_string(), "error_event: it died");
    }
    let refusal = decode(["HTTP/1.1 429 No\r\n\r\n{\"detail\":\"slow down\"}"]);
    assert_eq!(refusal.failure.unwrap().to_string(), "rate_limited: HTTP 429 slow down");
}

#[test]
fn every_legal_way_to_frame_events_reads_alike() {
    let a = text(" a", None);
    let b = text("b ", Some("length"));
    for body in [
        format!("data: {a}\r\n\r\ndata: {b}\r\n\r\n"),
        format!("data:{a}\r\rdata:{b}\r\r"),
        format!("\u{feff}: ping\n\nevent: message\nid: 7\nretry: 5\ndata: {a}\n\n\n: ping\ndata: {b}"),
        format!("data: {}\n\ndata: {b}\n\ndata: [DONE]\n", a.replace(':', ":\ndata: ")),
    ] {
        let reply = until_close(&body);
        assert_eq!((reply.text.as_str(), reply.token_times.len(), kind(&reply)), (" ab ", 2, None), "{body:?}");
    }
}

#[test]
fn a_connection_is_reused_only_after_a_clean_end() {
    let usable = |head: &str, after: &str| {
        let body = text("a", Some("stop"));
        let mut decoder = ReplyDecoder::new(Api::Chat, &Default::default(), 1);
        decoder.feed(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}{after}", body.len()).as_bytes(), Nanos::ZERO);
        assert!(decoder.is_over());
        assert!(decoder.reply().failure.is_none());
        decoder.leaves_connection_usable()
    };
    assert!(usable("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK", ""));
    assert!(!usable("HTTP/1.1 200 OK", "stray"));
    assert!(!usable("HTTP/1.1 200 OK\r\nconnection: Close", ""));
    assert!(!usable("HTTP/1.0 200 OK", ""));
}

#[test]
fn an_endless_event_or_head_is_cut_off() {
    let filler = vec![b'x'; 1 << 20];
    for (opening, limit) in [("HTTP/1.1 200 OK\r\n\r\ndata: ", "16 MiB"), ("HTTP/1.1 200 OK\r\nx: ", "64 KiB")] {
        let reply = decode([opening.as_bytes()].into_iter().chain(std::iter::repeat_n(filler.as_slice(), 17)));
        assert!(reply.failure.unwrap().message.contains(limit));
    }
}

#[test]
fn real_servers_replies_are_read_right() {
    let line = |(name, bytes): &(String, Vec<u8>)| {
        let Reply { token_times, blanks, usage, text, failure, .. } = decode_as(api_of(name), [bytes]);
        let outcome = failure.map_or_else(|| format!("{text:?}"), |failure| format!("{:.70}", failure.to_string()));
        let empty = blanks.iter().filter(|blank| blank.kind == BlankKind::Empty).count();
        let events = format!("{} events and {empty} empty", token_times.len());
        format!("{name}: {events}, {:?} in, {:?} out, {outcome}\n", usage.input, usage.output)
    };
    insta::assert_snapshot!(captures().iter().map(line).collect::<String>());
}

#[test]
fn real_servers_events_often_need_no_parsing() {
    let line = |(name, bytes): &(String, Vec<u8>)| {
        let mut pattern = pattern::Pattern::default();
        let mut unparsed = 0;
        for data in bytes.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"data: ")) {
            unparsed += 1;
            _ = pattern.read(data, &mut String::new(), |data, text| {
                unparsed -= 1;
                super::chunk::read(data, text)
            });
        }
        let tokens = decode([bytes]).token_times.len();
        (tokens > 2).then(|| format!("{name}: {unparsed} of {tokens}\n"))
    };
    insta::assert_snapshot!(captures().iter().filter_map(line).collect::<String>());
}

/// With one time for all parts, so that only the cuts differ.
fn decode_cut(api: Api, bytes: &[u8], mut cuts: Vec<usize>) -> Reply {
    cuts.extend([0, bytes.len()]);
    cuts.sort_unstable();
    let mut decoder = ReplyDecoder::new(api, &Default::default(), 1);
    cuts.windows(2).for_each(|ends| decoder.feed(&bytes[ends[0]..ends[1]], Nanos::ZERO));
    decoder.close(Nanos::ZERO);
    decoder.into_reply()
}

#[test]
fn a_capture_reads_alike_when_cut_at_any_byte_or_at_all_of_them() {
    for (name, bytes) in captures() {
        let whole = decode_cut(api_of(&name), &bytes, vec![]);
        assert_eq!(decode_cut(api_of(&name), &bytes, (0..bytes.len()).collect()), whole, "{name}");
        for cut in 0..bytes.len() {
            assert_eq!(decode_cut(api_of(&name), &bytes, vec![cut]), whole, "{name} at {cut}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_stream_reads_alike_for_any_split_even_when_damaged(
        words in prop::collection::vec("[ a你🙂\"\n]{1,4}", 1..8),
        line_end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
        chunk_size in 1..90usize,
        damage in prop::option::of((any::<prop::sample::Index>(), any::<u8>())),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..40),
    ) {
        let events = words.iter().map(|word| text(word, None)).chain([usage(7), "[DONE]".into()]);
        let body: String = events.map(|event| format!(": ping{line_end}data: {event}{line_end}{line_end}")).collect();
        let chunks = body.as_bytes().chunks(chunk_size).chain([&[][..]]).flat_map(chunk);
        let mut bytes: Vec<u8> = STREAM_HEAD.bytes().chain(chunks).collect();
        if let Some((place, byte)) = damage {
            *place.get_mut(&mut bytes) = byte;
        }
        let whole = decode_cut(Api::Chat, &bytes, vec![]);
        prop_assert_eq!(&decode_cut(Api::Chat, &bytes, cuts.iter().map(|cut| cut.index(bytes.len())).collect()), &whole);
        if damage.is_none() {
            prop_assert_eq!((whole.text, whole.token_times.len(), whole.failure), (words.concat(), words.len(), None));
        }
    }
}
