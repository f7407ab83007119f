//! How likely a point of a grid is to fail, by those that have failed and those that have not.
//!
//! A failure is put down to a rule on one axis or two, such as "this value or above". Each rule that holds for it, and
//! for no point that worked, is weighed by how simple it is and by how many failures it explains.

use super::grid::{Grid, Point};

/// Against 1 for a rule on one axis.
const WEIGHT_OF_PAIR: f64 = 0.2;
const WEIGHT_OF_CHANCE: f64 = 0.1;
/// Too much of something fails more often than too little.
const WEIGHT_OF_TOO_LITTLE: f64 = 0.3;
/// For each further failure that a rule explains.
const SUPPORT: f64 = 4.0;

#[derive(Clone)]
struct Condition {
    axis: usize,
    /// For each place on it.
    holds: Vec<bool>,
}

#[derive(Clone)]
struct Rule {
    conditions: Vec<Condition>,
    weight: f64,
}

/// For each failure, the rules that may be its cause.
pub struct Hazards(Vec<Vec<Rule>>);

impl Rule {
    fn covers(&self, point: &Point) -> bool {
        self.conditions.iter().all(|condition| condition.holds[point[condition.axis]])
    }
}

fn rules_on_one_axis(grid: &Grid, failed: &Point) -> Vec<Rule> {
    let mut rules = Vec::new();
    for (axis, ranks) in grid.axes.iter().map(|axis| &axis.0).enumerate() {
        let own = ranks[failed[axis]];
        let mut add = |weight: f64, holds: &dyn Fn(usize) -> bool| {
            let holds = Vec::from_iter((0..ranks.len()).map(holds));
            if holds.contains(&false) {
                rules.push(Rule { conditions: vec![Condition { axis, holds }], weight });
            }
        };
        if own.is_some() {
            add(1.0, &|place| ranks[place] >= own);
            add(WEIGHT_OF_TOO_LITTLE, &|place| ranks[place].is_some() && ranks[place] <= own);
        }
        add(if own.is_some() { WEIGHT_OF_CHANCE } else { 1.0 }, &|place| place == failed[axis]);
    }
    rules
}

impl Hazards {
    pub fn of(grid: &Grid, worked: &[&Point], failed: &[&Point]) -> Self {
        let causes = |failure: &&Point| {
            let singles = rules_on_one_axis(grid, failure);
            let mut rules = singles.clone();
            for one in &singles {
                let others = singles.iter().filter(|other| other.conditions[0].axis > one.conditions[0].axis);
                rules.extend(others.map(|other| Rule {
                    conditions: [&one.conditions[..], &other.conditions].concat(),
                    weight: one.weight * other.weight * WEIGHT_OF_PAIR,
                }));
            }
            rules.retain(|rule| !worked.iter().any(|point| rule.covers(point)));
            for rule in &mut rules {
                rule.weight *= SUPPORT.powi(failed.iter().filter(|point| rule.covers(point)).count() as i32 - 1);
            }
            rules
        };
        Self(failed.iter().map(causes).collect())
    }

    pub fn chance_to_work(&self, point: &Point) -> f64 {
        let escapes = |rules: &Vec<Rule>| {
            let all: f64 = rules.iter().map(|rule| rule.weight).sum();
            let covering: f64 = rules.iter().filter(|rule| rule.covers(point)).map(|rule| rule.weight).sum();
            1.0 - covering / (all + WEIGHT_OF_CHANCE)
        };
        self.0.iter().map(escapes).product()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::grid::Axis;

    #[test]
    fn a_failure_is_blamed_on_what_no_working_point_shares() {
        let numbers = Axis::of(&[1.0, 2.0, 4.0, 8.0].map(Some));
        let grid = Grid { axes: vec![numbers.clone(), numbers, Axis::of(&[None, None])] };
        let hazards = Hazards::of(&grid, &[&vec![1, 3, 0], &vec![0, 0, 1]], &[&vec![2, 1, 0], &vec![2, 3, 1]]);
        assert!(hazards.chance_to_work(&vec![3, 2, 0]) < 0.2);
        assert!(hazards.chance_to_work(&vec![1, 1, 0]) > 0.8);
        assert!(Hazards::of(&grid, &[], &[]).chance_to_work(&vec![3, 3, 1]) == 1.0);
    }
}
