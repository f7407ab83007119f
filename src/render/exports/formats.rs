//! The formats that are one stream of bytes.

use super::{llm_d, parquet, perfetto, text_rows};
use crate::results::RecordedResult;
use crate::settings::ExportFormat;
use std::io::{self, Write};

/// There is at least one result, and for llm-d just one.
pub fn export(results: &[RecordedResult], format: ExportFormat, out: &mut (dyn Write + Send)) -> io::Result<()> {
    let mut runs = results.iter().map(|result| result.read().map_err(io::Error::other));
    match format {
        ExportFormat::Csv => text_rows::csv(runs, out),
        ExportFormat::Jsonl => text_rows::json_lines(runs, out),
        ExportFormat::Parquet => parquet::write(runs, out),
        ExportFormat::Perfetto => perfetto::write(runs, out),
        ExportFormat::LlmD => runs.try_for_each(|run| writeln!(out, "{:#}", llm_d::report(&run?))),
        ExportFormat::Aiperf => Err(io::Error::other("AIPerf's files need a folder; give --output")),
    }
}
