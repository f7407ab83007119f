//! Makes a session of a conversation's messages: one agent, whose turns follow each other.

use super::sessions::Wait;
use super::step::{Origin, Step};
use super::synthetic::{Block, Recipe};
use crate::record::{Nanos, Turn};
use std::collections::HashMap;

pub struct Conversations {
    think_time: Nanos,
    keeps_history: bool,
    /// How much of each shared block has been sent.
    seen: HashMap<Block, u32>,
}

impl Conversations {
    pub fn new(think_time: Nanos, keeps_history: bool) -> Self {
        Self { think_time, keeps_history, seen: HashMap::new() }
    }

    /// Each step comes with only its own message.
    pub fn link(&mut self, steps: &mut [Step]) {
        let mut own_tokens = 0;
        let mut reply_tokens = 0u32;
        for (turn, step) in steps.iter_mut().enumerate() {
            let earlier = turn.checked_sub(1);
            step.waits.extend(earlier.map(|_| Wait::after(earlier, self.think_time)));
            let reusable_tokens = match &step.origin {
                Origin::Made(Recipe::Single(text, _)) => text.note_as_seen(&mut self.seen),
                _ => 0,
            };
            step.asked.turn = Some(Turn { for_user: true, reusable_tokens: Some(reusable_tokens), ..Turn::default() });
            if self.keeps_history && earlier.is_some() {
                step.continues = earlier;
                step.history_tokens = reply_tokens;
                step.longest_input = step.longest_input.saturating_add(own_tokens);
                step.asked.input_tokens = step.asked.input_tokens.saturating_add(own_tokens);
                step.asked.shared_tokens = own_tokens;
                step.asked.input_is_minimum = true;
            }
            own_tokens = step.asked.input_tokens;
            reply_tokens = reply_tokens.saturating_add(step.asked.output_tokens);
        }
        self.seen.retain(|block, _| !matches!(block, Block::Conversation(_)));
    }
}
