//! Applies a chat template once, and only where the server will not.

use super::rejection::{RowResult, refuse};
use crate::protocol::{Content, Prompt, user_message};
use crate::tokenizer::ChatTemplate;

/// How the turns of the common templates begin.
const TURN_MARKERS: [&str; 6] =
    ["<|im_start|>", "<|start_header_id|>", "[INST]", "<start_of_turn>", "<|user|>", "<｜User｜>"];
/// A marker further in is only being talked about.
const MARKER_REACH: usize = 40;

/// What becomes of prompts for a completions backend.
pub enum Templating {
    /// By the user's wish, or because the server applies a template to these too.
    Skip,
    /// With the reason.
    Missing(String),
    Apply {
        template: Box<ChatTemplate>,
        /// The server's tokenizer puts the start marker before each prompt by itself.
        server_adds_start: bool,
    },
}

pub fn looks_templated(text: &str) -> bool {
    let opening = &text[..text.floor_char_boundary(MARKER_REACH)];
    TURN_MARKERS.iter().any(|marker| opening.contains(marker))
}

impl Templating {
    /// Turns the prompt into the text of a completion. Returns whether the template was applied.
    pub(super) fn apply(&self, prompt: &mut Prompt) -> RowResult<bool> {
        let tools = prompt.members.shift_remove("tools");
        prompt.members.retain(|key, _| !matches!(key.as_str(), "tool_choice" | "parallel_tool_calls"));
        let lone_text = lone_text(&prompt.content).filter(|_| tools.is_none());
        let (text, applied) = match (self, lone_text) {
            (Self::Apply { template, server_adds_start }, lone_text) => {
                let (text, applied) = match lone_text {
                    Some(text) if looks_templated(text) || template.is_applied_to(text) => (text.to_owned(), false),
                    _ => {
                        let messages = match &prompt.content {
                            Content::Messages(messages) => messages.clone(),
                            other => vec![user_message(other.texts().concat())],
                        };
                        let rendered = template.render(&messages, tools.as_ref());
                        (rendered.map_err(|why| refuse(format!("the chat template fails on this row: {why}")))?, true)
                    }
                };
                let start = template.start_marker().filter(|_| *server_adds_start);
                (start.and_then(|start| text.strip_prefix(start)).map(Into::into).unwrap_or(text), applied)
            }
            (_, Some(text)) => (text.to_owned(), false),
            (Self::Skip, None) => {
                return Err(refuse("messages or tools cannot be sent as a plain prompt; use --backend openai-chat"));
            }
            (Self::Missing(why), None) => {
                let advice = "use --backend openai-chat, or give --chat-template";
                return Err(refuse(format!("messages or tools need a chat template, and {why}; {advice}")));
            }
        };
        prompt.content = Content::Text(text);
        Ok(applied)
    }
}

/// The text, if that is all that the content has.
pub fn lone_text(content: &Content) -> Option<&str> {
    let is_plain = match content {
        Content::Messages(messages) => matches!(&messages[..], [message] if message["role"] == "user"),
        _ => true,
    };
    if let ([text], true) = (&content.texts()[..], is_plain) { Some(text) } else { None }
}
