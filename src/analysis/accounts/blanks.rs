//! Turns events that showed no output into token events.

use super::pace::{Pace, is_a_step};
use crate::record::{Blank, BlankKind, Doubt, Nanos, Reply};

pub fn is_leading(blank: &Blank) -> bool {
    blank.kind == BlankKind::Empty && blank.after == 0
}

pub fn is_later(blank: &Blank) -> bool {
    blank.kind == BlankKind::Empty && blank.after > 0
}

/// In a reply with no output, the finish stands for the last token. If it came on the heels of an empty event, that
/// event was the token.
pub fn settle_stand_in(reply: &mut Reply) {
    if !reply.stopped_at_once {
        return;
    }
    let Some(finish) = reply.blanks.pop_if(|blank| blank.kind == BlankKind::Finish) else { return };
    let empty = Vec::from_iter(reply.blanks.iter().filter(|blank| is_leading(blank)).map(|blank| blank.at));
    let is_the_token = |blank: &mut Blank| is_leading(blank) && !is_a_step(finish.at - blank.at, Pace::of(&empty, 1.0));
    let token = reply.blanks.pop_if(is_the_token).unwrap_or(finish);
    reply.token_times = vec![token.at];
    reply.doubts.extend((token.earliest < token.at).then_some(Doubt { event: 0, earliest: token.earliest }));
}

/// Moves the chosen blanks to the token events. Returns how many they were.
pub fn promote(reply: &mut Reply, is_token: impl Fn(&Blank) -> bool) -> u32 {
    let chosen = reply.blanks.iter().filter(|blank| is_token(blank)).count();
    if chosen == 0 {
        return 0;
    }
    let mut times: Vec<Nanos> = Vec::with_capacity(reply.token_times.len() + chosen);
    let mut doubts = Vec::new();
    let mut old_doubts = std::mem::take(&mut reply.doubts).into_iter().peekable();
    let mut old_blanks = std::mem::take(&mut reply.blanks).into_iter().peekable();
    for place in 0..=reply.token_times.len() {
        while let Some(blank) = old_blanks.next_if(|blank| blank.after as usize <= place) {
            if is_token(&blank) {
                doubts.extend(
                    (blank.earliest < blank.at).then_some(Doubt { event: times.len(), earliest: blank.earliest }),
                );
                times.push(blank.at);
            } else {
                reply.blanks.push(Blank { after: times.len() as u32, ..blank });
            }
        }
        let doubt = old_doubts.next_if(|doubt| doubt.event == place);
        doubts.extend(doubt.map(|doubt| Doubt { event: times.len(), ..doubt }));
        times.extend(reply.token_times.get(place));
    }
    reply.token_times = times;
    reply.doubts = doubts;
    chosen as u32
}
