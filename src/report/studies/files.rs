//! A study's files: `NAME.json`, `NAME.html`, and its runs' results in `NAME.runs`.

use super::{Conclusion, Tone};
use crate::error::{Error, Result, require};
use crate::report::details::FORMAT_VERSION;
use crate::report::pages::study_html;
use crate::report::room::{earlier_name, move_aside};
use crate::report::{Collection, Destination, Made, Trust, make_room, read_text, stream_atomically, write_atomically};
use crate::settings::OutputSettings;
use serde_json::{Value, json};
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const RUNS: &str = "runs";

pub struct StudyFiles {
    pub json: PathBuf,
    pub html: PathBuf,
    pub runs: PathBuf,
    /// The folder of the runs, which is locked while the study lasts.
    lock: Option<File>,
}

impl Drop for StudyFiles {
    fn drop(&mut self) {
        // This removes it only if it is empty.
        let _ = self.lock.as_ref().map(|_| fs::remove_dir(&self.runs));
    }
}

fn beside(json: &Path, ending: &str) -> PathBuf {
    if json.extension() == Some("json".as_ref()) {
        json.with_extension(ending)
    } else {
        json.with_added_extension(ending)
    }
}

fn read_json(path: &Path) -> Result<Value> {
    let text = read_text(path, u64::from(u32::MAX))?;
    serde_json::from_str(&text).map_err(|error| Error::failed(format!("cannot read {}: {error}", path.display())))
}

impl StudyFiles {
    /// `name` is what a default name starts with.
    pub fn choose(output: &OutputSettings, name: &str) -> Result<Self> {
        require!(!output.append_result, "--append-result is for single runs; several have a folder of their own");
        Destination::check(output)?;
        let stem = format!("{name}-{}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
        let named = |number: u32| {
            let json =
                output.result_path(&if number == 1 { format!("{stem}.json") } else { format!("{stem}-{number}.json") });
            Self { html: beside(&json, "html"), runs: beside(&json, RUNS), json, lock: None }
        };
        if output.result_filename.is_some() {
            return Ok(named(1));
        }
        for mut files in (1..).map(named) {
            // Making the folder claims the name against a study that starts in the same second.
            match fs::create_dir(&files.runs) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                made => made.map_err(|error| files.failed(error))?,
            }
            files.lock()?;
            if !files.json.exists() && !files.html.exists() {
                return Ok(files);
            }
        }
        Err(Error::failed("found no free name for the result"))
    }

    /// Where the file system has no locks, it goes without.
    fn lock(&mut self) -> Result<()> {
        let folder =
            fs::create_dir_all(&self.runs).and_then(|()| File::open(&self.runs)).map_err(|error| self.failed(error))?;
        let is_taken = matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
        require!(!is_taken, "another study is saving in {}; choose another --result-filename", self.runs.display());
        self.lock = Some(folder);
        Ok(())
    }

    fn failed(&self, error: std::io::Error) -> Error {
        Error::failed(format!("cannot use {}: {error}", self.runs.display()))
    }

    /// Moves what has the study's names out of the way, since it may yet fail. Says what it has moved.
    pub fn clear(&mut self) -> Result<Vec<String>> {
        if self.lock.is_some() {
            return Ok(Vec::new());
        }
        self.lock()?;
        let files = [&self.json, &self.html].into_iter().filter(|path| path.exists());
        if self.runs.read_dir().is_ok_and(|mut runs| runs.next().is_none()) {
            return files.map(|path| move_aside(path)).collect();
        }
        let to = earlier_name(&self.runs);
        fs::rename(&self.runs, &to).map_err(|error| self.failed(error))?;
        for path in files {
            fs::rename(path, to.join(path.file_name().unwrap_or_default())).map_err(|error| self.failed(error))?;
        }
        self.lock()?;
        Ok(vec![format!("moved an earlier study of this name to {}", to.display())])
    }

    /// For a comparison of files, which is saved only once it is known.
    pub fn make_room_for_page(&self) -> Result<Option<String>> {
        make_room(&self.html, Made::Comparison)
    }

    pub fn save(&self, conclusion: &Conclusion) -> Result<()> {
        let json = conclusion.json()?;
        write_atomically(&self.json, json.to_string().as_bytes())?;
        let shown = Collection { rows: conclusion.shown.clone(), ..Collection::default() };
        let tone = if conclusion.is_regression { Tone::Bad } else { conclusion.tone };
        stream_atomically(&self.html, |out| study_html(&conclusion.page, tone, &conclusion.charts, &shown, out))
    }

    /// The folder of the runs that a sweep's or repeats' file stands for.
    pub fn runs_behind(json: &Path, notes: &mut Vec<String>) -> Option<PathBuf> {
        let runs = Some(beside(json, RUNS)).filter(|runs| runs.is_dir())?;
        let study = read_json(json).ok()?;
        let facts = ["sweep", "repeats"].iter().find_map(|key| study["tokpace"].get(key))?;
        notes.extend((facts["complete"] == false).then(|| format!("{} was cut short", json.display())));
        Some(runs)
    }
}

impl Conclusion {
    pub fn json(&self) -> Result<Value> {
        let status = match self.tone {
            Tone::Good => Trust::Valid,
            Tone::Doubtful => Trust::Suspect,
            Tone::Bad => Trust::Invalid,
        };
        let mut json = match self.result.as_ref().and_then(|run| run.path.as_ref()) {
            Some(path) => read_json(path)?,
            None => json!({"tokpace": {
                "format_version": FORMAT_VERSION, "version": env!("CARGO_PKG_VERSION"), "verdict": {"status": status, "reasons": []},
            }}),
        };
        let ours = json.get_mut("tokpace").and_then(Value::as_object_mut);
        let ours = ours.ok_or_else(|| Error::failed("a run's result was changed while the study went on"))?;
        let mut facts = self.facts.clone();
        (facts["complete"], facts["answer"], facts["remarks"]) =
            (self.is_complete.into(), json!(self.page.verdict), json!(self.page.remarks));
        // These two are true only in the folder of the runs.
        ours.extend([("records_file".into(), Value::Null), ("suite".into(), Value::Null), (self.key.into(), facts)]);
        Ok(json)
    }
}
