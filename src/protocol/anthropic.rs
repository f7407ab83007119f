//! An event or whole reply of Anthropic's Messages API.

use super::said::{Said, Text, above_zero, count, filled, is_error, items, model_of, parse, reasoning_tokens};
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

pub fn read<'a>(data: &'a [u8], text: &mut String, so_far: Usage) -> Result<Said<'a>, String> {
    let event: Event = parse(data)?;
    let mut said = Said { is_error: is_error(event.error), ..Said::default() };
    let delta = event.delta.unwrap_or_default();
    match filled(&event.kind) {
        Some("content_block_delta") => {
            said.add_reasoning(filled(&delta.thinking), text);
            said.add_answer(filled(&delta.text).or(filled(&delta.partial_json)), text);
            said.calls_tool = delta.partial_json.is_some();
            said.blank = delta.signature.is_none().then_some(BlankKind::Empty);
        }
        // Its count of output tokens is only a placeholder.
        Some("message_start") => {
            let message = &parse::<Value>(data)?["message"];
            said.usage = Usage { output: None, ..usage(&message["usage"], so_far) };
            said.model = model_of(message);
            said.blank = Some(BlankKind::Opening);
        }
        Some("content_block_start") => {
            add_blocks(&[&parse::<Value>(data)?["content_block"]], &mut said, text);
            said.blank = Some(BlankKind::Opening);
        }
        Some("message_delta") => {
            said.usage = usage(&parse::<Value>(data)?["usage"], so_far);
            said.finish_reason = filled(&delta.stop_reason).map(finish_reason);
        }
        Some("message_stop") => said.ends = true,
        Some("message") => {
            let message: Value = parse(data)?;
            add_blocks(&items(&message["content"]).collect::<Vec<_>>(), &mut said, text);
            said.usage = usage(&message["usage"], so_far);
            said.model = model_of(&message);
            said.finish_reason = message["stop_reason"].as_str().map(finish_reason);
        }
        Some("error") => said.is_error = true,
        _ => {}
    }
    Ok(said)
}

fn add_blocks(blocks: &[&Value], said: &mut Said, text: &mut String) {
    blocks.iter().for_each(|block| said.add_reasoning(block["thinking"].as_str(), text));
    for block in blocks {
        let input = block["input"].as_object().filter(|input| !input.is_empty()).map(|_| block["input"].to_string());
        said.add_answer(block["text"].as_str().or(block["name"].as_str()), text);
        said.add_answer(input.as_deref(), text);
        said.calls_tool |= block["name"].is_string();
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
