//! One figure of B against A: how far it has moved, and whether that passes `--fail-over`.

use crate::analysis::{
    Difference, FEWEST_EVENTS, Interval, Side, has_too_few_samples, is_higher_better, is_measured, is_of_limits,
    is_worse,
};
use crate::report::Saved;
use crate::settings::Benchmark;
use serde::Serialize;

/// How many standard errors an interval from one run spans on each side.
const ERRORS_IN_AN_INTERVAL: f64 = 2.26;

/// A test's runs on each side.
pub type Sides<'a> = [Vec<&'a Saved>; 2];

pub struct Change {
    pub test: usize,
    pub figure: String,
    pub levels: [f64; 2],
    pub difference: Option<Difference>,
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
pub enum Outcome {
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

impl Outcome {
    pub const ALL: [Self; 4] = [Self::Worse, Self::Better, Self::NotDistinguishable, Self::NotJudged];

    pub fn words(self) -> &'static str {
        ["worse", "better", "not distinguishable", "not judged"][self as usize]
    }
}

impl Change {
    /// `None` if a run lacks the figure.
    pub fn of(test: usize, figure: String, sides: &Sides, is_paired: bool, run_noise: f64) -> Option<Self> {
        let value = |saved: &&Saved| saved.figure(&figure).filter(|&value| is_measured(&figure, value));
        let [a, b] = sides.each_ref().map(|runs| runs.iter().map(value).collect::<Option<Vec<_>>>());
        let figures = [a?, b?];
        let has_few_samples = sides.iter().any(|runs| matches!(runs[..], [only] if is_too_short_for(only, &figure)));
        let (levels, difference) = if figures.iter().flatten().all(|&value| value > 0.0) {
            let [a, b] = [0, 1].map(|side| match figures[side][..] {
                [only] => Side::of_one_run(only, within_one_run(sides[side][0], &figure, only), run_noise),
                _ => Side::of_runs(&figures[side]),
            });
            let pairs = || Vec::from_iter(figures[0].iter().copied().zip(figures[1].iter().copied()));
            let difference = if is_paired { Difference::of_pairs(&pairs()) } else { Difference::between(a, b) };
            ([a.figure(), b.figure()], Some(difference))
        } else {
            let events = sides.iter().flatten().map(|saved| counted_by(saved, &figure).map(|(events, _)| events));
            let may_be_chance = events.sum::<Option<f64>>().is_some_and(|all| all > 0.0 && all < FEWEST_EVENTS);
            let means = figures.each_ref().map(|all| all.iter().sum::<f64>() / all.len() as f64);
            (means, (!may_be_chance).then(|| Difference::with_zeros(&figures[0], &figures[1])))
        };
        let (bend, mismatch) = (bend_of(sides, &figure, &figures), mismatch_of(sides, &figure));
        Some(Self { test, figure, levels, difference, noise: None, bend, has_few_samples, mismatch })
    }

    /// Between two searches, whose brackets give the interval.
    pub fn of_capacity(test: usize, sides: &Sides, levels: [f64; 2], interval: Option<Interval>) -> Self {
        let figure = String::from("capacity");
        let (bend, mismatch) = (bend_of(sides, &figure, &levels.map(|level| vec![level])), mismatch_of(sides, &figure));
        let noise = interval.map(|interval| [interval; 2]);
        Self { test, figure, levels, difference: None, noise, bend, has_few_samples: false, mismatch }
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

    pub fn outcome(&self) -> Outcome {
        match self.interval().filter(|_| self.mismatch.is_none()) {
            None => Outcome::NotJudged,
            Some(Interval { low, high }) if low > 0.0 || high < 0.0 => {
                if is_worse(&self.figure, low) {
                    Outcome::Worse
                } else {
                    Outcome::Better
                }
            }
            Some(_) if self.bend.low == 0.0 || self.bend.high.is_infinite() => Outcome::NotJudged,
            Some(_) => Outcome::NotDistinguishable,
        }
    }

    pub fn gate(&self, limit: f64) -> Gate {
        let losses = |interval: Interval| {
            let Interval { low, high } = self.with_doubt(interval);
            if is_higher_better(&self.figure) { [-high, -low] } else { [low, high] }
        };
        let is_past = |loss: f64| loss > limit + 1e-9;
        let [least_loss, _] = losses(Interval { low: self.size(), high: self.size() });
        match self.noise.filter(|_| self.mismatch.is_none()) {
            Some(_) if self.outcome() == Outcome::Worse && is_past(least_loss) => Gate::Shown,
            Some([_, likely]) if !is_past(losses(likely)[1]) => Gate::RuledOut,
            _ => Gate::Open,
        }
    }
}

fn is_too_short_for(saved: &Saved, figure: &str) -> bool {
    let percent = figure.strip_prefix('p').and_then(|rest| rest.split('_').next()?.parse().ok());
    let samples = saved.figure("completed").or(saved.figure("num_iters")).unwrap_or(0.0);
    percent.is_some_and(|percent| match saved.is_ours() {
        true => saved.interval(figure).is_none(),
        false => has_too_few_samples(samples, percent),
    })
}

/// For a figure that counts requests: how many it counted, and of how many.
fn counted_by(saved: &Saved, figure: &str) -> Option<(f64, f64)> {
    let (failed, completed) = (saved.figure("failed")?, saved.figure("completed")?);
    let events = match figure {
        "error_rate" | "failed" => failed,
        "good_share" | "request_goodput" => saved.figure("request_goodput")? * saved.figure("duration")?,
        _ => return None,
    };
    Some((events.round(), failed + completed))
}

/// `None` where the run is known to be too short or too unsteady to say.
fn within_one_run(saved: &Saved, figure: &str, value: f64) -> Option<Interval> {
    let counted = counted_by(saved, figure);
    let chance = counted.map_or(0.0, |(events, all)| ((1.0 - events / all).max(0.0) / events.max(1.0)).sqrt());
    let Interval { low, high } = match figure {
        "request_goodput" => {
            let served = saved.figure("request_throughput")?;
            let Interval { low, high } = within_one_run(saved, "request_throughput", served)?;
            Interval { low: value * low / served, high: value * high / served }
        }
        _ if counted.is_some() => Interval { low: value, high: value },
        _ if saved.is_ours() && saved.benchmark != Benchmark::Throughput && saved.ours("/method") != "in_process" => {
            saved.interval(figure)?
        }
        // Such a result has no interval however long it is, so the noise between runs stands for all of it.
        _ => (!is_too_short_for(saved, figure)).then_some(Interval { low: value, high: value })?,
    };
    let factor = (chance * ERRORS_IN_AN_INTERVAL).exp();
    Some(Interval { low: low / factor, high: high * factor })
}

fn bend_of(sides: &Sides, figure: &str, figures: &[Vec<f64>; 2]) -> Interval {
    let [a, b] = [0, 1].map(|side| {
        let (mut least, mut most) = (0.0, 0.0);
        for (saved, &value) in sides[side].iter().zip(&figures[side]) {
            let bounds = saved.doubts().bounds(figure, value);
            (least, most) = (least + bounds.least, most + bounds.most);
        }
        let reported: f64 = figures[side].iter().sum();
        [least, most].map(|bound| if bound == reported { 1.0 } else { bound / reported })
    });
    Interval { low: b[0] / a[1], high: b[1] / a[0] }
}

fn mismatch_of(sides: &Sides, figure: &str) -> Option<Mismatch> {
    fn differ<T: PartialEq>(sides: &Sides, by: impl Fn(&Saved) -> Option<T>) -> bool {
        let mut known = sides.iter().flatten().filter_map(|saved| by(saved));
        known.next().is_some_and(|first| known.any(|other| other != first))
    }
    let limits_differ =
        || differ(sides, Saved::goodput_limits) || differ(sides, |saved| saved.ours("/capacity/attainment").as_f64());
    match () {
        () if differ(sides, Saved::method_version) => Some(Mismatch::Method),
        () if is_of_limits(figure) && limits_differ() => Some(Mismatch::Limits),
        () => None,
    }
}
