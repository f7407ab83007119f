//! The requests as CSV, or as JSON Lines.

use super::columns::{COLUMNS, Cell};
use crate::record::Row;
use crate::render::csv::{io_error, no_formula};
use crate::results::RecordedRun;
use serde_json::Value;
use std::io::{self, Write};

fn value(cell: Cell, run: &RecordedRun, row: Row) -> Value {
    match cell {
        Cell::Text(of) => of(run, row).into(),
        Cell::Whole(of) => of(run, row).into(),
        Cell::Number(of) => of(run, row).into(),
        Cell::Flag(of) => of(run, row).into(),
    }
}

pub fn csv<'a>(runs: impl Iterator<Item = io::Result<RecordedRun<'a>>>, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for (place, run) in runs.enumerate() {
        let run = run?;
        if place == 0 {
            writer.write_record(COLUMNS.map(|(name, _)| name)).map_err(io_error)?;
        }
        for row in run.run.records.iter() {
            let texts = COLUMNS.map(|(_, cell)| match value(cell, &run, row) {
                Value::Null => String::new(),
                Value::String(text) => no_formula(&text),
                other => other.to_string(),
            });
            writer.write_record(texts).map_err(io_error)?;
        }
    }
    writer.flush()
}

pub fn json_lines<'a>(runs: impl Iterator<Item = io::Result<RecordedRun<'a>>>, out: &mut dyn Write) -> io::Result<()> {
    for run in runs {
        let run = run?;
        for row in run.run.records.iter() {
            writeln!(out, "{}", Value::from_iter(COLUMNS.map(|(name, cell)| (name, value(cell, &run, row)))))?;
        }
    }
    Ok(())
}
