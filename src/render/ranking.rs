//! Rankings: of searches for the capacity by their cost, and of other variants by their throughput.

use super::table::Table;
use crate::analysis::Total;
use crate::results::{Candidate, Collection, Contender, LimitedBy, RunResult, candidates, contenders, families};
use crate::words::{decimal, percent, rounded, share_words};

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

pub fn by_throughput(collection: &Collection) -> Vec<Table> {
    let families = families(collection);
    contenders(&families).iter().map(|ranked| throughput_table(ranked)).collect()
}

fn throughput_table(ranked: &[Contender]) -> Table {
    let note = "Each is at its highest throughput, within the SLO if any of its loads is. A variant is on the frontier if, at some \
                load, no other has both more throughput and more speed for each user.";
    let mut table = Table::new("Ranking", note);
    let each = |cell: fn(&Contender) -> Option<String>| ranked.iter().map(cell);
    let throughput = |one: &Contender| one.point.figure(Total::OutputThroughput);
    table.add("Rank", true, (1..=ranked.len()).map(|rank| Some(rank.to_string())));
    table.add("Variant", false, each(|one| Some(one.family.name.clone())));
    table.add("Load", false, each(|one| Some(one.point.load())));
    table.add("Output (tok/s)", true, ranked.iter().map(|one| throughput(one).map(rounded)));
    table.add(
        "Against 1",
        true,
        ranked.iter().map(|one| Some(percent(throughput(one)? / throughput(&ranked[0])? - 1.0))),
    );
    table.add("Each user (tok/s)", true, each(|one| one.point.user_speed().map(rounded)));
    table.add("In SLO", true, each(|one| one.point.figure(Total::GoodShare).map(share_words)));
    table.add("Frontier", false, each(|one| one.is_on_frontier.then(|| "yes".into())));
    table
}
