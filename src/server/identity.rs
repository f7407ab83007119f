//! Is the server there, what is it, and does it have the model? No generation request is sent to find out.

use super::call::{self, Answer, BRIEFLY};
use crate::error::{Error, Result, printable, require};
use crate::net::{LinkError, LinkErrorKind, Route};
use crate::settings::{SIMULATOR_OWNER, TargetSettings};
use serde_json::Value;
use std::thread;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(30);
const READY_POLL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Identity {
    /// Empty if the server has no list.
    pub models: Vec<ListedModel>,
    /// The models' `owned_by`, which most engines set to their own name.
    pub owner: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ListedModel {
    pub id: String,
    /// The path or hub id that it was loaded from.
    root: Option<String>,
    context_tokens: Option<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ModelNames {
    /// What the result calls it, and where its tokenizer is.
    pub id: String,
    /// What requests call it.
    pub served: String,
}

impl Identity {
    pub fn ask(route: &Route, settings: &TargetSettings) -> Result<Self> {
        let url = route.shown_at(route.models_path());
        let answer = match call::get(route, route.models_path(), PATIENCE) {
            Err(error) if error.kind == LinkErrorKind::Lost && settings.skip_server_check => return Ok(Self::default()),
            outcome => outcome.map_err(|error| unreachable(route, &error))?,
        };
        let said = || format!("{url} answered {}", answer.describe(route));
        match answer.status {
            _ if settings.skip_server_check => {}
            401 | 403 => return Err(Error::input(format!("{}; check --api-key or OPENAI_API_KEY", said()))),
            407 => return Err(Error::input(format!("{}; give the proxy's user and password in its URL", said()))),
            400 if answer.describe(route).contains("HTTPS") => {
                return Err(Error::input(format!("{}; use https://", said())));
            }
            502..=504 => {
                return Err(Error::failed(format!(
                    "{}; if it is starting, wait with --ready-check-timeout-sec",
                    said()
                )));
            }
            _ => {}
        }
        let identity = Self::from_list(&answer);
        let is_named = settings.model.is_some() || settings.served_model_name.is_some();
        require!(
            is_named || !identity.models.is_empty(),
            "{}, which lists no model; check the URL, or give --model",
            said()
        );
        Ok(identity)
    }

    fn from_list(answer: &Answer) -> Self {
        let list = answer.json();
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let model = |entry: &Value| {
            let context_tokens = entry["max_model_len"].as_u64().or(entry["meta"]["n_ctx"].as_u64()).filter(|&n| n > 0);
            Some(ListedModel { id: text(&entry["id"])?, root: text(&entry["root"]), context_tokens })
        };
        let models = list["data"].as_array().into_iter().flatten().filter_map(model).collect();
        Self { models, owner: text(&list["data"][0]["owned_by"]) }
    }

    pub fn is_simulator(&self) -> bool {
        self.owner.as_deref() == Some(SIMULATOR_OWNER)
    }

    pub fn version(&self, route: &Route) -> Option<String> {
        let (name, key) = match self.owner.as_deref()? {
            "vllm" | SIMULATOR_OWNER => ("/version", "version"),
            "sglang" => ("/get_server_info", "version"),
            "llamacpp" => ("/props", "build_info"),
            _ => return None,
        };
        call::get(route, &route.server_path(name), BRIEFLY).ok()?.json()[key].as_str().map(printable)
    }

    pub fn takes_cache_salt(&self) -> bool {
        self.is_simulator() || self.owner.as_deref() == Some("vllm")
    }

    pub fn model_names(&self, settings: &TargetSettings) -> Option<ModelNames> {
        let given = settings.served_model_name.as_ref().or(settings.model.as_ref());
        let served = given.or(self.models.first().map(|model| &model.id))?.clone();
        let root = self.listed(&served).and_then(|model| model.root.clone());
        Some(ModelNames { id: settings.model.clone().or(root).unwrap_or_else(|| served.clone()), served })
    }

    /// Where the server says that this model was loaded from.
    pub fn root_of(&self, served: &str) -> Option<&str> {
        self.listed(served)?.root.as_deref()
    }

    pub fn context_tokens(&self, served: &str) -> Option<u64> {
        self.listed(served).or(self.models.first().filter(|_| self.serves_any_name()))?.context_tokens
    }

    /// Refuses a model that the server lacks. Returns a note if the server will answer all the same.
    pub fn check_model(&self, route: &Route, served: &str) -> Result<Option<String>> {
        if self.models.is_empty() || self.listed(served).is_some() {
            return Ok(None);
        }
        let ids: Vec<&str> = self.models.iter().take(20).map(|model| model.id.as_str()).collect();
        let lacks = format!("{} does not list the model \"{served}\", only: {}", route.shown_at(""), ids.join(", "));
        require!(self.serves_any_name(), "{lacks}; name one with --served-model-name, or use --skip-server-check");
        Ok(Some(format!("{lacks}. It answers to any name, so that is the model measured")))
    }

    pub(super) fn lists(&self, name: &str) -> bool {
        self.listed(name).is_some()
    }

    pub fn serves_any_name(&self) -> bool {
        matches!(self.owner.as_deref(), Some("llamacpp" | "sglang"))
    }

    /// Ollama lists `name:latest` and answers to `name`.
    fn listed(&self, name: &str) -> Option<&ListedModel> {
        self.models.iter().find(|model| model.id == name || model.id.strip_suffix(":latest") == Some(name))
    }
}

pub fn wait_until_ready(route: &Route, limit: Duration) -> Result<()> {
    let deadline = Instant::now() + limit;
    loop {
        let patience = deadline.saturating_duration_since(Instant::now()).clamp(READY_POLL, BRIEFLY);
        let Err(last) = readiness(route, patience) else { return Ok(()) };
        if Instant::now() >= deadline {
            return Err(Error::failed(format!("{} was not ready within {limit:?}: {last}", route.shown_at(""))));
        }
        thread::sleep(READY_POLL);
    }
}

/// Ready means that `/health` answers 200 or, where it does not exist, that the model list answers.
pub(super) fn readiness(route: &Route, patience: Duration) -> Result<(), String> {
    let mut outcome = call::get(route, &route.server_path("/health"), patience);
    if outcome.as_ref().is_ok_and(|answer| (300..500).contains(&answer.status) || answer.status == 501) {
        outcome = call::get(route, route.models_path(), patience);
    }
    let answer = outcome.map_err(|error| error.message)?;
    if answer.status < 500 { Ok(()) } else { Err(answer.describe(route)) }
}

fn unreachable(route: &Route, error: &LinkError) -> Error {
    let advice = match error.kind {
        LinkErrorKind::Connect => {
            "; check that the server is running there (--base-url, --port), or wait for it with --ready-check-timeout-sec"
        }
        LinkErrorKind::Lost => "; check that this is the server's port, and whether it speaks http:// or https://",
        LinkErrorKind::Proxy => "; --proxy none goes without it",
        LinkErrorKind::Tls | LinkErrorKind::Resources => "",
    };
    Error::failed(format!("{}: {error}{advice}", route.shown_at("")))
}
