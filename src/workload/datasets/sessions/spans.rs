//! Finds the spans in a row of an OpenTelemetry export, flat or in OTLP, and the messages in their attributes.

use super::cells::{items, name_of};
use crate::protocol::{Members, ToolCall, image_part, text_part};
use crate::workload::datasets::media::NO_AUDIO_OR_VIDEO;
use crate::workload::datasets::messages;
use crate::workload::datasets::rejection::{RowResult, refuse};
use crate::workload::files::{member, structured, whole_number};
use serde_json::{Value, json};

const MODEL_CALLS: [&str; 4] = ["chat", "text_completion", "generate_content", "completion"];

pub struct TraceSpan<'a> {
    fields: &'a Members,
    /// Of its row, for spans that name none.
    trace: Option<&'a Value>,
    attributes: Members,
}

fn field<'a>(object: &'a Value, names: &[&str]) -> Option<&'a Value> {
    Some(member(object.as_object()?, names)?.1).filter(|value| !value.is_null())
}

fn list<'a>(object: &'a Value, names: &[&str]) -> &'a [Value] {
    field(object, names).map_or(&[], items)
}

pub fn spans_in(row: &Value) -> impl Iterator<Item = TraceSpan<'_>> {
    let resources = list(row, &["resourceSpans", "batches"]).iter();
    let scopes = resources.flat_map(|resource| list(resource, &["scopeSpans", "instrumentationLibrarySpans"]));
    let listed = scopes.chain([row]).flat_map(|scope| list(scope, &["spans"]));
    let alone = field(row, &["span_id"]).map(|_| row);
    listed.chain(alone).filter_map(move |span| {
        let attributes = match field(span, &["attributes"]).map(structured).as_deref() {
            Some(Value::Object(plain)) => plain.clone(),
            Some(Value::Array(pairs)) => of_pairs(pairs),
            _ => Members::new(),
        };
        Some(TraceSpan { fields: span.as_object()?, trace: field(row, &["trace_id"]), attributes })
    })
}

/// OTLP's keys with typed values, as plain JSON.
fn of_pairs(pairs: &[Value]) -> Members {
    pairs.iter().filter_map(|pair| Some((pair["key"].as_str()?.into(), plain(&pair["value"])))).collect()
}

fn plain(typed: &Value) -> Value {
    if let Some(array) = field(typed, &["arrayValue"]) {
        items(&array["values"]).iter().map(plain).collect()
    } else if let Some(pairs) = field(typed, &["kvlistValue"]) {
        of_pairs(items(&pairs["values"])).into()
    } else {
        typed.as_object().and_then(|kinds| kinds.values().find(|value| !value.is_null())).unwrap_or(typed).clone()
    }
}

impl TraceSpan<'_> {
    pub fn field(&self, names: &[&str]) -> Option<&Value> {
        Some(member(self.fields, names)?.1).filter(|value| !value.is_null())
    }

    /// The first of these that it has.
    pub fn attribute(&self, names: &[&str]) -> Option<&Value> {
        names.iter().find_map(|name| self.attributes.get(*name).filter(|value| !value.is_null()))
    }

    pub fn count(&self, names: &[&str]) -> Option<u32> {
        whole_number(self.attribute(names)?, u32::MAX).ok()
    }

    pub fn trace(&self) -> String {
        self.field(&["trace_id"]).or(self.trace).map(name_of).unwrap_or_default()
    }

    pub fn is_model_call(&self) -> bool {
        let text = |names: &[&str]| self.attribute(names).and_then(Value::as_str);
        match (text(&["gen_ai.operation.name", "llm.request.type"]), text(&["openinference.span.kind"])) {
            (Some(operation), _) => MODEL_CALLS.contains(&operation),
            (None, Some(kind)) => kind == "LLM",
            (None, None) => {
                self.field(&["name"]).and_then(Value::as_str).is_some_and(|name| name.starts_with("chat "))
                    || self.attribute(&["gen_ai.input.messages", "gen_ai.prompt.0.content"]).is_some()
            }
        }
    }

    pub fn has_failed(&self) -> bool {
        let code = self.field(&["status"]).map_or(&Value::Null, |status| &status["code"]);
        code == 2 || code.as_str().is_some_and(|code| code.ends_with("ERROR"))
    }

    /// In the form of OpenAI's chat API. None where the export has left them out.
    pub fn input(&self) -> RowResult<Vec<Value>> {
        let mut all =
            self.messages("gen_ai.input.messages", [("gen_ai.prompt", ""), ("llm.input_messages", "message.")])?;
        if let Some(instructions) = self.attribute(&["gen_ai.system_instructions"]).filter(|_| !all.is_empty()) {
            let instructions = structured(instructions);
            let key = if instructions.is_array() { "parts" } else { "content" };
            all.splice(..0, chat_messages(&json!({"role": "system", key: instructions}))?);
        }
        Ok(all)
    }

    pub fn output(&self) -> RowResult<Option<Value>> {
        let all =
            self.messages("gen_ai.output.messages", [("gen_ai.completion", ""), ("llm.output_messages", "message.")])?;
        let text = self.attribute(&["gen_ai.output.text"]).map(|text| json!({"role": "assistant", "content": text}));
        Ok(all.into_iter().next().or(text))
    }

    /// From one attribute, or from the older ones that have a number in their names.
    fn messages(&self, name: &str, numbered: [(&str, &str); 2]) -> RowResult<Vec<Value>> {
        let listed = match self.attribute(&[name]).map(structured) {
            Some(list) if list.is_array() => items(&list).to_vec(),
            Some(_) => return Err(refuse(format!("{name} is not a list in JSON; the exporter may have cut it short"))),
            None => numbered.iter().flat_map(|(start, infix)| self.numbered_messages(start, infix)).collect(),
        };
        Ok(listed.iter().map(chat_messages).collect::<RowResult<Vec<_>>>()?.concat())
    }

    fn numbered_messages(&self, start: &str, infix: &str) -> impl Iterator<Item = Value> {
        (0..).map_while(move |number| {
            let get = |key: &str| self.attribute(&[&format!("{start}.{number}.{infix}{key}")]);
            let call = |place: usize| {
                let of_call = |keys: [&str; 2]| keys.into_iter().find_map(|key| get(&format!("tool_calls.{place}.{key}")));
                let name = of_call(["name", "tool_call.function.name"])?;
                let arguments = of_call(["arguments", "tool_call.function.arguments"]);
                Some(json!({"type": "tool_call", "id": of_call(["id", "tool_call.id"]), "name": name, "arguments": arguments}))
            };
            let texts = (0..).map_while(|place| get(&format!("contents.{place}.message_content.text")));
            let texts = get("content").into_iter().chain(texts);
            let part = |text| match get("tool_call_id") {
                Some(id) => json!({"type": "tool_call_response", "id": id, "response": text}),
                None => json!({"type": "text", "content": text}),
            };
            let parts = Value::from_iter(texts.map(part).chain((0..).map_while(call)));
            let is_there = get("role").is_some() || !items(&parts).is_empty();
            is_there.then(|| json!({"role": get("role").unwrap_or(&"assistant".into()), "parts": parts}))
        })
    }

    /// Its tools and sampling parameters.
    pub fn members(&self) -> Members {
        let mut members = Members::new();
        for name in ["temperature", "top_p"] {
            let value = self.attribute(&[&format!("gen_ai.request.{name}")]).filter(|value| value.is_number());
            members.extend(value.map(|value| (name.into(), value.clone())));
        }
        let definitions = self.attribute(&["gen_ai.tool.definitions"]).map(structured).unwrap_or_default();
        let tool = |tool: &Value| {
            let tool = tool.get("function").unwrap_or(tool);
            let known =
                ["name", "description", "parameters"].into_iter().filter_map(|key| Some((key, field(tool, &[key])?)));
            let function = Value::from_iter(known.map(|(key, value)| (key, structured(value).into_owned())));
            json!({"type": "function", "function": function})
        };
        members.insert("tools".into(), items(&definitions).iter().map(tool).collect());
        members
    }
}

/// One message of the conventions may be several of a chat API, which has one for each tool's result.
fn chat_messages(message: &Value) -> RowResult<Vec<Value>> {
    let Some(parts) = message["parts"].as_array() else { return messages::read(&json!([message])) };
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let mut all = Vec::new();
    let mut content = Vec::new();
    let mut calls = Vec::new();
    for part in parts {
        match part["type"].as_str().unwrap_or_default() {
            "text" => content.push(text_part(as_text(field(part, &["content", "text"]).unwrap_or(&"".into())))),
            "tool_call" => {
                let arguments = field(part, &["arguments"]).map_or("{}".into(), as_text);
                calls.push(ToolCall { id: as_text(&part["id"]), name: as_text(&part["name"]), arguments }.to_json());
            }
            "tool_call_response" => {
                let response = as_text(field(part, &["response", "result"]).unwrap_or(&"".into()));
                all.push(json!({"role": "tool", "tool_call_id": as_text(&part["id"]), "content": response}));
            }
            // Chat clients do not send it back.
            "reasoning" | "thinking" => {}
            "uri" if part["modality"] == "image" => content.push(image_part(as_text(&part["uri"]))),
            "blob" if part["modality"] == "image" => content.push(image_part(as_text(&part["content"]))),
            other => {
                return Err(refuse(format!(
                    "a message has a part of type {other:.40?} that cannot be sent; {NO_AUDIO_OR_VIDEO}"
                )));
            }
        }
    }
    if !content.is_empty() || !calls.is_empty() || all.is_empty() {
        let texts: Option<Vec<&str>> = content.iter().map(|part| part["text"].as_str()).collect();
        let content = texts.map(|texts| Value::from(texts.join("\n"))).unwrap_or_else(|| content.clone().into());
        let role = message["role"].as_str().filter(|&role| role != "tool").unwrap_or("user");
        let calls = Some(calls).filter(|calls| !calls.is_empty());
        all.extend(messages::read(&json!([{"role": role, "content": content, "tool_calls": calls}]))?);
    }
    Ok(all)
}
