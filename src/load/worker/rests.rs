//! When a crowded loop sleeps between two looks at its sockets, so that one wake-up serves several tokens.
//!
//! Waking costs a quarter of such a loop's time. The tokens keep their kernel stamps while they wait.

use crate::record::Nanos;

/// The kernel's timer slack makes it up to twice as long.
pub const REST: Nanos = Nanos::micros(50);
/// With fewer, events that come close together may be those of one stream, whose stamps would merge.
const FEWEST_STREAMS: usize = 100;
/// A rest also delays the request that follows a reply, which must not show in a closed loop's throughput.
const SHORTEST_REQUEST: Nanos = Nanos::millis(100);
const PAUSE_AFTER_SHORT_REQUEST: Nanos = Nanos::millis(1_000);

#[derive(Default)]
pub struct Rests {
    last_look: Nanos,
    /// By the last look, a rest would gather at least one more event.
    is_dense: bool,
    paused_until: Nanos,
}

impl Rests {
    pub fn note_look(&mut self, at: Nanos, events: usize) {
        self.is_dense = at - self.last_look < REST * events as i64;
        self.last_look = at;
    }

    pub fn note_request(&mut self, sent: Nanos, ended: Nanos) {
        if ended - sent < SHORTEST_REQUEST {
            self.paused_until = ended + PAUSE_AFTER_SHORT_REQUEST;
        }
    }

    pub fn is_crowded(&self, streams: usize) -> bool {
        self.is_dense && streams >= FEWEST_STREAMS
    }

    pub fn has_time(&self, now: Nanos) -> bool {
        // A turn that took as long has gathered events by itself, and the loop may have no time to spare.
        let was_quick = now - self.last_look < REST;
        was_quick && now >= self.paused_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Nanos = Nanos::millis(5_000);

    /// After a look that found so many events, so long after the one before.
    fn after(mut rests: Rests, apart_us: i64, events: usize) -> Rests {
        rests.note_look(START - Nanos::micros(apart_us), 1);
        rests.note_look(START, events);
        rests
    }

    #[test]
    fn only_many_streams_with_dense_events_and_time_to_spare_are_worth_a_rest() {
        assert!(after(Rests::default(), 20, 1).is_crowded(1_000));
        assert!(after(Rests::default(), 150, 7).is_crowded(1_000));
        assert!(!after(Rests::default(), 150, 2).is_crowded(1_000));
        assert!(!after(Rests::default(), 20, 1).is_crowded(16));
        assert!(after(Rests::default(), 150, 7).has_time(START + Nanos::micros(40)));
        assert!(!after(Rests::default(), 150, 70).has_time(START + Nanos::micros(500)));
    }

    #[test]
    fn a_short_request_puts_off_all_rests() {
        for (took_ms, ended_ms_ago, rests_again) in [(2, 10, false), (2, 1_500, true), (800, 10, true)] {
            let mut rests = Rests::default();
            let ended = START - Nanos::millis(ended_ms_ago);
            rests.note_request(ended - Nanos::millis(took_ms), ended);
            assert_eq!(after(rests, 20, 1).has_time(START), rests_again);
        }
    }
}
