//! One flat row for each request. Programs read these names, so they never change.

use crate::analysis::Latency;
use crate::record::{Nanos, Row};
use crate::results::RecordedRun;

/// How a column's cell is found. `None` is an empty one.
#[derive(Clone, Copy)]
pub enum Cell {
    Text(fn(&RecordedRun, Row) -> Option<String>),
    Whole(fn(&RecordedRun, Row) -> Option<i64>),
    Number(fn(&RecordedRun, Row) -> Option<f64>),
    Flag(fn(&RecordedRun, Row) -> bool),
}

pub const COLUMNS: [(&str, Cell); 28] = [
    ("run", Cell::Text(|run, _| Some(run.name.into()))),
    ("request", Cell::Whole(|_, row| row.index().try_into().ok())),
    ("session", Cell::Whole(|_, row| row.turn_number().and(row.arrival().try_into().ok()))),
    ("turn", Cell::Whole(|_, row| row.turn_number().map(i64::from))),
    ("sub_agent", Cell::Flag(|_, row| row.is_of_sub_agent())),
    ("server", Cell::Text(|run, row| run.run.facts.servers.get(row.target()).cloned())),
    ("model", Cell::Text(|_, row| row.model().map(String::from))),
    ("ok", Cell::Flag(|_, row| row.succeeded())),
    ("failure", Cell::Text(|_, row| row.failure_kind().map(|kind| kind.to_string()))),
    ("error", Cell::Text(|_, row| row.failure_kind().map(|_| row.error().into()))),
    ("http_status", Cell::Whole(|_, row| row.status().map(i64::from))),
    ("finish_reason", Cell::Text(|_, row| row.finish_reason().map(String::from))),
    ("input_tokens", Cell::Whole(|_, row| row.input_tokens().filter(|_| row.succeeded()).map(i64::from))),
    ("output_tokens", Cell::Whole(|_, row| row.succeeded().then(|| row.output_tokens().into()))),
    ("cached_tokens", Cell::Whole(|_, row| row.usage_cached().map(i64::from))),
    ("token_events", Cell::Whole(|_, row| row.token_events().try_into().ok())),
    ("due_ms", Cell::Number(|run, row| since_start(run, Some(row.due())))),
    ("sent_ms", Cell::Number(|run, row| since_start(run, row.sent()))),
    ("ended_ms", Cell::Number(|run, row| since_start(run, Some(row.ended())))),
    ("ttft_ms", Cell::Number(|run, row| latency_ms(run, row, Latency::Ttft))),
    ("tpot_ms", Cell::Number(|run, row| latency_ms(run, row, Latency::Tpot))),
    ("e2el_ms", Cell::Number(|run, row| latency_ms(run, row, Latency::E2el))),
    ("ttft_from_due_ms", Cell::Number(|run, row| latency_ms(run, row, Latency::TtftFromDue))),
    ("e2el_from_due_ms", Cell::Number(|run, row| latency_ms(run, row, Latency::E2elFromDue))),
    ("first_answer_ms", Cell::Number(|run, row| latency_ms(run, row, Latency::FirstAnswer))),
    ("mean_itl_ms", Cell::Number(mean_itl_ms)),
    ("longest_stall_ms", Cell::Number(|run, row| latency_ms(run, row, Latency::LongestStall))),
    ("run_duration_s", Cell::Number(|run, _| run.duration_s)),
];

fn since_start(run: &RecordedRun, moment: Option<Nanos>) -> Option<f64> {
    Some((moment? - run.start).as_millis())
}

/// Only where it is one of the samples of the result's figure.
pub fn latency_ms(run: &RecordedRun, row: Row, latency: Latency) -> Option<f64> {
    latency.of(row).filter(|_| row.succeeded() && (run.is_streamed || !latency.needs_stream())).map(Nanos::as_millis)
}

fn mean_itl_ms(run: &RecordedRun, row: Row) -> Option<f64> {
    let gaps = row.token_events().checked_sub(1).filter(|&gaps| gaps > 0 && row.succeeded() && run.is_streamed)?;
    Some((row.last_event()? - row.first_event()?).as_millis() / gaps as f64)
}
