//! Whether a figure differs between two sides. The work is on logarithms, so a difference is a share, unless a run's
//! figure is zero.

use super::intervals::{Interval, TAIL, mean_and_variance, student};

/// Fewer failures, or good requests, against none at all may be chance.
pub const FEWEST_EVENTS: f64 = 5.0;
/// On each side. It is a little under 2.5%, since real noise is not quite normal.
const REPORTS_TAIL: f64 = 0.02;
/// A gate passes only if every figure does, so this needs no sharing among them.
const GATES_TAIL: f64 = 0.05;
/// Figures that repeat to the last digit are still not known to be free of noise.
const LEAST_NOISE: f64 = 0.001;
/// Stands for a variance that is known well.
const AMPLE_FREEDOM: f64 = 1e3;
/// The degrees of freedom behind an interval from one run.
const FREEDOM_OF_A_RUN: f64 = 9.0;

/// The logarithm of B over A, and how well it is known.
#[derive(Debug, Clone, Copy)]
pub struct Difference {
    step: f64,
    /// Where a zero has no logarithm: A's mean. The step is then the plain difference of the means.
    plain_base: Option<f64>,
    /// Its standard error and degrees of freedom, if the data have any.
    doubt: Option<(f64, f64)>,
}

/// One side's logarithm, with its variance and degrees of freedom.
#[derive(Debug, Clone, Copy)]
pub struct Side {
    level: f64,
    doubt: Option<(f64, f64)>,
}

impl Side {
    /// The figures are above zero.
    pub fn of_runs(figures: &[f64]) -> Self {
        let count = figures.len() as f64;
        let (level, variance) = mean_and_variance(figures.iter().map(|f| f.ln()));
        Self { level, doubt: (count > 1.0).then(|| (variance.max(LEAST_NOISE.powi(2)) / count, count - 1.0)) }
    }

    /// One run cannot show how runs differ, so `run_noise` is taken for their standard deviation.
    pub fn of_one_run(figure: f64, interval: Option<Interval>, run_noise: f64) -> Self {
        let error = interval
            .zip(student(FREEDOM_OF_A_RUN, TAIL))
            .map(|(within, t)| (within.high / figure).ln().max((figure / within.low).ln()) / t);
        let doubt = error.filter(|error| error.is_finite()).map(|error| {
            let variance = error.powi(2) + run_noise.max(LEAST_NOISE).powi(2);
            (variance, (FREEDOM_OF_A_RUN * (variance / error.powi(2)).powi(2)).min(AMPLE_FREEDOM))
        });
        Self { level: figure.ln(), doubt }
    }

    pub fn figure(self) -> f64 {
        self.level.exp()
    }
}

impl Difference {
    /// Each pair was measured back to back.
    pub fn of_pairs(pairs: &[(f64, f64)]) -> Self {
        let Side { level, doubt } = Side::of_runs(&Vec::from_iter(pairs.iter().map(|(a, b)| b / a)));
        Self { step: level, plain_base: None, doubt: doubt.map(|(variance, freedom)| (variance.sqrt(), freedom)) }
    }

    /// Welch's test.
    pub fn between(a: Side, b: Side) -> Self {
        let doubt = a.doubt.zip(b.doubt).map(|((one, its), (other, others))| {
            let freedom = (one + other).powi(2) / (one.powi(2) / its + other.powi(2) / others);
            ((one + other).sqrt(), freedom.min(its + others))
        });
        Self { step: b.level - a.level, plain_base: None, doubt }
    }

    /// For figures of which some are zero. A single run's is taken as it is.
    pub fn with_zeros(a: &[f64], b: &[f64]) -> Self {
        let [a, b] = [a, b].map(|figures| {
            let count = figures.len() as f64;
            let (level, variance) = mean_and_variance(figures.iter().copied());
            let variance = if count > 1.0 { variance / count } else { 0.0 };
            Side { level, doubt: Some((variance, (count - 1.0).max(1.0))) }
        });
        Self { plain_base: Some(a.level), ..Self::between(a, b) }
    }

    pub fn can_be_judged(self) -> bool {
        self.doubt.is_some()
    }

    /// In shares: 0.05 is 5% more. It is wide enough that all the intervals of a report with so many hold together 95% of the time.
    pub fn interval(self, among: usize) -> Option<Interval> {
        self.with_tails(REPORTS_TAIL / among.max(1) as f64)
    }

    /// A change beyond either end is ruled out, 95% surely.
    pub fn not_ruled_out(self) -> Option<Interval> {
        self.with_tails(GATES_TAIL)
    }

    fn with_tails(self, tail: f64) -> Option<Interval> {
        let (error, freedom) = self.doubt?;
        let margin = student(freedom, tail)? * error;
        let share = |step: f64| match self.plain_base {
            None => step.exp_m1(),
            Some(_) if step == 0.0 => 0.0,
            Some(base) => (step / base).max(-1.0),
        };
        Some(Interval { low: share(self.step - margin), high: share(self.step + margin) })
    }
}
