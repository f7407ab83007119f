//! All that is known of a modelled engine.

use super::costs::StepCosts;
use serde::{Deserialize, Serialize};

/// A request that takes longer than this to reach the scheduler is no engine's.
const LONGEST_REQUEST_MS: f64 = 1e6;

/// A limit of `None` was not met in any probe.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EngineModel {
    pub costs: StepCosts,
    /// What each request spends outside the steps, before its first token.
    pub request_ms: f64,
    /// The most sequences in a step.
    pub slots: Option<u32>,
    /// The most tokens in a step. A longer prompt takes several.
    pub batch_tokens: Option<u32>,
    pub kv_cache_tokens: Option<u64>,
    /// A prefix is reused in blocks of so many tokens. `None` if none is.
    pub cache_block_tokens: Option<u32>,
    pub scheduling: Scheduling,
    /// It plans each step while the one before runs, so a new request waits for one more.
    pub plans_ahead: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheduling {
    /// Prompts fill what the decoding sequences leave of a step.
    #[default]
    Mixed,
    /// Nothing decodes while there is a prompt to compute.
    PrefillFirst,
}

impl EngineModel {
    /// Whether it can be run. A stored one may have been edited.
    pub fn is_sound(&self) -> bool {
        let limits = [self.slots, self.batch_tokens, self.cache_block_tokens];
        self.costs.is_sound()
            && (0.0..=LONGEST_REQUEST_MS).contains(&self.request_ms)
            && !limits.contains(&Some(0))
            && self.kv_cache_tokens != Some(0)
    }
}
