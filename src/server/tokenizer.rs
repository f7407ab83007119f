//! The server's own tokenizer, through `/tokenize`. It is used only before the run.

use super::call::{self, BRIEFLY};
use crate::error::{Error, Result};
use crate::net::Route;
use crate::tokenizer::Tokenizer;
use serde_json::{Map, Value, json};
use std::sync::Arc;

#[derive(Clone, Copy)]
enum Dialect {
    Vllm,
    LlamaCpp,
}

pub struct ServerTokenizer {
    routes: Arc<[Route]>,
    model: String,
    dialect: Dialect,
}

impl ServerTokenizer {
    /// Asks the first server. llama.cpp answers vLLM's form with 200 and no tokens, so only tokens count as a yes.
    pub fn find(routes: &Arc<[Route]>, model: &str) -> Option<Self> {
        let candidates = [Dialect::Vllm, Dialect::LlamaCpp].map(|dialect| Self {
            routes: routes.clone(),
            model: model.into(),
            dialect,
        });
        candidates.into_iter().find(|tokenizer| tokenizer.count("the", false).is_ok_and(|count| count > 0))
    }

    /// The tokens of a prompt with these messages, after the chat template. `None` if the server does not tell.
    pub fn count_chat(&self, messages: Vec<Value>, variables: &Map<String, Value>) -> Option<u32> {
        let route = &self.routes[0];
        let mut body = json!({"model": self.model, "messages": messages});
        if !variables.is_empty() {
            body["chat_template_kwargs"] = variables.clone().into();
        }
        let ask =
            |path: &str| call::post(route, &route.server_path(path), &body, BRIEFLY).ok().map(|answer| answer.json());
        match self.dialect {
            Dialect::Vllm => Some(ask("/tokenize")?["tokens"].as_array()?.len() as u32),
            Dialect::LlamaCpp => self.count(ask("/apply-template")?["prompt"].as_str()?, true).ok(),
        }
    }
}

impl Tokenizer for ServerTokenizer {
    fn count(&self, text: &str, with_special: bool) -> Result<u32> {
        let route = &self.routes[0];
        let model = &self.model;
        let body = match self.dialect {
            Dialect::Vllm => json!({"model": model, "prompt": text, "add_special_tokens": with_special}),
            Dialect::LlamaCpp => json!({"model": model, "content": text, "add_special": with_special}),
        };
        let path = route.server_path("/tokenize");
        let failed = |why: String| Error::failed(format!("{}: {why}", route.shown_at(&path)));
        let answer = call::post(route, &path, &body, BRIEFLY).map_err(|error| failed(error.message))?;
        let tokens = answer.json()["tokens"].as_array().map(Vec::len);
        tokens.map(|count| count as u32).ok_or_else(|| failed(answer.describe(route)))
    }
}
