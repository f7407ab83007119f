use super::tests::{decode_as, kind, stream_as, times_ms};
use super::*;
use crate::record::{FailureKind, Nanos, Reply, Speech};
use crate::settings::Api;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

/// One byte of it lasts 0.5 ms.
fn slow_format() -> PcmFormat {
    PcmFormat::of_16_bits(1000, 1)
}

/// Part `i` arrives at `i + 1` ms.
fn body(api: Api, headers: &str, parts: &[&[u8]]) -> Reply {
    let head = format!("HTTP/1.0 200 OK\r\n{headers}\r\n\r\n");
    decode_as(api, [head.as_bytes()].into_iter().chain(parts.iter().copied()))
}

fn heard(length_ms: i64, gap_ms: i64) -> Option<Box<Speech>> {
    Some(Box::new(Speech { length: Nanos::millis(length_ms), longest_gap: Nanos::millis(gap_ms) }))
}

#[test]
fn a_header_is_no_sound_and_a_gap_is_the_time_with_nothing_left_to_play() {
    let header = slow_format().wav_header(None);
    // The first sound lasts until 5 ms, and the second from 8 ms to 13 ms.
    let parts: [&[u8]; _] = [&header[..9], &header[9..], &[0; 4], b"", b"", b"", b"", &[0; 10], b"", b"", &[0; 2]];
    let reply = body(Api::Speech, "Content-Type: audio/wav", &parts);
    assert_eq!((kind(&reply), times_ms(&reply), reply.speech), (None, vec![3, 8, 11], heard(8, 3)));
}

#[test]
fn bare_samples_have_the_rate_of_their_headers_or_else_openais() {
    let stated = "Content-Type: audio/pcm\r\nx-audio-sample-rate: 48000\r\nx-audio-channels: 2";
    assert_eq!(body(Api::Speech, stated, &[&[b'{'; 9600]]).speech, heard(50, 0));
    assert_eq!(body(Api::Speech, "Content-Type: audio/pcm", &[&[0; 9600]]).speech, heard(200, 0));
    assert_eq!(body(Api::Speech, "Content-Type: audio/L16; rate=16000", &[&[0; 9600]]).speech, heard(300, 0));
}

#[test]
fn what_is_not_samples_is_no_speech() {
    for (content_type, bytes, failure) in [
        ("audio/mpeg", &b"\xff\xfbabcd"[..], FailureKind::Unreadable),
        ("application/octet-stream", b"OggSabcd", FailureKind::Unreadable),
        ("application/octet-stream", br#"{"error":"no such voice"}"#, FailureKind::Unreadable),
        ("audio/wav", &[slow_format().wav_header(Some(8)), vec![0; 6]].concat(), FailureKind::Truncated),
        ("text/html", b"<html>Sign in</html>", FailureKind::Unreadable),
        ("application/json", br#"{"error":{"message":"no such voice"}}"#, FailureKind::ErrorEvent),
        ("audio/wav", &slow_format().wav_header(Some(0)), FailureKind::NoTokens),
    ] {
        assert_eq!(kind(&body(Api::Speech, &format!("Content-Type: {content_type}"), &[bytes])), Some(failure));
    }
}

#[test]
fn speech_in_events_needs_its_end() {
    let file = [slow_format().wav_header(Some(20)), vec![0; 20]].concat();
    let delta = json!({"type": "speech.audio.delta", "audio": BASE64_STANDARD.encode(file)});
    let whole = stream_as(Api::Speech, &[&delta, &delta, &json!({"type": "speech.audio.done"})]);
    assert_eq!((kind(&whole), whole.speech), (None, heard(20, 0)));
    assert_eq!(kind(&stream_as(Api::Speech, &[&delta])), Some(FailureKind::Truncated));
    let error = json!({"type": "speech.audio.error", "error": {"message": "out of memory"}});
    assert_eq!(kind(&stream_as(Api::Speech, &[&delta, &error])), Some(FailureKind::ErrorEvent));
}

#[test]
fn a_transcript_is_read_in_each_servers_form() {
    let delta = |text: &str| json!({"type": "transcript.text.delta", "delta": text});
    let done = json!({"type": "transcript.text.done", "text": "a b", "usage": {"output_tokens": 2}});
    let openais = stream_as(Api::Transcription, &[delta("a"), delta(" b"), done]);
    assert_eq!((times_ms(&openais), openais.usage.output), (vec![1, 2], Some(2)));
    let bare = stream_as(Api::Transcription, &["a", " b"]);
    let whole = body(Api::Transcription, "Content-Type: application/json", &[br#"{"text":"a b"}"#]);
    let plain = body(Api::Transcription, "Content-Type: text/plain; charset=utf-8", &[b"a b"]);
    for reply in [openais, bare, whole, plain] {
        assert_eq!((kind(&reply), reply.text.as_str()), (None, "a b"));
    }
    assert_eq!(kind(&body(Api::Transcription, "A: b", &[br#"{"text":""}"#])), None);
    assert_eq!(kind(&body(Api::Transcription, "A: b", &[b"{}"])), Some(FailureKind::NoTokens));
    assert_eq!(kind(&stream_as(Api::Transcription, &[delta("a")])), Some(FailureKind::Truncated));
}

#[test]
fn the_finish_of_one_part_of_long_audio_is_not_the_transcripts() {
    let event = r#"data: {"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]}"#.to_owned() + "\n\n";
    let cut_off = decode_as(Api::Transcription, ["HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n", &event]);
    assert_eq!(kind(&cut_off), Some(FailureKind::ConnectionLost));
}

#[test]
fn a_form_gives_its_fields_back_and_a_name_cannot_break_out() {
    let members = json!({"model": "m", "stream": true, "a\"\r\nb": [1, "x"], "none": null});
    let body = form::body(members.as_object().unwrap(), b"\r\n--\xff", "mp3");
    let expected: [(&str, &[u8]); _] =
        [("model", b"m"), ("stream", b"true"), ("a%22%0D%0Ab", b"1"), ("a%22%0D%0Ab", b"x"), ("file", b"\r\n--\xff")];
    assert_eq!(Vec::from_iter(form_fields(&body)), expected);
}
