//! What a request asks, before it is put in the terms of one API.

use base64::prelude::{BASE64_STANDARD, Engine};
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
    MediaKind::Image.part(url)
}

/// `format` is a file's ending.
pub fn audio_part(file: &[u8], format: &str) -> Value {
    let mut part = json!({"type": "input_audio", "input_audio": {"format": format}});
    part["input_audio"]["data"] = BASE64_STANDARD.encode(file).into();
    part
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MediaKind {
    Image,
    Video,
    Audio,
}

impl MediaKind {
    /// Of a message's part, in any API's form.
    pub fn of(part: &Value) -> Option<Self> {
        let part_type = part["type"].as_str()?;
        [Self::Image, Self::Video, Self::Audio].into_iter().find(|kind| part_type.contains(kind.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::Video => "video",
            Self::Audio => "audio",
        }
    }

    /// That of the parts that `part` makes.
    pub fn part_type(self) -> &'static str {
        match self {
            Self::Image => "image_url",
            Self::Video => "video_url",
            Self::Audio => "audio_url",
        }
    }

    pub fn part(self, url: String) -> Value {
        let mut part = json!({"type": self.part_type()});
        part[self.part_type()]["url"] = url.into();
        part
    }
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

    /// The file and the format of its first `audio_part`.
    pub(super) fn audio(&self) -> Option<(Vec<u8>, &str)> {
        let Self::Messages(messages) = self else { return None };
        let mut parts = messages.iter().filter_map(|message| message["content"].as_array()).flatten();
        let audio = parts.find_map(|part| part.get("input_audio"))?;
        Some((BASE64_STANDARD.decode(audio["data"].as_str()?).ok()?, audio["format"].as_str()?))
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
