//! Sets the accounts of one reply against each other: its events, its text, its usage and the time of its finish.
//!
//! No server is known here by name. The counts say how many tokens were made but not shown, and the reply's own pace
//! says where there was time for them. `docs/accounts.md` has the rules in words.

mod blanks;
mod count;
mod first_event;
mod habits;
mod head;
mod opening;
mod pace;
mod placing;
mod tail;
mod text;

use crate::record::{BlankKind, Nanos, Record, Reply, TokenCounts};
use crate::settings::RequestSettings;
use crate::tokenizer::Tokenizer;
use count::Count;
use habits::Habits;
use text::Shown;

/// Takes the replies of one run, as they end.
pub struct Accounts<'a> {
    request: &'a RequestSettings,
    tokenizer: Option<&'a dyn Tokenizer>,
    habits: Habits,
}

impl<'a> Accounts<'a> {
    pub fn new(request: &'a RequestSettings, tokenizer: Option<&'a dyn Tokenizer>) -> Self {
        Self { request, tokenizer, habits: Habits::default() }
    }

    /// Fills in the record's `tokens`, and turns the blanks that carried a token into token events. Needs the reply's
    /// text.
    pub fn balance(&mut self, record: &mut Record) {
        let is_counted = record.succeeded() && record.asked.output_tokens > 0;
        let Record { asked, dispatch, reply, tokens } = record;
        let planned = (!asked.input_estimated && !asked.input_is_minimum).then_some(asked.input_tokens);
        *tokens = TokenCounts { input: reply.usage.input.or(planned), ..TokenCounts::default() };
        if !is_counted {
            return;
        }
        self.habits.note_opening(reply);
        blanks::settle_stand_in(reply);
        // Reading the text again would cost a tenth of the client's CPU, and cannot outweigh three accounts that agree.
        let limit = asked.output_tokens;
        let is_plain = reply.usage.output == Some(limit) && reply.token_times.len() == limit as usize;
        let shown = match is_plain {
            true if !reply.packs_words => Shown::plain(reply),
            _ => Shown::of(reply, self.tokenizer.filter(|_| !is_plain)),
        };
        let count = Count::of(reply, &shown, limit, self.request);
        tokens.output = count.output;
        tokens.output_source = count.source;
        tokens.recounted = shown.counted.is_some();
        tokens.corrected = count.overrules_usage;
        tokens.repetitive = text::is_repetitive(&reply.text);

        // A whole reply has no times to check, and the mixed stream of several has no pace.
        if self.request.disable_stream || self.request.fans_out() {
            tokens.in_first_event = first_event::tokens_in(reply, count.output, &shown, self.tokenizer);
            tokens.in_later_events = count.output - tokens.in_first_event;
        } else {
            self.time(reply, dispatch.sent.unwrap_or_default(), &count, &shown, tokens);
        }
        reply.reasoned |= count.withheld > 0 && reply.usage.reasoning.is_some();
        tokens.leeway.uncounted = count.uncounted;
        tokens.leeway.grounds = tokens.leeway.grounds.max(count.grounds);
    }

    /// Finds when the first and last token were made, and how many lie between them.
    fn time(&mut self, reply: &mut Reply, sent: Nanos, count: &Count, shown: &Shown, tokens: &mut TokenCounts) {
        let ends = placing::place(reply, sent, count, shown, self.habits);
        tokens.unseen = ends.unseen;
        tokens.leeway = ends.leeway;
        tokens.finish_held_back = ends.unseen.after == 0 && tail::finishes_late(reply);
        tokens.had_idle_events = reply.blanks.iter().any(|blank| blank.kind == BlankKind::Empty);
        let began_with_tokens = ends.in_leading_blanks > 0 && ends.leeway.first_later == Nanos::ZERO;
        self.habits.note_blanks(began_with_tokens, tokens.had_idle_events);
        tokens.corrected |= ends.promoted > 0 || ends.outside_events() > 0;
        let in_events = count.output.saturating_sub(ends.outside_events()).max(1);
        tokens.in_first_event =
            if ends.starts_unseen { 1 } else { first_event::tokens_in(reply, in_events, shown, self.tokenizer) };
        if ends.unseen.lead == Nanos::ZERO {
            first_event::allow_for_holding(reply, sent, in_events, self.habits, tokens);
        }
        tokens.in_later_events = count.output.saturating_sub(ends.untimed()).saturating_sub(tokens.in_first_event);
    }
}

#[cfg(test)]
mod mixes;
#[cfg(test)]
mod tests;
