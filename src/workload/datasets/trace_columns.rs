//! The columns of a trace that its replay does not use. One that would change the load is refused, and the rest named.

use crate::workload::files::{DataRow, decimal, same_name};
use indexmap::IndexMap;
use serde_json::Value;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

/// With more, a file's rows have no columns in common, and the rest are not named.
const MOST_NAMED: usize = 30;

/// What a column says of a request.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Used,
    /// Nothing that is known to change the load.
    Other,
    Session,
    Parent,
    Wait,
    Context,
    Media,
    Choices,
    Adapter,
}

const MEANINGS: [(Meaning, &str); 6] = [
    (Meaning::Session, "session session_id conversation conversation_id conv_id chat_id thread_id"),
    (Meaning::Parent, "parent parent_id parent_chat_id parent_request_id wait_for depends_on"),
    (Meaning::Wait, "delay delay_ms delay_s think_time think_time_ms tool_wait_after_ms tool_wait_ms tool_time_ms"),
    (Meaning::Context, "prefix_len prefix_length prefix_tokens cached_tokens history_len history_tokens"),
    (Meaning::Adapter, "lora lora_name lora_id adapter adapter_name adapter_id"),
    (Meaning::Choices, "n best_of"),
];

pub struct OtherColumns<'a> {
    used: Vec<&'a str>,
    /// Those that the user has agreed to go without.
    ignored: &'a [String],
    is_timed: bool,
    seen: IndexMap<String, Meaning>,
    sessions: HashSet<u64>,
    hasher: RandomState,
}

impl<'a> OtherColumns<'a> {
    pub fn new(used: Vec<&'a str>, ignored: &'a [String], is_timed: bool) -> Self {
        Self { used, ignored, is_timed, seen: IndexMap::new(), sessions: HashSet::new(), hasher: RandomState::new() }
    }

    /// `has_blocks` says that the row's hash ids show what it shares with others.
    pub fn check(&mut self, row: &DataRow, has_blocks: bool) -> Result<(), String> {
        for (name, value) in row.members.iter().filter(|(_, value)| !value.is_null()) {
            let meaning = self.seen.get(name).copied().unwrap_or_else(|| self.learn(name));
            let amount = || decimal(value).ok();
            let is_some = || amount().map_or_else(|| is_filled(value), |amount| amount > 0.0);
            let says = match meaning {
                Meaning::Session if !has_blocks && !self.sessions.insert(self.hasher.hash_one(value)) => {
                    "it goes on with an earlier request's conversation"
                }
                Meaning::Parent if !has_blocks && amount().map_or_else(|| is_filled(value), |id| id >= 0.0) => {
                    "it follows another request"
                }
                Meaning::Wait if self.is_timed && is_some() => "a wait lies between it and another request",
                Meaning::Context if !has_blocks && is_some() => "it has context from earlier requests",
                Meaning::Media if is_some() => "it has images, video or sound",
                Meaning::Adapter if is_filled(value) => "it goes to an adapter",
                Meaning::Choices if amount() > Some(1.0) => "it asks for several replies",
                _ => continue,
            };
            let all = row
                .members
                .keys()
                .filter(|name| !matches!(self.meaning_of(name), Meaning::Used | Meaning::Other))
                .map(String::as_str);
            return Err(format!(
                "the column {name:?} says that {says}, which a replay of times and lengths would leave out; \
                 --dataset-name sessions replays sessions; to replay it even so, give --timed-trace-ignore-columns {:?}",
                Vec::from_iter(self.ignored.iter().map(String::as_str).chain(all)).join(",")
            ));
        }
        Ok(())
    }

    fn meaning_of(&self, name: &str) -> Meaning {
        let is_media = ["image", "video", "audio"].iter().any(|medium| name.to_lowercase().contains(medium));
        let listed = MEANINGS.iter().find(|(_, names)| names.split(' ').any(|one| same_name(one, name)));
        match listed.map(|(meaning, _)| *meaning).or(is_media.then_some(Meaning::Media)) {
            _ if self.used.iter().any(|used| same_name(used, name)) => Meaning::Used,
            Some(meaning) if !self.ignored.iter().any(|ignored| same_name(ignored, name)) => meaning,
            _ => Meaning::Other,
        }
    }

    fn learn(&mut self, name: &str) -> Meaning {
        let meaning = self.meaning_of(name);
        if self.seen.len() < MOST_NAMED {
            self.seen.insert(name.into(), meaning);
        }
        meaning
    }

    pub fn note(&self) -> Option<String> {
        let names =
            self.seen.iter().filter(|(_, meaning)| **meaning != Meaning::Used).map(|(name, _)| format!("{name:?}"));
        names
            .reduce(|all, name| format!("{all}, {name}"))
            .map(|all| format!("the trace's other columns are left out: {all}"))
    }
}

fn is_filled(value: &Value) -> bool {
    !matches!(value.to_string().trim_matches('"'), "" | "[]" | "{}" | "false" | "null" | "None")
}
