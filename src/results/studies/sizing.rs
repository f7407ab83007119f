//! How many replicas a demand needs, and what they cost.

use super::capacity::FoundCapacity;
use super::measured::cost_of_a_million;
use crate::analysis::Total;
use crate::results::study_facts::Sizing;
use crate::words::{counted, decimal, rounded};

/// A twelfth of a year.
const HOURS_IN_A_MONTH: f64 = 730.0;

impl FoundCapacity {
    /// `None` with no `--demand`, or no load that passes.
    pub fn sizing(&self) -> Option<Sizing> {
        let demand = self.demand?;
        let capacity = self.load(self.search.answer().best?);
        // A demand that is just so many capacities must not need one more for a rounding error.
        let needed = |capacity: f64| (demand / capacity - 1e-9).ceil().max(1.0) as u64;
        let replicas = needed(capacity);
        let [low, high] = self.bracket();
        let cost_per_hour = self.cost_per_hour.map(|each| each * replicas as f64);
        let cost = |throughput| {
            cost_of_a_million(cost_per_hour, Some(self.best()?.figure_from_due(throughput)? * demand / capacity))
        };
        Some(Sizing {
            demand,
            replicas,
            replicas_bracket: [high, low].map(|end| end.map(needed)),
            headroom: replicas as f64 * capacity / demand - 1.0,
            cost_per_month: cost_per_hour.map(|cost| cost * HOURS_IN_A_MONTH),
            cost_per_million_output_tokens: cost(Total::OutputThroughput),
            cost_per_million_tokens: cost(Total::TokenThroughput),
        })
    }

    /// The answer, and what it takes for granted.
    pub(super) fn sizing_in_words(&self) -> Option<[String; 2]> {
        let sizing = self.sizing()?;
        let range = match sizing.replicas_bracket {
            [Some(fewest), Some(most)] if fewest < most => format!(" ({fewest} to {most}, by the bracket)"),
            [None, _] if sizing.replicas > 1 => " at most".into(),
            _ => String::new(),
        };
        let monthly = sizing.cost_per_month.map(|cost| format!(", for {} a month", rounded(cost)));
        let by_tokens = sizing
            .cost_per_million_output_tokens
            .map(|cost| format!(" and {} for a million output tokens", decimal(cost)));
        let answer = format!(
            "A demand of {} needs {}{range}, with {:.0}% of headroom{}{}.",
            self.unit.words(sizing.demand),
            counted(sizing.replicas as usize, "replica"),
            sizing.headroom * 100.0,
            monthly.unwrap_or_default(),
            by_tokens.unwrap_or_default(),
        );
        let assumption = "A replica is all that was measured here. The router is taken to give each an equal share and to keep \
                          sessions on theirs, and none is spare for a failure.";
        Some([answer, assumption.into()])
    }
}
