//! The search's winner against the baseline, in rounds that had no part in choosing it.

use super::measured::Measured;
use crate::stats::{Difference, Interval};

/// The rounds may end at this count, if the gain is then clear at a stricter level.
pub const ROUNDS_FOR_CLEAR_GAIN: usize = 3;
/// That level is as for one of so many figures. With the last round's, the intervals hold 95% of the time.
const STRICTER: usize = 4;
/// A smaller gain is not worth a change of settings.
pub const LEAST_GAIN: f64 = 0.01;

#[derive(Clone)]
pub struct Proof {
    /// A place among the trials.
    pub challenger: usize,
    /// The baseline first.
    pub rounds: Vec<[ProofRun; 2]>,
    pub is_higher_better: bool,
    /// No round is to come.
    pub has_ended: bool,
    pub has_ended_early: bool,
    pub has_lacked_time: bool,
}

#[derive(Clone)]
pub struct ProofRun {
    /// For each device, where that is the aim.
    pub figure: f64,
    pub run: Measured,
}

impl Proof {
    fn figures(&self, side: usize) -> Vec<f64> {
        self.rounds.iter().map(|round| round[side].figure).collect()
    }

    fn has_zeros(&self) -> bool {
        self.rounds.as_flattened().iter().any(|run| run.figure <= 0.0)
    }

    /// Geometric means, unless a figure is zero.
    pub fn levels(&self) -> [f64; 2] {
        let count = self.rounds.len() as f64;
        [0, 1].map(|side| match self.has_zeros() {
            true => self.figures(side).iter().sum::<f64>() / count,
            false => (self.figures(side).iter().map(|figure| figure.ln()).sum::<f64>() / count).exp(),
        })
    }

    /// Of the figure, as a share of the baseline's.
    pub fn change(&self) -> f64 {
        let [baseline, challenger] = self.levels();
        if baseline == challenger { 0.0 } else { challenger / baseline - 1.0 }
    }

    fn interval_among(&self, figures: usize) -> Option<Interval> {
        let [baseline, challenger] = [0, 1].map(|side| self.figures(side));
        let difference = match self.has_zeros() {
            _ if self.rounds.len() < 2 => return None,
            true => Difference::with_zeros(&baseline, &challenger),
            false => Difference::of_pairs(&Vec::from_iter(baseline.into_iter().zip(challenger))),
        };
        difference.interval(figures)
    }

    pub fn interval(&self) -> Option<Interval> {
        self.interval_among(if self.has_ended_early { STRICTER } else { 1 })
    }

    fn shows_gain(&self, interval: Option<Interval>) -> bool {
        interval.is_some_and(|Interval { low, high }| match self.is_higher_better {
            true => low > 0.0 && self.change() >= LEAST_GAIN,
            false => high < 0.0 && self.change() <= -LEAST_GAIN,
        })
    }

    pub fn may_end_early(&self) -> bool {
        self.rounds.len() == ROUNDS_FOR_CLEAR_GAIN && self.shows_gain(self.interval_among(STRICTER))
    }

    /// The time ended it before it could say anything.
    pub fn is_too_short(&self) -> bool {
        self.has_lacked_time && self.rounds.len() < ROUNDS_FOR_CLEAR_GAIN && !self.has_proven_gain()
    }

    pub fn has_proven_gain(&self) -> bool {
        self.has_ended && self.shows_gain(self.interval())
    }
}
