//! What a reply's text says about the number of its tokens. Text seldom tokenizes back to the very tokens that were made.

use crate::record::{Nanos, Reply};
use crate::tokenizer::Tokenizer;

/// Where events hold several tokens, up to this part of the further ones may merge when the text is tokenized again.
const MERGING_PART: u32 = 16;
/// Few words take more than a token for so many letters.
const LETTERS_IN_A_SHORT_TOKEN: usize = 4;
const LONGEST_REPEATED_BYTES: usize = 24;
const FEWEST_REPEATS: usize = 12;

/// The tokens behind the text that the events showed.
#[derive(Default)]
pub struct Shown {
    /// Those that had text.
    pub events: u32,
    /// By the tokenizer, if there is one.
    pub counted: Option<u32>,
    /// By the tokenizer, or else the words. It knows nothing of the events.
    pub in_text: u32,
    pub least: u32,
    pub most: u32,
    /// How many of them can have been parts of a character, which have no text of their own.
    pub partial: u32,
    /// By the tokenizer where events hold several, and else one.
    pub in_first: u32,
    pub most_in_first: u32,
    /// When the last of it came.
    pub last_at: Nanos,
}

impl Shown {
    /// Where each event is known to be one token.
    pub fn plain(reply: &Reply) -> Self {
        let events = reply.token_times.len() as u32;
        let last_at = reply.token_times.last().copied().unwrap_or_default();
        Self {
            events,
            in_text: events,
            least: events,
            most: events,
            in_first: 1,
            most_in_first: 1,
            last_at,
            ..Self::default()
        }
    }

    pub fn of(reply: &Reply, tokenizer: Option<&dyn Tokenizer>) -> Self {
        let text = reply.text.as_str();
        let events = reply.token_times.len() as u32;
        let counted = count(text, tokenizer);
        let in_text = counted.unwrap_or_else(|| text.split_ascii_whitespace().count() as u32);
        let partial = (text.len() - text.chars().count()) as u32;
        // A parser writes a tool call anew, so its text may be longer than what was made.
        let least = if reply.calls_tools { events.max(in_text / 2) } else { events.max(in_text) };
        let most = if reply.usage.output == Some(events) {
            least
        } else if counted.is_some() {
            in_text + in_text.saturating_sub(events) / MERGING_PART + repeated_signs(text)
        } else if !reply.packs_words && in_text * 2 >= events {
            events + partial
        } else {
            most_without_tokenizer(text)
        };
        let last_at = reply.token_times.last().copied().unwrap_or_default();
        let is_packed = counted.is_some_and(|counted| counted > events + partial);
        let in_first = count(of_first_event(reply), tokenizer.filter(|_| is_packed)).unwrap_or(1);
        let most_in_first = most_without_tokenizer(of_first_event(reply)).max(1);
        Self { events, counted, in_text, least, most: most.max(least), partial, in_first, most_in_first, last_at }
    }
}

pub fn of_first_event(reply: &Reply) -> &str {
    reply.text.get(..reply.first_event_bytes).unwrap_or_default()
}

pub fn count(text: &str, tokenizer: Option<&dyn Tokenizer>) -> Option<u32> {
    tokenizer?.count(text, false).ok().filter(|&count| count > 0)
}

/// A run of one sign, such as "!!!!", is one token in a prompt and may have been made as many.
fn repeated_signs(text: &str) -> u32 {
    text.as_bytes().array_windows().filter(|[one, next]| one == next && !one.is_ascii_alphanumeric()).count() as u32
}

fn most_without_tokenizer(text: &str) -> u32 {
    let letters = text.split(|c: char| !c.is_ascii_alphabetic());
    let in_words: usize = letters.map(|word| word.len().div_ceil(LETTERS_IN_A_SHORT_TOKEN)).sum();
    // A space is part of the word that follows it.
    let joined = text.as_bytes().array_windows().filter(|[one, next]| *one == b' ' && next.is_ascii_alphabetic());
    let others = text.bytes().filter(|byte| !byte.is_ascii_alphabetic()).count() - joined.count();
    (in_words + others) as u32
}

/// Whether all but its first quarter is one short piece over and over.
pub fn is_repetitive(text: &str) -> bool {
    let rest = &text.as_bytes()[text.len() / 4..];
    let longest = LONGEST_REPEATED_BYTES.min(rest.len() / FEWEST_REPEATS);
    (1..=longest).any(|period| rest[period..] == rest[..rest.len() - period])
}
