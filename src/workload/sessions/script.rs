//! A session as it is to be played: its requests, and what each waits for.

use super::forest::Place;
use crate::record::Nanos;
use crate::workload::datasets::StoreKey;

/// A request is due when all of its waits are over.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Wait {
    /// The earlier request whose reply it waits for. `None` for the session's beginning.
    pub turn: Option<usize>,
    pub delay: Nanos,
    /// The delay counts from when that request was sent, since the trace does not say when its reply ended.
    pub is_from_send: bool,
}

/// Members of a body, such as tools.
#[derive(Debug, Clone)]
pub struct StoredMembers {
    pub key: StoreKey,
    pub tokens: u32,
}

/// One request.
#[derive(Debug, Clone)]
pub struct Node {
    /// The main agent is 0.
    pub agent: u32,
    pub waits: Vec<Wait>,
    /// How long its reply took when it was recorded, if that is known.
    pub took: Nanos,
    /// Where its prompt ends.
    pub prompt: Place,
    pub output_tokens: u32,
    pub members: Option<StoredMembers>,
    /// Its reply calls no tool and starts no agent.
    pub is_final: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Script {
    /// Each waits only for earlier ones.
    pub nodes: Vec<Node>,
    /// The agent that started each of the others, from agent 1 on.
    pub parents: Vec<u32>,
    /// On its file's own clock.
    pub began: Option<Nanos>,
}

impl Wait {
    pub fn after(turn: Option<usize>, delay: Nanos) -> Self {
        Self { turn, delay, is_from_send: false }
    }

    pub fn after_sending(turn: usize, delay: Nanos) -> Self {
        Self { turn: Some(turn), delay, is_from_send: true }
    }
}

impl Node {
    /// Of the main agent, and for the user.
    pub fn new(prompt: Place, output_tokens: u32, waits: Vec<Wait>) -> Self {
        Self { agent: 0, waits, took: Nanos::ZERO, prompt, output_tokens, members: None, is_final: true }
    }
}

impl Script {
    /// Returns the new agent's number.
    pub fn add_agent(&mut self, parent: u32) -> u32 {
        self.parents.push(parent);
        self.parents.len() as u32
    }

    /// Returns its turn.
    pub fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn parent_of(&self, agent: u32) -> Option<u32> {
        self.parents.get(agent.checked_sub(1)? as usize).copied()
    }
}
