//! Least squares with no negative coefficient, by the active set of Lawson and Hanson.

/// Of columns scaled to a length of 1. It shares a cost among columns that the rows cannot tell apart.
const RIDGE: f64 = 1e-7;
const NEGLIGIBLE: f64 = 1e-10;

/// The sums of products that a fit needs of its rows.
pub struct LeastSquares {
    products: Vec<Vec<f64>>,
    with_target: Vec<f64>,
}

impl LeastSquares {
    pub fn new(columns: usize) -> Self {
        Self { products: vec![vec![0.0; columns]; columns], with_target: vec![0.0; columns] }
    }

    pub fn add(&mut self, row: &[f64], target: f64, weight: f64) {
        for (column, &value) in row.iter().enumerate().filter(|(_, value)| **value != 0.0) {
            self.with_target[column] += weight * value * target;
            self.products[column].iter_mut().zip(row).for_each(|(sum, other)| *sum += weight * value * other);
        }
    }

    pub fn solve(&self) -> Vec<f64> {
        let columns = 0..self.with_target.len();
        let lengths =
            Vec::from_iter(columns.clone().map(|column| self.products[column][column].sqrt().max(f64::MIN_POSITIVE)));
        let mut scaled = Self::new(columns.len());
        for one in columns.clone() {
            scaled.with_target[one] = self.with_target[one] / lengths[one];
            columns.clone().for_each(|other| {
                scaled.products[one][other] = self.products[one][other] / lengths[one] / lengths[other]
            });
            scaled.products[one][one] += RIDGE;
        }
        scaled.solve_scaled().iter().zip(lengths).map(|(value, length)| value / length).collect()
    }

    fn solve_scaled(&self) -> Vec<f64> {
        let count = self.with_target.len();
        let mut solution = vec![0.0; count];
        let mut free = Vec::new();
        // Rounding could otherwise let one column come and go for ever.
        for _ in 0..4 * count {
            let explained = |column: usize| {
                self.products[column].iter().zip(&solution).map(|(sum, value)| sum * value).sum::<f64>()
            };
            let gains = (0..count)
                .filter(|column| !free.contains(column))
                .map(|column| (column, self.with_target[column] - explained(column)));
            let Some((best, _)) =
                gains.filter(|(_, gain)| *gain > NEGLIGIBLE).max_by(|one, other| one.1.total_cmp(&other.1))
            else {
                break;
            };
            free.push(best);
            self.descend(&mut free, &mut solution);
        }
        solution
    }

    /// Towards the best values of the free columns. One that reaches zero on the way is no longer free.
    fn descend(&self, free: &mut Vec<usize>, solution: &mut [f64]) {
        loop {
            let best = self.unconstrained(free);
            let blocked = free.iter().zip(&best).filter(|(_, value)| **value <= 0.0);
            let ways = blocked
                .map(|(&column, value)| (column, solution[column] / (solution[column] - value).max(f64::MIN_POSITIVE)));
            let first_zero = ways.min_by(|one, other| one.1.total_cmp(&other.1));
            let way = first_zero.map_or(1.0, |(_, way)| way);
            free.iter().zip(&best).for_each(|(&column, value)| solution[column] += way * (value - solution[column]));
            let Some((column, _)) = first_zero else { return };
            solution[column] = 0.0;
            free.retain(|&other| other != column);
        }
    }

    /// By Gauss and Jordan. The matrix is positive definite, so it needs no pivoting.
    fn unconstrained(&self, free: &[usize]) -> Vec<f64> {
        let row = |&one: &usize| {
            Vec::from_iter(free.iter().map(|&other| self.products[one][other]).chain([self.with_target[one]]))
        };
        let mut rows = Vec::from_iter(free.iter().map(row));
        for place in 0..rows.len() {
            let pivot = Vec::from_iter(rows[place].iter().map(|value| value / rows[place][place]));
            for row in &mut rows {
                let factor = row[place];
                row.iter_mut().zip(&pivot).for_each(|(value, pivots)| *value -= factor * pivots);
            }
            rows[place] = pivot;
        }
        rows.iter().map(|row| row[free.len()]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn solved(target: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut squares = LeastSquares::new(4);
        (1..=20).map(f64::from).for_each(|x| squares.add(&[1.0, x, 1e6 * x * x, 0.0], target(x), 1.0));
        squares.solve().iter().zip([1e2, 1e2, 1e8, 1e2]).map(|(value, scale)| (value * scale).round() / 1e2).collect()
    }

    #[test]
    fn it_finds_coefficients_of_any_scale_and_none_below_zero() {
        assert_eq!(solved(|x| 3.0 + 2.0 * x + 0.5 * x * x), [3.0, 2.0, 0.5, 0.0]);
        assert_eq!(solved(|x| 30.0 - x), [19.5, 0.0, 0.0, 0.0]);
    }
}
