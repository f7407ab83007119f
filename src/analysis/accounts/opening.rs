//! Whether the event that opens a reply marks its first token. Engines open a reply when that token is made, and
//! gateways at once.

use super::pace::{Pace, is_a_step};
use crate::record::{Blank, BlankKind, Nanos, Reply};

/// What a run's replies so far have shown of how their server opens them.
#[derive(Clone, Copy, Default)]
pub struct Openings {
    /// One came together with its reply's first text, which a gateway's own never does.
    pub wait_for_a_token: bool,
}

impl Openings {
    pub fn learn_from(&mut self, reply: &Reply) {
        let Some(&first) = reply.token_times.first() else { return };
        self.wait_for_a_token |= all_of(reply).any(|opening| !is_a_step(first - opening.earliest, None));
    }

    /// Those of this reply that did not come at once.
    pub fn late(self, reply: &Reply, sent: Nanos, pace: Option<Pace>) -> Vec<Blank> {
        let first = reply.token_times.first().copied().unwrap_or_default();
        let head = reply.first_byte.unwrap_or(sent);
        let has_waited = |at: Nanos| self.wait_for_a_token || at - sent >= first - at || is_a_step(at - head, pace);
        all_of(reply).filter(|opening| has_waited(opening.at)).collect()
    }
}

/// From an opening that an engine had time to make a token for, to the first event.
pub fn possible_lead(reply: &Reply, sent: Nanos, pace: Option<Pace>) -> Option<Nanos> {
    let opening = all_of(reply).find(|opening| is_a_step(opening.at - sent, pace))?;
    Some(reply.token_times.first()?.since(opening.at))
}

fn all_of(reply: &Reply) -> impl Iterator<Item = Blank> {
    reply.blanks.iter().copied().filter(|blank| blank.kind == BlankKind::Opening)
}
