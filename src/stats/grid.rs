//! A space of choices with one value on each axis.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

/// Of a larger grid, so many points are drawn.
const MOST_CANDIDATES: usize = 3_000;
/// Between two values that have no order, where the ends of an ordered axis are 1 apart.
const UNORDERED_DISTANCE: f64 = 0.8;

/// A place on each axis.
pub type Point = Vec<usize>;

#[derive(Debug, Clone)]
pub struct Grid {
    pub axes: Vec<Axis>,
}

/// Each value's rank among the numbers, from 0 to 1. `None` for one that is no number.
#[derive(Debug, Clone)]
pub struct Axis(pub Vec<Option<f64>>);

impl Axis {
    pub fn of(numbers: &[Option<f64>]) -> Self {
        let steps = (numbers.iter().flatten().count().max(2) - 1) as f64;
        let rank = |own: f64| numbers.iter().flatten().filter(|&&other| other < own).count() as f64 / steps;
        Self(numbers.iter().map(|number| number.map(rank)).collect())
    }

    pub fn distance(&self, one: usize, other: usize) -> f64 {
        match (self.0[one], self.0[other]) {
            _ if one == other => 0.0,
            (Some(one), Some(other)) => (one - other).abs(),
            _ => UNORDERED_DISTANCE,
        }
    }
}

impl Grid {
    pub fn size(&self) -> f64 {
        self.axes.iter().map(|axis| axis.0.len() as f64).product()
    }

    /// All its points; or of a large grid some, with all that differ from `near` on just one axis.
    pub fn candidates(&self, near: Option<&Point>, random: &mut ChaCha8Rng) -> Vec<Point> {
        let places = |axis: usize| 0..self.axes[axis].0.len();
        let axes = 0..self.axes.len();
        if self.size() <= MOST_CANDIDATES as f64 {
            let extend = |points: Vec<Point>, axis| {
                points.iter().flat_map(|point| places(axis).map(move |place| [&point[..], &[place]].concat())).collect()
            };
            return axes.fold(vec![Vec::new()], extend);
        }
        let mut draw = || axes.clone().map(|axis| random.random_range(places(axis))).collect();
        let mut points = Vec::from_iter((0..MOST_CANDIDATES).map(|_| draw()));
        for (near, axis) in near.into_iter().flat_map(|near| axes.clone().map(move |axis| (near, axis))) {
            points.extend(places(axis).map(|place| moved(near, axis, place)));
        }
        points
    }

    /// The mean over the axes, from 0 in the middle to 1 at the ends.
    pub fn distance_from_middle(&self, point: &Point) -> f64 {
        let each =
            self.axes.iter().zip(point).map(|(axis, &place)| axis.0[place].map_or(0.0, |at| (2.0 * at - 1.0).abs()));
        each.sum::<f64>() / self.axes.len() as f64
    }
}

pub fn moved(point: &Point, axis: usize, place: usize) -> Point {
    let mut moved = point.clone();
    moved[axis] = place;
    moved
}
