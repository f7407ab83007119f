//! Sets the accounts of one reply against each other: its events, its text, its usage and the time of its finish.
//!
//! No server is known here by name. The counts say how many tokens were made but not shown, and the reply's own pace
//! says where there was time for them. `docs/metrics.md` has the rules in words.

mod blanks;
mod count;
mod head;
mod pace;
mod placing;
mod tail;
mod text;

use crate::record::{Record, Reply, TokenCounts};
use crate::settings::RequestSettings;
use crate::tokenizer::Tokenizer;
use count::Count;
use text::Shown;

/// With this many tokens for each, the events plainly hold several.
const PACKED: f64 = 1.5;

/// Fills in the record's `tokens`, and turns the blanks that carried a token into token events. Needs the reply's text.
pub fn balance(record: &mut Record, request: &RequestSettings, tokenizer: Option<&dyn Tokenizer>) {
    let is_counted = record.succeeded() && record.asked.output_tokens > 0;
    let Record { asked, dispatch, reply, tokens } = record;
    let planned = (!asked.input_estimated && !asked.input_is_minimum).then_some(asked.input_tokens);
    *tokens = TokenCounts { input: reply.usage.input.or(planned), ..TokenCounts::default() };
    if !is_counted {
        return;
    }
    blanks::settle_stand_in(reply);
    let shown = Shown::of(reply, tokenizer);
    let count = Count::of(reply, &shown, asked.output_tokens, request);
    tokens.output = count.output;
    tokens.output_source = count.source;
    tokens.corrected = count.overrules_usage;
    tokens.repetitive = text::is_repetitive(&reply.text);

    // A whole reply has no times to check, and the mixed stream of several has no pace.
    if !request.disable_stream && !request.fans_out() {
        let ends = placing::place(reply, dispatch.sent.unwrap_or_default(), &count, &shown);
        tokens.unseen = ends.unseen;
        tokens.leeway = ends.leeway;
        tokens.finish_held_back = ends.unseen.after == 0 && tail::finishes_late(reply);
        tokens.corrected |= ends.promoted > 0 || ends.outside_events() > 0;
        let timed = count.output.saturating_sub(ends.untimed()).max(1);
        let in_events = count.output.saturating_sub(ends.outside_events()).max(1);
        tokens.in_first_event =
            if ends.starts_unseen { 1 } else { in_first_event(reply, in_events, &shown, tokenizer) };
        tokens.in_later_events = timed.saturating_sub(tokens.in_first_event);
    } else {
        tokens.in_first_event = in_first_event(reply, count.output, &shown, tokenizer);
        tokens.in_later_events = count.output - tokens.in_first_event;
    }
    reply.reasoned |= count.withheld > 0;
    tokens.leeway.uncounted = count.uncounted;
    tokens.leeway.grounds = tokens.leeway.grounds.max(count.grounds);
}

/// `tokens` are those from the first token event to the last.
fn in_first_event(reply: &Reply, tokens: u32, shown: &Shown, tokenizer: Option<&dyn Tokenizer>) -> u32 {
    let events = reply.token_times.len() as u32;
    if events <= 1 {
        return tokens;
    } else if tokens <= events {
        return 1;
    }
    let its_text = reply.text.get(..reply.first_event_bytes).unwrap_or_default();
    // A running count has in it what was made unseen before.
    let stated = reply.first_event_usage.filter(|&stated| stated as usize <= its_text.len());
    let by_length = || {
        let is_packed = f64::from(tokens.min(shown.most)) >= PACKED * f64::from(events);
        let share = its_text.len() as f64 / reply.text.len().max(1) as f64;
        if is_packed { (f64::from(tokens) * share).round() as u32 } else { 1 }
    };
    let counted = text::count(its_text, tokenizer).or(stated);
    counted.unwrap_or_else(by_length).clamp(1, tokens - events + 1)
}

#[cfg(test)]
mod mixes;
#[cfg(test)]
mod tests;
