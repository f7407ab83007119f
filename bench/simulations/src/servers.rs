//! Models of servers, in simulated time.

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

#[derive(Clone, Copy)]
pub enum Load {
    Even(f64),
    Poisson(f64),
    Closed(usize),
}

#[derive(Clone, Copy, Default)]
pub struct Times {
    pub due: f64,
    pub first: f64,
    pub ended: f64,
}

impl Times {
    pub fn tpot(self) -> f64 {
        (self.ended - self.first) / f64::from(TOKENS - 1)
    }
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
    pub fn run(self, load: Load, count: usize, random: &mut ChaCha8Rng) -> Vec<Times> {
        let mut all = vec![Times::default(); count];
        let mut clock = 0.0;
        for times in &mut all {
            times.due = clock;
            clock += match load {
                Load::Even(rate) => 1.0 / rate,
                Load::Poisson(rate) => random.sample::<f64, _>(Exp1) / rate,
                Load::Closed(_) => 0.0,
            };
        }
        if let (Load::Poisson(rate), Some(last)) = (load, all.last()) {
            // tokpace stretches its gaps so that they add up to the rate.
            let scale = (count - 1) as f64 / rate / last.due;
            all.iter_mut().for_each(|times| times.due *= scale);
        }
        let lag = if let Load::Closed(cap) = load { cap } else { usize::MAX };
        all.iter_mut().skip(lag).for_each(|times| times.due = f64::INFINITY);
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
            for (place, done) in &mut running {
                all[*place].first = if *done == 0 { now } else { all[*place].first };
                *done += 1;
            }
            while let Some((place, _)) = running.pop_front_if(|(_, done)| *done == tokens) {
                all[place].ended = now;
                all.get_mut(place.saturating_add(lag)).into_iter().for_each(|later| later.due = now);
            }
        }
        all
    }
}
