//! A probe's requests, sent to a model as they were to the engine.

use super::sighting::{Seen, Sending, Sighting};
use crate::record::{Nanos, PromptPiece};
use crate::sim::{EngineModel, ModelEngine, Serving, Sizes, StepLoad, Submission};

/// First tokens that are this close came from one step.
const SAME_STEP: Nanos = Nanos::micros(700);

pub struct Replay {
    /// In the sighting's order.
    pub requests: Vec<Seen>,
    /// Each with its end.
    pub steps: Vec<(Nanos, StepLoad)>,
    pub sizes: Sizes,
}

impl Replay {
    pub fn of(sighting: &Sighting, model: &EngineModel) -> Self {
        let mut requests = sighting.requests.clone();
        let submission = |index: usize, sent: Nanos| {
            let Seen { input_tokens, token_times, .. } = &sighting.requests[index];
            let prompt = vec![PromptPiece::own(index as u64, *input_tokens)];
            Submission { index: index as u64, sent, prompt, output_tokens: token_times.len() as u32 }
        };
        let mut engine = ModelEngine::new(model);
        engine.steps = Some(Vec::new());
        let mut unsent = 0..requests.len();
        match sighting.sending {
            Sending::Together => {
                // The engine took them in some order of its own, and began with those that had come in time.
                let mut order = Vec::from_iter(unsent.by_ref());
                order.sort_by_key(|&index| requests[index].first_token());
                let first = requests[order[0]].first_token();
                let arrived = Nanos::from_secs(model.request_ms / 1e3);
                for index in order {
                    let is_late = requests[index].first_token() > first + SAME_STEP;
                    requests[index].sent = Nanos::ZERO;
                    engine.enqueue(submission(index, Nanos::ZERO), arrived + Nanos(is_late.into()));
                }
            }
            Sending::InTurn(cap) => {
                unsent.by_ref().take(cap).for_each(|index| engine.submit(submission(index, requests[index].sent)))
            }
            Sending::AtOwnTimes => {
                unsent.by_ref().for_each(|index| engine.submit(submission(index, requests[index].sent)))
            }
        }
        while let Some(served) = engine.run_until(Nanos::NEVER) {
            if let Some(next) = unsent.next() {
                requests[next].sent = served.ended();
                engine.submit(submission(next, served.ended()));
            }
            requests[served.index as usize].token_times = served.token_times;
        }
        Self { requests, sizes: engine.sizes(), steps: engine.steps.unwrap_or_default() }
    }
}

/// How long requests of these lengths, in and out, would take with so many at a time.
pub fn forecast(model: &EngineModel, lengths: impl Iterator<Item = (u32, u32)>, streams: usize) -> Nanos {
    let seen = |(input_tokens, output): (u32, u32)| Seen {
        sent: Nanos::ZERO,
        input_tokens,
        token_times: vec![Nanos::ZERO; output.max(1) as usize],
    };
    let planned = Sighting {
        requests: lengths.map(seen).collect(),
        sending: Sending::InTurn(streams),
        kv_cache_tokens: None,
        cached_tokens: None,
    };
    Replay::of(&planned, model).steps.last().map(|step| step.0).unwrap_or_default()
}
