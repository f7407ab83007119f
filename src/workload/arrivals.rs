//! When each request is due, from the start of the run.

use crate::record::Nanos;
use crate::settings::{LoadSettings, Ramp};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, Gamma};

/// More gaps than this add up to their mean by themselves, and take seconds to draw.
const MOST_RESCALED: u64 = 10_000_000;

#[derive(Clone)]
pub struct Arrivals {
    rng: ChaCha8Rng,
    /// Gaps with a mean of one. `None` when they are even.
    spread: Option<Gamma<f64>>,
    rate: f64,
    ramp: Option<Ramp>,
    count: Option<u64>,
    limit_s: f64,
    /// Stretches the gaps so that they add up to the rate asked for.
    scale: f64,
    index: u64,
    clock_s: f64,
}

impl Arrivals {
    pub fn new(load: &LoadSettings, rng: ChaCha8Rng) -> Self {
        let shape = load.burstiness.0;
        let mut arrivals = Self {
            rng,
            spread: Gamma::new(shape, 1.0 / shape).ok().filter(|_| shape.is_finite() && !load.is_closed_loop()),
            rate: load.request_rate.0,
            ramp: load.ramp(),
            count: load.num_prompts,
            limit_s: load.duration.map_or(f64::INFINITY, |duration| duration.0.as_secs_f64()),
            scale: 1.0,
            index: 0,
            clock_s: 0.0,
        };
        if let (Some(count @ ..=MOST_RESCALED), None, Some(_), None) =
            (arrivals.count, arrivals.ramp, arrivals.spread, load.duration)
        {
            let mut rehearsal = arrivals.clone();
            let drawn: f64 = (1..count).map(|_| rehearsal.unit_gap()).sum();
            arrivals.scale = if drawn > 1e-100 { (count - 1) as f64 / drawn } else { 1.0 };
        }
        arrivals
    }

    fn unit_gap(&mut self) -> f64 {
        self.spread.map_or(1.0, |gamma| gamma.sample(&mut self.rng))
    }

    fn gap_s(&mut self) -> f64 {
        let gap = self.unit_gap() * self.scale;
        match (self.ramp, self.count) {
            (None, _) => gap / self.rate,
            (Some(ramp), Some(count)) => gap / ramp.rps_at(self.index as f64 / (count - 1).max(1) as f64),
            (Some(ramp), None) => self.gap_under_timed_ramp(ramp, gap),
        }
    }

    /// Spends the gap in small steps, since a low first rate would otherwise leap over the ramp.
    fn gap_under_timed_ramp(&self, ramp: Ramp, mut gap: f64) -> f64 {
        let step_s = self.limit_s / 10_000.0;
        let mut spent_s = 0.0;
        loop {
            let rate = ramp.rps_at((self.clock_s + spent_s) / self.limit_s);
            if gap <= rate * step_s || self.clock_s + spent_s >= self.limit_s {
                return spent_s + gap / rate;
            }
            gap -= rate * step_s;
            spent_s += step_s;
        }
    }
}

impl Iterator for Arrivals {
    type Item = Nanos;

    fn next(&mut self) -> Option<Nanos> {
        if self.count.is_some_and(|count| self.index >= count) {
            return None;
        } else if self.index > 0 {
            self.clock_s += self.gap_s();
        }
        self.index += 1;
        let offset = Nanos::from_secs(self.clock_s);
        (offset < Nanos::from_secs(self.limit_s)).then_some(offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::RunSpec;
    use rand::SeedableRng;

    fn seconds(flags: &str) -> Vec<f64> {
        let load = RunSpec::from_flags(flags).unwrap().load;
        Arrivals::new(&load, ChaCha8Rng::seed_from_u64(0)).map(Nanos::as_secs).collect()
    }

    #[test]
    fn even_arrivals_do_not_drift() {
        let times = seconds("--request-rate 200 --burstiness inf --num-prompts 10000");
        assert!(times.iter().enumerate().all(|(i, at)| (at - i as f64 / 200.0).abs() < 1e-8));
        assert_eq!(seconds("--request-rate 10 --burstiness inf --duration 1").len(), 10);
    }

    #[test]
    fn random_gaps_have_the_rate_and_spread_asked_for() {
        for burstiness in [0.25, 1.0, 4.0] {
            let times = seconds(&format!("--request-rate 50 --burstiness {burstiness} --num-prompts 20001"));
            assert_eq!(times[0], 0.0);
            assert!((times[20_000] - 400.0).abs() < 1e-6);
            let variance = times.windows(2).map(|pair| ((pair[1] - pair[0]) * 50.0 - 1.0).powi(2)).sum::<f64>() / 2e4;
            assert!((variance * burstiness - 1.0).abs() < 0.1, "{variance}");
        }
    }

    #[test]
    fn a_seed_gives_the_same_schedule_in_every_release() {
        assert_eq!(seconds("--request-rate 1 --num-prompts 5"), [0.0, 1.720769491, 3.412612158, 3.870150302, 4.0]);
    }

    #[test]
    fn ramps_follow_the_index_or_else_the_time() {
        let ramp = "--burstiness inf --ramp-up-start-rps 1 --ramp-up-end-rps 4 --ramp-up-strategy";
        assert_eq!(seconds(&format!("{ramp} linear --num-prompts 3")), [0.0, 0.4, 0.65]);
        assert_eq!(seconds(&format!("{ramp} exponential --num-prompts 3")), [0.0, 0.5, 0.75]);
        let slow_start = "--burstiness inf --ramp-up-start-rps 0.01 --ramp-up-end-rps 100 --ramp-up-strategy linear";
        assert!(seconds(&format!("{slow_start} --duration 20")).len().abs_diff(1000) <= 2);
    }
}
