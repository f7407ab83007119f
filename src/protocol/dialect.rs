//! Puts chat messages and tools in the terms of the Responses and Anthropic APIs. What is already so passes through.

use super::decoded_event::items;
use super::prompt::{text_part, texts_in};
use crate::settings::Api;
use serde_json::{Map, Value, json};

type Members = Map<String, Value>;

/// Chat messages as the items of this API's list. What it keeps apart from them goes into `members`.
pub fn items_for(api: Api, messages: Vec<Value>, members: &mut Members) -> Vec<Value> {
    match api {
        Api::Anthropic => for_anthropic(messages, members),
        Api::Responses => for_responses(messages, members),
        _ => messages,
    }
}

pub fn for_responses(messages: Vec<Value>, members: &mut Members) -> Vec<Value> {
    for tool in tools(members).filter(|tool| tool["function"].is_object()) {
        *tool = tool["function"].take();
        tool["type"] = json!("function");
    }
    if let Some(choice) = members.get_mut("tool_choice").filter(|choice| choice["function"].is_object()) {
        *choice = json!({"type": "function", "name": choice["function"]["name"]});
    }
    let mut input = Vec::new();
    for mut message in messages {
        if message["role"] == "tool" {
            let output = joined(&message["content"]);
            input.push(json!({"type": "function_call_output", "call_id": message["tool_call_id"], "output": output}));
            continue;
        }
        let calls = take(&mut message, "tool_calls");
        if message["role"] == "assistant" {
            // llama.cpp knows an assistant's message only by its type.
            message = json!({"type": "message", "role": "assistant", "content": joined(&message["content"])});
        }
        for part in parts(&mut message) {
            if part["type"] == "text" {
                part["type"] = json!("input_text");
            } else if part["type"] == "image_url" {
                let mut image = part["image_url"].take();
                let mut converted = json!({"type": "input_image"});
                converted["detail"] = image.get("detail").cloned().unwrap_or(json!("auto"));
                converted["image_url"] = take(&mut image, "url");
                *part = converted;
            }
        }
        if calls.is_null() || !joined(&message["content"]).is_empty() {
            input.push(message);
        }
        input.extend(items(&calls).map(|call| {
            let name = &call["function"]["name"];
            let arguments = &call["function"]["arguments"];
            let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
            json!({"type": "function_call", "call_id": call["id"], "name": name, "arguments": arguments})
        }));
    }
    input
}

/// System messages become the member `system`.
pub fn for_anthropic(messages: Vec<Value>, members: &mut Members) -> Vec<Value> {
    anthropic_members(members);
    let (system, mut messages): (Vec<_>, Vec<_>) =
        messages.into_iter().partition(|message| message["role"] == "system" || message["role"] == "developer");
    if !system.is_empty() {
        let texts: Vec<String> = system.iter().map(|message| joined(&message["content"])).collect();
        members.insert("system".into(), texts.join("\n\n").into());
    }
    for message in &mut messages {
        for part in parts(message).filter(|part| part["type"] == "image_url") {
            let url = part["image_url"]["url"].as_str().unwrap_or_default();
            let source = match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
                Some((kind, data)) => json!({"type": "base64", "media_type": kind, "data": data}),
                None => json!({"type": "url", "url": url}),
            };
            *part = json!({"type": "image"});
            part["source"] = source;
        }
        let calls = take(message, "tool_calls");
        if message["role"] == "tool" {
            let id = &message["tool_call_id"];
            let output = joined(&message["content"]);
            *message =
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": output}]});
        } else if items(&calls).next().is_some() {
            let text = Some(joined(&message["content"])).filter(|text| !text.is_empty()).map(text_part);
            let uses = items(&calls).map(|call| {
                let arguments = &call["function"]["arguments"];
                let input = arguments.as_str().map_or(Ok(arguments.clone()), serde_json::from_str).unwrap_or(json!({}));
                json!({"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": input})
            });
            message["content"] = text.into_iter().chain(uses).collect();
        }
    }
    messages
}

fn anthropic_members(members: &mut Members) {
    for tool in tools(members).filter(|tool| tool["function"].is_object()) {
        *tool = tool["function"].take();
        take(tool, "strict");
        let schema = Some(take(tool, "parameters")).filter(Value::is_object);
        tool["input_schema"] = schema.unwrap_or(json!({"type": "object"}));
    }
    if let Some(choice) = members.get_mut("tool_choice") {
        match choice.as_str() {
            Some("required") => *choice = json!({"type": "any"}),
            Some(kind) => *choice = json!({"type": kind}),
            None if choice["function"].is_object() => {
                *choice = json!({"type": "tool", "name": choice["function"]["name"]})
            }
            None => {}
        }
    }
    if let Some(stop) = members.shift_remove("stop") {
        members.insert("stop_sequences".into(), if stop.is_string() { json!([stop]) } else { stop });
    }
}

fn tools(members: &mut Members) -> impl Iterator<Item = &mut Value> {
    members.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten()
}

fn parts(message: &mut Value) -> impl Iterator<Item = &mut Value> {
    message.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten()
}

fn take(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().and_then(|members| members.shift_remove(key)).unwrap_or_default()
}

fn joined(content: &Value) -> String {
    texts_in(content).collect()
}
