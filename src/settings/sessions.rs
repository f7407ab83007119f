use super::values::{Seconds, share};
use serde::Serialize;
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scenario {
    /// The rules of InferenceX's AgentX
    #[value(alias = "inferencex-agentx-mvp")]
    Agentx,
}

/// A part of a session's recorded time, as shares of it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Stretch {
    pub from: f64,
    pub to: f64,
}

impl FromStr for Stretch {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let (from, to) = text.split_once("..").unwrap_or((text, text));
        let stretch = Self { from: share(from.trim())?, to: share(to.trim())? };
        Some(stretch).filter(|it| it.from <= it.to).ok_or_else(|| "it must rise, as in 25%..75%".into())
    }
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Sessions")]
pub struct SessionSettings {
    /// Apply a published benchmark's rules, and give its metrics
    #[arg(long, value_name = "NAME")]
    pub scenario: Option<Scenario>,
    /// Cap each wait within a session; 0 removes the waits
    #[arg(long, value_name = "TIME", value_parser = Seconds::or_zero)]
    pub max_think_time: Option<Seconds>,
    /// Start each user's first session partway through, such as at 25%..75%, with its context already cached
    #[arg(long, value_name = "FROM..TO")]
    pub join_sessions_at: Option<Stretch>,
    /// Send made-up tool results as user messages, with no tool call before them
    #[arg(long)]
    pub plain_tool_results: bool,
    /// Extra headers that carry a session's id
    #[arg(long, value_name = "NAME", num_args = 1.., action = clap::ArgAction::Set, value_parser = header_name)]
    pub session_header: Vec<String>,
    /// Send neither the usual session headers nor a router's session token, so routers cannot tell sessions apart
    #[arg(long)]
    pub no_session_headers: bool,
}

fn header_name(text: &str) -> Result<String, String> {
    const FRAMING: [&str; 4] = ["content-length", "transfer-encoding", "connection", "x-request-id"];
    let is_name = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let is_free = !FRAMING.iter().any(|name| text.eq_ignore_ascii_case(name));
    if is_name && is_free { Ok(text.into()) } else { Err("it must be the name of a header of your own".into()) }
}
