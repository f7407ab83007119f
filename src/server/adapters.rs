//! How a request selects a LoRA adapter, which each engine does in its own way.

use super::Identity;
use super::call::{self, BRIEFLY};
use crate::error::{Error, Result};
use crate::net::Route;
use serde_json::{Map, Value, json};
use std::path::Path;

type Members = Map<String, Value>;

/// What most engines take: the adapter's name as the model's.
pub fn adapter_as_model(name: &str) -> Members {
    Map::from_iter([("model".into(), json!(name))])
}

/// The members that select this adapter, or else the base model. A name that the server does not list is refused.
pub fn select_adapter(server: &Identity, route: &Route, name: &str, base: &str) -> Result<Members> {
    let unlisted = |listed: Vec<String>| {
        let listed = if listed.is_empty() { "it lists none".into() } else { format!("only: {}", listed.join(", ")) };
        Error::input(format!("--lora-modules: {} does not list the adapter \"{name}\"; {listed}", route.shown_at("")))
    };
    match server.owner.as_deref() {
        // It answers to any model name, and applies all its adapters unless the request says otherwise.
        Some("llamacpp") => {
            let loaded = call::get(route, &route.server_path("/lora-adapters"), BRIEFLY).map(|answer| answer.json());
            let loaded = loaded.ok().and_then(|list| list.as_array().cloned()).unwrap_or_default();
            let stem =
                |entry: &Value| Some(Path::new(entry["path"].as_str()?).file_stem()?.to_string_lossy().into_owned());
            let chosen = loaded.iter().position(|entry| entry["path"] == name || stem(entry).as_deref() == Some(name));
            if chosen.is_none() && name != base {
                return Err(unlisted(loaded.iter().filter_map(stem).collect()));
            }
            let scale =
                |(place, entry): (usize, &Value)| json!({"id": entry["id"], "scale": f64::from(chosen == Some(place))});
            Ok(Map::from_iter([("lora".into(), loaded.iter().enumerate().map(scale).collect())]))
        }
        _ if name == base => Ok(Map::new()),
        _ if !server.lists(name) => {
            Err(unlisted(server.models.iter().take(50).map(|model| model.id.clone()).collect()))
        }
        Some("sglang") => Ok(Map::from_iter([("lora_path".into(), json!(name))])),
        _ => Ok(adapter_as_model(name)),
    }
}
