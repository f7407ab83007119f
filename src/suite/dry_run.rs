//! Each result's name, and the commands behind it.

use super::Suite;
use super::steps::Step;
use crate::error::{Result, printable};
use crate::experiment::{command_line, engine_command};
use crate::server::Demand;

pub fn dry_run(suite: &mut Suite) -> Result<String> {
    let mut text = String::new();
    for group in suite.steps.chunk_by(|one, next| one.server == next.server) {
        let demand = group.iter().map(|step| Demand::of(&step.settings, None)).fold(Demand::default(), Demand::or);
        for step in group.iter().filter(|step| step.is_selected) {
            text += &format!("{}.json\n", step.stem);
            text.extend(step.skip.iter().map(|why| format!("  skipped: {}\n", printable(why))));
            text.extend(engine_command(&step.settings, demand)?.map(|engine| line("engine", &engine.shown)));
            text += &line("repeat", &command_line(&step.settings));
            suite.notes.extend(notes(step));
        }
    }
    Ok(text)
}

fn line(label: &str, command: &str) -> String {
    format!("  {label}: {}\n", command.replace(char::is_control, " "))
}

/// A dataset that is missing here may be there on the machine that the suite is for.
fn notes(step: &Step) -> impl Iterator<Item = String> {
    let missing = crate::workload::check_path(&step.settings.dataset).err().map(|error| step.locate(error).to_string());
    step.notes.iter().cloned().chain(step.settings.notes_on_flags()).chain(missing)
}
