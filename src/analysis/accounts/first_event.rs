//! How many tokens came at the time of the first, and whether they had been held back until then.

use super::habits::Habits;
use super::opening::{self, possible_lead};
use super::pace::{PACE_SPREAD, Pace, is_about};
use super::text::{self, Shown};
use crate::record::{Grounds, Nanos, Reply, TokenCounts};
use crate::tokenizer::Tokenizer;

/// With this many tokens for each, the events plainly hold several.
const PACKED: f64 = 1.5;
/// Events were released together if they are closer than this, and than this part of the mean gap.
const LONGEST_IN_BURST: Nanos = Nanos::millis(1);
const BURST_PART: i64 = 4;
/// A start with over this many times the tokens of a later arrival, and one more, is no single step.
const MOST_STEPS_AT_ONCE: f64 = 2.0;

/// `tokens` are those from the first token event to the last.
pub fn tokens_in(reply: &Reply, tokens: u32, shown: &Shown, tokenizer: Option<&dyn Tokenizer>) -> u32 {
    let events = reply.token_times.len() as u32;
    if events <= 1 {
        return tokens;
    } else if tokens <= events {
        return 1;
    }
    // A running count has in it what was made unseen before.
    let stated = reply.first_event_usage.filter(|&stated| stated <= shown.most_in_first);
    let by_length = || {
        let with_text = (f64::from(tokens) * f64::from(shown.events) / f64::from(events)).min(f64::from(shown.most));
        let is_packed = with_text >= PACKED * f64::from(shown.events);
        let share = reply.first_event_bytes as f64 / reply.text.len().max(1) as f64;
        if is_packed { (with_text * share).round() as u32 } else { 1 }
    };
    let counted = stated.or_else(|| text::count(text::of_first_event(reply), tokenizer));
    counted.unwrap_or_else(by_length).clamp(1, tokens - events + 1)
}

/// A parser or a guardrail may hold a reply's first tokens, and release them at once.
pub fn allow_for_holding(reply: &Reply, sent: Nanos, in_events: u32, habits: Habits, tokens: &mut TokenCounts) {
    let times = &reply.token_times[..];
    let [first, .., last] = *times else { return };
    let mean_gap = (last - first) / (times.len() as i64 - 1);
    let longest_in_burst = LONGEST_IN_BURST.min(mean_gap / BURST_PART);
    let is_in_burst = |[one, next]: &&[Nanos; 2]| *next - *one < longest_in_burst;
    let burst = times.array_windows().take_while(is_in_burst).count();
    // Events that waited unread were put together by the client, which is another reason's business.
    let has_waited = reply.doubts.first().is_some_and(|doubt| first - doubt.earliest > mean_gap);
    if (burst == 0 && tokens.in_first_event == 1) || has_waited {
        return;
    }
    let an_event = f64::from(in_events - tokens.in_first_event) / (times.len() - 1) as f64;
    let held = tokens.in_first_event.saturating_add((burst as f64 * an_event).round() as u32).min(in_events);
    let later = in_events - held;
    if later == 0 {
        return;
    }
    let a_token = (last - times[burst]) / i64::from(later);
    let pace = Pace::of(&times[burst..], an_event);
    let lead = opening::late(reply, sent, pace, habits.opens_with_a_token)
        .first()
        .map_or(Nanos::ZERO, |opening| first.since(opening.at));
    let by_pace = (lead.over(a_token).round() as u32).saturating_add(1);
    // A stall may follow the first token, and no gateway's own opening takes most of the wait.
    let has_stalled = by_pace > held && (habits.opens_with_a_token || lead + lead <= first - sent);
    if is_about(by_pace, held) || has_stalled {
        tokens.corrected = true;
        tokens.unseen.lead = lead;
        tokens.in_first_event = 1;
        return;
    }

    let arrivals = times[burst..].array_windows().filter(|pair| !is_in_burst(pair)).count();
    // The parts of a character take a step each, and can show only together.
    let first_text = text::of_first_event(reply);
    let characters = first_text.chars().count() as u32;
    let whole = held.saturating_sub(first_text.len() as u32 - characters);
    let is_held = f64::from(whole) > f64::from(later) / arrivals as f64 * MOST_STEPS_AT_ONCE + 1.0;
    if !is_held && tokens.in_first_event <= characters {
        return;
    }
    let sooner = tokens.leeway.first_sooner + (a_token * i64::from(held - 1)).times(PACE_SPREAD);
    let sooner = sooner.max(possible_lead(reply, sent, pace).unwrap_or_default());
    tokens.leeway.first_sooner = sooner.min(first - sent);
    if !is_held {
        return;
    }
    tokens.corrected = true;
    tokens.in_first_event = held;
    // The engine's own stall would have held the opening too.
    let grounds = if lead > a_token { Grounds::Plain } else { Grounds::Fair };
    tokens.leeway.grounds = tokens.leeway.grounds.max(grounds);
}
