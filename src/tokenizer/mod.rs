//! Counting tokens, finding words that are one token each, and chat templates.

mod foreign;
mod local;
mod remembered;
mod template;
mod words;

pub use foreign::ForeignTokenizer;
use local::LocalTokenizer;
pub use remembered::RememberedTokenizer;
pub use template::ChatTemplate;
pub use words::{Words, special_tokens};

use crate::error::Result;

/// Something that counts tokens: a tokenizer file, or a server.
pub trait Tokenizer: Send + Sync {
    fn count(&self, text: &str, with_special: bool) -> Result<u32>;

    /// Words that may each be one token after a space. `Words` checks them.
    fn likely_words(&self) -> Vec<&str> {
        words::common()
    }

    /// What an earlier run gave to `remember`.
    fn known_words(&self) -> Option<Words> {
        None
    }

    fn remember(&self, _: &Words) {}
}

/// A rough count, for when there is no tokenizer.
pub fn estimate(text: &str) -> u32 {
    const BYTES_PER_TOKEN: usize = 4;
    u32::try_from(text.len().div_ceil(BYTES_PER_TOKEN)).unwrap_or(u32::MAX)
}
