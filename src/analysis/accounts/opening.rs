//! Whether the event that opens a reply marks its first token. Engines open a reply when that token is made, and
//! gateways at once.

use super::pace::{Pace, is_a_step};
use crate::record::{Blank, BlankKind, Nanos, Reply};

/// Those that did not come at once. If the server `opens_with_a_token`, none did.
pub fn late(reply: &Reply, sent: Nanos, pace: Option<Pace>, opens_with_a_token: bool) -> Vec<Blank> {
    let first = reply.token_times.first().copied().unwrap_or_default();
    let head = reply.first_byte.unwrap_or(sent);
    let has_waited = |at: Nanos| opens_with_a_token || at - sent >= first - at || is_a_step(at - head, pace);
    all_of(reply).filter(|opening| has_waited(opening.at)).collect()
}

/// From an opening that an engine had time to make a token for, to the first event.
pub fn possible_lead(reply: &Reply, sent: Nanos, pace: Option<Pace>) -> Option<Nanos> {
    let opening = all_of(reply).find(|opening| is_a_step(opening.at - sent, pace))?;
    Some(reply.token_times.first()?.since(opening.at))
}

pub fn all_of(reply: &Reply) -> impl Iterator<Item = Blank> {
    reply.blanks.iter().copied().filter(|blank| blank.kind == BlankKind::Opening)
}
