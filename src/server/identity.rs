//! Is the server there, what is it, and does it have the model? No generation request is sent to find out.

use super::call::{self, Answer, BRIEFLY};
use crate::error::{Error, Result, require};
use crate::net::{LinkError, LinkErrorKind, Route};
use crate::record::is_same_model;
use crate::settings::{Api, Engine, TargetSettings};
use crate::words::printable;
use serde_json::Value;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(30);
const SMG_OWNER: &str = "self_hosted";
const DYNAMO_OWNER: &str = "nvidia";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Identity {
    /// Empty if the server has no list.
    pub models: Vec<ListedModel>,
    /// The models' `owned_by`, which most engines set to their own name.
    pub owner: Option<String>,
    pub kind: Kind,
    /// The list has further pages.
    is_list_partial: bool,
}

/// The engine, as far as its list of models tells. A router may pass that on, or hide it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    Vllm,
    Sglang,
    LlamaCpp,
    Simulator,
    #[default]
    Other,
}

/// What a `cache_salt` in a request does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Salting {
    Nothing,
    /// It may reach an engine that keeps a cache for each.
    Perhaps,
    Honoured,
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
            300..400 if settings.model.is_none() && settings.served_model_name.is_none() => {
                return Err(Error::input(format!("{}; give that server as --base-url", said())));
            }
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
        let mut identity = Self::from_list(&answer);
        if route.is_azure() {
            identity.models.clear();
        }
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
        let owner = text(&list["data"][0]["owned_by"]);
        let kind = match owner.as_deref().and_then(Engine::of_owner) {
            Some(Engine::Vllm) => Kind::Vllm,
            Some(Engine::Sglang) => Kind::Sglang,
            Some(Engine::LlamaCpp) => Kind::LlamaCpp,
            Some(Engine::Sim) => Kind::Simulator,
            None => Kind::Other,
        };
        Self { models, owner, kind, is_list_partial: list["has_more"] == true }
    }

    pub fn is_simulator(&self) -> bool {
        self.kind == Kind::Simulator
    }

    pub fn version(&self, route: &Route) -> Option<String> {
        let (name, key) = match self.kind {
            Kind::Vllm | Kind::Simulator => ("/version", "version"),
            Kind::Sglang => ("/get_server_info", "version"),
            Kind::LlamaCpp => ("/props", "build_info"),
            Kind::Other => return None,
        };
        call::get(route, &route.server_path(name), BRIEFLY).ok()?.json()[key].as_str().map(printable)
    }

    pub fn salting(&self, route: &Route, api: Api) -> Salting {
        let is_sure = |is_sure| if is_sure { Salting::Honoured } else { Salting::Perhaps };
        // Older versions ignore it on the other routes, and SGLang before 1.0 on all.
        let is_usual_route = matches!(api, Api::Completions | Api::Chat | Api::Responses);
        match (self.kind, self.owner.as_deref()) {
            _ if api == Api::Transcription => Salting::Nothing,
            (Kind::Vllm | Kind::Simulator, _) => is_sure(is_usual_route || api == Api::Generate),
            _ if !api.generates() => Salting::Nothing,
            (Kind::Sglang, _) => is_sure(self.version(route).is_some_and(|version| !version.starts_with("0."))),
            (_, Some(SMG_OWNER)) => is_sure(is_usual_route && has_only_http_engines(route)),
            (_, Some(DYNAMO_OWNER)) => Salting::Perhaps,
            _ => Salting::Nothing,
        }
    }

    /// Its owner field is only a namespace, so it is asked.
    pub fn is_ollama(&self, route: &Route) -> bool {
        let version = || call::get(route, &route.server_path("/api/version"), BRIEFLY).map(|answer| answer.json());
        self.kind == Kind::Other && version().is_ok_and(|json| json["version"].is_string())
    }

    /// The names that its replies may give for this model.
    pub fn other_names(&self, served: &str) -> Vec<String> {
        let Some(asked) = self.listed(served) else {
            return self.models.iter().filter(|_| self.serves_any_name()).map(|model| model.id.clone()).collect();
        };
        let is_alias =
            |model: &&ListedModel| model.id == asked.id || (model.root.is_some() && model.root == asked.root);
        self.models.iter().filter(is_alias).map(|model| model.id.clone()).chain(asked.root.clone()).collect()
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
        // Hosted APIs take undated aliases and variants, and engines only what they list.
        let is_alias = self.kind == Kind::Other && self.models.iter().any(|model| is_same_model(&model.id, served));
        if self.models.is_empty() || self.is_list_partial || self.listed(served).is_some() || is_alias {
            return Ok(None);
        }
        let ids: Vec<&str> = self.models.iter().take(20).map(|model| model.id.as_str()).collect();
        let listed = printable(&ids.join(", "));
        let lacks = format!("{} does not list the model \"{served}\", only: {listed}", route.shown_at(""));
        require!(self.serves_any_name(), "{lacks}; name one with --served-model-name, or use --skip-server-check");
        Ok(Some(format!("{lacks}. It answers to any name, so that is the model measured")))
    }

    pub(super) fn lists(&self, name: &str) -> bool {
        self.listed(name).is_some()
    }

    pub fn serves_any_name(&self) -> bool {
        matches!(self.kind, Kind::LlamaCpp | Kind::Sglang)
    }

    /// Ollama lists `name:latest` and answers to `name`.
    fn listed(&self, name: &str) -> Option<&ListedModel> {
        self.models.iter().find(|model| model.id == name || model.id.strip_suffix(":latest") == Some(name))
    }
}

/// smg hands such workers each body as it came.
fn has_only_http_engines(route: &Route) -> bool {
    let list =
        call::get(route, &route.server_path("/workers"), BRIEFLY).map(|answer| answer.json()).unwrap_or_default();
    let passes_on = |worker: &Value| {
        worker["connection_mode"] == "http" && (worker["runtime_type"] == "vllm" || worker["runtime_type"] == "sglang")
    };
    list["workers"].as_array().is_some_and(|workers| !workers.is_empty() && workers.iter().all(passes_on))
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
