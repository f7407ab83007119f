//! The requests as a Parquet file.

use super::columns::{COLUMNS, Cell};
use crate::record::Row;
use crate::results::RecordedRun;
use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use std::io::{self, Write};

const ROWS_IN_A_GROUP: usize = 100_000;

pub fn write<'a>(
    runs: impl Iterator<Item = io::Result<RecordedRun<'a>>>,
    out: &mut (dyn Write + Send),
) -> io::Result<()> {
    let field = |(name, cell): (&str, Cell)| match cell {
        Cell::Text(_) => format!("optional binary {name} (STRING);"),
        Cell::Whole(_) => format!("optional int64 {name};"),
        Cell::Number(_) => format!("optional double {name};"),
        Cell::Flag(_) => format!("optional boolean {name};"),
    };
    let schema = parse_message_type(&format!("message requests {{ {} }}", COLUMNS.map(field).concat()))?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(out, schema.into(), properties.into())?;
    for run in runs {
        let run = run?;
        let mut rows = run.run.records.iter().peekable();
        while rows.peek().is_some() {
            let some_rows = Vec::from_iter(rows.by_ref().take(ROWS_IN_A_GROUP));
            let mut group = file.next_row_group()?;
            for (_, cell) in COLUMNS {
                group.next_column()?.map_or(Ok(()), |column| write_column(column, cell, &run, &some_rows))?;
            }
            group.close()?;
        }
    }
    Ok(file.close().map(drop)?)
}

fn write_column(
    column: SerializedColumnWriter,
    cell: Cell,
    run: &RecordedRun,
    rows: &[Row],
) -> Result<(), ParquetError> {
    let rows = rows.iter().copied();
    match cell {
        Cell::Text(of) => write_cells::<ByteArrayType>(column, rows.map(|row| Some(of(run, row)?.into_bytes().into()))),
        Cell::Whole(of) => write_cells::<Int64Type>(column, rows.map(|row| of(run, row))),
        Cell::Number(of) => write_cells::<DoubleType>(column, rows.map(|row| of(run, row))),
        Cell::Flag(of) => write_cells::<BoolType>(column, rows.map(|row| Some(of(run, row)))),
    }
}

fn write_cells<T: DataType>(
    mut column: SerializedColumnWriter,
    cells: impl Iterator<Item = Option<T::T>>,
) -> Result<(), ParquetError> {
    let mut is_there = Vec::new();
    let values = Vec::from_iter(cells.inspect(|cell| is_there.push(i16::from(cell.is_some()))).flatten());
    column.typed::<T>().write_batch(&values, Some(&is_there), None)?;
    column.close()
}
