//! Queues under Poisson arrivals, simple enough for millions of runs.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::Exp1;
use std::collections::VecDeque;

const TOKENS: u32 = 32;

#[derive(Debug, Clone, Copy)]
pub enum Server {
    /// One at a time, a second each on average: all alike, or exponential.
    Single { is_steady: bool },
    /// Continuous batching: each step gives a token to all in it, and costs more the more there are.
    Batching { slots: usize, step_s: f64, each_s: f64 },
}

#[derive(Clone, Copy, Default)]
pub struct Times {
    pub due: f64,
    pub ended: f64,
}

impl Server {
    /// In requests a second.
    pub fn most_rate(self) -> f64 {
        match self {
            Self::Single { .. } => 1.0,
            Self::Batching { slots, step_s, each_s } => {
                slots as f64 / (step_s + each_s * slots as f64) / f64::from(TOKENS)
            }
        }
    }

    /// It starts empty, as a real run does.
    pub fn run(self, rate: f64, count: usize, random: &mut ChaCha8Rng) -> Vec<Times> {
        let mut all = vec![Times::default(); count];
        let mut clock = 0.0;
        for times in &mut all {
            times.due = clock;
            clock += random.sample::<f64, _>(Exp1) / rate;
        }
        if let Some(last) = all.last() {
            // tokpace stretches its gaps so that they add up to the rate.
            let scale = (count - 1) as f64 / rate / last.due;
            all.iter_mut().for_each(|times| times.due *= scale);
        }
        let mut now = 0.0f64;
        let mut next = 0;
        let mut running = VecDeque::<(usize, u32)>::new();
        let (slots, tokens) = if let Self::Batching { slots, .. } = self { (slots, TOKENS) } else { (1, 1) };
        while next < count || !running.is_empty() {
            now = if running.is_empty() { now.max(all[next].due) } else { now };
            while next < count && running.len() < slots && all[next].due <= now {
                running.push_back((next, 0));
                next += 1;
            }
            now += match self {
                Self::Single { is_steady } => {
                    if is_steady {
                        1.0
                    } else {
                        random.sample(Exp1)
                    }
                }
                Self::Batching { step_s, each_s, .. } => step_s + each_s * running.len() as f64,
            };
            for (_, done) in &mut running {
                *done += 1;
            }
            while let Some((place, _)) = running.pop_front_if(|(_, done)| *done == tokens) {
                all[place].ended = now;
            }
        }
        all
    }
}
