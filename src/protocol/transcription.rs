//! An event or whole reply of a transcription: vLLM's chunks like chat's, OpenAI's typed events, or bare text.

use super::chunk;
use super::decoded_event::{DecodedEvent, Text, above_zero, count, filled, is_error, parse};
use crate::record::Usage;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    choices: Option<IgnoredAny>,
    delta: Option<Text<'a>>,
    text: Option<Text<'a>>,
    #[serde(default)]
    usage: Value,
    error: Option<&'a RawValue>,
}

pub fn is_bare_text(data: &[u8]) -> bool {
    !data.starts_with(b"{")
}

pub fn read<'a>(data: &'a [u8], text: &mut String) -> Result<DecodedEvent<'a>, String> {
    let mut decoded = DecodedEvent::default();
    if is_bare_text(data) {
        // An event comes without the space before its first word.
        text.extend((!text.is_empty()).then_some(' '));
        decoded.add_answer(Some(str::from_utf8(data).map_err(|error| error.to_string())?), text);
        return Ok(decoded);
    }
    let event: Event = parse(data)?;
    if event.choices.is_some() {
        return chunk::read(data, text);
    }
    decoded.is_error = is_error(event.error) || filled(&event.kind) == Some("error");
    let tokens = |key: &str| above_zero(count(&event.usage[key]));
    decoded.usage = Usage { input: tokens("input_tokens"), output: tokens("output_tokens"), ..Usage::default() };
    match filled(&event.kind) {
        Some("transcript.text.delta") => decoded.add_answer(filled(&event.delta), text),
        // It has all of the text once more. Silence has none, and is no failure.
        Some("transcript.text.done") | None if event.text.is_some() => {
            decoded.add_answer(filled(&event.text).filter(|_| text.is_empty()), text);
            decoded.finish_reason = Some("stop".into());
            decoded.ends = true;
        }
        _ => {}
    }
    Ok(decoded)
}
