//! The charts that set runs against each other.

use super::chart::{Chart, ChartSeries, Mark, Scale};
use super::colours::COLOURS;
use crate::analysis::{Latency, Metric, Statistic, Total};
use crate::results::{Line, LoadPoint, ResultRow, RunResult, TestFamily, contenders, frontier};
use crate::settings::Benchmark;
use crate::words::{printable, rounded};
use serde::Serialize;

/// With more series, colours alone cannot tell them apart, so each gets a number.
const MOST_BY_COLOUR: usize = 8;
const LATENCIES: [(Latency, &str); 4] = [
    (Latency::Ttft, "Time to first token"),
    (Latency::Tpot, "Time per output token"),
    (Latency::Itl, "Time between tokens"),
    (Latency::E2el, "End-to-end latency"),
];

/// Charts with one key, whose entries can be switched off.
#[derive(Serialize)]
pub struct Overlay {
    title: String,
    note: &'static str,
    /// Classes and names.
    key: Vec<(String, String)>,
    charts: Vec<Chart>,
}

pub fn overlays<'a>(families: &'a [TestFamily<'a>]) -> impl Iterator<Item = Overlay> {
    let mut serving: Vec<&TestFamily> = families.iter().filter(|family| family.benchmark == Benchmark::Serve).collect();
    if serving.len() > MOST_BY_COLOUR {
        // So that a series' number is its rank.
        let ranked = Vec::from_iter(contenders(families).into_iter().flatten().map(|one| &one.family.name));
        serving.sort_by_cached_key(|family| ranked.iter().position(|name| **name == family.name).unwrap_or(usize::MAX));
    }
    let has_several = serving.iter().map(|family| family.points.len()).sum::<usize>() > 1;
    let by_load: Vec<Vec<&TestFamily>> = serving.chunks(COLOURS).filter(|_| has_several).map(Vec::from).collect();
    let runs = |family: &&'_ TestFamily<'_>| family.points.iter().map(|point| point.rows.len()).sum::<usize>();
    let together =
        serving.iter().map(runs).sum::<usize>() <= MOST_BY_COLOUR || serving.iter().all(|family| runs(family) == 1);
    let mut by_percentile = Vec::new();
    for group in serving.chunks(if together { serving.len().max(1) } else { 1 }) {
        let rows: Vec<&ResultRow> = group.iter().flat_map(|f| &f.points).flat_map(|point| point.rows.clone()).collect();
        let title = if together { "Percentiles".into() } else { format!("Percentiles: {}", printable(&group[0].name)) };
        by_percentile.extend(rows.chunks(COLOURS).map(|rows| (title.clone(), rows.to_vec())));
    }
    let percentiles = by_percentile.into_iter().map(|(title, rows)| percentile_curves(title, &rows));
    let all = by_load.into_iter().map(|families| load_curves(&families)).chain(percentiles);
    all.filter(|overlay| !overlay.charts.is_empty())
}

fn colour(place: usize) -> String {
    format!("c{place}")
}

fn load_curves(families: &[&TestFamily]) -> Overlay {
    type Figure<'a> = &'a dyn Fn(&LoadPoint) -> Option<f64>;
    let is_numbered = families.len() > MOST_BY_COLOUR;
    let number = |place: usize| if is_numbered { format!("{} ", place + 1) } else { String::new() };
    let series = |mark: Mark, what: &str, x: Figure, y: Figure| -> Vec<ChartSeries> {
        let of_family = |(place, family): (usize, &&TestFamily)| {
            let mut points: Vec<_> = family.points.iter().filter_map(|p| Some((p, (x(p)?, y(p)?)))).collect();
            points.sort_by(|one, other| offered(one.0).total_cmp(&offered(other.0)));
            let tip = |(point, (x, y)): &(&LoadPoint, (f64, f64))| {
                printable(&format!("{}, {}: {what} {} at {}", family.name, point.load(), rounded(*y), rounded(*x)))
            };
            let tips = points.iter().map(tip).collect();
            let tag = if mark == Mark::Line { number(place) } else { String::new() };
            ChartSeries {
                tips,
                tag,
                ..ChartSeries::new(colour(place), mark, points.iter().map(|(_, at)| *at).collect())
            }
        };
        families.iter().enumerate().map(of_family).collect()
    };
    let served = |point: &LoadPoint| point.figure(Total::RequestThroughput);
    let against_load = |(latency, title): (Latency, &str)| {
        let both = [(Mark::Line, Statistic::Median), (Mark::Dashes, Statistic::P99)].map(|(mark, statistic)| {
            series(mark, &statistic.to_string(), &served, &|point| point.figure(Metric::Request(statistic, latency)))
        });
        let all = both.into_iter().flatten().collect();
        Chart::new(title, ("requests served a second", Scale::FromZero), ("ms", Scale::LogIfWide), all)
    };
    let mut of_trade =
        series(Mark::Line, "throughput", &|point| point.user_speed(), &|point| point.figure(Total::OutputThroughput));
    let has_frontier = families.len() > 1;
    if has_frontier {
        let points = || frontier(families).into_iter().map(|at| ("on the frontier".into(), at));
        of_trade.insert(0, ChartSeries::dotted("frontier ring", Mark::Line, points()));
    }
    let mut trade = Chart::new(
        "Throughput against each user's speed",
        ("tokens a second for each user (1 / median TPOT)", Scale::FromZero),
        ("output tokens/s", Scale::FromZero),
        of_trade,
    );
    for chart in trade.iter_mut().filter(|_| has_frontier) {
        chart.is_wide = is_numbered;
        chart.key = vec![("frontier".into(), "the frontier, ringed: no other point is better in both".into())];
    }
    let name = |(place, family): (usize, &&TestFamily)| (colour(place), number(place) + &printable(&family.name));
    Overlay {
        title: "Latency against load".into(),
        note: "Solid lines are medians, and dashed ones P99. Each dot is one load. Point at a name to pick it out.",
        key: families.iter().enumerate().map(name).collect(),
        charts: trade
            .into_iter()
            .chain([LATENCIES[0], LATENCIES[1], LATENCIES[3]].into_iter().filter_map(against_load))
            .collect(),
    }
}

/// Orders the loads of a curve: by Little's law, this is how many requests were in the server.
fn offered(point: &LoadPoint) -> f64 {
    let decoding = || {
        Some(
            point.figure(Latency::Tpot.mean())? * point.figure(Total::OutputTokens)?
                / point.figure(Total::Completed)?,
        )
    };
    let stay = point.figure(Latency::E2el.mean()).or_else(|| Some(point.figure(Latency::Ttft.mean())? + decoding()?));
    point.figure(Total::RequestThroughput).unwrap_or_default() * stay.unwrap_or(1.0)
}

fn percentile_curves(title: String, rows: &[&ResultRow]) -> Overlay {
    let details = Vec::from_iter(rows.iter().map(|row| row.measured()?.detail.as_deref()));
    let chart = |(latency, title): (Latency, &str)| {
        let series = |(place, row): (usize, &&ResultRow)| {
            let result = row.measured()?;
            let known = details[place].as_ref().and_then(|detail| detail.curves.get(&latency).cloned());
            let points = known.clone().unwrap_or_else(|| stated_percentiles(result, latency));
            let tips = points.iter().filter(|_| known.is_none()).map(|(p, ms)| format!("p{p}: {} ms", rounded(*ms)));
            Some(ChartSeries { tips: tips.collect(), ..ChartSeries::new(colour(place), Mark::Line, points) })
        };
        let all = rows.iter().enumerate().filter_map(series).collect();
        Chart::new(title, ("percentile", Scale::Nines), ("ms", Scale::LogIfWide), all)
    };
    Overlay {
        title,
        note: "Each curve ends where its samples do.",
        key: rows.iter().enumerate().map(|(place, row)| (colour(place), printable(&row.name()))).collect(),
        charts: LATENCIES.into_iter().filter_map(chart).collect(),
    }
}

/// For a result with no single requests.
fn stated_percentiles(result: &RunResult, latency: Latency) -> Line {
    let percentiles = result.percents().into_iter().filter(|&percent| percent < 100.0);
    let figures = percentiles.map(|percent| (percent, latency.percentile(percent))).chain([(50.0, latency.median())]);
    let mut points: Line = figures.filter_map(|(percent, metric)| Some((percent, result.figure(metric)?))).collect();
    points.sort_by(|one, other| one.0.total_cmp(&other.0));
    points
}
