//! Which LoRA adapter each request or conversation uses.

use crate::settings::{LoraAssignment, RequestSettings};
use rand::Rng;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;

#[derive(Clone)]
pub struct AdapterChoice {
    count: u64,
    /// `None` where they take turns.
    popularity: Option<WeightedIndex<f64>>,
}

impl AdapterChoice {
    pub fn new(settings: &RequestSettings) -> Self {
        let exponent = match settings.lora_assignment {
            LoraAssignment::RoundRobin => None,
            LoraAssignment::Random => Some(0.0),
            LoraAssignment::Zipf => Some(settings.lora_zipf_exponent),
        };
        let count = settings.lora_modules.len() as u64;
        let weights = |exponent: f64| WeightedIndex::new((1..=count).map(|rank| (rank as f64).powf(-exponent))).ok();
        Self { count, popularity: exponent.and_then(weights) }
    }

    /// So that a warm-up reaches as many as it can.
    pub(super) fn in_turn(&self) -> Self {
        Self { count: self.count, popularity: None }
    }

    pub(super) fn draw(&self, arrival: u64, rng: &mut impl Rng) -> Option<u32> {
        let in_turn = arrival.checked_rem(self.count)? as u32;
        Some(self.popularity.as_ref().map_or(in_turn, |popularity| popularity.sample(rng) as u32))
    }
}
