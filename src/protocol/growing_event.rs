//! Reads an event of `/generate` without parsing it, where it is the one before with more text and ids.

use super::decoded_event::DecodedEvent;
use super::pattern_gaps::{count_at, end_of_string, items, string_at};
use crate::record::Usage;
use foldhash::quality::FixedState;
use std::hash::BuildHasher;
use std::ops::Range;

const START: &[u8] = br#"{"text":""#;
const BEFORE_IDS: &[u8] = br#"","output_ids":["#;
/// Longer facts have a list that grows too, such as log probabilities.
const LONGEST_FACTS: usize = 2048;

/// Where an event grows. A hash stands for its bytes, since a long reply's would be more than its text again.
pub struct GrowingEvent {
    text_end: usize,
    ids_end: usize,
    count: Range<usize>,
    hash: u64,
    usage: Usage,
}

impl GrowingEvent {
    /// Of valid JSON that has these counts, and no finish or error.
    pub fn of(data: &[u8], usage: Usage) -> Option<Self> {
        let text_end = end_of_string(data, data.starts_with(START).then_some(START.len())?)?;
        let ids_start = data[text_end..].starts_with(BEFORE_IDS).then_some(text_end + BEFORE_IDS.len())?;
        let ids_end = end_of_ids(data, count_at(data, ids_start)?.1);
        let facts = Some(&data[ids_end..]).filter(|facts| facts.starts_with(b"]") && facts.len() <= LONGEST_FACTS)?;
        let mut counts = items(facts).filter(|item| item.key == b"completion_tokens");
        let place = counts.next().filter(|_| counts.next().is_none())?.place;
        let count = ids_end + place.start..ids_end + place.end;
        let is_the_count = count_at(data, count.start)? == (usage.output?, count.end);
        is_the_count.then(|| Self::at(data, text_end, ids_end, count, usage))
    }

    fn at(data: &[u8], text_end: usize, ids_end: usize, count: Range<usize>, usage: Usage) -> Self {
        let parts = [&data[..text_end], &data[text_end..ids_end], &data[ids_end..count.start], &data[count.end..]];
        Self { text_end, ids_end, count, hash: hash_of(parts), usage }
    }

    /// Gives what the parser would, and then stands for this event.
    pub fn follow(&mut self, data: &[u8], text: &mut String) -> Option<DecodedEvent<'static>> {
        let (part, text_end) = string_at(data, self.text_end)?;
        let old_ids_end = text_end + (self.ids_end - self.text_end);
        let ids_end = end_of_ids(data, old_ids_end);
        let count_start = ids_end + (self.count.start - self.ids_end);
        let (output, count_end) = count_at(data, count_start)?;
        let old_parts =
            [&data[..self.text_end], &data[text_end..old_ids_end], &data[ids_end..count_start], &data[count_end..]];
        if part.is_empty() || hash_of(old_parts) != self.hash {
            return None;
        }
        let usage = Usage { output: Some(output), ..self.usage };
        *self = Self::at(data, text_end, ids_end, count_start..count_end, usage);
        let mut decoded = DecodedEvent { usage, ..DecodedEvent::default() };
        decoded.add_answer(Some(&part), text);
        Some(decoded)
    }
}

/// The place after any further ids, from the end of one.
fn end_of_ids(data: &[u8], mut at: usize) -> usize {
    loop {
        at = match data.get(at..) {
            Some([b',', b'0', ..]) => at + 2,
            Some([b',', ..]) => match count_at(data, at + 1) {
                Some((_, end)) => end,
                None => return at,
            },
            _ => return at,
        }
    }
}

fn hash_of(parts: [&[u8]; 4]) -> u64 {
    FixedState::default().hash_one(parts)
}
