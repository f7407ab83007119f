//! An event or whole reply of OpenAI's completions and chat APIs.

use super::said::{Said, Text, filled, is_error, parse};
use crate::record::{Nanos, ServerTiming, Usage};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<FirstChoice<'a>>,
    usage: Option<ServerUsage>,
    error: Option<&'a RawValue>,
    object: Option<Text<'a>>,
    metrics: Option<&'a RawValue>,
}

/// A list of choices, read without allocating one for each token.
struct FirstChoice<'a>(Option<Choice<'a>>);

struct FirstChoiceVisitor;

impl<'de: 'a, 'a> Deserialize<'de> for FirstChoice<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(FirstChoiceVisitor)
    }
}

impl<'de> Visitor<'de> for FirstChoiceVisitor {
    type Value = FirstChoice<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of choices")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut choices: A) -> Result<Self::Value, A::Error> {
        let first = choices.next_element()?;
        while choices.next_element::<IgnoredAny>()?.is_some() {}
        Ok(FirstChoice(first))
    }
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    delta: Option<Box<Message<'a>>>,
    message: Option<Box<Message<'a>>>,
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

pub fn read<'a>(data: &'a [u8], text: &mut String) -> Result<Said<'a>, String> {
    let chunk: Chunk = parse(data)?;
    let mut said = Said {
        is_error: is_error(chunk.error) || filled(&chunk.object) == Some("error"),
        usage: chunk.usage.map(usage).unwrap_or_default(),
        server_timing: chunk.metrics.and_then(server_timing),
        ..Said::default()
    };
    let Some(choice) = chunk.choices.and_then(|first| first.0) else { return Ok(said) };
    said.finish_reason = choice.finish_reason.map(|reason| reason.0).filter(|reason| !reason.is_empty());
    let Some(message) = choice.delta.or(choice.message) else {
        said.add_answer(filled(&choice.text), text);
        said.partial_character = !said.answer && said.finish_reason.is_none() && choice.text.is_some();
        return Ok(said);
    };
    // vLLM sends the same reasoning under both names.
    said.add_reasoning(filled(&message.reasoning).or(filled(&message.reasoning_content)), text);
    said.add_answer(filled(&message.content).or(filled(&message.refusal)), text);
    let calls = message.tool_calls.iter().flatten().map(|call| call.function.as_ref());
    for function in calls.chain(message.function_call.as_ref().map(Some)) {
        said.answer = true;
        said.add_answer(function.and_then(|function| filled(&function.name)), text);
        if let Some(json) = function.and_then(|function| function.arguments).map(RawValue::get) {
            text.push_str(&serde_json::from_str::<Text>(json).map_or(Cow::Borrowed(json), |text| text.0));
        }
    }
    Ok(said)
}

/// A count of zero is Ollama's way to say "not yet".
fn usage(usage: ServerUsage) -> Usage {
    Usage {
        input: usage.prompt_tokens.filter(|&count| count > 0),
        output: usage.completion_tokens.filter(|&count| count > 0),
        cached: usage.prompt_tokens_details.and_then(|details| details.cached_tokens),
    }
}

fn server_timing(metrics: &RawValue) -> Option<ServerTiming> {
    let metrics: Value = serde_json::from_str(metrics.get()).ok()?;
    let read = |key| Some(Nanos::from_secs(metrics.get(key)?.as_f64()? / 1e3));
    Some(ServerTiming { queue: read("queue_time_ms"), ttft: read("time_to_first_token_ms") })
}
