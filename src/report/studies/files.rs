//! A study's files: `NAME.json`, `NAME.html`, and its runs' results in `NAME.runs`.

use super::{Conclusion, Tone};
use crate::error::{Error, Result, require};
use crate::report::details::FORMAT_VERSION;
use crate::report::pages::study_html;
use crate::report::{Collection, Destination, Trust, read_text, stream_atomically, write_atomically};
use crate::settings::OutputSettings;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};

const RUNS: &str = "runs";

pub struct StudyFiles {
    pub json: PathBuf,
    pub html: PathBuf,
    pub runs: PathBuf,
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
        let mut paths = (1..)
            .map(|n| output.result_path(&if n == 1 { format!("{stem}.json") } else { format!("{stem}-{n}.json") }));
        let is_free =
            |json: &PathBuf| output.result_filename.is_some() || !(json.exists() || beside(json, RUNS).exists());
        let json = paths.find(is_free).unwrap_or_default();
        Ok(Self { html: beside(&json, "html"), runs: beside(&json, RUNS), json })
    }

    /// Moves an earlier study of this name out of the way, and returns where to.
    pub fn clear(&self) -> Result<Option<PathBuf>> {
        if !self.runs.exists() {
            return Ok(None);
        }
        let mut names = (1..).map(|number| self.runs.with_added_extension(format!("earlier-{number}")));
        let to = names.find(|path| !path.exists()).unwrap_or_default();
        let moved = fs::rename(&self.runs, &to).and_then(|()| {
            let mut files = [&self.json, &self.html].into_iter().filter(|path| path.exists());
            files.try_for_each(|path| fs::rename(path, to.join(path.file_name().unwrap_or_default())))
        });
        moved.map(|()| Some(to)).map_err(|error| Error::failed(format!("cannot move {}: {error}", self.runs.display())))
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
