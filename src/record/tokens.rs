//! What a reply's accounts came to: how many tokens it had, when they were made, and what stays open.

use super::Nanos;
use serde::{Deserialize, Serialize};

/// The counts that the metrics use. A failed request has no output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct TokenCounts {
    pub input: Option<u32>,
    pub output: u32,
    pub output_source: CountSource,
    /// Of the output, those that came at the time of the first token.
    pub in_first_event: u32,
    /// Of the output, those that came after it, up to the last token. A token whose time is unknown is in neither.
    pub in_later_events: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unseen: Unseen,
    #[serde(default, skip_serializing_if = "is_default")]
    pub leeway: Leeway,
    /// A tokenizer has counted its text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recounted: bool,
    /// That count, where a result is to have it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retokenized: Option<u32>,
    /// Its events alone would have given other figures.
    #[serde(default, skip_serializing_if = "is_default")]
    pub corrected: bool,
    /// Its finish came long after its last token.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finish_held_back: bool,
    /// Some of its empty events were no tokens.
    #[serde(default, skip_serializing_if = "is_default")]
    pub had_idle_events: bool,
    /// It is one short piece of text over and over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repetitive: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CountSource {
    Usage,
    Tokenizer,
    #[default]
    Chunks,
}

/// Tokens that were made before the first token event or after the last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Unseen {
    pub before: u32,
    /// From the first token to the first token event, where another event shows when that token was made.
    pub lead: Nanos,
    pub after: u32,
    /// From the last token event to the last token.
    pub tail: Nanos,
    /// How long the events that show those two times may have waited unread.
    pub unread: Nanos,
}

/// How far the truth may lie from a reply's figures, where its accounts differ and nothing decides between them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Leeway {
    pub first_sooner: Nanos,
    pub first_later: Nanos,
    pub last_sooner: Nanos,
    pub last_later: Nanos,
    /// Tokens beyond `in_later_events` that may have come between the first token and the last.
    pub more_between: u32,
    /// Tokens of `in_later_events` that may not have.
    pub fewer_between: u32,
    /// Tokens that may have been made beyond the output.
    pub uncounted: u32,
    pub grounds: Grounds,
}

/// How much a reply's leeway says by itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grounds {
    /// A stall of a sound engine looks the same.
    #[default]
    Faint,
    /// An uneven pace or a slip of the tokenizer does, more rarely.
    Fair,
    Plain,
}

impl Leeway {
    pub fn is_open(&self) -> bool {
        !is_default(&Self { grounds: Grounds::Faint, ..*self })
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
