//! What was found in a dataset, for the result and the dry run.

use crate::error::Error;
use crate::hub::Listed;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileFacts {
    /// The path that was read, or the id on a hub.
    pub name: String,
    /// `None` for a sample from several files, or from one whose SHA-256 its hub does not state.
    pub sha256: Option<String>,
    /// The files that an `hf` sample was taken from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Listed>,
    /// Where those of them lie that were downloaded whole.
    #[serde(skip)]
    pub downloads: Vec<std::path::PathBuf>,
    /// Of the prompts and reply lengths that were picked. Equal hashes mean equal requests, but for a template's date.
    pub sample_sha256: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canonical_sharegpt: Option<bool>,
    pub chat_template_applied: bool,
    /// Of the prompts that it was applied to: the bytes that it added, and all their bytes.
    #[serde(skip)]
    pub template_bytes: (usize, usize),
    /// Those that were read. Of `sessions`, these three count sessions.
    pub rows: u64,
    /// By reason. Lengths are judged only until there are enough rows.
    pub skipped: BTreeMap<Cow<'static, str>, Skipped>,
    pub rows_used: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub count: u64,
    /// Where one of them is.
    pub example: String,
}

impl FileFacts {
    pub(super) fn of(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// `reason` goes on from "rows".
    pub(super) fn skip(&mut self, reason: &'static str, place: impl FnOnce() -> String) {
        self.skipped.entry(reason.into()).or_insert_with(|| Skipped { count: 0, example: place() }).count += 1;
    }

    pub(super) fn skipped_in_words(&self, unit: &str) -> Option<String> {
        let groups = self.skipped.iter().map(|(reason, Skipped { count, example })| match count {
            1 => format!("1 {unit} {reason} ({example})"),
            _ => format!("{count} {unit}s {reason} (such as {example})"),
        });
        groups.reduce(|all, group| format!("{all}, {group}"))
    }

    pub(super) fn nothing_usable(&self, advice: &str) -> Error {
        let why = self.skipped_in_words("row").map_or("it is empty".into(), |skipped| format!("it has {skipped}"));
        Error::input(format!(
            "{} has no usable row: {why}{}{advice}",
            self.name,
            if advice.is_empty() { "" } else { "; " }
        ))
    }
}
