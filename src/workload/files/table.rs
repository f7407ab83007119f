//! CSV and its kin, with any delimiter and anything above the header.

use super::content::{BYTE_ORDER_MARK, Content, Flow, LONGEST_ROW, Span};
use super::{DataRow, same_name};
use crate::error::Result;
use csv::ByteRecord;
use serde_json::Value;
use std::io::{self, Read};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// For a table of one column, whose commas are text.
const NO_DELIMITER: u8 = 0x1f;
const MOST_LINES_ABOVE_HEADER: usize = 50;
const ROWS_TO_JUDGE_BY: usize = 10;

pub(super) struct Table {
    delimiter: u8,
    columns: Vec<String>,
    is_first_line: bool,
    /// How many of its columns have a name that was looked for.
    known: usize,
    /// For each of the next few rows: its cells, and those up to the last that is not empty.
    widths: Vec<(usize, usize)>,
    /// It was typed with a space after each delimiter, which is no part of the cell.
    is_spaced: bool,
    /// Where the line after the header begins.
    body: u64,
}

fn reader<R: Read>(delimiter: u8, source: R) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(128 << 10).from_reader(source)
}

fn filled_width<'a>(cells: impl Iterator<Item = &'a [u8]>) -> usize {
    cells.enumerate().filter(|(_, cell)| !cell.trim_ascii().is_empty()).last().map_or(0, |(last, _)| last + 1)
}

impl Table {
    /// The header is the first line that has one of these names and fits the rows below it.
    pub fn find(opening: &[u8], names: &[&str]) -> Option<Self> {
        let mut candidates = Vec::new();
        let mut body = 0;
        let lines = opening.split_inclusive(|byte| b"\r\n".contains(byte)).filter_map(|line| {
            body += line.len() as u64;
            let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
            (!line.trim_ascii().is_empty()).then_some((line, body))
        });
        for (place, (line, body)) in lines.take(MOST_LINES_ABOVE_HEADER).enumerate() {
            let used = DELIMITERS.into_iter().filter(|delimiter| line.contains(delimiter));
            for delimiter in used.chain([NO_DELIMITER]) {
                let fields = reader(delimiter, line).into_byte_records().flatten().next().unwrap_or_default();
                let columns =
                    Vec::from_iter(fields.iter().map(|field| String::from_utf8_lossy(field).trim().to_owned()));
                let known = columns.iter().filter(|column| names.iter().any(|name| same_name(column, name))).count();
                // A number is no column's name, so that is a row below a header with unknown names.
                let is_a_row = place > 0 && columns.iter().any(|column| column.parse::<i64>().is_ok());
                if known == 0 || is_a_row {
                    continue;
                }
                let rows = reader(delimiter, &opening[body as usize..]).into_byte_records().flatten();
                let widths = rows.map(|row| (row.len(), filled_width(row.iter()))).filter(|width| width.1 > 0);
                let widths = widths.take(ROWS_TO_JUDGE_BY).collect();
                let is_spaced = fields.len() > 1 && fields.iter().skip(1).all(|field| field.starts_with(b" "));
                candidates.push(Self { delimiter, columns, is_first_line: place == 0, known, widths, is_spaced, body });
            }
        }
        // A lone name may be a title. It is one if the rows below have the shape of a later header.
        let has_later_header = candidates
            .iter()
            .any(|table| table.width() > 1 && (table.known > 1 || !table.is_prose()) && table.is_shape_of_its_rows());
        let fits = |table: &Self| {
            let wider = table.widths.iter().filter(|(_, filled)| *filled > table.width()).count();
            wider * 2 <= table.widths.len() && (table.width() > 1 || !has_later_header)
        };
        let place = candidates.iter().position(fits).unwrap_or(0);
        candidates.into_iter().nth(place)
    }

    fn width(&self) -> usize {
        filled_width(self.columns.iter().map(String::as_bytes))
    }

    fn is_shape_of_its_rows(&self) -> bool {
        let alike = self.widths.iter().filter(|(cells, _)| *cells == self.columns.len()).count();
        alike * 2 > self.widths.len()
    }

    /// In a sentence, a space follows a comma.
    fn is_prose(&self) -> bool {
        let are_names = self.columns.iter().all(|name| name.split(' ').count() <= 2);
        let has_odd_word = self.known < self.width() && self.columns.iter().all(|name| !name.contains('_'));
        !are_names || (self.is_spaced && has_odd_word)
    }

    /// Whether it is a table even where the file could be plain text.
    pub fn is_unmistakable(&self) -> bool {
        self.is_first_line && self.columns.len() > 1 && !self.is_prose()
    }

    pub fn scan(&self, file: &Content, mut each: impl FnMut(Span, DataRow) -> Flow) -> Result<()> {
        let mut named = self.columns.iter().enumerate().filter(|(_, name)| !name.is_empty());
        if let Some((_, name)) = named.find(|(place, name)| self.columns[..*place].iter().any(|c| same_name(c, name))) {
            return Err(file.error_at(self.body - 1, format!("two columns are named \"{name}\"")));
        }
        let mut rows = reader(self.delimiter, Keeping::new(file.data.from(self.body)));
        let mut record = ByteRecord::new();
        loop {
            let start = rows.position().byte();
            match rows.read_byte_record(&mut record) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(_) if rows.get_ref().is_full() => return Err(file.too_long(self.body + start)),
                Err(error) => return Err(file.unreadable(error)),
            }
            let length = (rows.position().byte() - start) as usize;
            let raw = rows.get_mut().take_kept(length);
            let blank = raw.iter().take_while(|byte| b"\r\n".contains(byte)).count();
            let span = Span { offset: self.body + start + blank as u64, length: length - blank };
            self.check_quotes(&raw[blank..]).map_err(|why| file.error(span, why))?;
            // A table that was copied from Markdown ends in its fence.
            let is_empty = record.iter().all(|cell| matches!(cell.trim_ascii(), b"" | b"```"));
            if !is_empty && !self.is_header(&record) && each(span, self.row(file, span, &record)?)?.is_break() {
                return Ok(());
            }
        }
    }

    pub fn parse(&self, file: &Content, span: Span, bytes: &[u8]) -> Result<DataRow> {
        self.row(file, span, &reader(self.delimiter, bytes).into_byte_records().flatten().next().unwrap_or_default())
    }

    /// The library reads any bytes as some row. A stray quote would have it swallow the rows that follow.
    fn check_quotes(&self, mut rest: &[u8]) -> Result<(), &'static str> {
        const UNCLOSED: &str = "a cell that opens with a quote does not end with one; double the quotes inside it";
        loop {
            let is_quoted = rest.starts_with(b"\"");
            if self.is_spaced && rest.starts_with(b" \"") {
                return Err("a quote comes after a space, where it does not count as one; remove the space");
            }
            // A doubled quote reads as one quoted part that follows another.
            while let Some(inside) = rest.strip_prefix(b"\"") {
                rest = &inside[memchr::memchr(b'"', inside).ok_or(UNCLOSED)? + 1..];
            }
            let end = memchr::memchr(self.delimiter, rest);
            if is_quoted && !rest[..end.unwrap_or(rest.len())].trim_ascii().is_empty() {
                return Err(UNCLOSED);
            }
            let Some(end) = end else { return Ok(()) };
            rest = &rest[end + 1..];
        }
    }

    /// Files that were joined repeat it.
    fn is_header(&self, record: &ByteRecord) -> bool {
        let cells = record.iter().map(|cell| cell.strip_prefix(BYTE_ORDER_MARK).unwrap_or(cell).trim_ascii());
        cells.eq(self.columns.iter().map(String::as_bytes))
    }

    fn row(&self, file: &Content, span: Span, record: &ByteRecord) -> Result<DataRow> {
        let named = self.width();
        if record.iter().skip(named).any(|cell| !cell.trim_ascii().is_empty()) {
            let cells = record.len();
            let delimiter = char::from(self.delimiter);
            let why = format!(
                "this row has {cells} cells and the header {named}; put quotes around a cell that holds {delimiter:?}"
            );
            return Err(file.error(span, why));
        }
        let cells = self.columns.iter().enumerate().filter(|(_, name)| !name.is_empty()).map(|(place, name)| {
            let text = file.text(span, record.get(place).unwrap_or_default())?;
            let text = text.strip_prefix(' ').filter(|_| self.is_spaced && place > 0).unwrap_or(text);
            Ok((name.clone(), if text.trim().is_empty() { Value::Null } else { text.replace("\r\n", "\n").into() }))
        });
        Ok(DataRow { members: cells.collect::<Result<_>>()?, is_all_text: true })
    }
}

/// Keeps what has been read until it is taken, and refuses to keep more than a row may have.
struct Keeping<R> {
    source: R,
    kept: Vec<u8>,
    taken: usize,
}

impl<R> Keeping<R> {
    fn new(source: R) -> Self {
        Self { source, kept: Vec::new(), taken: 0 }
    }

    fn is_full(&self) -> bool {
        self.kept.len() - self.taken > LONGEST_ROW
    }

    fn take_kept(&mut self, length: usize) -> &[u8] {
        self.taken += length;
        &self.kept[self.taken - length..self.taken]
    }
}

impl<R: Read> Read for Keeping<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_full() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.kept.drain(..std::mem::take(&mut self.taken));
        let count = self.source.read(buffer)?;
        self.kept.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}
