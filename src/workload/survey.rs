//! What a plan holds, known before any of it is sent.

use super::Plan;
use crate::record::{Lengths, Nanos};

/// A plan may have no end, so only this many prompts are looked at.
const MOST_PROMPTS: u64 = 1_000_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Survey {
    /// Places in the schedule: requests, or sessions.
    pub arrivals: u64,
    pub requests: u64,
    /// The plan has no more requests than these.
    pub complete: bool,
    pub input: Lengths,
    pub output: Lengths,
    /// Of the input, what requests are meant to share.
    pub shared_tokens: u64,
    pub images: u64,
    pub videos: u64,
    pub audio: Nanos,
    /// Any of those three.
    pub has_media: bool,
    pub longest_total: u32,
    pub last_due: Nanos,
}

impl Survey {
    pub fn of(plan: &Plan) -> Self {
        let mut survey = Self::default();
        let mut prompts = 0;
        // A plan with no end plays the same sessions again and again.
        let is_endless = plan.load.is_closed_loop() && plan.load.num_prompts.is_none();
        let one_pass =
            plan.source.corpus().filter(|_| is_endless).map_or(u64::MAX, |corpus| corpus.scripts.len() as u64);
        for entry in plan.entries() {
            if prompts >= MOST_PROMPTS || survey.arrivals >= one_pass {
                return survey;
            }
            survey.arrivals += 1;
            survey.last_due = survey.last_due.max(entry.offset);
            for step in entry.steps {
                survey.requests += 1;
                prompts += u64::from(step.asked.inputs.unwrap_or(1));
                survey.input.add(step.expected_input_tokens());
                survey.output.add(step.asked.output_tokens);
                survey.shared_tokens += u64::from(step.asked.shared_tokens) + u64::from(step.history_tokens);
                survey.images += u64::from(step.asked.images);
                survey.videos += u64::from(step.asked.videos);
                survey.audio = survey.audio + step.asked.audio;
                survey.has_media |= step.asked.has_media();
                survey.longest_total = survey.longest_total.max(step.context_tokens());
            }
        }
        Self { complete: true, ..survey }
    }
}
