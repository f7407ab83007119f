//! Tells a file's format by the names in its first rows.

use super::gathering::Gathering;
use super::{aiperf, bailian, mlperf, mooncake, otel, tracelab, weka};
use crate::error::{Error, Result};
use crate::workload::files::{DataFile, Flow, GO_ON, same_name};
use indexmap::IndexMap;
use serde::de::IgnoredAny;
use std::ops::ControlFlow;

/// Those by which a table's header is found.
pub const COLUMNS: [&str; 6] = ["session_id", "round_idx", "prefix_len", "chat_id", "input_length", "conversation_id"];
/// A file may open with a row about itself.
const ROWS_TO_TELL_BY: usize = 3;
const MOST_NAMES_SHOWN: usize = 12;

#[derive(Debug, Clone, Copy)]
pub enum Format {
    Weka,
    Aiperf,
    Otel,
    Bailian,
    TraceLabRounds,
    TraceLabTable,
    Mlperf,
    Mooncake,
}

/// A row is of the first format for which it has all the names.
const SIGNS: [(Format, &[&str]); 16] = [
    (Format::Weka, &["requests"]),
    (Format::Aiperf, &["turns"]),
    (Format::Aiperf, &["orchestrator"]),
    (Format::Otel, &["resourceSpans"]),
    (Format::Otel, &["batches"]),
    (Format::Otel, &["spans"]),
    (Format::Otel, &["span_id"]),
    (Format::Bailian, &["chat_id", "parent_chat_id"]),
    (Format::TraceLabRounds, &["input_tokens_total"]),
    (Format::TraceLabTable, &["prefix_len", "input_len"]),
    (Format::Mlperf, &["conversation_id", "role"]),
    (Format::Mooncake, &["input_length"]),
    (Format::Mooncake, &["text_input"]),
    (Format::Mooncake, &["payload"]),
    (Format::Mooncake, &["messages", "session_id"]),
    (Format::Mooncake, &["messages", "timestamp"]),
];

/// A file that is of none.
pub struct Unknown {
    file: String,
    /// Of its first row.
    names: Vec<String>,
}

impl Format {
    pub fn of(file: &DataFile) -> Result<Result<Self, Unknown>> {
        let mut rows: Vec<Vec<String>> = Vec::new();
        let mut found = None;
        let mut look = |names: Vec<String>| -> Flow {
            let has = |sign: &&str| names.iter().any(|name| same_name(name, sign));
            found = SIGNS.iter().find(|(_, signs)| signs.iter().all(has)).map(|(format, _)| *format);
            rows.push(names);
            if found.is_some() || rows.len() == ROWS_TO_TELL_BY { Ok(ControlFlow::Break(())) } else { GO_ON }
        };
        if file.is_json() {
            file.scan_json(|_, row: IndexMap<String, IgnoredAny>| look(row.into_keys().collect()))?;
        } else {
            file.scan(|_, row| look(row.members.keys().cloned().collect()))?;
        }
        let names = rows.into_iter().next().unwrap_or_default();
        Ok(found.ok_or_else(|| Unknown { file: file.content.name.clone(), names }))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Weka => "Weka traces",
            Self::Aiperf => "AIPerf's conversations",
            Self::Otel => "OpenTelemetry spans",
            Self::Bailian => "a Bailian trace",
            Self::TraceLabRounds | Self::TraceLabTable => "TraceLab rounds",
            Self::Mlperf => "MLPerf's agentic rows",
            Self::Mooncake => "a Mooncake trace",
        }
    }

    pub fn read(self, file: &DataFile, gathering: &mut Gathering) -> Result<()> {
        match self {
            Self::Weka | Self::Aiperf | Self::Otel | Self::TraceLabRounds if !file.is_json() => {
                Err(Error::input(format!("{}, line 1: {} must be JSON", file.content.name, self.name())))
            }
            Self::Weka => weka::read(file, gathering),
            Self::Aiperf => aiperf::read(file, gathering),
            Self::Otel => otel::read(file, gathering),
            Self::Bailian => bailian::read(file, gathering),
            Self::TraceLabRounds => tracelab::read_rounds(file, gathering),
            Self::TraceLabTable => tracelab::read_table(file, gathering),
            Self::Mlperf => mlperf::read(file, gathering),
            Self::Mooncake => mooncake::read(file, gathering),
        }
    }
}

impl Unknown {
    pub fn refusal(&self) -> Error {
        if self.names.is_empty() {
            return Error::input(format!("{} has no sessions: it is empty", self.file));
        }
        let names =
            Vec::from_iter(self.names.iter().take(MOST_NAMES_SHOWN).map(|name| format!("{name:.40?}"))).join(", ");
        Error::input(format!(
            "{}, line 1: rows with {names} are no format of sessions: those are Weka, AIPerf's DAG and multi-turn, \
             Mooncake, Bailian, TraceLab, OpenTelemetry and MLPerf. For ShareGPT, give --dataset-name sharegpt --multi-turn",
            self.file
        ))
    }

    /// For the first of so many in a folder.
    pub fn note(&self, count: usize) -> String {
        match count {
            1 => format!("{} holds no sessions in a known format, and was passed over", self.file),
            _ => format!(
                "{count} files hold no sessions in a known format, and were passed over (such as {})",
                self.file
            ),
        }
    }
}
