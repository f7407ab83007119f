//! Reads the rows of a JSON array or of JSON Lines one at a time, so that a file of any size takes little memory.

use crate::error::{Error, Result};
use encoding_rs_io::DecodeReaderBytes;
use ring::digest;
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const LONGEST_ROW: usize = 64 << 20;
const READ_SIZE: usize = 4 << 20;

/// Where a row lies in the file.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    offset: u64,
    length: usize,
}

pub struct JsonRows {
    pub(super) path: PathBuf,
    /// UTF-8 and seekable: the file itself, or else a temporary copy.
    file: File,
    /// Of the file as it is on disk, where `file` is a copy.
    original_hash: Option<digest::Digest>,
}

/// What may come next outside a row.
#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Anything,
    Line,
    ElementOrEnd,
    CommaOrEnd,
    Nothing,
}

impl JsonRows {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let file = File::open(path)?;
            let mut mark = [0; 2];
            let seekable = file.metadata()?.is_file() && file.read_at(&mut mark, 0).is_ok();
            if seekable && !matches!(mark, [0xff, 0xfe] | [0xfe, 0xff]) {
                return Ok((file, None));
            }
            let (mut source, mut copy) = (Hashing::new(file), tempfile::tempfile()?);
            io::copy(&mut DecodeReaderBytes::new(&mut source), &mut copy)?;
            copy.rewind()?;
            Ok((copy, Some(source.hash.finish())))
        };
        let (file, original_hash) = open().map_err(|error: io::Error| unreadable(path, &error))?;
        Ok(Self { path: path.to_owned(), file, original_hash })
    }

    /// Hands over each row, and returns the file's SHA-256.
    pub fn scan<T: DeserializeOwned>(&self, mut each: impl FnMut(Span, T)) -> Result<String> {
        let mut source = Hashing::new(&self.file);
        let (mut window, mut window_offset, mut expect) = (Vec::new(), 0u64, Expect::Anything);
        loop {
            let wanted = READ_SIZE.max(window.len());
            let read = (&mut source).take(wanted as u64).read_to_end(&mut window);
            let is_last = read.map_err(|error| unreadable(&self.path, &error))? < wanted;
            let mut at = if window_offset == 0 && window.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
            while let Some(&byte) = window.get(at) {
                let offset = window_offset + at as u64;
                let length;
                (expect, length) = match (expect, byte) {
                    (_, b' ' | b'\t' | b'\r' | b'\n') => (expect, 1),
                    (Expect::Anything, b'[') | (Expect::CommaOrEnd, b',') => (Expect::ElementOrEnd, 1),
                    (Expect::ElementOrEnd | Expect::CommaOrEnd, b']') => (Expect::Nothing, 1),
                    (Expect::Anything | Expect::Line | Expect::ElementOrEnd, b'{') => {
                        let Some((row, length)) = self.parse_row(&window[at..], offset, is_last)? else { break };
                        each(Span { offset, length }, row);
                        (if expect == Expect::ElementOrEnd { Expect::CommaOrEnd } else { Expect::Line }, length)
                    }
                    _ => return Err(self.error_at(offset, 0, surprise(expect, &window[at..]))),
                };
                at += length;
            }
            window.drain(..at);
            window_offset += at as u64;
            if is_last && matches!(expect, Expect::ElementOrEnd | Expect::CommaOrEnd) {
                return Err(self.error_at(window_offset, 0, "the file ends before its closing ]; it may be cut short"));
            } else if is_last {
                return Ok(hex::encode(self.original_hash.unwrap_or_else(|| source.hash.finish())));
            }
        }
    }

    /// `None` when the row goes on past these bytes.
    fn parse_row<T: DeserializeOwned>(&self, bytes: &[u8], offset: u64, is_last: bool) -> Result<Option<(T, usize)>> {
        let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
        let error = match values.next() {
            Some(Ok(row)) => return Ok(Some((row, values.byte_offset()))),
            Some(Err(error)) => error,
            None => return Ok(None),
        };
        // A number that the window's end cuts, as in `1e`, reads as a syntax error.
        let lines_before: usize = bytes.split_inclusive(|&b| b == b'\n').take(error.line() - 1).map(<[u8]>::len).sum();
        let at_end = error.is_eof() || lines_before + error.column() >= bytes.len();
        if at_end && bytes.len() > LONGEST_ROW {
            Err(self.error_at(offset, 0, format!("this row is over the limit of {} MiB", LONGEST_ROW >> 20)))
        } else if at_end && !is_last {
            Ok(None)
        } else {
            Err(self.json_error(offset, &error))
        }
    }

    pub fn read<T: DeserializeOwned>(&self, span: Span) -> Result<T> {
        let mut bytes = vec![0; span.length];
        self.file.read_exact_at(&mut bytes, span.offset).map_err(|error| unreadable(&self.path, &error))?;
        serde_json::from_slice(&bytes).map_err(|error| self.json_error(span.offset, &error))
    }

    pub fn row_error(&self, span: Span, why: impl Display) -> Error {
        self.error_at(span.offset, 0, why)
    }

    fn json_error(&self, row_offset: u64, error: &serde_json::Error) -> Error {
        let text = error.to_string();
        let why = text.rsplit_once(" at line ").map_or(text.as_str(), |(why, _)| why);
        let why = if error.is_eof() { "the file ends inside a row; it may be cut short" } else { why };
        self.error_at(row_offset, error.line().saturating_sub(1), why)
    }

    /// Lines are counted only now, to keep the scan fast.
    fn error_at(&self, offset: u64, lines_further: usize, why: impl Display) -> Error {
        let mut line = 1 + lines_further;
        let mut before = BufReader::new((&self.file).take(offset));
        if (&self.file).rewind().is_ok() {
            while let Ok(bytes @ [_, ..]) = before.fill_buf() {
                line += memchr::memchr_iter(b'\n', bytes).count();
                let length = bytes.len();
                before.consume(length);
            }
        }
        Error::input(format!("{}, line {line}: {why}", self.path.display()))
    }
}

fn surprise(expect: Expect, bytes: &[u8]) -> String {
    let found = String::from_utf8_lossy(&bytes[..bytes.len().min(30)]);
    let found = found.lines().next().unwrap_or_default().escape_debug();
    match expect {
        Expect::Anything if bytes.starts_with(b"version https://git-lfs") => {
            "this is a Git LFS pointer, not the data; run `git lfs pull`".into()
        }
        Expect::Anything => format!("expected a JSON array or JSON Lines, found \"{found}\""),
        Expect::Line | Expect::ElementOrEnd => format!("expected a row in braces, found \"{found}\""),
        Expect::CommaOrEnd => format!("expected a comma or ] after a row, found \"{found}\""),
        Expect::Nothing => format!("expected nothing after the closing ], found \"{found}\""),
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::input(format!("cannot read the dataset {}: {error}", path.display()))
}

struct Hashing<R> {
    source: R,
    hash: digest::Context,
}

impl<R> Hashing<R> {
    fn new(source: R) -> Self {
        Self { source, hash: digest::Context::new(&digest::SHA256) }
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.hash.update(&buffer[..count]);
        Ok(count)
    }
}
