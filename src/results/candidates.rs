//! The searches for a capacity that can be set against each other by their cost.

use super::collection::Collection;
use super::grouping::grouped;
use super::row::ResultRow;
use super::run_result::RunResult;
use super::study_facts::Sizing;

pub struct Candidate<'a> {
    pub row: &'a ResultRow,
    pub result: &'a RunResult,
    /// A month's, with a demand, and else that of a million output tokens.
    pub cost: f64,
}

impl Candidate<'_> {
    pub fn sizing(&self) -> Option<&Sizing> {
        self.result.capacity()?.sizing.as_ref()
    }

    pub fn cost_of_a_million(&self) -> Option<f64> {
        self.sizing().map_or(self.result.capacity()?.cost_per_million_output_tokens, |sizing| {
            sizing.cost_per_million_output_tokens
        })
    }

    fn headroom(&self) -> f64 {
        self.sizing().map_or(0.0, |sizing| sizing.headroom)
    }
}

/// Groups of several that answer the same question, each with the cheapest first. Among equals, more headroom wins.
pub fn candidates(collection: &Collection) -> Vec<Vec<Candidate<'_>>> {
    let priced = collection.measured().filter_map(|(row, result)| {
        let found = result.capacity()?;
        let cost =
            found.sizing.as_ref().map_or(found.cost_per_million_output_tokens, |sizing| sizing.cost_per_month)?;
        Some(Candidate { row, result, cost })
    });
    let question = |one: &Candidate| {
        let found = one.result.capacity();
        let demand = one.sizing().map(|sizing| (sizing.demand, one.result.capacity_unit().map(|unit| unit.name())));
        format!("{:?}", (one.result.goodput_limits(), found.map(|found| found.attainment), demand))
    };
    let mut groups = grouped(priced, question);
    groups.retain(|group| group.len() > 1);
    for group in &mut groups {
        group.sort_by(|one, other| one.cost.total_cmp(&other.cost).then(other.headroom().total_cmp(&one.headroom())));
    }
    groups
}
