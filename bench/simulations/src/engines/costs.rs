//! What a step takes, in seconds.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

#[derive(Debug, Clone, Copy, Default)]
pub struct Work {
    pub sequences: f64,
    pub context_tokens: f64,
    pub prompt_tokens: f64,
    pub attention_pairs: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Costs {
    pub shape: Shape,
    /// To read the weights once.
    pub weights_s: f64,
    /// To compute a token, and to sample one.
    pub token_s: f64,
    pub sample_s: f64,
    /// To read one token of context.
    pub context_s: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Sum,
    /// The slower of memory and arithmetic, with batches padded as for captured graphs.
    Roofline,
    /// The two overlap only in part.
    Blend,
    /// Larger batches are ever cheaper for each token, as on a CPU.
    Power,
}

#[derive(Debug, Clone, Copy)]
pub enum Noise {
    None,
    /// As a share of each step.
    Normal(f64),
    Exponential,
}

pub fn log_uniform(random: &mut ChaCha8Rng, low: f64, high: f64) -> f64 {
    random.random_range(low.ln()..high.ln()).exp()
}

impl Costs {
    pub fn linear(step_s: f64, each_s: f64) -> Self {
        Self { shape: Shape::Sum, weights_s: step_s, token_s: 0.0, sample_s: each_s, context_s: 0.0 }
    }

    /// From a small model on a large accelerator to a large one.
    pub fn draw(random: &mut ChaCha8Rng) -> Self {
        let shape = [Shape::Roofline, Shape::Blend, Shape::Power][random.random_range(0..3)];
        let weights_s = log_uniform(random, 0.004, 0.04);
        let token_s = weights_s / log_uniform(random, 40.0, 300.0);
        Self {
            shape,
            weights_s,
            token_s,
            sample_s: log_uniform(random, 5e-6, 5e-5),
            context_s: weights_s / log_uniform(random, 6e4, 4e5),
        }
    }

    pub fn seconds(&self, work: Work) -> f64 {
        let tokens = work.sequences + work.prompt_tokens;
        let of_context = self.context_s * work.context_tokens;
        // Attention costs as much as the rest of a token does at this depth.
        let of_attention = self.token_s * work.attention_pairs / 20_000.0;
        let of_weights = match self.shape {
            Shape::Sum => self.weights_s + self.token_s * tokens,
            Shape::Roofline => {
                let padded = if tokens > 4.0 { (tokens / 8.0).ceil() * 8.0 } else { tokens };
                self.weights_s.max(self.token_s * padded)
            }
            Shape::Blend => self.weights_s.hypot(self.token_s * tokens),
            Shape::Power => self.weights_s + 3.0 * self.token_s * tokens.powf(0.85),
        };
        of_weights + of_context + of_attention + self.sample_s * work.sequences
    }

    pub fn decoding_s(&self, sequences: f64, length: f64) -> f64 {
        self.seconds(Work { sequences, context_tokens: sequences * length, ..Work::default() })
    }

    pub fn prefill_s(&self, prompt_tokens: f64) -> f64 {
        self.seconds(Work { prompt_tokens, attention_pairs: prompt_tokens * prompt_tokens / 2.0, ..Work::default() })
    }
}

impl Noise {
    pub fn factor(self, random: &mut ChaCha8Rng) -> f64 {
        match self {
            Self::None => 1.0,
            Self::Normal(share) => (share * random.sample::<f64, _>(StandardNormal)).exp(),
            Self::Exponential => random.sample(Exp1),
        }
    }
}
