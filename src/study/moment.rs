//! What a strategy may know of the world.

use crate::run::Observer;
use crate::settings::RunSpec;
use std::time::Instant;

pub struct Moment<'a> {
    pub now: Instant,
    pub deadline: Option<Instant>,
    pub observer: &'a mut dyn Observer,
}

impl Moment<'_> {
    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|end| self.now >= end)
    }

    pub fn seconds_left(&self) -> Option<f64> {
        self.deadline.map(|end| end.saturating_duration_since(self.now).as_secs_f64())
    }

    /// As far as that does not depend on the server.
    pub fn has_time_for(&self, run: &RunSpec) -> bool {
        let needed_s = run.schedule_s().filter(|_| run.target.fitted.is_none()).unwrap_or(0.0);
        self.seconds_left().is_none_or(|left_s| needed_s < left_s)
    }
}
