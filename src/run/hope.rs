//! Whether a probe can still pass.

use crate::analysis::{OpeningWave, is_miss, pace_of};
use crate::record::Row;
use crate::settings::RunSpec;
use crate::stats::most_misses;
use crate::workload::{Phase, Plan, Survey};

pub struct Hope {
    /// `None` for a run that is no probe, or whose length is not known.
    allowed: Option<u64>,
    opening_wave: OpeningWave,
    misses: u64,
}

impl Hope {
    pub fn new(plan: &Plan, survey: &Survey, attainment: Option<f64>) -> Self {
        let load = plan.own_load();
        // A count of sessions says little of their requests.
        let planned =
            survey.complete.then_some(survey.requests).or(load.num_prompts.filter(|_| plan.sessions.is_none()));
        let attainment = attainment.filter(|_| plan.phase == Phase::Measured);
        let allowed = planned.zip(attainment).map(|(planned, share)| most_misses(planned, share, pace_of(&load)));
        Self { allowed, opening_wave: OpeningWave::of(&load), misses: 0 }
    }

    pub fn count(&mut self, row: Row, settings: &RunSpec) {
        self.misses += u64::from(self.allowed.is_some() && is_miss(row, settings) && !self.opening_wave.excuses(row));
    }

    pub fn is_lost(&self) -> bool {
        self.allowed.is_some_and(|most| self.misses > most)
    }
}
