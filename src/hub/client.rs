//! Requests to a hub: redirects, the token, and trying again.

use super::error::{HubError, Problem};
use super::hash::as_hash;
use super::site::{Site, Stated, is_on};
use super::small_file::LARGEST_SMALL_FILE;
use super::watcher::Watcher;
use crate::net::{download_agent, shown_url, variable};
use crate::settings::HubSettings;
use crate::words::printable;
use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;
use ureq::http::{HeaderMap, Method, Request, Response};
use ureq::{Agent, Body};
use url::{Origin, Url};

const MOST_REDIRECTS: usize = 10;
/// In a row, with no progress in between.
const MOST_RETRIES: u32 = 4;
const MOST_RETRIES_IN_ALL: u32 = 200;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Hugging Face limits requests in windows of five minutes.
const LONGEST_PAUSE: Duration = Duration::from_secs(310);

pub struct Client {
    /// The only place to which `credentials` go.
    home: Option<Origin>,
    credentials: Vec<(&'static str, String)>,
    token_name: &'static str,
    offline: bool,
    /// A hub that has never answered is not worth waiting for.
    has_answered: AtomicBool,
    asked_pause: Mutex<Duration>,
    head_patience: Duration,
    patience: Duration,
    ca_cert: Option<PathBuf>,
    agents: Mutex<HashMap<(Origin, Duration), Agent>>,
    pub watcher: Arc<dyn Watcher>,
}

impl Client {
    pub fn new(site: &Site, settings: &HubSettings, ca_cert: Option<&Path>, watcher: Arc<dyn Watcher>) -> Self {
        let patience = |name| {
            let seconds = variable(name).and_then(|seconds| seconds.parse::<f64>().ok()).filter(|&s| s > 0.0);
            let inherited = Duration::from_secs_f64(seconds.unwrap_or(10.0).min(3600.0));
            settings.download_timeout.map_or(inherited, |timeout| timeout.0)
        };
        let bearer = site.token.iter().map(|token| ("Authorization", format!("Bearer {token}")));
        let cookie =
            site.token.iter().filter(|_| site.is_modelscope).map(|token| ("Cookie", format!("m_session_id={token}")));
        Self {
            home: Url::parse(&site.endpoint).ok().map(|url| url.origin()),
            credentials: bearer.chain(cookie).collect(),
            token_name: if site.is_modelscope { "MODELSCOPE_API_TOKEN" } else { "HF_TOKEN" },
            offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
            has_answered: false.into(),
            asked_pause: Mutex::default(),
            head_patience: patience("HF_HUB_ETAG_TIMEOUT"),
            patience: patience("HF_HUB_DOWNLOAD_TIMEOUT"),
            ca_cert: ca_cert.map(Into::into),
            agents: Mutex::default(),
            watcher,
        }
    }

    pub fn is_online(&self) -> bool {
        !self.offline
    }

    /// Tries again after a passing failure. `attempt` sets its flag when it got further than any before it.
    pub fn persist<T>(&self, mut attempt: impl FnMut(&mut bool) -> Result<T, HubError>) -> Result<T, HubError> {
        let mut in_a_row = 0;
        let mut in_all = 0;
        loop {
            let mut advanced = false;
            let mut error = match attempt(&mut advanced) {
                Err(error) if error.problem == Problem::Passing => error,
                outcome => return outcome,
            };
            in_a_row = if advanced { 1 } else { in_a_row + 1 };
            in_all += 1;
            if in_a_row > MOST_RETRIES || in_all > MOST_RETRIES_IN_ALL {
                error.message += &format!(" (tried {in_all} times)");
                return Err(error);
            }
            let asked = std::mem::take(&mut *self.asked_pause.lock().unwrap_or_else(PoisonError::into_inner));
            let pause = (FIRST_PAUSE * (1 << (in_a_row - 1))).max(asked).min(LONGEST_PAUSE);
            let when = if asked.is_zero() { String::new() } else { format!(" in {} s", pause.as_secs()) };
            self.watcher.note(&format!("{}; trying again{when}", error.message));
            thread::sleep(pause);
        }
    }

    pub fn head(&self, url: &Url) -> Result<Stated, HubError> {
        let (reply, last) = self.persist(|_| self.follow(&Method::HEAD, url, None))?;
        let header = |name| header(reply.headers(), name);
        let commit = header("x-repo-commit").and_then(as_hash);
        // A storage host's own etag can look like a hash of the content, and be none.
        let is_hubs_own = reply.status() == 200 && (commit.is_some() || last.origin() == url.origin());
        let hash = header("x-linked-etag").or(header("etag").filter(|_| is_hubs_own)).and_then(as_hash);
        let size = header("x-linked-size").or(header("content-length").filter(|_| reply.status() == 200));
        Ok(Stated { commit, hash, size: size.and_then(|size| size.parse().ok()).filter(|&size| size > 0) })
    }

    /// One try. The status is 200, 206 or 416. Also returns where the redirects led.
    pub fn get(&self, url: &Url, range: Option<&str>) -> Result<(Response<Body>, Url), HubError> {
        self.follow(&Method::GET, url, range)
    }

    pub fn get_small(&self, url: &Url) -> Result<(Vec<u8>, HeaderMap), HubError> {
        self.persist(|_| {
            let (head, mut body) = self.get(url, None)?.0.into_parts();
            let content = body.with_config().limit(LARGEST_SMALL_FILE).read_to_vec();
            Ok((content.map_err(|error| failure(Problem::Passing, url, error))?, head.headers))
        })
    }

    /// A HEAD stops at the reply that states the hash.
    fn follow(&self, method: &Method, first: &Url, range: Option<&str>) -> Result<(Response<Body>, Url), HubError> {
        if self.offline {
            let why = "it is not in the cache, and offline mode is on; `tokpace fetch` fills the cache";
            return Err(failure(Problem::Unreachable, first, why));
        }
        let mut url = first.clone();
        for _ in 0..MOST_REDIRECTS {
            let reply = self.send(method, &url, range)?;
            let headers = reply.headers();
            let is_head = method == Method::HEAD;
            let next = header(headers, "location").and_then(|location| url.join(location).ok());
            match (reply.status().as_u16(), next) {
                (200, _) => return Ok((reply, url)),
                (206 | 416, _) if range.is_some() => return Ok((reply, url)),
                (405 | 501, _) if is_head => return Ok((reply, url)),
                (301..=308, _) if is_head && headers.contains_key("x-linked-etag") => return Ok((reply, url)),
                (301..=308, Some(next)) => url = next,
                (status, _) => return Err(self.refusal(status, headers, &url)),
            }
        }
        Err(failure(Problem::Other, first, "too many redirects"))
    }

    fn send(&self, method: &Method, url: &Url, range: Option<&str>) -> Result<Response<Body>, HubError> {
        let credentials = self.credentials.iter().filter(|_| self.home == Some(url.origin()));
        let headers =
            credentials.map(|(name, value)| (*name, value.as_str())).chain(range.map(|range| ("Range", range)));
        let request = Request::builder().method(method).uri(url.as_str());
        let request = headers.fold(request, |request, (name, value)| request.header(name, value)).body(());
        let request = request.map_err(|error| failure(Problem::Other, url, error))?;
        let patience = if method == Method::HEAD { self.head_patience } else { self.patience };
        let reply = self.agent(url, patience)?.run(request).map_err(|error| {
            let was_cut = matches!(&error, ureq::Error::Io(cause) if is_cut(cause));
            let problem =
                if was_cut || self.has_answered.load(Relaxed) { Problem::Passing } else { Problem::Unreachable };
            failure(problem, url, error)
        })?;
        self.has_answered.store(true, Relaxed);
        Ok(reply)
    }

    fn agent(&self, url: &Url, patience: Duration) -> Result<Agent, HubError> {
        let mut agents = self.agents.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(agent) = agents.get(&(url.origin(), patience)) {
            return Ok(agent.clone());
        }
        let agent = download_agent(url, self.ca_cert.as_deref(), patience);
        let agent = agent.map_err(|error| failure(Problem::Other, url, error))?;
        agents.insert((url.origin(), patience), agent.clone());
        Ok(agent)
    }

    fn refusal(&self, status: u16, headers: &HeaderMap, url: &Url) -> HubError {
        let until_reset = header(headers, "ratelimit").filter(|_| status == 429).and_then(seconds_until_reset);
        let pause = until_reset.or_else(|| header(headers, "retry-after")?.parse().ok());
        *self.asked_pause.lock().unwrap_or_else(PoisonError::into_inner) = Duration::from_secs(pause.unwrap_or(0));
        let (problem, why) = match (status, header(headers, "x-error-code")) {
            (_, Some("GatedRepo")) => {
                (Problem::NoAccess, format!("; it is gated: accept its terms on the hub, and set {}", self.token_name))
            }
            (401 | 403, _) | (404, Some("RepoNotFound")) => {
                (Problem::NoAccess, format!("; it does not exist, or it needs {}", self.token_name))
            }
            (404, _) => (Problem::NoFile, String::new()),
            (408 | 429 | 500.., _) => (Problem::Passing, String::new()),
            _ => (Problem::Other, String::new()),
        };
        failure(problem, url, format!("HTTP {status}{why}"))
    }
}

/// From such as `"api";r=0;t=55`: the longest wait among the limits with no requests remaining, and a second to be safe.
fn seconds_until_reset(limits: &str) -> Option<u64> {
    let wait = |limit: &str| {
        let parameter =
            |name| limit.split(';').find_map(|part| part.trim().strip_prefix(name)?.trim().parse::<u64>().ok());
        parameter("t=").filter(|_| parameter("r=").is_none_or(|remaining| remaining == 0))
    };
    limits.split(',').filter_map(wait).max().map(|seconds| seconds.saturating_add(1))
}

fn is_cut(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Where a 206 reply's bytes begin, and the size of the whole file.
pub fn content_range(headers: &HeaderMap) -> Option<(u64, Option<u64>)> {
    let (range, size) = header(headers, "content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()))
}

pub fn failure(problem: Problem, url: &Url, why: impl Display) -> HubError {
    HubError::new(problem, format!("{}: {}", shown_url(url), printable(&why.to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_is_that_of_the_limit_that_is_used_up() {
        assert_eq!(seconds_until_reset(r#""api";r=0;t=55"#), Some(56));
        assert_eq!(seconds_until_reset(r#""pages"; r=9; t=280, "resolvers"; r=0; t=120"#), Some(121));
        assert_eq!(seconds_until_reset(r#""api";r=3;t=55"#), None);
    }
}
