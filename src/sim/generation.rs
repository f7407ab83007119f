//! The bytes of one generated reply, in vLLM's shapes, with its fault if it has one.

use super::http::{self, STREAM_END, STREAM_HEAD};
use crate::settings::{FaultKind, SimSettings};
use serde_json::{Value, json};

const WORDS: [&str; 8] = [" this", " text", " is", " made", " up", " by", " the", " simulator"];

/// What the connection does next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Next {
    Wait,
    Done,
    Close,
}

pub struct Generation {
    model: String,
    chat: bool,
    stream: bool,
    with_usage: bool,
    tokens_per_chunk: usize,
    reasoning_tokens: usize,
    fault: Option<FaultKind>,
    prompt_tokens: usize,
    length: usize,
    generated: usize,
    sent: usize,
    /// Output that a fault is holding back.
    held: String,
}

impl Generation {
    pub fn new(
        settings: &SimSettings,
        body: &Value,
        model: String,
        chat: bool,
        (prompt_tokens, wanted): (usize, usize),
        fault: Option<FaultKind>,
    ) -> Self {
        use FaultKind::{Disconnect, EarlyStop, ErrorEvent, Stall, Truncate};
        let stream = body["stream"] == true;
        let ends_halfway = matches!(fault, Some(ErrorEvent | Disconnect | Truncate | Stall | EarlyStop));
        Self {
            model,
            chat,
            stream,
            with_usage: (!stream || body["stream_options"]["include_usage"] == true)
                && fault != Some(FaultKind::NoUsage),
            tokens_per_chunk: settings.stream_interval,
            reasoning_tokens: if chat { settings.reasoning_tokens } else { 0 },
            fault,
            prompt_tokens,
            length: if ends_halfway { wanted.div_ceil(2) } else { wanted },
            generated: 0,
            sent: 0,
            held: String::new(),
        }
    }

    /// The tokens that the engine is to generate.
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn begin(&self, out: &mut Vec<u8>) -> Next {
        let dies = self.fault == Some(FaultKind::DieAfterHeaders);
        if self.stream || dies {
            out.extend_from_slice(STREAM_HEAD.as_bytes());
        }
        if dies { Next::Close } else { Next::Wait }
    }

    pub fn add_token(&mut self, cached_tokens: usize, out: &mut Vec<u8>) -> Next {
        self.generated += 1;
        let is_last = self.generated == self.length;
        if self.stream && (is_last || self.sent == 0 || self.generated - self.sent == self.tokens_per_chunk) {
            if self.chat && self.sent == 0 {
                let role = json!([{"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": null}]);
                self.held += &http::event(self.envelope(role));
            }
            let chunk = self.next_chunk(is_last);
            self.held += &http::event(chunk);
        }
        let next = if is_last { self.end(cached_tokens) } else { Next::Wait };
        if is_last || self.fault != Some(FaultKind::Buffer) {
            out.extend_from_slice(self.held.as_bytes());
            self.held.clear();
        }
        next
    }

    fn end(&mut self, cached_tokens: usize) -> Next {
        let usage = self.with_usage.then(|| {
            json!({
                "prompt_tokens": self.prompt_tokens,
                "completion_tokens": self.generated,
                "total_tokens": self.prompt_tokens + self.generated,
                "prompt_tokens_details": {"cached_tokens": cached_tokens},
            })
        });
        let error = http::error_body(500, "simulated engine failure");
        let ending = match (self.fault, self.stream) {
            (Some(FaultKind::Stall), _) => return Next::Wait,
            (Some(FaultKind::Disconnect), _) | (Some(FaultKind::Truncate), false) => return Next::Close,
            (Some(FaultKind::Truncate), true) => STREAM_END.into(),
            (Some(FaultKind::ErrorEvent), true) => http::event(error) + &http::event("[DONE]") + STREAM_END,
            (Some(FaultKind::ErrorEvent), false) => http::json_reply(&error),
            (_, true) => {
                let mut closing = self.envelope(json!([]));
                closing["usage"] = json!(usage);
                usage.map(|_| http::event(closing)).unwrap_or_default() + &http::event("[DONE]") + STREAM_END
            }
            (_, false) => {
                let mut whole = self.next_chunk(true);
                whole["usage"] = json!(usage);
                http::json_reply(&whole)
            }
        };
        self.held += &ending;
        Next::Done
    }

    /// The tokens that have not been sent.
    fn next_chunk(&mut self, is_last: bool) -> Value {
        let text = |tokens: std::ops::Range<usize>| tokens.map(|token| WORDS[token % WORDS.len()]).collect::<String>();
        let answer_from = self.reasoning_tokens.clamp(self.sent, self.generated);
        let (reasoning, answer) = (text(self.sent..answer_from), text(answer_from..self.generated));
        self.sent = self.generated;
        let finish = match self.fault {
            Some(FaultKind::EarlyStop) => Some("stop"),
            None | Some(FaultKind::NoUsage | FaultKind::Buffer) => Some("length"),
            Some(_) => None,
        };
        let mut choice = json!({"index": 0, "finish_reason": finish.filter(|_| is_last)});
        if self.chat {
            let message = &mut choice[if self.stream { "delta" } else { "message" }];
            for (key, text) in
                [("reasoning", reasoning), ("content", answer)].into_iter().filter(|(_, text)| !text.is_empty())
            {
                message[key] = json!(text);
            }
        } else {
            choice["text"] = json!(answer);
        }
        self.envelope(json!([choice]))
    }

    fn envelope(&self, choices: Value) -> Value {
        let object = match (self.chat, self.stream) {
            (false, _) => "text_completion",
            (true, true) => "chat.completion.chunk",
            (true, false) => "chat.completion",
        };
        json!({"id": "sim", "object": object, "created": 0, "model": self.model, "choices": choices})
    }
}
