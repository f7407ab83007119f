//! An event or whole reply of Anthropic's Messages API.

use super::decoded_event::{
    DecodedEvent, Text, above_zero, count, filled, is_error, items, model_of, parse, reasoning_tokens,
};
use crate::record::{BlankKind, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use std::borrow::Cow;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    delta: Option<Delta<'a>>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    partial_json: Option<Text<'a>>,
    signature: Option<IgnoredAny>,
    stop_reason: Option<Text<'a>>,
}

pub fn read<'a>(data: &'a [u8], text: &mut String, so_far: Usage) -> Result<DecodedEvent<'a>, String> {
    let event: Event = parse(data)?;
    let mut decoded = DecodedEvent { is_error: is_error(event.error), ..DecodedEvent::default() };
    let delta = event.delta.unwrap_or_default();
    match filled(&event.kind) {
        Some("content_block_delta") => {
            decoded.add_reasoning(filled(&delta.thinking), text);
            decoded.add_answer(filled(&delta.text).or(filled(&delta.partial_json)), text);
            decoded.calls_tool = delta.partial_json.is_some();
            decoded.blank = delta.signature.is_none().then_some(BlankKind::Empty);
        }
        // Its count of output tokens is only a placeholder.
        Some("message_start") => {
            let message = &parse::<Value>(data)?["message"];
            decoded.usage = Usage { output: None, ..usage(&message["usage"], so_far) };
            decoded.model = model_of(message);
            decoded.blank = Some(BlankKind::Opening);
        }
        Some("content_block_start") => {
            add_blocks(&[&parse::<Value>(data)?["content_block"]], &mut decoded, text);
            decoded.blank = Some(BlankKind::Opening);
        }
        Some("message_delta") => {
            decoded.usage = usage(&parse::<Value>(data)?["usage"], so_far);
            decoded.finish_reason = filled(&delta.stop_reason).map(finish_reason);
        }
        Some("message_stop") => decoded.ends = true,
        Some("message") => {
            let message: Value = parse(data)?;
            add_blocks(&items(&message["content"]).collect::<Vec<_>>(), &mut decoded, text);
            decoded.usage = usage(&message["usage"], so_far);
            decoded.model = model_of(&message);
            decoded.finish_reason = message["stop_reason"].as_str().map(finish_reason);
        }
        Some("error") => decoded.is_error = true,
        _ => {}
    }
    Ok(decoded)
}

fn add_blocks(blocks: &[&Value], decoded: &mut DecodedEvent, text: &mut String) {
    blocks.iter().for_each(|block| decoded.add_reasoning(block["thinking"].as_str(), text));
    for block in blocks {
        let input = block["input"].as_object().filter(|input| !input.is_empty()).map(|_| block["input"].to_string());
        decoded.add_answer(block["text"].as_str(), text);
        decoded.add_call_name(block["name"].as_str(), block["id"].as_str(), text);
        decoded.add_answer(input.as_deref(), text);
    }
}

/// This API counts cached prompt tokens apart from the others, and a later event may leave them out.
fn usage(usage: &Value, so_far: Usage) -> Usage {
    let cached = count(&usage["cache_read_input_tokens"]).or(so_far.cached);
    let cache_written = count(&usage["cache_creation_input_tokens"]).or(so_far.cache_written);
    let from_cache = cached.unwrap_or(0).saturating_add(cache_written.unwrap_or(0));
    // A later count wins, since the first may be an estimate.
    let input = match above_zero(count(&usage["input_tokens"])) {
        Some(uncached) => Some(uncached.saturating_add(from_cache)),
        None => above_zero(Some(from_cache)).max(so_far.input),
    };
    Usage {
        input,
        output: above_zero(count(&usage["output_tokens"])),
        cached,
        reasoning: reasoning_tokens(usage),
        total: None,
        cache_written,
    }
}

fn finish_reason(stop_reason: &str) -> Cow<'static, str> {
    match stop_reason {
        "end_turn" | "stop_sequence" => "stop".into(),
        "max_tokens" | "model_context_window_exceeded" => "length".into(),
        "tool_use" => "tool_calls".into(),
        other => other.to_owned().into(),
    }
}
