//! Keeps a closed loop from spinning on a server that fails every request at once.

use crate::record::Nanos;

/// It begins when each slot has failed this often in a row.
const FREE_ROUNDS: usize = 2;
const FIRST_PAUSE: Nanos = Nanos::millis(8);
const MOST_DOUBLINGS: usize = 5;

#[derive(Default)]
pub struct Backoff {
    /// Since the last token.
    failures: usize,
    /// Of those that had tokens, since the last success.
    broken_off: usize,
    /// No new request is due before this.
    pub until: Nanos,
}

impl Backoff {
    pub fn note_failure(&mut self, at: Nanos, had_tokens: bool, slots: usize) {
        self.failures += 1;
        self.broken_off += usize::from(had_tokens);
        if let Some(doublings) = (self.failures.max(self.broken_off) / slots.max(1)).checked_sub(FREE_ROUNDS) {
            self.until = at + FIRST_PAUSE * (1 << doublings.min(MOST_DOUBLINGS));
        }
    }

    /// Another request may be about to succeed.
    pub fn note_token(&mut self) {
        *self = Self { broken_off: self.broken_off, ..Self::default() };
    }

    pub fn note_success(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_begins_after_two_rounds_of_failures_doubles_up_to_a_limit_and_ends_with_a_token() {
        let mut backoff = Backoff::default();
        let mut pause_after = |failures: usize| {
            (0..failures).for_each(|_| backoff.note_failure(Nanos::ZERO, false, 4));
            backoff.until.as_millis()
        };
        assert_eq!([7, 1, 4, 100].map(&mut pause_after), [0.0, 8.0, 16.0, 256.0]);
        backoff.note_token();
        backoff.note_failure(Nanos::ZERO, false, 4);
        assert_eq!(backoff.until, Nanos::ZERO);
    }
}
