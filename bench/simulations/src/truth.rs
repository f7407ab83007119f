//! An engine's capacity by very long runs, with none of tokpace's load or statistics.

use crate::engines::{Deployment, Design, Metrics};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::Exp1;
use tokpace::internals::{Nanos, PromptPiece, Served, Serving, Submission};

pub const ATTAINMENT: f64 = 0.99;
/// The bisection ends at this share.
const PRECISION: f64 = 0.004;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arrivals {
    Closed,
    Even,
    Poisson,
}

/// A deployment, the lengths of its requests, and the limits that they are to keep.
pub struct Service {
    pub design: Design,
    pub input: u32,
    pub output: u32,
    /// Lengths are even within this share of those.
    pub spread: f64,
    pub ttft_s: f64,
    pub tpot_s: f64,
}

impl Service {
    pub fn flags(&self) -> String {
        let Self { input, output, spread, ttft_s, tpot_s, .. } = self;
        let tpot = if tpot_s.is_finite() { format!("tpot:{}", tpot_s * 1e3) } else { String::new() };
        let lengths = format!("--input-len {input} --output-len {output} --random-range-ratio {spread} --ignore-eos");
        format!("{lengths} --goodput ttft:{} {tpot}", ttft_s * 1e3)
    }

    pub fn capacity(&self, arrivals: Arrivals, most: f64) -> f64 {
        let is_whole = arrivals == Arrivals::Closed;
        let (mut low, mut high) = (if is_whole { 1.0 } else { 0.01 }, most);
        while high > low * (1.0 + PRECISION) && !(is_whole && high - low <= 1.0) {
            let middle = (low * high).sqrt();
            let middle = if is_whole { middle.floor().max(low + 1.0) } else { middle };
            let count = match arrivals {
                // Far from the answer, a short run will do.
                Arrivals::Poisson if high > 2.0 * low => 10_000,
                Arrivals::Poisson => 4_000_000 / u64::from(self.output).max(8),
                Arrivals::Even => 3_000 + (1_000.0 * self.ttft_s * middle).min(2e5) as u64,
                Arrivals::Closed => 200 + 10 * middle as u64,
            };
            *(if self.passes(arrivals, middle, count) { &mut low } else { &mut high }) = middle;
        }
        low
    }

    fn is_miss(&self, sent: Nanos, served: &Served) -> bool {
        let first = served.token_times[0];
        let tpot_s = (served.ended() - first).as_secs() / (served.token_times.len() - 1).max(1) as f64;
        (first - sent).as_secs() > self.ttft_s || tpot_s > self.tpot_s
    }

    fn passes(&self, arrivals: Arrivals, load: f64, count: u64) -> bool {
        let design = Design { metrics: Metrics::None, ..self.design.clone() };
        let mut server = Deployment::new(&design, 0);
        let mut random = ChaCha8Rng::seed_from_u64(1);
        // The opening wave of a closed loop is not held to the limits.
        let excused = if arrivals == Arrivals::Closed { load as u64 } else { 0 };
        let mut allowed = (count - excused) as f64 * (1.0 - ATTAINMENT);
        let mut sends = Vec::<Nanos>::new();
        let mut due = Nanos::ZERO;
        while (sends.len() as u64) < count && allowed >= 0.0 {
            let index = sends.len() as u64;
            let is_full = arrivals == Arrivals::Closed && index >= excused;
            if let Some(served) = server.run_until(if is_full { Nanos::NEVER } else { due }) {
                allowed -= f64::from(served.index >= excused && self.is_miss(sends[served.index as usize], &served));
                if !is_full {
                    continue;
                }
                due = served.ended();
            }
            let [input, output_tokens] = [self.input, self.output].map(|mean| {
                let [least, most] = [1.0 - self.spread, 1.0 + self.spread].map(|factor| f64::from(mean) * factor);
                random.random_range(least.floor() as u32..=most.ceil() as u32)
            });
            server.submit(Submission { index, sent: due, prompt: vec![PromptPiece::own(index, input)], output_tokens });
            sends.push(due);
            let gap_s = match arrivals {
                Arrivals::Closed => 0.0,
                Arrivals::Even => 1.0 / load,
                Arrivals::Poisson => random.sample::<f64, _>(Exp1) / load,
            };
            due = due + Nanos::from_secs(gap_s);
        }
        while allowed >= 0.0
            && let Some(served) = server.run_until(Nanos::NEVER)
        {
            allowed -= f64::from(served.index >= excused && self.is_miss(sends[served.index as usize], &served));
        }
        allowed >= 0.0
    }
}
