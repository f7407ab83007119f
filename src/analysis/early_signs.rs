//! Doubts that show while a run goes on, from the requests that have ended. The verdict weighs them exactly, afterwards.

use crate::record::{Nanos, Record};

/// A sign counts once so many requests have it, and this share of them.
const FEWEST: u64 = 3;
const LEAST_SHARE: f64 = 0.1;
const LONG_WAIT: Nanos = Nanos::millis(20);
/// A template and chance explain fewer hits.
const STRAY_HITS: u32 = 128;
const EVENTS_IN_A_LUMP: usize = 4;

type Sign = (&'static str, fn(&Record) -> bool);

const SIGNS: [Sign; 6] = [
    ("were sent late by the client", |record| {
        let dispatch = &record.dispatch;
        dispatch.sent.is_some_and(|sent| sent - dispatch.due - dispatch.cap_wait - dispatch.connect_wait > LONG_WAIT)
    }),
    ("were held back by --max-concurrency", |record| record.dispatch.cap_wait > LONG_WAIT),
    ("waited for a connection", |record| record.dispatch.connect_wait > LONG_WAIT),
    ("found more of their prompt in a cache than was planned", |Record { asked, reply, .. }| {
        !asked.input_is_minimum && reply.usage.cached > Some(asked.shared_tokens.saturating_add(STRAY_HITS))
    }),
    ("came in lumps, as through a buffering gateway", |Record { reply, .. }| {
        let events = reply.token_times.len();
        events >= EVENTS_IN_A_LUMP && reply.sent_together as usize * EVENTS_IN_A_LUMP >= events * (EVENTS_IN_A_LUMP - 1)
    }),
    ("had more tokens than were asked for", |record| {
        record.asked.output_tokens > 0 && record.tokens.output > record.asked.output_tokens
    }),
];

#[derive(Default)]
pub struct EarlySigns {
    ended: u64,
    /// By `SIGNS`.
    counts: [u64; SIGNS.len()],
}

impl EarlySigns {
    pub fn add(&mut self, record: &Record) {
        self.ended += 1;
        self.counts.iter_mut().zip(SIGNS).for_each(|(count, (_, shows))| *count += u64::from(shows(record)));
    }

    pub fn in_words(&self) -> impl Iterator<Item = String> {
        let signs = self.counts.into_iter().zip(SIGNS);
        let notable = signs.filter(|&(count, _)| count >= FEWEST && count as f64 >= self.ended as f64 * LEAST_SHARE);
        notable.map(|(count, (words, _))| format!("{count} of {} requests {words}", self.ended))
    }
}
