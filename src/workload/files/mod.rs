//! Reads the rows of a data file however it was saved, one at a time, so that a file of any size takes little memory.

mod content;
mod json;
mod lines;
mod parquet;
mod row;
mod table;

pub use content::{Flow, GO_ON, Span, Spans};
pub use parquet::ParquetFile;
pub use row::{DataRow, decimal, member, same_name, structured, whole_number};

use crate::error::{Error, Result};
use crate::hub::{Readable, sha256_of};
use content::{BYTE_ORDER_MARK, Content, unreadable};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde::de::DeserializeOwned;
use std::io::{self, BufReader};
use std::path::Path;
use std::thread::{self, JoinHandle};
use table::Table;

/// How much is looked at to tell the format.
const OPENING: usize = 32 << 10;
/// Archives and spreadsheets have a control byte this early.
const BINARY_WITHIN: usize = 16;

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
    pub content: Content,
    format: Format,
    hashing: Option<JoinHandle<io::Result<String>>>,
}

pub fn open(path: &Path) -> Result<Readable> {
    Readable::open(path).map_err(|error| Error::input(format!("cannot read the dataset {}: {error}", path.display())))
}

pub fn is_parquet(name: &str, data: &Readable) -> bool {
    extension(name) == "parquet" || !data.is_remote() && data.bytes(0, 5).is_ok_and(|start| start == b"PAR1\x15")
}

/// In lower case, and from under any `.gz` or `.zst`.
pub fn extension(name: &str) -> String {
    let name = name.to_lowercase();
    name.trim_end_matches(".gz")
        .trim_end_matches(".zst")
        .rsplit_once('.')
        .map(|(_, extension)| extension.into())
        .unwrap_or_default()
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
            return Ok(Self { content: Content::new(name, data, "row"), format: Format::Json, hashing: None });
        }
        let data = as_utf8(original.clone()).map_err(|error| unreadable(&name, &original, error))?;
        let opening = data.bytes(0, OPENING).map_err(|error| unreadable(&name, &data, error))?;
        let format =
            format_of(&name, &opening, expect).map_err(|why| Error::input(format!("{name}, line 1: {why}")))?;
        Ok(Self { content: Content::new(name, data, "line"), format, hashing: None })
    }

    /// Of the file as it is on disk. It is worked out beside the scan.
    pub fn sha256(&mut self) -> Option<String> {
        self.hashing.take()?.join().ok()?.ok()
    }

    pub fn scan(&self, mut each: impl FnMut(Span, DataRow) -> Flow) -> Result<()> {
        match &self.format {
            Format::Json => json::scan(&self.content, |span, value| each(span, DataRow::from_json(value))),
            Format::Table(table) => table.scan(&self.content, each),
            Format::Lines => lines::scan(&self.content, each),
        }
    }

    pub fn is_json(&self) -> bool {
        matches!(self.format, Format::Json)
    }

    /// Faster, where little of each row is needed. The file must have been opened as JSON.
    pub fn scan_json<T: DeserializeOwned>(&self, each: impl FnMut(Span, T) -> Flow) -> Result<()> {
        json::scan(&self.content, each)
    }

    pub fn read(&self, span: Span) -> Result<DataRow> {
        let bytes = self.content.bytes(span)?;
        match &self.format {
            Format::Json => json::parse(&self.content, span, &bytes).map(DataRow::from_json),
            Format::Table(table) => table.parse(&self.content, span, &bytes),
            Format::Lines => lines::parse(&self.content, span, &bytes),
        }
    }
}

fn as_utf8(mut data: Readable) -> io::Result<Readable> {
    if data.bytes(0, 2)? == [0x1f, 0x8b] {
        data = Readable::copy_of(MultiGzDecoder::new(BufReader::with_capacity(4 << 20, data.from(0))))?;
    } else if data.bytes(0, 4)? == [0x28, 0xb5, 0x2f, 0xfd] {
        data = Readable::copy_of(zstd::Decoder::new(data.from(0))?)?;
    }
    // UTF-8 needs no copy, which spares reading a large file twice.
    match encoding_rs::Encoding::for_bom(&data.bytes(0, 2)?) {
        Some(_) => Readable::copy_of(DecodeReaderBytesBuilder::new().strip_bom(true).build(data.from(0))),
        None => Ok(data),
    }
}

fn format_of(name: &str, opening: &[u8], expect: Expect) -> Result<Format, String> {
    let extension = extension(name);
    let content = opening.strip_prefix(BYTE_ORDER_MARK).unwrap_or(opening);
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
