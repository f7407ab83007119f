//! The tables on parts of one run: its turns, context lengths, stages, servers and adapters, and AgentX's metrics.

use super::table::Table;
use crate::analysis::{Agentx, Group, Latency, Statistic};
use crate::results::RunResult;
use crate::words::{decimal, share_words};
use indexmap::IndexMap;

const MOST_ROWS: usize = 40;
pub const AGENTX_STATISTICS: [Statistic; 5] = [
    Statistic::Mean,
    Statistic::Percentile(50.0),
    Statistic::Percentile(75.0),
    Statistic::Percentile(90.0),
    Statistic::Percentile(95.0),
];
/// With their units.
pub const AGENTX_ROWS: [(&str, &str); 6] =
    [("ttft", "s"), ("e2el", "s"), ("itl", "s"), ("intvty", "tok/s"), ("e2e_norm_intvty", "tok/s"), ("qps", "1/s")];

/// `name` is the run's, where the titles need it.
pub fn tables(result: &RunResult, name: Option<&str>) -> Vec<Table> {
    let title = |what: &str| name.map_or_else(|| what.to_owned(), |name| format!("{name}: {}", what.to_lowercase()));
    let of_groups = result.of_requests().into_iter().flat_map(|all| {
        [
            groups(title("By stage"), "Stage", &all.by_stage, true),
            groups(title("By turn"), "Turn", &all.by_turn, false),
            groups(title("By context length"), "Prompt (tokens)", &all.by_context, false),
            groups(title("By server"), "Server", &all.by_server, false),
            groups(title("By adapter"), "Adapter", &all.by_adapter, false),
        ]
    });
    let of_agentx = result.ours().and_then(|ours| ours.agentx.as_ref()).map(|figures| agentx(title("AgentX"), figures));
    of_agentx.into_iter().chain(of_groups).filter(|table| table.height() > 0).collect()
}

fn groups(title: String, what: &str, groups: &IndexMap<String, Group>, has_rates: bool) -> Table {
    let note = if groups.len() > MOST_ROWS {
        "Latencies are medians. The result has more rows."
    } else {
        "Latencies are medians."
    };
    let mut table = Table::new(title, note);
    let shown = || groups.iter().take(MOST_ROWS);
    table.add(what, false, shown().map(|(name, _)| Some(name.clone())));
    let mut add = |heading: &str, cell: &dyn Fn(&Group) -> Option<String>| {
        table.add(heading, true, shown().map(|(_, group)| cell(group)))
    };
    add("Done", &|group| Some(group.completed.to_string()));
    add("Failed", &|group| Some(group.failed.to_string()));
    if has_rates {
        add("Tput (req/s)", &|group| group.request_throughput.map(decimal));
        add("Output Tput (tok/s)", &|group| group.output_throughput.map(decimal));
    }
    add("Mean prompt (tokens)", &|group| group.mean_input_tokens().map(|tokens| format!("{tokens:.0}")));
    add("Cached", &|group| group.cached_share().map(share_words));
    for latency in [Latency::Ttft, Latency::Tpot, Latency::E2el] {
        add(&latency.median().heading(), &|group| group.median_ms(latency).map(decimal));
    }
    table
}

fn agentx(title: String, figures: &Agentx) -> Table {
    let note =
        if figures.submission_valid { "It keeps the scenario's rules." } else { "It is not valid as a submission." };
    let mut table = Table::new(title, note);
    table.add("Metric", false, AGENTX_ROWS.map(|(name, unit)| Some(format!("{name} ({unit})"))));
    for statistic in AGENTX_STATISTICS {
        let cell = |(name, _): (&str, &str)| {
            figures.metrics.get(&format!("{statistic}_{name}")).map(|figure| format!("{figure:.3}"))
        };
        table.add(&statistic.capitalised(), true, AGENTX_ROWS.map(cell));
    }
    table
}
