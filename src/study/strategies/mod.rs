//! One file for each kind of study.

mod capacity;
mod fit;
mod fit_probes;
mod repeats;
mod rounds;
mod sweep;
mod tune;

pub use rounds::is_server;

use super::planner::Planner;
use super::strategy::Study;
use crate::error::Result;
use crate::run::fresh_number;
use crate::server::Devices;
use crate::settings::{Limits, RunSpec, StudySpec};
use capacity::Capacity;
use fit::Fit;
use repeats::Repeats;
use rounds::Rounds;
use sweep::Sweep;
use tune::Tune;

/// `name` is what its runs' names start with.
pub fn study_of(spec: &StudySpec, base: RunSpec, limits: Limits, name: &str) -> Result<Box<dyn Study>> {
    let planner = Planner::new(spec, base, limits, name)?;
    Ok(match spec {
        StudySpec::Repeats(settings) => Box::new(Repeats::new(planner, settings)?),
        StudySpec::Sweep(spec) => Box::new(Sweep::new(planner, spec)?),
        StudySpec::Capacity(settings) => Box::new(Capacity::new(planner, settings)?),
        StudySpec::Fit => Box::new(Fit::new(planner)?),
        StudySpec::Tune(settings) => {
            let variables = planner.base.launch.variables();
            let devices =
                if settings.knobs.is_empty() { Devices::count_visible(&variables, &mut Vec::new()) } else { 0 };
            Box::new(Tune::new(planner, settings, devices)?)
        }
        // JSON keeps a number exactly up to 53 bits.
        StudySpec::Rounds(spec) => Box::new(Rounds::new(planner, spec, fresh_number()? >> 12)?),
    })
}
