//! One request of a plan, and where its prompt comes from.

use super::datasets::StoreKey;
use super::synthetic::Recipe;
use crate::record::Asked;

#[derive(Debug, Clone)]
pub struct Step {
    /// A later turn's input is only its own message, since the rest is not known yet.
    pub asked: Asked,
    /// The earlier turns, if each reply is as long as was asked.
    pub history_tokens: u32,
    /// The longest of its inputs, which is what must fit the model's context.
    pub(super) longest_input: u32,
    pub(super) origin: Origin,
}

#[derive(Debug, Clone)]
pub enum Origin {
    Stored(StoreKey),
    Made(Recipe),
}

impl Step {
    pub(super) fn new(asked: Asked, origin: Origin) -> Self {
        Self { asked, history_tokens: 0, longest_input: asked.input_tokens, origin }
    }

    pub fn expected_input_tokens(&self) -> u32 {
        self.asked.input_tokens.saturating_add(self.history_tokens)
    }

    /// Prompt and reply together.
    pub fn context_tokens(&self) -> u32 {
        self.longest_input.saturating_add(self.history_tokens).saturating_add(self.asked.output_tokens)
    }
}
