//! The headers by which routers keep a session on one replica.

use crate::net::Route;
use crate::settings::SessionSettings;

/// vLLM's router and MLPerf, SGLang's gateway, and AIPerf. Sub-agents have their session's id in these.
const OF_SESSION: [&str; 3] = ["X-Session-ID", "X-SMG-Routing-Key", "X-Correlation-ID"];
const OF_AGENT: &str = "X-Dynamo-Session-ID";
const OF_PARENT: &str = "X-Dynamo-Parent-Session-ID";

/// Who sends a request. The main agent is 0.
#[derive(Debug, Clone, Copy)]
pub struct AgentName {
    pub session: u64,
    pub agent: u32,
    pub parent: Option<u32>,
}

pub(super) struct SessionHeaders {
    id_prefix: String,
    names: Vec<String>,
}

impl SessionHeaders {
    /// A header that the user has given a value stays as it is.
    pub fn new(settings: &SessionSettings, routes: &[Route], id_prefix: &str) -> Self {
        let usual = OF_SESSION.into_iter().chain([OF_AGENT, OF_PARENT]).filter(|_| !settings.no_session_headers);
        let mut names: Vec<String> = Vec::new();
        for name in usual.chain(settings.session_header.iter().map(String::as_str)) {
            let is_there = routes.iter().any(|route| route.has_header(name))
                || names.iter().any(|earlier| earlier.eq_ignore_ascii_case(name));
            names.extend((!is_there).then(|| name.into()));
        }
        Self { id_prefix: id_prefix.trim_start().into(), names }
    }

    pub fn lines(&self, sender: AgentName) -> String {
        let id_of = |agent: u32| match agent {
            0 => format!("{}session-{}", self.id_prefix, sender.session),
            _ => format!("{}session-{}-{agent}", self.id_prefix, sender.session),
        };
        let line = |name: &String| {
            let agent = match name.as_str() {
                OF_AGENT => sender.agent,
                OF_PARENT => sender.parent?,
                _ => 0,
            };
            Some(format!("{name}: {}\r\n", id_of(agent)))
        };
        self.names.iter().filter_map(line).collect()
    }
}
