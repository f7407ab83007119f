//! Sets the accounts of one reply against each other: its events, its text, its usage and the time of its finish.
//!
//! No server is known here by name. The counts say how many tokens were made but not shown, and the reply's own pace
//! says where there was time for them. `docs/accounts.md` has the rules in words.

mod blanks;
mod count;
mod first_event;
mod head;
mod pace;
mod placing;
mod tail;
mod text;

use crate::record::{Nanos, Record, TokenCounts};
use crate::settings::RequestSettings;
use crate::tokenizer::Tokenizer;
use count::Count;
use text::Shown;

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
    // Counting the text again would cost a tenth of the client's CPU, and cannot outweigh three accounts that agree.
    let limit = asked.output_tokens;
    let is_plain = reply.usage.output == Some(limit) && reply.token_times.len() == limit as usize;
    let shown = Shown::of(reply, tokenizer.filter(|_| !is_plain));
    let count = Count::of(reply, &shown, asked.output_tokens, request);
    tokens.output = count.output;
    tokens.output_source = count.source;
    tokens.recounted = shown.counted.is_some();
    tokens.corrected = count.overrules_usage;
    tokens.repetitive = text::is_repetitive(&reply.text);

    // A whole reply has no times to check, and the mixed stream of several has no pace.
    if !request.disable_stream && !request.fans_out() {
        let sent = dispatch.sent.unwrap_or_default();
        let ends = placing::place(reply, sent, &count, &shown);
        tokens.unseen = ends.unseen;
        tokens.leeway = ends.leeway;
        tokens.finish_held_back = ends.unseen.after == 0 && tail::finishes_late(reply);
        tokens.corrected |= ends.promoted > 0 || ends.outside_events() > 0;
        let in_events = count.output.saturating_sub(ends.outside_events()).max(1);
        tokens.in_first_event =
            if ends.starts_unseen { 1 } else { first_event::tokens_in(reply, in_events, &shown, tokenizer) };
        if ends.unseen.lead == Nanos::ZERO {
            first_event::allow_for_holding(reply, sent, in_events, tokens);
        }
        tokens.in_later_events = count.output.saturating_sub(ends.untimed()).saturating_sub(tokens.in_first_event);
    } else {
        tokens.in_first_event = first_event::tokens_in(reply, count.output, &shown, tokenizer);
        tokens.in_later_events = count.output - tokens.in_first_event;
    }
    reply.reasoned |= count.withheld > 0 && reply.usage.reasoning.is_some();
    tokens.leeway.uncounted = count.uncounted;
    tokens.leeway.grounds = tokens.leeway.grounds.max(count.grounds);
}

#[cfg(test)]
mod mixes;
#[cfg(test)]
mod tests;
