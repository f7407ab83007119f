//! Makes the probes that the search for the highest load asks for.

use crate::analysis::{Finding, Latency, Total, pace_of};
use crate::error::{Result, require};
use crate::results::{Findings, FoundCapacity, Measured, in_percent};
use crate::settings::{CapacitySettings, Override, Vary};
use crate::stats::{
    FIRST_STREAMS, MOST_PROBES, Pace, Probe, SCOUT_STREAMS, Search, Stay, Trial, is_idle, requests_for,
};
use crate::study::forecast::waves;
use crate::study::moment::Moment;
use crate::study::order::Order;
use crate::study::planner::{Planner, USUAL_CEILING, check_replies};
use crate::study::strategy::{Action, Outline, Strategy, Study};
use crate::words::time_words;

/// After this many failed rates and no pass, it tries one request at a time, since low rates take long to probe.
const FAILURES_BEFORE_ALONE: usize = 2;
const REQUESTS_ALONE: u64 = 40;
/// That run settles it with this many times the allowed misses, and as many at least.
const HOPELESS_EXCESS: f64 = 3.0;
/// With random arrivals, a usual search's probes are together as long as so many of the shortest.
const USUAL_RANDOM_LENGTH: u32 = 20;
/// Until the answer is confirmed, a probe takes at most this share of the time that is left.
const SHARE_OF_TIME_LEFT: f64 = 0.4;
const LOWEST_RATE: f64 = 0.01;
/// A forecast takes this for the answer, in requests a second.
const USUAL_RATE: f64 = 10.0;

#[derive(Clone)]
pub struct Capacity {
    planner: Planner,
    pace: Pace,
    found: FoundCapacity,
    stage: Stage,
    stay: Option<Stay>,
    /// The shortest median E2EL of any probe.
    shortest_s: f64,
}

/// What the next run is, or the one in hand.
#[derive(Clone, Copy)]
enum Stage {
    /// It gives the rate to start from.
    Scout,
    Probe,
    /// It may be shorter than the search has asked, to fit the time.
    Probing {
        trial: Trial,
        is_shortened: bool,
    },
    /// One request at a time.
    Alone,
}

impl Capacity {
    pub fn new(mut planner: Planner, settings: &CapacitySettings) -> Result<Self> {
        let CapacitySettings { vary, attainment, tolerance, confirmations, demand, cost_per_hour } = *settings;
        let base = planner.base.clone();
        require!(!base.metrics.goodput.is_empty(), "capacity needs the SLO, such as --goodput ttft:500 tpot:50");
        let mut percents = [&base.metrics.metric_percentiles[..], &[in_percent(attainment)]].concat();
        percents.dedup();
        planner.always.push(Override::Percentiles(percents));
        // A failed request is a miss like any other.
        if !base.was_given("max-error-rate") {
            planner.always.push(Override::MaxErrorRate(1.0 - attainment + 1e-9));
        }
        if let Some(cap) = base.load.max_concurrency.filter(|_| vary == Vary::Rate) {
            planner.remarks.push(format!("This is with at most {cap} in flight: --max-concurrency may be the limit."));
        }
        let start = match vary {
            Vary::Concurrency => Some(base.load.max_concurrency.map_or(FIRST_STREAMS, |cap| cap as f64)),
            Vary::Rate => Some(base.load.request_rate.0).filter(|rate| rate.is_finite()),
        };
        let ceiling = planner.ceiling(vary);
        let pace = pace_of(&base.with(&planner.at_load(vary, 1.0, Some(1)))?.load);
        let found = FoundCapacity {
            vary,
            unit: planner.unit(vary),
            goodput: base.metrics.goodput,
            attainment,
            cost_per_hour,
            demand,
            search: Search {
                tolerance,
                confirmations,
                attainment,
                ..Search::new(start.unwrap_or(FIRST_STREAMS), ceiling, pace)
            },
            probes: Vec::new(),
            is_ceiling_the_clients: ceiling < planner.limits.max_load.unwrap_or(USUAL_CEILING).floor(),
            hopeless: None,
        };
        let stage = if start.is_some() { Stage::Probe } else { Stage::Scout };
        Ok(Self { planner, pace, found, stage, stay: None, shortest_s: f64::INFINITY })
    }

    /// Where the answer is likely to be, in the place of a scout.
    pub fn starting_at(mut self, load: Option<f64>) -> Self {
        if let Some(load) = load {
            self.found.search.start = load;
            self.stage = Stage::Probe;
        }
        self
    }

    pub fn found(&self) -> &FoundCapacity {
        &self.found
    }

    /// Of a usual search: its probes together, as so many of the shortest.
    fn search_time(&self, stay: Stay) -> String {
        let search = &self.found.search;
        let length = if search.is_random { USUAL_RANDOM_LENGTH } else { 8 + search.longest };
        let whole = self.planner.base.with(&self.overrides_for(Trial { load: stay.load, length }, Some(stay)));
        time_words(whole.map_or(0.0, |run| run.schedule_s().unwrap_or(waves(&run) * stay.seconds)))
    }

    /// `--num-prompts` or `--duration` is the length of the shortest probe.
    fn overrides_for(&self, trial: Trial, stay: Option<Stay>) -> Vec<Override> {
        let base = &self.planner.base;
        let length = f64::from(trial.length);
        let at_load = |count| self.planner.at_load(self.found.vary, trial.load, count);
        let count = match (base.arrivals().filter(|_| base.was_given("num-prompts")), base.load.duration) {
            // With fewer, the load would never be there.
            (Some(count), _) if self.pace == Pace::Closed => (count as f64).max(2.0 * trial.load) * length,
            (Some(count), _) => count as f64 * length,
            (None, Some(time)) if self.pace == Pace::Closed => {
                return [at_load(None), vec![Override::Duration(Some(time.0 * trial.length))]].concat();
            }
            (None, Some(time)) => (time.0.as_secs_f64() * trial.load).ceil().max(2.0) * length,
            (None, None) => {
                let requests = requests_for(trial, self.found.attainment, self.pace, stay);
                self.planner.arrivals_for(requests, self.found.vary, trial) as f64
            }
        };
        at_load(Some(count as u64))
    }

    /// With random arrivals, several short probes say more than a long one, and the last ones had better pass.
    fn planned_for_budget(&self, asked: Trial, moment: &Moment) -> Trial {
        let search = &self.found.search;
        let shortest = self.planner.base.with(&self.overrides_for(Trial { length: 1, ..asked }, self.stay));
        let shortest_s = shortest
            .ok()
            .filter(|run| search.is_random && run.target.fitted.is_none())
            .and_then(|run| run.schedule_s());
        let Some(lengths_left) = moment.seconds_left().zip(shortest_s).map(|(left_s, shortest_s)| left_s / shortest_s)
        else {
            return asked;
        };
        let length = asked.length.min((lengths_left * SHARE_OF_TIME_LEFT) as u32).max(1);
        let is_among_last = lengths_left * SHARE_OF_TIME_LEFT < 1.0;
        Trial { load: search.safe_load().filter(|_| is_among_last).unwrap_or(asked.load), length }
    }

    /// The time that is left is better spent on a shorter probe than on none.
    fn within_budget(&self, asked: Trial, moment: &Moment) -> Trial {
        let fits = |trial: &Trial| {
            self.planner.base.with(&self.overrides_for(*trial, self.stay)).is_ok_and(|run| moment.has_time_for(&run))
        };
        (1..=asked.length).rev().map(|length| Trial { length, ..asked }).find(fits).unwrap_or(asked)
    }

    fn probe(&mut self, trial: Trial) -> Result<Order> {
        let number = self.found.probes.len() as u32 + 1;
        let mut order = self.planner.order(
            self.overrides_for(trial, self.stay),
            Some((self.found.vary, trial.load)),
            Some(number),
        )?;
        order.context.attainment = Some(self.found.attainment);
        order.words.extend(order.spec.load.num_prompts.map(|count| format!(", {count} prompts")));
        order.words.extend(order.spec.schedule_s().map(|seconds| format!(", for {}", time_words(seconds))));
        Ok(order)
    }

    fn learn_from_scout(&mut self, scout: &Measured, moment: &mut Moment) -> Result<()> {
        let served = self.planner.tell_of_scout(scout, moment);
        check_replies(scout)?;
        self.found.search.start = if served > 0.0 { served } else { 1.0 };
        let stay = Stay { load: self.found.search.start, seconds: scout.stay_ms().unwrap_or(0.0) / 1e3 };
        if self.planner.base.target.fitted.is_none() {
            moment.observer.step(&format!("At this server's pace, it may take about {}.", self.search_time(stay)));
        }
        Ok(())
    }

    fn learn_from_probe(&mut self, run: Measured, trial: Trial) -> Result<()> {
        let passed = run.response.finding == Finding::KeptUp;
        if let Some(ms) = run.stay_ms().filter(|_| passed) {
            self.stay = Some(Stay { load: trial.load, seconds: ms / 1e3 });
        }
        if let Some(ms) = run.figure_from_due(Latency::E2el.median()) {
            self.shortest_s = self.shortest_s.min(ms / 1e3);
        }
        let is_paced = self.pace != Pace::Closed;
        let search = &mut self.found.search;
        search.add(Probe {
            trial,
            passed,
            misses: run.response.misses,
            was_idle: is_paced && (is_idle(trial.load, self.shortest_s) || trial.load < LOWEST_RATE),
            was_disturbed: run.response.disturbance.is_some(),
        });
        let count = search.probes.len();
        let deciding = (0..count).filter(|&place| search.decides(place)).count();
        if is_paced && search.decides(count - 1) && deciding == FAILURES_BEFORE_ALONE && search.answer().best.is_none()
        {
            self.stage = Stage::Alone;
        }
        let replied = if self.shortest_s.is_infinite() && count > 1 { check_replies(&run) } else { Ok(()) };
        self.found.probes.push(run);
        replied
    }

    fn is_hopeless(&self, alone: &Measured) -> bool {
        // A lower rate may well get past a rate limit that lets some through, or spare the client.
        let is_not_the_servers = [Finding::RateLimited, Finding::ClientLimit].contains(&alone.response.finding);
        let may_ease = is_not_the_servers && alone.figure_from_due(Total::Completed) > Some(0.0);
        let most_misses =
            (HOPELESS_EXCESS * (1.0 - self.found.attainment)).clamp(HOPELESS_EXCESS / REQUESTS_ALONE as f64, 0.9);
        // Under --max-load the requests have a rate too, and queue in the client for their one slot.
        !may_ease && 1.0 - alone.response.attained_once_sent >= most_misses
    }
}

impl Strategy for Capacity {
    fn next(&mut self, moment: &mut Moment) -> Result<Option<Action>> {
        if self.planner.is_out_of_time || self.found.hopeless.is_some() {
            return Ok(None);
        }
        let order = match self.stage {
            Stage::Scout => self.planner.scout(SCOUT_STREAMS, None)?,
            Stage::Alone => self.planner.scout(1.0, Some(REQUESTS_ALONE))?,
            Stage::Probe | Stage::Probing { .. } => {
                let Some(asked) = self.found.search.next() else { return Ok(None) };
                if self.found.probes.len() == MOST_PROBES {
                    let why = "the server is too erratic, or --tolerance too fine";
                    self.planner.remarks.push(format!("The search gave up after {MOST_PROBES} probes: {why}."));
                    return Ok(None);
                }
                let asked = self.planned_for_budget(asked, moment);
                let trial = self.within_budget(asked, moment);
                self.stage = Stage::Probing { trial, is_shortened: trial != asked };
                self.probe(trial)?
            }
        };
        Ok(Some(order.into()))
    }

    fn learn(&mut self, run: Measured, moment: &mut Moment) -> Result<()> {
        match std::mem::replace(&mut self.stage, Stage::Probe) {
            Stage::Scout => self.learn_from_scout(&run, moment)?,
            Stage::Alone => {
                self.planner.tell_of_scout(&run, moment);
                self.found.hopeless = Some(run).filter(|alone| self.is_hopeless(alone));
            }
            Stage::Probing { trial, is_shortened } => {
                self.planner.tell(&run, "passed; ", moment);
                self.planner.is_out_of_time = is_shortened;
                self.learn_from_probe(run, trial)?;
            }
            Stage::Probe => {}
        }
        Ok(())
    }
}

impl Study for Capacity {
    fn outline(&self) -> Result<Outline> {
        let FoundCapacity { vary, unit, search, .. } = &self.found;
        let usual = if *vary == Vary::Rate { USUAL_RATE } else { FIRST_STREAMS }.min(search.ceiling);
        let [quick, slow] = [1.0, 10.0].map(|seconds| self.search_time(Stay { load: usual, seconds }));
        Ok(Outline {
            forecast: format!(
                "Up to {MOST_PROBES} probes, of no more than {}. \
                 If the answer is {}: about {quick} where a reply takes 1 s, and {slow} where it takes 10 s.",
                unit.words(search.ceiling),
                unit.words(usual),
            ),
            widest: vec![self.planner.at_any_load(*vary)?],
            open_end: Some("Each further probe follows from those before it."),
        })
    }

    fn foreseen(&self) -> Result<Vec<Order>> {
        let mut search = self.clone();
        match (self.stage, self.found.search.next()) {
            (Stage::Probe, Some(trial)) => Ok(vec![search.probe(trial)?]),
            _ => Ok(vec![search.planner.scout(SCOUT_STREAMS, None)?]),
        }
    }

    fn findings(&self) -> Result<Option<Findings>> {
        Ok(Some(Findings::Capacity(self.found.clone())))
    }

    fn planner(&self) -> &Planner {
        &self.planner
    }
}
