//! How much of its start each prompt has in common with another, so that those cache hits count as planned.

use crate::protocol::Content;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};

/// Prompts are compared at lengths that grow by a quarter, so a share is overstated by at most that.
fn checkpoints() -> impl Iterator<Item = usize> {
    std::iter::successors(Some(16usize), |length| length.checked_add(length / 4))
}

pub struct Fingerprint {
    bytes: usize,
    /// Of its start, up to each checkpoint.
    hashes: Vec<u64>,
}

impl Fingerprint {
    pub fn of(content: &Content) -> Self {
        let bytes = match content {
            Content::TokenIds(ids) => ids.iter().flat_map(|id| id.to_le_bytes()).collect(),
            other => other.texts().join("\n").into_bytes(),
        };
        let mut hasher = DefaultHasher::new();
        let mut from = 0;
        let hashes = checkpoints().map_while(|to| {
            hasher.write(bytes.get(std::mem::replace(&mut from, to)..to)?);
            Some(hasher.finish())
        });
        Self { bytes: bytes.len(), hashes: hashes.collect() }
    }
}

pub fn are_repeated(hashes: impl Iterator<Item = u64>) -> HashMap<u64, bool> {
    let mut seen = HashMap::new();
    hashes.for_each(|hash| _ = seen.entry(hash).and_modify(|is_repeated| *is_repeated = true).or_insert(false));
    seen
}

/// For each prompt, a share from 0 to 1, and a hash of the start that it surely shares.
pub fn shares(prompts: &[Fingerprint]) -> impl Iterator<Item = (f64, u64)> {
    let is_shared = are_repeated(prompts.iter().flat_map(|prompt| &prompt.hashes).copied());
    prompts.iter().map(move |prompt| match prompt.hashes.iter().take_while(|hash| is_shared[*hash]).count() {
        0 => (0.0, 0),
        passed => {
            let share = checkpoints().nth(passed).map_or(1.0, |bytes| (bytes as f64 / prompt.bytes as f64).min(1.0));
            (share, prompt.hashes[passed - 1])
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_start_is_covered_with_little_to_spare() {
        let prompts = [("s", "a"), ("s", "b"), ("t", "a")].map(|(start, rest)| start.repeat(400) + &rest.repeat(600));
        let as_ids = prompts.each_ref().map(|text| Content::TokenIds(text.bytes().map(u32::from).collect()));
        for prompts in [prompts.map(Content::Text), as_ids] {
            let found: Vec<f64> = shares(&prompts.each_ref().map(Fingerprint::of)).map(|(share, _)| share).collect();
            assert!((0.4..=0.5).contains(&found[0]), "{found:?}");
            assert!(found[1] == found[0], "{found:?}");
            assert!(found[2] == 0.0, "{found:?}");
        }
    }
}
