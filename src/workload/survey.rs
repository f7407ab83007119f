//! What a plan holds, known before any of it is sent.

use super::Plan;
use crate::record::{Lengths, Nanos};

/// A plan may have no end, so only this many requests are looked at.
const MOST_REQUESTS: usize = 1_000_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Survey {
    pub requests: u64,
    /// The plan has no more requests than these.
    pub complete: bool,
    pub input: Lengths,
    pub output: Lengths,
    pub longest_total: u32,
    pub last_due: Nanos,
}

impl Survey {
    pub fn of(plan: &Plan) -> Self {
        let (mut survey, mut entries) = (Self::default(), plan.entries());
        for entry in entries.by_ref().take(MOST_REQUESTS) {
            survey.requests += 1;
            survey.input.add(entry.asked.input_tokens);
            survey.output.add(entry.asked.output_tokens);
            survey.longest_total = survey.longest_total.max(entry.asked.input_tokens + entry.asked.output_tokens);
            survey.last_due = entry.offset;
        }
        survey.complete = entries.next().is_none();
        survey
    }
}
