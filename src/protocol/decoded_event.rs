//! What one event or whole reply says, in terms that all the APIs share.

use crate::record::{BlankKind, CallName, ServerTiming, Usage};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::borrow::Cow;

/// Its output is appended to the reply's text, reasoning first.
#[derive(Debug, Default, PartialEq)]
pub struct DecodedEvent<'a> {
    pub reasoning_bytes: usize,
    /// It holds output other than reasoning.
    pub answer: bool,
    /// How many strings its output was put together from.
    pub parts: usize,
    pub calls_tool: bool,
    /// The calls that begin in it.
    pub call_names: Vec<CallName>,
    /// What it is if it turns out to hold no output.
    pub blank: Option<BlankKind>,
    pub model: Option<Cow<'a, str>>,
    /// Under OpenAI's names, where the API's own mean the same.
    pub finish_reason: Option<Cow<'a, str>>,
    /// It is the protocol's end marker.
    pub ends: bool,
    pub is_error: bool,
    pub usage: Usage,
    pub server_timing: Option<ServerTiming>,
}

/// Serde borrows a `Cow` only as a direct field, not inside an `Option`.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl DecodedEvent<'_> {
    pub fn add_reasoning(&mut self, part: Option<&str>, text: &mut String) {
        self.reasoning_bytes += self.add(part, text);
    }

    pub fn add_answer(&mut self, part: Option<&str>, text: &mut String) {
        self.answer |= self.add(part, text) > 0;
    }

    /// A call's name comes before its arguments.
    pub fn add_call_name(&mut self, name: Option<&str>, id: Option<&str>, text: &mut String) {
        let start = text.len();
        self.add_answer(name, text);
        if text.len() > start {
            self.calls_tool = true;
            self.call_names.push(CallName { name: start..text.len(), id: id.unwrap_or_default().into() });
        }
    }

    /// Returns its length.
    fn add(&mut self, part: Option<&str>, text: &mut String) -> usize {
        let Some(part) = part.filter(|part| !part.is_empty()) else { return 0 };
        text.push_str(part);
        self.parts += 1;
        part.len()
    }
}

/// Borrows its strings from the read buffer.
pub fn parse<'a, T: Deserialize<'a>>(data: &'a [u8]) -> Result<T, String> {
    let json = str::from_utf8(data).map_err(|error| error.to_string())?;
    if !json.starts_with('{') {
        return Err("not a JSON object".into());
    }
    serde_json::from_str(json).map_err(|error| error.to_string())
}

pub fn filled<'a>(text: &'a Option<Text>) -> Option<&'a str> {
    text.as_ref().map(|text| text.0.as_ref()).filter(|text| !text.is_empty())
}

pub fn is_error(member: Option<&RawValue>) -> bool {
    member.is_some_and(|error| !matches!(error.get(), "\"\"" | "false" | "{}"))
}

pub fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// A count of zero is Ollama's way to say "not yet".
pub fn above_zero(count: Option<u32>) -> Option<u32> {
    count.filter(|&count| count > 0)
}

/// Of the Responses and Anthropic APIs.
pub fn reasoning_tokens(usage: &Value) -> Option<u32> {
    let details = &usage["output_tokens_details"];
    above_zero(count(&details["reasoning_tokens"]).or(count(&details["thinking_tokens"])))
}

pub fn model_of(message: &Value) -> Option<Cow<'static, str>> {
    message["model"].as_str().map(|name| name.to_owned().into())
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The message in an error body, in any of the shapes that servers use; else the body itself.
pub fn error_words(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let places = ["/error/message", "/response/error/message", "/error", "/message", "/detail"];
    let message = places.iter().find_map(|at| json.pointer(at)?.as_str());
    message.filter(|message| !message.is_empty()).map_or_else(|| String::from_utf8_lossy(body).into_owned(), Into::into)
}
