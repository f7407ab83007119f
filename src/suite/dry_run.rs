//! Each result's name, and the commands behind it.

use super::Suite;
use super::steps::Step;
use crate::error::{Result, printable};
use crate::experiment::{command_line, engine_command};
use crate::server::Demand;
use crate::settings::Settings;

pub fn dry_run(suite: &mut Suite) -> Result<String> {
    let mut text = String::new();
    for group in suite.steps.chunk_by(|one, next| one.server == next.server) {
        let mut demands = group.iter().map(|step| step.settings().map(|settings| Demand::of(&settings, None)));
        let demand = demands.try_fold(Demand::default(), |all, own| own.map(|own| all.or(own)))?;
        for step in group.iter().filter(|step| step.is_selected) {
            let settings = step.settings()?;
            text += &format!("{}.json\n", step.stem);
            text.extend(step.skip.iter().map(|why| format!("  skipped: {}\n", printable(why))));
            text.extend(engine_command(&settings, demand)?.map(|engine| line("engine", &engine.shown)));
            text += &line("repeat", &command_line(&settings));
            suite.notes.extend(notes(step, &settings));
        }
    }
    Ok(text)
}

fn line(label: &str, command: &str) -> String {
    format!("  {label}: {}\n", command.replace(char::is_control, " "))
}

/// A dataset that is missing here may be there on the machine that the suite is for.
fn notes(step: &Step, settings: &Settings) -> impl Iterator<Item = String> {
    let missing = crate::workload::check_path(&settings.dataset).err().map(|error| step.locate(error).to_string());
    step.notes.iter().cloned().chain(settings.notes_on_flags()).chain(missing)
}
