//! Everything before the first request: checking the input and the server, and making the plan.

use super::command_line::{command_line, starred_settings};
use super::event::Observer;
use super::guard::Guard;
use super::planning::{PlanInputs, check_context, fresh_number, has_only_made_up_sessions, text_seed};
use super::tokenizers::{self, Chosen};
use crate::error::{Error, Result, require};
use crate::hub::{Hub, Kind};
use crate::net::{Route, Secrets};
use crate::record::{Nanos, Run};
use crate::results::{METHOD_VERSION, ServerSetup, Setup, WorkloadSetup};
use crate::server::{self, Identity, ModelNames, ServerTokenizer};
use crate::settings::{Api, Engine, RunSpec};
use crate::tokenizer::Words;
use crate::workload::{self, Plan, Survey};
use indexmap::IndexSet;
use serde_json::{Map, Value};
use std::sync::Arc;

pub struct Prepared {
    pub routes: Arc<[Route]>,
    pub secrets: Secrets,
    pub tokenizer: Chosen,
    /// For each of `--lora-modules`, the members that select it.
    pub adapters: Vec<Map<String, Value>>,
    pub plan: Plan,
    pub survey: Survey,
    pub guard: Guard,
    /// One for each route, where the servers were asked.
    pub servers: Vec<Identity>,
    pub model_names: Vec<String>,
    pub setup: Setup,
}

impl Prepared {
    /// Of a run at a set rate, which `--duration` may have ended.
    pub fn note_what_was_offered(&self, run: &mut Run) {
        let Self { plan, survey, .. } = self;
        let load = plan.own_load();
        if run.facts.cut_short.is_none() && survey.complete && !load.is_closed_loop() {
            run.facts.unsent = survey.arrivals.saturating_sub(run.records.arrivals().count() as u64);
            let is_ended_by_time =
                plan.runs_out_after.is_none() && load.num_prompts.is_none_or(|count| survey.arrivals < count);
            let offered_for = load.duration.filter(|_| is_ended_by_time).map(|duration| duration.0.into());
            run.facts.offered_for = run.facts.offered_for.or(offered_for);
        }
    }

    /// Sets all that tells this run from another with the same settings.
    pub fn name_run(&mut self, fresh_number: u64, settings: &RunSpec) {
        let workload = &mut self.setup.workload;
        let id = format!("{fresh_number:016x}");
        self.plan.text_seed = text_seed(settings, fresh_number, self.guard == Guard::FreshText);
        workload.text_seed = self.plan.text_seed;
        workload.request_id_prefix =
            settings.request.request_id_prefix.clone().unwrap_or_else(|| format!("bench-{}-", &id[..8]));
        if let Guard::Salt { salt, .. } = &mut self.guard {
            *salt = format!("tokpace-{id}");
        }
    }
}

/// How far the server is part of the preparation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Needed,
    IfThere,
    /// It is not running yet, and whatever has its port is another's.
    None,
    /// There is only a model of it.
    Modelled {
        context_tokens: Option<u64>,
    },
}

/// The caller shows the notes. The settings learn what only the dataset's file can tell.
pub fn prepare(settings: &mut RunSpec, reach: Reach, observer: &mut dyn Observer) -> Result<Prepared> {
    let routes: Arc<[Route]> = Route::all(&settings.target, settings.request.backend)?.into();
    workload::check_path(&settings.dataset)?;
    let mut notes = settings.notes_on_flags();
    let servers = identify(&routes, settings, reach, observer, &mut notes)?;
    let first = servers.first().cloned().unwrap_or_default();
    require!(
        settings.request.choices() == 1 || first.kind != server::Kind::LlamaCpp,
        "--n cannot be measured on llama.cpp, which counts the tokens of only one reply; send more prompts instead"
    );
    let unknown = || ModelNames { id: String::new(), served: "(the server's first)".into() };
    let model = first.model_names(&settings.target).unwrap_or_else(unknown);
    if !settings.target.skip_server_check {
        for (server, route) in servers.iter().zip(routes.iter()) {
            notes.extend(server.check_model(route, &model.served)?);
        }
    }
    let adapters =
        settings.request.lora_modules.iter().map(|name| adapter(name, settings, &servers, &routes, &model.served));
    let adapters = adapters.collect::<Result<_>>()?;

    let hub = |kind| Arc::new(Hub::new(kind, &settings.hub, settings.target.ca_cert.as_deref(), observer.watcher()));
    let may_ask_server = !servers.is_empty() && !settings.tokenizer.skip_tokenizer_init;
    let server_tokenizer =
        may_ask_server.then(|| ServerTokenizer::find(&routes, &model.served)).flatten().map(Arc::new);
    let mut names: Vec<&str> = [model.id.as_str()].into_iter().chain(first.root_of(&model.served)).collect();
    names.retain(|name| !name.is_empty() && !first.is_simulator() && settings.launch.engine != Some(Engine::Sim));
    names.dedup();
    // A fit has already found which tokenizer there is.
    names.retain(|_| !matches!(reach, Reach::Modelled { .. }));
    let waits_for_server = reach == Reach::None && settings.tokenizer.is_the_servers();
    let mut tokenizer = match waits_for_server {
        true => Chosen::default(),
        false => {
            tokenizers::choose(&settings.tokenizer, &names, &hub(Kind::Model), server_tokenizer.as_ref(), &mut notes)?
        }
    };
    let needs_words = settings.dataset.has_random_text() || settings.dataset.dataset_name.has_sessions();
    let needs_words = needs_words && settings.request.api() != Api::Transcription;
    let words = if needs_words { tokenizer.words(server_tokenizer.as_ref(), &mut notes)? } else { Words::unchecked() };
    let templating = || tokenizer.templating(&settings.tokenizer, servers.first().zip(routes.first()));
    let context_tokens = match reach {
        Reach::Modelled { context_tokens } => context_tokens,
        _ => servers.iter().filter_map(|server| server.context_tokens(&model.served)).min(),
    };
    let context_tokens = context_tokens.filter(|_| !settings.target.skip_server_check);
    let planner = PlanInputs {
        settings,
        targets: routes.len(),
        tokenizer: &tokenizer,
        server_tokenizer: server_tokenizer.as_deref(),
        context_tokens,
        templating: &templating,
        hub: &hub(Kind::Dataset),
    };
    let (plan, file) = planner.plan(words, &mut notes)?;
    if has_only_made_up_sessions(&plan.source) {
        settings.take_text_as_random();
    }
    if settings.tokenizer.chat_template.is_some() && !file.as_ref().is_some_and(|file| file.chat_template_applied) {
        notes.push("--chat-template was applied to no prompt".into());
    }
    let survey = Survey::of(&plan);
    if !settings.target.skip_server_check {
        check_context(&survey, context_tokens)?;
    }

    let guard = Guard::choose(settings, &servers, &routes);
    let model_names = model_names(settings, &model, &servers, &routes);
    // Ollama takes no notice of the limit under this name.
    let is_ollama = |(server, route): (&Identity, &Route)| server.is_ollama(route);
    let ignores_limit = settings.request.api() == Api::Chat && servers.iter().zip(routes.iter()).any(is_ollama);
    let setup = Setup {
        method_version: METHOD_VERSION,
        began: jiff::ZonedDateTime::now(),
        model_id: model.id,
        command: command_line(settings),
        starred_settings: starred_settings(settings),
        suite: None,
        rank: None,
        simulated: servers.iter().any(Identity::is_simulator),
        server: ServerSetup {
            urls: routes.iter().map(Route::shown).collect(),
            proxy: routes.iter().find_map(Route::shown_proxy),
            served_model: model.served,
            version: routes.first().and_then(|route| first.version(route)),
            listed_models: first.models.into_iter().take(100).map(|model| model.id).collect(),
            owned_by: first.owner,
            context_tokens,
            members_left_out: Vec::from_iter(ignores_limit.then(|| CHAT_LIMIT.into())),
        },
        engine: None,
        tokenizer: tokenizer.setup.clone(),
        workload: WorkloadSetup {
            seed: plan.seed,
            vocabulary: settings.dataset.has_random_text().then(|| plan.words.vocabulary_size()),
            file,
            starts_spread_over_s: plan.spread().map(Nanos::as_secs),
            cache_salted: matches!(guard, Guard::Salt { .. }),
            ..WorkloadSetup::default()
        },
        notes,
    };
    let mut secrets = Secrets::default();
    routes.iter().for_each(|route| secrets.merge(&route.secrets));
    let mut prepared =
        Prepared { routes, secrets, tokenizer, adapters, plan, survey, guard, servers, model_names, setup };
    prepared.name_run(fresh_number()?, settings);
    Ok(prepared)
}

/// One for each route, or none where the server is not needed and not asked or not there.
fn identify(
    routes: &[Route],
    settings: &RunSpec,
    reach: Reach,
    observer: &mut dyn Observer,
    notes: &mut Vec<String>,
) -> Result<Vec<Identity>> {
    let patience = settings.target.ready_check_timeout_sec.0;
    if matches!(reach, Reach::None | Reach::Modelled { .. }) {
        return Ok(Vec::new());
    } else if !patience.is_zero() && reach == Reach::Needed {
        observer.note(&format!("waiting up to {patience:?} for the server to be ready"));
        routes.iter().try_for_each(|route| server::wait_until_ready(route, &settings.target))?;
    }
    match routes.iter().map(|route| Identity::ask(route, &settings.target)).collect() {
        Err(Error::Failed(_)) if reach == Reach::IfThere => {
            notes.push("the server does not answer, so its model, tokenizer and limits were not checked".into());
            Ok(Vec::new())
        }
        outcome => outcome,
    }
}

/// The members that select it, which must be the same for all the servers.
fn adapter(
    name: &str,
    settings: &RunSpec,
    servers: &[Identity],
    routes: &[Route],
    base: &str,
) -> Result<Map<String, Value>> {
    let api = settings.request.api();
    let ways = servers.iter().zip(routes).map(|(server, route)| {
        match server::select_adapter(server, route, api, name, base) {
            // A server that answers to any name would measure its base model.
            Err(_) if settings.target.skip_server_check && !server.serves_any_name() => {
                Ok(server::adapter_as_model(name))
            }
            outcome => outcome,
        }
    });
    let mut ways = ways.collect::<Result<Vec<_>>>()?;
    ways.dedup();
    require!(
        ways.len() <= 1,
        "--lora-modules: the servers select \"{name}\" in different ways; load their adapters alike"
    );
    Ok(ways.pop().unwrap_or_else(|| server::adapter_as_model(name)))
}

/// The model that is asked for, and then each other name that its replies may give. None where they cannot be known.
fn model_names(settings: &RunSpec, model: &ModelNames, servers: &[Identity], routes: &[Route]) -> Vec<String> {
    if routes.iter().any(Route::is_azure) && model.id == model.served {
        return Vec::new();
    }
    let mut names = vec![model.served.clone(), model.id.clone()];
    for name in [&model.served].into_iter().chain(&settings.request.lora_modules) {
        names.push(name.clone());
        names.extend(servers.iter().flat_map(|server| server.other_names(name)));
    }
    Vec::from_iter(IndexSet::<String>::from_iter(names))
}

pub const CHAT_LIMIT: &str = "max_completion_tokens";
