use super::progress::Progress;
use super::{gate_status, print};
use crate::error::Result;
use crate::experiment::Cancel;
use crate::settings::NightlySettings;
use crate::{report, suite};

pub fn run(settings: NightlySettings) -> Result<u8> {
    let (cancel, is_dry) = (Cancel::on_signals()?, settings.suite.dry_run);
    let mut progress = Progress::for_several(settings.suite.disable_tqdm);
    let night = suite::nightly(settings, &cancel, &mut progress).map_err(super::fail);
    let night = match night {
        Ok(night) => night,
        Err(status) => return Ok(cancel.exit_status().unwrap_or(status)),
    };
    let results = night.results.iter().map(|results| report::text(results) + "\n");
    _ = print(&results.chain([night.page.text()]).collect::<String>())?;
    if !is_dry {
        night.page.add_to_step_summary()?;
        night.results.iter().try_for_each(report::add_to_step_summary)?;
    }
    Ok(cancel.exit_status().unwrap_or(gate_status(night.has_regressions, !night.has_failures)))
}
