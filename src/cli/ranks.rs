//! `serve --distributed` and `merge`.

use super::benchmark;
use super::progress::Progress;
use super::terminal::{FAILED, fail, print, tell};
use crate::error::Result;
use crate::results::AnalysedRun;
use crate::run::{Cancel, Finished};
use crate::server::in_shell;
use crate::settings::{MergeSettings, RankSettings, RunSpec};
use crate::words::{counted, printable};

/// The settings are resolved.
pub fn serve(settings: RunSpec, flags: &RankSettings) -> Result<u8> {
    if settings.output.dry_run {
        return benchmark::run(settings);
    }
    let cancel = Cancel::on_signals()?;
    let mut progress = Progress::new(&settings);
    let finished = crate::run::run_rank(settings, flags, &cancel, &mut progress);
    let status = finished.and_then(show_share).unwrap_or_else(fail);
    Ok(cancel.exit_status().unwrap_or(status))
}

/// A share has no figures and no verdict: either would pass for the run's. Launchers also end all ranks if one fails.
fn show_share(Finished { outcome: AnalysedRun { settings, setup, run, summary, .. }, saved }: Finished) -> Result<u8> {
    saved?;
    let Some(share) = setup.rank.map(|rank| rank.share) else { return Ok(FAILED) };
    let done = counted(summary.completed as usize, "request");
    let failed = summary.failed;
    let cut = if run.facts.cut_short.is_some() { ", and was cut short" } else { "" };
    let mut text = format!("Rank {} of {} has {done} done and {failed} failed{cut}.\n", share.rank, share.ranks);
    if share.rank == 0 {
        let folder = in_shell(&[settings.output.folder().display().to_string()]);
        text += &format!("When all have ended: tokpace merge {folder} --save-result\n");
    }
    if settings.output.json {
        tell(text.trim_end());
    } else {
        _ = print(&text)?;
    }
    Ok(if run.facts.cut_short.is_some() || (summary.completed == 0 && failed > 0) { FAILED } else { 0 })
}

pub fn merge(flags: &MergeSettings) -> Result<u8> {
    let finished = crate::run::merge(flags)?;
    finished.outcome.setup.notes.iter().for_each(|note| tell(format_args!("note: {}", printable(note))));
    benchmark::show(finished)
}
