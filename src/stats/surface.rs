//! What a grid's points are likely to give, by the few that were measured: a Gaussian process.
//!
//! So few points do not say how smooth it is, or how far the axes interact. So those are drawn from their posterior by a
//! short Markov chain, and each forecast is the mean over the draws.

use super::grid::{Grid, Point};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

const DRAWS: usize = 10;
const STEPS_BETWEEN_DRAWS: usize = 40;
const DRAWS_TO_SETTLE: usize = 3;
/// Each prior is even in the logarithm, between these.
const LENGTHS: (f64, f64) = (0.4, 4.0);
const SIZE_OF_AN_AXIS: (f64, f64) = (0.01, 0.4);
const SIZE_OF_INTERACTION: (f64, f64) = (0.01, 0.3);
const NOISE: (f64, f64) = (0.008, 0.06);
/// How far a hint is taken to hold, and the doubt in that.
const TRUST_IN_HINT: f64 = 0.7;
const DOUBT_OF_HINT: f64 = 0.4;

#[derive(Clone)]
pub struct Guess {
    pub point: Point,
    /// What is expected there for other reasons, on the scale of the levels and up to a constant.
    pub hint: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Forecast {
    pub level: f64,
    pub deviation: f64,
}

pub struct Surface {
    measured: Vec<Guess>,
    /// Of the levels less their hints.
    mean: f64,
    draws: Vec<Draw>,
}

/// The parameters of a covariance.
#[derive(Clone)]
struct Shape {
    /// For each axis: the variance of its own effect, and how alike each two of its places are.
    axes: Vec<(f64, Vec<Vec<f64>>)>,
    interaction: f64,
    noise: f64,
}

#[derive(Clone)]
struct Draw {
    shape: Shape,
    /// The rows of the covariance's Cholesky factor.
    factor: Vec<Vec<f64>>,
    /// The levels, with that factor's inverse applied.
    whitened: Vec<f64>,
}

fn log_uniform((low, high): (f64, f64), random: &mut ChaCha8Rng) -> f64 {
    random.random_range(low.ln()..high.ln()).exp()
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

/// Solves the lower triangle of as many rows as there are values.
fn whiten(factor: &[Vec<f64>], values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut solved = Vec::with_capacity(factor.len() + 1);
    for (row, value) in factor.iter().zip(values) {
        solved.push((value - dot(row, &solved)) / row[solved.len()]);
    }
    solved
}

impl Shape {
    fn first(grid: &Grid, random: &mut ChaCha8Rng) -> Self {
        let mut shape = Self { axes: vec![(0.0, Vec::new()); grid.axes.len()], interaction: 0.0, noise: 0.0 };
        (0..shape.parameters()).for_each(|parameter| shape.draw(parameter, grid, random));
        shape
    }

    fn parameters(&self) -> usize {
        2 + 2 * self.axes.len()
    }

    fn draw(&mut self, parameter: usize, grid: &Grid, random: &mut ChaCha8Rng) {
        match (parameter / 2, parameter % 2) {
            (0, 0) => self.interaction = log_uniform(SIZE_OF_INTERACTION, random).powi(2),
            (0, _) => self.noise = log_uniform(NOISE, random).powi(2),
            (axis, 0) => self.axes[axis - 1].0 = log_uniform(SIZE_OF_AN_AXIS, random).powi(2),
            (axis, _) => {
                let length = log_uniform(LENGTHS, random);
                let places = || 0..grid.axes[axis - 1].0.len();
                // Matérn's 3/2, which lets a curve bend sharply at a knee.
                let likeness = |one, other| {
                    let apart = 3f64.sqrt() * grid.axes[axis - 1].distance(one, other) / length;
                    (1.0 + apart) * (-apart).exp()
                };
                self.axes[axis - 1].1 =
                    places().map(|one| places().map(|other| likeness(one, other)).collect()).collect();
            }
        }
    }

    fn covariance(&self, one: &Guess, other: &Guess) -> f64 {
        let mut by_axes = 0.0;
        let mut together = self.interaction;
        for (axis, (variance, likeness)) in self.axes.iter().enumerate() {
            let likeness = likeness[one.point[axis]][other.point[axis]];
            by_axes += variance * likeness;
            together *= likeness;
        }
        // The constant leaves the mean level open.
        1.0 + by_axes + together + DOUBT_OF_HINT.powi(2) * one.hint * other.hint
    }
}

impl Draw {
    fn of(shape: Shape, measured: &[Guess], levels: &[f64]) -> Self {
        let mut factor: Vec<Vec<f64>> = Vec::new();
        for own in measured {
            let mut row = whiten(&factor, measured.iter().map(|other| shape.covariance(own, other)));
            row.push((shape.covariance(own, own) + shape.noise - dot(&row, &row)).max(shape.noise).sqrt());
            factor.push(row);
        }
        Self { whitened: whiten(&factor, levels.iter().copied()), shape, factor }
    }

    fn log_likelihood(&self) -> f64 {
        let log_determinant: f64 = self.factor.iter().map(|row| row[row.len() - 1].ln()).sum();
        -0.5 * dot(&self.whitened, &self.whitened) - log_determinant
    }
}

impl Surface {
    /// The levels are like logarithms: a difference of 0.01 is about 1%.
    pub fn fit(grid: &Grid, levels: Vec<(Guess, f64)>, random: &mut ChaCha8Rng) -> Self {
        let mut beyond_hints = Vec::from_iter(levels.iter().map(|(guess, level)| level - TRUST_IN_HINT * guess.hint));
        let mean = beyond_hints.iter().sum::<f64>() / levels.len().max(1) as f64;
        beyond_hints.iter_mut().for_each(|level| *level -= mean);
        let measured = Vec::from_iter(levels.into_iter().map(|(guess, _)| guess));

        let mut current = Draw::of(Shape::first(grid, random), &measured, &beyond_hints);
        let mut draws = Vec::new();
        for step in 1..=(DRAWS_TO_SETTLE + DRAWS) * STEPS_BETWEEN_DRAWS {
            let mut shape = current.shape.clone();
            shape.draw(step % shape.parameters(), grid, random);
            let proposed = Draw::of(shape, &measured, &beyond_hints);
            if random.random::<f64>().ln() < proposed.log_likelihood() - current.log_likelihood() {
                current = proposed;
            }
            draws.extend(step.is_multiple_of(STEPS_BETWEEN_DRAWS).then(|| current.clone()));
        }
        Self { measured, mean, draws: draws.split_off(DRAWS_TO_SETTLE) }
    }

    fn forecasts(&self, guess: &Guess) -> impl Iterator<Item = Forecast> {
        self.draws.iter().map(move |Draw { shape, factor, whitened }| {
            let shared = whiten(factor, self.measured.iter().map(|other| shape.covariance(guess, other)));
            Forecast {
                level: self.mean + TRUST_IN_HINT * guess.hint + dot(&shared, whitened),
                deviation: (shape.covariance(guess, guess) - dot(&shared, &shared)).max(1e-12).sqrt(),
            }
        })
    }

    pub fn forecast(&self, guess: &Guess) -> Forecast {
        let all = Vec::from_iter(self.forecasts(guess));
        let level = all.iter().map(|one| one.level).sum::<f64>() / DRAWS as f64;
        let variance = all.iter().map(|one| one.deviation.powi(2) + (one.level - level).powi(2)).sum::<f64>();
        Forecast { level, deviation: (variance / DRAWS as f64).sqrt() }
    }

    /// How far above that level the point is expected to be, where any shortfall counts as 0.
    pub fn expected_gain(&self, guess: &Guess, level: f64) -> f64 {
        let normal = Normal::standard();
        let gain = |forecast: Forecast| {
            let lead = (forecast.level - level) / forecast.deviation;
            forecast.deviation * (lead * normal.cdf(lead) + normal.pdf(lead))
        };
        self.forecasts(guess).map(gain).sum::<f64>() / DRAWS as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::grid::Axis;
    use rand::SeedableRng;

    #[test]
    fn it_learns_the_axis_that_matters_and_expects_most_of_its_untried_peak() {
        let axis = Axis::of(&[1.0, 2.0, 3.0, 4.0, 5.0].map(Some));
        let grid = Grid { axes: vec![axis.clone(), axis] };
        let guess = |point: [usize; 2]| Guess { point: point.into(), hint: 0.0 };
        let tried = [[0, 0], [0, 4], [1, 2], [1, 0], [3, 1], [3, 4], [4, 0], [4, 3]];
        let levels = tried.map(|point| (guess(point), -0.1 * (point[0] as f64 - 2.0).powi(2)));
        let surface = Surface::fit(&grid, levels.into(), &mut ChaCha8Rng::seed_from_u64(0));
        assert!((surface.forecast(&guess([0, 2])).level + 0.4).abs() < 0.05);
        assert!(surface.expected_gain(&guess([2, 2]), -0.1) > 3.0 * surface.expected_gain(&guess([3, 2]), -0.1));
    }
}
