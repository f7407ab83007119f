//! The server's switches: its caches and its profiler.

use super::call::{self, Answer, BRIEFLY};
use super::{Identity, Kind};
use crate::error::{Error, Result};
use crate::net::{LinkError, Route};
use serde_json::json;
use std::thread;
use std::time::Duration;

/// A profiler writes its whole trace before it answers.
const PROFILER_PATIENCE: Duration = Duration::from_secs(1800);
const RESET_TRIES: usize = 20;
const RESET_PAUSE: Duration = Duration::from_millis(250);
const NO_SUCH_ROUTE: &str = "/tokpace_no_such_route";

/// The prefix cache with its offload tiers, and vLLM's caches of images. Returns whether it had a route for the latter.
pub fn reset_caches(server: &Identity, route: &Route) -> Result<bool> {
    reset_prefix_cache(server, route)?;
    let resets = |name| post(route, name).is_ok_and(|answer| confirms_reset(server, route, &answer));
    Ok(["/reset_mm_cache", "/reset_encoder_cache"].map(resets).contains(&true))
}

fn post(route: &Route, name: &str) -> Result<Answer, LinkError> {
    call::post(route, &route.server_path(name), &json!({}), BRIEFLY)
}

/// vLLM may answer with nothing at all. From an unknown server that counts only if it does not say yes to every route.
fn confirms_reset(server: &Identity, route: &Route, answer: &Answer) -> bool {
    let can_say_no = || post(route, NO_SUCH_ROUTE).is_ok_and(|answer| answer.is_missing());
    answer.is_yes() && (server.kind != Kind::Other || answer.json()["success"] == true || can_say_no())
}

fn reset_prefix_cache(server: &Identity, route: &Route) -> Result<()> {
    let failed = |why: &str| Error::failed(format!("cannot reset the prefix cache of {}: {why}", route.shown_at("")));
    for name in ["/reset_prefix_cache", "/flush_cache"] {
        for tries_left in (0..RESET_TRIES).rev() {
            let answer = post(route, name).map_err(|error| failed(&error.message))?;
            // While requests still hold blocks, vLLM answers 200 with `false`, and SGLang 400.
            let is_busy = answer.status == 400 || answer.json()["success"] == false;
            if confirms_reset(server, route, &answer) {
                reset_offload_tier(server, route);
                return Ok(());
            } else if answer.is_missing() || answer.is_yes() {
                break;
            } else if tries_left == 0 || !is_busy || (server.kind == Kind::Other && answer.status == 400) {
                return Err(failed(&answer.describe(route)));
            }
            thread::sleep(RESET_PAUSE);
        }
    }
    Err(failed(
        "it has no route for that. Start vLLM with VLLM_SERVER_DEV_MODE=1; \
         for llama.cpp, use --extra-body '{\"cache_prompt\":false}'",
    ))
}

/// Not every connector can do it. Hits from one that cannot still show in the counters.
fn reset_offload_tier(server: &Identity, route: &Route) {
    if server.kind == Kind::Vllm {
        let _ = post(route, "/reset_prefix_cache?reset_external=true");
    }
}

pub fn set_profiler(route: &Route, on: bool) -> Result<()> {
    let path = route.server_path(if on { "/start_profile" } else { "/stop_profile" });
    let why = match call::post(route, &path, &json!({}), PROFILER_PATIENCE) {
        Ok(answer) if answer.is_yes() => return Ok(()),
        Ok(answer) => format!("{}; the server must be started with a profiler configured", answer.describe(route)),
        Err(error) => error.message,
    };
    Err(Error::failed(format!("--profile: {}: {why}", route.shown_at(&path))))
}
