//! One figure of B against A: how far it has moved, whether that is more than noise, and whether it passes a limit.
//! `compare`, the reports and `history compare` all judge by it.

use crate::analysis::{Bounds, Metric, Total, has_too_few_samples};
use crate::results::details::Method;
use crate::results::run_result::RunResult;
use crate::settings::Benchmark;
use crate::stats::{Difference, FEWEST_EVENTS, Interval, Side};
use serde::Serialize;

/// How many standard errors an interval from one run spans on each side.
const ERRORS_IN_AN_INTERVAL: f64 = 2.26;

/// A test's runs on each side.
pub type Sides<'a> = [Vec<&'a RunResult>; 2];

#[derive(Clone)]
pub struct Change {
    pub metric: Metric,
    pub levels: [f64; 2],
    difference: Option<Difference>,
    /// From the noise alone. The first holds together with the report's others.
    pub noise: Option<[Interval; 2]>,
    /// The least and most factor by which suspect runs may have bent B over A.
    bend: Interval,
    /// It is a percentile of a single run that is too short for it.
    pub has_few_samples: bool,
    pub mismatch: Option<Mismatch>,
}

/// Why the two sides' figures are not of one thing.
#[derive(Clone, Copy, PartialEq)]
pub enum Mismatch {
    Method,
    Limits,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Significance {
    Worse,
    Better,
    NotDistinguishable,
    NotJudged,
}

/// Of a loss by more than `--fail-over`.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    RuledOut,
    Shown,
    Open,
}

impl Significance {
    pub const ALL: [Self; 4] = [Self::Worse, Self::Better, Self::NotDistinguishable, Self::NotJudged];

    pub fn words(self) -> &'static str {
        ["worse", "better", "not distinguishable", "not judged"][self as usize]
    }
}

impl Change {
    /// `None` if a run lacks the figure, or has it in another unit. Its noise is still to be set.
    pub fn of(metric: Metric, sides: &Sides, is_paired: bool, run_noise: f64) -> Option<Self> {
        let value = |result: &&RunResult| result.figure(metric).filter(|&value| metric.is_measured(value));
        let [a, b] = sides
            .each_ref()
            .map(|runs| runs.iter().map(value).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()));
        let figures = [a?, b?];
        if metric == Total::Capacity {
            return Self::of_capacity(sides, &figures);
        }
        let has_few_samples = sides.iter().any(|runs| matches!(runs[..], [only] if is_too_short_for(only, metric)));
        let (levels, difference) = if figures.iter().flatten().all(|&value| value > 0.0) {
            let [a, b] = [0, 1].map(|side| match figures[side][..] {
                [only] => Side::of_one_run(only, within_one_run(sides[side][0], metric, only), run_noise),
                _ => Side::of_runs(&figures[side]),
            });
            let pairs = || Vec::from_iter(figures[0].iter().copied().zip(figures[1].iter().copied()));
            let difference = if is_paired { Difference::of_pairs(&pairs()) } else { Difference::between(a, b) };
            ([a.figure(), b.figure()], Some(difference))
        } else {
            let events = sides.iter().flatten().map(|result| counted_by(result, metric).map(|(events, _)| events));
            let may_be_chance = events.sum::<Option<f64>>().is_some_and(|all| all > 0.0 && all < FEWEST_EVENTS);
            let means = figures.each_ref().map(|all| mean(all));
            (means, (!may_be_chance).then(|| Difference::with_zeros(&figures[0], &figures[1])))
        };
        let bend = bend_of(sides, metric, &figures);
        Some(Self {
            metric,
            levels,
            difference,
            noise: None,
            bend,
            has_few_samples,
            mismatch: mismatch_of(sides, metric),
        })
    }

    /// The searches' brackets give the interval: a side's capacity may lie in any of its own.
    fn of_capacity(sides: &Sides, loads: &[Vec<f64>; 2]) -> Option<Self> {
        if differ(sides, |result| result.capacity()?.vary) {
            return None;
        }
        let metric = Total::Capacity.into();
        let [a, b] = sides.each_ref().map(|searches| widest_bracket(searches));
        let interval = Interval { low: b.low / a.high - 1.0, high: b.high / a.low - 1.0 };
        let is_closed = [a, b].iter().all(|side| side.low > 0.0 && side.high.is_finite());
        let are_apart = a.high < b.low || b.high < a.low;
        Some(Self {
            metric,
            levels: loads.each_ref().map(|loads| mean(loads)),
            difference: None,
            noise: (is_closed || are_apart).then_some([interval; 2]),
            bend: bend_of(sides, metric, loads),
            has_few_samples: false,
            mismatch: mismatch_of(sides, metric),
        })
    }

    /// A new figure against the level of a history, whose scatter gives the interval. `bounds` are the new one's.
    pub fn from_level(metric: Metric, levels: [f64; 2], noise: Interval, bounds: Bounds) -> Self {
        let bend = bend_within(bounds, levels[1]);
        // Equal figures show no scatter, and are still no finer than this.
        let step = 1.0 + metric.resolution();
        let noise = Interval { low: (1.0 + noise.low) / step - 1.0, high: (1.0 + noise.high) * step - 1.0 };
        Self { metric, levels, difference: None, noise: Some([noise; 2]), bend, has_few_samples: false, mismatch: None }
    }

    pub fn can_be_judged(&self) -> bool {
        self.difference.is_some_and(Difference::can_be_judged)
    }

    /// `among` is how many changes are judged together.
    pub fn set_noise(&mut self, among: usize) {
        if let Some(difference) = self.difference {
            self.noise = difference.interval(among).zip(difference.not_ruled_out()).map(Into::into);
        }
    }

    /// Infinite if it is from zero.
    pub fn size(&self) -> f64 {
        if self.levels[0] == self.levels[1] { 0.0 } else { self.levels[1] / self.levels[0] - 1.0 }
    }

    pub fn is_suspect(&self) -> bool {
        self.bend != Interval { low: 1.0, high: 1.0 }
    }

    fn with_doubt(&self, Interval { low, high }: Interval) -> Interval {
        // An unbounded doubt outweighs even a change to or from zero.
        let bent =
            |share: f64, factor: f64| if factor.is_normal() { (1.0 + share) * factor - 1.0 } else { factor - 1.0 };
        if self.is_suspect() {
            Interval { low: bent(low, self.bend.low), high: bent(high, self.bend.high) }
        } else {
            Interval { low, high }
        }
    }

    pub fn interval(&self) -> Option<Interval> {
        self.noise.map(|[shown, _]| self.with_doubt(shown))
    }

    pub fn significance(&self) -> Significance {
        match self.interval().filter(|_| self.mismatch.is_none()) {
            None => Significance::NotJudged,
            Some(Interval { low, high }) if low > 0.0 || high < 0.0 => {
                if self.metric.is_worse(low) {
                    Significance::Worse
                } else {
                    Significance::Better
                }
            }
            Some(_) if self.bend.low == 0.0 || self.bend.high.is_infinite() => Significance::NotJudged,
            Some(_) => Significance::NotDistinguishable,
        }
    }

    pub fn gate(&self, limit: f64) -> Gate {
        let losses = |interval: Interval| {
            let Interval { low, high } = self.with_doubt(interval);
            if self.metric.is_higher_better() { [-high, -low] } else { [low, high] }
        };
        let is_past = |loss: f64| loss > limit + 1e-9;
        let [least_loss, _] = losses(Interval { low: self.size(), high: self.size() });
        match self.noise.filter(|_| self.mismatch.is_none()) {
            Some(_) if self.significance() == Significance::Worse && is_past(least_loss) => Gate::Shown,
            Some([_, likely]) if !is_past(losses(likely)[1]) => Gate::RuledOut,
            _ => Gate::Open,
        }
    }
}

fn mean(figures: &[f64]) -> f64 {
    figures.iter().sum::<f64>() / figures.len() as f64
}

/// An end that a search has left open is zero or infinite.
fn widest_bracket(searches: &[&RunResult]) -> Interval {
    let mut widest = Interval { low: f64::INFINITY, high: 0.0 };
    for search in searches {
        let [low, high] = search.capacity().map(|found| found.bracket).unwrap_or_default();
        widest.low = widest.low.min(low.unwrap_or(0.0));
        widest.high = widest.high.max(high.unwrap_or(f64::INFINITY));
    }
    widest
}

fn is_too_short_for(result: &RunResult, metric: Metric) -> bool {
    let samples = result.figure(Total::Completed).or(result.figure(Total::Batches)).unwrap_or(0.0);
    metric.percent().is_some_and(|percent| match result.ours() {
        Some(_) => result.interval(metric).is_none(),
        None => has_too_few_samples(samples, percent),
    })
}

/// For a figure that counts requests: how many it counted, and of how many.
fn counted_by(result: &RunResult, metric: Metric) -> Option<(f64, f64)> {
    let failed = result.figure(Total::Failed)?;
    let events = match metric {
        Metric::Total(Total::ErrorRate | Total::Failed) => failed,
        Metric::Total(Total::GoodShare | Total::RequestGoodput) => {
            result.figure(Total::RequestGoodput)? * result.figure(Total::Duration)?
        }
        _ => return None,
    };
    Some((events.round(), failed + result.figure(Total::Completed)?))
}

/// `None` where the run is known to be too short or too unsteady to say.
fn within_one_run(result: &RunResult, metric: Metric, value: f64) -> Option<Interval> {
    let counted = counted_by(result, metric);
    let chance = counted.map_or(0.0, |(events, all)| ((1.0 - events / all).max(0.0) / events.max(1.0)).sqrt());
    let has_intervals = result.ours().is_some()
        && result.benchmark != Benchmark::Throughput
        && result.method() != Some(Method::InProcess);
    let Interval { low, high } = match metric {
        Metric::Total(Total::RequestGoodput) => {
            let served = result.figure(Total::RequestThroughput)?;
            let Interval { low, high } = within_one_run(result, Total::RequestThroughput.into(), served)?;
            Interval { low: value * low / served, high: value * high / served }
        }
        _ if counted.is_some() => Interval { low: value, high: value },
        _ if has_intervals => result.interval(metric)?,
        // Such a result has no interval however long it is, so the noise between runs stands for all of it.
        _ => (!is_too_short_for(result, metric)).then_some(Interval { low: value, high: value })?,
    };
    let factor = (chance * ERRORS_IN_AN_INTERVAL).exp();
    Some(Interval { low: low / factor, high: high * factor })
}

/// The bounds as factors of the figure.
fn bend_within(bounds: Bounds, reported: f64) -> Interval {
    let [low, high] = [bounds.least, bounds.most].map(|bound| if bound == reported { 1.0 } else { bound / reported });
    Interval { low, high }
}

fn bend_of(sides: &Sides, metric: Metric, figures: &[Vec<f64>; 2]) -> Interval {
    let [a, b] = [0, 1].map(|side| {
        let mut sum = Bounds::exactly(0.0);
        for (result, &value) in sides[side].iter().zip(&figures[side]) {
            let bounds = result.bounds(metric, value);
            sum.least += bounds.least;
            sum.most += bounds.most;
        }
        bend_within(sum, figures[side].iter().sum())
    });
    Interval { low: b.low / a.high, high: b.high / a.low }
}

pub(super) fn differ<T: PartialEq>(sides: &Sides, by: impl Fn(&RunResult) -> Option<T>) -> bool {
    let mut known = sides.iter().flatten().filter_map(|result| by(result));
    known.next().is_some_and(|first| known.any(|other| other != first))
}

fn mismatch_of(sides: &Sides, metric: Metric) -> Option<Mismatch> {
    let limits_differ =
        || differ(sides, RunResult::goodput_limits) || differ(sides, |result| result.capacity()?.attainment);
    match () {
        () if differ(sides, RunResult::method_version) => Some(Mismatch::Method),
        () if metric.is_of_limits() && limits_differ() => Some(Mismatch::Limits),
        () => None,
    }
}
