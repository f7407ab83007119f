//! A server's reply, as it goes back to it in a session's later prompts.

use crate::record::Reply;
use serde_json::{Value, json};

/// Strict APIs refuse a message with no content.
const FOR_NOTHING: &str = "...";

#[derive(Debug, Clone, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// A JSON object, as text.
    pub arguments: String,
}

/// Reasoning is not sent back, as chat clients do not.
#[derive(Debug, Clone, Default)]
pub struct CarriedReply {
    text: String,
    calls: Vec<ToolCall>,
}

impl ToolCall {
    /// For a result whose call is not known.
    pub fn stand_in(id: String) -> Self {
        Self { id, name: "tool".into(), arguments: "{}".into() }
    }

    /// In the form of OpenAI's chat API.
    pub fn to_json(&self) -> Value {
        json!({"id": self.id, "type": "function", "function": {"name": self.name, "arguments": self.arguments}})
    }
}

impl CarriedReply {
    pub fn of(reply: &Reply) -> Self {
        let starts = reply.tool_calls.iter().map(|call| call.name.start);
        let mut ends = starts.chain([reply.text.len()]);
        let text = reply.answer_within(0..ends.next().unwrap_or_default());
        let calls = reply.tool_calls.iter().zip(ends).map(|(call, end)| ToolCall {
            id: call.id.clone(),
            name: reply.answer_within(call.name.clone()),
            arguments: reply.answer_within(call.name.end..end),
        });
        Self { text, calls: calls.collect() }
    }

    /// `answered` are the calls whose results follow it. An API wants just those, under those ids: so each real call
    /// takes the place of one, and a real call that gets no result goes back as text.
    pub fn message(&self, answered: &[ToolCall]) -> Value {
        let unanswered = self.calls.iter().skip(answered.len()).flat_map(|call| [&*call.name, &*call.arguments]);
        let text = String::from_iter([&*self.text].into_iter().chain(unanswered));
        if answered.is_empty() {
            return json!({"role": "assistant", "content": if text.trim().is_empty() { FOR_NOTHING } else { &text }});
        }
        let calls = answered.iter().enumerate().map(|(place, recorded)| match self.calls.get(place) {
            Some(real) => {
                ToolCall { id: recorded.id.clone(), name: real.name.clone(), arguments: as_object(&real.arguments) }
                    .to_json()
            }
            None => recorded.to_json(),
        });
        json!({"role": "assistant", "content": text, "tool_calls": Value::from_iter(calls)})
    }
}

/// The limit on a reply may have cut its arguments short, and servers parse them.
fn as_object(arguments: &str) -> String {
    match serde_json::from_str::<Value>(arguments) {
        Ok(Value::Object(_)) => arguments.into(),
        _ if arguments.trim().is_empty() => "{}".into(),
        _ => json!({"text": arguments}).to_string(),
    }
}
