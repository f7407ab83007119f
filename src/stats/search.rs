//! The search for the highest load that passes. It only says what to try next, and what is known.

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
/// With random arrivals, sure bounds are looked for in steps of this factor, so many on each side.
const BOUND_STEP: f64 = 1.1;
const BOUND_TRIES: i32 = 3;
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
    pub is_sure: bool,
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
    pub probes: Vec<Probe>,
}

/// With places in `probes`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Answer {
    pub best: Option<usize>,
    /// The lowest load that failed.
    pub limit: Option<usize>,
    pub is_confirmed: bool,
    /// The truth is between these. `None` where no probe was sure.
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
        let longest = if is_random { 16 } else { 2 };
        Self { start, ceiling, tolerance: 0.045, is_whole, is_random, longest, confirmations: 1, probes: Vec::new() }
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

    /// A load goes by its longest probe, and among equals by one that failed.
    fn verdicts(&self) -> impl Iterator<Item = (usize, &Probe)> + Clone {
        let rank = |(place, probe): (usize, &Probe)| (probe.trial.length, !probe.passed, place);
        let all = self.probes.iter().enumerate().filter(|(place, _)| self.decides(*place));
        all.clone().filter(move |&own| {
            all.clone().all(|other| other.1.trial.load != own.1.trial.load || rank(other) <= rank(own))
        })
    }

    pub fn answer(&self) -> Answer {
        let by_load = |one: &(usize, &Probe), other: &(usize, &Probe)| one.1.trial.load.total_cmp(&other.1.trial.load);
        let failed = self.verdicts().filter(|(_, probe)| !probe.passed);
        let limit = failed.clone().min_by(by_load);
        let passed = self
            .verdicts()
            .filter(|(_, probe)| probe.passed && limit.is_none_or(|(_, limit)| probe.trial.load < limit.trial.load));
        let best = passed.clone().max_by(by_load);
        let passes = |load: f64| self.probes.iter().filter(|probe| probe.passed && probe.trial.load >= load).count();
        Answer {
            best: best.map(|(place, _)| place),
            limit: limit.map(|(place, _)| place),
            is_confirmed: best.is_some_and(|(_, best)| {
                passes(best.trial.load) > self.confirmations && best.trial.length >= self.longest
            }),
            low: passed.filter(|(_, probe)| probe.is_sure).max_by(by_load).map(|(_, probe)| probe.trial.load),
            high: failed.filter(|(_, probe)| probe.is_sure).min_by(by_load).map(|(_, probe)| probe.trial.load),
        }
    }

    /// `None` when there is no more to learn.
    pub fn next(&self) -> Option<Trial> {
        if self.undecided_tries() > 0 {
            return self.probes.last().map(|last| last.trial).filter(|_| !self.is_stuck());
        }
        let answer = self.answer();
        let [best, limit] = [answer.best, answer.limit].map(|place| place.map(|place| self.probes[place]));
        let Some(best) = best else {
            let Some(limit) = limit else { return Some(self.trial(self.start, 1)) };
            let is_lowest = limit.was_idle || (self.is_whole && limit.trial.load <= 1.0);
            return match is_lowest {
                true => self.second_chance(limit),
                false => Some(self.trial(limit.trial.load / STRIDE, 1)),
            };
        };
        let load = best.trial.load;
        let narrowing = match limit.map(|limit| limit.trial.load) {
            None => Some(self.trial(load * STRIDE, 1)).filter(|trial| trial.load > load),
            Some(above) => {
                // A short probe flatters a server that is near its limit.
                let halvings = [3.0, 1.5, 1.2].iter().filter(|&&ratio| above / load < ratio && self.is_random).count();
                let middle = match self.probes.iter().any(|probe| probe.passed && probe.trial.load == above)
                    && !self.is_random
                {
                    // It passed and was not confirmed, so the limit is just below.
                    true => self.trial(
                        (above / (1.0 + self.tolerance * 0.8)).min(if self.is_whole { above - 1.0 } else { above }),
                        self.longest,
                    ),
                    false => self.trial((load * above).sqrt(), (1 << halvings).min(self.longest.div_ceil(2))),
                };
                Some(middle)
                    .filter(|middle| above / load > 1.0 + self.tolerance && load < middle.load && middle.load < above)
            }
        };
        let confirming = (!answer.is_confirmed).then(|| self.trial(load, self.longest));
        narrowing.or(confirming).or_else(|| self.second_chance(limit?)).or_else(|| self.sure_bound(load, &answer))
    }

    /// A short probe can also fail by bad luck.
    fn second_chance(&self, limit: Probe) -> Option<Trial> {
        let length = self.longest.div_ceil(2);
        (!limit.is_sure && limit.trial.length < length).then(|| self.trial(limit.trial.load, length))
    }

    fn sure_bound(&self, best: f64, answer: &Answer) -> Option<Trial> {
        let steps =
            |sign: i32| (1..=BOUND_TRIES).map(move |count| best * BOUND_STEP.powi(sign * count * (count + 1) / 2));
        let below = steps(-1).filter(|&load| answer.low.is_none_or(|low| load > low * (1.0 + self.tolerance)));
        let above = steps(1).filter(|&load| {
            answer.limit.is_some() && answer.high.is_none_or(|high| load * (1.0 + self.tolerance) < high)
        });
        let mut trials = below.chain(above).map(|load| self.trial(load, self.longest));
        trials.find(|trial| self.is_random && self.probes.iter().all(|probe| probe.trial != *trial))
    }

    fn trial(&self, load: f64, length: u32) -> Trial {
        Trial { load: tidy(load, self.is_whole).min(self.ceiling), length }
    }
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
            search.probes.push(Probe { trial, passed, is_sure: true, was_idle: false, was_disturbed });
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
