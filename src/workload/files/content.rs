//! A file that is being read, and the places of its rows.

use crate::error::{Error, Result};
use crate::hub::Readable;
use crate::record::Column;
use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;

pub const LONGEST_ROW: usize = 64 << 20;

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Whether a scan is to go on.
pub type Flow = Result<ControlFlow<()>>;

pub const GO_ON: Flow = Ok(ControlFlow::Continue(()));

/// Where a row lies in the file.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub(super) offset: u64,
    pub(super) length: usize,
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

pub struct Content {
    pub name: String,
    /// UTF-8: the file itself, or else a temporary copy.
    pub data: Readable,
    /// What its lines are called in a message.
    pub unit: &'static str,
    /// In bytes, for a row of JSON.
    pub longest_row: usize,
}

pub fn unreadable(name: &str, data: &Readable, error: impl Display) -> Error {
    data.download_failure().map_or_else(|| Error::input(format!("cannot read the dataset {name}: {error}")), Into::into)
}

impl Content {
    pub fn new(name: String, data: Readable, unit: &'static str) -> Self {
        Self { name, data, unit, longest_row: LONGEST_ROW }
    }

    /// As in `line 7`. Lines are counted only now, to keep the scan fast.
    pub fn place(&self, span: Span) -> String {
        let mut line = 1;
        let mut before = BufReader::with_capacity(1 << 18, self.data.from(0).take(span.offset));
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

    pub fn error_at(&self, offset: u64, why: impl Display) -> Error {
        self.error(Span { offset, length: 0 }, why)
    }

    pub fn too_long(&self, offset: u64) -> Error {
        self.error_at(offset, format!("this row is over the limit of {} MiB", self.longest_row >> 20))
    }

    pub fn text<'a>(&self, span: Span, bytes: &'a [u8]) -> Result<&'a str> {
        str::from_utf8(bytes).map_err(|_| self.error(span, "this is not UTF-8; save the file as UTF-8"))
    }

    pub fn bytes(&self, span: Span) -> Result<Vec<u8>> {
        self.data.bytes(span.offset, span.length).map_err(|error| self.unreadable(error))
    }

    pub fn unreadable(&self, error: impl Display) -> Error {
        unreadable(&self.name, &self.data, error)
    }
}
