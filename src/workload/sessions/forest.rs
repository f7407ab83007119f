//! All the prompts of a corpus, as paths in a forest of pieces. Two prompts share just the pieces that both paths have.
//!
//! It holds no made-up text, only lengths, so it grows with the requests and not with their tokens.

use super::overheads::Overheads;
use crate::protocol::ToolCall;
use crate::workload::datasets::StoreKey;
use std::sync::Arc;

/// The end of a prompt, or of a prefix: so many recorded tokens into a piece.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    piece: u32,
    tokens: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Speaker {
    System,
    User,
    Assistant,
    /// An assistant who calls a tool. The number names the call.
    Caller(u32),
    Tool(u32),
}

/// A real message.
#[derive(Debug, Clone)]
pub struct StoredMessage {
    pub key: StoreKey,
    pub tokens: u32,
    pub images: u32,
}

/// Made-up words. A shorter passage of a piece is the start of a longer one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Passage {
    pub piece: u32,
    pub words: u32,
}

/// One message of a prompt.
pub enum Message<'a> {
    Made(Speaker, Vec<Passage>),
    Stored { piece: u32, key: &'a StoreKey },
    ReplyOf { turn: usize, answered: &'a Arc<[ToolCall]> },
}

/// One piece of a prompt, with the tokens that it has as it is sent.
pub enum Span {
    System { piece: u32, tokens: u32 },
    Said { piece: u32, tokens: u32 },
    ReplyOf { turn: usize },
}

/// How a made-up prompt goes on from what it shares.
#[derive(Debug, Clone, Copy, Default)]
pub struct Growth {
    /// Its whole recorded length.
    pub to: u32,
    /// Of its system prompt and tools.
    pub system_tokens: u32,
    /// Of the reply that its new part begins with.
    pub reply_tokens: u32,
    pub is_tool_result: bool,
}

/// What a prompt holds up to some place, as it is sent.
#[derive(Debug, Clone, Copy, Default)]
pub struct Totals {
    pub tokens: u32,
    /// Of those, the server's own replies, if each is as long as was asked.
    pub reply_tokens: u32,
    pub stored_messages: u32,
    pub images: u32,
}

pub struct Forest {
    pieces: Vec<Piece>,
    pub overheads: Overheads,
}

struct Piece {
    after: Option<Place>,
    /// The recorded tokens before it.
    start: u32,
    before: Totals,
    content: Content,
}

enum Content {
    /// The start of a message, or more of one.
    Words {
        speaker: Speaker,
        opens_message: bool,
    },
    Stored(Box<StoredMessage>),
    Reply {
        turn: usize,
        answered: Arc<[ToolCall]>,
    },
}

impl Forest {
    pub fn new(overheads: Overheads) -> Self {
        Self { pieces: Vec::new(), overheads }
    }

    pub fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    fn piece(&self, place: Place) -> &Piece {
        &self.pieces[place.piece as usize]
    }

    fn path(&self, end: Option<Place>) -> impl Iterator<Item = Place> {
        std::iter::successors(end, |&place| self.piece(place).after)
    }

    pub fn recorded_tokens(&self, end: Option<Place>) -> u32 {
        end.map_or(0, |place| self.piece(place).start.saturating_add(place.tokens))
    }

    /// The first so many recorded tokens of a made-up prompt.
    pub fn prefix(&self, end: Option<Place>, tokens: u32) -> Option<Place> {
        let place = self.path(end).find(|&place| self.piece(place).start < tokens)?;
        Some(Place { tokens: place.tokens.min(tokens - self.piece(place).start), ..place })
    }

    fn push(&mut self, after: Option<Place>, tokens: u32, content: Content) -> Place {
        let before = after.map(|place| self.totals(place)).unwrap_or_default();
        self.pieces.push(Piece { after, start: self.recorded_tokens(after), before, content });
        Place { piece: self.pieces.len() as u32 - 1, tokens }
    }

    pub fn add_stored(&mut self, after: Option<Place>, message: StoredMessage) -> Place {
        self.push(after, message.tokens, Content::Stored(message.into()))
    }

    pub fn add_reply(&mut self, after: Option<Place>, turn: usize, tokens: u32, answered: Arc<[ToolCall]>) -> Place {
        self.push(after, tokens, Content::Reply { turn, answered })
    }

    /// Adds words up to a recorded length.
    fn add_words(&mut self, after: Option<Place>, to: u32, speaker: Speaker) -> Place {
        let opens_message = self.speaker_at(after) != Some(speaker);
        let tokens = to.saturating_sub(self.recorded_tokens(after));
        self.push(after, tokens, Content::Words { speaker, opens_message })
    }

    /// `None` for a real message.
    fn speaker_at(&self, place: Option<Place>) -> Option<Speaker> {
        match self.piece(place?).content {
            Content::Words { speaker, .. } => Some(speaker),
            Content::Reply { .. } => Some(Speaker::Assistant),
            Content::Stored(_) => None,
        }
    }

    /// A prompt that shares all up to `from` and nothing beyond. Its speakers take turns, and the assistant is not last.
    pub fn grow(&mut self, mut from: Option<Place>, growth: Growth) -> Place {
        let Overheads { user, assistant, tool, opening_system, .. } = self.overheads;
        let system_end = growth.system_tokens.min(growth.to.saturating_sub(user + 1));
        let is_in_system = from.is_none() || self.speaker_at(from) == Some(Speaker::System);
        if is_in_system && opening_system.is_some() && self.recorded_tokens(from) < system_end {
            from = Some(self.add_words(from, system_end, Speaker::System));
        }
        let shared = self.recorded_tokens(from);
        let new = growth.to.saturating_sub(shared);
        let tool = tool.filter(|&tool| growth.is_tool_result && new > tool + assistant + 1);
        if let (Some(place), Some(speaker @ (Speaker::User | Speaker::Tool(_)))) = (from, self.speaker_at(from)) {
            let room = new.saturating_sub(tool.unwrap_or(user) + 1);
            if new == 0 {
                return place;
            } else if growth.reply_tokens == 0 || room <= assistant {
                return self.add_words(from, growth.to, speaker);
            }
            let reply_tokens = growth.reply_tokens.saturating_add(assistant).min(room);
            from = Some(self.add_words(from, shared + reply_tokens, Speaker::Assistant));
        }
        let is_made_reply =
            |place: &Place| matches!(self.piece(*place).content, Content::Words { speaker: Speaker::Assistant, .. });
        let caller = from.filter(is_made_reply).filter(|_| tool.is_some());
        self.add_words(from, growth.to, caller.map_or(Speaker::User, |place| Speaker::Tool(place.piece)))
    }

    fn overhead(&self, piece: &Piece) -> u32 {
        let Overheads { opening_user, opening_system, user, assistant, tool } = self.overheads;
        match piece.content {
            Content::Words { opens_message: false, .. } | Content::Stored(_) => 0,
            Content::Words { speaker: Speaker::System, .. } => opening_system.unwrap_or_default(),
            Content::Words { speaker: Speaker::Tool(_), .. } => tool.unwrap_or_default(),
            Content::Words { speaker: Speaker::User, .. } if piece.after.is_none() => opening_user,
            Content::Words { speaker: Speaker::User, .. } => user,
            Content::Words { .. } | Content::Reply { .. } => assistant,
        }
    }

    /// As many as bring the prompt to its recorded length. A message has at least one, and later ones make up for that.
    fn words(&self, place: Place) -> u32 {
        let piece = self.piece(place);
        let taken = piece.before.tokens.saturating_add(self.overhead(piece));
        let fewest = matches!(piece.content, Content::Words { opens_message: true, .. }).into();
        self.recorded_tokens(Some(place)).saturating_sub(taken).max(fewest)
    }

    pub fn totals(&self, end: Place) -> Totals {
        let piece = self.piece(end);
        let mut totals = piece.before;
        let own = match &piece.content {
            Content::Words { .. } => self.words(end),
            Content::Reply { .. } => {
                totals.reply_tokens = totals.reply_tokens.saturating_add(end.tokens);
                end.tokens
            }
            Content::Stored(message) => {
                totals.stored_messages += 1;
                totals.images = totals.images.saturating_add(message.images);
                end.tokens
            }
        };
        totals.tokens = totals.tokens.saturating_add(self.overhead(piece)).saturating_add(own);
        totals
    }

    /// With what the template is likely to add to its real messages.
    pub fn likely_tokens(&self, end: Place) -> u32 {
        let Totals { tokens, stored_messages, .. } = self.totals(end);
        let Some(later) = stored_messages.checked_sub(1) else { return tokens };
        tokens.saturating_add(self.overheads.opening_user).saturating_add(later.saturating_mul(self.overheads.user))
    }

    /// The turn whose prompt and reply this prompt begins with, and whose reply is the last that it holds.
    pub fn continued_turn(&self, end: Place, prompt_of: impl Fn(usize) -> Place) -> Option<usize> {
        let mut with_replies = self.path(Some(end)).take_while(|&place| self.totals(place).reply_tokens > 0);
        let (turn, after) = with_replies.find_map(|place| match *self.piece(place) {
            Piece { content: Content::Reply { turn, .. }, after, .. } => Some((turn, after)),
            _ => None,
        })?;
        (after == Some(prompt_of(turn))).then_some(turn)
    }

    /// Notes in `seen`, which has an entry for each piece, that this prompt was sent. Returns its prefix that was already.
    pub fn note_as_seen(&self, end: Place, seen: &mut [Option<u32>]) -> Option<Place> {
        self.path(Some(end)).find_map(|place| {
            let entry = &mut seen[place.piece as usize];
            let earlier = std::mem::replace(entry, (*entry).max(Some(place.tokens)));
            Some(Place { tokens: earlier?.min(place.tokens), ..place })
        })
    }

    pub fn spans(&self, end: Place) -> Vec<Span> {
        let span = |place: Place| {
            let piece = self.piece(place);
            let tokens = self.totals(place).tokens - piece.before.tokens;
            match piece.content {
                Content::Words { speaker: Speaker::System, .. } => Span::System { piece: place.piece, tokens },
                Content::Words { .. } | Content::Stored(_) => Span::Said { piece: place.piece, tokens },
                Content::Reply { turn, .. } => Span::ReplyOf { turn },
            }
        };
        Vec::from_iter(self.path(Some(end))).into_iter().rev().map(span).collect()
    }

    pub fn messages(&self, end: Place) -> Vec<Message<'_>> {
        let mut messages = Vec::new();
        for place in Vec::from_iter(self.path(Some(end))).into_iter().rev() {
            let passage = || Passage { piece: place.piece, words: self.words(place) };
            match (&self.piece(place).content, messages.last_mut()) {
                (Content::Words { opens_message: false, .. }, Some(Message::Made(_, passages))) => {
                    passages.push(passage());
                }
                (&Content::Words { speaker, .. }, earlier) => {
                    if let (Speaker::Tool(call), Some(Message::Made(caller, _))) = (speaker, earlier) {
                        *caller = Speaker::Caller(call);
                    }
                    messages.push(Message::Made(speaker, vec![passage()]));
                }
                (Content::Stored(message), _) => {
                    messages.push(Message::Stored { piece: place.piece, key: &message.key })
                }
                (Content::Reply { turn, answered }, _) => messages.push(Message::ReplyOf { turn: *turn, answered }),
            }
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn any_prompts_keep_their_lengths_and_let_their_speakers_take_turns(
            requests in prop::collection::vec((0..3000u32, 0..400u32, 0..300u32, any::<bool>()), 1..60),
            system_tokens in 0..200u32,
        ) {
            let mut forest = Forest::new(Overheads::USUAL);
            let mut earlier = None;
            for (kept, new, reply_tokens, is_tool_result) in requests {
                let from = forest.prefix(earlier, kept);
                let to = forest.recorded_tokens(from) + new;
                let end = forest.grow(from, Growth { to, system_tokens, reply_tokens, is_tool_result });
                prop_assert_eq!(forest.recorded_tokens(Some(end)), to);
                // Only a last message that is shorter than its own overhead makes a prompt longer.
                prop_assert!((to..=to + 40).contains(&forest.totals(end).tokens), "{:?} for {to}", forest.totals(end));
                let letter = |message: &Message| match message {
                    Message::Made(Speaker::System, _) => 's',
                    Message::Made(Speaker::User, _) => 'u',
                    Message::Made(Speaker::Assistant, _) => 'a',
                    Message::Made(Speaker::Caller(_), _) => 'c',
                    _ => 't',
                };
                let speakers = String::from_iter(forest.messages(end).iter().map(letter));
                prop_assert_eq!(speakers.trim_start_matches('s').replace("au", "").replace("ct", ""), "u", "{}", speakers);
                earlier = Some(end);
            }
        }
    }
}
