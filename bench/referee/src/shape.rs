//! The forms that a stream takes, after the replies of real servers.

use serde_json::json;
use std::str::FromStr;

const ID: &str = "b73ffdb3f47eaebb";
const VLLM_NULLS: &str = r#""logprobs":null,"finish_reason":FINISH,"stop_reason":null,"token_ids":null"#;
/// Each is one token. As in chat, about one in ten needs an escape or is not ASCII.
const PROSE: [&str; 20] = [
    " The", " server", " sends", " one", " token", ",", " then", " the", " next", ".", "\n", " It", " waits", " for",
    " each", " step", " \"", " of", " work", " here",
];
const AWKWARD: [&str; 8] = ["你", "好", "\n", " é", "\"", " мир", "\\", "\t"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    /// vLLM's completions.
    Vllm,
    VllmChat,
    SglangChat,
    /// SGLang's own route, whose events repeat all the text so far.
    Sglang,
    LlamaChat,
    /// Text that is all escapes, as from a gateway that writes JSON in ASCII.
    Escapes,
    NonAscii,
    /// The first half of the reply.
    Reasoning,
    ToolCall,
    /// In each chunk.
    Usage,
    /// Five for each token.
    Logprobs,
    Responses,
    Anthropic,
}

/// One reply, in the pieces that are written at once.
pub struct Script {
    /// The first has the opening before it.
    pub tokens: Vec<String>,
    pub closing: String,
    pub opening_events: usize,
}

impl FromStr for Shape {
    type Err = String;
    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name {
            "vllm" => Self::Vllm,
            "vllm-chat" => Self::VllmChat,
            "sglang-chat" => Self::SglangChat,
            "sglang" => Self::Sglang,
            "llama-chat" => Self::LlamaChat,
            "escapes" => Self::Escapes,
            "non-ascii" => Self::NonAscii,
            "reasoning" => Self::Reasoning,
            "tool-call" => Self::ToolCall,
            "usage" => Self::Usage,
            "logprobs" => Self::Logprobs,
            "responses" => Self::Responses,
            "anthropic" => Self::Anthropic,
            _ => return Err(format!("there is no shape {name}")),
        })
    }
}

impl Shape {
    pub fn script(self, input: usize, output: usize) -> Script {
        let opening = self.opening(input);
        let mut tokens = Vec::from_iter((0..output).map(|place| framed(&self.token(place, input, output))));
        tokens[0].insert_str(0, &String::from_iter(opening.iter().map(|event| framed(event))));
        let closing = String::from_iter(self.closing(input, output).iter().map(|event| framed(event))) + "0\r\n\r\n";
        Script { tokens, closing, opening_events: opening.len() }
    }

    fn opening(self, input: usize) -> Vec<String> {
        let usage = json!({"input_tokens": input, "output_tokens": 0});
        match self {
            Self::Vllm | Self::Sglang => Vec::new(),
            Self::Responses => vec![
                typed("response.created", r#""response":{"object":"response","status":"in_progress"}"#),
                typed("response.output_item.added", r#""item":{"content":[],"role":"assistant","type":"message"}"#),
                typed("response.content_part.added", r#""part":{"type":"output_text","text":""}"#),
            ],
            Self::Anthropic => vec![
                typed("message_start", &format!(r#""message":{{"model":"referee","content":[],"usage":{usage}}}"#)),
                typed("content_block_start", r#""index":0,"content_block":{"type":"text","text":""}"#),
            ],
            _ => vec![self.chunk(r#""delta":{"role":"assistant","content":""}"#, "null", "")],
        }
    }

    /// As a JSON string.
    fn text(self, places: std::ops::Range<usize>) -> String {
        let words: &[&str] = if matches!(self, Self::Escapes | Self::NonAscii) { &AWKWARD } else { &PROSE };
        // Out of step with the words, so that the text is not one piece over and over.
        let json = json!(String::from_iter(places.map(|place| words[(place + place / 7) % words.len()]))).to_string();
        let in_ascii = |c: char| if c.is_ascii() { c.to_string() } else { format!("\\u{:04x}", c as u32) };
        if self == Self::Escapes { json.chars().map(in_ascii).collect() } else { json }
    }

    fn token(self, place: usize, input: usize, output: usize) -> String {
        let text = self.text(place..place + 1);
        let made = place + 1;
        let finish = if made == output && !self.finishes_apart() { r#""length""# } else { "null" };
        let delta = |members: String| self.chunk(&format!(r#""delta":{{{members}}}"#), finish, "");
        match self {
            Self::Vllm => self.chunk(&format!(r#""text":{text}"#), finish, r#","usage":null"#),
            Self::SglangChat => delta(format!(r#""reasoning_content":null,"content":{text}"#)),
            Self::Reasoning if place < output / 2 => delta(format!(r#""reasoning":{text}"#)),
            Self::ToolCall if place == 0 => delta(
                r#""tool_calls":[{"id":"call-1","type":"function","index":0,"function":{"name":"write"}}]"#.into(),
            ),
            Self::ToolCall => delta(format!(r#""tool_calls":[{{"index":0,"function":{{"arguments":{text}}}}}]"#)),
            Self::Usage => self.chunk(&format!(r#""delta":{{"content":{text}}}"#), finish, &usage(input, made)),
            Self::Logprobs => delta(format!(r#""content":{text}"#)).replace(r#""logprobs":null"#, &logprobs(place)),
            Self::Sglang => {
                let finish = if made == output { json!({"type": "length", "length": made}) } else { json!(null) };
                let ids = json!(Vec::from_iter((0..made).map(|place| 260 + place * 97 % 9000)));
                let facts = json!({"id": ID, "finish_reason": finish, "prompt_tokens": input, "weight_version": "default",
                    "num_retractions": 0, "reasoning_tokens": 0, "completion_tokens": made, "cached_tokens": 0});
                format!(r#"data: {{"text":{},"output_ids":{ids},"meta_info":{facts}}}"#, self.text(0..made))
            }
            Self::Responses => typed(
                "response.output_text.delta",
                &format!(
                    r#""content_index":0,"delta":{text},"item_id":"msg_{ID}","logprobs":[],"output_index":0,"sequence_number":{}"#,
                    made + 2
                ),
            ),
            Self::Anthropic => {
                typed("content_block_delta", &format!(r#""index":0,"delta":{{"type":"text_delta","text":{text}}}"#))
            }
            _ => delta(format!(r#""content":{text}"#)),
        }
    }

    fn finishes_apart(self) -> bool {
        matches!(self, Self::SglangChat | Self::LlamaChat)
    }

    fn closing(self, input: usize, output: usize) -> Vec<String> {
        let counts = json!({"input_tokens": input, "output_tokens": output});
        let done = "data: [DONE]".to_owned();
        match self {
            Self::Sglang => vec![done],
            Self::Responses => {
                let text = self.text(0..output);
                let items = format!(r#"[{{"type":"message","content":[{{"type":"output_text","text":{text}}}]}}]"#);
                let cut = r#""status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}"#;
                let response = format!(r#""response":{{"model":"referee",{cut},"output":{items},"usage":{counts}}}"#);
                vec![
                    typed("response.output_text.done", &format!(r#""text":{text}"#)),
                    typed("response.incomplete", &response),
                ]
            }
            Self::Anthropic => vec![
                typed("content_block_stop", r#""index":0"#),
                typed("message_delta", &format!(r#""delta":{{"stop_reason":"max_tokens"}},"usage":{counts}"#)),
                typed("message_stop", r#""index":0"#),
            ],
            _ => {
                let finish = self.finishes_apart().then(|| self.chunk(r#""delta":{}"#, r#""length""#, ""));
                let usage = format!(r#"data: {{{},"choices":[]{}}}"#, self.envelope(), usage(input, output));
                finish.into_iter().chain([usage, done]).collect()
            }
        }
    }

    fn envelope(self) -> String {
        let object = if self == Self::Vllm { "text_completion" } else { "chat.completion.chunk" };
        format!(r#""id":"chatcmpl-{ID}","object":"{object}","created":1798546667,"model":"referee""#)
    }

    /// Of completions or chat. `after` are further members, each with a comma before it.
    fn chunk(self, output: &str, finish: &str, after: &str) -> String {
        let envelope = self.envelope();
        let event = match self {
            Self::LlamaChat => format!(
                r#"{{"choices":[{{"finish_reason":FINISH,"index":0,{output}}}],{envelope},"system_fingerprint":"b1-3c585b3"}}"#
            ),
            Self::SglangChat => format!(
                r#"{{{envelope},"choices":[{{"index":0,{output},"logprobs":null,"finish_reason":FINISH,"matched_stop":null}}]}}"#
            ),
            _ => format!(
                r#"{{{envelope},"choices":[{{"index":0,{output},{VLLM_NULLS}}}]{after},"kv_transfer_params":null}}"#
            ),
        };
        format!("data: {}", event.replace("FINISH", finish))
    }
}

fn usage(input: usize, output: usize) -> String {
    format!(r#","usage":{{"prompt_tokens":{input},"total_tokens":{},"completion_tokens":{output}}}"#, input + output)
}

fn logprobs(place: usize) -> String {
    let entry = |rank: usize| {
        let token = PROSE[(place + rank) % PROSE.len()];
        json!({"token": token, "logprob": -((place * 7 + rank * 31 + 1) as f64).ln(), "bytes": token.as_bytes()})
    };
    let mut own = entry(0);
    own["top_logprobs"] = (0..5).map(entry).collect();
    format!(r#""logprobs":{{"content":[{own}]}}"#)
}

fn typed(name: &str, members: &str) -> String {
    format!("event: {name}\ndata: {{\"type\":\"{name}\",{members}}}")
}

/// One event in one HTTP chunk.
fn framed(event: &str) -> String {
    format!("{:x}\r\n{event}\n\n\r\n", event.len() + 2)
}
