//! What a cache sees of a prompt, with no text.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Prompts that have a piece with the same key share its start, as far as the shorter of the two goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PromptPiece {
    pub key: u64,
    pub tokens: u32,
}

impl PromptPiece {
    pub fn named(name: impl Hash, tokens: u32) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self { key: hasher.finish(), tokens }
    }

    /// What the request with this index is the first to say.
    pub fn own(index: u64, tokens: u32) -> Self {
        Self::named(("own", index), tokens)
    }

    pub fn reply(index: u64, tokens: u32) -> Self {
        Self::named(("reply", index), tokens)
    }
}
