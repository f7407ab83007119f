//! The search for the highest load that passes. It only says what to try next, and what is known.

use super::misses::Misses;
use super::pooling::{Estimate, Outcome, estimate};
use super::probe::Pace;

/// A search over rates starts at the rate that this many streams reach, and one over concurrencies at the second.
pub const SCOUT_STREAMS: f64 = 16.0;
pub const FIRST_STREAMS: f64 = 16.0;
pub const MOST_PROBES: usize = 30;
/// The shortest probe lasts this long, and for this many times a request's stay.
const SHORTEST_PROBE_S: f64 = 5.0;
const LONGEST_PROBE_S: f64 = 180.0;
const STAYS_IN_A_PROBE: f64 = 20.0;
const WAVES_IN_A_PROBE: f64 = 5.0;
const FEWEST_REQUESTS: f64 = 20.0;
/// Fewer requests than this in the server, on average, is an idle one.
const IDLE_OCCUPANCY: f64 = 0.05;
/// Until a pass and a fail are found, the load moves by this factor.
const STRIDE: f64 = 4.0;
const RANDOM_STRIDE: f64 = 2.0;
/// With random arrivals, the bracket is to be so many steps of the tolerance wide, and the answer so near its middle.
const STEPS_IN_BRACKET: f64 = 7.2;
const STEPS_FROM_MIDDLE: f64 = 0.3;
/// A probe there adds this share to all that the probes within the bracket have sent, up to the length below.
const GROWTH: f64 = 0.5;
const CLUMPS_IN_A_PROBE: f64 = 15.0;
const LONGEST_LENGTH: u32 = 64;
/// An attainment of 100% is searched for as this.
const LEAST_ALLOWED: f64 = 1e-4;
/// After so many tries at one probe that all decide nothing, the search ends.
const MOST_TRIES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Trial {
    pub load: f64,
    /// As a multiple of the shortest probe at that load.
    pub length: u32,
}

#[derive(Debug, Clone, Copy)]
pub struct Probe {
    pub trial: Trial,
    pub passed: bool,
    /// With random arrivals, unless something else than its misses made it fail.
    pub misses: Option<Misses>,
    /// Its requests hardly met each other, so a lower load would do no better.
    pub was_idle: bool,
    /// It failed while the server had other trouble, such as a restart.
    pub was_disturbed: bool,
}

#[derive(Debug, Clone)]
pub struct Search {
    pub start: f64,
    pub ceiling: f64,
    /// The bracket's width to reach, as a share.
    pub tolerance: f64,
    pub is_whole: bool,
    pub is_random: bool,
    /// The length of a probe that confirms.
    pub longest: u32,
    pub confirmations: usize,
    pub attainment: f64,
    pub probes: Vec<Probe>,
    /// With random arrivals, once a probe has decided.
    pub estimate: Option<Estimate>,
}

/// With places in `probes`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Answer {
    pub best: Option<usize>,
    /// The lowest load above it that failed.
    pub limit: Option<usize>,
    pub is_confirmed: bool,
    /// The truth is between these. `None` where no probe bounds it.
    pub low: Option<f64>,
    pub high: Option<f64>,
}

/// How long a request took under the last load that passed.
#[derive(Debug, Clone, Copy)]
pub struct Stay {
    pub load: f64,
    pub seconds: f64,
}

pub fn requests_for(Trial { load, length }: Trial, attainment: f64, pace: Pace, stay: Option<Stay>) -> u64 {
    // Near the limit, a little more load makes for a much longer stay.
    let stay_s = stay.map_or(0.0, |stay| stay.seconds * (load / stay.load).powi(4).clamp(1.0, 2.0));
    let by_load = match pace {
        Pace::Closed => load * WAVES_IN_A_PROBE,
        _ => load * (stay_s * STAYS_IN_A_PROBE).clamp(SHORTEST_PROBE_S, LONGEST_PROBE_S),
    };
    // With fewer, one miss would be too many.
    let for_one_miss = (1.0 / (1.0 - attainment)).min(1e3).round();
    by_load.max(for_one_miss).max(FEWEST_REQUESTS).ceil() as u64 * u64::from(length)
}

/// The stay is the shortest median of any probe so far.
pub fn is_idle(rate: f64, shortest_stay_s: f64) -> bool {
    rate * shortest_stay_s < IDLE_OCCUPANCY
}

impl Search {
    pub fn new(start: f64, ceiling: f64, pace: Pace) -> Self {
        let is_whole = pace == Pace::Closed;
        let is_random = matches!(pace, Pace::Random(_));
        let longest = if is_random { 4 } else { 2 };
        let (probes, estimate) = Default::default();
        Self {
            start,
            ceiling,
            tolerance: 0.045,
            is_whole,
            is_random,
            longest,
            confirmations: 1,
            attainment: 0.99,
            probes,
            estimate,
        }
    }

    pub fn add(&mut self, probe: Probe) {
        self.probes.push(probe);
        let outcome = |probe: &Probe| probe.misses.map_or(Outcome::Plain { passed: probe.passed }, Outcome::Counted);
        let outcomes = Vec::from_iter(self.deciding().map(|(_, probe)| (probe.trial.load, outcome(probe))));
        self.estimate = (self.is_random && !outcomes.is_empty()).then(|| estimate(&outcomes, self.allowed()));
    }

    fn allowed(&self) -> f64 {
        (1.0 - self.attainment).max(LEAST_ALLOWED)
    }

    fn deciding(&self) -> impl Iterator<Item = (usize, &Probe)> + Clone {
        self.probes.iter().enumerate().filter(|(place, _)| self.decides(*place))
    }

    /// An upset is the load's doing only if it comes twice in a row, and no higher load has passed.
    pub fn decides(&self, place: usize) -> bool {
        let Probe { trial, was_disturbed, .. } = self.probes[place];
        let came_before =
            self.probes[..place].last().is_some_and(|before| before.was_disturbed && before.trial == trial);
        !was_disturbed
            || (came_before && !self.probes.iter().any(|other| other.passed && other.trial.load > trial.load))
    }

    /// Whether it has ended on a probe that decided nothing, however often it was tried.
    pub fn is_stuck(&self) -> bool {
        self.undecided_tries() >= MOST_TRIES
    }

    fn undecided_tries(&self) -> usize {
        (0..self.probes.len()).rev().take_while(|&place| !self.decides(place)).count()
    }

    /// Whether the probes at this load passed together. Without counts, it goes by the longest, and among equals by one that failed.
    fn has_passed(&self, load: f64) -> bool {
        let probes = self.deciding().map(|(_, probe)| probe).filter(|probe| probe.trial.load == load);
        match probes.clone().map(|probe| probe.misses).collect::<Option<Vec<_>>>() {
            Some(counts) if counts.len() > 1 => {
                let spare = counts.iter().map(|counts| counts.requests * (1.0 - self.attainment) - counts.misses);
                spare.sum::<f64>() >= 0.0
            }
            _ => probes.max_by_key(|probe| (probe.trial.length, !probe.passed)).is_some_and(|probe| probe.passed),
        }
    }

    pub fn answer(&self) -> Answer {
        let load_of = |place: usize| self.probes[place].trial.load;
        let by_load = |one: &usize, other: &usize| load_of(*one).total_cmp(&load_of(*other));
        let places = |passed: bool| {
            let is_such = move |probe: &Probe| probe.passed == passed && self.has_passed(probe.trial.load) == passed;
            self.deciding().filter(move |(_, probe)| is_such(probe)).map(|(place, _)| place)
        };
        // With random arrivals, a load may pass or fail by luck.
        let most = match self.estimate {
            Some(estimate) => estimate.middle * self.steps(STEPS_FROM_MIDDLE),
            None => places(false).map(load_of).fold(f64::INFINITY, f64::min),
        };
        let by_length =
            |one: &usize, other: &usize| self.probes[*one].trial.length.cmp(&self.probes[*other].trial.length);
        let passes = places(true).filter(|&place| load_of(place) < most);
        let likely = passes.max_by(|one, other| by_load(one, other).then(by_length(one, other)));
        let best = likely.or_else(|| places(true).min_by(by_load).filter(|_| self.is_random));
        let is_above = |place: &usize| best.is_none_or(|best| load_of(*place) > load_of(best));
        let limit = places(false)
            .filter(is_above)
            .min_by(|one, other| by_load(one, other).then(by_length(other, one)).then(other.cmp(one)));

        let passes_from =
            |load: f64| self.probes.iter().filter(|probe| probe.passed && probe.trial.load >= load).count();
        let is_thorough = |best: usize| match self.estimate.filter(|_| limit.is_some()) {
            Some(estimate) => {
                self.is_narrow(estimate) && load_of(best) * self.steps(STEPS_FROM_MIDDLE) >= self.candidate(estimate)
            }
            None => self.probes[best].trial.length >= self.longest,
        };
        let [low, high] = [best, limit].map(|place| place.map(load_of));
        Answer {
            best,
            limit,
            is_confirmed: likely
                .is_some_and(|best| passes_from(load_of(best)) > self.confirmations && is_thorough(best)),
            low: low.map(|best| self.estimate.map_or(best, |estimate| round_down(estimate.low).min(best))),
            high: high
                .map(|limit| self.estimate.map_or(limit, |estimate| round_up(estimate.high).max(low.unwrap_or(0.0)))),
        }
    }

    /// The middle of what is known. `None` if no load has passed.
    pub fn likeliest(&self) -> Option<f64> {
        let Answer { low, high, best, .. } = self.answer();
        let passed = self.probes[best?].trial.load;
        Some(match (low.zip(high), self.estimate) {
            (Some(_), Some(estimate)) => estimate.middle,
            (Some((low, high)), None) if !self.is_whole || high > low + 1.0 => (low * high).sqrt(),
            _ => passed,
        })
    }

    fn steps(&self, count: f64) -> f64 {
        (1.0 + self.tolerance).powf(count)
    }

    fn is_narrow(&self, estimate: Estimate) -> bool {
        estimate.high <= estimate.low * self.steps(STEPS_IN_BRACKET)
    }

    /// `None` when there is no more to learn.
    pub fn next(&self) -> Option<Trial> {
        if self.undecided_tries() > 0 {
            return self.probes.last().map(|last| last.trial).filter(|_| !self.is_stuck());
        }
        let answer = self.answer();
        let [best, limit] = [answer.best, answer.limit].map(|place| place.map(|place| self.probes[place]));
        let Some(best) = best else { return limit.map_or(Some(self.trial(self.start, 1)), |limit| self.below(limit)) };
        let load = best.trial.load;
        let narrowing = match (limit, self.estimate) {
            (None, _) => Some(self.trial(load * self.stride_after(best), 1)).filter(|trial| trial.load > load),
            (Some(_), Some(estimate)) => return (!answer.is_confirmed).then(|| self.near(estimate)),
            (Some(limit), None) => self.between(load, limit.trial.load),
        };
        narrowing.or((!answer.is_confirmed).then(|| self.trial(load, self.longest)))
    }

    /// A probe that came near its limits, or did not go far beyond them, is followed by a shorter step.
    fn stride_after(&self, probe: Probe) -> f64 {
        let is_near = |counts: Misses| counts.nearness > 0.1 && counts.misses < counts.requests / 2.0;
        if probe.misses.is_some_and(is_near) { RANDOM_STRIDE } else { STRIDE }
    }

    /// While nothing has passed.
    fn below(&self, limit: Probe) -> Option<Trial> {
        let Trial { load, length } = limit.trial;
        let is_lowest = limit.was_idle || (self.is_whole && load <= 1.0);
        if !is_lowest {
            return Some(self.trial(load / self.stride_after(limit), 1));
        }
        // A short probe can fail by bad luck.
        let may_pass = limit.misses.is_some_and(|counts| counts.misses < counts.requests * self.allowed() * 5.0);
        (may_pass && length < self.longest).then(|| self.trial(load, self.longest))
    }

    fn between(&self, passed: f64, failed: f64) -> Option<Trial> {
        let middle = match self.probes.iter().any(|probe| probe.passed && probe.trial.load == failed) {
            // It passed and was not confirmed, so the limit is just below.
            true => {
                let below = failed / (1.0 + self.tolerance * 0.8);
                self.trial(if self.is_whole { below.min(failed - 1.0) } else { below }, self.longest)
            }
            false => self.trial((passed * failed).sqrt(), 1),
        };
        Some(middle).filter(|middle| failed / passed > self.steps(1.0) && passed < middle.load && middle.load < failed)
    }

    /// Loads are steps of the tolerance, so that probes meet at the same ones.
    fn step_of(&self, load: f64) -> f64 {
        load.ln() / self.tolerance.ln_1p()
    }

    fn near(&self, estimate: Estimate) -> Trial {
        if self.is_narrow(estimate) {
            return self.trial(self.candidate(estimate), self.shortest_length().ceil() as u32);
        }
        let within = self.probes.iter().filter(|probe| (estimate.low..=estimate.high).contains(&probe.trial.load));
        let so_far: u32 = within.map(|probe| probe.trial.length).sum();
        let length = (f64::from(so_far) * GROWTH).max(self.shortest_length()).ceil().min(LONGEST_LENGTH.into());
        self.trial(self.steps(self.step_of(estimate.middle).round()), length as u32)
    }

    /// The highest load up to the middle that may still be the answer. The first may have failed by luck, and gets another try.
    fn candidate(&self, estimate: Estimate) -> f64 {
        let top = self.step_of(estimate.middle).floor();
        let load_at = |down: usize| self.trial(self.steps(top - down as f64), 1).load;
        let is_open = |&down: &usize| {
            let tries = self.deciding().filter(|(_, probe)| probe.trial.load == load_at(down)).count();
            tries < 2 || self.has_passed(load_at(down))
        };
        load_at((0..MOST_PROBES).find(is_open).unwrap_or(MOST_PROBES))
    }

    /// A probe that holds few clumps of bad requests says little.
    fn shortest_length(&self) -> f64 {
        let last = self.probes.last().and_then(|probe| Some((probe.trial.length, probe.misses?)));
        let needed =
            last.map(|(length, counts)| f64::from(length) * CLUMPS_IN_A_PROBE * counts.clump / counts.requests);
        needed.unwrap_or(0.0).clamp(2.0, LONGEST_LENGTH.into())
    }

    /// For when the time is short: the load that is likeliest to be the best one that passes.
    pub fn safe_load(&self) -> Option<f64> {
        let answer = self.answer();
        let estimate = self.estimate.filter(|_| answer.limit.is_some())?;
        let load = self.trial((estimate.low * estimate.middle).sqrt(), 1).load;
        Some(load).filter(|&load| answer.best.is_none_or(|best| self.probes[best].trial.load < load))
    }

    fn trial(&self, load: f64, length: u32) -> Trial {
        Trial { load: tidy(load, self.is_whole).min(self.ceiling), length }
    }
}

/// So that a bracket's ends have three digits, and still hold all that they did.
fn round_down(load: f64) -> f64 {
    tidy(load * 0.995, false)
}

fn round_up(load: f64) -> f64 {
    tidy(load * 1.005, false)
}

/// Whole, or to three digits.
pub fn tidy(load: f64, is_whole: bool) -> f64 {
    if is_whole { load.round().max(1.0) } else { format!("{load:.2e}").parse().unwrap_or(load) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a server that keeps up to 20 requests a second. The closure says which probes meet other trouble.
    fn search(is_disturbed: impl Fn(usize, Trial) -> bool) -> Search {
        let mut search = Search::new(5.0, 1000.0, Pace::Even);
        while let Some(trial) = search.next() {
            let was_disturbed = is_disturbed(search.probes.len(), trial);
            let passed = trial.load <= 20.0 && !was_disturbed;
            search.add(Probe { trial, passed, misses: None, was_idle: false, was_disturbed });
            assert!(search.probes.len() < MOST_PROBES);
        }
        search
    }

    fn found(search: &Search) -> (Option<f64>, bool) {
        (search.answer().best.map(|best| search.probes[best].trial.load), search.answer().is_confirmed)
    }

    #[test]
    fn one_disturbance_at_any_probe_changes_nothing() {
        let calm = search(|_, _| false);
        assert_eq!(found(&calm), (Some(20.0), true));
        for disturbance in 0..calm.probes.len() {
            assert_eq!(found(&search(|place, _| place == disturbance)), found(&calm), "{disturbance}");
        }
    }

    #[test]
    fn a_load_that_kills_the_server_each_time_is_a_limit() {
        let (load, is_confirmed) = found(&search(|_, trial| trial.load > 12.0));
        assert!(is_confirmed);
        assert!((11.4..=12.0).contains(&load.unwrap()));
    }

    #[test]
    fn a_server_that_outlives_no_long_probe_gets_no_confirmed_capacity() {
        let search = search(|_, trial| trial.length > 1);
        assert!(search.is_stuck());
        assert!(!found(&search).1);
    }
}
