//! `suite.state`: what became of each result that a suite was to give. It is JSON under a name that no reader of
//! `*.json` takes for a result.

use super::atomic_file::stream_atomically;
use super::setup::SuitePart;
use super::text_file::{is_plain_name, read_text};
use crate::error::{Error, Result, require};
use serde::{Deserialize, Serialize};
use std::path::Path;

pub const SUITE_STATE_NAME: &str = "suite.state";
const FORMAT_VERSION: u32 = 1;
const LARGEST_STATE: u64 = 256 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SuiteState<E = Entry> {
    format_version: u32,
    pub title: Option<String>,
    pub entries: Vec<E>,
    /// Failures that belong to no result, such as a device that stayed in use.
    pub troubles: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub part: SuitePart,
    /// What its files' names start with.
    pub stem: String,
    pub state: State,
    pub reason: Option<String>,
    /// The engine's, from the suite's folder.
    pub log: Option<String>,
    /// With the engine's start, if it needed one.
    pub took_s: Option<f64>,
    pub checks: Vec<Check>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    NotRun,
    Done,
    Failed,
    Skipped,
}

/// An assertion on a result.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Check {
    pub rule: String,
    /// The figure, or what there was instead.
    pub found: String,
    pub met: bool,
    /// For a sweep: the place of the load that it was missed at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<usize>,
}

impl SuiteState {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(SUITE_STATE_NAME);
        if !path.exists() {
            return Ok(None);
        }
        let suite_state: Self = serde_json::from_str(&read_text(&path, LARGEST_STATE)?)
            .map_err(|why| Error::input(format!("{} is damaged ({why}); move it away", path.display())))?;
        require!(suite_state.format_version == FORMAT_VERSION, "{} is a newer tokpace's; use that", path.display());
        require!(
            suite_state.entries.iter().all(|entry| is_plain_name(&entry.stem)),
            "{} names a file outside its folder; move it away",
            path.display()
        );
        Ok(Some(suite_state))
    }

    pub fn write(title: Option<&str>, entries: Vec<&Entry>, troubles: &[String], folder: &Path) -> Result<()> {
        let suite_state = SuiteState {
            format_version: FORMAT_VERSION,
            title: title.map(String::from),
            entries,
            troubles: troubles.to_vec(),
        };
        stream_atomically(&folder.join(SUITE_STATE_NAME), |out| {
            serde_json::to_writer_pretty(&mut *out, &suite_state)?;
            writeln!(out)
        })
    }
}
