//! A reply of vectors or scores: embeddings, pooling and rerank.

use super::decoded_event::{DecodedEvent, above_zero, count, is_error, parse};
use crate::record::Usage;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Default, Deserialize)]
struct Reply<'a> {
    #[serde(borrow, alias = "results")]
    data: Option<Vec<Item<'a>>>,
    #[serde(default)]
    usage: Value,
    #[serde(default)]
    model: Value,
    error: Option<&'a RawValue>,
}

/// The numbers are passed over, not converted.
#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    embedding: Option<&'a RawValue>,
    data: Option<&'a RawValue>,
    relevance_score: Option<&'a RawValue>,
    score: Option<&'a RawValue>,
}

/// A ranking may be cut to its best, so only for vectors is there a number `expected`.
pub fn read(data: &[u8], expected: Option<u32>) -> Result<DecodedEvent<'_>, String> {
    let reply: Reply = match data.first() {
        // SGLang's ranking is a bare list.
        Some(b'[') => {
            Reply { data: serde_json::from_slice(data).map_err(|error| error.to_string())?, ..Reply::default() }
        }
        _ => parse(data)?,
    };
    let holds_numbers = |item: &&Item| {
        let output = item.embedding.or(item.data).or(item.relevance_score).or(item.score).map(RawValue::get);
        // A NaN is written as null.
        output
            .map(|json| json.trim_start_matches(['[', ' ', '\t', '\r', '\n']))
            .is_some_and(|json| !["]", "null", "\"\""].iter().any(|nothing| json.starts_with(nothing)))
    };
    let outputs = reply.data.iter().flatten().filter(holds_numbers).count();
    if let Some(expected) = expected.filter(|&expected| outputs > 0 && outputs != expected as usize) {
        return Err(format!("{outputs} vectors for {expected} inputs"));
    }
    let input = count(&reply.usage["prompt_tokens"]).or(count(&reply.usage["total_tokens"]));
    Ok(DecodedEvent {
        answer: outputs > 0,
        is_error: is_error(reply.error),
        usage: Usage { input: above_zero(input), ..Usage::default() },
        model: reply.model.as_str().map(|name| name.to_owned().into()),
        ..DecodedEvent::default()
    })
}
