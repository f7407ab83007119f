//! A plan's prompts as a cache would see them, for a server that is only simulated.

use super::plan::Plan;
use super::sessions::Span;
use super::step::{Entry, Origin, Step};
use super::synthetic::Recipe;
use crate::record::PromptPiece;

/// What a file's prompts share is overstated by up to a quarter.
const LIKELY_SHARED: f64 = 0.9;

impl Plan {
    pub fn pieces(&self, entry: &Entry, turn: usize) -> Vec<PromptPiece> {
        let step = &entry.steps[turn];
        let reply_of =
            |turn: usize| PromptPiece::reply(entry.steps[turn].asked.index, entry.steps[turn].asked.output_tokens);
        let mut pieces = Vec::new();
        if let (Origin::Played { end, members }, Some(corpus)) = (&step.origin, self.source.corpus()) {
            // Tools and what the template adds come first, and are the same throughout a session.
            let beside_messages = step.longest_input.saturating_sub(step.asked.input_tokens);
            let session = step.asked.arrival();
            pieces.extend(members.as_ref().map(|_| PromptPiece::named(("members", session), beside_messages)));
            // A marker follows the system prompt, and makes all after it this play's own.
            let marked = entry.marker.as_ref().map(|_| session);
            pieces.extend(corpus.forest.spans(*end).into_iter().map(|span| match span {
                Span::System { piece, tokens } => PromptPiece::named((entry.pass, piece), tokens),
                Span::Said { piece, tokens } => PromptPiece::named((entry.pass, piece, marked), tokens),
                Span::ReplyOf { turn } => reply_of(turn),
            }));
        } else {
            let history = Vec::from_iter(std::iter::successors(Some(turn), |&later| entry.steps[later].continues));
            for &earlier in history.iter().rev() {
                let step = &entry.steps[earlier];
                let before = step.continues.map_or(0, |turn| entry.steps[turn].asked.input_tokens);
                add_message(&mut pieces, step, step.asked.input_tokens.saturating_sub(before) + self.template_tokens);
                pieces.extend((earlier != turn).then(|| reply_of(earlier)));
            }
        }
        pieces
    }
}

/// What a step itself says: the blocks that it shares, and then its own words.
fn add_message(pieces: &mut Vec<PromptPiece>, step: &Step, tokens: u32) {
    let shared = match &step.origin {
        Origin::Made(Recipe::Single(text, _)) => {
            text.blocks().iter().map(|&(block, tokens)| PromptPiece::named(block, tokens)).collect()
        }
        Origin::Stored(_) if step.continues.is_none() && !step.asked.repeats_prompt && step.asked.shared_tokens > 0 => {
            vec![PromptPiece::named(
                ("stored", step.shared_start),
                (f64::from(step.asked.shared_tokens.min(tokens)) * LIKELY_SHARED) as u32,
            )]
        }
        _ => Vec::new(),
    };
    let own = tokens.saturating_sub(shared.iter().map(|piece| piece.tokens).sum());
    pieces.extend(shared);
    pieces.push(PromptPiece::own(step.asked.index, own));
}
