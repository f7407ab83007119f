//! The later turns of a conversation. They are encoded ahead, so that sending one takes only copying.

use super::dialect::assistant_message;
use crate::record::{Asked, Record};
use crate::settings::Api;
use std::collections::VecDeque;

/// A request but for its length and its history.
pub(super) struct Draft {
    pub head: String,
    /// The body up to the value of its last member, with the opening quote of a plain text.
    pub opening: String,
    /// That value, which in a conversation is a list of messages.
    pub content: Vec<u8>,
}

pub struct Conversation {
    api: Api,
    /// The messages so far, each followed by a comma. `None` where turns stand alone.
    history: Option<Vec<u8>>,
    turns: VecDeque<(Asked, Draft)>,
}

impl Draft {
    /// `history` goes in after the bracket that opens the content.
    pub fn assemble(&self, history: &[u8]) -> Vec<u8> {
        let (bracket, rest) = self.content.split_at(self.content.len().min(1));
        let length = self.opening.len() + self.content.len() + history.len() + 1;
        let framing = format!("Content-Length: {length}\r\n\r\n");
        [self.head.as_bytes(), framing.as_bytes(), self.opening.as_bytes(), bracket, history, rest, b"}"].concat()
    }

    fn add_to(&self, history: &mut Vec<u8>) {
        history.extend_from_slice(self.content.get(1..self.content.len().saturating_sub(1)).unwrap_or_default());
        history.push(b',');
    }
}

impl Conversation {
    pub(super) fn new(api: Api, first: &Draft, turns: VecDeque<(Asked, Draft)>, keeps_history: bool) -> Self {
        let mut history = keeps_history.then(Vec::new);
        history.iter_mut().for_each(|history| first.add_to(history));
        Self { api, history, turns }
    }

    pub fn size_in_bytes(&self) -> usize {
        let drafts = self.turns.iter().map(|(_, draft)| draft.head.len() + draft.opening.len() + draft.content.len());
        drafts.sum::<usize>() + self.history.as_ref().map_or(0, Vec::len)
    }

    /// The turn that follows this reply. Reasoning is not sent back, as chat clients do not.
    pub fn next_turn(&mut self, previous: &Record) -> Option<(Asked, Vec<u8>)> {
        let (mut asked, draft) = self.turns.pop_front()?;
        let Some(history) = &mut self.history else { return Some((asked, draft.assemble(&[]))) };
        let reply = assistant_message(self.api, previous.reply.answer());
        history.extend_from_slice(format!("{reply},").as_bytes());
        let bytes = draft.assemble(history);
        draft.add_to(history);
        asked.shared_tokens = previous.reply.usage.input.unwrap_or(previous.asked.input_tokens);
        asked.input_tokens = asked.input_tokens.saturating_add(asked.shared_tokens);
        Some((asked, bytes))
    }
}
