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
        let steepness = settings.lora_zipf_exponent;
        let weight = |rank: u64| match settings.lora_assignment {
            LoraAssignment::RoundRobin | LoraAssignment::Random => 1.0,
            LoraAssignment::Zipf => (rank as f64).powf(-steepness),
            LoraAssignment::Geometric => steepness.powf(1.0 - rank as f64),
        };
        let count = settings.lora_modules.len() as u64;
        let take_turns = settings.lora_assignment == LoraAssignment::RoundRobin;
        Self { count, popularity: WeightedIndex::new((1..=count).map(weight)).ok().filter(|_| !take_turns) }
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
