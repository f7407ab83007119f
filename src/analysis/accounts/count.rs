//! How many tokens a reply had: by its usage, unless its events and its text agree against that.

use super::text::Shown;
use crate::record::{BlankKind, CountSource, Grounds, Reply};
use crate::settings::RequestSettings;

/// Text that is tokenized again may give this much more than was made, and `RECOUNT_SLACK` on top.
const RECOUNT_GROWTH: f64 = 1.25;
const RECOUNT_SLACK: u32 = 2;
/// With so many tokens in its text for each event, no gateway has cut a reply's tokens into pieces.
const WHOLE_TOKENS: f64 = 0.9;

#[derive(Default)]
pub struct Count {
    pub output: u32,
    pub source: CountSource,
    /// Some account other than the shown output stands behind it.
    pub is_confirmed: bool,
    pub overrules_usage: bool,
    /// Of the output, what usage shows to have been made before the first text: reasoning, or by a running count.
    pub withheld: u32,
    /// The events showed only a summary of the reasoning.
    pub is_summarised: bool,
    /// Tokens that may have been made beyond the output.
    pub uncounted: u32,
    pub grounds: Grounds,
}

impl Count {
    pub fn of(reply: &Reply, shown: &Shown, asked: u32, request: &RequestSettings) -> Self {
        match reply.usage.output {
            Some(output) if request.fans_out() => Self { output, source: CountSource::Usage, ..Self::default() },
            Some(stated) => {
                let mut count = Self::by_usage(reply, shown, stated, asked);
                // Where lengths are fixed, the verdict on them says this.
                if reply.met_its_limit() && !request.ignores_eos() && count.source == CountSource::Usage {
                    count.uncounted = count.uncounted.max(asked.saturating_sub(count.output));
                }
                count
            }
            None => Self::without_usage(reply, shown, asked),
        }
    }

    fn by_usage(reply: &Reply, shown: &Shown, stated: u32, asked: u32) -> Self {
        let usage = reply.usage;
        let events = reply.token_times.len() as u32;
        let reasoning = usage.reasoning.unwrap_or(0);
        let in_total = usage.total.zip(usage.input).map(|(total, input)| total.saturating_sub(input));
        let surplus = in_total.unwrap_or(0).saturating_sub(stated);
        let is_beside = reasoning > 0 && (surplus == reasoning || reasoning > stated);
        let output = if is_beside { stated.saturating_add(reasoning) } else { stated };

        let are_whole_tokens = f64::from(shown.in_text) >= f64::from(events) * WHOLE_TOKENS;
        if events > output && shown.in_text > output && are_whole_tokens && !reply.calls_tools {
            return Self { overrules_usage: true, ..Self::without_usage(reply, shown, asked) };
        }
        let over_usage = beyond(shown, output, reply);
        let uncounted = if is_beside { over_usage } else { over_usage.max(surplus) };
        // Some servers state the reasoning that they do stream, and some stream it as the answer.
        let is_unshown = reasoning > 0 && shown.least <= output - reasoning / 2;
        let running = reply.first_event_usage.filter(|&running| running < stated).unwrap_or(0);
        let by_running_count = running.saturating_sub(shown.most_in_first);
        let withheld = if is_unshown && !reply.reasoned { reasoning } else { by_running_count };
        Self {
            output,
            source: CountSource::Usage,
            is_confirmed: true,
            overrules_usage: is_beside,
            withheld: withheld.min(output.saturating_sub(events)),
            is_summarised: is_unshown && reply.reasoned && shown.most < output,
            uncounted,
            grounds: if uncounted > RECOUNT_SLACK { Grounds::Plain } else { Grounds::Faint },
        }
    }

    /// The limit is never assumed. It only confirms a count of events that comes to just as many.
    fn without_usage(reply: &Reply, shown: &Shown, asked: u32) -> Self {
        let events = reply.token_times.len() as u32;
        let empty = reply.blanks.iter().filter(|blank| blank.kind == BlankKind::Empty);
        let later = empty.clone().filter(|blank| blank.after > 0).count() as u32;
        let with_blanks = [0, later, empty.count() as u32].map(|blanks| events + blanks);
        let comes_to_limit = |events: &u32| *events == asked || (reply.bare_finish && events + 1 == asked);
        let by_shown = Self::by_shown(reply, shown);
        if !reply.met_its_limit() {
            by_shown
        } else if with_blanks.iter().any(comes_to_limit) && by_shown.uncounted == 0 && beyond(shown, asked, reply) == 0
        {
            let source = if by_shown.output == asked { by_shown.source } else { CountSource::Chunks };
            Self { output: asked, source, is_confirmed: true, ..Self::default() }
        } else if asked > shown.most {
            Self { uncounted: asked.saturating_sub(by_shown.output), ..by_shown }
        } else {
            Self { is_confirmed: by_shown.output == asked, ..by_shown }
        }
    }

    fn by_shown(reply: &Reply, shown: &Shown) -> Self {
        let events = reply.token_times.len() as u32;
        match shown.counted {
            Some(output) => Self { output, source: CountSource::Tokenizer, ..Self::default() },
            None if shown.in_text > events && reply.packs_words => {
                let grounds = if beyond(shown, events, reply) > 0 { Grounds::Plain } else { Grounds::Fair };
                Self { output: events, uncounted: shown.most - events, grounds, ..Self::default() }
            }
            None => Self { output: events, ..Self::default() },
        }
    }
}

/// How many more tokens than `count` the text has, if counting it again cannot explain that.
fn beyond(shown: &Shown, count: u32, reply: &Reply) -> u32 {
    // A stray byte is shown as a replacement character, which takes several tokens.
    let stray_bytes = || reply.text.matches(char::REPLACEMENT_CHARACTER).count() as f64;
    let most = f64::from(count) * RECOUNT_GROWTH + f64::from(RECOUNT_SLACK);
    let in_text = f64::from(shown.in_text);
    let is_beyond = in_text > most && in_text > most + 2.0 * stray_bytes() && !reply.calls_tools;
    if is_beyond { shown.most - count } else { 0 }
}
