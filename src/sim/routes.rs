//! The simulator's routes.

use super::audio;
use super::engine::{Engine, Sequence};
use super::frames::Frames;
use super::generation::Generation;
use super::http::{self, Request};
use super::prompt::{sequences, token};
use crate::settings::{Api, Backend, FaultKind, SIMULATOR_OWNER, SimSettings};
use serde_json::{Value, json};

const DEFAULT_OUTPUT_TOKENS: u64 = 16;

pub enum Response {
    Whole(String),
    Generate(Sequence, Generation),
}

pub struct Routes {
    settings: SimSettings,
    /// An unloaded adapter leaves a gap, so that the others keep their numbers.
    adapters: Vec<Option<String>>,
    generations: u64,
}

impl Routes {
    pub fn new(settings: &SimSettings) -> Self {
        let adapters = settings.lora_modules.iter().map(|module| module.split('=').next().map(Into::into)).collect();
        Self { settings: settings.clone(), adapters, generations: 0 }
    }

    /// `id` is for the sequence, if there is one.
    pub fn respond(&mut self, request: &Request, engine: &mut Engine, id: usize) -> Response {
        let expected = self.settings.api_key.as_ref().map(|key| format!("Bearer {}", key.0));
        if request.path.starts_with("/v1") && expected.is_some() && request.authorization != expected {
            return Response::Whole(http::error(401, "the API key is missing or wrong"));
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let backend =
            Backend::for_path(&request.path).filter(|b| request.path == [b.version_prefix(), b.path()].concat());
        if let Some(backend) = backend.filter(|_| request.method == "POST") {
            let embeds_messages = backend.api() == Api::Embeddings && body["messages"].is_array();
            let api = if embeds_messages { Api::ChatEmbeddings } else { backend.api() };
            let body = if api == Api::Transcription { audio::as_body(&request.body, |file| token(file)) } else { body };
            return self.generate(&body, api, id).unwrap_or_else(Response::Whole);
        }
        let tokenized_as = if body["messages"].is_array() { Api::Chat } else { Api::Completions };
        Response::Whole(match (request.method.as_str(), request.path.as_str()) {
            ("GET", "/health") | ("POST", "/start_profile" | "/stop_profile") => http::json_reply(&json!({})),
            ("GET", "/version") => http::json_reply(&json!({"version": env!("CARGO_PKG_VERSION")})),
            ("GET", "/v1/models") => http::json_reply(&self.models()),
            ("GET", "/metrics") => http::reply(200, "text/plain; version=0.0.4", &self.metrics(engine)),
            ("POST", "/tokenize") => match sequences(&body, tokenized_as).map(|all| all.concat()) {
                Some(tokens) => http::json_reply(&json!({"count": tokens.len(), "tokens": tokens})),
                None if body["prompt"].is_string() => http::json_reply(&json!({"count": 0, "tokens": []})),
                None => http::error(400, "the body needs \"prompt\" or \"messages\""),
            },
            ("POST", "/reset_prefix_cache" | "/reset_mm_cache") => {
                engine.reset_cache();
                http::json_reply(&json!({"success": true}))
            }
            ("POST", "/v1/load_lora_adapter") => self.set_adapter(body["lora_name"].as_str(), true),
            ("POST", "/v1/unload_lora_adapter") => self.set_adapter(body["lora_name"].as_str(), false),
            _ => http::error(404, "there is no such route"),
        })
    }

    fn context_tokens(&self) -> usize {
        self.settings.max_model_len.min(self.settings.kv_cache_tokens)
    }

    fn adapter(&self, name: &str) -> Option<usize> {
        self.adapters.iter().position(|adapter| adapter.as_deref() == Some(name))
    }

    fn set_adapter(&mut self, name: Option<&str>, load: bool) -> String {
        match (name, name.and_then(|name| self.adapter(name)), load) {
            (Some(name), None, true) => self.adapters.push(Some(name.into())),
            (_, Some(place), false) => self.adapters[place] = None,
            _ => return http::error(400, "\"lora_name\" is missing, already loaded, or not loaded"),
        }
        http::reply(200, "text/plain", "Success")
    }

    fn models(&self) -> Value {
        let base = &self.settings.model;
        let entry = |id: &String, parent: Option<&String>| {
            let owner = SIMULATOR_OWNER;
            let limit = self.context_tokens();
            json!({"id": id, "object": "model", "owned_by": owner, "root": id, "parent": parent, "max_model_len": limit})
        };
        let adapters = self.adapters.iter().flatten().map(|name| entry(name, Some(base)));
        let models: Value = std::iter::once(entry(base, None)).chain(adapters).collect();
        json!({"object": "list", "data": models})
    }

    fn metrics(&self, engine: &Engine) -> String {
        let (running, waiting, kv_usage) = engine.load();
        let counters = &engine.counters;
        let series = [
            ("num_requests_running", running as f64),
            ("num_requests_waiting", waiting as f64),
            ("kv_cache_usage_perc", kv_usage),
            ("prompt_tokens_total", counters.prompt_tokens as f64),
            ("generation_tokens_total", counters.generated_tokens as f64),
            ("prefix_cache_queries_total", counters.prompt_tokens as f64),
            ("prefix_cache_hits_total", counters.cache_hits as f64),
            ("num_preemptions_total", counters.preemptions as f64),
            ("request_success_total", counters.finished as f64),
        ];
        let model = json!(self.settings.model);
        let lines = series.map(|(name, value)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            format!("# TYPE vllm:{name} {kind}\nvllm:{name}{{model_name={model}}} {value}\n")
        });
        lines.concat()
    }

    /// The error is the refusal to send.
    fn generate(&mut self, body: &Value, api: Api, id: usize) -> Result<Response, String> {
        let model = body["lora_path"].as_str().or(body["model"].as_str()).unwrap_or(&self.settings.model).to_owned();
        let adapter = self.adapter(&model);
        if adapter.is_none() && model != self.settings.model {
            return Err(http::error(404, &format!("The model `{model}` does not exist.")));
        }
        let inputs = sequences(body, api);
        let inputs = inputs.ok_or_else(|| http::error(400, "the body must be JSON with a prompt that is not empty"))?;
        let prompt = inputs.concat();
        let longest = inputs.iter().map(Vec::len).max().unwrap_or_default();
        let keys = ["max_completion_tokens", "max_output_tokens", "max_tokens"];
        let limits = keys.into_iter().map(|key| &body[key]).chain([&body["sampling_params"]["max_new_tokens"]]);
        let limit = limits.into_iter().find(|limit| !limit.is_null());
        let spoken = body["spoken_tokens"]
            .as_u64()
            .filter(|&spoken| limit.and_then(Value::as_u64).is_none_or(|limit| spoken < limit));
        let wanted = match api {
            // The inputs of a batch run as one sequence, which ends with its first step.
            _ if api.pools() => Some(1),
            Api::Speech => Some(audio::speech_tokens(prompt.len())),
            _ => spoken.or(limit.map_or(Some(DEFAULT_OUTPUT_TOKENS), Value::as_u64)),
        };
        let context = self.context_tokens() + usize::from(api.pools());
        let cache = self.settings.kv_cache_tokens;
        let room = context.saturating_sub(longest).min(cache.saturating_sub(prompt.len()));
        let Some(wanted) = wanted.filter(|wanted| (1..=room as u64).contains(wanted)) else {
            let context = self.context_tokens();
            let why = format!(
                "the context is {context} tokens and the prompt has {longest}; max_tokens must be from 1 to {room}"
            );
            return Err(http::error(400, &why));
        };
        let fault = self.next_fault();
        match fault {
            Some(FaultKind::Http500) => return Err(http::error(500, "simulated failure")),
            Some(FaultKind::Http429) => return Err(http::error(429, "simulated rate limit")),
            _ => {}
        }
        let stream = !api.pools() && (body["stream"] == true || body["stream_format"] == "audio");
        let usage_is_optional = stream && matches!(api, Api::Completions | Api::Chat | Api::Transcription);
        let with_usage = (!usage_is_optional || body["stream_options"]["include_usage"] == true)
            && fault != Some(FaultKind::NoUsage);
        let frames = Frames {
            api,
            model,
            stream,
            with_usage,
            prompt_tokens: prompt.len(),
            inputs: inputs.len(),
            cached_tokens: 0,
            ends_by_itself: spoken.is_some(),
        };
        let generation = Generation::new(&self.settings, frames, wanted as usize, fault);
        Ok(Response::Generate(
            Sequence::new(id, &prompt, generation.length(), adapter, body["cache_salt"].as_str()),
            generation,
        ))
    }

    /// Each fault takes its share of the requests that the earlier ones leave, evenly and with no chance involved.
    fn next_fault(&mut self) -> Option<FaultKind> {
        let mut number = self.generations as f64;
        let mut share_left = 1.0;
        self.generations += 1;
        for fault in &self.settings.fault {
            let taken_before = |number: f64| (number * (fault.share / share_left).min(1.0) + 1e-9).floor();
            if taken_before(number + 1.0) > taken_before(number) {
                return Some(fault.kind);
            }
            number = number - taken_before(number);
            share_left -= fault.share;
        }
        None
    }
}
