//! How much load one launch is measured with, where the load is the user's.

use crate::analysis::Total;
use crate::results::Measured;
use crate::settings::{Override, Vary};
use crate::stats::{Pace, Trial, requests_for};
use crate::study::planner::Planner;
use std::time::Duration;

/// Of a size that the user gave.
const SCREENED_SHARE: f64 = 0.2;
const FEWEST_SCREENED: f64 = 4.0;
/// Other sizes are multiples of the shortest probe for this attainment: five requests for each stream, or 5 s of a rate.
const ATTAINMENT: f64 = 0.95;
const SCREENING_LENGTH: f64 = 0.2;
/// The longest that the time allows is taken.
const CLOSED_LENGTHS: [f64; 4] = [2.0, 1.0, 0.6, 0.4];
const PACED_LENGTHS: [f64; 4] = [8.0, 4.0, 2.0, 1.0];

#[derive(Clone)]
pub struct Sizes {
    /// A short run that warms the engine, and shows a poor setting. `None` for a load that cannot be shortened.
    pub screening: Option<Vec<Override>>,
    pub full: Vec<Override>,
    /// Until the first screening has chosen among them, the longest first.
    choices: Vec<(f64, Vec<Override>)>,
    /// What one run may take.
    allowance: Option<Duration>,
}

impl Sizes {
    pub fn new(planner: &Planner, allowance: Option<Duration>) -> Self {
        let base = &planner.base;
        let load = &base.load;
        let streams = load.max_concurrency.filter(|_| load.is_closed_loop()).map(|streams| streams as f64);
        let count = |count: f64| vec![Override::Prompts(base.dataset.prompts_for(count.ceil() as u64))];
        let mut sizes = Self { screening: None, full: Vec::new(), choices: Vec::new(), allowance };
        if load.is_ramp_or_staged() || load.self_timed || load.takes_all_rows() || base.was_given("scenario") {
            return sizes;
        }
        let rate = Some(load.request_rate.0).filter(|rate| rate.is_finite());
        let own_load = streams.map(|streams| (Vary::Concurrency, streams)).or(rate.map(|rate| (Vary::Rate, rate)));
        match (load.duration, own_load.filter(|_| !load.has_given_count())) {
            (Some(time), _) => sizes.screening = Some(vec![Override::Duration(Some(time.0.mul_f64(SCREENED_SHARE)))]),
            (None, None) => {
                let all = base.arrivals().unwrap_or(1) as f64;
                let least = streams.unwrap_or(0.0).max(FEWEST_SCREENED).min(all / 2.0);
                sizes.screening = Some(count((all * SCREENED_SHARE).max(least)));
            }
            (None, Some((vary, own))) => {
                let trial = Trial { load: own, length: 1 };
                let (pace, lengths) = if streams.is_some() {
                    (Pace::Closed, &CLOSED_LENGTHS[..])
                } else {
                    (Pace::Even, &PACED_LENGTHS[..])
                };
                let shortest = planner.arrivals_for(requests_for(trial, ATTAINMENT, pace, None), vary, trial) as f64;
                let of_length = |length: f64| count((shortest * length).max(streams.unwrap_or(0.0)));
                sizes.screening = Some(of_length(SCREENING_LENGTH));
                sizes.choices = lengths.iter().map(|&length| (length, of_length(length))).collect();
            }
        }
        sizes
    }

    pub fn longest(&self) -> &[Override] {
        self.choices.first().map_or(&self.full, |(_, overrides)| overrides)
    }

    /// By the first setting that works, so that all get the same load.
    pub fn settle(&mut self, screening: &Measured) {
        let length_s = screening.figure_from_due(Total::Duration).unwrap_or(0.0) / SCREENING_LENGTH;
        for (length, overrides) in std::mem::take(&mut self.choices) {
            self.full = overrides;
            if self.allowance.is_none_or(|allowance| length * length_s <= allowance.as_secs_f64()) {
                break;
            }
        }
    }
}
