//! Everything before the first request: checking the input and the server, and making the plan.

use super::Observer;
use super::tokenizers::{self, Chosen};
use crate::error::{Error, Result, require};
use crate::net::{Route, Secrets};
use crate::report::{self, ServerSetup, Setup, WorkloadSetup};
use crate::server::{self, Identity, ModelNames, ServerTokenizer};
use crate::settings::{DatasetName, Settings};
use crate::tokenizer::Words;
use crate::workload::{FileFacts, JsonRows, Plan, RandomLengths, Source, Survey, sample_sharegpt};
use rand::TryRng;
use rand::rngs::SysRng;
use std::sync::Arc;

pub struct Prepared {
    pub routes: Arc<[Route]>,
    pub secrets: Secrets,
    pub tokenizer: Chosen,
    pub plan: Plan,
    pub survey: Survey,
    /// Unique to this run. `None` unless the servers keep a separate cache for each `cache_salt`.
    pub salt: Option<String>,
    pub setup: Setup,
}

/// Shows the plan. The server is asked for its model and tokenizer if it is there, and is not needed.
pub fn dry_run(settings: &Settings, observer: &mut dyn Observer) -> Result<String> {
    let prepared = prepare(settings, observer)?;
    report::dry_run(&prepared.plan, &prepared.survey, &prepared.setup, settings.output.list_requests)
}

pub fn prepare(settings: &Settings, observer: &mut dyn Observer) -> Result<Prepared> {
    let routes: Arc<[Route]> = Route::all(&settings.target, settings.request.backend)?.into();
    let file = settings.dataset.dataset_path.as_deref().map(JsonRows::open).transpose()?;
    let mut notes = flag_notes(settings);
    let servers = identify(&routes, settings, observer, &mut notes)?;
    let first = servers.first().cloned().unwrap_or_default();
    let unknown = || ModelNames { id: String::new(), served: "(the server's first)".into() };
    let model = first.model_names(&settings.target).unwrap_or_else(unknown);
    if !settings.target.skip_server_check {
        for (server, route) in servers.iter().zip(routes.iter()) {
            notes.extend(server.check_model(route, &model.served)?);
        }
    }

    let may_ask_server = !servers.is_empty() && !settings.tokenizer.skip_tokenizer_init;
    let server_tokenizer =
        may_ask_server.then(|| ServerTokenizer::find(&routes, &model.served)).flatten().map(Arc::new);
    let mut names: Vec<&str> = [model.id.as_str()].into_iter().chain(first.root_of(&model.served)).collect();
    names.retain(|name| !name.is_empty() && !first.is_simulator());
    names.dedup();
    let mut tokenizer = tokenizers::choose(settings, &names, server_tokenizer.as_ref(), &mut notes)?;
    let is_random = settings.dataset.dataset_name == DatasetName::Random;
    let words = if is_random { tokenizer.words(server_tokenizer.as_ref(), &mut notes)? } else { Words::unchecked() };
    let (plan, file) = make_plan(settings, file.as_ref(), &tokenizer, words, &mut notes)?;
    let survey = Survey::of(&plan);
    if !settings.target.skip_server_check {
        check_context(&survey, servers.iter().filter_map(|server| server.context_tokens(&model.served)).min())?;
    }

    let run_id = format!("{:016x}", fresh_number()?);
    let can_salt =
        servers.iter().all(Identity::takes_cache_salt) && !settings.request.extra_body.0.contains_key("cache_salt");
    let text_is_fresh = is_random && settings.dataset.seed.or(settings.dataset.text_seed).is_none();
    let salt = (can_salt && !text_is_fresh).then(|| format!("tokpace-{run_id}"));
    notes.iter().for_each(|note| observer.note(note));
    let setup = Setup {
        began: jiff::ZonedDateTime::now(),
        model_id: model.id,
        simulated: servers.iter().any(Identity::is_simulator),
        server: ServerSetup {
            urls: routes.iter().map(Route::shown).collect(),
            proxy: routes.iter().find_map(Route::shown_proxy),
            served_model: model.served,
            listed_models: first.models.into_iter().take(100).map(|model| model.id).collect(),
            owned_by: first.owner,
        },
        tokenizer: tokenizer.setup.clone(),
        workload: WorkloadSetup {
            seed: plan.seed,
            text_seed: plan.text_seed,
            vocabulary: is_random.then(|| plan.words.vocabulary_size()),
            file,
            cache_salted: salt.is_some(),
            request_id_prefix: settings
                .request
                .request_id_prefix
                .clone()
                .unwrap_or_else(|| format!("bench-{}-", &run_id[..8])),
        },
        notes,
    };
    let mut secrets = Secrets::default();
    routes.iter().for_each(|route| secrets.merge(&route.secrets));
    settings.request.extra_body.secrets().iter().for_each(|secret| secrets.add(secret));
    Ok(Prepared { routes, secrets, tokenizer, plan, survey, salt, setup })
}

/// Flags that do less than their user may think.
fn flag_notes(settings: &Settings) -> Vec<String> {
    let output = &settings.output;
    let names_files = output.result_dir.is_some() || output.result_filename.is_some() || output.save_detailed;
    let notes = [
        (names_files && !output.saves(), "nothing will be saved without --save-result"),
        (
            settings.dataset.no_stream,
            "--no-stream is about datasets and has no effect; --disable-stream asks for whole replies",
        ),
        (settings.request.use_beam_search, "--use-beam-search has no effect, as in vLLM"),
    ];
    notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| (*note).into()).collect()
}

/// One for each route; in a dry run with no server, none.
fn identify(
    routes: &[Route],
    settings: &Settings,
    observer: &mut dyn Observer,
    notes: &mut Vec<String>,
) -> Result<Vec<Identity>> {
    let patience = settings.target.ready_check_timeout_sec.0;
    if !patience.is_zero() && !settings.output.dry_run {
        observer.note(&format!("waiting up to {patience:?} for the server to be ready"));
        routes.iter().try_for_each(|route| server::wait_until_ready(route, patience))?;
    }
    match routes.iter().map(|route| Identity::ask(route, &settings.target)).collect() {
        Err(Error::Failed(_)) if settings.output.dry_run => {
            notes.push("the server does not answer, so its model, tokenizer and limits were not checked".into());
            Ok(Vec::new())
        }
        outcome => outcome,
    }
}

fn make_plan(
    settings: &Settings,
    file: Option<&JsonRows>,
    chosen: &Chosen,
    words: Words,
    notes: &mut Vec<String>,
) -> Result<(Plan, Option<FileFacts>)> {
    let (dataset, mut load) = (&settings.dataset, settings.load.clone());
    let (source, facts) = match file {
        None => (Source::Random(RandomLengths::new(dataset, words.special_tokens)?), None),
        Some(file) => {
            let (rows, facts) = sample_sharegpt(file, dataset, load.num_prompts, chosen.tokenizer.as_deref())?;
            if load.num_prompts.is_some_and(|wanted| wanted > facts.rows_used) {
                let then = if dataset.no_oversample { "only those are sent" } else { "the rest repeat them" };
                notes.push(format!("only {} rows of the dataset are usable, so {then}", facts.rows_used));
            }
            if dataset.no_oversample {
                load.num_prompts = Some(facts.rows_used);
            }
            (Source::Rows(rows.into()), Some(facts))
        }
    };
    let plan = Plan {
        source,
        load,
        words: Arc::new(words),
        counted: chosen.tokenizer.is_some(),
        forced_output_tokens: settings.request.forced_output_tokens(),
        seed: dataset.seed.unwrap_or_default(),
        // 53 bits, so that it survives a JSON reader that has only floats.
        text_seed: dataset.text_seed.or(dataset.seed).map_or_else(|| fresh_number().map(|number| number >> 11), Ok)?,
        is_warm_up: false,
    };
    Ok((plan, facts))
}

fn check_context(survey: &Survey, limit: Option<u64>) -> Result<()> {
    let Some(limit) = limit else { return Ok(()) };
    require!(
        u64::from(survey.longest_total) <= limit,
        "the longest request has {} tokens of prompt and reply, and the server takes {limit}; \
         ask for shorter ones, or leave the long ones out with --max-model-len {limit}",
        survey.longest_total
    );
    Ok(())
}

fn fresh_number() -> Result<u64> {
    SysRng.try_next_u64().map_err(|error| Error::failed(format!("the system gives no random numbers: {error}")))
}
