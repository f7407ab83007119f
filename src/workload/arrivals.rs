//! When each request is due, from the start of the run.

use crate::record::Nanos;
use crate::settings::{LoadSettings, Ramp, Stage};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, Gamma};
use std::collections::VecDeque;

/// More gaps than this add up to their mean by themselves, and take seconds to draw.
const MOST_RESCALED: u64 = 10_000_000;

#[derive(Clone)]
pub struct Arrivals {
    rng: ChaCha8Rng,
    /// Gaps with a mean of one. `None` when they are even.
    spread: Option<Gamma<f64>>,
    rate: f64,
    ramp: Option<Ramp>,
    /// Those that are not yet over, each with the second at which it begins.
    stages: Option<VecDeque<(f64, Stage)>>,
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
            stages: load
                .request_rate_stages
                .as_ref()
                .zip(load.duration)
                .map(|(stages, time)| stages.within(time.0).into()),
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
            _ if self.stages.is_some() => self.gap_under_stages(gap),
            (None, _) => gap / self.rate,
            (Some(ramp), Some(count)) => gap / ramp.rps_at(self.index as f64 / (count - 1).max(1) as f64),
            (Some(ramp), None) => self.gap_under_timed_ramp(ramp, gap),
        }
    }

    /// The time in which the rate adds up to the gap.
    fn gap_under_stages(&mut self, mut gap: f64) -> f64 {
        let Some(stages) = &mut self.stages else { return 0.0 };
        while let Some(&(start_s, stage)) = stages.front() {
            let done_s = (self.clock_s - start_s).max(0.0);
            let rate = stage.load_after(done_s);
            let left = rate.midpoint(stage.to) * (stage.seconds - done_s);
            // Rounding must not put an arrival that is due at a stage's start into the one before.
            if gap < left - 1e-9 {
                let slope = (stage.to - stage.from) / stage.seconds;
                let rate_then = (rate * rate + 2.0 * slope * gap).max(0.0).sqrt();
                let spent_s = if gap > 0.0 { gap / rate.midpoint(rate_then) } else { 0.0 };
                return start_s + done_s + spent_s - self.clock_s;
            }
            gap = (gap - left).max(0.0);
            stages.pop_front();
        }
        f64::INFINITY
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
        } else {
            self.clock_s = self.gap_under_stages(0.0);
        }
        self.index += 1;
        let offset = Nanos::from_secs(self.clock_s);
        (offset < Nanos::from_secs(self.limit_s)).then_some(offset)
    }
}

/// When each of some users first asks, in order. In a steady state their moments are at random within their think time.
pub fn spread_starts(users: usize, think_time: Nanos, mut rng: ChaCha8Rng) -> impl Iterator<Item = Nanos> {
    let mut share = 0.0;
    let later = (1..users).rev().map(move |left| {
        // The least of so many draws from what is left of the time.
        share += (1.0 - share) * (1.0 - rng.random::<f64>().powf(1.0 / left as f64));
        think_time.times(share)
    });
    [Nanos::ZERO].into_iter().chain(later).take(users)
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
    fn each_stage_has_the_arrivals_that_its_rates_add_up_to() {
        let times = seconds("--burstiness inf --request-rate-stages 0:1s,10:2s,0:1s,0..40:5s,40..20:1s --duration 12");
        let within = |from: f64, to: f64| times.iter().filter(|&at| (from..to).contains(at)).count();
        let counts = [within(0.0, 1.0), within(1.0, 3.0), within(3.0, 4.0), within(4.0, 6.49), within(4.0, 9.0)];
        assert_eq!(counts, [0, 20, 0, 25, 100]);
        assert_eq!([within(9.0, 10.0), within(10.0, 12.0)], [30, 40]);
    }

    #[test]
    fn users_start_evenly_over_their_think_time() {
        let starts = Vec::from_iter(spread_starts(4000, Nanos::millis(10_000), ChaCha8Rng::seed_from_u64(1)));
        assert!(starts.is_sorted());
        for second in 0..10 {
            let count = starts.iter().filter(|start| start.as_secs() as i32 == second).count();
            assert!((330..470).contains(&count), "{count} in second {second}");
        }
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
