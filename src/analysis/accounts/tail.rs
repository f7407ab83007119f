//! When a reply's last token was made.

use super::pace::{LONGEST_PLAIN_STEPS, PACE_SPREAD, Pace, is_a_step, is_about};
use super::placing::Placing;
use crate::record::{BlankKind, Nanos, Reply, Unseen};

/// Tokens at the tail may take this much longer than the others do on average.
const TAIL_SPREAD: f64 = 1.1;
/// Between fewer, every gap may be a stall.
const FEWEST_EVENTS_FOR_A_PACE: u32 = 6;

impl Placing<'_> {
    /// An engine finishes a reply with its last token, so a finish that comes late while tokens are missing marks one.
    pub fn take_tail(&mut self) {
        let withheld = self.count.withheld;
        // A model that stops has made a token to say so, even if the text, counted again, leaves no room for it.
        let has_stopped = self.may_end_unseen() && self.count.output > self.events().saturating_add(withheld);
        let known_pace = self.pace.filter(|_| !has_stopped || self.events() >= FEWEST_EVENTS_FOR_A_PACE);
        let finish = self.reply.blanks.last().copied().filter(|blank| blank.kind == BlankKind::Finish);
        let Some(finish) = finish.filter(|finish| is_a_step(finish.at - self.last(), known_pace)) else { return };
        let tail = finish.at - self.last();
        let is_one_token = has_stopped && self.pace.is_none_or(|pace| pace.is_one_step(tail));
        let most = self.most_left().saturating_sub(withheld).max(is_one_token.into());
        if most == 0 {
            return;
        }
        let tokens = match self.pace {
            Some(pace) => {
                self.doubt_the_tail(tail, most, pace);
                pace.tokens_in(tail).clamp(1, most)
            }
            None => self.tail_without_pace(most),
        };
        let unread = finish.at - finish.earliest;
        self.ends.unseen = Unseen { after: tokens, tail, unread, ..self.ends.unseen };
    }

    /// A gateway that holds the finish back makes the same silence as tokens do.
    fn doubt_the_tail(&mut self, tail: Nanos, most: u32, pace: Pace) {
        let least = self.least_left().saturating_sub(self.count.withheld).max(1);
        let has_time_for = |tokens: u32| tail <= pace.mean_step.times(pace.steps_for(tokens) * TAIL_SPREAD + 1.0);
        let tokens = pace.tokens_in(tail);
        let comes_to_most = is_about(tokens, most) || tokens.abs_diff(most) < pace.full_step();
        let is_needed = has_time_for(least) || (has_time_for(most) && comes_to_most);
        // A stall makes room too, so long gaps speak against the tail only if they have just the room that is missing.
        let plain_room = self.room_between(LONGEST_PLAIN_STEPS);
        let is_overbooked = f64::from(tokens) > f64::from(most.saturating_sub(plain_room)) * PACE_SPREAD;
        let may_lie_between = is_about(self.room_between(f64::INFINITY), most) || (is_overbooked && plain_room <= most);
        // A server that has just sent empty events for such tokens would have gone on doing so.
        let would_show = self.ends.in_leading_blanks > 0 || (self.ends.promoted > 0 && self.ends_with_blank());
        if !is_needed || ((may_lie_between || would_show) && tail.over(pace.step) > LONGEST_PLAIN_STEPS) {
            let surely = least.saturating_sub(self.room_between(f64::INFINITY));
            self.ends.leeway.last_sooner = tail.since(pace.time_for(surely));
        }
    }

    /// Nothing shows how the tokens divide between the time before the only event and the time after it.
    fn tail_without_pace(&mut self, most: u32) -> u32 {
        let leading = self.blanks(super::blanks::is_leading).len() as u32;
        let tokens = most.saturating_sub(leading).max(1);
        if tokens > 1 && self.least_left() > self.count.withheld + 1 {
            self.ends.leeway.first_sooner = self.first() - self.sent;
            self.ends.leeway.fewer_between = tokens - 1;
        }
        tokens
    }
}

/// Whether its finish came long after its last event. With no token missing, that shows a server that holds finishes back.
pub fn finishes_late(reply: &Reply) -> bool {
    let finish = reply.blanks.last().filter(|blank| blank.kind == BlankKind::Finish);
    let (Some(finish), [first, .., last]) = (finish, &reply.token_times[..]) else { return false };
    let mean_step = (*last - *first) / (reply.token_times.len() as i64 - 1);
    finish.earliest - *last > mean_step.times(LONGEST_PLAIN_STEPS)
}
