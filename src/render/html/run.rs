//! The part of the page on one run: its timeline, lengths, errors and command.

use super::chart::{Chart, ChartSeries, Mark, Scale};
use super::figures;
use crate::analysis::{Total, TtftSplit};
use crate::render::findings::{Tone, tone};
use crate::render::outcome::outcome_of_row;
use crate::render::table::Table;
use crate::render::{parts, tables};
use crate::results::{Detail, Histogram, Line, ResultRow, RunResult};
use crate::words::{printable, rounded};
use serde::Serialize;

#[derive(Serialize)]
pub struct RunPart {
    name: String,
    status: String,
    tone: Tone,
    facts: Vec<(&'static str, String)>,
    timeline: Vec<Chart>,
    lengths: Vec<Chart>,
    outcome: Option<(Tone, String)>,
    parts: Vec<Table>,
    figures: Vec<Table>,
    errors: Vec<(u64, String)>,
    notes: Vec<String>,
    commands: Vec<(&'static str, String)>,
}

pub fn run_part(row: &ResultRow, result: &RunResult) -> RunPart {
    let count = |total| result.figure(total).map(|count| count.to_string());
    let file = result.ours().and_then(|ours| ours.workload.file.as_ref());
    let started = result.ours().and_then(|ours| ours.started.as_ref());
    let checks =
        row.entry.checks.iter().map(|check| format!("{} ({})", check.rule, if check.met { "met" } else { "missed" }));
    let facts = [
        ("Model", result.model()),
        ("Engine", tables::engine(result)),
        ("Hardware", tables::machine(result)),
        ("Dataset", file.map(|file| file.name.clone()).or(result.settings().dataset_name)),
        ("Requests done", count(Total::Completed).or(count(Total::Requests))),
        ("Requests failed", count(Total::Failed)),
        ("Limit", result.diagnosis().map(ToString::to_string)),
        ("Mean TTFT", result.diagnosis().and_then(|found| found.ttft).map(split_in_words)),
        ("Started", started.map(|time| format!("{:.19} UTC", time.replace('T', " ")))),
        ("SLO", checks.reduce(|all, check| format!("{all}, {check}"))),
    ];
    let commands = [
        ("To repeat it", result.command().map(String::from)),
        ("The engine's command", result.engine().map(|engine| engine.command.clone())),
    ];
    let detail = result.detail.as_deref();
    let lengths = detail
        .iter()
        .flat_map(|detail| [("Prompt lengths", &detail.input_lengths), ("Reply lengths", &detail.output_lengths)]);
    RunPart {
        name: printable(&row.name()),
        status: row.status(),
        tone: tone(row),
        facts: facts.into_iter().filter_map(|(name, value)| Some((name, printable(&value?)))).collect(),
        timeline: detail.and_then(timeline).unwrap_or_default(),
        lengths: lengths.filter_map(|(title, lengths)| histogram(title, lengths)).collect(),
        outcome: outcome_of_row(row),
        parts: [figures::latencies(result)]
            .into_iter()
            .filter(|table| table.height() > 0)
            .chain(parts::tables(result, None))
            .collect(),
        figures: figures::sections(result),
        errors: result.errors(),
        notes: result.notes().iter().map(|note| printable(note)).collect(),
        commands: commands.into_iter().filter_map(|(what, line)| Some((what, line?))).collect(),
    }
}

fn split_in_words(split: TtftSplit) -> String {
    let outside = split.outside_ms.map(|ms| format!(", {} outside the engine", rounded(ms))).unwrap_or_default();
    format!("{} ms waiting, {} in prefill{outside}", rounded(split.waiting_ms), rounded(split.prefill_ms))
}

fn timeline(detail: &Detail) -> Option<Vec<Chart>> {
    let run = detail.timeline.as_ref()?;
    let chart = |title: String, y: (&str, Scale), mark: Mark, lines: Vec<(&str, &str, Line)>| {
        let lines: Vec<_> = lines.into_iter().filter(|(.., points)| !points.is_empty()).collect();
        let key = lines.iter().filter(|(_, words, _)| !words.is_empty()).map(|line| (line.0.into(), line.1.into()));
        let key = key.collect();
        let series = lines.into_iter().map(|(class, _, points)| ChartSeries::new(class, mark, points)).collect();
        let mut chart = Chart::new(title, ("seconds", Scale::UpTo(run.length_s)), y, series)?;
        chart.key = key;
        Some(chart)
    };
    let mut phases: [Line; 5] = Default::default();
    for bar in &run.bars {
        let mut add = |phase: usize, from, to| phases[phase].extend([from, to].map(|at| (at, bar.place as f64 + 0.5)));
        if bar.sent_s - bar.due_s > run.length_s / 1e3 {
            add(0, bar.due_s, bar.sent_s);
        }
        match bar.first_token_s {
            // A failure can take no time, and must still show.
            _ if bar.failed => add(4, bar.sent_s, bar.ended_s.max(bar.sent_s + run.length_s / 200.0)),
            Some(first_s) => _ = (add(1, bar.sent_s, first_s), add(2, first_s, bar.ended_s)),
            None => add(3, bar.sent_s, bar.ended_s),
        }
    }
    let names = [
        ("c7", "waiting to be sent"),
        ("c1", "until the first token"),
        ("c0", "generating"),
        ("c0", "in flight"),
        ("bad", "failed"),
    ];
    let phases = names.into_iter().zip(phases).map(|((class, words), points)| (class, words, points)).collect();
    let shown =
        if run.bars.len() < run.requests { format!(": {} of {}", run.bars.len(), run.requests) } else { String::new() };
    let times = vec![("c0", "median", run.e2el_ms[0].clone()), ("c1", "longest", run.e2el_ms[1].clone())];
    let queue = vec![
        ("c0", "in flight", run.in_flight.clone()),
        ("c2", "running in the server", run.running.clone()),
        ("c1", "waiting in the server", run.waiting.clone()),
    ];
    let (whose, memory) =
        if run.device_gib.is_empty() { ("Process", &run.process_gib) } else { ("Device", &run.device_gib) };
    let charts = [
        chart(
            format!("Requests{shown}"),
            ("in the order sent", Scale::UpTo(run.requests as f64)),
            Mark::Strokes,
            phases,
        ),
        chart("End-to-end latency".into(), ("ms, by the time of sending", Scale::FromZero), Mark::Line, times),
        chart("Queue".into(), ("requests", Scale::FromZero), Mark::Line, queue),
        chart("KV cache use".into(), ("%", Scale::FromZero), Mark::Line, vec![("c3", "", run.cache_percent.clone())]),
        chart(format!("{whose} memory"), ("GiB", Scale::FromZero), Mark::Line, vec![("c4", "", memory.clone())]),
    ];
    Some(charts.into_iter().flatten().collect())
}

fn histogram(title: &str, Histogram { least, width, counts }: &Histogram) -> Option<Chart> {
    let edge = |bin: usize| f64::from(*least) + f64::from(*width) * bin as f64 - 0.5;
    let corners = |(bin, &count): (usize, &u64)| {
        [(edge(bin), 0.0), (edge(bin), count as f64), (edge(bin + 1), count as f64), (edge(bin + 1), 0.0)]
    };
    let outline = ChartSeries::new("c0", Mark::Area, counts.iter().enumerate().flat_map(corners).collect());
    let title = if counts.len() == 1 { format!("{title}: all {least}") } else { title.into() };
    Chart::new(title, ("tokens", Scale::FromZero), ("requests", Scale::FromZero), vec![outline])
}
