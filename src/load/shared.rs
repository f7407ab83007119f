//! What the event loops and the caller have in common.

use super::feed::Feed;
use crate::net::Route;
use crate::record::Nanos;
use crate::settings::LoadSettings;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// What the threads of one run have in common.
pub struct Shared<'a> {
    pub(super) settings: &'a LoadSettings,
    /// Between two sessions of one user.
    pub(super) think_time: Nanos,
    pub(super) routes: &'a [Route],
    pub(super) feed: Feed,
    /// The loops that are still opening their first connections.
    pub(super) preparing: AtomicUsize,
    /// What the gate gave.
    pub(super) earliest_start: OnceLock<Nanos>,
    /// Set by the last of those loops.
    pub(super) start: OnceLock<Nanos>,
    pub(super) stop: AtomicBool,
    /// Some session or user was still thinking at the end of `--duration`.
    pub(super) ended_in_thought: AtomicBool,
    pub(super) sent: AtomicU64,
    pub(super) returned: AtomicU64,
    pub(super) token_events: AtomicU64,
    pub(super) answered: AtomicU64,
    pub(super) answer_micros: AtomicU64,
    /// Of those that have returned, the ones that had been answered.
    pub(super) returned_answered: AtomicU64,
}

impl Shared<'_> {
    pub(super) fn activity(&self, now: Nanos) -> Activity {
        let sent = self.sent.load(Relaxed);
        let answered = self.answered.load(Relaxed);
        Activity {
            elapsed: self.start.get().map_or(Nanos::ZERO, |&start| now.since(start)),
            sent,
            in_flight: sent.saturating_sub(self.returned.load(Relaxed)),
            token_events: self.token_events.load(Relaxed),
            answered,
            answer_micros: self.answer_micros.load(Relaxed),
            decoding: answered.saturating_sub(self.returned_answered.load(Relaxed)),
            is_over: false,
        }
    }
}

/// What the event loops have done so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    pub elapsed: Nanos,
    pub sent: u64,
    pub in_flight: u64,
    pub token_events: u64,
    /// Requests that have had a first token, and the sum of their times from being due to that.
    pub answered: u64,
    pub answer_micros: u64,
    /// Those of them that are still in flight.
    pub decoding: u64,
    /// They have sent all that they will, and all of it has ended.
    pub is_over: bool,
}

impl Activity {
    /// In flight, with no token yet.
    pub fn unanswered(&self) -> u64 {
        self.in_flight.saturating_sub(self.decoding)
    }
}

/// Keeps an error or a panic in one thread from leaving the others running.
pub struct StopOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
