//! All that makes up a simulated deployment.

use super::costs::{Costs, Noise, log_uniform};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

#[derive(Debug, Clone)]
pub struct Design {
    pub costs: Costs,
    pub noise: Noise,
    pub scheduler: Scheduler,
    /// For each replica, how many times as long its steps take.
    pub slowness: Vec<f64>,
    /// The router gives turns to these replicas, over and over.
    pub turns: Vec<usize>,
    /// Before the engine.
    pub way_in_s: f64,
    /// A gateway lets no more through at once.
    pub gateway_slots: usize,
    pub metrics: Metrics,
}

#[derive(Debug, Clone, Copy)]
pub struct Scheduler {
    pub policy: Policy,
    pub slots: usize,
    pub batch_tokens: u32,
    pub kv_tokens: u64,
    /// A request takes room for all of its reply at once, and is never preempted.
    pub reserves: bool,
    /// Apart from the room of the running requests.
    pub cache_tokens: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Policy {
    /// Chunks of prompts fill what decoding leaves of a step.
    Chunked,
    /// Whole prompts, in steps of their own, before any decoding.
    WholePrompts,
    /// The same, but with so many steps of decoding between two of those.
    Alternating(u32),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Metrics {
    None,
    /// Only how many requests run and wait, as llama.cpp has.
    Gauges,
    All,
}

impl Design {
    /// One exact engine with no limit but its slots.
    pub fn plain(costs: Costs, slots: usize) -> Self {
        let scheduler = Scheduler {
            policy: Policy::Chunked,
            slots,
            batch_tokens: u32::MAX,
            kv_tokens: u64::MAX / 2,
            reserves: true,
            cache_tokens: 0,
        };
        Self {
            costs,
            noise: Noise::None,
            scheduler,
            slowness: vec![1.0],
            turns: vec![0],
            way_in_s: 0.0,
            gateway_slots: usize::MAX,
            metrics: Metrics::All,
        }
    }

    /// One engine with room to spare.
    pub fn draw(random: &mut ChaCha8Rng) -> Self {
        let policies = [Policy::Chunked, Policy::Chunked, Policy::WholePrompts, Policy::Alternating(2)];
        let scheduler = Scheduler {
            policy: policies[random.random_range(0..policies.len())],
            slots: 1024,
            batch_tokens: [1500, 2048, 4096, 8192][random.random_range(0..4)],
            kv_tokens: 2_000_000,
            reserves: random.random_bool(0.4),
            cache_tokens: 2_000_000,
        };
        Self {
            scheduler,
            noise: Noise::Normal(random.random_range(0.01..0.08)),
            way_in_s: log_uniform(random, 0.0005, 0.004),
            ..Self::plain(Costs::draw(random), 0)
        }
    }
}
