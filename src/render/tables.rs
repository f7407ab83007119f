//! A report's tables, before any format. The headings that vllm-ascend's report has are the same here.

use super::outcome::outcome_of_row;
use super::ranking::{self, capacity_in_words};
use super::table::{Column, Table, WEAK_NOTE};
use crate::analysis::{Latency, Metric, Statistic, Total, USUAL_STATISTICS, Unit};
use crate::results::{
    Change, Collection, LoadPoint, Method, ResultRow, RunResult, Significance, comparisons, processors_in_words,
};
use crate::settings::Benchmark;
use crate::words::{decimal, percent, share_words};

const SERVING: [Metric; 5] = [
    Metric::Total(Total::RequestThroughput),
    Metric::Total(Total::OutputThroughput),
    Latency::Ttft.median(),
    Latency::Tpot.median(),
    Latency::Itl.median(),
];
const SERVING_FURTHER: [Metric; 5] = [
    Latency::E2el.median(),
    Latency::Ttft.percentile(99.0),
    Latency::Tpot.percentile(99.0),
    Latency::Itl.percentile(99.0),
    Metric::Total(Total::RequestGoodput),
];
const SESSIONS: [Total; 6] = [
    Total::ConversationsCompleted,
    Total::SessionThroughput,
    Total::SessionTime,
    Total::FirstUserToken,
    Total::CacheHitRate,
    Total::IdealCacheHitRate,
];
const THROUGHPUT: [Total; 5] =
    [Total::Requests, Total::Tokens, Total::ElapsedTime, Total::RequestsPerSecond, Total::TokensPerSecond];

/// Further figures are left out on a terminal.
fn add_figures(table: &mut Table, metrics: &[Metric], results: &[(&ResultRow, &RunResult)], is_further: bool) {
    let before = table.columns.len();
    for &metric in metrics {
        let cell = |result: &RunResult| {
            let figure = result.figure(metric)?;
            let shown = match metric.unit() {
                Unit::Count => figure.to_string(),
                Unit::Share => share_words(figure),
                _ => decimal(figure),
            };
            Some(shown + if result.has_too_few_samples(metric) { "†" } else { "" })
        };
        table.add(&metric.heading(), true, results.iter().map(|(_, result)| cell(result)));
    }
    table.columns[before..].iter_mut().for_each(|column| column.is_further = is_further);
}

fn title(benchmark: Benchmark) -> &'static str {
    match benchmark {
        Benchmark::Serve => "Serving",
        Benchmark::Latency => "Latency",
        Benchmark::Throughput => "Throughput",
    }
}

/// The ranking and the changes first, where there are any, since they are the answer.
pub fn results(collection: &Collection) -> Vec<Table> {
    let tables = [changes, of_kind].into_iter().flat_map(|table| Benchmark::ALL.map(|kind| table(collection, kind)));
    ranking::by_cost(collection)
        .into_iter()
        .chain(ranking::by_throughput(collection))
        .chain(tables)
        .chain([sessions(collection)])
        .filter(|table| table.height() > 0)
        .collect()
}

fn sessions(collection: &Collection) -> Table {
    let results = Vec::from_iter(collection.measured().filter(|(_, result)| result.sessions().is_some()));
    let mut table = Table::new("Sessions", "Times are medians, and a session's includes its think time.");
    table.add("Test name", false, results.iter().map(|(row, _)| Some(row.name())));
    add_figures(&mut table, &SESSIONS.map(Metric::Total), &results, false);
    table
}

fn of_kind(collection: &Collection, benchmark: Benchmark) -> Table {
    let results: Vec<_> = collection.measured().filter(|(_, result)| result.benchmark == benchmark).collect();
    let each =
        |cell: fn(&ResultRow, &RunResult) -> Option<String>| results.iter().map(move |(row, result)| cell(row, result));
    let mut table = Table::new(title(benchmark), "");
    table.add("Test name", false, each(|row, _| Some(row.name())));
    if benchmark == Benchmark::Serve {
        table.add(&Metric::from(Total::Capacity).heading(), true, each(|_, result| capacity_in_words(result)));
        table.add("Request rate (req/s)", true, each(|_, result| result.request_rate()));
        add_figures(&mut table, &[Total::MaxConcurrency.into()], &results, true);
        add_figures(&mut table, &SERVING, &results, false);
        add_figures(&mut table, &SERVING_FURTHER, &results, true);
        if results.iter().any(|(_, result)| result.figure(Total::Failed) > Some(0.0)) {
            add_figures(&mut table, &[Total::Failed.into()], &results, false);
        }
    } else {
        match benchmark {
            Benchmark::Latency => add_figures(&mut table, &USUAL_STATISTICS.map(Metric::Batch), &results, false),
            _ => add_figures(&mut table, &THROUGHPUT.map(Metric::Total), &results, false),
        }
        add_figures(&mut table, &[Total::PeakMemory.into()], &results, true);
        table.add("Method", false, each(|_, result| Some(method(result).into())));
    }
    table.add(
        "Limit",
        false,
        each(|_, result| Some(result.diagnosis().filter(|_| result.capacity().is_none())?.limit.to_string())),
    );
    table.add("SLO", false, each(|row, _| Some(outcome_of_row(row)?.1)));
    table.add("Verdict", false, each(|row, _| Some(row.status())));
    table.note = match (benchmark, table.columns.iter().any(Column::has_weak_cells)) {
        (Benchmark::Serve, true) => "Latencies are medians unless marked P99. † has too few samples to trust.",
        (Benchmark::Serve, false) => "Latencies are medians unless marked P99.",
        (_, true) => WEAK_NOTE,
        (_, false) => "",
    };
    table
}

pub fn method(result: &RunResult) -> &'static str {
    match result.method() {
        Some(Method::Http) => "HTTP",
        None if result.benchmark == Benchmark::Serve => "HTTP",
        _ => "in process",
    }
}

fn changes(collection: &Collection, benchmark: Benchmark) -> Table {
    let is_of_kind = |(_, point): &(_, LoadPoint)| point.measured().any(|result| result.benchmark == benchmark);
    let all: Vec<_> = comparisons(collection).into_iter().filter(|each| each.variants.iter().any(is_of_kind)).collect();
    let rows = || all.iter().flat_map(|each| each.variants.iter().map(move |variant| (each, variant)));
    let varies = all.iter().any(|c| c.variants.len() > 1);
    let repeats = rows().any(|(_, (_, p))| p.rows.len() > 1);
    let (what, note) = match (varies, repeats) {
        (true, true) => (
            "change from the first",
            "Medians of the repeats, with their range. A change is of their geometric means, and may be noise unless it is marked.",
        ),
        (true, false) => ("change from the first", "From one run each, so a change may be noise unless it is marked."),
        (false, _) => ("repeats", "Medians of the repeats, with their range."),
    };
    let mut table = Table::new(format!("{}: {what}", title(benchmark)), note);
    table.add("Test name", false, rows().map(|(each, _)| Some(each.name.clone()).filter(|name| !name.is_empty())));
    table.add("Variant", false, rows().map(|(_, (name, _))| Some(name.clone()).filter(|name| !name.is_empty())));
    table.add("Runs", true, rows().map(|(_, (_, point))| repeats.then(|| point.measured().count().to_string())));
    let metrics = match benchmark {
        Benchmark::Serve => vec![
            Total::Capacity.into(),
            Total::OutputThroughput.into(),
            Latency::Ttft.median(),
            Latency::Tpot.median(),
            Total::RequestGoodput.into(),
        ],
        Benchmark::Latency => vec![Metric::Batch(Statistic::Mean), Metric::Batch(Statistic::Median)],
        Benchmark::Throughput => vec![Total::TokensPerSecond.into(), Total::PeakMemory.into()],
    };
    for metric in metrics {
        let cell = |base: &LoadPoint, point: &LoadPoint| {
            let range = point.range(metric).map(|(least, most)| format!(" [{} to {}]", decimal(least), decimal(most)));
            let change = point.change_from(base, metric).filter(|_| !std::ptr::eq(base, point));
            let change = change.map(|change| format!(" ({})", change_in_words(&change))).unwrap_or_default();
            Some(format!("{}{}{change}", decimal(point.figure(metric)?), range.unwrap_or_default()))
        };
        table.add(&metric.heading(), true, rows().map(|(each, (_, point))| cell(&each.base().1, point)));
    }
    let caveats = rows().map(|(each, (_, point))| point.caveats(&each.base().1).join("; "));
    table.add("Mind", false, caveats.map(|words| Some(words).filter(|words| !words.is_empty())));
    table
}

/// Such as "+4.1%, worse". A change that may be noise is only its size.
pub fn change_in_words(change: &Change) -> String {
    match change.significance() {
        shown @ (Significance::Worse | Significance::Better) => {
            format!("{}, {}", percent(change.size()), shown.words())
        }
        Significance::NotDistinguishable | Significance::NotJudged => percent(change.size()),
    }
}

/// The server's, where it is known.
pub fn machine(result: &RunResult) -> Option<String> {
    let hardware = result.hardware()?;
    let memory = hardware.host.memory_bytes.map(|bytes| format!(", {} GiB", bytes.div_ceil(1 << 30)));
    Some(processors_in_words(hardware)? + &memory.unwrap_or_default())
}

pub fn engine(result: &RunResult) -> Option<String> {
    let owner = result.server().and_then(|server| server.owned_by.as_ref());
    let named = owner.map(|name| format!("{name} {}", result.engine_version().unwrap_or_default()));
    named.or((result.method() == Some(Method::InProcess)).then(|| "vllm".into()))
}

pub fn hardware(collection: &Collection) -> Table {
    let mut kinds: Vec<([Option<String>; 4], usize)> = Vec::new();
    for (row, result) in collection.measured() {
        let machine = machine(result).or(Some("not known".into()));
        let kind = [row.source.clone(), result.model(), engine(result), machine];
        match kinds.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += 1,
            None => kinds.push((kind, 1)),
        }
    }
    let mut table = Table::new("Hardware", "");
    for (place, heading) in ["Folder", "Model", "Engine", "The server's hardware"].into_iter().enumerate() {
        table.add(heading, false, kinds.iter().map(|(kind, _)| kind[place].clone()));
    }
    table.add("Results", true, kinds.iter().map(|(_, count)| Some(count.to_string())));
    table
}
