//! Throughput and latency against load.

use crate::analysis::{Finding, Latency, Metric, Statistic, Total, has_too_few_samples};
use crate::render::html::{Chart, ChartSeries, Mark, Scale};
use crate::render::table::Table;
use crate::results::{Curve, CurvePoint, Trust};
use crate::words::{decimal, rounded, share_words};

const BAR_WIDTH: f64 = 12.0;
const LATENCIES: [Latency; 3] = [Latency::Ttft, Latency::Tpot, Latency::E2el];
const NOTE: &str = "TTFT and E2EL at a set rate count from when a request was due. Latencies leave failed requests out. \
                    † has too few samples to trust.";

pub fn table(curve: &Curve) -> Table {
    let mut table = Table::new("Load curve", NOTE);
    let Some((main, _)) = curve.main_figure() else { return table };
    let points = || curve.points.iter();
    table.add(curve.unit.heading(), true, points().map(|point| Some(point.load.to_string())));
    table.add(
        "Served (req/s)",
        true,
        points().map(|point| point.figure_from_due(Total::RequestThroughput).map(decimal)),
    );
    table.add(
        "Output (tok/s)",
        true,
        points().map(|point| point.figure_from_due(Total::OutputThroughput).map(rounded)),
    );

    let most = points().filter_map(|point| point.figure_from_due(main)).fold(f64::MIN_POSITIVE, f64::max);
    let bar = |point: &CurvePoint| Some("█".repeat((point.figure_from_due(main)? / most * BAR_WIDTH).round() as usize));
    table.add("", false, points().map(bar));
    let within = |point: &CurvePoint| {
        Some(format!("{:.1}%", point.interval(main)?.precision(point.figure_from_due(main)?) * 100.0))
    };
    table.add("Within (95%)", true, points().map(|point| within(point).filter(|_| point.repeats.runs.len() > 1)));
    add_latencies(&mut table, curve);

    table.add("In SLO", true, points().map(|point| point.figure_from_due(Total::GoodShare).map(share_words)));
    if points().any(|point| point.figure_from_due(Total::Failed) > Some(0.0)) {
        table.add("Failed", true, points().map(|point| point.figure_from_due(Total::ErrorRate).map(share_words)));
    }
    for (heading, throughput) in
        [("Cost (1M out)", Total::OutputThroughput), ("Cost (1M in+out)", Total::TokenThroughput)]
    {
        table.add(heading, true, points().map(|point| curve.cost(point, throughput).map(decimal)));
    }
    table.add("Limit", false, points().map(|point| point.limit().map(|limit| limit.to_string())));
    let knee = curve.knee().map(|knee| knee.load);
    let finding = |point: &CurvePoint| {
        let marks = [
            (knee == Some(point.load)).then_some("knee"),
            Some(point.finding()).filter(|&finding| finding != Finding::KeptUp).map(Finding::words),
            (point.trust() == Some(Trust::Suspect)).then_some("suspect"),
        ];
        Some(Vec::from_iter(marks.into_iter().flatten()).join("; ")).filter(|words| !words.is_empty())
    };
    table.add("Finding", false, points().map(finding));
    table
}

fn add_latencies(table: &mut Table, curve: &Curve) {
    let is_streamed = curve.points.iter().any(|point| point.figure_from_due(Latency::Ttft.median()).is_some());
    let tails =
        curve.percents.iter().filter(|&&percent| percent != 50.0).map(|&percent| Statistic::Percentile(percent));
    for latency in LATENCIES.into_iter().filter(|latency| latency.needs_stream() == is_streamed) {
        for statistic in [Statistic::Median].into_iter().chain(tails.clone()) {
            let metric = Metric::Request(statistic, latency);
            let cell = |point: &CurvePoint| {
                let samples = point.figure_from_due(Total::Completed)?;
                let is_weak = metric.percent().is_some_and(|percent| has_too_few_samples(samples, percent));
                Some(rounded(point.figure_from_due(metric)?) + if is_weak { "†" } else { "" })
            };
            table.add(&format!("{} ({statistic} ms)", latency.name()), true, curve.points.iter().map(cell));
        }
    }
}

type Figure<'a> = &'a dyn Fn(&CurvePoint) -> Option<f64>;

pub fn charts(curve: &Curve) -> Vec<Chart> {
    let Some((main, unit)) = curve.main_figure() else { return Vec::new() };
    let load = |point: &CurvePoint| Some(point.load).filter(|load| load.is_finite());
    let served = |point: &CurvePoint| point.figure_from_due(main);
    let cost = |point: &CurvePoint| curve.cost(point, Total::OutputThroughput);
    let by_load = (curve.unit.label(), Scale::FromZero);
    let tail = Statistic::Percentile(curve.percents.last().copied().unwrap_or(99.0));

    let mut charts =
        vec![chart(curve, "Throughput", by_load, &load, (unit, Scale::FromZero), &[(Mark::Line, &served)])];
    for latency in LATENCIES {
        let [median, slowest] = [Statistic::Median, tail]
            .map(|statistic| move |point: &CurvePoint| point.figure_from_due(Metric::Request(statistic, latency)));
        let title = format!("{}: median, and {tail} dashed", latency.name());
        let lines: [(_, Figure); 2] = [(Mark::Line, &median), (Mark::Dashes, &slowest)];
        charts.push(chart(curve, &title, (unit, Scale::FromZero), &served, ("ms", Scale::LogIfWide), &lines));
    }
    charts.push(chart(
        curve,
        "Cost of a million output tokens",
        by_load,
        &load,
        ("", Scale::LogIfWide),
        &[(Mark::Line, &cost)],
    ));
    charts.into_iter().flatten().collect()
}

/// The knee, and the loads that the server did not keep up with, are marked on the first line.
fn chart(
    curve: &Curve,
    title: &str,
    across: (&'static str, Scale),
    x: Figure,
    up: (&str, Scale),
    lines: &[(Mark, Figure)],
) -> Option<Chart> {
    let series = |class, mark, y: Figure, points: &[&CurvePoint]| {
        let tip = |point: &CurvePoint| format!("{}, {}", curve.unit.words(point.load), point.finding().words());
        ChartSeries::dotted(class, mark, points.iter().filter_map(|point| Some((tip(point), (x(point)?, y(point)?)))))
    };
    let all = Vec::from_iter(&curve.points);
    let behind = Vec::from_iter(curve.points.iter().filter(|point| !point.is_good()));
    let knee = curve.knee();
    let mut drawn = Vec::from_iter(lines.iter().map(|&(mark, y)| series("c0", mark, y, &all)));
    drawn.push(series("bad", Mark::Dots, lines[0].1, &behind));
    drawn.push(series("good ring", Mark::Dots, lines[0].1, knee.as_slice()));
    let mut chart = Chart::new(title, across, up, drawn)?;
    chart.key.extend(knee.map(|_| ("good".into(), "knee".into())));
    chart.key.extend(behind.first().map(|_| ("bad".into(), "did not keep up".into())));
    Some(chart)
}
