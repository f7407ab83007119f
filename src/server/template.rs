//! What a server does with chat templates.

use super::Identity;
use super::call::{self, BRIEFLY};
use crate::net::Route;
use serde_json::Value;

fn answer(route: &Route, name: &str) -> Value {
    call::get(route, &route.server_path(name), BRIEFLY).map(|answer| answer.json()).unwrap_or_default()
}

/// Ollama applies the model's template even to a completion. Its owner field is only a namespace, so it is asked.
pub fn templates_completions(server: &Identity, route: &Route) -> bool {
    let is_another = server.is_simulator() || matches!(server.owner.as_deref(), Some("vllm" | "llamacpp" | "sglang"));
    !is_another && answer(route, "/api/version")["version"].is_string()
}

/// llama.cpp tells its model's template and markers, under the names that `tokenizer_config.json` has for them.
pub fn tokenizer_config(server: &Identity, route: &Route) -> Value {
    if server.owner.as_deref() == Some("llamacpp") { answer(route, "/props") } else { Value::Null }
}
