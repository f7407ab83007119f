//! What happened at the same time: tokens by the second, and requests in flight.

use crate::record::{Nanos, Records, Row};
use std::collections::BTreeMap;

const SECOND: Nanos = Nanos::millis(1_000);
/// A server may state any number of tokens.
const MOST_PARTS: u32 = 1024;

/// A successful request's token events, each with the tokens that it stands for. Tokens that were made unseen before
/// or after them are spread over the time that they can have taken.
pub fn weighted_events(record: Row) -> impl Iterator<Item = (Nanos, f64)> {
    let before = record.unseen_before();
    let after = record.unseen_after();
    let first_event = record.first_event().unwrap_or_default();
    let last_event = record.last_event().unwrap_or_default();
    let in_events = f64::from(record.output_tokens().saturating_sub(before + after));
    let first = if record.token_events() == 1 { in_events } else { f64::from(record.in_first_event()) };
    let later = (in_events - first) / record.token_events().saturating_sub(1).max(1) as f64;
    let shown = record.token_times().enumerate().map(move |(place, at)| (at, if place == 0 { first } else { later }));

    let sooner = record.unseen_lead() + record.leeway().unwrap_or_default().first_sooner;
    spread(before, first_event - sooner, sooner).chain(shown).chain(spread(after, last_event, record.unseen_tail()))
}

fn spread(tokens: u32, from: Nanos, time: Nanos) -> impl Iterator<Item = (Nanos, f64)> {
    let parts = tokens.min(MOST_PARTS);
    let at = move |part: u32| from + time.times(f64::from(part) / f64::from(parts));
    (1..=parts).map(move |part| (at(part), f64::from(tokens) / f64::from(parts)))
}

/// What arrived within some time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Served {
    /// Each counts by the share of its token events that did.
    pub requests: f64,
    pub output_tokens: f64,
}

impl Served {
    /// Between each two of these moments, which are in order.
    pub fn within(records: &Records, bounds: &[Nanos]) -> Vec<Self> {
        let mut all = vec![Self::default(); bounds.len().saturating_sub(1)];
        let part_of = |at: Nanos| bounds.partition_point(|&bound| bound < at).wrapping_sub(1);
        for record in records.successes() {
            let share = 1.0 / record.token_events().max(1) as f64;
            for at in record.token_times() {
                all.get_mut(part_of(at)).into_iter().for_each(|part| part.requests += share);
            }
            for (at, tokens) in weighted_events(record) {
                all.get_mut(part_of(at)).into_iter().for_each(|part| part.output_tokens += tokens);
            }
        }
        all
    }
}

/// The most output tokens in one of the seconds that are counted from the first send.
pub fn most_tokens_in_a_second(records: &Records) -> Option<f64> {
    let first = records.successes().filter_map(|record| record.sent()).min()?;
    let mut seconds = BTreeMap::<i64, f64>::new();
    for (at, tokens) in records.successes().flat_map(weighted_events) {
        *seconds.entry((at - first).0 / SECOND.0).or_default() += tokens;
    }
    seconds.into_values().map(f64::round).reduce(f64::max)
}

/// Each moment at which the number under way changes, with the new number.
pub fn under_way(spans: impl Iterator<Item = (Nanos, Nanos)>) -> impl Iterator<Item = (Nanos, i64)> {
    let (mut starts, mut ends): (Vec<Nanos>, Vec<Nanos>) = spans.unzip();
    starts.sort_unstable_by(|one, other| other.cmp(one));
    ends.sort_unstable_by(|one, other| other.cmp(one));
    std::iter::from_fn(move || {
        let at = starts.pop_if(|start| ends.last().is_none_or(|end| *start < *end)).or_else(|| ends.pop())?;
        Some((at, ends.len() as i64 - starts.len() as i64))
    })
}
