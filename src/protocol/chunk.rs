//! The JSON of an OpenAI-style stream event or whole reply, borrowed from the read buffer.

use crate::record::{Nanos, ServerTiming, Usage};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::borrow::Cow;

/// Serde borrows a `Cow` only as a direct field, not inside an `Option`.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
pub struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<ServerUsage>,
    error: Option<&'a RawValue>,
    object: Option<Text<'a>>,
    metrics: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Choice<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    delta: Option<Message<'a>>,
    message: Option<Message<'a>>,
    finish_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
    refusal: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    tool_calls: Option<Vec<ToolCall<'a>>>,
    function_call: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct ToolCall<'a> {
    #[serde(borrow)]
    function: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ServerUsage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u32>,
}

/// The kinds of generated output in one choice.
#[derive(Default)]
pub struct Output {
    pub reasoning: bool,
    pub answer: bool,
}

impl<'a> Chunk<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self, String> {
        let json = str::from_utf8(data).map_err(|error| error.to_string())?;
        if !json.starts_with('{') {
            return Err("not a JSON object".into());
        }
        serde_json::from_str(json).map_err(|error| error.to_string())
    }

    pub fn is_error(&self) -> bool {
        self.error.is_some_and(|error| !matches!(error.get(), "\"\"" | "false" | "{}"))
            || filled(&self.object) == Some("error")
    }

    pub fn choice(&self) -> Option<&Choice<'a>> {
        self.choices.as_ref()?.first()
    }

    /// A count of zero is Ollama's way to say "not yet".
    pub fn usage(&self) -> Option<Usage> {
        let usage = self.usage.as_ref()?;
        Some(Usage {
            input: usage.prompt_tokens.filter(|&count| count > 0),
            output: usage.completion_tokens.filter(|&count| count > 0),
            cached: usage.prompt_tokens_details.as_ref().and_then(|details| details.cached_tokens),
        })
    }

    pub fn server_timing(&self) -> Option<ServerTiming> {
        let metrics: Value = serde_json::from_str(self.metrics?.get()).ok()?;
        let read = |key| Some(Nanos::from_secs(metrics.get(key)?.as_f64()? / 1e3));
        Some(ServerTiming { queue: read("queue_time_ms"), ttft: read("time_to_first_token_ms") })
    }
}

impl Choice<'_> {
    pub fn finish_reason(&self) -> Option<&str> {
        filled(&self.finish_reason)
    }

    /// A completion with no text yet: the token is part of a character.
    pub fn is_partial_character(&self) -> bool {
        let is_chat = self.delta.is_some() || self.message.is_some();
        !is_chat && self.finish_reason().is_none() && self.text.as_ref().is_some_and(|text| text.0.is_empty())
    }

    pub fn append_output(&self, text: &mut String) -> Output {
        let mut append = |part: Option<&str>| part.map(|part| text.push_str(part)).is_some();
        let Some(message) = self.delta.as_ref().or(self.message.as_ref()) else {
            return Output { reasoning: false, answer: append(filled(&self.text)) };
        };
        // vLLM sends the same reasoning under both names.
        let reasoning = append(filled(&message.reasoning).or(filled(&message.reasoning_content)));
        let mut answer = append(filled(&message.content).or(filled(&message.refusal)));
        let calls = message.tool_calls.iter().flatten().map(|call| call.function.as_ref());
        for function in calls.chain(message.function_call.as_ref().map(Some)) {
            answer = true;
            append(function.and_then(|function| filled(&function.name)));
            if let Some(json) = function.and_then(|function| function.arguments).map(RawValue::get) {
                append(Some(&serde_json::from_str::<Text>(json).map_or(Cow::Borrowed(json), |text| text.0)));
            }
        }
        Output { reasoning, answer }
    }
}

fn filled<'a>(text: &'a Option<Text>) -> Option<&'a str> {
    text.as_ref().map(|text| text.0.as_ref()).filter(|text| !text.is_empty())
}

/// The message in an error body, in any of the shapes that servers use; else the body itself.
pub fn error_words(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = ["/error/message", "/error", "/message", "/detail"].iter().find_map(|at| json.pointer(at)?.as_str());
    message.filter(|message| !message.is_empty()).map_or_else(|| String::from_utf8_lossy(body).into_owned(), Into::into)
}
