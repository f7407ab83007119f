use super::progress::Progress;
use super::{FAILED, print, tell};
use crate::analysis::Status;
use crate::error::Result;
use crate::experiment::{self, Finished};
use crate::load::Cancel;
use crate::report;
use crate::settings::Settings;

pub fn run(settings: Settings) -> Result<u8> {
    let settings = settings.resolved()?;
    let cancel = Cancel::on_signals()?;
    let mut progress = Progress::new(&settings);
    if settings.output.dry_run {
        return experiment::dry_run(&settings, &mut progress, print).map(|()| 0);
    }
    let worst_to_pass = if settings.metrics.strict { Status::Valid } else { Status::Suspect };
    let Finished { outcome, saved } = experiment::run(settings, &cancel, &mut progress)?;
    let printed = print(&report::console(&outcome));
    if let Some(path) = saved? {
        tell(format_args!("Saved {}", path.display()));
    }
    _ = printed?;
    Ok(cancel.exit_status().unwrap_or(if outcome.verdict.status <= worst_to_pass { 0 } else { FAILED }))
}
