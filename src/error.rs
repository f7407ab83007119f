//! The error that ends a command. A request's failure is not one: that is a result, kept in its record.

use std::borrow::Cow;
use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A finished message: what failed, where, and what to try.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A flag or an input file is wrong.
    #[error("{0}")]
    Input(String),
    /// The input was fine, and the work failed.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn input(message: impl Display) -> Self {
        Self::Input(message.to_string())
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// With words in front.
    pub(crate) fn about(self, what: &str) -> Self {
        match self {
            Self::Input(message) => Self::Input(format!("{what}: {message}")),
            Self::Failed(message) => Self::Failed(format!("{what}: {message}")),
        }
    }
}

/// Words from outside as one bounded line, which is safe to print on a terminal.
pub fn printable(text: &str) -> String {
    const LONGEST_CHARS: usize = 2_000;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(LONGEST_CHARS).collect()
}

/// With its control characters written out as in JSON, but for line ends and tabs.
pub fn escaped_for_terminal(text: &str) -> Cow<'_, str> {
    // The second kind turns the direction of what follows.
    let is_unsafe = |c: char| {
        (c.is_control() && !"\n\t".contains(c)) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// Such as "1 commit" or "2 commits".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Returns an input error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Input(format!($($message)+)));
        }
    };
}
pub(crate) use require;
