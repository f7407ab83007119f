//! What a server does with chat templates.

use super::call::{self, BRIEFLY};
use super::{Identity, Kind};
use crate::net::Route;
use serde_json::Value;

fn answer(route: &Route, name: &str) -> Value {
    call::get(route, &route.server_path(name), BRIEFLY).map(|answer| answer.json()).unwrap_or_default()
}

/// llama.cpp tells its model's template and markers, under the names that `tokenizer_config.json` has for them.
pub fn tokenizer_config(server: &Identity, route: &Route) -> Value {
    if server.kind == Kind::LlamaCpp { answer(route, "/props") } else { Value::Null }
}
