//! Plain text, with a row on each line that is not blank.

use super::DataRow;
use super::content::{Content, Flow, LONGEST_ROW, Span};
use crate::error::Result;
use std::io::{BufRead, BufReader, Read};

pub(super) fn scan(file: &Content, mut each: impl FnMut(Span, DataRow) -> Flow) -> Result<()> {
    let mut source = BufReader::new(file.data.from(0));
    let mut offset = 0;
    let mut line = Vec::new();
    loop {
        line.clear();
        match source.by_ref().take(LONGEST_ROW as u64).read_until(b'\n', &mut line).map_err(|e| file.unreadable(e))? {
            0 => return Ok(()),
            LONGEST_ROW => return Err(file.too_long(offset)),
            _ => {}
        }
        for bytes in line.split_inclusive(|&byte| byte == b'\r') {
            let span = Span { offset, length: bytes.len() };
            offset += bytes.len() as u64;
            if !text(file, span, bytes)?.is_empty() && each(span, parse(file, span, bytes)?)?.is_break() {
                return Ok(());
            }
        }
    }
}

pub(super) fn parse(file: &Content, span: Span, bytes: &[u8]) -> Result<DataRow> {
    Ok(DataRow::from_json(text(file, span, bytes)?.into()))
}

/// Editors add and strip spaces at the ends of lines unseen, so they are not part of a row.
fn text<'a>(file: &Content, span: Span, bytes: &'a [u8]) -> Result<&'a str> {
    Ok(file.text(span, bytes)?.trim_start_matches('\u{feff}').trim_end())
}
