//! A suite's folder. A result gets its own name only once it is known to be good, and nothing is deleted.

use crate::error::{Error, Result, require};
use crate::results::{
    FAILED_FOLDER, INVALID_ENDING, ReadMode, RunResult, SUITE_STATE_NAME, StudyPaths, Trust, page_path,
    write_atomically,
};
use crate::server::is_being_written;
use crate::settings::{Format, RunSpec};
use crate::study::is_unfinished;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const RUNNING: &str = ".running";
const LOGS: &str = "logs";
pub const SETUP_LOG: &str = "logs/setup.output";
const EARLIER: &str = "earlier";
/// What a run leaves, with the result last: whoever sees that finds the rest in place.
const ENDINGS: [&str; 5] = ["records.jsonl.partial", "records.jsonl", "pytorch.json", "commands", "json"];
/// Over the time that an engine usually gets to stop, and to die.
const EARLIER_ENGINE_PATIENCE: Duration = Duration::from_secs(120);

pub struct Folder {
    pub path: PathBuf,
    /// Where this run moves the files that are in its way.
    earlier: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let open =
            || [RUNNING, LOGS].iter().try_for_each(|name| fs::create_dir_all(path.join(name))).and(File::open(path));
        let lock = open().map_err(|error| {
            Error::input(format!("cannot write results in {}: {error}; choose another --result-dir", path.display()))
        })?;
        // Where the file system has no locks, it goes without.
        let is_taken = matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        require!(!is_taken, "another suite is running in {}; choose another --result-dir", path.display());
        let time = jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S").to_string();
        let names = (1..).map(|number| if number == 1 { time.clone() } else { format!("{time}-{number}") });
        let earlier = names.map(|name| path.join(EARLIER).join(name)).find(|folder| !folder.exists());
        Ok(Self { path: path.into(), earlier: earlier.unwrap_or_default(), _lock: lock })
    }

    pub fn set_output_paths(&self, settings: &mut RunSpec, stem: &str) {
        let output = &mut settings.output;
        output.save_result = true;
        output.result_dir = Some(self.path.join(RUNNING));
        output.result_filename = Some(format!("{stem}.json").into());
        settings.launch.engine_log = settings.launch.launches().then(|| self.path.join(log_name(stem)));
    }

    /// The good result of this name, if there is one.
    pub fn result(&self, stem: &str, notes: &mut Vec<String>) -> Option<RunResult> {
        let result = RunResult::read_one(&self.path.join(format!("{stem}.json")), ReadMode::WithRecords, notes).ok()?;
        Some(result).filter(|result| result.trust != Trust::Invalid)
    }

    /// Puts what a run saved among the results, or among the failed ones.
    pub fn settle(&self, stem: &str, is_good: bool) -> Result<()> {
        for ending in ENDINGS {
            let name = if is_good { format!("{stem}.{ending}") } else { failed_name(stem, ending) };
            move_file(&self.staged(stem, ending), &self.path.join(name))?;
        }
        Ok(())
    }

    /// A kill can come between a result's saving and its move. A study is then made again.
    pub fn settle_after_a_kill(&self, stem: &str) -> Result<()> {
        let staged = self.staged(stem, "json");
        let results =
            staged.exists().then(|| RunResult::read(&staged, ReadMode::FiguresOnly, &mut Vec::new())).transpose()?;
        let is_good = |result: RunResult| result.trust != Trust::Invalid && result.study_ending().is_none();
        self.settle(stem, results.and_then(|mut results| results.pop()).is_some_and(is_good))
    }

    fn staged(&self, stem: &str, ending: &str) -> PathBuf {
        self.path.join(RUNNING).join(format!("{stem}.{ending}"))
    }

    pub fn write_beside(&self, stem: &str, ending: &str, text: &str) -> Result<()> {
        write_atomically(&self.staged(stem, ending), text.as_bytes())
    }

    pub fn write_reason(&self, stem: &str, reason: &str) -> Result<()> {
        let _ = fs::create_dir(self.path.join(FAILED_FOLDER));
        write_atomically(&self.path.join(failed_name(stem, "txt")), format!("{reason}\n").as_bytes())
    }

    /// A suite must not move a file of another kind, such as its own tests.
    pub fn check_is_free(&self, stem: &str) -> Result<()> {
        let path = self.path.join(format!("{stem}.json"));
        let is_other = path.is_dir()
            || RunResult::read(&path, ReadMode::ForHistory, &mut Vec::new()).is_ok_and(|results| results.is_empty());
        require!(!is_other, "{} is in the way, and is no result; choose another --result-dir", path.display());
        Ok(())
    }

    /// All that an earlier run left under this name.
    pub fn set_aside(&self, stem: &str) -> Result<()> {
        let StudyPaths { html, runs, .. } = StudyPaths::around(format!("{stem}.json").as_ref());
        if self.path.join(&runs).is_dir() {
            [html, runs].iter().try_for_each(|name| move_file(&self.path.join(name), &self.earlier.join(name)))?;
        }
        self.set_aside_all_but_runs(stem)
    }

    pub fn has_unfinished_study(&self, stem: &str) -> bool {
        is_unfinished(&StudyPaths::around(&self.path.join(format!("{stem}.json"))).runs)
    }

    /// A study that was stopped goes on from its runs.
    pub fn set_aside_all_but_runs(&self, stem: &str) -> Result<()> {
        let names = ENDINGS.iter().rev().flat_map(|ending| [format!("{stem}.{ending}"), failed_name(stem, ending)]);
        let others = [failed_name(stem, "txt"), log_name(stem), summary_name(stem)];
        names.chain(others).try_for_each(|name| move_file(&self.path.join(&name), &self.earlier.join(name)))
    }

    pub fn set_reports_aside(&self) -> Result<()> {
        let names =
            Format::ALL.map(|format| page_path("".as_ref(), format)).into_iter().chain([SUITE_STATE_NAME.into()]);
        names.into_iter().try_for_each(|name| move_file(&self.path.join(&name), &self.earlier.join(name)))
    }

    /// If anything was set aside.
    pub fn earlier(&self) -> Option<&Path> {
        Some(self.earlier.as_path()).filter(|folder| folder.exists())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // This removes only those that are empty.
        [RUNNING, LOGS, FAILED_FOLDER].iter().for_each(|name| drop(fs::remove_dir(self.path.join(name))));
    }
}

/// After a kill, the guardian may still be stopping what writes a log in a suite's folder.
pub fn wait_for_writers(folder: &Path, say: &mut dyn FnMut(&str)) -> Result<()> {
    let logs = folder.join(LOGS).read_dir().into_iter().flatten().flatten().map(|file| file.path());
    for log in logs.filter(|log| is_being_written(log)) {
        say("Waiting for an earlier run's processes to stop");
        let deadline = Instant::now() + EARLIER_ENGINE_PATIENCE;
        while is_being_written(&log) {
            if Instant::now() > deadline {
                return Err(Error::failed(format!("what writes {} is still running", log.display())));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
    Ok(())
}

/// From the suite's folder.
pub fn log_name(stem: &str) -> String {
    format!("{LOGS}/{stem}.log")
}

/// It has what the command would have printed.
pub fn summary_name(stem: &str) -> String {
    format!("{LOGS}/{stem}.txt")
}

fn failed_name(stem: &str, ending: &str) -> String {
    let mark = if ending.ends_with("json") { format!(".{INVALID_ENDING}") } else { String::new() };
    format!("{FAILED_FOLDER}/{stem}.{ending}{mark}")
}

/// If it is there.
fn move_file(from: &Path, to: &Path) -> Result<()> {
    if from.symlink_metadata().is_err() {
        return Ok(());
    }
    (to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to)))
        .map_err(|error| Error::failed(format!("cannot move {} to {}: {error}", from.display(), to.display())))
}
