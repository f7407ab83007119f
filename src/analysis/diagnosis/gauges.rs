//! What the server's gauges showed while the run had requests in it.

use super::timeline::Timeline;
use crate::record::{Nanos, Run};

const FEWEST_SAMPLES: usize = 3;
/// In standard errors.
const SURELY: f64 = 2.5;
/// The KV cache is full if it could not take so many more requests of the usual size, and still have the share below free.
const NEXT_REQUEST: f64 = 1.25;
const FULL_PERCENT: f64 = 95.0;

pub struct Gauges {
    samples: Vec<Sample>,
}

#[derive(Clone, Copy)]
struct Sample {
    /// On the run's clock.
    at: Nanos,
    running: f64,
    waiting: f64,
    kv_cache_percent: Option<f64>,
}

/// Means over the samples in which requests waited.
pub struct Queue {
    pub waiting: f64,
    pub running: f64,
    /// In any sample.
    pub most_running: f64,
    pub kv_cache_percent: Option<f64>,
    pub is_cache_full: bool,
}

/// Whether a KV cache of which so many requests take this much is full.
pub fn leaves_no_room(percent: f64, running: f64) -> bool {
    percent * (1.0 + NEXT_REQUEST / running.max(1.0)) >= FULL_PERCENT
}

impl Gauges {
    pub fn of(run: &Run, timeline: &Timeline) -> Self {
        let samples = run.facts.server.samples.iter().filter_map(|sample| {
            Some(Sample {
                at: sample.at - run.facts.monotonic_origin,
                running: sample.running?,
                waiting: sample.waiting?,
                kv_cache_percent: sample.kv_cache_percent,
            })
        });
        Self { samples: samples.filter(|sample| timeline.in_flight(sample.at) > 0).collect() }
    }

    pub fn queue(&self) -> Option<Queue> {
        let queued = || self.samples.iter().filter(|sample| sample.waiting > 0.0);
        let count = Some(queued().count()).filter(|&count| count > 0)?;
        // A sample counts for each request that waited in it.
        let all_waiting = queued().map(|sample| sample.waiting).sum::<f64>();
        let mean = |of: fn(&Sample) -> Option<f64>| {
            queued().map(|sample| Some(of(sample)? * sample.waiting / all_waiting)).sum::<Option<f64>>()
        };
        let is_full = |sample: &Sample| Some(f64::from(leaves_no_room(sample.kv_cache_percent?, sample.running)));
        Some(Queue {
            waiting: all_waiting / count as f64,
            running: mean(|sample| Some(sample.running))?,
            most_running: self.samples.iter().map(|sample| sample.running).fold(0.0, f64::max),
            kv_cache_percent: mean(|sample| sample.kv_cache_percent),
            is_cache_full: mean(is_full) >= Some(0.5),
        })
    }

    /// The share of the requests in flight that the engine did not know of.
    pub fn unknown_share(&self, timeline: &Timeline) -> Option<f64> {
        self.missing_share(|at| timeline.in_flight(at), |sample| sample.running + sample.waiting)
    }

    /// The same, of those that had gone for so long with no token.
    pub fn unknown_share_of_overdue(&self, timeline: &Timeline, time: Nanos) -> Option<f64> {
        let unanswered = |sample: &Sample| {
            (sample.running + sample.waiting - timeline.decoding(sample.at) as f64).max(sample.waiting)
        };
        self.missing_share(|at| timeline.unanswered(at - time, at), unanswered)
    }

    fn missing_share(&self, ours: impl Fn(Nanos) -> usize, its: impl Fn(&Sample) -> f64) -> Option<f64> {
        let pairs = self.samples.iter().map(|sample| (ours(sample.at) as f64, its(sample))).filter(|pair| pair.0 > 0.0);
        let pairs = Vec::from_iter(pairs);
        let count = Some(pairs.len()).filter(|&count| count >= FEWEST_SAMPLES)? as f64;
        let all = pairs.iter().map(|pair| pair.0).sum::<f64>();
        let share = 1.0 - pairs.iter().map(|pair| pair.1).sum::<f64>() / all;
        // One sample may fall just where a whole wave of requests is on its way in.
        let squares = pairs.iter().map(|(ours, its)| (ours - its - share * ours).powi(2)).sum::<f64>();
        let error = (squares * count / (count - 1.0)).sqrt() / all;
        Some(if share > error * SURELY { share } else { 0.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_missing_from_the_engine_only_if_more_than_a_stray_sample_says_so() {
        let missing = |running: &[f64]| {
            let sample = |&running: &f64| Sample { at: Nanos::ZERO, running, waiting: 0.0, kv_cache_percent: None };
            Gauges { samples: running.iter().map(sample).collect() }.missing_share(|_| 16, |sample| sample.running)
        };
        assert_eq!(missing(&[16.0, 1.0, 16.0]), Some(0.0));
        assert_eq!(missing(&[8.0, 7.0, 9.0]), Some(0.5));
    }
}
