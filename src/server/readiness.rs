//! Is the server ready for requests? Only an answer that says so counts, and none that makes it generate is asked for.

use super::call::{self, Answer, BRIEFLY};
use crate::error::{Error, Result};
use crate::net::Route;
use crate::settings::TargetSettings;
use std::thread;
use std::time::{Duration, Instant};

const READY_POLL: Duration = Duration::from_millis(250);
/// In this order, since LiteLLM's `/health` makes a paid call to each of its models.
const HEALTH_ROUTES: [&str; 2] = ["/health/readiness", "/health"];

pub fn wait_until_ready(route: &Route, settings: &TargetSettings) -> Result<()> {
    let limit = settings.ready_check_timeout_sec.0;
    let deadline = Instant::now() + limit;
    loop {
        let patience = deadline.saturating_duration_since(Instant::now()).clamp(READY_POLL, BRIEFLY);
        let Err(last) = readiness(route, patience, settings.skip_server_check) else { return Ok(()) };
        if Instant::now() >= deadline {
            return Err(Error::failed(format!("{} was not ready within {limit:?}: {last}", route.shown_at(""))));
        }
        thread::sleep(READY_POLL);
    }
}

/// Ready means that its health check passes and its list has a model, as far as it has those two routes. A front end
/// is healthy before it has a worker. With `takes_any_answer`, the list need only not fail.
pub(super) fn readiness(route: &Route, patience: Duration, takes_any_answer: bool) -> Result<(), String> {
    let is_healthy = health(route, patience)?;
    let list = call::get(route, route.models_path(), patience).map_err(|error| error.message)?;
    match list.json()["data"].as_array() {
        _ if list.status >= 500 && list.status != 501 => Err(list.describe(route)),
        // Waiting does not mend a key, and the next step says so.
        _ if takes_any_answer || is_refusal(&list) => Ok(()),
        Some(models) if models.is_empty() => Err("it lists no model".into()),
        Some(_) => Ok(()),
        None if is_healthy => Ok(()),
        None => Err(format!("it has no health check, and its list of models gives {}", list.describe(route))),
    }
}

/// `false` if it has no health check.
pub(super) fn health(route: &Route, patience: Duration) -> Result<bool, String> {
    for name in HEALTH_ROUTES {
        let answer = call::get(route, &route.server_path(name), patience).map_err(|error| error.message)?;
        if answer.is_yes() {
            return Ok(true);
        } else if answer.status >= 500 && !answer.is_missing() {
            return Err(answer.describe(route));
        }
    }
    Ok(false)
}

fn is_refusal(answer: &Answer) -> bool {
    matches!(answer.status, 400 | 401 | 403 | 407)
}
