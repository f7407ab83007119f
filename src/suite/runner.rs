//! Sets a suite's folder up, and hands its matrix to the driver.

use super::archive::SuiteArchive;
use super::checked::Suite;
use super::estimate::Estimate;
use super::folder::{Folder, wait_for_writers};
use super::matrix::Matrix;
use super::readiness::get_ready;
use super::resume::opening_rows;
use super::steps::Step;
use crate::error::Result;
use crate::results::{Collection, Entry, Made, ResultRow, State, SuiteState, make_room, page_path};
use crate::run::{Cancel, Observer, RunContext};
use crate::settings::{Format, SuiteSettings};
use crate::study::{Cause, Driver, Executor, RealExecutor, Setback};
use crate::words::printable;

pub struct EndedSuite {
    pub collection: Collection,
    /// Among the selected results, or in cleaning up.
    pub has_failures: bool,
    /// Of writing the suite's state for the last time, which loses no result.
    pub written: Result<()>,
}

pub fn run_suite(
    suite: &mut Suite,
    settings: &SuiteSettings,
    cancel: &Cancel,
    observer: &mut dyn Observer,
) -> Result<EndedSuite> {
    let folder = Folder::open(settings.folder())?;
    let earlier = SuiteState::read(&folder.path)?.map(|state| state.entries).unwrap_or_default();
    let is_finished = |step: &Step| settings.resume && folder.path.join(format!("{}.json", step.stem)).exists();
    let demands = get_ready(&mut suite.steps, &is_finished, observer)?;
    let rows = open_folder(&folder, &suite.steps, &earlier, settings, observer)?;
    let steps_with_rows = suite.steps.iter().zip(demands).zip(rows).filter_map(|(step, row)| Some((step, row?)));
    let (steps, rows) = steps_with_rows.unzip();
    let results = Collection { title: suite.title.clone(), rows, ..Collection::default() };
    let mut matrix = Matrix::new(steps, results, Estimate::after(&earlier), settings.fail_fast);
    for row in matrix.selected_rows().filter(|row| row.entry.state != State::NotRun) {
        let why = row.entry.reason.as_ref().map_or("is finished already".into(), |why| format!("is skipped: {why}"));
        observer.step(&printable(&format!("{} {why}", row.name())));
    }

    let mut archive = SuiteArchive::new(folder, &suite.steps, settings.resume);
    let mut executor = RealExecutor::new(cancel);
    let is_resumed = settings.resume && !earlier.is_empty();
    let scope = RunContext { deadline: settings.deadline, is_resumed, ..RunContext::default() };
    let recorded = archive.record(&mut matrix, false, observer).map_err(Setback::from);
    let driven =
        recorded.and_then(|()| Driver { executor: &mut executor, observer }.drive(&mut matrix, &mut archive, &scope));
    if let Err(error) = executor.stop_engine(observer) {
        observer.step(&format!("error: {error}"));
        matrix.results.troubles.push(error.to_string());
    }
    let setback = driven.err().filter(|setback| setback.cause != Cause::Interrupted);
    matrix.results.troubles.extend(setback.map(|setback| setback.error.to_string()));

    let written = archive.record(&mut matrix, true, observer);
    let has_failures = matrix.selected_rows().any(ResultRow::is_failure) || !matrix.results.troubles.is_empty();
    Ok(EndedSuite { collection: matrix.results.with_sweeps_spread(), has_failures, written })
}

/// Returns a row for each step that is part of the folder from now on.
fn open_folder(
    folder: &Folder,
    steps: &[Step],
    earlier: &[Entry],
    settings: &SuiteSettings,
    observer: &mut dyn Observer,
) -> Result<Vec<Option<ResultRow>>> {
    if settings.resume && earlier.is_empty() {
        observer.note(&format!("{} holds no suite to resume, so all is run", folder.path.display()));
    }
    wait_for_writers(&folder.path, &mut |words| observer.step(words))?;
    let mut notes = Vec::new();
    let rows = opening_rows(folder, steps, earlier, settings.resume, &mut notes)?;
    let hint = if settings.resume || settings.moves.is_some() { "" } else { "; --resume would have kept its results" };
    notes.extend(folder.earlier().map(|to| format!("moved files of an earlier run to {}{hint}", to.display())));
    for format in Format::ALL {
        notes.extend(make_room(&page_path(&folder.path, format), Made::Report(format))?);
    }
    notes.iter().for_each(|note| observer.note(note));
    Ok(rows)
}
