//! The time that a suite has left.

use super::steps::Step;
use crate::results::{Entry, State};
use crate::settings::TestKind;
use std::collections::HashMap;
use std::time::Duration;

/// What it has seen so far, as sums of seconds and counts.
#[derive(Default)]
pub struct Estimate {
    /// By name, from an earlier run in the folder.
    earlier_s: HashMap<String, f64>,
    startups: (f64, u32),
    /// What steps took beyond their schedule, by kind.
    rests: HashMap<(TestKind, bool), (f64, u32)>,
}

fn kind(step: &Step) -> (TestKind, bool) {
    (step.outline.kind, step.outline.schedule_s > 0.0)
}

fn mean((sum, count): (f64, u32)) -> Option<f64> {
    (count > 0).then(|| sum / f64::from(count))
}

impl Estimate {
    pub fn after(earlier: &[Entry]) -> Self {
        let timed = earlier.iter().filter(|entry| entry.state == State::Done);
        let earlier_s = timed.filter_map(|entry| Some((entry.part.name.clone(), entry.took_s?))).collect();
        Self { earlier_s, ..Self::default() }
    }

    pub fn learn(&mut self, step: &Step, took_s: f64, startup_s: Option<f64>) {
        let rest = self.rests.entry(kind(step)).or_default();
        *rest = (rest.0 + took_s - startup_s.unwrap_or(0.0) - step.outline.schedule_s, rest.1 + 1);
        self.startups = startup_s.map_or(self.startups, |time| (self.startups.0 + time, self.startups.1 + 1));
    }

    /// Such as ", about 12 minutes left". `running` is the server that is up.
    pub fn words<'a>(&self, steps: impl Iterator<Item = &'a Step>, mut running: Option<usize>) -> String {
        let mut left_s = 0.0;
        let mut is_whole = true;
        for step in steps {
            let starts = step.outline.launches && running.replace(step.server) != Some(step.server);
            let own_rest_s = self.rests.get(&kind(step)).copied().and_then(mean);
            // What was seen of vLLM's own benchmark has its loading in it.
            let adds_startup = starts && !(step.outline.is_in_process && own_rest_s.is_some());
            let startup_s = mean(self.startups).filter(|_| adds_startup).unwrap_or(0.0);
            let rest_s = own_rest_s.or(mean(self.rests.values().fold((0.0, 0), |all, r| (all.0 + r.0, all.1 + r.1))));
            let earlier_s = self.earlier_s.get(&step.part.name).copied();
            is_whole &= earlier_s.or(rest_s).is_some();
            left_s += earlier_s.unwrap_or((startup_s + step.outline.schedule_s + rest_s.unwrap_or(0.0)).max(0.0));
        }
        let left = Duration::try_from_secs_f64(left_s.min(1e9)).ok().filter(|left| left.as_secs() > 0);
        let how = if is_whole { "about" } else { "at least" };
        left.map(|left| format!(", {how} {} left", indicatif::HumanDuration(left))).unwrap_or_default()
    }
}
