//! `export`.

use super::terminal::{print_with, tell};
use crate::error::{Error, Result, require};
use crate::record::read_header;
use crate::render::{aiperf_files, export};
use crate::results::{RecordedResult, Trust, cannot_write, later_invalid, move_aside, stream_atomically};
use crate::settings::{ExportFormat, ExportSettings};
use crate::words::printable;
use std::fs;
use std::io::{self, IsTerminal};
use std::path::Path;

pub fn run(settings: &ExportSettings) -> Result<u8> {
    let format = settings
        .chosen_format()
        .ok_or_else(|| Error::input("the ending of --output names no format; give --format"))?;
    let results = RecordedResult::all_at(&settings.path)?;
    check(settings, format, &results)?;
    for RecordedResult { name, result, .. } in results.iter().filter(|found| found.result.trust != Trust::Valid) {
        tell(printable(&format!("note: {name} is {}: {}", result.trust, result.reasons.join("; "))));
    }
    for (found, later) in results.iter().filter_map(|found| Some((found, later_invalid(&found.path)?))) {
        tell(format_args!("note: {} is older than the invalid {}", found.path.display(), later.display()));
    }
    let Some(path) = &settings.output else { return print_with(|out| export(&results, format, out)).map(|_| 0) };
    let folder = if format == ExportFormat::Aiperf { path } else { path.parent().unwrap_or(path) };
    fs::create_dir_all(folder).map_err(|error| cannot_write(path, error))?;
    match format {
        ExportFormat::Aiperf => write_aiperf(&results[0], path)?,
        _ => stream_atomically(path, |out| export(&results, format, out))?,
    }
    tell(format_args!("Wrote {}", path.display()));
    Ok(0)
}

fn check(settings: &ExportSettings, format: ExportFormat, results: &[RecordedResult]) -> Result<()> {
    for RecordedResult { records, .. } in results {
        read_header(records)
            .map_err(|why| Error::input(format!("cannot read the records {}: {why}", records.display())))?;
    }
    if matches!(format, ExportFormat::Aiperf | ExportFormat::LlmD) {
        let RecordedResult { name, result, path, .. } = &results[0];
        require!(results.len() == 1, "that format holds one run; name one, such as {}", path.display());
        // Neither has a place for a verdict that its readers would see.
        require!(result.trust != Trust::Invalid, "{name} is invalid, and would pass for a result in that format");
        require!(
            result.prediction().is_none(),
            "{name} is a prediction, and would pass for a measurement in that format"
        );
    }
    match &settings.output {
        Some(output) => {
            let inputs = results.iter().flat_map(|found| [&found.path, &found.records]).chain([&settings.path]);
            let is_input =
                |input: &_| fs::canonicalize(output).is_ok_and(|output| fs::canonicalize(input).ok() == Some(output));
            require!(
                output.is_dir() || !inputs.into_iter().any(is_input),
                "--output would replace what is to be exported"
            );
        }
        None => {
            require!(format != ExportFormat::Aiperf, "AIPerf's files need a folder; give --output");
            require!(
                format != ExportFormat::Parquet || !io::stdout().is_terminal(),
                "Parquet is not text; give --output"
            );
        }
    }
    Ok(())
}

/// The user has named only the folder, so no file in it is replaced.
fn write_aiperf(result: &RecordedResult, folder: &Path) -> Result<()> {
    let run = result.read()?;
    for (name, write) in aiperf_files() {
        let path = folder.join(name);
        if path.exists() {
            tell(format_args!("note: {}", move_aside(&path)?));
        }
        stream_atomically(&path, |out| write(&run, out))?;
    }
    Ok(())
}
