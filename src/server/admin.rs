//! The server's switches: its caches and its profiler.

use super::call::{self, BRIEFLY};
use crate::error::{Error, Result};
use crate::net::Route;
use serde_json::json;
use std::thread;
use std::time::Duration;

/// A profiler writes its whole trace before it answers.
const PROFILER_PATIENCE: Duration = Duration::from_secs(1800);
const RESET_TRIES: usize = 20;
const RESET_PAUSE: Duration = Duration::from_millis(250);

/// The prefix cache, and vLLM's caches of images. Returns whether it had a route for the latter.
pub fn reset_caches(route: &Route) -> Result<bool> {
    reset_prefix_cache(route)?;
    let reset = |name| call::post(route, &route.server_path(name), &json!({}), BRIEFLY).is_ok_and(|a| a.status == 200);
    Ok(["/reset_mm_cache", "/reset_encoder_cache"].map(reset).contains(&true))
}

fn reset_prefix_cache(route: &Route) -> Result<()> {
    let failed = |why: &str| Error::failed(format!("cannot reset the prefix cache of {}: {why}", route.shown_at("")));
    for name in ["/reset_prefix_cache", "/flush_cache"] {
        for tries_left in (0..RESET_TRIES).rev() {
            let answer =
                call::post(route, &route.server_path(name), &json!({}), BRIEFLY).map_err(|e| failed(&e.message))?;
            match answer.status {
                404 | 405 | 501 => break,
                // vLLM answers 200 with `false` while requests still hold blocks.
                200 if answer.json()["success"] != false => return Ok(()),
                // SGLang answers 400 while it is busy.
                status if tries_left == 0 || !matches!(status, 200 | 400) => {
                    return Err(failed(&answer.describe(route)));
                }
                _ => thread::sleep(RESET_PAUSE),
            }
        }
    }
    Err(failed(
        "it has no route for that. Start vLLM with VLLM_SERVER_DEV_MODE=1; \
         for llama.cpp, use --extra-body '{\"cache_prompt\":false}'",
    ))
}

pub fn set_profiler(route: &Route, on: bool) -> Result<()> {
    let path = route.server_path(if on { "/start_profile" } else { "/stop_profile" });
    let why = match call::post(route, &path, &json!({}), PROFILER_PATIENCE) {
        Ok(answer) if answer.status == 200 => return Ok(()),
        Ok(answer) => format!("{}; the server must be started with a profiler configured", answer.describe(route)),
        Err(error) => error.message,
    };
    Err(Error::failed(format!("--profile: {}: {why}", route.shown_at(&path))))
}
