//! Where a run's files go.

use super::analysed_run::AnalysedRun;
use super::atomic_file::{append_line, cannot_write, folder_of, write_json};
use super::names::invalid_names;
use super::pytorch;
use super::reading::ReadMode;
use super::result_file::ResultFile;
use super::run_result::RunResult;
use super::setup::Setup;
use super::verdict::Trust;
use crate::analysis::Status;
use crate::error::{Error, Result, require};
use crate::net::variable;
use crate::record::{RecordWriter, read_header};
use crate::settings::{Benchmark, Client, OutputSettings, RunSpec};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Leaves room for the endings, within the 255 bytes that file systems allow.
const LONGEST_NAME: usize = 225;
const RANK_FILE: [&str; 2] = ["rank-", ".records.jsonl"];

pub struct Destination {
    result: PathBuf,
    records: PathBuf,
    append: bool,
}

#[derive(Debug, Clone)]
pub struct SavedAt {
    pub path: PathBuf,
    /// The name of the file beside it.
    pub records_file: Option<String>,
    /// Why a file that goes beside it could not be written.
    pub side_error: Option<Error>,
}

impl Destination {
    /// Makes the folder and tries writing there, so that no run is measured only to be lost.
    pub fn check(output: &OutputSettings) -> Result<()> {
        let path = output.result_path("result.json");
        require!(!path.is_dir(), "{} is a folder; the result needs a file's name", path.display());
        require!(
            path.file_name().is_some_and(|name| name.len() <= LONGEST_NAME),
            "the result needs a file's name of at most {LONGEST_NAME} bytes: {}",
            path.display()
        );
        require!(
            !path.exists() || path.is_file(),
            "{} is not a plain file, so a result cannot replace it",
            path.display()
        );
        let try_writing = || {
            fs::create_dir_all(folder_of(&path))?;
            NamedTempFile::new_in(folder_of(&path))?.write_all(b"\n")
        };
        try_writing().map_err(|error| {
            Error::input(format!(
                "cannot write results in {}: {error}; choose another --result-dir",
                folder_of(&path).display()
            ))
        })
    }

    /// Picks names that no other run has, and opens the records file. Only a name that was asked for is overwritten,
    /// with its records.
    pub fn claim(settings: &RunSpec, setup: &Setup, header: &Value) -> Result<(Self, RecordWriter)> {
        if let Some(rank) = &setup.rank {
            let records = settings.output.folder().join(RANK_FILE.join(&rank.share.rank.to_string()));
            let writer = RecordWriter::create(&records, header).map_err(|error| cannot_write(&records, error))?;
            return Ok((Self { result: records.clone(), records, append: false }, writer));
        }
        let output = &settings.output;
        let stem = default_stem(settings, setup);
        let overwrites = output.result_filename.is_some() && !output.append_result;
        for attempt in 1.. {
            let number = if attempt == 1 { String::new() } else { format!("-{attempt}") };
            let result = output.result_path(&format!("{stem}{number}.json"));
            let own_number = if output.result_filename.is_some() { number.as_str() } else { "" };
            let base = if result.extension().is_some_and(|ending| ending == "json") {
                result.with_extension("")
            } else {
                result.clone()
            };
            let records = base.with_added_extension(format!("records{own_number}.jsonl"));
            let are_others = || records.exists() && !(overwrites && go_with(&records, &result, &base));
            let is_taken = || are_others() || (output.result_filename.is_none() && result.exists());
            if is_taken() {
                continue;
            }
            match RecordWriter::create(&records, header) {
                // Another run has ended meanwhile.
                Ok(writer) if is_taken() => writer.discard(),
                Ok(writer) => return Ok((Self { result, records, append: output.append_result }, writer)),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(Error::input(format!("cannot write {}: {error}", records.display()))),
            }
        }
        Err(Error::failed("found no free name for the result"))
    }

    /// The result is saved even if the records cannot be. A rank has no result, which would pass for the run's.
    pub fn save(mut self, outcome: &AnalysedRun, records: RecordWriter) -> Result<SavedAt> {
        self.spare_a_good_result(outcome);
        let records_saved =
            records.finish(&outcome.run.facts, &self.records).map_err(|error| cannot_write(&self.records, error));
        if outcome.setup.rank.is_some() {
            return records_saved.map(|()| SavedAt { path: self.result, records_file: None, side_error: None });
        }
        let records_file = self.records.file_name().and_then(|name| name.to_str()).filter(|_| records_saved.is_ok());
        let saved = self.save_result(outcome, records_file)?;
        Ok(SavedAt { side_error: records_saved.err().or(saved.side_error), ..saved })
    }

    /// An invalid run takes another name if its own holds anything but invalid results.
    fn spare_a_good_result(&mut self, outcome: &AnalysedRun) {
        if outcome.verdict.status != Status::Invalid
            || self.append
            || outcome.setup.rank.is_some()
            || is_expendable(&self.result)
        {
            return;
        }
        // Making the file claims the name.
        let is_taken =
            |name: &PathBuf| File::create_new(name).is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists);
        self.result = invalid_names(&self.result).find(|name| !is_taken(name)).unwrap_or_default();
        self.records = self.result.with_added_extension("records.jsonl");
    }

    /// For a run of which there are no records.
    pub fn save_alone(outcome: &AnalysedRun) -> Result<SavedAt> {
        let (mut destination, claim) = Self::claim(&outcome.settings, &outcome.setup, &Value::Null)?;
        destination.spare_a_good_result(outcome);
        let saved = destination.save_result(outcome, None);
        claim.discard();
        saved
    }

    fn save_result(&self, outcome: &AnalysedRun, records_file: Option<&str>) -> Result<SavedAt> {
        let result = ResultFile::of(outcome, records_file);
        let is_sglangs =
            outcome.settings.dataset.flags_of == Client::Sglang || outcome.settings.sglang.output_file.is_some();
        let written = if self.append && is_sglangs {
            append_line(&self.result, &result)
        } else {
            write_json(&self.result, &result, self.append)
        };
        written.map_err(|error| cannot_write(&self.result, error))?;
        let path = self.result.with_extension("pytorch.json");
        let mut side_error = None;
        if variable(pytorch::SWITCH).is_some() && (outcome.verdict.status != Status::Invalid || !path.exists()) {
            let written = write_json(&path, &pytorch::records(outcome), false);
            side_error = written.err().map(|error| cannot_write(&path, error));
        }
        Ok(SavedAt { path: self.result.clone(), records_file: records_file.map(String::from), side_error })
    }
}

fn results_at(path: &Path) -> Option<Vec<RunResult>> {
    path.is_file().then(|| RunResult::read(path, ReadMode::FiguresOnly, &mut Vec::new()).ok()).flatten()
}

/// Whether they are tokpace's, and not those of the result whose name differs from this one only in `.json`.
fn go_with(records: &Path, result: &Path, base: &Path) -> bool {
    let twin = if result == base { base.with_added_extension("json") } else { base.to_owned() };
    let twins_records = results_at(&twin).and_then(|all| all.first()?.ours()?.records_file.clone());
    read_header(records).is_ok() && twins_records.is_none_or(|name| records.file_name() != Some(name.as_ref()))
}

/// Whether it is missing, empty, or has only invalid results.
fn is_expendable(path: &Path) -> bool {
    let are_invalid = |all: Vec<RunResult>| !all.is_empty() && all.iter().all(|saved| saved.trust == Trust::Invalid);
    !fs::metadata(path).is_ok_and(|file| file.len() > 0) || results_at(path).is_some_and(are_invalid)
}

/// Finished or not.
pub fn is_rank_file(name: &std::ffi::OsStr) -> bool {
    let name = name.to_str().map(|name| name.trim_end_matches(".partial"));
    let number = name.and_then(|name| name.strip_prefix(RANK_FILE[0])?.strip_suffix(RANK_FILE[1]));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// vLLM's name for a result.
fn default_stem(settings: &RunSpec, setup: &Setup) -> String {
    let load = &settings.load;
    let label = settings.output.label.clone().unwrap_or_else(|| settings.request.backend.name());
    let rate = match load.ramp() {
        None => format!("{:?}qps", load.request_rate.0),
        Some(ramp) => {
            let strategy = json!(ramp.strategy);
            format!("ramp-up-{}-{}qps-{}qps", strategy.as_str().unwrap_or_default(), ramp.start_rps, ramp.end_rps)
        }
    };
    let cap = load.max_concurrency.map(|cap| format!("-concurrency{cap}")).unwrap_or_default();
    let model = setup.model_id.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let front = match settings.benchmark {
        Benchmark::Serve => format!("{label}-{rate}{cap}-{model}"),
        other => format!("{}-{model}", settings.output.label.as_deref().unwrap_or(other.name())),
    };
    let front = front.replace(|c: char| c == '/' || c.is_control(), "_");
    format!("{}-{}", &front[..front.floor_char_boundary(LONGEST_NAME - 30)], setup.began.strftime("%Y%m%d-%H%M%S"))
}
