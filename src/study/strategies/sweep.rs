//! One load after another: those of a list, or a range that it finds.

use crate::analysis::{Finding, Total};
use crate::error::{Result, require};
use crate::results::{Curve, CurvePoint, Findings, Measured, RepeatedRuns};
use crate::settings::{Override, RunSpec, SweepSpec, Vary};
use crate::stats::{Pace, SCOUT_STREAMS, Stay, Trial, requests_for, tidy};
use crate::study::forecast::{REPLY_TIMES_S, forecast_of_each};
use crate::study::moment::Moment;
use crate::study::order::Order;
use crate::study::planner::{Planner, USUAL_CEILING, check_replies};
use crate::study::strategy::{Action, Outline, Strategy, Study};
use crate::words::{counted, listed, time_words};
use std::collections::VecDeque;

/// Doubling ends after two steps in a row that each add less than this share to the throughput.
const LEAST_GAIN: f64 = 0.1;
const FLAT_STEPS: u32 = 2;
/// Of the highest throughput that the scouts saw.
const RATE_SHARES: [f64; 7] = [0.2, 0.4, 0.6, 0.75, 0.9, 1.0, 1.2];
/// A forecast takes this for that throughput, in requests a second.
const USUAL_PEAK: f64 = 10.0;
/// Scouts grow by this factor, until that adds less than the share below.
const SCOUT_STRIDE: f64 = 4.0;
const LEAST_SCOUT_GAIN: f64 = 0.25;
/// A point is as long as this many of the shortest probes for this attainment.
const POINT_LENGTH: u32 = 2;
const POINT_ATTAINMENT: f64 = 0.95;

#[derive(Clone)]
pub struct Sweep {
    planner: Planner,
    spec: SweepSpec,
    range: LoadRange,
    /// Those that are still to be measured. The first is in hand.
    loads: VecDeque<f64>,
    curve: Curve,
    stay: Option<Stay>,
    /// A run at the load in hand has met other trouble.
    was_disturbed: bool,
    has_discarded_last: bool,
}

#[derive(Clone, Copy)]
enum LoadRange {
    Listed,
    /// Concurrencies, until the throughput stops growing.
    Doubling {
        most_served: f64,
        flat_steps: u32,
    },
    /// For the highest throughput, with this many streams next.
    Scouting {
        streams: f64,
        peak: f64,
    },
    /// Rates around that, until the server falls behind.
    AroundPeak,
}

impl Sweep {
    pub fn new(mut planner: Planner, spec: &SweepSpec) -> Result<Self> {
        let vary = what_varies(&planner.base, spec)?;
        let mut shown = spec.points.sweep_summary_percentiles.clone();
        shown.sort_by(f64::total_cmp);
        let measured = planner.base.metrics.metric_percentiles.clone();
        planner.always.push(Override::Percentiles([&shown[..], &measured].concat()));
        let percents = if shown.is_empty() { measured } else { shown };

        let (range, loads) = match (spec.points.loads(), vary) {
            (Some((_, loads)), _) => (LoadRange::Listed, within_max_load(loads, &mut planner)?),
            (None, Vary::Concurrency) => {
                let ceiling = planner.ceiling(vary);
                let doubled =
                    std::iter::successors(Some(1.0), |&load| (load < ceiling).then(|| ceiling.min(load * 2.0)));
                (LoadRange::Doubling { most_served: 0.0, flat_steps: 0 }, doubled.collect())
            }
            (None, Vary::Rate) => {
                (LoadRange::Scouting { streams: SCOUT_STREAMS / SCOUT_STRIDE, peak: 0.0 }, Vec::new())
            }
        };
        // A scenario has a duration of its own.
        let unit = planner.unit(vary);
        let is_sized = ["num-prompts", "duration", "scenario"].iter().any(|flag| planner.base.was_given(flag));
        Ok(Self {
            planner,
            spec: SweepSpec { sizes_points: spec.sizes_points && !is_sized, ..spec.clone() },
            range,
            loads: loads.into(),
            curve: Curve { vary, unit, points: Vec::new(), percents, cost_per_hour: spec.points.cost_per_hour },
            stay: None,
            was_disturbed: false,
            has_discarded_last: false,
        })
    }

    /// `stay` is from the point before.
    fn overrides_at(&self, load: f64, stay: Option<Stay>) -> Vec<Override> {
        let vary = self.curve.vary;
        let pace = if vary == Vary::Rate { Pace::Even } else { Pace::Closed };
        let by_factor = self.spec.points.sweep_num_prompts_factor.map(|factor| factor * load as u64);
        let trial = Trial { load, length: POINT_LENGTH };
        let needed = || self.planner.arrivals_for(requests_for(trial, POINT_ATTAINMENT, pace, stay), vary, trial);
        self.planner.at_load(vary, load, by_factor.or((self.spec.sizes_points && load.is_finite()).then(needed)))
    }

    fn time_for(&self, loads: &[f64]) -> Result<String> {
        let runs_if_replies_take = |seconds| {
            let stays = [None].into_iter().chain(loads.iter().map(|&load| Some(Stay { load, seconds })));
            let runs = loads.iter().zip(stays).map(|(&load, stay)| self.overrides_at(load, stay));
            runs.map(|overrides| self.planner.base.with(&overrides)).collect::<Result<Vec<_>>>()
        };
        let [quick, slow] = REPLY_TIMES_S.map(runs_if_replies_take);
        Ok(forecast_of_each([&quick?, &slow?], self.spec.repeats.most_runs()))
    }

    fn order(&mut self, load: f64, number: u32) -> Result<Order> {
        let repeat = self.spec.repeats.are_asked().then_some(number);
        let mut order =
            self.planner.order(self.overrides_at(load, self.stay), Some((self.curve.vary, load)), repeat)?;
        order.words.extend(repeat.map(|number| format!(", run {number}")));
        order.words.extend(order.spec.schedule_s().map(|seconds| format!(", for {}", time_words(seconds))));
        Ok(order)
    }

    fn learn_from_scout(&mut self, scout: &Measured, streams: f64, peak: f64, moment: &mut Moment) -> Result<()> {
        let served = self.planner.tell_of_scout(scout, moment);
        if peak == 0.0 {
            check_replies(scout)?;
        }
        let ceiling = self.planner.ceiling(Vary::Rate);
        let has_grown = served >= peak * (1.0 + LEAST_SCOUT_GAIN);
        let streams = streams * SCOUT_STRIDE;
        let peak = served.max(peak);
        if has_grown && served < ceiling && scout.response.finding <= Finding::QueueGrew && streams <= USUAL_CEILING {
            self.range = LoadRange::Scouting { streams, peak };
            return Ok(());
        }
        let peak = if peak > 0.0 { peak } else { 1.0 }.min(ceiling);
        let mut rates = Vec::from(RATE_SHARES.map(|share| tidy(peak * share, false).min(ceiling)));
        rates.dedup();
        moment.observer.step(&format!("The rates take {}.", self.time_for(&rates)?));
        self.loads = rates.into();
        self.range = LoadRange::AroundPeak;
        Ok(())
    }

    /// Goes on to the next load, unless its last run shows that none is needed.
    fn end_point(&mut self, load: f64, last: &Measured) {
        let finding = last.response.finding;
        if let Some(ms) = last.stay_ms().filter(|_| finding == Finding::KeptUp) {
            self.stay = Some(Stay { load, seconds: ms / 1e3 });
        }
        self.loads.pop_front();
        self.was_disturbed = false;
        match &mut self.range {
            LoadRange::Doubling { most_served, flat_steps } => {
                let served = last
                    .figure_from_due(Total::TokenThroughput)
                    .or(last.figure_from_due(Total::RequestThroughput))
                    .unwrap_or(0.0);
                *flat_steps = if served < *most_served * (1.0 + LEAST_GAIN) { *flat_steps + 1 } else { 0 };
                *most_served = served.max(*most_served);
                if *flat_steps == FLAT_STEPS || finding != Finding::KeptUp {
                    self.loads.clear();
                } else if self.loads.is_empty() {
                    let words =
                        format!("It stopped at the ceiling of {load} (--max-load, or this machine's open files).");
                    self.planner.remarks.push(words);
                }
            }
            LoadRange::AroundPeak if finding > Finding::TooShort => self.loads.clear(),
            _ => {}
        }
    }
}

fn what_varies(base: &RunSpec, spec: &SweepSpec) -> Result<Vary> {
    let listed = spec.points.loads().map(|(vary, _)| vary);
    let by_flags = if base.load.request_rate.0.is_finite() { Vary::Rate } else { Vary::Concurrency };
    let vary = listed.or(spec.vary).unwrap_or(by_flags);
    require!(spec.vary.is_none_or(|asked| asked == vary), "--vary names another load than the list does");
    require!(
        listed.is_some() || !base.was_given(vary.flag()),
        "--{} is what the sweep varies; give it a list such as 1,2,4, or leave it out",
        vary.flag()
    );
    require!(
        vary == Vary::Concurrency || spec.points.sweep_num_prompts_factor.is_none(),
        "--sweep-num-prompts-factor is for concurrencies"
    );
    Ok(vary)
}

fn within_max_load(loads: Vec<f64>, planner: &mut Planner) -> Result<Vec<f64>> {
    let is_within = |load: &f64| planner.limits.max_load.is_none_or(|most| *load <= most);
    let (within, above): (Vec<_>, Vec<_>) = loads.into_iter().partition(is_within);
    require!(!within.is_empty(), "every load of the list is above --max-load");
    if !above.is_empty() {
        planner.remarks.push(format!("Left out, as above --max-load: {}.", listed(above)));
    }
    Ok(within)
}

impl Strategy for Sweep {
    fn next(&mut self, _: &mut Moment) -> Result<Option<Action>> {
        if let LoadRange::Scouting { streams, .. } = self.range {
            return Ok(Some(self.planner.scout(streams, None)?.into()));
        }
        let Some(&load) = self.loads.front() else { return Ok(None) };
        let made =
            self.curve.points.last().filter(|point| point.load == load).map_or(0, |point| point.repeats.runs.len());
        Ok(Some(self.order(load, made as u32 + 1)?.into()))
    }

    fn learn(&mut self, run: Measured, moment: &mut Moment) -> Result<()> {
        if let LoadRange::Scouting { streams, peak } = self.range {
            return self.learn_from_scout(&run, streams, peak, moment);
        }
        let Some(&load) = self.loads.front() else { return Ok(()) };
        self.planner.tell(&run, "", moment);
        // Trouble that comes a second time is the load's doing.
        let first_disturbance = run.response.disturbance.filter(|_| !self.was_disturbed);
        self.has_discarded_last = first_disturbance.is_some();
        if let Some(disturbance) = first_disturbance {
            self.was_disturbed = true;
            let load = self.curve.unit.words(load);
            self.planner
                .remarks
                .push(format!("A run at {load} failed while the server {disturbance}, and was made again."));
            return Ok(());
        }
        let is_first = self.curve.points.is_empty();
        let in_hand = self.curve.points.pop_if(|point| point.load == load);
        let mut point = in_hand.unwrap_or_else(|| CurvePoint { load, repeats: RepeatedRuns::new(&self.spec.repeats) });
        let added = point.repeats.add(run.clone());
        if point.repeats.are_enough() {
            self.end_point(load, &run);
        }
        self.curve.points.push(point);
        added?;
        if is_first { check_replies(&run) } else { Ok(()) }
    }
}

impl Study for Sweep {
    fn outline(&self) -> Result<Outline> {
        let vary = self.curve.vary;
        let ceiling = self.planner.ceiling(vary);
        let time = self.time_for(&Vec::from(self.loads.clone()))?;
        Ok(match self.range {
            LoadRange::Listed => {
                let highest = self
                    .loads
                    .back()
                    .map(|&load| self.planner.base.with(&self.overrides_at(load, self.stay)))
                    .transpose()?;
                Outline {
                    forecast: format!("{}: {time}.", counted(self.loads.len(), "point")),
                    widest: Vec::from_iter(highest),
                    open_end: (vary == Vary::Rate && self.spec.sizes_points)
                        .then_some("Where replies are slow, each point after the first gets more prompts."),
                }
            }
            LoadRange::Doubling { .. } => Outline {
                forecast: format!(
                    "Doubling the concurrency until throughput stops growing, to {ceiling} at most. All the way takes {time}."
                ),
                widest: vec![self.planner.at_any_load(vary)?],
                open_end: Some("It stops once the throughput no longer grows."),
            },
            LoadRange::Scouting { .. } | LoadRange::AroundPeak => Outline {
                forecast: format!(
                    "Scouting for the highest throughput, then {} rates around it, to {ceiling} at most. \
                     If that is {USUAL_PEAK} req/s: {}.",
                    RATE_SHARES.len(),
                    self.time_for(&RATE_SHARES.map(|share| share * USUAL_PEAK))?
                ),
                widest: vec![self.planner.at_any_load(vary)?],
                open_end: Some("Further scouts and the rates follow from that run."),
            },
        })
    }

    fn foreseen(&self) -> Result<Vec<Order>> {
        let mut sweep = self.clone();
        if let LoadRange::Scouting { streams, .. } = self.range {
            return Ok(vec![sweep.planner.scout(streams, None)?]);
        }
        let runs =
            self.loads.iter().flat_map(|&load| (1..=self.spec.repeats.most_runs()).map(move |number| (load, number)));
        runs.map(|(load, number)| sweep.order(load, number)).collect()
    }

    fn findings(&self) -> Result<Option<Findings>> {
        Ok(Some(Findings::Curve(self.curve.clone())))
    }

    fn planner(&self) -> &Planner {
        &self.planner
    }

    fn has_discarded_last(&self) -> bool {
        self.has_discarded_last
    }
}
