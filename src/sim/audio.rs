//! What the simulator makes of audio: so many tokens for each second, in and out.

use super::http;
use crate::protocol::{PcmFormat, WavStart, form_fields};
use serde_json::{Value, json};

/// As Whisper's encoder has.
const INPUT_TOKENS_PER_S: f64 = 50.0;
const SPOKEN_WORDS_PER_S: f64 = 3.0;
const TOKENS_FOR_A_WORD: usize = 4;
/// 80 ms in `PcmFormat`'s default.
const BYTES_IN_A_TOKEN: usize = 3840;

/// Any other file than a WAV is taken to have 128 kbit a second.
fn seconds_in(file: &[u8]) -> f64 {
    match WavStart::of(file) {
        WavStart::Header { format, bytes, .. } => format.length_of(file.len() - bytes).as_secs(),
        _ => file.len() as f64 / 16_000.0,
    }
}

pub fn input_tokens(file: &[u8]) -> usize {
    (seconds_in(file) * INPUT_TOKENS_PER_S).ceil() as usize
}

/// A transcription's form as the body of a completion. `spoken_tokens` is the length of all of its transcript.
pub fn as_body(form: &[u8], token_of: impl Fn(&[u8]) -> u32) -> Value {
    let mut body = json!({});
    for (name, value) in form_fields(form) {
        let text = String::from_utf8_lossy(if name == "file" { &[] } else { value });
        match name {
            "file" => {
                body["prompt"] = json!(vec![token_of(value); input_tokens(value)]);
                body["spoken_tokens"] = json!((seconds_in(value) * SPOKEN_WORDS_PER_S).ceil() as u64);
            }
            "model" => body[name] = json!(text),
            "stream_include_usage" => {
                body["stream_options"] = json!({"include_usage": text.eq_ignore_ascii_case("true")})
            }
            _ => body[name] = serde_json::from_str(&text.to_lowercase()).unwrap_or_default(),
        }
    }
    body
}

pub fn speech_tokens(words: usize) -> u64 {
    (words * TOKENS_FOR_A_WORD) as u64
}

/// The head, and the header of a WAV file.
pub fn speech_opening() -> Vec<u8> {
    let header = PcmFormat::default().wav_header(None);
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: audio/wav\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n",
        header.len()
    );
    [head.as_bytes(), &header, b"\r\n"].concat()
}

pub fn silence(tokens: usize) -> String {
    http::chunk(&"\0".repeat(tokens * BYTES_IN_A_TOKEN))
}
