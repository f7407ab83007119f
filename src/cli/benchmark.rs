//! `serve`, `throughput` and `latency`.

use super::progress::Progress;
use super::terminal::{FAILED, fail, print, print_json, tell};
use crate::analysis::Status;
use crate::error::Result;
use crate::render::{console, planned_run};
use crate::results::{ResultFile, SavedAt};
use crate::run::{Cancel, Finished, Session};
use crate::settings::RunSpec;

/// The settings are resolved.
pub fn run(settings: RunSpec) -> Result<u8> {
    let cancel = Cancel::on_signals()?;
    let mut session = Session::new(&cancel);
    let mut progress = Progress::new(&settings);
    if settings.output.dry_run {
        let planned = session.dry_run(settings, &mut progress)?;
        let shown = if planned.settings.output.show_bodies {
            planned.bodies(print)
        } else {
            print(&planned_run(&planned)?).map(drop)
        };
        return shown.map(|()| 0);
    }
    // Results and errors are shown first, since stopping an engine can take a while.
    let status = session.run(settings, None, &mut progress).and_then(show).unwrap_or_else(fail);
    let closing = session.close(&mut progress).map_or_else(fail, |()| 0);
    Ok(cancel.exit_status().unwrap_or(status.max(closing)))
}

pub fn show(Finished { outcome, saved }: Finished) -> Result<u8> {
    let printed = if outcome.settings.output.json {
        let records_file = saved.as_ref().ok().and_then(|saved| saved.as_ref()?.records_file.as_deref());
        print_json(&ResultFile::of(&outcome, records_file))
    } else {
        print(&console(&outcome))
    };
    if let Some(SavedAt { path, side_error, .. }) = saved? {
        let named = outcome.settings.output.result_filename.as_ref().map(|_| outcome.settings.output.result_path(""));
        let kept = named.filter(|named| *named != path).map(|named| format!("; {} stays as it was", named.display()));
        tell(format_args!("Saved {}{}", path.display(), kept.unwrap_or_default()));
        side_error.map_or(Ok(()), Err)?;
    }
    let worst_to_pass = if outcome.settings.metrics.strict { Status::Valid } else { Status::Suspect };
    printed.map(|_| if outcome.verdict.status <= worst_to_pass { 0 } else { FAILED })
}
