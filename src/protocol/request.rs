//! Builds the bytes of a request, head and body.

use super::conversation::{Conversation, Draft};
use super::dialect;
use super::prompt::{Content, Prompt};
use crate::net::Route;
use crate::record::Asked;
use crate::settings::{Api, RunSpec};
use serde_json::{Map, Value, json};
use std::collections::VecDeque;

type Members = Map<String, Value>;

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
    keeps_history: bool,
    length_key: Option<&'static str>,
}

impl RequestEncoder {
    pub fn new(settings: &RunSpec, routes: &[Route], model: &str, adapters: &[Members], id_prefix: &str) -> Self {
        let has_own_id = routes.iter().any(|route| route.has_header("x-request-id"));
        Self {
            heads: routes.iter().map(Route::post_head).collect(),
            id_prefix: (!has_own_id).then(|| id_prefix.to_owned()),
            api: settings.request.api(),
            defaults: defaults(settings, model),
            overrides: overrides(settings),
            adapters: adapters.to_vec(),
            keeps_history: settings.dataset.conversation.keeps_history(),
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

    /// The first call's bytes, and the conversation that the later calls make.
    pub fn encode(&self, first: Call, later: Vec<Call>) -> (Vec<u8>, Option<Conversation>) {
        let asked = first.asked;
        let (mut members, content) = self.translate(first.prompt, asked.turn.is_some());
        let opening = self.draft(&asked, members.clone(), first.cache_guard, content);
        let bytes = opening.assemble(&[]);
        let drafts = later.into_iter().map(|call| {
            // A system prompt or tools stay for the whole conversation.
            let (own, content) = self.translate(call.prompt, true);
            members.extend(own);
            (call.asked, self.draft(&call.asked, members.clone(), call.cache_guard, content))
        });
        let drafts: VecDeque<_> = drafts.collect();
        (bytes, (!drafts.is_empty()).then(|| Conversation::new(self.api, &opening, drafts, self.keeps_history)))
    }

    /// The prompt's members in this API's terms, and apart from them the one that holds the content.
    fn translate(&self, Prompt { content, mut members }: Prompt, as_list: bool) -> (Members, (&'static str, Value)) {
        let key = if self.api == Api::Completions { "prompt" } else { "input" };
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

    fn draft(&self, asked: &Asked, own: Members, guard: Option<(&str, Value)>, (key, content): (&str, Value)) -> Draft {
        let mut members = self.defaults.clone();
        members.extend(own);
        members.extend(self.length_key.map(|key| (key.into(), asked.output_tokens.into())));
        members.extend(guard.map(|(key, value)| (key.into(), value)));
        members
            .extend(asked.adapter.and_then(|adapter| self.adapters.get(adapter as usize)).cloned().unwrap_or_default());
        members.extend(self.overrides.clone());

        // The content goes last, so that a conversation's history can be put in without encoding anything again.
        let mut opening = Value::Object(members).to_string();
        opening.pop();
        opening.extend([",\"", key, "\":"]);
        let id = self.id_prefix.as_ref().map(|prefix| format!("x-request-id: {prefix}{}\r\n", asked.index));
        let head = self.heads[asked.target].clone() + &id.unwrap_or_default();
        let content = match content {
            Value::String(text) if is_plain(&text) => {
                opening.push('"');
                (text + "\"").into_bytes()
            }
            other => serde_json::to_vec(&other).unwrap_or_default(),
        };
        Draft { head, opening, content }
    }
}

/// Random text has nothing to escape, and finding that out is far quicker than encoding it.
fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |all, byte| all & (byte >= b' ') & (byte != b'"') & (byte != b'\\'))
}

fn defaults(settings: &RunSpec, model: &str) -> Members {
    let api = settings.request.api();
    let streamed = !settings.request.disable_stream;
    let members = [
        ("model", json!(model), true),
        // As vLLM's client does, so that a model's own default penalty does not change the work.
        ("repetition_penalty", json!(1.0), api == Api::Completions),
        ("logprobs", Value::Null, api == Api::Completions),
        ("stream", json!(streamed), api.generates()),
        ("stream_options", json!({"include_usage": true}), streamed && matches!(api, Api::Completions | Api::Chat)),
        ("store", json!(false), api == Api::Responses),
        ("truncate_prompt_tokens", json!(-1), !api.generates()),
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
