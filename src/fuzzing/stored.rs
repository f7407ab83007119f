//! Files that tokpace or another tool once wrote, through all that is made of them.

use super::files::{FOLDER, as_file};
use crate::error::Result;
use crate::render::{aiperf_files, console, export, json_of, page, page_of_study, text};
use crate::results::{Collection, Comparison, Conclusion, Findings, ReadMode, RecordedResult};
use crate::run::{Cancel, Notes, Session, merge};
use crate::settings::{self, ExportFormat, Format, RunSpec};
use clap::ValueEnum;
use std::io::sink;
use std::path::PathBuf;
use tempfile::TempDir;

const LOADS: [&str; 3] = ["--max-concurrency 2", "--request-rate 5", "--backend openai-chat --random-prefix-len 32"];

pub fn result(bytes: &[u8]) -> Result<()> {
    report_and_compare(as_file("result.json", bytes))
}

fn report_and_compare(path: PathBuf) -> Result<()> {
    let read = || Collection::read(std::slice::from_ref(&path), ReadMode::WithRecords, &mut Vec::new());
    let collection = read()?;
    let _ = (text(&collection), json_of(&collection));
    Format::ALL.into_iter().for_each(|format| page(&collection, format, &mut sink()).unwrap());
    let comparison = Comparison::of_files(["a", "b"].map(Into::into), &[collection, read()?], &settings::parse([])?)?;
    if let Some(conclusion) = Conclusion::of(Findings::Comparison(comparison)) {
        page_of_study(&conclusion).text();
    }
    Ok(())
}

/// As those of a killed run, so that they go through all of the analysis.
pub fn records(bytes: &[u8]) -> Result<()> {
    let records = as_file("run.records.jsonl.partial", bytes).display().to_string();
    let folder = TempDir::new_in(FOLDER.path()).unwrap();
    let result_dir = format!("--result-dir={}", folder.path().display());
    let finished = merge(&settings::parse([&records, &result_dir, "--save-result", "--result-filename=run.json"])?)?;
    console(&finished.outcome);
    let Some(saved) = finished.saved? else { return Ok(()) };
    let results = RecordedResult::all_at(&saved.path).expect("a result that was just saved cannot be read");
    for format in ExportFormat::value_variants() {
        let _ = export(&results, *format, &mut sink());
    }
    let run = results[0].read().expect("records that were just saved cannot be read");
    aiperf_files().into_iter().for_each(|(_, write)| write(&run, &mut sink()).unwrap());
    report_and_compare(saved.path)
}

pub fn fitted_engine(choice: usize, bytes: &[u8]) -> Result<()> {
    let path = as_file("fitted.json", bytes);
    let load = LOADS[choice % LOADS.len()];
    let flags = format!("--fitted {} {load} --num-prompts 8 --input-len 64 --output-len 8", path.display());
    let finished = Session::new(&Cancel::default()).run(RunSpec::from_flags(&flags)?, None, &mut Notes::default())?;
    console(&finished.outcome);
    Ok(())
}
