//! The lengths, times and names in a trace's rows.

use crate::error::{Error, Result};
use crate::record::Nanos;
use crate::settings::MOST_TOKENS;
use crate::workload::datasets::rejection::{Rejection, RowResult, refuse};
use crate::workload::files::{DataFile, DataRow, Span, decimal, whole_number};
use serde_json::Value;

pub const SECONDS: f64 = 1.0;
pub const MILLISECONDS: f64 = 1e-3;
/// Times since 1970 are within it.
const LONGEST_S: f64 = 200.0 * 365.0 * 86_400.0;

/// Gives an error its file and line.
pub fn at<T>(file: &DataFile, span: Span, outcome: RowResult<T>) -> Result<T> {
    outcome.map_err(|rejection| match rejection {
        Rejection::Wrong(why) => file.content.error(span, why),
        Rejection::Skip(reason) => file.content.error(span, format!("this is a row {reason}")),
        Rejection::Stop(error) => error,
    })
}

/// For what no file has given.
pub fn nowhere(rejection: Rejection) -> Error {
    match rejection {
        Rejection::Wrong(why) => Error::input(why),
        Rejection::Skip(reason) => Error::input(reason),
        Rejection::Stop(error) => error,
    }
}

pub fn needed<T>(found: RowResult<Option<T>>, name: &str) -> RowResult<T> {
    found?.ok_or_else(|| refuse(format!("this row has no \"{name}\"")))
}

pub fn tokens(row: &DataRow, name: &str) -> RowResult<Option<u32>> {
    let count = row.get(&[name]).map(|cell| whole_number(cell, MOST_TOKENS));
    count.transpose().map_err(|why| refuse(format!("\"{name}\": {why}")))
}

pub fn needed_tokens(row: &DataRow, name: &str) -> RowResult<u32> {
    needed(tokens(row, name), name)
}

pub fn time(row: &DataRow, name: &str, unit_s: f64) -> RowResult<Option<Nanos>> {
    let number = row.get(&[name]).map(decimal).transpose().map_err(|why| refuse(format!("\"{name}\": {why}")))?;
    number.map(|number| in_unit(number, unit_s, name)).transpose()
}

pub fn in_unit(number: f64, unit_s: f64, name: &str) -> RowResult<Nanos> {
    let seconds = Some(number * unit_s).filter(|seconds| (0.0..=LONGEST_S).contains(seconds));
    seconds
        .map(Nanos::from_secs)
        .ok_or_else(|| refuse(format!("\"{name}\" is {number}, which is no time from 0 to 200 years")))
}

/// Since 1970, from nanoseconds or an ISO 8601 time. One with no zone is in UTC.
pub fn moment(cell: &Value) -> RowResult<Nanos> {
    let of_text = |text: &str| {
        let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
        let dated = || text.parse::<jiff::Timestamp>().ok().or_else(in_utc)?.as_nanosecond().try_into().ok();
        text.parse().ok().or_else(dated)
    };
    let nanos = cell.as_i64().or(cell.as_f64().map(|nanos| nanos as i64)).or_else(|| of_text(cell.as_str()?.trim()));
    nanos
        .map(Nanos)
        .ok_or_else(|| refuse(format!("{:.60} is neither an ISO 8601 time nor nanoseconds", cell.to_string())))
}

/// An id, whether it is written as a text or as a number.
pub fn name_of(cell: &Value) -> String {
    cell.as_str().map_or_else(|| cell.to_string(), |text| text.trim().into())
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
