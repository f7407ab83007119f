//! The report for a spreadsheet: a row for each result, and the same columns every time.

use super::tables;
use crate::analysis::{Metric, Total, USUAL_STATISTICS};
use crate::results::{Collection, ResultRow, RunResult};
use crate::words::printable;
use std::io::{self, Write};

const TEXTS: [&str; 13] = [
    "name",
    "folder",
    "test",
    "matrix",
    "benchmark",
    "verdict",
    "reason",
    "simulated",
    "method",
    "model",
    "engine",
    "hardware",
    "request_rate",
];
const BEFORE_LATENCIES: [Total; 10] = [
    Total::MaxConcurrency,
    Total::Completed,
    Total::Failed,
    Total::Duration,
    Total::InputTokens,
    Total::OutputTokens,
    Total::RequestThroughput,
    Total::RequestGoodput,
    Total::OutputThroughput,
    Total::TokenThroughput,
];
const AFTER_LATENCIES: [Total; 17] = [
    Total::Requests,
    Total::Tokens,
    Total::ElapsedTime,
    Total::RequestsPerSecond,
    Total::TokensPerSecond,
    Total::PeakMemory,
    Total::JoulesPerOutputToken,
    Total::Startup,
    Total::Capacity,
    Total::SessionThroughput,
    Total::SessionTime,
    Total::FirstUserToken,
    Total::CacheHitRate,
    Total::IdealCacheHitRate,
    Total::Waiting,
    Total::Prefill,
    Total::Outside,
];

pub fn csv(collection: &Collection, out: &mut dyn Write) -> io::Result<()> {
    let mut metrics = Vec::from(BEFORE_LATENCIES.map(Metric::Total));
    metrics.extend(Metric::of_main_latencies());
    metrics.extend(USUAL_STATISTICS.map(Metric::Batch));
    metrics.extend(AFTER_LATENCIES.map(Metric::Total));

    let mut writer = csv::Writer::from_writer(out);
    let headings = TEXTS.map(String::from).into_iter().chain(metrics.iter().map(Metric::to_string));
    writer.write_record(headings.chain(["limit".into()])).map_err(io_error)?;
    for row in &collection.rows {
        let figure = |&metric: &Metric| Some(row.measured()?.figure(metric)?.to_string());
        let texts = texts(row).map(|text| text.map(|text| no_formula(&text)));
        let limit = row.measured().and_then(RunResult::diagnosis).map(|found| found.limit.to_string());
        let cells = texts.into_iter().chain(metrics.iter().map(figure)).chain([limit]);
        writer.write_record(cells.map(Option::unwrap_or_default)).map_err(io_error)?;
    }
    writer.flush()
}

/// It keeps its kind, by which a closed pipe is known.
pub(super) fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

fn texts(row: &ResultRow) -> [Option<String>; TEXTS.len()] {
    let part = &row.entry.part;
    let result = row.result.as_deref();
    let matrix: Vec<_> = part.matrix.iter().map(|(key, value)| format!("{key}={value}")).collect();
    [
        Some(part.name.clone()),
        row.source.clone(),
        Some(part.test.clone()),
        Some(matrix.join(" ")),
        result.map(|result| result.benchmark.name().into()),
        Some(row.status()),
        row.entry.reason.clone().or(result.map(|result| result.reasons.join(" "))),
        result.map(|result| result.is_simulated().to_string()),
        result.map(|result| tables::method(result).into()),
        result.and_then(RunResult::model),
        result.and_then(tables::engine),
        result.and_then(tables::machine),
        result.and_then(RunResult::request_rate),
    ]
}

pub(super) fn no_formula(text: &str) -> String {
    let text = printable(text);
    let signs = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let guard =
        |part: &str| format!("{}{part}", if part.trim_start_matches([' ', '"']).starts_with(signs) { "'" } else { "" });
    // A spreadsheet that splits at semicolons honours quotes only at the start of its own cells.
    text.split(';').map(guard).collect::<Vec<_>>().join(";")
}
