//! Each result's name, and the commands behind it.

use super::checked::Suite;
use super::steps::Step;
use crate::error::Result;
use crate::run::{command_line, engine_command};
use crate::server::{Demand, in_shell};
use crate::settings::RunSpec;

pub struct PlannedStep {
    pub file_name: String,
    pub skip: Option<String>,
    pub engine_command: Option<String>,
    /// The command that gives this result by itself.
    pub command: String,
}

pub fn planned_steps(suite: &mut Suite) -> Result<Vec<PlannedStep>> {
    let mut planned = Vec::new();
    for group in suite.steps.chunk_by(|one, next| one.server == next.server) {
        let mut demands = group.iter().map(|step| step.widest_run().map(|settings| Demand::of(&settings, None)));
        let demand = demands.try_fold(Demand::default(), |all, own| own.map(|own| all.or(own)))?;
        for step in group.iter().filter(|step| step.is_selected) {
            let settings = step.settings()?;
            planned.push(PlannedStep {
                file_name: format!("{}.json", step.stem),
                skip: step.skip.clone(),
                engine_command: engine_command(&settings, demand)?.map(|engine| engine.shown),
                command: command_of(step, &settings),
            });
            suite.notes.extend(notes(step, &settings));
        }
    }
    Ok(planned)
}

fn command_of(step: &Step, settings: &RunSpec) -> String {
    let line = command_line(settings);
    match &step.study_words()[..] {
        [] => line,
        words => line.replacen(settings.benchmark.name(), &in_shell(words), 1),
    }
}

/// A dataset that is missing here may be there on the machine that the suite is for.
fn notes(step: &Step, settings: &RunSpec) -> impl Iterator<Item = String> {
    let missing = crate::workload::check_path(&settings.dataset).err().map(|error| step.locate(error).to_string());
    step.notes.iter().cloned().chain(settings.notes_on_flags()).chain(missing)
}
