//! When a reply's first token was made.

use super::blanks::{is_later, is_leading};
use super::opening::{self, possible_lead};
use super::pace::{LONGEST_PLAIN_STEPS, PACE_SPREAD, Pace, is_a_step, is_about};
use super::placing::Placing;
use crate::record::{Blank, Grounds, Nanos};

/// Up to this many tokens with no place, and this part of the reply, may be the doing of an uneven pace.
const STRAY_TOKENS: u32 = 2;
const STRAY_PART: u32 = 10;
/// More empty events than this at the very pace of the tokens are no slices of a prefill.
const LONGEST_PREFILL_RUN: u32 = 8;

impl Placing<'_> {
    /// Empty events before the first text are tokens if they keep the pace, or the count has no other place for just so
    /// many. Others come during the prefill.
    pub fn take_leading_blanks(&mut self) {
        let opened = opening::all_of(self.reply).next().map_or(Nanos::ZERO, |opening| opening.at);
        let mut leading = self.blanks(is_leading);
        leading.retain(|blank| blank.at >= opened);
        let all = leading.len() as u32;
        let times = Vec::from_iter(leading.iter().map(|blank| blank.at).chain([self.first()]));
        let pace = self.pace.or_else(|| Pace::of(&times, 1.0));
        let keeps_pace = |[one, next]: &[Nanos; 2]| pace.is_none_or(|pace| pace.is_kept_by(*next - *one));
        let in_step = Vec::from_iter(times.array_windows().map(keeps_pace));

        let room = self.room_for_blanks();
        let run = run_in_step(&in_step, room);
        let is_habit = all <= room && self.habits.shows_tokens_as_blanks();
        let taken = if is_habit || (all <= room && self.comes_to_the_count(&in_step)) { all } else { run };
        let whole_run = run_in_step(&in_step, all);
        if taken < whole_run && taken + self.ends.promoted + self.ends.unseen.after > 0 {
            // What came later may have taken the tokens that these were.
            self.doubt_both_ends(times[(all - taken) as usize] - times[(all - whole_run) as usize]);
        }
        let Some(from) = leading.get((all - taken) as usize).map(|blank| blank.at) else { return };

        let end = u32::from(self.may_end_unseen());
        let elsewhere = self.room_between(f64::INFINITY).saturating_add(end + self.blur());
        let needed = (self.least_left().saturating_add(self.shown.partial.min(room))).saturating_sub(elsewhere);
        let in_blanks = all.saturating_mul(self.full_step()).saturating_add(self.room_between(1.0)).saturating_add(end);
        let in_missed_steps = self.room_between(LONGEST_PLAIN_STEPS) - self.room_between(1.0);
        let in_later_blanks = self.ends.promoted.saturating_mul(self.full_step() - 1);
        let is_all_blanks = self.most_left() <= in_blanks.saturating_add(in_later_blanks) && in_missed_steps < all;
        // Slices of a prefill divide the wait evenly, so the first comes no later than the others follow.
        let has_no_prefill = pace.is_some_and(|pace| pace.is_one_step(from - self.sent));
        let are_like_later_ones = self.ends.promoted > 0 && self.blanks(is_later).is_empty();
        let are_tokens = (is_all_blanks || are_like_later_ones) && !has_no_prefill;
        let is_sure = run == all && (are_tokens || all > LONGEST_PREFILL_RUN);
        if !is_sure {
            let surely = needed.div_ceil(self.full_step()).min(taken);
            self.ends.leeway.first_later = times[(all - surely) as usize] - from;
        }
        let in_full_steps = (taken - 1).saturating_mul(self.full_step()).saturating_add(1);
        let overbooked = in_full_steps.saturating_sub(self.most_left().max(room));
        if overbooked * 2 > self.ends.unseen.after && self.ends.unseen.after > self.full_step() {
            self.ends.leeway.last_sooner = self.ends.unseen.tail;
        }
        self.promote(|blank| is_leading(blank) && blank.at >= from);
        self.ends.in_leading_blanks = in_full_steps;
        self.ends.starts_unseen = true;
    }

    /// Whether the leading blanks are just the tokens that are missing, with a stall among them at most.
    fn comes_to_the_count(&self, in_step: &[bool]) -> bool {
        let all = in_step.len() as u32;
        let end = u32::from(self.may_end_unseen());
        let spare = self.most_left().saturating_sub(all);
        let stalls = in_step.iter().filter(|keeps_pace| !**keeps_pace).count() as u32;
        let has_heartbeats = !self.blanks(is_later).is_empty();
        let shows_each_token = self.ends.promoted > 0 || stalls < all;
        let has_no_other_place = self.room_between(LONGEST_PLAIN_STEPS).saturating_add(end) < all;
        let is_exact = spare <= end && self.blur() == 0 && !has_heartbeats;
        is_exact && stalls <= 1 + all / 4 && (shows_each_token || has_no_other_place)
    }

    /// An opening that was long in coming marks the first token, if enough are missing to fill the time until the first
    /// event.
    pub fn take_opening(&mut self) {
        let openings = self.late_openings();
        let Some(opening) = openings.iter().find(|opening| is_a_step(self.first() - opening.at, self.pace)) else {
            return;
        };
        let lead = self.first() - opening.at;
        let most = self.most_left();
        // The prefill makes one token, and a stall often follows it.
        let by_pace = self.pace.map_or(most, |pace| pace.tokens_in(lead - pace.step).saturating_add(1));
        let fits = by_pace <= most.saturating_add(self.blur() + self.full_step() - 1 + by_pace / STRAY_PART);
        let is_needed = self.least_left() > self.room_between(LONGEST_PLAIN_STEPS) + u32::from(self.may_end_unseen());
        if most > 0 && (fits || is_needed) {
            let unseen = &mut self.ends.unseen;
            unseen.before = by_pace.min(most);
            unseen.lead = lead;
            unseen.unread = unseen.unread.max(opening.at - opening.earliest);
            self.ends.starts_unseen = true;
            if !fits {
                self.ends.leeway.first_later = self.pace.map_or(lead, |pace| lead.since(pace.time_for(most)));
            }
            // The two ends claim the same tokens.
            if let Some(pace) = self.pace.filter(|_| by_pace > most && self.ends.unseen.after > 1) {
                let sooner = pace.time_for(by_pace - most).min(self.ends.unseen.tail);
                self.ends.leeway.last_sooner = self.ends.leeway.last_sooner.max(sooner);
            }
        } else if self.ends.unseen.after > 1 {
            self.doubt_both_ends(lead);
        }
    }

    fn late_openings(&self) -> Vec<Blank> {
        opening::late(self.reply, self.sent, self.pace, self.habits.opens_with_a_token)
    }

    fn doubt_both_ends(&mut self, lead: Nanos) {
        self.ends.leeway.first_sooner = lead;
        self.ends.leeway.last_sooner = self.ends.leeway.last_sooner.max(lead.min(self.ends.unseen.tail));
    }

    /// What has found no time after the first token was made before it, at a moment that nothing shows.
    pub fn leave_the_rest_before(&mut self) {
        let timed = self.ends.unseen.before;
        let stated = self.count.withheld.saturating_sub(if timed > 0 { timed + self.blur() } else { 0 });
        let stated = stated.saturating_sub(self.ends.in_leading_blanks).min(self.most_left());
        let beyond = |room: u32| self.least_left().saturating_sub(room.saturating_add(stated + self.blur()));
        let room = self.room_between(f64::INFINITY);
        let is_lump = self.pace.is_none() && self.events() > 1;
        match self.pace {
            Some(pace) if self.count.is_summarised => self.leave_stated(self.beyond_the_summary(pace)),
            _ if is_lump => self.leave_stated(stated),
            _ if beyond(room) > 0 => self.leave_unstated(self.least_left() - room, true),
            _ => {
                // A long gap may have been a stall, unless it has just the room that is missing.
                let plain_room = self.room_between(LONGEST_PLAIN_STEPS);
                let plain_room = plain_room.saturating_add(plain_room.div_ceil(STRAY_PART));
                let in_long_gaps = self.least_left().saturating_sub(plain_room).saturating_sub(stated);
                let is_vouched_for = !self.late_openings().is_empty()
                    || (room > plain_room && is_about(room, self.most_left() - stated));
                if in_long_gaps > 0 && !is_vouched_for {
                    self.leave_unstated(in_long_gaps, false);
                }
                self.leave_stated(stated);
            }
        }
    }

    fn leave_stated(&mut self, tokens: u32) {
        if tokens > 0 {
            self.doubt_the_head(tokens);
            self.ends.leeway.grounds = Grounds::Plain;
            self.ends.unseen.before += tokens;
            self.ends.untimed_before += tokens;
        }
    }

    /// Unless they `have_no_room` after the first token, the figures take them to have come after it.
    fn leave_unstated(&mut self, tokens: u32, have_no_room: bool) {
        let most = self.most_left().max(tokens);
        self.doubt_the_head(most);
        let moved = if have_no_room { tokens } else { 0 };
        self.ends.leeway.more_between = moved;
        self.ends.leeway.fewer_between = most - moved;
        self.ends.leeway.grounds = match moved {
            0 => Grounds::Faint,
            _ if moved <= STRAY_TOKENS + self.count.output / STRAY_PART => Grounds::Fair,
            _ => Grounds::Plain,
        };
        self.ends.unseen.before += moved;
        self.ends.untimed_before += moved;
    }

    fn doubt_the_head(&mut self, tokens: u32) {
        let waited = self.first() - self.ends.unseen.lead - self.sent;
        // Even one token takes a whole step.
        let sooner = self.pace.map_or(waited, |pace| pace.time_for(tokens).max(pace.step).times(PACE_SPREAD));
        // A stall may have followed them.
        let lead = possible_lead(self.reply, self.sent, self.pace).unwrap_or_default();
        self.ends.leeway.first_sooner = self.ends.leeway.first_sooner.max(sooner.max(lead).min(waited));
    }

    /// The reasoning that was over before its summary began, by the pace of the answer.
    fn beyond_the_summary(&self, pace: Pace) -> u32 {
        let answer = self.reply.first_answer.unwrap_or(self.last());
        let reasoning = self.reply.usage.reasoning.unwrap_or(0);
        let answer_tokens = self.count.output.saturating_sub(reasoning).saturating_sub(self.ends.unseen.after + 1);
        let a_token = ((self.last() - answer) / i64::from(answer_tokens.max(1))).max(Nanos(1));
        let meanwhile = (answer - self.first() + self.ends.unseen.lead).over(a_token).round() as u32;
        let tokens = reasoning.saturating_sub(meanwhile).min(self.most_left());
        if is_a_step(pace.time_for(tokens), self.pace) { tokens } else { 0 }
    }
}

/// How many of the last blanks, up to `most`, follow each other at the pace of the tokens, but for a stall now and then.
fn run_in_step(in_step: &[bool], most: u32) -> u32 {
    let mut stalls = 0;
    let mut longest = 0;
    for (length, &keeps_pace) in (1..=most).zip(in_step.iter().rev()) {
        stalls += u32::from(!keeps_pace);
        if keeps_pace && stalls * 4 <= length {
            longest = length;
        }
    }
    longest
}
