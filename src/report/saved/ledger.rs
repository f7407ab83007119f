//! `suite.state`: what became of each result that a suite was to give. It is JSON under a name that no reader of
//! `*.json` takes for a result.

use super::{Collection, is_plain_name, read_text};
use crate::error::{Error, Result, require};
use crate::report::SuitePart;
use crate::report::destination::stream_atomically;
use serde::{Deserialize, Serialize};
use std::path::Path;

pub const LEDGER_NAME: &str = "suite.state";
/// An invalid result lies in this folder, with this added to its name.
pub const FAILED_FOLDER: &str = "failed";
pub const INVALID_ENDING: &str = "invalid";
const FORMAT_VERSION: u32 = 1;
const LARGEST_LEDGER: u64 = 256 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ledger<E = Entry> {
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
}

impl Ledger {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(LEDGER_NAME);
        if !path.exists() {
            return Ok(None);
        }
        let ledger: Self = serde_json::from_str(&read_text(&path, LARGEST_LEDGER)?)
            .map_err(|why| Error::input(format!("{} is damaged ({why}); move it away", path.display())))?;
        require!(ledger.format_version == FORMAT_VERSION, "{} is a newer tokpace's; use that", path.display());
        require!(
            ledger.entries.iter().all(|entry| is_plain_name(&entry.stem)),
            "{} names a file outside its folder; move it away",
            path.display()
        );
        Ok(Some(ledger))
    }

    pub fn write(Collection { title, rows, troubles, .. }: &Collection, folder: &Path) -> Result<()> {
        let entries = Vec::from_iter(rows.iter().map(|row| &row.entry));
        let ledger =
            Ledger { format_version: FORMAT_VERSION, title: title.clone(), entries, troubles: troubles.clone() };
        stream_atomically(&folder.join(LEDGER_NAME), |out| {
            serde_json::to_writer_pretty(&mut *out, &ledger)?;
            writeln!(out)
        })
    }
}
