//! Turns a prompt's hash ids into a path that shares just the blocks which earlier prompts began with too.

use crate::workload::sessions::{Forest, Growth, Place};

/// The ids of a prompt's blocks, each made to stand for all up to it.
#[derive(Debug, Default)]
pub struct Blocks {
    prefixes: Vec<u64>,
    size: u32,
    tokens: u32,
}

/// Where each prefix that has been seen ends.
#[derive(Default)]
pub struct BlockIndex(foldhash::HashMap<u64, Place>);

impl Blocks {
    /// Of a prompt of so many `tokens`. There may be too few ids for them, and one for a last block that is not full.
    pub fn new(mut ids: Vec<u64>, size: u32, tokens: u32) -> Self {
        ids.truncate(tokens.div_ceil(size) as usize);
        let mut prefix = u64::from(size);
        for id in &mut ids {
            // SplitMix64's finaliser. A general hasher would take most of the time that reading a corpus does.
            prefix = (prefix ^ *id).wrapping_add(0x9e37_79b9_7f4a_7c15);
            prefix = (prefix ^ (prefix >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            prefix = (prefix ^ (prefix >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            prefix ^= prefix >> 31;
            *id = prefix;
        }
        Self { prefixes: ids, size, tokens }
    }

    /// The prefixes that end with a full block, which a longer prompt can begin with.
    pub fn full(&self) -> &[u64] {
        &self.prefixes[..self.prefixes.len().min((self.tokens / self.size) as usize)]
    }

    fn tokens_in(&self, blocks: usize) -> u32 {
        (blocks as u32).saturating_mul(self.size).min(self.tokens)
    }
}

impl BlockIndex {
    /// `growth` tells how what is new is to be spoken.
    pub fn add(&mut self, forest: &mut Forest, blocks: &Blocks, growth: Growth) -> Place {
        let prefixes = &blocks.prefixes;
        let known = prefixes.partition_point(|prefix| self.0.contains_key(prefix));
        let shared = known.checked_sub(1).and_then(|last| self.0.get(&prefixes[last]).copied());
        let shared = forest.prefix(shared, blocks.tokens);
        if known == prefixes.len() {
            return forest.grow(shared, Growth { to: blocks.tokens, ..growth });
        }
        let end = forest.grow(shared, Growth { to: blocks.tokens_in(prefixes.len()), ..growth });
        for (place, &prefix) in prefixes.iter().enumerate().skip(known) {
            self.0.extend(forest.prefix(Some(end), blocks.tokens_in(place + 1)).map(|end| (prefix, end)));
        }
        // What no id stands for is this prompt's own, in a piece that no later one goes through.
        forest.grow(Some(end), Growth { to: blocks.tokens, ..Growth::default() })
    }
}
