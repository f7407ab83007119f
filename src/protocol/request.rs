//! Builds the bytes of a request, head and body.

use crate::net::Route;
use crate::settings::{Backend, RequestSettings};
use serde_json::{Map, Value, json};
use std::io::Write;

/// What differs from one request to the next.
pub struct Prompt<'a> {
    pub index: u64,
    pub text: &'a str,
    pub output_tokens: u32,
    pub cache_salt: Option<&'a str>,
}

pub struct RequestEncoder {
    /// For each target, the request line and the headers that never change.
    heads: Vec<String>,
    id_prefix: Option<String>,
    backend: Backend,
    /// The members that never change, as JSON text with no braces.
    fixed: String,
    /// Unless `--extra-body` sets it.
    length_key: Option<&'static str>,
}

impl RequestEncoder {
    pub fn new(settings: &RequestSettings, routes: &[Route], model: &str, id_prefix: &str) -> Self {
        let fixed = fixed_members(settings, model);
        let length_key = Some(settings.backend.length_key()).filter(|key| !fixed.contains_key(*key));
        let fixed = Value::Object(fixed).to_string();
        let has_own_id = routes.iter().any(|route| route.has_header("x-request-id"));
        Self {
            heads: routes.iter().map(Route::post_head).collect(),
            id_prefix: (!has_own_id).then(|| id_prefix.to_owned()),
            backend: settings.backend,
            fixed: fixed[1..fixed.len() - 1].to_owned(),
            length_key,
        }
    }

    pub fn targets(&self) -> usize {
        self.heads.len()
    }

    pub fn encode(&self, target: usize, prompt: &Prompt) -> Vec<u8> {
        let body = self.body(prompt);
        let head = &self.heads[target];
        let id = self.id_prefix.as_ref().map(|prefix| format!("x-request-id: {prefix}{}\r\n", prompt.index));
        let rest = format!("{}Content-Length: {}\r\n\r\n", id.unwrap_or_default(), body.len());
        [head.as_bytes(), rest.as_bytes(), &body].concat()
    }

    fn body(&self, prompt: &Prompt) -> Vec<u8> {
        let mut body = Vec::with_capacity(prompt.text.len() + self.fixed.len() + 200);
        let (before, after) = match self.backend {
            Backend::Openai | Backend::Vllm => (r#""prompt":"#, ""),
            Backend::OpenaiChat => (r#""messages":[{"role":"user","content":[{"type":"text","text":"#, "}]}]"),
        };
        // Writing to a vector cannot fail.
        let _ = write!(body, "{{{},{before}", self.fixed);
        let _ = serde_json::to_writer(&mut body, prompt.text);
        body.extend_from_slice(after.as_bytes());
        if let Some(key) = self.length_key {
            let _ = write!(body, r#","{key}":{}"#, prompt.output_tokens);
        }
        if let Some(salt) = prompt.cache_salt {
            let _ = write!(body, r#","cache_salt":{}"#, Value::from(salt));
        }
        body.push(b'}');
        body
    }
}

fn fixed_members(settings: &RequestSettings, model: &str) -> Map<String, Value> {
    let mut body = Map::new();
    body.insert("model".into(), json!(model));
    if settings.backend != Backend::OpenaiChat {
        // As vLLM's client does, so that a model's own default penalty does not change the work.
        body.insert("repetition_penalty".into(), json!(1.0));
        body.insert("logprobs".into(), json!(settings.logprobs));
    }
    body.insert("stream".into(), json!(!settings.disable_stream));
    if !settings.disable_stream {
        body.insert("stream_options".into(), json!({"include_usage": true}));
    }
    if settings.ignore_eos {
        body.insert("ignore_eos".into(), json!(true));
    }
    if let Value::Object(sampling) = json!(settings.sampling) {
        body.extend(sampling.into_iter().filter(|(_, value)| !value.is_null()));
    }
    body.extend(settings.extra_body.0.clone());
    body
}
