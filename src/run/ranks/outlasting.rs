//! Rank 0 samples the server until the other ranks have ended.

use super::meeting::Meeting;
use crate::error::{Error, Result};
use crate::record::Samples;
use crate::results::{AnalysedRun, write_atomically};
use crate::run::watching::Watching;

pub const SAMPLES_FILE: &str = "rank-0.samples";

/// For rank 0, whose own records are saved by now: it samples or profiles the server until the last rank has ended.
pub fn outlast(meeting: &mut Meeting, watching: Watching, outcome: &mut AnalysedRun) -> Result<()> {
    let AnalysedRun { settings, setup, run, .. } = outcome;
    if !meeting.leads() || (watching.is_idle() && !settings.target.profile) {
        return Ok(());
    }
    watching.finish(run, meeting.await_ends()?);
    let job = setup.rank.as_ref().map(|rank| rank.job.clone()).unwrap_or_default();
    let samples = Samples { job, server: run.facts.server.clone(), machine: run.facts.machine.clone() };
    write_atomically(
        &settings.output.folder().join(SAMPLES_FILE),
        &serde_json::to_vec(&samples).map_err(Error::failed)?,
    )
}
