//! B against A, figure by figure.

use crate::analysis::{Latency, Metric};
use crate::render::html::{Chart, ChartSeries, Mark, Scale};
use crate::render::table::Table;
use crate::results::{Change, ComparedTest, Comparison, Gate, NamedResult, SIDES};
use crate::stats::Interval;
use crate::words::{decimal, percent};

/// A larger share is not spelt out.
const WIDEST_SHOWN: f64 = 99.0;
const NOTE: &str =
    "A and B are geometric means of their runs. All the report's intervals hold together 95% of the time.";

pub fn table(comparison: &Comparison, test: &ComparedTest) -> Table {
    let rows = || test.changes.iter();
    let interval = |change: &Change| {
        let Interval { low, high } = change.interval().filter(|interval| interval.low.is_finite())?;
        let over = if high > WIDEST_SHOWN { "over " } else { "" };
        Some(format!("{} to {over}{}", percent(low), percent(high.min(WIDEST_SHOWN))))
    };
    let mark = |change: &Change| match comparison.gate(change) {
        Some(Gate::Shown) => "; past --fail-over",
        Some(Gate::Open) => "; may be past --fail-over",
        Some(Gate::RuledOut) | None => "",
    };
    let mut table = Table::new(format!("B against A: {}", test.name), NOTE);
    table.add("Figure", false, rows().map(|change| Some(change.metric.to_string())));
    for (side, name) in SIDES.iter().enumerate() {
        table.add(name, true, rows().map(|change| Some(decimal(change.levels[side]))));
    }
    table.add("Change", true, rows().map(|change| Some(percent(change.size()))));
    table.add("Interval", true, rows().map(interval));
    table.add("B is", false, rows().map(|change| Some(format!("{}{}", change.significance().words(), mark(change)))));
    table
}

/// Only where there is one test.
pub fn charts(comparison: &Comparison) -> Vec<Chart> {
    let [test] = &comparison.tests[..] else { return Vec::new() };
    let chart = |metric: Metric| {
        let line = |side: usize| {
            let point = |(run, number): (&NamedResult, u32)| {
                Some((format!("{} {number}", SIDES[side]), (f64::from(number), run.result.figure(metric)?)))
            };
            ChartSeries::dotted(&format!("c{side}"), Mark::Line, test.sides[side].iter().zip(1..).filter_map(point))
        };
        let most_runs = test.sides[0].len().max(test.sides[1].len());
        let across = (if comparison.is_paired { "round" } else { "run" }, Scale::UpTo(most_runs as f64));
        let mut chart =
            Chart::new(metric.to_string(), across, ("", Scale::Close), vec![line(0), line(1)])?.with_whole_x();
        chart.key = [0, 1].map(|side| (format!("c{side}"), SIDES[side].into())).into();
        Some(chart)
    };
    let (main, _) = test.sides[0][0].result.main_figure();
    [main, Latency::Ttft.median(), Latency::Tpot.median(), Latency::E2el.median()]
        .into_iter()
        .filter_map(chart)
        .collect()
}
