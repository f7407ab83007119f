//! How many tokens a reply held: by the server's usage, else by the tokenizer, else by its chunks.

use crate::record::{CountSource, Record, Reply, TokenCounts};
use crate::tokenizer::Tokenizer;

/// Needs the reply's text.
pub fn count_tokens(record: &Record, tokenizer: Option<&dyn Tokenizer>) -> TokenCounts {
    let (asked, reply) = (&record.asked, &record.reply);
    let input = reply.usage.input.or((!asked.input_estimated && !asked.input_is_minimum).then_some(asked.input_tokens));
    if !record.succeeded() || asked.output_tokens == 0 {
        return TokenCounts { input, ..TokenCounts::default() };
    }
    let count = |text: &str| tokenizer?.count(text, false).ok().filter(|&count| count > 0);
    let events = reply.token_times.len() as u32;
    let (output, output_source) = (reply.usage.output.map(|count| (count, CountSource::Usage)))
        .or_else(|| Some((count(&reply.text)?, CountSource::Tokenizer)))
        .unwrap_or((events, CountSource::Chunks));
    if events <= 1 {
        return TokenCounts { input, output, output_source, in_first_event: output, in_later_events: 0 };
    }

    let packs_tokens = f64::from(output) >= 1.5 * f64::from(events);
    // Usage counts the end-of-sequence token, which has no text and comes one step after the last event.
    let stopped = stopped_bare(reply) && output != asked.output_tokens;
    let ends_unseen = output_source == CountSource::Usage && output > events && !packs_tokens && stopped;
    let timed = output - u32::from(ends_unseen);
    let in_first_event = if timed <= events {
        1
    } else {
        let by_length = f64::from(timed) * reply.first_event_bytes as f64 / reply.text.len().max(1) as f64;
        let counted = reply.first_event_usage.or_else(|| count(reply.text.get(..reply.first_event_bytes)?));
        counted.unwrap_or(if packs_tokens { by_length.round() as u32 } else { 1 }).clamp(1, timed - events + 1)
    };
    TokenCounts { input, output, output_source, in_first_event, in_later_events: timed - in_first_event }
}

fn stopped_bare(reply: &Reply) -> bool {
    reply.bare_finish && reply.finish_reason.as_deref() == Some("stop")
}
