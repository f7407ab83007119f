//! An event or whole reply of OpenAI's completions and chat APIs.

use super::decoded_event::{DecodedEvent, Text, above_zero, count, filled, is_error, items, parse};
use crate::record::{BlankKind, Nanos, ServerTiming, Usage};
use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;

/// Places in the usage.
const CACHED_TOKENS: [&str; 5] = [
    "/prompt_tokens_details/cached_tokens",
    "/cached_tokens",
    "/prompt_cache_hit_tokens",
    "/cache_read_input_tokens",
    "/num_cached_tokens",
];
const REASONING_TOKENS: [&str; 2] = ["/completion_tokens_details/reasoning_tokens", "/reasoning_tokens"];

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<FirstChoice<'a>>,
    usage: Option<ServerUsage>,
    error: Option<&'a RawValue>,
    object: Option<Text<'a>>,
    model: Option<Loose<'a>>,
    metrics: Option<&'a RawValue>,
    /// llama.cpp's.
    timings: Option<&'a RawValue>,
}

/// A member that is a string on most servers, and another kind of JSON on some.
enum Loose<'a> {
    Text(Cow<'a, str>),
    Other(Value),
}

impl<'de: 'a, 'a> Deserialize<'de> for Loose<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let loose = match json.starts_with('"') {
            true => serde_json::from_str(json).map(|text: Text| Self::Text(text.0)),
            false => serde_json::from_str(json).map(Self::Other),
        };
        loose.map_err(D::Error::custom)
    }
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
    content: Option<Loose<'a>>,
    role: Option<IgnoredAny>,
    refusal: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning_details: Option<Value>,
    tool_calls: Option<Vec<ToolCall<'a>>>,
    function_call: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct ToolCall<'a> {
    #[serde(borrow)]
    function: Option<Function<'a>>,
    id: Option<Loose<'a>>,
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
    /// These only add to the two above, so one of an odd type is passed over.
    #[serde(flatten)]
    others: Value,
}

pub fn read<'a>(data: &'a [u8], text: &mut String) -> Result<DecodedEvent<'a>, String> {
    let chunk: Chunk = parse(data)?;
    let mut decoded = DecodedEvent {
        is_error: is_error(chunk.error) || filled(&chunk.object) == Some("error"),
        usage: chunk.usage.map(usage).unwrap_or_default(),
        server_timing: chunk.metrics.and_then(server_timing),
        ..DecodedEvent::default()
    };
    decoded.usage.cached = decoded.usage.cached.or_else(|| cached_in_timings(chunk.timings?));
    if let Some(Loose::Text(model)) = chunk.model {
        decoded.model = Some(model);
    }
    let Some(choice) = chunk.choices.and_then(|first| first.0) else { return Ok(decoded) };
    decoded.finish_reason =
        choice.finish_reason.map(|reason| reason.0).filter(|reason| !matches!(&**reason, "" | "null"));
    match choice.delta.or(choice.message) {
        Some(message) => read_message(&message, &mut decoded, text),
        None => {
            decoded.add_answer(filled(&choice.text), text);
            decoded.blank = choice.text.map(|_| BlankKind::Empty);
        }
    }
    Ok(decoded)
}

fn read_message(message: &Message, decoded: &mut DecodedEvent, text: &mut String) {
    decoded.blank = Some(if message.role.is_some() { BlankKind::Opening } else { BlankKind::Empty });
    let (content, parts) = match &message.content {
        Some(Loose::Text(content)) => (Some(&**content).filter(|content| !content.is_empty()), &Value::Null),
        Some(Loose::Other(parts)) => (None, parts),
        None => (None, &Value::Null),
    };
    // Servers send the same reasoning under several names at once.
    match filled(&message.reasoning).or(filled(&message.reasoning_content)) {
        Some(reasoning) => decoded.add_reasoning(Some(reasoning), text),
        None => {
            for detail in message.reasoning_details.iter().flat_map(items) {
                decoded.add_reasoning(detail["text"].as_str().or(detail["summary"].as_str()), text);
            }
        }
    }
    for thinking in items(parts).map(|part| &part["thinking"]) {
        decoded.add_reasoning(thinking.as_str(), text);
        items(thinking).for_each(|part| decoded.add_reasoning(part["text"].as_str(), text));
    }
    items(parts).for_each(|part| decoded.add_answer(part["text"].as_str(), text));
    decoded.add_answer(content.or(filled(&message.refusal)), text);

    let calls = message.tool_calls.iter().flatten().map(|call| (call.function.as_ref(), call.id.as_ref()));
    for (function, id) in calls.chain(message.function_call.as_ref().map(|function| (Some(function), None))) {
        let id = if let Some(Loose::Text(id)) = id { Some(&**id) } else { None };
        decoded.answer = true;
        decoded.calls_tool = true;
        decoded.add_call_name(function.and_then(|function| filled(&function.name)), id, text);
        if let Some(json) = function.and_then(|function| function.arguments).map(RawValue::get) {
            decoded
                .add_answer(Some(&serde_json::from_str::<Text>(json).map_or(Cow::Borrowed(json), |text| text.0)), text);
        }
    }
}

fn usage(ServerUsage { prompt_tokens, completion_tokens, others }: ServerUsage) -> Usage {
    // A gateway may put a zero under the usual name, beside the provider's count.
    let largest = |places: &[&str]| places.iter().filter_map(|place| count(others.pointer(place)?)).max();
    Usage {
        input: above_zero(prompt_tokens),
        output: above_zero(completion_tokens),
        cached: largest(&CACHED_TOKENS),
        reasoning: above_zero(largest(&REASONING_TOKENS)),
        total: above_zero(count(&others["total_tokens"])),
        cache_written: None,
    }
}

fn cached_in_timings(timings: &RawValue) -> Option<u32> {
    count(&serde_json::from_str::<Value>(timings.get()).ok()?["cache_n"])
}

fn server_timing(metrics: &RawValue) -> Option<ServerTiming> {
    let metrics: Value = serde_json::from_str(metrics.get()).ok()?;
    let read = |key| Some(Nanos::from_secs(metrics.get(key)?.as_f64()? / 1e3));
    Some(ServerTiming { queue: read("queue_time_ms"), ttft: read("time_to_first_token_ms") })
}
