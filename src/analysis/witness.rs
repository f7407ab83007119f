//! The accounts of a run other than its events, and how its figures stand beside them.

use serde::Serialize;

/// An account of the run other than its events.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Witness {
    Usage,
    /// The replies' text, as counted by it.
    Tokenizer,
    /// Without a tokenizer, the bounds that its words and letters give.
    TextLength,
    FinishTimes,
    ModelNames,
    ServerCounters,
    ServerLatencies,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Audit {
    pub checked_against: Vec<Witness>,
    /// The replies whose events alone would have given other figures.
    pub corrected_replies: u64,
    /// Those whose accounts differ, with nothing to decide between them.
    pub open_replies: u64,
    pub unseen_tokens_before: u64,
    pub unseen_tokens_after: u64,
    pub requests: Option<Pair>,
    pub output_tokens: Option<Pair>,
    pub mean_ttft_ms: Option<Pair>,
    pub mean_tpot_ms: Option<Pair>,
    pub mean_e2el_ms: Option<Pair>,
}

/// One figure by two accounts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Pair {
    pub tokpace: f64,
    pub server: f64,
}

impl Pair {
    /// How much more ours is.
    pub fn excess(self) -> f64 {
        self.tokpace - self.server
    }

    pub fn agrees(self, share: f64, slack: f64) -> bool {
        self.excess().abs() <= slack.max(self.server * share)
    }
}
