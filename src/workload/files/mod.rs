//! Reads the rows of a data file however it was saved, one at a time, so that a file of any size takes little memory.

mod json;
mod lines;
mod parquet;
mod row;
mod table;

pub use parquet::ParquetFile;
pub use row::{Row, decimal, member, same_name, structured, whole_number};

use crate::error::{Error, Result};
use crate::hub::{Readable, sha256_of};
use crate::record::Column;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::thread::{self, JoinHandle};
use table::Table;

const LONGEST_ROW: usize = 64 << 20;
/// How much is looked at to tell the format.
const OPENING: usize = 32 << 10;
/// Archives and spreadsheets have a control byte this early.
const BINARY_WITHIN: usize = 16;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Whether a scan is to go on.
pub type Flow = Result<ControlFlow<()>>;
pub const GO_ON: Flow = Ok(ControlFlow::Continue(()));

/// Where a row lies in the file.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    offset: u64,
    length: usize,
}

/// Many of them, in little memory.
#[derive(Default)]
pub struct Spans {
    offsets: Column<u64>,
    lengths: Column<usize>,
}

impl Spans {
    pub fn push(&mut self, Span { offset, length }: Span) {
        self.offsets.push(offset);
        self.lengths.push(length);
    }

    pub fn get(&self, place: usize) -> Span {
        Span { offset: self.offsets.get(place), length: self.lengths.get(place) }
    }
}

/// The formats that a dataset can have.
#[derive(Clone, Copy)]
pub enum Expect<'a> {
    Json,
    /// Also a table, whose header is found by these names.
    Columns(&'a [&'a str]),
    /// Also plain text, with a prompt on each line.
    ColumnsOrLines(&'a [&'a str]),
    Lines,
}

enum Format {
    Json,
    Table(Table),
    Lines,
}

pub struct DataFile {
    pub name: String,
    /// UTF-8: the file itself, or else a temporary copy.
    data: Readable,
    format: Format,
    /// What its lines are called in a message.
    unit: &'static str,
    hashing: Option<JoinHandle<io::Result<String>>>,
}

pub fn open(path: &Path) -> Result<Readable> {
    Readable::open(path).map_err(|error| Error::input(format!("cannot read the dataset {}: {error}", path.display())))
}

pub fn is_parquet(name: &str, data: &Readable) -> bool {
    extension(name) == "parquet" || !data.is_remote() && data.bytes(0, 5).is_ok_and(|start| start == b"PAR1\x15")
}

/// In lower case, and from under any `.gz`.
pub fn extension(name: &str) -> String {
    let name = name.to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').map(|(_, extension)| extension.into()).unwrap_or_default()
}

impl DataFile {
    pub fn open(path: &Path, expect: Expect) -> Result<Self> {
        let data = open(path)?;
        let whole = data.from(0);
        let hashing = thread::Builder::new().spawn(|| sha256_of(whole)).ok();
        Ok(Self { hashing, ..Self::unhashed(path.display().to_string(), data, expect)? })
    }

    pub fn unhashed(name: String, original: Readable, expect: Expect) -> Result<Self> {
        if is_parquet(&name, &original) {
            let data = ParquetFile::new(&name, original)?.to_json_lines()?;
            return Ok(Self { name, data, format: Format::Json, unit: "row", hashing: None });
        }
        let data = as_utf8(original.clone()).map_err(|error| unreadable(&name, &original, error))?;
        let opening = data.bytes(0, OPENING).map_err(|error| unreadable(&name, &data, error))?;
        let format =
            format_of(&name, &opening, expect).map_err(|why| Error::input(format!("{name}, line 1: {why}")))?;
        Ok(Self { name, data, format, unit: "line", hashing: None })
    }

    /// Of the file as it is on disk. It is worked out beside the scan.
    pub fn sha256(&mut self) -> Option<String> {
        self.hashing.take()?.join().ok()?.ok()
    }

    pub fn scan(&self, mut each: impl FnMut(Span, Row) -> Flow) -> Result<()> {
        match &self.format {
            Format::Json => json::scan(self, |span, value| each(span, Row::from_json(value))),
            Format::Table(table) => table.scan(self, each),
            Format::Lines => lines::scan(self, each),
        }
    }

    /// Faster, where little of each row is needed. The file must have been opened as JSON.
    pub fn scan_json<T: DeserializeOwned>(&self, each: impl FnMut(Span, T) -> Flow) -> Result<()> {
        json::scan(self, each)
    }

    pub fn read(&self, span: Span) -> Result<Row> {
        let bytes = self.bytes(span)?;
        match &self.format {
            Format::Json => json::parse(self, span, &bytes).map(Row::from_json),
            Format::Table(table) => table.parse(self, span, &bytes),
            Format::Lines => lines::parse(self, span, &bytes),
        }
    }

    /// As in `line 7`. Lines are counted only now, to keep the scan fast.
    pub fn place(&self, span: Span) -> String {
        let (mut line, mut before) = (1, BufReader::with_capacity(1 << 18, self.data.from(0).take(span.offset)));
        while let Ok(bytes @ [_, ..]) = before.fill_buf() {
            line += memchr::memchr_iter(b'\n', bytes).count();
            let length = bytes.len();
            before.consume(length);
        }
        format!("{} {line}", self.unit)
    }

    pub fn error(&self, span: Span, why: impl Display) -> Error {
        Error::input(format!("{}, {}: {why}", self.name, self.place(span)))
    }

    fn error_at(&self, offset: u64, why: impl Display) -> Error {
        self.error(Span { offset, length: 0 }, why)
    }

    fn too_long(&self, offset: u64) -> Error {
        self.error_at(offset, format!("this row is over the limit of {} MiB", LONGEST_ROW >> 20))
    }

    fn text<'a>(&self, span: Span, bytes: &'a [u8]) -> Result<&'a str> {
        str::from_utf8(bytes).map_err(|_| self.error(span, "this is not UTF-8; save the file as UTF-8"))
    }

    fn bytes(&self, span: Span) -> Result<Vec<u8>> {
        self.data.bytes(span.offset, span.length).map_err(|error| self.unreadable(error))
    }

    fn unreadable(&self, error: impl Display) -> Error {
        unreadable(&self.name, &self.data, error)
    }
}

fn unreadable(name: &str, data: &Readable, error: impl Display) -> Error {
    data.download_failure().map_or_else(|| Error::input(format!("cannot read the dataset {name}: {error}")), Into::into)
}

fn as_utf8(mut data: Readable) -> io::Result<Readable> {
    if data.bytes(0, 2)? == [0x1f, 0x8b] {
        data = Readable::copy_of(MultiGzDecoder::new(BufReader::with_capacity(4 << 20, data.from(0))))?;
    }
    // UTF-8 needs no copy, which spares reading a large file twice.
    match encoding_rs::Encoding::for_bom(&data.bytes(0, 2)?) {
        Some(_) => Readable::copy_of(DecodeReaderBytesBuilder::new().strip_bom(true).build(data.from(0))),
        None => Ok(data),
    }
}

fn format_of(name: &str, opening: &[u8], expect: Expect) -> Result<Format, String> {
    let (extension, content) = (extension(name), opening.strip_prefix(BYTE_ORDER_MARK).unwrap_or(opening));
    if content.starts_with(b"version https://git-lfs") {
        return Err("this is a Git LFS pointer, not the data; run `git lfs pull`".into());
    } else if content.iter().take(BINARY_WITHIN).any(|&byte| byte < b'\t') {
        return Err("this is not text, or is UTF-16 with no byte-order mark; unpack an archive, and save a spreadsheet as CSV in UTF-8".into());
    }
    let mut marks = content.iter().filter(|byte| !byte.is_ascii_whitespace());
    let is_json = matches!(extension.as_str(), "json" | "jsonl" | "ndjson")
        || matches!((marks.next(), marks.next()), (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{' | b'"')));
    match expect {
        Expect::Lines => Ok(Format::Lines),
        Expect::Json => Ok(Format::Json),
        _ if is_json => Ok(Format::Json),
        Expect::ColumnsOrLines(names) if !matches!(extension.as_str(), "csv" | "tsv") => {
            Ok(Table::find(opening, names).filter(Table::is_unmistakable).map_or(Format::Lines, Format::Table))
        }
        Expect::Columns(names) | Expect::ColumnsOrLines(names) => Table::find(opening, names)
            .map(Format::Table)
            .ok_or_else(|| format!("found neither JSON nor a header with one of the columns {}", names.join(", "))),
    }
}
