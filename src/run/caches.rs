//! Keeps a run from finding the prompts of an earlier one in the server's caches.

use super::guard::{Guard, LLAMA_SWITCH, SALT};
use super::planning::fresh_number;
use super::prepare::Prepared;
use crate::error::Result;
use crate::server::{self, Kind};
use crate::settings::{Benchmark, RunSpec};

/// Prompts that share less than this do so by chance.
const MEANT_SHARE: f64 = 0.05;

/// Runs with different origins have different prompts.
pub fn origin_of_prompts(Prepared { setup, plan, .. }: &Prepared) -> String {
    let file = setup.workload.file.as_ref().filter(|_| setup.workload.vocabulary.is_none());
    let origin = file.map_or_else(|| plan.text_seed.to_string(), |f| f.sha256.as_ref().unwrap_or(&f.name).clone());
    format!("{origin} at {}", setup.server.urls.join(" "))
}

/// It has no route that resets its cache, and a slot that has the start of a prompt draws the request to itself.
/// `name` is what the run was named by, if others must come to the same text.
pub fn keep_llama_from_caching(settings: &mut RunSpec, prepared: &mut Prepared, name: Option<u64>) -> Result<()> {
    let dataset = &settings.dataset;
    let survey = &prepared.survey;
    let would_hit = settings.benchmark != Benchmark::Serve || !dataset.has_fresh_text();
    if !is_llama(prepared) || !would_hit || settings.request.extra_body.0.contains_key(LLAMA_SWITCH) {
        return Ok(());
    }
    // A chat template is no plan to share, whether the server applies it or tokpace.
    let (added, all) = prepared.setup.workload.file.as_ref().map_or((0, 0), |file| file.template_bytes);
    let unmeant_share = MEANT_SHARE + added as f64 / all.max(1) as f64;
    let means_to_share = survey.shared_tokens as f64 > survey.input.total as f64 * unmeant_share;
    if !means_to_share {
        settings.request.extra_body.0.insert(LLAMA_SWITCH.into(), false.into());
    } else if !dataset.has_random_text() {
        prepared.guard = Guard::Switch;
    } else if dataset.seed.is_some() && dataset.text_seed.is_none() && !settings.launch.launches() {
        prepared.guard = Guard::FreshText;
        prepared.name_run(name.map_or_else(fresh_number, Ok)?, settings);
        prepared.setup.notes.push(
            "llama.cpp's cache can be neither emptied nor salted, and these prompts are meant to share some of it, \
             so --seed sets their lengths and times while their words are new; --text-seed sets those"
                .into(),
        );
    }
    Ok(())
}

fn is_llama(prepared: &Prepared) -> bool {
    prepared.servers.first().is_some_and(|server| server.kind == Kind::LlamaCpp)
}

/// Whether the requests themselves keep earlier prompts out.
fn is_guarded(settings: &RunSpec, prepared: &Prepared) -> bool {
    let is_off = settings.request.extra_body.0.get(LLAMA_SWITCH).is_some_and(|caches| caches == false);
    match prepared.guard {
        // A salt does not reach the caches of images, audio and video.
        Guard::Salt { is_sure, .. } => is_sure && !prepared.survey.has_media,
        Guard::FreshText => true,
        Guard::None | Guard::Switch => is_off && is_llama(prepared),
    }
}

fn reset_each(prepared: &Prepared) -> impl Iterator<Item = Result<bool>> {
    prepared.servers.iter().zip(prepared.routes.iter()).map(|(server, route)| server::reset_caches(server, route))
}

/// Whether earlier prompts will bring no hits. It resets the caches to find out.
pub fn can_forget(settings: &RunSpec, prepared: &Prepared) -> bool {
    let has_media = prepared.survey.has_media;
    is_guarded(settings, prepared)
        || reset_each(prepared).all(|reset| reset.is_ok_and(|media_too| media_too || !has_media))
}

/// Somebody's running server keeps its caches in a lone `serve`, unless nothing else keeps earlier prompts out.
/// Returns whether they were emptied.
pub fn reset(settings: &RunSpec, prepared: &Prepared, has_others: bool) -> Result<bool> {
    if settings.target.reset_prefix_cache {
        return reset_each(prepared).try_for_each(|reset| reset.map(drop)).map(|()| true);
    }
    let is_ours = has_others || settings.launch.launches() || settings.benchmark != Benchmark::Serve;
    // A salt that the user gives may be meant to find an earlier run's prompts.
    let has_own_salt = settings.request.extra_body.0.contains_key(SALT);
    let is_needed = !(settings.dataset.has_fresh_text() || is_guarded(settings, prepared) || has_own_salt);
    Ok((is_ours || is_needed) && reset_each(prepared).filter(Result::is_ok).count() == prepared.routes.len())
}

/// Whether prompts that an earlier run has sent, of this process or another, may still be in the cache.
pub fn may_be_warm(settings: &RunSpec, prepared: &Prepared) -> bool {
    let is_salted = matches!(prepared.guard, Guard::Salt { is_sure: true, .. });
    let is_kept_out = is_salted || is_guarded(settings, prepared) || prepared.setup.workload.cache_reset;
    !(is_kept_out || settings.launch.launches())
}
