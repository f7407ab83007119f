//! What each request carries to keep earlier prompts out of its way.

use crate::net::Route;
use crate::record::Asked;
use crate::server::{Identity, Salting};
use crate::settings::RunSpec;
use serde_json::Value;

pub const LLAMA_SWITCH: &str = "cache_prompt";

pub const SALT: &str = "cache_salt";

/// What each request carries to keep earlier prompts out of its way.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Guard {
    #[default]
    None,
    /// Unique to this run. `is_sure` if the servers are known to keep a cache for each.
    Salt { salt: String, is_sure: bool },
    /// llama.cpp's switch, on the requests that are not meant to share anything.
    Switch,
    /// Not the request but its text differs from run to run, although a seed was given.
    FreshText,
}

impl Guard {
    pub fn choose(settings: &RunSpec, servers: &[Identity], routes: &[Route]) -> Self {
        let is_wanted = !settings.dataset.has_fresh_text() && !settings.output.dry_run;
        if !is_wanted || settings.request.extra_body.0.contains_key(SALT) {
            return Self::None;
        }
        match servers.iter().zip(routes).map(|(server, route)| server.salting(route, settings.request.api())).min() {
            None | Some(Salting::Nothing) => Self::None,
            Some(salting) => Self::Salt { salt: String::new(), is_sure: salting == Salting::Honoured },
        }
    }

    /// A request that it keeps from an earlier copy of its prompt no longer counts as a repeat.
    pub fn member(&self, asked: &mut Asked) -> Option<(&'static str, Value)> {
        match self {
            // A repeated prompt gets a cache of its own.
            Self::Salt { salt, is_sure } if asked.repeats_prompt => {
                asked.repeats_prompt = !is_sure;
                Some((SALT, format!("{salt}-{}", asked.arrival()).into()))
            }
            Self::Salt { salt, .. } => Some((SALT, salt.as_str().into())),
            Self::Switch if !asked.is_follow_up() && (asked.shared_tokens == 0 || asked.repeats_prompt) => {
                asked.repeats_prompt = false;
                Some((LLAMA_SWITCH, false.into()))
            }
            Self::None | Self::Switch | Self::FreshText => None,
        }
    }
}
