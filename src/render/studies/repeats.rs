//! The means of repeated runs.

use crate::analysis::Metric;
use crate::render::html::{Chart, ChartSeries, Mark, Scale};
use crate::render::table::Table;
use crate::results::{Measured, RepeatedRuns};
use crate::stats::Interval;
use crate::words::{counted, decimal};

pub fn table(repeats: &RepeatedRuns) -> Table {
    let means = repeats.means();
    let ends = |Interval { low, high }| format!("{} to {}", decimal(low), decimal(high));
    let within = |(_, mean, interval): &(_, f64, Option<Interval>)| {
        Some(format!("{:.1}%", (*interval)?.precision(*mean) * 100.0))
    };
    let mut table = Table::new(format!("Means of {}", counted(repeats.runs.len(), "run")), "");
    table.add("Figure", false, means.iter().map(|(metric, ..)| Some(metric.to_string())));
    table.add("Mean", true, means.iter().map(|(_, mean, _)| Some(decimal(*mean))));
    table.add("95% interval", true, means.iter().map(|(.., interval)| interval.map(ends)));
    table.add("Within", true, means.iter().map(within));
    table
}

pub fn charts(repeats: &RepeatedRuns) -> Vec<Chart> {
    let chart = |metric: Metric| {
        let point = |(run, number): (&Measured, u32)| {
            Some((format!("run {number}"), (f64::from(number), run.result().figure(metric)?)))
        };
        let line = ChartSeries::dotted("c0", Mark::Line, repeats.runs.iter().zip(1..).filter_map(point));
        let across = ("run", Scale::UpTo(repeats.runs.len() as f64));
        Chart::new(metric.to_string(), across, ("", Scale::Close), vec![line]).map(Chart::with_whole_x)
    };
    repeats.watched().into_iter().filter_map(chart).collect()
}
