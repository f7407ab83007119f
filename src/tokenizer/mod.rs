//! Counting tokens, finding words that are one token each, and chat templates.

mod foreign;
mod local;
mod remembered;
mod template;
mod words;

pub use foreign::ForeignTokenizer;
pub use remembered::RememberedTokenizer;
pub use template::ChatTemplate;
pub use words::{Tokenizer, Words, special_tokens};

use local::LocalTokenizer;

/// A rough count, for when there is no tokenizer.
pub fn estimate(text: &str) -> u32 {
    const BYTES_PER_TOKEN: usize = 4;
    u32::try_from(text.len().div_ceil(BYTES_PER_TOKEN)).unwrap_or(u32::MAX)
}
