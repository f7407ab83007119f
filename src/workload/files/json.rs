//! A JSON array of rows, or JSON Lines.

use super::content::{BYTE_ORDER_MARK, Content, Flow, Span};
use crate::error::{Error, Result};
use serde::de::DeserializeOwned;
use std::io::Read;

/// Reads begin small, since a file on a hub may be wanted only for its first rows.
const SHORTEST_READ: u64 = 128 << 10;
const LONGEST_READ: u64 = 4 << 20;

/// What may come next outside a row.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Anything,
    Line,
    ElementOrEnd,
    CommaOrEnd,
    Nothing,
}

pub(super) fn scan<T: DeserializeOwned>(file: &Content, mut each: impl FnMut(Span, T) -> Flow) -> Result<()> {
    let mut source = file.data.from(0);
    let mut window = Vec::new();
    let mut window_offset = 0u64;
    let mut next = Next::Anything;
    loop {
        let kept = window.len();
        let wanted = (window_offset / 4).clamp(SHORTEST_READ, LONGEST_READ).max(window.len() as u64);
        let left = file.data.size() - window_offset - kept as u64;
        window.resize(kept + wanted.min(left) as usize, 0);
        source.read_exact(&mut window[kept..]).map_err(|error| file.unreadable(error))?;
        let is_last = left <= wanted;
        let mut at = 0;
        while let Some(&byte) = window.get(at) {
            let (offset, rest, length);
            offset = window_offset + at as u64;
            rest = &window[at..];
            (next, length) = match (next, byte) {
                (_, b' ' | b'\t' | b'\r' | b'\n') => (next, 1),
                // Files that were joined bring their marks along.
                (Next::Anything | Next::Line, 0xef) if rest.starts_with(BYTE_ORDER_MARK) => {
                    (next, BYTE_ORDER_MARK.len())
                }
                (Next::Line, 0xef) if rest.len() < BYTE_ORDER_MARK.len() && !is_last => break,
                (Next::Anything, b'[') | (Next::CommaOrEnd, b',') => (Next::ElementOrEnd, 1),
                (Next::ElementOrEnd | Next::CommaOrEnd, b']') => (Next::Nothing, 1),
                (Next::Anything | Next::Line | Next::ElementOrEnd, b'{' | b'"') => {
                    let Some((row, length)) = parse_first(file, rest, offset, is_last)? else { break };
                    if each(Span { offset, length }, row)?.is_break() {
                        return Ok(());
                    }
                    (if next == Next::ElementOrEnd { Next::CommaOrEnd } else { Next::Line }, length)
                }
                _ => return Err(file.error_at(offset, surprise(next, rest))),
            };
            at += length;
        }
        window.drain(..at);
        window_offset += at as u64;
        if is_last && matches!(next, Next::ElementOrEnd | Next::CommaOrEnd) {
            return Err(file.error_at(window_offset, "the file ends before its closing ]; it may be cut short"));
        } else if is_last {
            return Ok(());
        }
    }
}

pub(super) fn parse<T: DeserializeOwned>(file: &Content, span: Span, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| located(file, span.offset, bytes, &error))
}

/// `None` when the row goes on past these bytes.
fn parse_first<T: DeserializeOwned>(
    file: &Content,
    bytes: &[u8],
    offset: u64,
    is_last: bool,
) -> Result<Option<(T, usize)>> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
    let error = match values.next() {
        Some(Ok(row)) => return Ok(Some((row, values.byte_offset()))),
        Some(Err(error)) => error,
        None => return Ok(None),
    };
    // A number that the window's end cuts, as in `1e`, reads as a syntax error.
    let at_end = error.is_eof() || line_start(bytes, &error) + error.column() >= bytes.len();
    if at_end && bytes.len() > file.longest_row {
        Err(file.too_long(offset))
    } else if at_end && !is_last {
        Ok(None)
    } else {
        Err(located(file, offset, bytes, &error))
    }
}

fn line_start(bytes: &[u8], error: &serde_json::Error) -> usize {
    bytes.split_inclusive(|&byte| byte == b'\n').take(error.line().saturating_sub(1)).map(<[u8]>::len).sum()
}

fn located(file: &Content, offset: u64, bytes: &[u8], error: &serde_json::Error) -> Error {
    let text = error.to_string();
    let mut line = line_start(bytes, error);
    let why = match text.rsplit_once(" at line ").map_or(text.as_str(), |(why, _)| why) {
        _ if error.is_eof() => "the file ends inside a row; it may be cut short",
        "invalid unicode code point" => "this is not UTF-8; save the file as UTF-8",
        why => why,
    };
    // A line that stops short is noticed only where the next begins.
    if error.column() <= 1 && bytes.get(line) == Some(&b'{') {
        line = bytes[..line].trim_ascii_end().len();
    }
    file.error_at(offset + line as u64, why)
}

fn surprise(next: Next, bytes: &[u8]) -> String {
    let found = String::from_utf8_lossy(&bytes[..bytes.len().min(30)]);
    let found = found.lines().next().unwrap_or_default().escape_debug();
    match next {
        Next::Anything => format!("expected a JSON array or JSON Lines, found \"{found}\""),
        Next::Line | Next::ElementOrEnd => format!("expected a row in braces, found \"{found}\""),
        Next::CommaOrEnd => format!("expected a comma or ] after a row, found \"{found}\""),
        Next::Nothing => format!("expected nothing after the closing ], found \"{found}\""),
    }
}
