//! What a modelled engine shows of itself: the metrics that a real one has, and the largest sizes that it has met.

use crate::record::{Nanos, Observed, ServerLog, ServerSample};
use serde::{Deserialize, Serialize};

const SAMPLE_EVERY: Nanos = Nanos::millis(1_000);

/// The largest of each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    /// In one step.
    pub sequences: u64,
    pub step_tokens: u64,
    /// Of one request, with its reply.
    pub context_tokens: u64,
    /// Of all the running ones.
    pub held_tokens: u64,
    /// What the cache stored when a request found a prefix in it.
    #[serde(skip)]
    pub stored_tokens: u64,
}

#[derive(Default)]
pub struct Meter {
    pub sizes: Sizes,
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    pub generated_tokens: u64,
    pub preemptions: u64,
    pub ttft: Observed,
    pub prefill: Observed,
    samples: Vec<ServerSample>,
    next_sample: Nanos,
}

impl Sizes {
    pub fn max(self, other: Self) -> Self {
        Self {
            sequences: self.sequences.max(other.sequences),
            step_tokens: self.step_tokens.max(other.step_tokens),
            context_tokens: self.context_tokens.max(other.context_tokens),
            held_tokens: self.held_tokens.max(other.held_tokens),
            stored_tokens: self.stored_tokens.max(other.stored_tokens),
        }
    }
}

impl Meter {
    /// The gauges have had these values since the last call, and have them until `at`.
    pub fn sample(&mut self, at: Nanos, running: usize, waiting: usize, kv_cache_share: Option<f64>) {
        if at <= self.next_sample {
            return;
        }
        let last = self.next_sample + SAMPLE_EVERY * ((at - self.next_sample).0 / SAMPLE_EVERY.0);
        // Both ends of a long stretch stand for all of it.
        for at in [self.next_sample].into_iter().chain((last > self.next_sample).then_some(last)) {
            self.samples.push(ServerSample {
                at,
                running: Some(running as f64),
                waiting: Some(waiting as f64),
                kv_cache_percent: kv_cache_share.map(|share| share.min(1.0) * 100.0),
                acceptance_length: None,
            });
        }
        self.next_sample = last + SAMPLE_EVERY;
    }

    pub fn log(&self) -> ServerLog {
        let [ttft, prefill] = [self.ttft, self.prefill].map(|times| Some(times).filter(|times| times.count > 0));
        ServerLog {
            sources: vec!["the fitted model".into()],
            prompt_tokens: Some(self.prompt_tokens),
            generated_tokens: Some(self.generated_tokens),
            preemptions: Some(self.preemptions),
            cache_queried_tokens: Some(self.prompt_tokens),
            cache_hit_tokens: Some(self.cached_tokens),
            ttft,
            prefill,
            samples: self.samples.clone(),
            ..ServerLog::default()
        }
    }
}
