//! An event or whole reply of Anthropic's Messages API.

use super::said::{Said, Text, count, filled, is_error, items, parse};
use crate::record::Usage;
use serde::Deserialize;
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
        }
        // Its count of output tokens is only a placeholder.
        Some("message_start") => {
            said.usage = Usage { output: None, ..usage(&parse::<Value>(data)?["message"]["usage"], so_far) };
        }
        Some("content_block_start") => add_blocks(&[&parse::<Value>(data)?["content_block"]], &mut said, text),
        Some("message_delta") => {
            said.usage = usage(&parse::<Value>(data)?["usage"], so_far);
            said.finish_reason = filled(&delta.stop_reason).map(finish_reason);
        }
        Some("message_stop") => said.ends = true,
        Some("message") => {
            let message: Value = parse(data)?;
            add_blocks(&items(&message["content"]).collect::<Vec<_>>(), &mut said, text);
            said.usage = usage(&message["usage"], so_far);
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
    }
}

/// This API counts cached prompt tokens apart from the others, and a later event may leave them out.
fn usage(usage: &Value, so_far: Usage) -> Usage {
    let parts =
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"].map(|key| count(&usage[key]));
    Usage {
        input: parts.into_iter().flatten().reduce(u32::saturating_add).filter(|&tokens| tokens > 0).max(so_far.input),
        output: count(&usage["output_tokens"]).filter(|&tokens| tokens > 0),
        cached: parts[1],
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
