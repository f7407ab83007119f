//! A server in simulated time, as the load sees it.

use crate::record::{Nanos, PromptPiece, ServerLog};

#[derive(Debug, Clone)]
pub struct Submission {
    /// Its place in the plan.
    pub index: u64,
    pub sent: Nanos,
    pub prompt: Vec<PromptPiece>,
    /// At least one.
    pub output_tokens: u32,
}

#[derive(Debug, Clone)]
pub struct Served {
    pub index: u64,
    /// One for each token.
    pub token_times: Vec<Nanos>,
    pub input_tokens: u32,
    /// `None` where the server does not say.
    pub cached_tokens: Option<u32>,
}

pub trait Serving {
    /// Requests come in the order of their times.
    fn submit(&mut self, request: Submission);

    fn abort(&mut self, index: u64);

    /// The next reply that ends by `limit`. It begins no step from then on, since a request may come first.
    fn run_until(&mut self, limit: Nanos) -> Option<Served>;

    /// What its metrics would have shown.
    fn log(&self) -> ServerLog;
}

impl Submission {
    pub fn input_tokens(&self) -> u32 {
        self.prompt.iter().map(|piece| piece.tokens).fold(0, u32::saturating_add)
    }
}

impl Served {
    pub fn ended(&self) -> Nanos {
        self.token_times.last().copied().unwrap_or_default()
    }
}
