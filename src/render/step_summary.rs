//! The summary of a GitHub Actions step.

use super::markdown::within;
use crate::error::{Error, Result};
use crate::net::variable;
use std::io::Write;

/// GitHub drops a step's summary that is over 1 MiB.
const LARGEST_SUMMARY: usize = 1_000_000;

/// Appends as many blocks of Markdown as fit to the summary of a GitHub Actions step, if this is one.
pub fn append_to_step_summary(blocks: Vec<String>) -> Result<()> {
    let Some(path) = variable("GITHUB_STEP_SUMMARY") else { return Ok(()) };
    let append = || {
        let mut file = std::fs::File::options().create(true).append(true).open(&path)?;
        let room = LARGEST_SUMMARY.saturating_sub(file.metadata()?.len() as usize);
        file.write_all(format!("\n{}", within(&blocks, room)).as_bytes())
    };
    append().map_err(|error| Error::failed(format!("cannot add to GITHUB_STEP_SUMMARY, {path}: {error}")))
}
