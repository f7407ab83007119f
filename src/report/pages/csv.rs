//! The report for a spreadsheet: a row for each result, and the same columns every time.

use super::tables;
use crate::error::printable;
use crate::report::{Collection, Row, Saved};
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
const FIGURES: &str = "max_concurrency completed failed duration total_input_tokens total_output_tokens \
    request_throughput request_goodput output_throughput total_token_throughput \
    mean_ttft_ms median_ttft_ms p99_ttft_ms mean_tpot_ms median_tpot_ms p99_tpot_ms \
    mean_itl_ms median_itl_ms p99_itl_ms mean_e2el_ms median_e2el_ms p99_e2el_ms \
    mean_latency_ms median_latency_ms p99_latency_ms \
    num_requests total_num_tokens elapsed_time requests_per_second tokens_per_second \
    peak_memory_mib joules_per_output_token startup_s";

pub fn csv(collection: &Collection, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(TEXTS.into_iter().chain(FIGURES.split_whitespace())).map_err(io_error)?;
    for row in &collection.rows {
        let figure = |name| row.measured().and_then(|saved| saved.figure(name)).map(|figure| figure.to_string());
        let texts = texts(row).map(|text| text.map(|text| no_formula(&text)));
        let cells = texts.into_iter().chain(FIGURES.split_whitespace().map(figure));
        writer.write_record(cells.map(Option::unwrap_or_default)).map_err(io_error)?;
    }
    writer.flush()
}

/// It keeps its kind, by which a closed pipe is known.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

fn texts(row: &Row) -> [Option<String>; TEXTS.len()] {
    let (part, saved) = (&row.entry.part, row.saved.as_ref());
    let matrix: Vec<_> = part.matrix.iter().map(|(key, value)| format!("{key}={value}")).collect();
    [
        Some(part.name.clone()),
        row.source.clone(),
        Some(part.test.clone()),
        Some(matrix.join(" ")),
        saved.map(|saved| saved.benchmark.name().into()),
        Some(row.status()),
        row.entry.reason.clone().or(saved.map(|saved| saved.reasons.join(" "))),
        saved.map(|saved| saved.is_simulated().to_string()),
        saved.map(|saved| tables::method(saved).into()),
        saved.and_then(Saved::model),
        saved.and_then(tables::engine),
        saved.and_then(tables::machine),
        saved.and_then(Saved::request_rate),
    ]
}

fn no_formula(text: &str) -> String {
    let (text, signs) = (printable(text), ['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let guard =
        |part: &str| format!("{}{part}", if part.trim_start_matches([' ', '"']).starts_with(signs) { "'" } else { "" });
    // A spreadsheet that splits at semicolons honours quotes only at the start of its own cells.
    text.split(';').map(guard).collect::<Vec<_>>().join(";")
}
