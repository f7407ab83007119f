//! Conversations in the many forms that datasets give them, as OpenAI's chat messages.

use super::media::references;
use super::rejection::{RowResult, refuse};
use crate::protocol::{MediaKind, image_part, text_part, user_message};
use crate::workload::files::{member, same_name, structured};
use serde_json::{Map, Value};

pub const CONVERSATION_COLUMNS: [&str; 3] = ["conversations", "messages", "conversation"];
const ROLE_KEYS: [&str; 3] = ["role", "from", "speaker"];
const CONTENT_KEYS: [&str; 3] = ["content", "value", "text"];
/// The further members that a chat API knows.
const OTHER_KEYS: [&str; 6] = ["name", "tool_calls", "tool_call_id", "function_call", "reasoning", "reasoning_content"];

/// Lists within the list are flattened, and a bare string is a user's message.
pub fn read(cell: &Value) -> RowResult<Vec<Value>> {
    match &*structured(cell) {
        Value::Array(turns) => turns.iter().try_fold(Vec::new(), |mut all, turn| {
            match turn {
                Value::Array(_) => all.extend(read(turn)?),
                Value::String(text) => all.push(user_message(text.as_str())),
                Value::Object(members) => all.push(message(members)?),
                _ => return Err(refuse("a message must be an object or a text")),
            }
            Ok(all)
        }),
        _ => Err(refuse("the messages must be a list")),
    }
}

/// What a turn says, whoever speaks.
pub fn text_of(turn: &Value) -> Option<String> {
    let content = turn.as_object().map_or(Some(turn), |members| Some(member(members, &CONTENT_KEYS)?.1))?;
    let parts = content.as_array().map(|parts| parts.iter().filter_map(|part| part["text"].as_str()).collect());
    parts.or_else(|| content.as_str().map(Into::into))
}

pub fn is_list_of_parts(list: &[Value]) -> bool {
    let is_part = |item: &Value| item["type"].is_string() && item["role"].is_null();
    !list.is_empty() && list.iter().all(is_part)
}

pub fn parts(list: &[Value]) -> RowResult<Vec<Value>> {
    let part = |part: &Value| match part["type"].as_str().unwrap_or_default() {
        kind if kind.contains("audio") || kind.contains("video") => {
            let found = references(&part[kind])?.pop();
            let found = found.ok_or_else(|| refuse(format!("a part of type \"{kind}\" has no \"{kind}\"")))?;
            Ok(if kind.contains("audio") { MediaKind::Audio } else { MediaKind::Video }.part(found))
        }
        _ if part.is_string() => Ok(text_part(part.as_str().unwrap_or_default().into())),
        // Anthropic's own form of an image has a source.
        kind @ ("image" | "image_url") if part["source"].is_null() => {
            let found = references(&part[kind])?.pop();
            let mut image =
                image_part(found.ok_or_else(|| refuse(format!("a part of type \"{kind}\" has no \"{kind}\"")))?);
            if let Some(detail) = part[kind].get("detail").filter(|detail| !detail.is_null()) {
                image["image_url"]["detail"] = detail.clone();
            }
            Ok(image)
        }
        "" => Err(refuse("a part of a message has no \"type\"")),
        _ => Ok(without_nulls(part)),
    };
    list.iter().map(part).collect()
}

fn message(members: &Map<String, Value>) -> RowResult<Value> {
    let Some(role) = member(members, &ROLE_KEYS).and_then(|(_, role)| role.as_str()) else {
        // The Responses API has items that nobody speaks.
        let is_item = members.get("type").is_some_and(Value::is_string);
        return if is_item { Ok(members.clone().into()) } else { Err(refuse("a message has no \"role\" or \"from\"")) };
    };
    let role = match role.trim().to_lowercase().as_str() {
        "human" | "prompter" => "user".to_owned(),
        "gpt" | "chatgpt" | "bing" | "bard" | "bot" | "model" | "ai" => "assistant".to_owned(),
        other => other.to_owned(),
    };
    let content = match member(members, &CONTENT_KEYS).map_or(&Value::Null, |found| found.1) {
        Value::Array(list) => parts(list)?.into(),
        Value::Null if role != "assistant" => return Err(refuse("a message has no \"content\" or \"value\"")),
        text @ (Value::String(_) | Value::Null) => text.clone(),
        _ => return Err(refuse("a message's content must be a text or a list of parts")),
    };
    let others = members.iter().filter(|(_, value)| !value.is_null()).filter_map(|(key, value)| {
        Some((OTHER_KEYS.into_iter().find(|known| same_name(key, known))?.to_owned(), value.clone()))
    });
    Ok([("role".to_owned(), role.into()), ("content".to_owned(), content)].into_iter().chain(others).collect())
}

/// Parquet gives each object the members of all the others, as nulls.
fn without_nulls(part: &Value) -> Value {
    part.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()).map(|(k, v)| (k, v.clone())).collect()
}
