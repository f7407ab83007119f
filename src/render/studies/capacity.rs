//! The probes of a search for the highest load.

use crate::analysis::{Finding, Latency, Metric, Total};
use crate::render::html::{Chart, ChartSeries, Mark, Scale};
use crate::render::table::Table;
use crate::results::{FoundCapacity, Measured, Trust, in_percent};
use crate::words::{rounded, share_words};

const NOTE: &str = "A probe that was stopped early has only the requests that had ended. At a set rate, TTFT and E2EL \
                    count from when a request was due.";

pub fn table(found: &FoundCapacity) -> Table {
    let probes = || found.probes.iter();
    let places = || 0..found.probes.len();
    let ended = |run: &Measured| {
        Some((run.figure_from_due(Total::Completed)? + run.figure_from_due(Total::Failed)?).to_string())
    };
    let if_whole =
        |run: &Measured, metric: Metric| run.figure_from_due(metric).filter(|_| !run.response.was_stopped).map(rounded);

    let mut table = Table::new("Probes", NOTE);
    table.add(found.unit.heading(), true, places().map(|place| Some(found.load(place).to_string())));
    table.add("Requests", true, probes().map(ended));
    table.add("In SLO", true, probes().map(|run| Some(share_words(run.response.attained))));
    table.add("Output (tok/s)", true, probes().map(|run| if_whole(run, Total::OutputThroughput.into())));
    let percent = in_percent(found.attainment);
    for latency in found.goodput.iter().map(|slo| Latency::from(slo.metric)) {
        let cells = probes().map(|run| if_whole(run, latency.percentile(percent)));
        table.add(&format!("{} (p{percent} ms)", latency.name()), true, cells);
    }
    table.add("Outcome", false, places().map(|place| Some(outcome(found, place))));
    table
}

fn outcome(found: &FoundCapacity, place: usize) -> String {
    let run = &found.probes[place];
    if let Some(disturbance) = run.response.disturbance.filter(|_| !found.search.decides(place)) {
        return format!("decides nothing: the server {disturbance}");
    }
    let words = if run.response.finding == Finding::KeptUp { "passed" } else { run.response.finding.words() };
    let marks = [
        run.response.was_stopped.then_some("; stopped early"),
        (run.result().trust == Trust::Suspect).then_some("; suspect"),
        (found.search.answer().best == Some(place)).then_some("; the answer"),
    ];
    [words].into_iter().chain(marks.into_iter().flatten()).collect()
}

pub fn charts(found: &FoundCapacity) -> Vec<Chart> {
    let unit = found.unit.label();
    let places = || 0..found.probes.len();
    let dots = |at: &dyn Fn(usize) -> (f64, f64)| {
        let point = |place: usize| (format!("probe {}, {}", place + 1, found.unit.words(found.load(place))), at(place));
        let with = |passed| places().filter(move |&place| found.search.probes[place].passed == passed).map(point);
        vec![
            ChartSeries::dotted("good", Mark::Dots, with(true)),
            ChartSeries::dotted("bad", Mark::Dots, with(false)),
            ChartSeries::dotted("good ring", Mark::Dots, found.search.answer().best.map(point)),
        ]
    };
    let highest = places().map(|place| found.load(place)).fold(0.0, f64::max);
    let target = [0.0, highest].map(|load| (load, found.attainment * 100.0));
    let mut shares = vec![ChartSeries::new("c7", Mark::Dashes, target.into())];
    shares.extend(dots(&|place| (found.load(place), found.probes[place].response.attained * 100.0)));
    let path = dots(&|place| (place as f64 + 1.0, found.load(place)));

    let by_probe = ("probe", Scale::UpTo(found.probes.len() as f64));
    let charts = [
        Chart::new("Requests within the SLO", (unit, Scale::FromZero), ("%", Scale::FromZero), shares),
        Chart::new("The search", by_probe, (unit, Scale::LogIfWide), path).map(Chart::with_whole_x),
    ];
    let mut charts = Vec::from_iter(charts.into_iter().flatten());
    for chart in &mut charts {
        chart.key = vec![("good".into(), "passed; the answer is ringed".into()), ("bad".into(), "failed".into())];
    }
    charts
}
