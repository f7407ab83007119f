//! The console's words on what the figures were checked against.

use super::table::ConsoleTable;
use crate::analysis::{Audit, Witness};
use crate::results::AnalysedRun;

/// Fewer repetitive replies than this share are a model's occasional slip.
const REPETITIVE_SHARE: f64 = 0.1;
/// With this many tokens for each event, the length of the text bounds their number only loosely.
const PACKED: f64 = 1.5;

pub fn section(table: &mut ConsoleTable, audit: &Audit) {
    let pairs = [
        ("first token", audit.mean_ttft_ms),
        ("each later token", audit.mean_tpot_ms),
        ("last token", audit.mean_e2el_ms),
    ];
    if pairs.iter().any(|(_, pair)| pair.is_some()) {
        table.section("Means by tokpace / by the Server");
    }
    for (what, pair) in pairs.into_iter().filter_map(|(what, pair)| Some((what, pair?))) {
        table.row(&format!("Time to {what} (ms)"), format!("{:.2}/{:.2}", pair.tokpace, pair.server));
    }
}

pub fn remarks(AnalysedRun { summary, setup, settings, .. }: &AnalysedRun) -> Vec<String> {
    if settings.is_in_process() || summary.completed == 0 {
        return Vec::new();
    }
    let audit = &summary.audit;
    let all = summary.completed;
    let mut remarks = Vec::new();
    if summary.repetitive as f64 >= all as f64 * REPETITIVE_SHARE {
        remarks.push(format!(
            "{} of {all} replies repeat one token over and over. A draft guesses that easily, so it flatters speculative decoding.",
            summary.repetitive
        ));
    }
    if summary.cache.is_disaggregated {
        remarks.push(
            "The server calls new prompts cached, as a decoder does whose prefill is disaggregated. Those are not counted as hits."
                .into(),
        );
    }
    if setup.server.members_left_out.iter().any(|member| member == "ignore_eos") {
        remarks.push("The server refuses ignore_eos, so the model chose the replies' lengths. Compare only runs with like totals.".into());
    }
    if audit.corrected_replies > 0 {
        remarks.push(format!(
            "{} of {all} replies had tokens that were held back or showed no text, or a wrong count; the figures allow for that.",
            audit.corrected_replies
        ));
    }
    let is_packed =
        summary.tokens_per_chunk().is_some_and(|tokens| tokens >= PACKED) && !settings.request.disable_stream;
    if is_packed && audit.checked_against.contains(&Witness::TextLength) && audit.mean_decoding_ms().is_none() {
        remarks.push(
            "Events held several tokens, and only --tokenizer could show that all that were counted are in them."
                .into(),
        );
    }
    let witnesses = Vec::from_iter(audit.checked_against.iter().map(|witness| in_words(*witness)));
    let has_a_count = audit.checked_against.iter().any(|&witness| witness != Witness::ModelNames);
    remarks.push(match has_a_count {
        true => format!("Checked against: {}.", witnesses.join(", ")),
        false => "Nothing to check against: there was no usage, tokenizer or server's count, so the figures rest on the events alone.".into(),
    });
    remarks
}

fn in_words(witness: Witness) -> &'static str {
    match witness {
        Witness::Usage => "the replies' usage",
        Witness::Tokenizer => "their text by the tokenizer",
        Witness::TextLength => "the length of their text",
        Witness::FinishTimes => "when they finished",
        Witness::ModelNames => "the model that they name",
        Witness::ServerCounters => "the server's token counts",
        Witness::ServerLatencies => "its own latencies",
    }
}
