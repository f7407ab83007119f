//! What happened at the same time: tokens by the second, and requests in flight.

use crate::record::{Nanos, Record};
use std::collections::BTreeMap;

const SECOND: Nanos = Nanos::millis(1_000);

/// A successful request's token events, each with the tokens that it stands for.
pub fn weighted_events(record: &Record) -> impl Iterator<Item = (Nanos, f64)> + '_ {
    let (times, tokens) = (&record.reply.token_times, record.tokens);
    let later = f64::from(tokens.output - tokens.in_first_event) / times.len().saturating_sub(1).max(1) as f64;
    times.iter().enumerate().map(move |(i, at)| (at, if i == 0 { f64::from(tokens.in_first_event) } else { later }))
}

/// The most output tokens in one of the seconds that are counted from the first send.
pub fn most_tokens_in_a_second(successes: &[&Record]) -> Option<f64> {
    let first = successes.iter().filter_map(|record| record.dispatch.sent).min()?;
    let mut seconds = BTreeMap::<i64, f64>::new();
    for (at, tokens) in successes.iter().flat_map(|record| weighted_events(record)) {
        *seconds.entry((at - first).0 / SECOND.0).or_default() += tokens;
    }
    seconds.into_values().map(f64::round).reduce(f64::max)
}

/// Each moment at which the number under way changes, with the new number. Each lasts from one request to another.
pub fn in_flight<'a>(spans: impl Iterator<Item = (&'a Record, &'a Record)>) -> impl Iterator<Item = (Nanos, i64)> {
    let spans = spans.filter_map(|(first, last)| Some([(first.dispatch.sent?, 1), (last.reply.ended, -1)]));
    let mut changes: Vec<(Nanos, i64)> = spans.flatten().collect();
    changes.sort_unstable();
    changes.into_iter().scan(0, |count, (at, change)| {
        *count += change;
        Some((at, *count))
    })
}
