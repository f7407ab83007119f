//! The simulator's tokenizer, which makes one token of each word, and its chat template.

use super::audio;
use crate::protocol::MediaKind;
use crate::settings::Api;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

const TOKENS_IN_AN_IMAGE: usize = 64;
/// Also for audio that the server would fetch.
const TOKENS_IN_A_VIDEO: usize = 256;

/// The sequences that a request's body holds: one, or for embeddings and rerank one for each input.
pub fn sequences(body: &Value, api: Api) -> Option<Vec<Vec<u32>>> {
    let sequences = match api {
        Api::Completions | Api::Transcription => vec![plain(&body["prompt"])?],
        Api::Generate => vec![plain(&body["text"]).or_else(|| plain(&body["input_ids"]))?],
        Api::Speech => vec![words(body["input"].as_str()?)],
        Api::Responses if body["input"].is_string() => {
            vec![[words("<start> user"), plain(&body["input"])?, words("<start> assistant")].concat()]
        }
        Api::Responses => vec![chat(&body["instructions"], &body["input"])?],
        Api::Chat | Api::Anthropic | Api::ChatEmbeddings => vec![chat(&body["system"], &body["messages"])?],
        Api::Embeddings => match plain(&body["input"]) {
            Some(only) => vec![only],
            None => body["input"].as_array()?.iter().map(plain).collect::<Option<_>>()?,
        },
        Api::Rerank => {
            let pair = |document| Some([plain(&body["query"])?, words("<separator>"), plain(document)?].concat());
            body["documents"].as_array()?.iter().map(pair).collect::<Option<_>>()?
        }
    };
    Some(sequences).filter(|sequences| !sequences.is_empty() && sequences.iter().all(|tokens| !tokens.is_empty()))
}

pub fn token(of: impl Hash) -> u32 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(of) as u32
}

fn words(text: &str) -> Vec<u32> {
    text.split_whitespace().map(token).collect()
}

/// A text, or token ids.
fn plain(prompt: &Value) -> Option<Vec<u32>> {
    let ids = || prompt.as_array()?.iter().map(|id| id.as_u64().map(|id| id as u32)).collect();
    prompt.as_str().map(words).or_else(ids)
}

fn chat(system: &Value, messages: &Value) -> Option<Vec<u32>> {
    let mut tokens = if system.is_null() { Vec::new() } else { [words("<start> system"), content(system)].concat() };
    for message in messages.as_array()? {
        tokens.extend(words(&format!("<start> {}", message["role"].as_str().or(message["type"].as_str())?)));
        tokens.extend(content(&message["content"]));
    }
    tokens.extend(words("<start> assistant"));
    Some(tokens)
}

fn content(content: &Value) -> Vec<u32> {
    let part = |part: &Value| {
        let clip = part["input_audio"]["data"].as_str().and_then(|data| BASE64_STANDARD.decode(data).ok());
        let length = match MediaKind::of(part) {
            None => return words(part["text"].as_str().unwrap_or_default()),
            Some(MediaKind::Image) => TOKENS_IN_AN_IMAGE,
            Some(_) => clip.map_or(TOKENS_IN_A_VIDEO, |clip| audio::input_tokens(&clip)),
        };
        vec![token(part.to_string()); length]
    };
    content.as_str().map_or_else(|| content.as_array().into_iter().flatten().flat_map(part).collect(), words)
}
