use super::progress::Progress;
use super::terminal::{FAILED, print, print_json, tell};
use crate::error::Result;
use crate::render::{add_to_step_summary, json_of, planned_suite, text};
use crate::results::{State, page_path};
use crate::run::{Cancel, Observer};
use crate::settings::{Format, SuiteSettings};
use crate::suite::{Suite, planned_steps, run_suite, schema};

pub fn run(settings: &SuiteSettings) -> Result<u8> {
    if settings.schema {
        return print(&schema()).map(|_| 0);
    }
    let cancel = Cancel::on_signals()?;
    let mut suite = Suite::read(settings)?;
    if settings.dry_run {
        let text = planned_suite(&planned_steps(&mut suite)?);
        let mut progress = Progress::default();
        suite.notes.iter().for_each(|note| progress.note(note));
        return print(&text).map(|_| 0);
    }
    let (_hint, _) = cancel.with_cleanup(|| Ok(()), |(), _| tell(RESUME))?;
    run_and_report(suite, settings, &cancel)
}

const RESUME: &str = "With --resume, the same command runs only what is not finished.";

pub fn run_and_report(mut suite: Suite, settings: &SuiteSettings, cancel: &Cancel) -> Result<u8> {
    let mut progress = Progress::for_several(settings.disable_tqdm);
    suite.notes.iter().for_each(|note| progress.note(note));
    let ended = run_suite(&mut suite, settings, cancel, &mut progress)?;
    let printed = if settings.json {
        print_json(&json_of(&ended.collection))
    } else {
        print(&format!("\n{}", text(&ended.collection)))
    };
    let summarised = add_to_step_summary(&ended.collection);
    ended.written.and(progress.pages.check())?;
    let paths = Format::ALL.map(|format| page_path(settings.folder(), format).display().to_string());
    tell(format_args!("Reports: {}", paths.join("\n         ")));
    if ended.collection.rows.iter().any(|row| matches!(row.entry.state, State::Failed | State::NotRun)) {
        tell(RESUME);
    }
    printed.and(summarised).map(|()| cancel.exit_status().unwrap_or(if ended.has_failures { FAILED } else { 0 }))
}
