//! Loading LoRA adapters and selecting one for a request, which each engine does in its own way.

use super::call::{self, BRIEFLY};
use super::{Identity, Kind};
use crate::error::{Error, Result, require};
use crate::net::Route;
use crate::settings::{Api, Backend, TargetSettings};
use serde_json::{Map, Value, json};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The server may first download it.
const LOAD_PATIENCE: Duration = Duration::from_secs(600);
const VLLM_NEEDS: &str = "vLLM needs --enable-lora and VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, \
                          its Rust front end also VLLM_RUNTIME_LORA_ALLOWED_PATH_PREFIXES";
const SGLANG_NEEDS: &str = "SGLang needs --enable-lora and --admin-api-key, with that key as --api-key here";

type Members = Map<String, Value>;

/// What most engines take: the adapter's name as the model's.
pub fn adapter_as_model(name: &str) -> Members {
    Map::from_iter([("model".into(), json!(name))])
}

/// The members that select this adapter, or else the base model. A name that the server does not list is refused.
pub fn select_adapter(server: &Identity, route: &Route, api: Api, name: &str, base: &str) -> Result<Members> {
    let unlisted = |listed: Vec<String>| {
        let listed = if listed.is_empty() { "it lists none".into() } else { format!("only: {}", listed.join(", ")) };
        Error::input(format!("--lora-modules: {} does not list the adapter \"{name}\"; {listed}", route.shown_at("")))
    };
    match server.kind {
        // It answers to any model name, and applies all its adapters unless the request says otherwise.
        Kind::LlamaCpp => {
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
        Kind::Sglang => select_on_sglang(api, name, base),
        _ => Ok(adapter_as_model(name)),
    }
}

/// It answers to any name, and takes no notice of a member that a route does not have.
fn select_on_sglang(api: Api, name: &str, base: &str) -> Result<Members> {
    match api {
        Api::Completions | Api::Chat | Api::Embeddings | Api::ChatEmbeddings | Api::Generate => {
            Ok(Map::from_iter([("lora_path".into(), json!(name))]))
        }
        Api::Anthropic => Ok(adapter_as_model(&format!("{base}:{name}"))),
        Api::Responses | Api::Rerank | Api::Transcription | Api::Speech => Err(Error::input(
            "SGLang takes no adapter on this route, and would measure its base model; use --backend openai-chat",
        )),
    }
}

/// The adapters that tokpace has put on servers that stay up.
pub struct LoadedAdapters {
    routes: Vec<Route>,
    /// A route's place, what its paths begin with, and a name.
    loaded: Mutex<Vec<(usize, &'static str, String)>>,
}

impl LoadedAdapters {
    pub fn new(target: &TargetSettings, backend: Backend) -> Result<Self> {
        Ok(Self { routes: Route::all(target, backend)?, loaded: Mutex::default() })
    }

    fn loaded(&self) -> MutexGuard<'_, Vec<(usize, &'static str, String)>> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each is a name and a path on the server.
    pub fn load(&self, adapters: &[(String, String)], target: &TargetSettings) -> Result<()> {
        for (place, route) in self.routes.iter().enumerate() {
            if !target.ready_check_timeout_sec.0.is_zero() {
                super::wait_until_ready(route, target)?;
            }
            let kind = Identity::ask(route, target)?.kind;
            require!(
                kind != Kind::LlamaCpp,
                "llama.cpp cannot load an adapter while it runs: use --engine llama.cpp, or name its own with --lora-modules"
            );
            let prefix = if kind == Kind::Sglang { "" } else { "/v1" };
            for (name, path) in adapters {
                // Noted first, since an interrupt may come while the server is loading it.
                self.loaded().push((place, prefix, name.clone()));
                let body = json!({"lora_name": name, "lora_path": path});
                change(route, &format!("{prefix}/load_lora_adapter"), &body, LOAD_PATIENCE).map_err(|why| {
                    self.loaded().pop();
                    let needs = if kind == Kind::Sglang { SGLANG_NEEDS } else { VLLM_NEEDS };
                    Error::failed(format!(
                        "cannot load the adapter {path}: {why}. {needs}, and the path must be one that the server can read"
                    ))
                })?;
            }
            let listing = Identity::ask(route, target)?;
            if let Some((name, _)) = adapters.iter().find(|(name, _)| !listing.lists(name)) {
                let place = route.shown_at("");
                return Err(Error::failed(format!(
                    "{place} took the adapter {name} for loading, and does not list it"
                )));
            }
        }
        Ok(())
    }

    /// Returns a note for each that stays.
    pub fn unload(&self) -> Vec<String> {
        let unload = |(place, prefix, name): (usize, &str, String)| {
            let body = json!({"lora_name": name});
            let why = change(&self.routes[place], &format!("{prefix}/unload_lora_adapter"), &body, BRIEFLY).err()?;
            Some(format!("the adapter {name} may still be on the server: {why}"))
        };
        self.loaded().drain(..).filter_map(unload).collect()
    }
}

impl Drop for LoadedAdapters {
    fn drop(&mut self) {
        self.unload();
    }
}

fn change(route: &Route, name: &str, body: &Value, patience: Duration) -> Result<(), String> {
    let path = route.server_path(name);
    let why = match call::post(route, &path, body, patience) {
        Ok(answer) if answer.is_yes() => return Ok(()),
        Ok(answer) => answer.describe(route),
        Err(error) => error.message,
    };
    Err(format!("{}: {why}", route.shown_at(&path)))
}
