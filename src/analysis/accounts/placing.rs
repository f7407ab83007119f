//! Finds when the tokens were made that no event showed: in blanks, after the last event, between events, or before
//! the first. Only the two ends move a figure, and `head` and `tail` judge those.

use super::blanks::{self, is_later, is_leading};
use super::count::Count;
use super::habits::Habits;
use super::pace::{LONGEST_PLAIN_STEPS, PACE_SPREAD, Pace, is_a_step};
use super::text::Shown;
use crate::record::{Blank, BlankKind, Leeway, Nanos, Reply, Unseen};

/// A long silence gives its number of tokens to within this part.
const BLUR_PART: u32 = 8;

#[derive(Default)]
pub struct Ends {
    pub unseen: Unseen,
    pub leeway: Leeway,
    /// Of the unseen before, those that lie before the first token's time too.
    pub untimed_before: u32,
    /// An end-of-sequence token is counted, and the finish did not wait for it.
    pub has_untimed_end: bool,
    /// The first token showed no text.
    pub starts_unseen: bool,
    /// The blanks that have become token events.
    pub promoted: u32,
    /// The tokens in those of them that came before the first text.
    pub in_leading_blanks: u32,
}

pub struct Placing<'a> {
    pub reply: &'a mut Reply,
    pub sent: Nanos,
    pub count: &'a Count,
    pub shown: &'a Shown,
    pub habits: Habits,
    pub pace: Option<Pace>,
    pub ends: Ends,
}

pub fn place(reply: &mut Reply, sent: Nanos, count: &Count, shown: &Shown, habits: Habits) -> Ends {
    let is_sure = count.is_confirmed && count.uncounted == 0;
    if is_sure && count.output as usize <= reply.token_times.len() {
        return Ends::default();
    }
    let mut placing = Placing { reply, sent, count, shown, habits, pace: None, ends: Ends::default() };
    placing.measure_pace();
    placing.take_later_blanks();
    if habits.shows_tokens_as_blanks() {
        placing.take_leading_blanks();
        placing.take_tail();
    } else {
        placing.take_tail();
        placing.take_leading_blanks();
    }
    placing.take_opening();
    placing.take_untimed_end();
    placing.leave_the_rest_before();
    if !is_sure {
        placing.doubt_the_uncounted();
    }
    placing.ends
}

impl Ends {
    /// The tokens that lie outside the time from the first token event to the last.
    pub fn outside_events(&self) -> u32 {
        self.unseen.before + self.unseen.after + u32::from(self.has_untimed_end)
    }

    /// Those that lie outside the time from the first token to the last.
    pub fn untimed(&self) -> u32 {
        self.untimed_before + u32::from(self.has_untimed_end)
    }
}

impl Placing<'_> {
    pub fn events(&self) -> u32 {
        self.reply.token_times.len() as u32
    }

    pub fn first(&self) -> Nanos {
        self.reply.token_times.first().copied().unwrap_or_default()
    }

    pub fn last(&self) -> Nanos {
        self.reply.token_times.last().copied().unwrap_or_default()
    }

    pub fn blanks(&self, is_meant: fn(&Blank) -> bool) -> Vec<Blank> {
        self.reply.blanks.iter().copied().filter(is_meant).collect()
    }

    /// The most tokens that a step is seen to make.
    pub fn full_step(&self) -> u32 {
        self.pace.map_or(1, Pace::full_step)
    }

    /// The tokens that are yet without a place, if the events held as few as they can.
    pub fn most_left(&self) -> u32 {
        let in_blanks = self.ends.promoted.saturating_sub(self.shown.partial);
        let in_events = self.events().max(self.shown.least + in_blanks);
        self.count.output.saturating_sub(in_events).saturating_sub(self.ends.outside_events())
    }

    /// The same, if they held as many as they can.
    pub fn least_left(&self) -> u32 {
        let in_text = self.shown.most.max(self.events() - self.ends.promoted);
        let in_events = in_text.saturating_add(self.ends.promoted.saturating_mul(self.full_step()));
        self.count.output.saturating_sub(in_events).saturating_sub(self.ends.outside_events())
    }

    /// How many more blanks can be tokens. The parts of a character are in the text's count already.
    pub fn room_for_blanks(&self) -> u32 {
        let by_events = self.count.output.saturating_sub(self.events()).saturating_sub(self.ends.outside_events());
        by_events.min(self.most_left().saturating_add(self.shown.partial.saturating_sub(self.ends.promoted)))
    }

    /// The tokens that can have been made unseen between the events, in gaps of up to so many steps.
    pub fn room_between(&self, longest_steps: f64) -> u32 {
        let Some(pace) = self.pace else { return 0 };
        // An event of several tokens may have had more than it showed. The first is the prefill's, unless an opening was.
        let later_events = self.events() - self.ends.promoted - 1;
        let in_first = if self.ends.unseen.lead > Nanos::ZERO { pace.full_step() } else { self.shown.in_first };
        let in_full_steps = later_events.saturating_mul(pace.full_step()).saturating_add(in_first);
        let within = in_full_steps.saturating_sub(self.shown.most);
        let missed = pace.missed_steps(&self.reply.token_times, longest_steps);
        missed.saturating_mul(pace.full_step()).saturating_add(within)
    }

    /// By how many tokens the silences at the two ends may have been misjudged.
    pub fn blur(&self) -> u32 {
        let timed = self.ends.unseen.after + self.ends.unseen.before - self.ends.untimed_before;
        let Some(pace) = self.pace.filter(|_| timed > 1) else { return 0 };
        let in_full_steps = (pace.steps_for(timed) * f64::from(pace.full_step())) as u32;
        (timed + BLUR_PART / 2) / BLUR_PART + in_full_steps.saturating_sub(timed) + pace.full_step() - 1
    }

    /// Whether the model ended the reply with a token that has not been given a place.
    pub fn may_end_unseen(&self) -> bool {
        let has_tail = self.ends.unseen.after > 0 || (self.reply.bare_finish && self.ends_with_blank());
        !self.reply.met_its_limit() && !has_tail
    }

    pub fn ends_with_blank(&self) -> bool {
        self.shown.last_at < self.last()
    }

    fn measure_pace(&mut self) {
        let times = &self.reply.token_times[..];
        // The parts of a character take a step each, and show in one event.
        let in_text = self.shown.least.saturating_sub(self.shown.partial);
        let later_events = self.events() - self.ends.promoted - 1;
        let tokens_a_step = f64::from(in_text.saturating_sub(self.shown.in_first)) / f64::from(later_events.max(1));
        // A summary of the reasoning has a pace of its own.
        let answer = self.reply.first_answer.filter(|_| self.count.is_summarised);
        let times = &times[answer.map_or(0, |answer| times.partition_point(|&at| at < answer))..];
        self.pace = Pace::of(times, tokens_a_step.max(1.0));
    }

    pub fn promote(&mut self, is_token: impl Fn(&Blank) -> bool) {
        self.ends.promoted += blanks::promote(self.reply, is_token);
        self.measure_pace();
    }

    /// Blanks only keep the connection alive if they fall between two steps, or are more than the count allows.
    fn take_later_blanks(&mut self) {
        let later = self.blanks(is_later);
        if later.is_empty() {
            return;
        }
        let mut times =
            Vec::from_iter(later.iter().map(|blank| blank.at).chain(self.reply.token_times.iter().copied()));
        times.sort_unstable();
        let pace = Pace::of(&times, 1.0);
        let has_own_step = |blank: &Blank| {
            let place = times.partition_point(|&at| at < blank.at);
            let around = &times[place.saturating_sub(1)..times.len().min(place + 2)];
            around.array_windows().all(|&[one, next]| pace.is_none() || is_a_step(next - one, pace))
        };
        let room = self.room_for_blanks().saturating_sub(self.count.withheld) as usize;
        let in_step = later.iter().filter(|blank| has_own_step(blank)).count();
        // Tokens that an engine sends in bursts have no step of their own, but they come to the count.
        let has_bursts = self.pace.is_none_or(|pace| pace.is_uneven) || self.shown.partial > 0;
        if later.len() <= room && (in_step * 2 > later.len() || (later.len() == room && has_bursts)) {
            // A finish that has a step of its own claims a token too.
            let is_a_rival =
                |blank: &Blank| blank.kind == BlankKind::Finish && is_a_step(blank.at - times[times.len() - 1], pace);
            let are_all_tokens =
                has_bursts || (later.len() == room && !self.reply.blanks.last().is_some_and(is_a_rival));
            self.promote(|blank| is_later(blank) && (are_all_tokens || has_own_step(blank)));
        } else if in_step <= room && in_step * 2 > later.len() {
            self.promote(|blank| is_later(blank) && has_own_step(blank));
        }
    }

    fn take_untimed_end(&mut self) {
        self.ends.has_untimed_end =
            self.may_end_unseen() && self.least_left() > self.count.withheld.saturating_add(self.room_between(1.0));
    }

    /// Where the count is not to be relied on, any blank or silence may have held a token.
    fn doubt_the_uncounted(&mut self) {
        let first = self.first() - self.ends.unseen.lead;
        let last = self.last() + self.ends.unseen.tail;
        let uncounted = self.count.uncounted;
        let leeway = &mut self.ends.leeway;
        if let Some(blank) = self.reply.blanks.iter().find(|blank| is_leading(blank)) {
            leeway.first_sooner = leeway.first_sooner.max(first.since(blank.at));
        }
        // Those that are not in the text may have come before it.
        if uncounted > self.shown.most.saturating_sub(self.count.output) {
            let sooner = self.pace.map_or(Nanos::NEVER, |pace| pace.time_for(uncounted).times(PACE_SPREAD));
            leeway.first_sooner = leeway.first_sooner.max(sooner.min(first - self.sent));
        }
        let tail = self.reply.blanks.last().map_or(Nanos::ZERO, |blank| blank.at.since(last));
        // With a count that may be right, a step or two are the end-of-sequence token's.
        let is_long = self.pace.is_some_and(|pace| tail.over(pace.step) > LONGEST_PLAIN_STEPS);
        if is_long || (uncounted > 0 && is_a_step(tail, self.pace)) {
            leeway.last_later = tail;
        }
        let later = self.reply.blanks.iter().filter(|blank| is_later(blank)).count() as u32;
        leeway.more_between = leeway.more_between.saturating_add(later.max(uncounted));
    }
}
