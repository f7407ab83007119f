//! Builds the bytes of a request, head and body.

use super::draft::{Draft, Part, without_brackets};
use super::identity::{AgentName, SessionHeaders};
use super::prompt::{Content, Prompt};
use super::{dialect, form, generate};
use crate::net::Route;
use crate::record::Asked;
use crate::settings::{Api, RunSpec};
use serde_json::{Map, Value, json};
use std::sync::Arc;

pub type Members = Map<String, Value>;

/// What differs from one request to the next.
pub struct Call {
    pub asked: Asked,
    pub prompt: Prompt,
    /// The member that keeps it from the cache of earlier prompts.
    pub cache_guard: Option<(&'static str, Value)>,
}

pub struct RequestEncoder {
    /// For each target, the request line and the headers that never change.
    heads: Vec<String>,
    id_prefix: Option<String>,
    api: Api,
    /// What every body begins with. A dataset's row may change these.
    defaults: Members,
    /// What flags ask for, which wins over a row.
    overrides: Members,
    /// For each adapter, the members that select it.
    adapters: Vec<Members>,
    session_headers: SessionHeaders,
    length_key: Option<&'static str>,
}

impl RequestEncoder {
    pub fn new(settings: &RunSpec, routes: &[Route], model: &str, adapters: &[Members], id_prefix: &str) -> Self {
        let has_own_id = routes.iter().any(|route| route.has_header("x-request-id"));
        Self {
            heads: routes.iter().map(|route| head_for(route, settings.request.api())).collect(),
            id_prefix: (!has_own_id).then(|| id_prefix.to_owned()),
            api: settings.request.api(),
            defaults: defaults(settings, model),
            overrides: overrides(settings),
            adapters: adapters.to_vec(),
            session_headers: SessionHeaders::new(&settings.dataset.sessions, routes, id_prefix),
            length_key: settings.request.api().length_key(),
        }
    }

    /// Without members that the server does not take. Chat's limit then goes under its older name.
    pub fn leaving_out(mut self, members: &[String]) -> Self {
        self.defaults.retain(|key, _| !members.contains(key));
        if members.iter().any(|member| Some(member.as_str()) == self.length_key) {
            self.length_key = Some("max_tokens");
        }
        self
    }

    /// Its requests get ids of their own. Its sessions keep theirs, so that they stay on their replicas.
    pub fn for_warm_up(mut self) -> Self {
        self.id_prefix.iter_mut().for_each(|prefix| prefix.push_str("warmup-"));
        self
    }

    pub fn api(&self) -> Api {
        self.api
    }

    /// A request that stands alone.
    pub fn encode(&self, Call { asked, prompt, cache_guard }: Call) -> Vec<u8> {
        if self.api == Api::Transcription {
            let (file, format) = prompt.content.audio().unwrap_or_default();
            let body = form::body(&self.members(&asked, prompt.members.clone(), cache_guard), &file, format);
            return [format!("{}Content-Length: {}\r\n\r\n", self.head(&asked), body.len()).into_bytes(), body]
                .concat();
        }
        let (members, (key, content)) = self.translate(prompt, false);
        let opening = self.opening(&asked, members, cache_guard, key);
        let (quote, content): (&[u8], _) = match content {
            Value::String(text) => (b"\"", within_quotes(text)),
            other => (b"", serde_json::to_vec(&other).unwrap_or_default()),
        };
        let length = opening.len() + content.len() + 2 * quote.len() + 1;
        let head = format!("{}Content-Length: {length}\r\n\r\n", self.head(&asked));
        [head.as_bytes(), opening.as_bytes(), quote, &content, quote, b"}"].concat()
    }

    /// Some of a session's messages as they stand in this API's list, and the members that they bring along.
    pub fn encode_messages(&self, prompt: Prompt) -> (Vec<u8>, Members) {
        match self.translate(prompt, true) {
            (members, (_, Value::Array(items))) => (without_brackets(items), members),
            (members, _) => (Vec::new(), members),
        }
    }

    /// `content` is what stands within the list of messages or, for a completion, within the prompt's quotes.
    pub fn draft(
        &self,
        asked: &Asked,
        sender: AgentName,
        members: Members,
        cache_guard: Option<(&str, Value)>,
        content: Vec<Part>,
    ) -> Draft {
        let (key, [before, after]) = match self.api {
            Api::Completions => ("prompt", ["\"", "\"}"]),
            Api::Generate => ("text", ["\"", "\"}"]),
            Api::Responses => ("input", ["[", "]}"]),
            _ => ("messages", ["[", "]}"]),
        };
        let encoded = |text: String| Part::Encoded(Arc::new(text.into_bytes()));
        let mut parts = vec![encoded(self.opening(asked, members, cache_guard, key) + before)];
        parts.extend(content);
        parts.push(encoded(after.into()));
        Draft { head: self.head(asked) + &self.session_headers.lines(sender), parts }
    }

    /// The prompt's members in this API's terms, and apart from them the one that holds the content.
    fn translate(&self, Prompt { content, mut members }: Prompt, as_list: bool) -> (Members, (&'static str, Value)) {
        let key = match (self.api, &content) {
            (Api::Completions, _) => "prompt",
            (Api::Generate, Content::TokenIds(_)) => "input_ids",
            (Api::Generate, _) => "text",
            _ => "input",
        };
        let content = match (self.api, content) {
            (Api::Chat | Api::ChatEmbeddings, content) => ("messages", content.into_messages().into()),
            (Api::Anthropic, content) => {
                ("messages", dialect::for_anthropic(content.into_messages(), &mut members).into())
            }
            (Api::Responses, Content::Text(text)) if !as_list && members.is_empty() => (key, text.into()),
            (Api::Responses, content) => (key, dialect::for_responses(content.into_messages(), &mut members).into()),
            (Api::Rerank, Content::Batch(texts)) => {
                let mut texts = texts.into_iter();
                members.insert("query".into(), texts.next().into());
                ("documents", texts.collect())
            }
            (_, Content::Text(text)) => (key, text.into()),
            (_, Content::TokenIds(ids)) => (key, ids.into()),
            (_, Content::Batch(texts)) => (key, texts.into()),
            (_, Content::Messages(messages)) => ("messages", messages.into()),
        };
        (members, content)
    }

    fn head(&self, asked: &Asked) -> String {
        let id = self.id_prefix.as_ref().map(|prefix| format!("x-request-id: {prefix}{}\r\n", asked.index));
        self.heads[asked.target].clone() + &id.unwrap_or_default()
    }

    /// The body up to the value of `key`. That goes last, so that a history can be put in without encoding it again.
    fn opening(&self, asked: &Asked, own: Members, guard: Option<(&str, Value)>, key: &str) -> String {
        let mut opening = Value::Object(self.members(asked, own, guard)).to_string();
        opening.pop();
        opening.extend([",\"", key, "\":"]);
        opening
    }

    /// All but the prompt.
    fn members(&self, asked: &Asked, own: Members, guard: Option<(&str, Value)>) -> Members {
        let mut members = self.defaults.clone();
        members.extend(own);
        members.extend(self.length_key.map(|key| (key.into(), asked.output_tokens.into())));
        members.extend(guard.map(|(key, value)| (key.into(), value)));
        members
            .extend(asked.adapter.and_then(|adapter| self.adapters.get(adapter as usize)).cloned().unwrap_or_default());
        members.extend(self.overrides.clone());
        if self.api == Api::Generate {
            generate::put_in_its_terms(&mut members);
        }
        members
    }
}

fn head_for(route: &Route, api: Api) -> String {
    let typed = |content_type: &str| format!("\r\nContent-Type: {content_type}\r\n");
    match api {
        Api::Transcription => route.post_head().replace(&typed("application/json"), &typed(&form::content_type())),
        _ => route.post_head(),
    }
}

/// As it stands in a JSON string. Random text has nothing to escape, and finding that out is far quicker than encoding it.
pub fn within_quotes(text: String) -> Vec<u8> {
    let is_plain = text.bytes().fold(true, |all, byte| all & (byte >= b' ') & (byte != b'"') & (byte != b'\\'));
    if is_plain {
        return text.into_bytes();
    }
    let mut json = serde_json::to_vec(&text).unwrap_or_default();
    json.pop();
    json.split_off(1)
}

fn defaults(settings: &RunSpec, model: &str) -> Members {
    let api = settings.request.api();
    let streamed = !settings.request.disable_stream;
    let members = [
        ("model", json!(model), api != Api::Generate),
        // As vLLM's client does, so that a model's own default penalty does not change the work.
        ("repetition_penalty", json!(1.0), api == Api::Completions),
        ("logprobs", Value::Null, api == Api::Completions),
        ("stream", json!(streamed), api.generates()),
        ("stream_options", json!({"include_usage": true}), streamed && matches!(api, Api::Completions | Api::Chat)),
        ("store", json!(false), api == Api::Responses),
        ("truncate_prompt_tokens", json!(-1), api.pools()),
        // As vLLM's client does. Finding the language would be a further pass over the audio.
        ("language", json!("en"), api == Api::Transcription),
        ("stream_include_usage", json!(true), streamed && api == Api::Transcription),
        ("voice", json!(settings.request.voice), api == Api::Speech && settings.request.voice.is_some()),
        // It states its own sample rate.
        ("response_format", json!("wav"), api == Api::Speech),
        ("stream_format", json!("audio"), streamed && api == Api::Speech),
    ];
    members.into_iter().filter(|member| member.2).map(|(key, value, _)| (key.into(), value)).collect()
}

fn overrides(RunSpec { request, tokenizer, .. }: &RunSpec) -> Members {
    let mut members = request.sampling.members();
    let variables = &tokenizer.chat_template_kwargs.0;
    members.extend(request.logprobs.map(|count| ("logprobs".into(), count.into())));
    members.extend(request.ignore_eos.then(|| ("ignore_eos".into(), true.into())));
    if request.api().takes_messages() && !variables.is_empty() {
        members.insert("chat_template_kwargs".into(), variables.clone().into());
    }
    members.extend(request.extra_body.0.clone());
    members
}
