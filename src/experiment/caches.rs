//! Keeps a run from finding the prompts of an earlier one in the server's caches.

use super::prepare::Prepared;
use crate::error::Result;
use crate::net::Route;
use crate::server;
use crate::settings::{Benchmark, Settings};

/// Prompts that share less than this do so by chance.
const MEANT_SHARE: f64 = 0.05;
const LLAMA_SWITCH: &str = "cache_prompt";

/// Runs with different origins have different prompts.
pub fn origin_of_prompts(Prepared { setup, plan, .. }: &Prepared) -> String {
    let file = setup.workload.file.as_ref().filter(|_| setup.workload.vocabulary.is_none());
    let origin = file.map_or_else(|| plan.text_seed.to_string(), |f| f.sha256.as_ref().unwrap_or(&f.name).clone());
    format!("{origin} at {}", setup.server.urls.join(" "))
}

/// It has no route that resets its cache, and a slot that has the start of a prompt draws the request to itself.
pub fn keep_llama_from_caching(settings: &mut Settings, Prepared { setup, survey, .. }: &Prepared, has_others: bool) {
    let means_to_share = survey.shared_tokens as f64 > survey.input.total as f64 * MEANT_SHARE;
    let would_hit = settings.benchmark != Benchmark::Serve || (has_others && !settings.dataset.has_fresh_text());
    if would_hit && setup.server.owned_by.as_deref() == Some("llamacpp") && !means_to_share {
        settings.request.extra_body.0.entry(LLAMA_SWITCH).or_insert(false.into());
    }
}

/// Whether earlier prompts will bring no hits. It resets the caches to find out.
pub fn can_forget(settings: &Settings, prepared: &Prepared) -> bool {
    let has_images = prepared.survey.images > 0;
    let is_llama = prepared.setup.server.owned_by.as_deref() == Some("llamacpp");
    let is_off = is_llama && settings.request.extra_body.0.get(LLAMA_SWITCH).is_some_and(|caches| caches == false);
    let resets = |route| server::reset_caches(route).is_ok_and(|images_too| images_too || !has_images);
    // A salt does not reach the caches of images.
    is_off || (prepared.salt.is_some() && !has_images) || prepared.routes.iter().all(resets)
}

/// A lone `serve` leaves the caches of somebody's running server alone unless asked. Returns whether they were emptied.
pub fn reset(settings: &Settings, routes: &[Route], has_others: bool) -> Result<bool> {
    if settings.target.reset_prefix_cache {
        return routes.iter().try_for_each(|route| server::reset_caches(route).map(drop)).map(|()| true);
    }
    let is_ours = has_others || settings.launch.launches() || settings.benchmark != Benchmark::Serve;
    Ok(is_ours && routes.iter().filter(|route| server::reset_caches(route).is_ok()).count() == routes.len())
}
