//! What a request asks, before it is put in the terms of one API.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Content {
    /// A completion's prompt, one user message, or one text to embed.
    Text(String),
    TokenIds(Vec<u32>),
    /// In the form of OpenAI's chat API.
    Messages(Vec<Value>),
    /// Texts to embed; or a query, and then the documents to rank.
    Batch(Vec<String>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub content: Content,
    /// Further members of the body, such as tools.
    pub members: Map<String, Value>,
}

impl From<Content> for Prompt {
    fn from(content: Content) -> Self {
        Self { content, members: Map::new() }
    }
}

pub fn text_part(text: String) -> Value {
    let mut part = json!({"type": "text"});
    part["text"] = text.into();
    part
}

pub fn image_part(url: String) -> Value {
    let mut part = json!({"type": "image_url"});
    part["image_url"]["url"] = url.into();
    part
}

pub fn user_message(content: impl Into<Value>) -> Value {
    let mut message = json!({"role": "user"});
    message["content"] = content.into();
    message
}

impl Content {
    /// Every text in it, in order.
    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::Text(text) => vec![text],
            Self::TokenIds(_) => Vec::new(),
            Self::Batch(texts) => texts.iter().map(String::as_str).collect(),
            Self::Messages(messages) => messages.iter().flat_map(|message| texts_in(&message["content"])).collect(),
        }
    }

    /// As vLLM's client does, a lone text becomes a list of one part.
    pub fn into_messages(self) -> Vec<Value> {
        match self {
            Self::Messages(messages) => messages,
            Self::Text(text) => vec![user_message([text_part(text)])],
            Self::Batch(texts) => vec![user_message(texts.into_iter().map(text_part).collect::<Vec<_>>())],
            Self::TokenIds(_) => Vec::new(),
        }
    }
}

/// A message's content is a text, or a list of parts.
pub(super) fn texts_in(content: &Value) -> impl Iterator<Item = &str> {
    let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts)
}
