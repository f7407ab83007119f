//! What a run's replies so far have shown of their server. It decides where a stall has blurred one reply's own signs.

use super::opening;
use super::pace::is_a_step;
use crate::record::Reply;

/// Leading blanks are taken for tokens by habit after this many replies that had them so, for each with an idle one.
const MARGIN: u64 = 3;

#[derive(Clone, Copy, Default)]
pub struct Habits {
    /// An opening came together with its reply's first text, which a gateway's own never does.
    pub opens_with_a_token: bool,
    began_with_blank_tokens: u64,
    had_idle_events: u64,
}

impl Habits {
    pub fn note_opening(&mut self, reply: &Reply) {
        let Some(&first) = reply.token_times.first() else { return };
        self.opens_with_a_token |= opening::all_of(reply).any(|opening| !is_a_step(first - opening.earliest, None));
    }

    pub fn note_blanks(&mut self, began_with_tokens: bool, were_idle: bool) {
        self.began_with_blank_tokens += u64::from(began_with_tokens && !were_idle);
        self.had_idle_events += u64::from(were_idle);
    }

    pub fn shows_tokens_as_blanks(self) -> bool {
        self.began_with_blank_tokens >= MARGIN * self.had_idle_events.max(1)
    }
}
