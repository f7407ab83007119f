//! A trace that has been read, and gives its requests in order.

use super::trace_rows::{Offsets, TraceRows};
use crate::record::{Asked, Column, Nanos};
use crate::workload::step::{Origin, Step};
use crate::workload::synthetic::{Block, Recipe, Text};

pub struct Trace {
    /// Never none.
    pub(super) rows: TraceRows,
    /// Of each row. Empty unless the trace times itself.
    pub(super) offsets: Offsets,
    /// How many of each row's blocks, from the first on, another request also begins with.
    pub(super) shared_blocks: Column<u32>,
    pub(super) block_tokens: u32,
}

impl Trace {
    pub(in crate::workload) fn times(&self, speed: f64) -> impl Iterator<Item = Nanos> + Send + '_ {
        self.offsets.iter().map(move |at| Nanos::from_secs(at.as_secs() / speed))
    }

    pub(in crate::workload) fn draw(&self, arrival: u64, special_tokens: u32) -> Step {
        let place = (arrival % self.rows.len() as u64) as usize;
        let row = self.rows.get(place);
        let input_tokens = row.input().max(special_tokens + 1);
        let blocks = row.blocks().map(|id| (Block::Trace(id), self.block_tokens));
        let shared_tokens = self.shared_blocks.get(place).saturating_mul(self.block_tokens).min(input_tokens);
        let asked = Asked { input_tokens, output_tokens: row.output(), shared_tokens, ..Asked::default() };
        Step::new(asked, Origin::Made(Recipe::Single(Text::new(input_tokens - special_tokens, blocks), Vec::new())))
    }
}
