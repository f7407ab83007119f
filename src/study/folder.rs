//! A study's files. Nothing that has their names is lost: it is resumed, or moved aside.

use super::journal::{JOURNAL_NAME, Journal, JournalFailure, JournalRun};
use super::order::{Attempt, Cause, Order, Setback};
use super::planner::Planner;
use super::strategy::Study;
use crate::analysis::{Finding, LoadResponse, Total};
use crate::error::{Error, Result, require};
use crate::hub::short_hash;
use crate::results::{
    Conclusion, Destination, Measured, NamedResult, ReadMode, RunResult, StudyPaths, SuitePart, Trust, cannot_write,
    change_of_server, earlier_name, move_aside, write_atomically,
};
use crate::run::{Event, Observer, engine_command};
use crate::server::Demand;
use crate::settings::RunSpec;
use crate::words::printable;
use serde_json::Value;
use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub struct StudyFolder {
    pub paths: StudyPaths,
    /// Set for a test of a suite.
    within_suite: Option<WithinSuite>,
    /// The folder of the runs, which is locked while the study lasts.
    lock: Option<File>,
    resumes: bool,
    journal: Journal,
    /// An earlier process's runs that have not been asked for yet. `None` once no more can be.
    earlier_runs: Option<VecDeque<JournalRun>>,
    /// The first of those that were, to be sure that the server is still the same. Rounds have two servers.
    first_kept: Vec<Arc<RunResult>>,
    has_logged: bool,
}

pub struct WithinSuite {
    pub part: SuitePart,
    /// The result waits here until the suite knows it to be good.
    pub staged_json: PathBuf,
    pub engine_log: Option<PathBuf>,
    pub summary_file: Option<PathBuf>,
}

impl Drop for StudyFolder {
    fn drop(&mut self) {
        // This removes it only if it is empty.
        let _ = self.lock.as_ref().map(|_| fs::remove_dir(&self.paths.runs));
    }
}

impl StudyFolder {
    fn new(paths: StudyPaths, resumes: bool) -> Self {
        Self {
            paths,
            within_suite: None,
            lock: None,
            resumes,
            journal: Journal::default(),
            earlier_runs: None,
            first_kept: Vec::new(),
            has_logged: false,
        }
    }

    pub fn in_suite(paths: StudyPaths, within_suite: WithinSuite, resumes: bool) -> Self {
        let mut folder = Self::new(paths, resumes);
        folder.within_suite = Some(within_suite);
        folder
    }

    /// To resume under a default name is to go on in the newest study that is like it.
    pub fn for_study(study: &dyn Study) -> Result<Self> {
        let Planner { base, name, limits, .. } = study.planner();
        let is_sought = limits.resume && base.output.result_filename.is_none();
        let earlier = if is_sought { newest_like(&Journal::new(study)?, base, name) } else { None };
        match earlier {
            Some(runs) => Ok(Self::new(StudyPaths::around(&runs.with_extension("json")), true)),
            None => Self::choose(base, name, limits.resume),
        }
    }

    /// `name` is what a default name starts with.
    pub fn choose(base: &RunSpec, name: &str, resumes: bool) -> Result<Self> {
        let output = &base.output;
        require!(
            !output.append_result,
            "--append-result is for single runs, as is --output-file; several have a folder of their own"
        );
        Destination::check(output)?;
        if output.result_filename.is_some() {
            return Ok(Self::new(StudyPaths::around(&output.result_path("")), resumes));
        }
        let stem = format!("{name}-{}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
        let names =
            (1..).map(|number| if number == 1 { format!("{stem}.json") } else { format!("{stem}-{number}.json") });
        for mut folder in names.map(|name| Self::new(StudyPaths::around(&output.result_path(&name)), resumes)) {
            // Making the folder claims the name against a study that starts in the same second.
            match fs::create_dir(&folder.paths.runs) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                made => made.map_err(|error| folder.unusable(error))?,
            }
            folder.take_lock()?;
            if !folder.paths.json.exists() && !folder.paths.html.exists() {
                return Ok(folder);
            }
        }
        Err(Error::failed("found no free name for the result"))
    }

    /// Before the first run. Returns whether an earlier study goes on.
    pub(super) fn open(&mut self, study: &dyn Study, demand: Demand, observer: &mut dyn Observer) -> Result<bool> {
        if self.lock.is_none() {
            self.take_lock()?;
        }
        self.journal = Journal::new(study)?;
        let engine = engine_command(&study.planner().base, demand)?.map(|command| command.shown);
        let test = self.within_suite.as_ref().map(|suite| &suite.part.fingerprint);
        self.journal.setting = short_hash(&format!("{engine:?} {test:?}"));
        match self.journal.earlier(&self.paths.runs).filter(|_| self.resumes) {
            Some(earlier) if earlier.setting == self.journal.setting => {
                self.earlier_runs = Some(earlier.runs.into());
                return Ok(true);
            }
            Some(_) => observer.note("the earlier runs had another size of engine or other settings, so all is run"),
            None if self.resumes && self.within_suite.is_none() => {
                observer.note("there is no unfinished study with these flags to resume, so all is run");
            }
            None => {}
        }
        self.clear()?.iter().for_each(|note| observer.note(note));
        Ok(false)
    }

    /// Where the file system has no locks, it goes without.
    fn take_lock(&mut self) -> Result<()> {
        let runs = &self.paths.runs;
        let folder = fs::create_dir_all(runs).and_then(|()| File::open(runs)).map_err(|error| self.unusable(error))?;
        let is_taken = matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
        require!(!is_taken, "another study is saving in {}; choose another --result-filename", runs.display());
        self.lock = Some(folder);
        Ok(())
    }

    fn unusable(&self, error: io::Error) -> Error {
        Error::failed(format!("cannot use {}: {error}", self.paths.runs.display()))
    }

    /// Moves what has the study's names out of the way, since it may yet fail. Says what it has moved.
    fn clear(&mut self) -> Result<Vec<String>> {
        let StudyPaths { json, html, runs } = self.paths.clone();
        let files = Vec::from_iter([json, html].into_iter().filter(|path| path.exists()));
        if runs.read_dir().is_ok_and(|mut runs| runs.next().is_none()) {
            return files.iter().map(|path| move_aside(path)).collect();
        }
        let aside = earlier_name(&runs);
        fs::rename(&runs, &aside).map_err(|error| self.unusable(error))?;
        self.move_into(&aside, &files)?;
        self.take_lock()?;
        Ok(vec![format!("moved an earlier study of this name to {}", aside.display())])
    }

    fn move_into(&self, folder: &Path, files: &[PathBuf]) -> Result<()> {
        let move_one = |path: &PathBuf| fs::rename(path, folder.join(path.file_name().unwrap_or_default()));
        fs::create_dir_all(folder)
            .and_then(|()| files.iter().try_for_each(move_one))
            .map_err(|error| self.unusable(error))
    }

    pub(super) fn has_kept_runs(&self) -> bool {
        self.earlier_runs.as_ref().is_some_and(|runs| !runs.is_empty())
    }

    /// The earlier process's next run, if that is the one asked for and its result is still whole.
    pub(super) fn kept_run(&mut self, order: &Order) -> Option<Attempt> {
        let earlier_runs = self.earlier_runs.as_mut()?;
        let next = earlier_runs.front().filter(|run| run.fingerprint == order.fingerprint())?;
        if let Some(JournalFailure { has_started, error }) = next.failure.clone() {
            self.journal.runs.extend(earlier_runs.pop_front());
            return Some(Err(Setback::new(
                if has_started { Cause::Error } else { Cause::NoStart },
                Error::failed(error),
            )));
        }
        let path = self.paths.runs.join(&next.file);
        let result = Arc::new(RunResult::read_one(&path, ReadMode::WithRecords, &mut Vec::new()).ok()?);
        if self.first_kept.len() < 2 {
            self.first_kept.push(result.clone());
        }
        let run = Measured {
            named: NamedResult { part: order.part.clone(), result },
            path: Some(path),
            response: next.response,
            took: next.took,
            sighting: None,
        };
        self.journal.runs.extend(earlier_runs.pop_front());
        Some(Ok(run))
    }

    /// Moves aside the earlier process's files that were not kept, such as those of the run that it was killed in.
    pub(super) fn stop_recalling(&mut self, observer: &mut dyn Observer) -> Result<()> {
        let Some(unasked) = self.earlier_runs.take() else { return Ok(()) };
        let mut kept = HashSet::from([OsString::from(JOURNAL_NAME)]);
        for run in &self.journal.runs {
            kept.extend(files_of_run(&run.file));
        }
        let listing = self.paths.runs.read_dir().map_err(|error| self.unusable(error))?.flatten();
        let others = listing.filter(|file| !kept.contains(&file.file_name())).map(|file| file.path());
        // The kept results name the engine's logs.
        let mut others = Vec::from_iter(others.filter(|path| path.extension() != Some("log".as_ref())));
        if !unasked.is_empty() {
            others.extend([&self.paths.json, &self.paths.html].into_iter().filter(|path| path.exists()).cloned());
        }
        if !others.is_empty() {
            let aside = earlier_name(&self.paths.runs);
            self.move_into(&aside, &others)?;
            observer.note(&format!("moved the files of runs that are not kept to {}", aside.display()));
        }
        self.journal.write(&self.paths.runs)
    }

    pub(super) fn set_paths_of_run(&mut self, order: &mut Order) {
        let output = &mut order.spec.output;
        output.save_result = true;
        output.result_dir = Some(self.paths.runs.clone());
        output.result_filename = Some(order.file_name.clone().into());
        // An engine that is started again gets a log among the runs, so that the first one stays.
        if let Some(suite) = self.within_suite.as_ref().filter(|_| !self.has_logged) {
            order.spec.launch.engine_log = suite.engine_log.clone();
            self.has_logged = true;
        }
    }

    pub(super) fn add_run(&mut self, order: &Order, run: &Measured) -> Result<()> {
        let Some(path) = &run.path else { return Ok(()) };
        if let Some(change) = self.first_kept.iter().find_map(|kept| change_of_server(kept, run.result())) {
            mark_as_cut(path)?;
            self.journal.forget();
            self.journal.write(&self.paths.runs)?;
            let change = printable(&change);
            return Err(Error::failed(format!(
                "it cannot be resumed, since the server has changed: {change}. The same command now begins it anew"
            )));
        }
        // A probe that was stopped for missing its SLO has done its job.
        let is_an_answer =
            run.response.finding == Finding::MissedSlo && run.result().figure(Total::Completed) > Some(0.0);
        self.journal.runs.push(JournalRun {
            file: path.file_name().unwrap_or_default().to_string_lossy().into(),
            fingerprint: order.fingerprint(),
            response: run.response,
            took: run.took,
            is_first_of_pair: order.is_first_of_pair,
            warms_next: order.warms_next,
            is_invalid: run.result().trust == Trust::Invalid && !is_an_answer,
            failure: None,
        });
        self.journal.write(&self.paths.runs)
    }

    pub(super) fn add_setback(&mut self, order: &Order, setback: &Setback) -> Result<()> {
        if !order.keeps_setback || !matches!(setback.cause, Cause::Error | Cause::NoStart) {
            return Ok(());
        }
        self.journal.runs.push(JournalRun {
            file: order.file_name.clone(),
            fingerprint: order.fingerprint(),
            response: LoadResponse::KEPT_UP,
            took: Duration::ZERO,
            is_first_of_pair: false,
            warms_next: false,
            is_invalid: false,
            failure: Some(JournalFailure {
                has_started: setback.cause == Cause::Error,
                error: setback.error.to_string(),
            }),
        });
        self.journal.write(&self.paths.runs)
    }

    pub(super) fn discard_last(&mut self) -> Result<()> {
        let Some(last) = self.journal.runs.last_mut().filter(|last| !last.file.ends_with(CUT_ENDING)) else {
            return Ok(());
        };
        mark_as_cut(&self.paths.runs.join(&last.file))?;
        last.file += CUT_ENDING;
        // While runs are recalled, the file still has those that are to come.
        if self.earlier_runs.is_some() { Ok(()) } else { self.journal.write(&self.paths.runs) }
    }

    /// A suite's result gets its name only once it is whole, and an earlier study's stays while its runs are recalled.
    pub(super) fn save_so_far(&mut self, mut conclusion: Conclusion, observer: &mut dyn Observer) -> Result<()> {
        if self.within_suite.is_some() || self.earlier_runs.is_some() {
            return Ok(());
        }
        conclusion.statement.remarks.push("It had not ended when this was saved.".into());
        conclusion.is_complete = false;
        self.finish(&conclusion, observer).map(drop)
    }

    /// Returns the JSON that it has saved.
    pub fn finish(&mut self, conclusion: &Conclusion, observer: &mut dyn Observer) -> Result<Value> {
        self.stop_recalling(observer)?;
        let suite = self.within_suite.as_ref();
        let json = conclusion.json(suite.map(|suite| &suite.part))?;
        write_atomically(suite.map_or(&self.paths.json, |suite| &suite.staged_json), json.to_string().as_bytes())?;
        if conclusion.is_complete && !self.journal.runs.is_empty() {
            self.journal.has_ended = true;
            self.journal.write(&self.paths.runs)?;
        }
        let summary_file = suite.and_then(|suite| suite.summary_file.as_deref());
        observer.see(Event::StudySaved { conclusion, page: &self.paths.html, summary_file });
        Ok(json)
    }
}

/// Only what ends in `.json` counts among the study's runs when their folder is read.
const CUT_ENDING: &str = ".cut";

pub(super) fn mark_as_cut(result: &Path) -> Result<()> {
    let mut name = result.as_os_str().to_owned();
    name.push(CUT_ENDING);
    fs::rename(result, &name).map_err(|error| cannot_write(name.as_ref(), error))
}

fn files_of_run(result: &str) -> [OsString; 3] {
    let stem = result.strip_suffix(".json").unwrap_or(result);
    [result.to_owned(), format!("{stem}.records.jsonl"), format!("{stem}.pytorch.json")].map(OsString::from)
}

/// The folder of its runs.
fn newest_like(journal: &Journal, base: &RunSpec, name: &str) -> Option<PathBuf> {
    let start = format!("{name}-");
    let listing = base.output.folder().read_dir().ok()?.flatten();
    let namesakes =
        listing.filter(|file| file.file_name().to_string_lossy().starts_with(&start)).map(|file| file.path());
    let alike = namesakes.filter(|path| path.extension() == Some("runs".as_ref()) && journal.is_like_that_in(path));
    let newest = alike.max_by_key(|path| path.join(JOURNAL_NAME).metadata().and_then(|file| file.modified()).ok());
    newest.filter(|path| journal.earlier(path).is_some())
}
