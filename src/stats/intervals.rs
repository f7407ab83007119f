//! 95% confidence intervals: within one run, whose neighbouring requests are correlated, and between runs.
//! `docs/intervals.md` explains the methods, and `bench/simulations` measures them.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// On each side.
pub const TAIL: f64 = 0.025;
/// Stopping at the first narrow interval favours runs that happen to agree, so such an interval is made wider.
pub const TAIL_AFTER_STOPPING: f64 = 0.0125;
pub const FEWEST_RUNS_TO_STOP: usize = 5;
const BATCHES: usize = 10;
const FEWEST_SAMPLES: usize = 30;
/// The independent samples that a run must be worth: this many for each request of its memory, up to the second.
const WORTH_FOR_MEMORY: f64 = 16.0;
const ENOUGH_WORTH: f64 = 60.0;
/// A run that seems calm by luck also seems surer than it is. This widens those that are worth few samples.
const CAUTION: f64 = 180.0;
const FEWEST_SWINGS: usize = 20;
const FEWEST_BEYOND: f64 = 10.0;
/// The samples beyond a percentile come in clumps, of about this share of the memory. It takes a few of those.
const CLUMP: f64 = 0.4;
const FEWEST_CLUMPS: f64 = 6.0;
const FEWEST_CLUMPS_FOR_A_GUESS: f64 = 2.0;
const ENOUGH_BEYOND: f64 = 200.0;
/// The fewer clumps a run has, the likelier it has missed the worst. This lengthens its tail.
const TAIL_CAUTION: f64 = 6.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// One run's samples of a time, in the order of their requests.
pub struct Samples {
    values: Vec<f64>,
    sorted: Vec<f64>,
    /// `None` if the run is too short to say.
    reach: Option<Reach>,
}

#[derive(Clone, Copy)]
struct Reach {
    /// How many standard errors an interval spans on each side.
    errors: f64,
    memory: f64,
}

pub fn student(freedom: f64, tail: f64) -> Option<f64> {
    StudentsT::new(0.0, 1.0, freedom).ok().map(|student| -student.inverse_cdf(tail))
}

/// With the variance of one value. It needs two.
pub fn mean_and_variance(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.clone().count() as f64;
    let mean = values.clone().sum::<f64>() / count;
    (mean, values.map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0))
}

/// The mean of `of` and its standard error, from how the means of consecutive batches differ.
fn batch_error(values: &[f64], of: impl Fn(f64) -> f64 + Copy) -> (f64, f64) {
    let batch = |number: usize| &values[values.len() * number / BATCHES..values.len() * (number + 1) / BATCHES];
    let means: Vec<f64> =
        (0..BATCHES).map(batch).map(|batch| batch.iter().map(|&v| of(v)).sum::<f64>() / batch.len() as f64).collect();
    let mean = values.iter().map(|&value| of(value)).sum::<f64>() / values.len() as f64;
    (mean, (mean_and_variance(means.into_iter()).1 / BATCHES as f64).sqrt())
}

fn reach(values: &[f64]) -> Option<Reach> {
    let count = values.len() as f64;
    let (mean, variance) = mean_and_variance(values.iter().copied());
    if values.len() < FEWEST_SAMPLES || !variance.is_finite() {
        return None;
    }
    // Over how many requests one of them has its effect: by the batches, or by neighbours where those are too short.
    let together = values.windows(2).map(|pair| (pair[0] - mean) * (pair[1] - mean)).sum::<f64>() / count / variance;
    let by_batches = batch_error(values, |value| value).1.powi(2) * count / variance;
    let memory = by_batches.max((1.0 + together) / (1.0 - together)).max(1.0);
    let worth = count / memory;
    let caution = 1.0 + CAUTION * (1.0 - 1.0 / memory).powi(2) / worth;
    student(BATCHES as f64 - 1.0, TAIL)
        .map(|t| Reach { errors: t * caution, memory })
        .filter(|_| worth >= (WORTH_FOR_MEMORY * memory).min(ENOUGH_WORTH))
}

/// Times have long tails upwards, so their intervals reach further that way.
fn around(figure: f64, margin: f64) -> Interval {
    let high = if figure > 0.0 { figure * (margin / figure).min(5.0).exp() } else { figure };
    Interval { low: (figure - margin).max(0.0), high: high.max(figure + margin) }
}

impl Samples {
    pub fn new(values: Vec<f64>) -> Self {
        let mut sorted = values.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        Self { reach: reach(&values), values, sorted }
    }

    pub fn mean(&self) -> Option<Interval> {
        let reach = self.reach?;
        let (mean, error) = batch_error(&self.values, |value| value);
        Some(around(mean, reach.errors * error))
    }

    /// Whether the run has gone from low to high often enough to have shown its range, and the limit is at least as far
    /// beyond its largest sample as that is from the median.
    pub fn stays_far_below(&self, limit: f64) -> bool {
        let [low, middle, high, most] = [0.75, 0.5, 0.25, 0.0].map(|share| self.exceeded_by(share));
        let mut sides = self
            .values
            .iter()
            .filter(|&&value| value <= low || value >= high)
            .map(|&value| value >= high)
            .collect::<Vec<_>>();
        sides.dedup();
        (sides.len() >= FEWEST_SWINGS || low == high) && 2.0 * most - middle <= limit
    }

    /// The value that this share of the samples is above.
    fn exceeded_by(&self, share: f64) -> f64 {
        let rank = (1.0 - share).clamp(0.0, 1.0) * (self.sorted.len() - 1) as f64;
        let low = self.sorted[rank.floor() as usize];
        let high = self.sorted[rank.ceil() as usize];
        low + (high - low) * rank.fract()
    }

    pub fn percentile(&self, percent: f64) -> Option<Interval> {
        self.around_percentile(percent, FEWEST_CLUMPS, TAIL_CAUTION)
    }

    /// It answers sooner, and holds somewhat less often.
    pub fn rough_percentile(&self, percent: f64) -> Option<Interval> {
        self.around_percentile(percent, FEWEST_CLUMPS_FOR_A_GUESS, 0.0)
    }

    /// From the doubt in the share of samples above it (Woodruff, 1952).
    fn around_percentile(&self, percent: f64, fewest_clumps: f64, caution: f64) -> Option<Interval> {
        let count = self.values.len() as f64;
        let above = 1.0 - percent / 100.0;
        let Reach { errors, memory } = self.reach?;
        let beyond = count * above.min(1.0 - above) + 1e-9;
        let clump = 1.0 + (memory - 1.0) * CLUMP;
        if beyond < (fewest_clumps * clump).clamp(FEWEST_BEYOND, ENOUGH_BEYOND) {
            return None;
        }
        let figure = self.exceeded_by(above);
        let error = batch_error(&self.values, |value| f64::from(value > figure))
            .1
            .max((above * (1.0 - above) * clump / count).sqrt());
        let odds = above / (1.0 - above);
        let spread = errors * error / (above * (1.0 - above));
        let [low, high] = [spread, -spread].map(|step| self.exceeded_by(1.0 / (1.0 + 1.0 / (odds * step.exp()))));
        // The truth may lie beyond the largest sample, so a tail is also continued as it began.
        let slope = (figure - self.exceeded_by(above * std::f64::consts::E)).max(0.0)
            * (1.0 + caution * (clump - 1.0) / beyond);
        Some(Interval { low, high: if above <= 0.1 { high.max(figure + slope * spread) } else { high } })
    }
}

/// Of a rate, from each event's amount and the time since the one before.
pub fn of_rate(events: &[(f64, f64)]) -> Option<Interval> {
    let (amount, time) = events.iter().fold((0.0, 0.0), |all, event| (all.0 + event.0, all.1 + event.1));
    let rate = Some(amount / time).filter(|rate| rate.is_finite())?;
    let surpluses: Vec<f64> = events.iter().map(|(amount, time)| amount - rate * time).collect();
    let reach = reach(&surpluses)?;
    Some(around(rate, reach.errors * batch_error(&surpluses, |surplus| surplus).1 * events.len() as f64 / time))
}

/// The mean of one figure over independent runs, and its interval.
pub fn of_runs(figures: &[f64], tail: f64) -> (f64, Option<Interval>) {
    let count = figures.len() as f64;
    let (mean, variance) = mean_and_variance(figures.iter().copied());
    (mean, student(count - 1.0, tail).map(|t| around(mean, t * (variance / count).sqrt())))
}

impl Interval {
    pub fn ends(self) -> [f64; 2] {
        [self.low, self.high]
    }

    /// The farther end's distance from the figure, as a share of that.
    pub fn precision(self, figure: f64) -> f64 {
        ((self.high - figure).max(figure - self.low) / figure).max(0.0)
    }
}
