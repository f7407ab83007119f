//! The JSON of a reply in each API's shape.

use super::{audio, http};
use crate::settings::Api;
use serde_json::{Value, json};

const DIMENSIONS: usize = 8;

pub struct Frames {
    pub api: Api,
    pub model: String,
    pub stream: bool,
    pub with_usage: bool,
    pub prompt_tokens: usize,
    /// For embeddings and rerank.
    pub inputs: usize,
    pub cached_tokens: usize,
    /// Before its limit, as a transcript does.
    pub ends_by_itself: bool,
}

/// Some of a reply's tokens.
pub struct Output {
    pub tokens: usize,
    pub reasoning: String,
    pub answer: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Finish {
    Stop,
    Length,
}

impl Frames {
    /// What a stream sends just before its first output.
    pub fn opening(&self) -> String {
        match self.api {
            Api::Chat => {
                http::event(self.envelope(
                    json!([{"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": null}]),
                ))
            }
            Api::Responses => typed(json!({"type": "response.created", "response": {"status": "in_progress"}})),
            Api::Anthropic => typed(json!({"type": "message_start", "message": self.message(&[], None, 0)})),
            _ => String::new(),
        }
    }

    /// `generated` counts these tokens too.
    pub fn events(&self, output: &Output, finish: Option<Finish>, generated: usize) -> String {
        let block = |delta: Value| json!({"type": "content_block_delta", "index": 0, "delta": delta});
        let events = match self.api {
            Api::Responses => [
                json!({"type": "response.reasoning_text.delta", "delta": output.reasoning}),
                json!({"type": "response.output_text.delta", "delta": output.answer}),
            ],
            Api::Anthropic => [
                block(json!({"type": "thinking_delta", "thinking": output.reasoning})),
                block(json!({"type": "text_delta", "text": output.answer})),
            ],
            // As SGLang does with --incremental-streaming-output.
            Api::Generate => return http::event(self.generated(output, finish, generated)),
            Api::Speech => return audio::silence(output.tokens),
            _ => return http::event(self.choice(output, finish)),
        };
        output.filled(events).into_iter().map(typed).collect()
    }

    pub fn closing(&self, finish: Finish, generated: usize) -> String {
        match self.api {
            Api::Responses => {
                let response = self.response(&[], finish, generated);
                typed(
                    json!({"type": format!("response.{}", response["status"].as_str().unwrap_or_default()), "response": response}),
                )
            }
            Api::Anthropic => {
                let message = self.message(&[], Some(finish), generated);
                typed(
                    json!({"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}),
                ) + &typed(json!({"type": "message_stop"}))
            }
            Api::Generate => http::event("[DONE]"),
            Api::Speech => String::new(),
            _ => {
                let mut closing = self.envelope(json!([]));
                closing["usage"] = self.usage(generated);
                let usage = if self.with_usage { http::event(closing) } else { String::new() };
                usage + &http::event("[DONE]")
            }
        }
    }

    pub fn whole(&self, output: &Output, finish: Finish, generated: usize) -> Value {
        let each = |item: fn(usize) -> Value| (0..self.inputs).map(item).collect::<Value>();
        let mut whole = match self.api {
            Api::Completions | Api::Chat => self.choice(output, Some(finish)),
            Api::Responses => {
                let item = |kind: &str, part: &str, text: &str| json!({"type": kind, "content": [{"type": part, "text": text}]});
                let items = [
                    item("reasoning", "reasoning_text", &output.reasoning),
                    item("message", "output_text", &output.answer),
                ];
                return self.response(&output.filled(items), finish, generated);
            }
            Api::Anthropic => {
                let blocks = [
                    json!({"type": "thinking", "thinking": output.reasoning}),
                    json!({"type": "text", "text": output.answer}),
                ];
                return self.message(&output.filled(blocks), Some(finish), generated);
            }
            Api::Generate => return self.generated(output, Some(finish), generated),
            Api::Transcription | Api::Speech => return json!({"text": output.answer}),
            Api::Embeddings | Api::ChatEmbeddings => {
                json!({"object": "list", "data": each(|index| json!({"index": index, "embedding": vec![0.0; DIMENSIONS]}))})
            }
            Api::Rerank => json!({"results": each(|index| json!({"index": index, "relevance_score": 0.5}))}),
        };
        whole["usage"] = self.usage(if self.api.generates() { generated } else { 0 });
        whole
    }

    fn usage(&self, generated: usize) -> Value {
        let prompt = self.prompt_tokens;
        let cached = self.cached_tokens;
        match self.api {
            _ if !self.with_usage => Value::Null,
            Api::Responses => {
                json!({"input_tokens": prompt, "output_tokens": generated, "input_tokens_details": {"cached_tokens": cached}})
            }
            Api::Anthropic => {
                json!({"input_tokens": prompt - cached, "cache_read_input_tokens": cached, "output_tokens": generated})
            }
            _ => json!({
                "prompt_tokens": prompt,
                "completion_tokens": generated,
                "total_tokens": prompt + generated,
                "prompt_tokens_details": {"cached_tokens": cached},
            }),
        }
    }

    fn generated(&self, output: &Output, finish: Option<Finish>, generated: usize) -> Value {
        let reason = finish.map(|finish| json!({"type": if finish == Finish::Stop { "stop" } else { "length" }}));
        let mut facts = json!({"finish_reason": reason});
        if self.with_usage {
            facts["prompt_tokens"] = self.prompt_tokens.into();
            facts["completion_tokens"] = generated.into();
            facts["cached_tokens"] = self.cached_tokens.into();
        }
        json!({"text": output.answer, "output_ids": vec![0; output.tokens], "meta_info": facts})
    }

    fn response(&self, output: &[Value], finish: Finish, generated: usize) -> Value {
        let cut = (finish == Finish::Length).then(|| json!({"reason": "max_output_tokens"}));
        let status = if cut.is_some() { "incomplete" } else { "completed" };
        let usage = self.usage(generated);
        json!({"object": "response", "model": self.model, "status": status, "incomplete_details": cut, "output": output, "usage": usage})
    }

    fn message(&self, content: &[Value], finish: Option<Finish>, generated: usize) -> Value {
        let reason = finish.map(|finish| if finish == Finish::Stop { "end_turn" } else { "max_tokens" });
        let usage = self.usage(generated);
        json!({"type": "message", "role": "assistant", "model": self.model, "content": content, "stop_reason": reason, "usage": usage})
    }

    fn choice(&self, output: &Output, finish: Option<Finish>) -> Value {
        let reason = finish.map(|finish| if finish == Finish::Stop { "stop" } else { "length" });
        let mut choice = json!({"index": 0, "finish_reason": reason});
        if matches!(self.api, Api::Chat | Api::Transcription) {
            let members =
                output.filled([("reasoning", output.reasoning.as_str()), ("content", output.answer.as_str())]);
            choice[if self.stream { "delta" } else { "message" }] = members.into_iter().collect();
        } else {
            choice["text"] = json!(output.answer);
        }
        self.envelope(json!([choice]))
    }

    fn envelope(&self, choices: Value) -> Value {
        let object = match (self.api, self.stream) {
            (Api::Chat, true) => "chat.completion.chunk",
            (Api::Chat, false) => "chat.completion",
            (Api::Transcription, _) => "transcription.chunk",
            _ => "text_completion",
        };
        json!({"id": "sim", "object": object, "created": 0, "model": self.model, "choices": choices})
    }
}

impl Output {
    /// Of an item for the reasoning and one for the answer, those that have text.
    fn filled<T>(&self, items: [T; 2]) -> Vec<T> {
        items
            .into_iter()
            .zip([&self.reasoning, &self.answer])
            .filter(|(_, text)| !text.is_empty())
            .map(|(item, _)| item)
            .collect()
    }
}

/// An event that is named after its type.
fn typed(event: Value) -> String {
    http::chunk(&format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default()))
}
