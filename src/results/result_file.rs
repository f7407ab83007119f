//! A result as it is written: its figures, and then its lists by request.

use super::analysed_run::AnalysedRun;
use super::run_result::RunResult;
use crate::record::{Nanos, Row};
use indexmap::IndexMap;
use serde::Serialize;
use serde::ser::Serializer;
use serde_json::{Value, json};

type Column = fn(&AnalysedRun, Row) -> Value;

#[derive(Serialize)]
pub struct ResultFile<'a> {
    #[serde(flatten)]
    result: RunResult,
    /// They can be long, so they are written one entry at a time.
    #[serde(flatten)]
    lists_by_request: IndexMap<&'static str, ColumnValues<'a>>,
}

impl<'a> ResultFile<'a> {
    pub fn of(run: &'a AnalysedRun, records_file: Option<&str>) -> Self {
        let lists_by_request: IndexMap<_, _> =
            columns(run).into_iter().map(|(name, column)| (name, ColumnValues(run, column))).collect();
        Self { result: RunResult::whole(run, records_file), lists_by_request }
    }
}

struct ColumnValues<'a>(&'a AnalysedRun, Column);

impl Serialize for ColumnValues<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.run.records.iter().map(|record| self.1(self.0, record)))
    }
}

fn seconds(time: Option<Nanos>) -> Value {
    json!(time.map(Nanos::as_secs))
}

fn columns(outcome: &AnalysedRun) -> Vec<(&'static str, Column)> {
    if outcome.offline.is_some() {
        return Vec::new();
    }
    let mut columns: Vec<(&str, Column)> = vec![
        ("latencies", |_, record| seconds(record.timing().e2el().filter(|_| record.succeeded()))),
        ("queue_times", |_, record| seconds(record.queue_time())),
    ];
    if !outcome.settings.output.save_detailed {
        return columns;
    }
    columns.extend::<[(&str, Column); _]>([
        ("input_lens", |_, record| json!(record.input_tokens())),
        ("output_lens", |_, record| json!(record.output_tokens())),
        ("ttfts", |outcome, record| {
            seconds(record.timing().ttft().filter(|_| record.succeeded() && !outcome.settings.request.disable_stream))
        }),
        ("itls", |_, record| record.gaps().filter(|_| record.succeeded()).map(Nanos::as_secs).collect()),
        ("start_times", |outcome, record| seconds(record.sent().map(|at| outcome.run.facts.monotonic_origin + at))),
        ("generated_texts", |_, record| json!(record.text())),
        ("errors", |_, record| json!(record.error())),
    ]);
    if !outcome.settings.request.api().generates() {
        columns.retain(|(name, _)| !["output_lens", "ttfts", "itls", "generated_texts"].contains(name));
    }
    if outcome.run.records.iter().any(Row::has_server_timing) {
        columns.extend::<[(&str, Column); _]>([
            ("server_queue_times", |_, record| seconds(record.server_queue())),
            ("server_ttfts", |_, record| seconds(record.server_ttft())),
        ]);
    }
    columns
}
