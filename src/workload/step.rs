//! One request of a plan, and where its prompt comes from.

use super::datasets::StoreKey;
use super::sessions::{Place, Wait};
use super::synthetic::Recipe;
use crate::record::{Asked, Nanos};

#[derive(Debug, Clone)]
pub struct Step {
    /// A later turn's input is without the replies that it holds, since those are not known yet.
    pub asked: Asked,
    /// Those replies, if each is as long as was asked.
    pub history_tokens: u32,
    /// For other steps of its session.
    pub waits: Vec<Wait>,
    /// The step whose prompt and reply its prompt begins with.
    pub continues: Option<usize>,
    /// The agent that started its own.
    pub parent_agent: Option<u32>,
    /// The longest of its inputs, which is what must fit the model's context.
    pub(super) longest_input: u32,
    /// Tells the shared starts of stored prompts apart.
    pub(super) shared_start: u64,
    pub(super) origin: Origin,
}

#[derive(Debug, Clone)]
pub enum Origin {
    Stored(StoreKey),
    Made(Recipe),
    /// A whole prompt of a corpus.
    Played {
        end: Place,
        members: Option<StoreKey>,
    },
}

/// One place in the schedule: a request, or the turns of a session.
pub struct Entry {
    /// From the start of the run.
    pub offset: Nanos,
    /// Never none. Each waits only for earlier ones.
    pub steps: Vec<Step>,
    /// Some of its prompts hold the server's replies.
    pub holds_replies: bool,
    /// A turn that fails does not end it.
    pub survives_failures: bool,
    /// How often the run has been through its corpus before.
    pub pass: u64,
    /// It goes before the user's first words.
    pub marker: Option<String>,
}

impl Step {
    pub(super) fn new(asked: Asked, origin: Origin) -> Self {
        let longest_input = asked.input_tokens;
        Self {
            asked,
            history_tokens: 0,
            waits: Vec::new(),
            continues: None,
            parent_agent: None,
            longest_input,
            shared_start: 0,
            origin,
        }
    }

    pub fn expected_input_tokens(&self) -> u32 {
        self.asked.input_tokens.saturating_add(self.history_tokens)
    }

    /// Prompt and reply together.
    pub fn context_tokens(&self) -> u32 {
        self.longest_input.saturating_add(self.history_tokens).saturating_add(self.asked.output_tokens)
    }
}
