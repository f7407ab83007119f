//! Searches for the capacity, ranked by what each candidate costs within its SLO.

use super::table::Table;
use crate::results::{Candidate, Collection, LimitedBy, RunResult, candidates};
use crate::words::{decimal, percent, rounded};

const NOTE: &str = "The cheapest is first. With a demand, costs are of the replicas that it needs; without, of a server that is \
                    always at its capacity.";

/// One table for each SLO and demand that has several candidates.
pub fn by_cost(collection: &Collection) -> Vec<Table> {
    let table = |ranked: Vec<Candidate>| {
        let limits = ranked[0].result.goodput_limits().unwrap_or_default();
        let mut table = Table::new(format!("Cost within {limits}"), NOTE);
        let mut add = |heading, is_figure, cell: &dyn Fn(&Candidate) -> Option<String>| {
            table.add(heading, is_figure, ranked.iter().map(cell))
        };
        add("Candidate", false, &|one| Some(one.row.name()));
        add("Capacity", true, &|one| capacity_in_words(one.result));
        add("Replicas", true, &|one| Some(one.sizing()?.replicas.to_string()));
        add("Headroom", true, &|one| Some(format!("{:.0}%", one.sizing()?.headroom * 100.0)));
        add("Cost (month)", true, &|one| one.sizing()?.cost_per_month.map(rounded));
        add("Cost (1M out)", true, &|one| one.cost_of_a_million().map(decimal));
        add("Against the first", true, &|one| {
            Some(percent(one.cost / ranked[0].cost - 1.0)).filter(|_| ranked[0].cost > 0.0)
        });
        add("Verdict", false, &|one| Some(one.row.status()));
        table
    };
    candidates(collection).into_iter().map(table).collect()
}

/// Such as "12 req/s", or "at least 64 streams".
pub fn capacity_in_words(result: &RunResult) -> Option<String> {
    let found = result.capacity()?;
    let at_least = if found.limited_by == Some(LimitedBy::Server) { "" } else { "at least " };
    Some(format!("{at_least}{}", result.capacity_unit()?.words(found.load?)))
}
