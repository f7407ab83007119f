//! A trace's rows in memory. All of them are held, since the last may be the earliest, so they are packed.

use super::timestamps::WideColumn;
use crate::record::{Column, Nanos};

#[derive(Default)]
pub struct TraceRows {
    inputs: Column<u32>,
    outputs: Column<u32>,
    blocks: Column<u64>,
    block_ends: Column<usize>,
}

/// The rows' times from the earliest. They stay as they were read, since a copy would double the memory.
#[derive(Default)]
pub struct Offsets {
    /// In billionths of their unit.
    times: WideColumn,
    earliest: i128,
    unit_s: f64,
}

#[derive(Clone, Copy)]
pub struct TraceRow<'a> {
    rows: &'a TraceRows,
    place: usize,
}

impl TraceRows {
    pub fn push(&mut self, input: u32, output: u32, blocks: impl IntoIterator<Item = u64>) {
        self.inputs.push(input);
        self.outputs.push(output);
        self.blocks.extend(blocks);
        self.block_ends.push(self.blocks.len());
    }

    pub fn len(&self) -> usize {
        self.inputs.len()
    }

    pub fn has_blocks(&self) -> bool {
        self.blocks.len() > 0
    }

    pub fn get(&self, place: usize) -> TraceRow<'_> {
        TraceRow { rows: self, place }
    }

    pub fn iter(&self) -> impl Iterator<Item = TraceRow<'_>> {
        (0..self.len()).map(|place| self.get(place))
    }

    /// The rows at these places, in this order.
    pub fn select(&self, places: impl Iterator<Item = usize>) -> Self {
        let mut chosen = Self::default();
        places.map(|place| self.get(place)).for_each(|row| chosen.push(row.input(), row.output(), row.blocks()));
        chosen
    }
}

impl Offsets {
    pub fn new(times: WideColumn, unit_s: f64) -> Self {
        Self { earliest: times.iter().min().unwrap_or_default(), times, unit_s }
    }

    pub fn get(&self, place: usize) -> Nanos {
        self.of(self.times.get(place))
    }

    pub fn iter(&self) -> impl Iterator<Item = Nanos> {
        self.times.iter().map(|time| self.of(time))
    }

    fn of(&self, time: i128) -> Nanos {
        Nanos(((time - self.earliest) as f64 * self.unit_s).round() as i64)
    }

    /// Those at these places, in this order.
    pub fn select(&self, places: impl Iterator<Item = usize>) -> Self {
        let mut times = WideColumn::default();
        places.for_each(|place| times.push(self.times.get(place)));
        Self { times, ..*self }
    }
}

impl<'a> TraceRow<'a> {
    pub fn input(self) -> u32 {
        self.rows.inputs.get(self.place)
    }

    pub fn output(self) -> u32 {
        self.rows.outputs.get(self.place)
    }

    pub fn blocks(self) -> impl ExactSizeIterator<Item = u64> + Clone + use<'a> {
        self.rows.blocks.part(self.rows.block_ends.span(self.place))
    }
}
