//! A report's tables, before any format. The headings that vllm-ascend's report has are the same here.

use super::decimal;
use super::families::{Point, comparisons};
use crate::analysis::has_too_few_samples;
use crate::error::printable;
use crate::report::{Collection, Conditions, Row, Saved};
use crate::settings::Benchmark;
use serde::Serialize;

pub const WEAK_NOTE: &str = "† has too few samples to trust.";

/// A heading, and the figure's name.
type Figures = &'static [(&'static str, &'static str)];

const SERVING: Figures = &[
    ("Tput (req/s)", "request_throughput"),
    ("Output Tput (tok/s)", "output_throughput"),
    ("TTFT (ms)", "median_ttft_ms"),
    ("TPOT (ms)", "median_tpot_ms"),
    ("ITL (ms)", "median_itl_ms"),
];
const SERVING_FURTHER: Figures = &[
    ("E2EL (ms)", "median_e2el_ms"),
    ("P99 TTFT (ms)", "p99_ttft_ms"),
    ("P99 TPOT (ms)", "p99_tpot_ms"),
    ("P99 ITL (ms)", "p99_itl_ms"),
    ("Goodput (req/s)", "request_goodput"),
];
const LATENCY: Figures = &[
    ("Mean latency (ms)", "mean_latency_ms"),
    ("Median latency (ms)", "median_latency_ms"),
    ("P99 latency (ms)", "p99_latency_ms"),
];
const THROUGHPUT: Figures = &[
    ("Num of reqs", "num_requests"),
    ("Total num of tokens", "total_num_tokens"),
    ("Elapsed time (s)", "elapsed_time"),
    ("Tput (req/s)", "requests_per_second"),
    ("Tput (tok/s)", "tokens_per_second"),
];
const COUNTS: [&str; 3] = ["num_requests", "total_num_tokens", "max_concurrency"];
const MEMORY: (&str, &str) = ("Peak memory (MiB)", "peak_memory_mib");

#[derive(Serialize)]
pub struct Table {
    pub title: String,
    pub note: &'static str,
    pub columns: Vec<Column>,
}

#[derive(Serialize)]
pub struct Column {
    pub heading: String,
    pub is_figure: bool,
    /// Too wide for a terminal.
    pub is_further: bool,
    pub cells: Vec<String>,
}

impl Column {
    pub fn has_weak_cells(&self) -> bool {
        self.cells.iter().any(|cell| cell.ends_with('†'))
    }
}

impl Table {
    pub fn new(title: impl Into<String>, note: &'static str) -> Self {
        Self { title: title.into(), note, columns: Vec::new() }
    }

    /// A column with nothing in it is left out.
    pub fn add(&mut self, heading: &str, is_figure: bool, cells: impl IntoIterator<Item = Option<String>>) {
        let cells: Vec<_> = cells.into_iter().collect();
        if cells.iter().any(Option::is_some) {
            let missing = if is_figure { "n/a" } else { "" };
            let cells = cells.iter().map(|cell| cell.as_deref().map_or(missing.into(), printable)).collect();
            self.columns.push(Column { heading: heading.into(), is_figure, is_further: false, cells });
        }
    }

    fn add_figures(&mut self, figures: &[(&'static str, &str)], results: &[(&Row, &Saved)], is_further: bool) {
        let before = self.columns.len();
        for (heading, name) in figures {
            let shown = |figure: f64| if COUNTS.contains(name) { figure.to_string() } else { decimal(figure) };
            let cell = |saved: &Saved| Some(shown(saved.figure(name)?) + if is_weak(saved, name) { "†" } else { "" });
            self.add(heading, true, results.iter().map(|(_, saved)| cell(saved)));
        }
        self.columns[before..].iter_mut().for_each(|column| column.is_further = is_further);
    }

    pub fn height(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }
}

fn is_weak(saved: &Saved, figure: &str) -> bool {
    let Some(latency) = figure.strip_prefix("p99_").and_then(|rest| rest.strip_suffix("_ms")) else { return false };
    let counted = saved.ours(&format!("/metrics/latencies/{latency}/samples")).as_f64();
    let key = match latency {
        "latency" => "num_iters",
        "itl" => "total_output_tokens",
        _ => "completed",
    };
    counted.or(saved.figure(key)).is_some_and(|samples| has_too_few_samples(samples, 99.0))
}

fn title(benchmark: Benchmark) -> &'static str {
    match benchmark {
        Benchmark::Serve => "Serving",
        Benchmark::Latency => "Latency",
        Benchmark::Throughput => "Throughput",
    }
}

/// The changes first, where there are any, since they are the answer.
pub fn results(collection: &Collection) -> Vec<Table> {
    let tables = [changes, of_kind].into_iter().flat_map(|table| Benchmark::ALL.map(|kind| table(collection, kind)));
    tables.filter(|table| table.height() > 0).collect()
}

fn of_kind(collection: &Collection, benchmark: Benchmark) -> Table {
    let results: Vec<_> = collection.measured().filter(|(_, saved)| saved.benchmark == benchmark).collect();
    let each = |cell: fn(&Row, &Saved) -> Option<String>| results.iter().map(move |(row, saved)| cell(row, saved));
    let mut table = Table::new(title(benchmark), "");
    table.add("Test name", false, each(|row, _| Some(row.name())));
    if benchmark == Benchmark::Serve {
        table.add("Request rate (req/s)", true, each(|_, saved| saved.request_rate()));
        table.add_figures(&[("Max concurrency", "max_concurrency")], &results, true);
        table.add_figures(SERVING, &results, false);
        table.add_figures(SERVING_FURTHER, &results, true);
        let has_failed = results.iter().any(|(_, saved)| saved.figure("failed") > Some(0.0));
        table.add("Failed", true, each(|_, saved| Some(saved.figure("failed")?.to_string())).filter(|_| has_failed));
    } else {
        table.add_figures(if benchmark == Benchmark::Latency { LATENCY } else { THROUGHPUT }, &results, false);
        table.add_figures(&[MEMORY], &results, true);
        table.add("Method", false, each(|_, saved| Some(method(saved).into())));
    }
    table.add("Verdict", false, each(|row, _| Some(row.status())));
    table.note = match (benchmark, table.columns.iter().any(Column::has_weak_cells)) {
        (Benchmark::Serve, true) => "Latencies are medians unless marked P99. † has too few samples to trust.",
        (Benchmark::Serve, false) => "Latencies are medians unless marked P99.",
        (_, true) => WEAK_NOTE,
        (_, false) => "",
    };
    table
}

pub fn method(saved: &Saved) -> &'static str {
    match saved.text("/method").as_deref() {
        Some("http") => "HTTP",
        None if saved.benchmark == Benchmark::Serve => "HTTP",
        _ => "in process",
    }
}

fn changes(collection: &Collection, benchmark: Benchmark) -> Table {
    let is_of_kind = |(_, point): &(_, Point)| point.measured().any(|saved| saved.benchmark == benchmark);
    let all: Vec<_> = comparisons(collection).into_iter().filter(|each| each.variants.iter().any(is_of_kind)).collect();
    let rows = || all.iter().flat_map(|each| each.variants.iter().map(move |variant| (each, variant)));
    let (varies, repeats) = (all.iter().any(|c| c.variants.len() > 1), rows().any(|(_, (_, p))| p.rows.len() > 1));
    let (what, note) = match (varies, repeats) {
        (true, true) => ("change from the first", "Medians of the repeats, with their range."),
        (true, false) => ("change from the first", "From one run each, so a small change may be noise."),
        (false, _) => ("repeats", "Medians of the repeats, with their range."),
    };
    let mut table = Table::new(format!("{}: {what}", title(benchmark)), note);
    table.add("Test name", false, rows().map(|(each, _)| Some(each.name.clone()).filter(|name| !name.is_empty())));
    table.add("Variant", false, rows().map(|(_, (name, _))| Some(name.clone()).filter(|name| !name.is_empty())));
    table.add("Runs", true, rows().map(|(_, (_, point))| repeats.then(|| point.measured().count().to_string())));
    let figures: &[_] = match benchmark {
        Benchmark::Serve => &[SERVING[1], SERVING[2], SERVING[3], SERVING_FURTHER[4]],
        Benchmark::Latency => &LATENCY[..2],
        Benchmark::Throughput => &[THROUGHPUT[4], MEMORY],
    };
    for (heading, name) in figures {
        let cell = |base: &Point, point: &Point| {
            let range = point.range(name).map(|(least, most)| format!(" [{} to {}]", decimal(least), decimal(most)));
            let change = point.change_from(base, name).filter(|_| !std::ptr::eq(base, point));
            let change = change.map(|percent| format!(" ({percent:+.1}%)")).unwrap_or_default();
            Some(format!("{}{}{change}", decimal(point.figure(name)?), range.unwrap_or_default()))
        };
        table.add(heading, true, rows().map(|(each, (_, point))| cell(&each.base().1, point)));
    }
    table.add("Mind", false, rows().map(|(each, (_, point))| caveats(&each.base().1, point)));
    table
}

/// What keeps a change from being that of the variant alone.
fn caveats(base: &Point, point: &Point) -> Option<String> {
    let (first, this) = base.measured().next().zip(point.measured().next())?;
    let is_suspect = point.measured().any(|saved| saved.trust == crate::report::Trust::Suspect);
    let is_same_variant = base.rows[0].entry.part.matrix == point.rows[0].entry.part.matrix;
    let differences = Conditions::of(first).differences(&Conditions::of(this)).into_iter().filter(|_| is_same_variant);
    is_suspect.then(|| "suspect".into()).into_iter().chain(differences).reduce(|all, words| format!("{all}; {words}"))
}

/// The server's, where it is known.
pub fn machine(saved: &Saved) -> Option<String> {
    let processor = saved.text("/hardware/cpu").or_else(|| saved.text("/hardware/arch"))?;
    let cores = saved.ours("/hardware/cores").as_u64().map(|cores| format!("{cores} cores"));
    let memory = saved.ours("/hardware/memory_bytes").as_u64().map(|bytes| format!("{} GiB", bytes.div_ceil(1 << 30)));
    let parts = [saved.text("/hardware/accelerators"), Some(processor), cores, memory];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

pub fn engine(saved: &Saved) -> Option<String> {
    let named = saved
        .text("/server/owned_by")
        .map(|name| format!("{name} {}", saved.text("/server/version").unwrap_or_default()));
    named.or_else(|| saved.text("/method").filter(|method| method == "in_process").map(|_| "vllm".into()))
}

pub fn hardware(collection: &Collection) -> Table {
    let mut kinds: Vec<([Option<String>; 4], usize)> = Vec::new();
    for (row, saved) in collection.measured() {
        let machine = machine(saved).or(Some("not known".into()));
        let kind = [row.source.clone(), saved.model(), engine(saved), machine];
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
