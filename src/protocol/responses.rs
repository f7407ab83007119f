//! An event or whole reply of OpenAI's Responses API.

use super::decoded_event::{
    DecodedEvent, Text, above_zero, count, filled, is_error, items, model_of, parse, reasoning_tokens,
};
use crate::record::{BlankKind, Usage};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    delta: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

pub fn read<'a>(data: &'a [u8], text: &mut String) -> Result<DecodedEvent<'a>, String> {
    let event: Event = parse(data)?;
    let mut decoded = DecodedEvent { is_error: is_error(event.error), ..DecodedEvent::default() };
    let delta = || event.delta.map(|json| serde_json::from_str(json.get())).transpose().map_err(|e| e.to_string());
    let kind = filled(&event.kind).map(|kind| kind.trim_start_matches("response."));
    decoded.blank = match kind {
        Some(kind) if kind.ends_with(".delta") => Some(BlankKind::Empty),
        Some("output_item.added") => Some(BlankKind::Opening),
        _ => None,
    };
    match kind {
        Some("output_text.delta" | "refusal.delta") => decoded.add_answer(filled(&delta()?), text),
        Some("function_call_arguments.delta" | "custom_tool_call_input.delta") => {
            decoded.add_answer(filled(&delta()?), text);
            decoded.calls_tool = true;
        }
        Some("reasoning_text.delta" | "reasoning_summary_text.delta" | "reasoning.delta") => {
            decoded.add_reasoning(filled(&delta()?), text);
        }
        // Of the items, only a tool call begins with something generated: its name.
        Some("output_item.added") => {
            let item = &parse::<Value>(data)?["item"];
            decoded.add_call_name(item["name"].as_str(), item["call_id"].as_str(), text);
        }
        Some(status @ ("completed" | "incomplete" | "cancelled")) => {
            end(&parse::<Value>(data)?["response"], status, &mut decoded);
        }
        Some("failed" | "error") => decoded.is_error = true,
        Some(_) => {}
        None => whole(&parse(data)?, &mut decoded, text),
    }
    Ok(decoded)
}

fn whole(response: &Value, decoded: &mut DecodedEvent, text: &mut String) {
    let of_kind =
        |reasons: bool| items(&response["output"]).filter(move |item| (item["type"] == "reasoning") == reasons);
    for part in of_kind(true).flat_map(|item| items(&item["content"]).chain(items(&item["summary"]))) {
        decoded.add_reasoning(part["text"].as_str(), text);
    }
    for item in of_kind(false) {
        let parts = items(&item["content"]).flat_map(|part| [&part["text"], &part["refusal"]]);
        parts.for_each(|part| decoded.add_answer(part.as_str(), text));
        decoded.add_call_name(item["name"].as_str(), item["call_id"].as_str(), text);
        decoded.add_answer(item["arguments"].as_str(), text);
    }
    end(response, "completed", decoded);
}

fn end(response: &Value, status: &str, decoded: &mut DecodedEvent) {
    let usage = &response["usage"];
    decoded.usage = Usage {
        input: above_zero(count(&usage["input_tokens"])),
        output: above_zero(count(&usage["output_tokens"])),
        cached: count(&usage["input_tokens_details"]["cached_tokens"]),
        reasoning: reasoning_tokens(usage),
        total: above_zero(count(&usage["total_tokens"])),
        cache_written: None,
    };
    decoded.model = model_of(response);
    let status = response["status"].as_str().unwrap_or(status);
    let reason = match (status, response["incomplete_details"]["reason"].as_str()) {
        ("completed", _) => "stop",
        ("incomplete", None | Some("max_output_tokens" | "max_tokens")) => "length",
        ("incomplete", Some(reason)) => reason,
        ("cancelled", _) => "cancelled",
        _ => "error",
    };
    decoded.finish_reason = Some(reason.to_owned().into());
    decoded.ends = true;
    decoded.is_error |= status == "failed";
}
