//! Where a run's files go. Each appears whole or not at all.

use super::json::ResultFile;
use super::{INVALID_ENDING, Outcome, Reading, Saved, Setup, Trust, pytorch};
use crate::analysis::Status;
use crate::error::{Error, Result, require};
use crate::net::variable;
use crate::record::{RecordWriter, read_header};
use crate::settings::{Benchmark, OutputSettings, Settings};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Leaves room for the endings, within the 255 bytes that file systems allow.
const LONGEST_NAME: usize = 225;
/// Where ranks meet, within their result folder.
pub const RANKS_FOLDER: &str = ".ranks";
const RANK_FILE: [&str; 2] = ["rank-", ".records.jsonl"];

pub struct Destination {
    result: PathBuf,
    records: PathBuf,
    append: bool,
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
    pub fn claim(settings: &Settings, setup: &Setup, header: &Value) -> Result<(Self, RecordWriter)> {
        if let Some(rank) = &setup.rank {
            let records = settings.output.folder().join(RANK_FILE.join(&rank.share.rank.to_string()));
            let writer = RecordWriter::create(&records, header).map_err(|error| failed(&records, error))?;
            return Ok((Self { result: records.clone(), records, append: false }, writer));
        }
        let (output, stem) = (&settings.output, default_stem(settings, setup));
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
    pub fn save(mut self, outcome: &Outcome, records: RecordWriter) -> Result<PathBuf> {
        self.spare_a_good_result(outcome);
        let records_saved =
            records.finish(&outcome.run.facts, &self.records).map_err(|error| failed(&self.records, error));
        if outcome.setup.rank.is_some() {
            return records_saved.map(|()| self.result);
        }
        let records_file = self.records.file_name().and_then(|name| name.to_str()).filter(|_| records_saved.is_ok());
        self.save_result(outcome, records_file).and(records_saved).map(|()| self.result)
    }

    /// An invalid run takes another name if its own holds anything but invalid results.
    fn spare_a_good_result(&mut self, outcome: &Outcome) {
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
    pub fn save_alone(outcome: &Outcome) -> Result<PathBuf> {
        let (mut destination, claim) = Self::claim(&outcome.settings, &outcome.setup, &Value::Null)?;
        destination.spare_a_good_result(outcome);
        let saved = destination.save_result(outcome, None);
        claim.discard();
        saved.map(|()| destination.result)
    }

    fn save_result(&self, outcome: &Outcome, records_file: Option<&str>) -> Result<()> {
        let result = ResultFile { outcome, records_file };
        write_json(&self.result, &result, self.append).map_err(|error| failed(&self.result, error))?;
        let path = self.result.with_extension("pytorch.json");
        if variable(pytorch::SWITCH).is_some() && (outcome.verdict.status != Status::Invalid || !path.exists()) {
            write_json(&path, &pytorch::records(outcome), false).map_err(|error| failed(&path, error))?;
        }
        Ok(())
    }
}

/// For invalid runs that were to replace this result, in order.
pub fn invalid_names(result: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let (result, ending) =
        (
            result.to_owned(),
            |number| if number == 1 { INVALID_ENDING.into() } else { format!("{INVALID_ENDING}-{number}") },
        );
    (1..).map(move |number| result.with_added_extension(ending(number)))
}

fn results_at(path: &Path) -> Option<Vec<Saved>> {
    path.is_file().then(|| Saved::read(path, Reading::FiguresOnly, &mut Vec::new()).ok()).flatten()
}

/// Whether they are tokpace's, and not those of the result whose name differs from this one only in `.json`.
fn go_with(records: &Path, result: &Path, base: &Path) -> bool {
    let twin = if result == base { base.with_added_extension("json") } else { base.to_owned() };
    let twins_records = results_at(&twin).and_then(|all| all.first()?.text("/records_file"));
    read_header(records).is_ok() && twins_records.is_none_or(|name| records.file_name() != Some(name.as_ref()))
}

/// Whether it is missing, empty, or has only invalid results.
fn is_expendable(path: &Path) -> bool {
    let are_invalid = |all: Vec<Saved>| !all.is_empty() && all.iter().all(|saved| saved.trust == Trust::Invalid);
    !fs::metadata(path).is_ok_and(|file| file.len() > 0) || results_at(path).is_some_and(are_invalid)
}

/// Finished or not.
pub fn is_rank_file(name: &std::ffi::OsStr) -> bool {
    let name = name.to_str().map(|name| name.trim_end_matches(".partial"));
    let number = name.and_then(|name| name.strip_prefix(RANK_FILE[0])?.strip_suffix(RANK_FILE[1]));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::failed(format!("cannot write {}: {error}", path.display()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

/// vLLM's name for a result.
fn default_stem(settings: &Settings, setup: &Setup) -> String {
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

pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    stream_atomically(path, |out| out.write_all(content))
}

/// The same, for what is too long to be held whole.
pub fn stream_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    // Renaming a file over a pipe or a device, such as /dev/null, would do away with that.
    let is_special = fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
    let written = if is_special {
        File::create(path).map(BufWriter::new).and_then(|mut out| write(&mut out).and_then(|()| out.flush()))
    } else {
        replace(path, false, |file| write(file))
    };
    written.map_err(|error| failed(path, error))
}

fn write_json(path: &Path, value: &impl serde::Serialize, append: bool) -> io::Result<()> {
    replace(path, append, |file| Ok(serde_json::to_writer(file, value)?))
}

fn replace(
    path: &Path,
    append: bool,
    write: impl FnOnce(&mut BufWriter<NamedTempFile>) -> io::Result<()>,
) -> io::Result<()> {
    // Writing through a link keeps it a link.
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    // Runs that append take turns. Where the file system has no locks, they go without.
    let _turn = File::open(folder_of(path)).ok().filter(|folder| append && folder.lock().is_ok());
    let permissions = fs::metadata(path).map_or(fs::Permissions::from_mode(0o666), |old| old.permissions());
    let mut file = BufWriter::new(tempfile::Builder::new().permissions(permissions).tempfile_in(folder_of(path))?);
    if append && path.exists() {
        let mut earlier = File::open(path)?;
        let mut last = [b'\n'];
        if let Some(end) = io::copy(&mut earlier, &mut file)?.checked_sub(1) {
            earlier.read_exact_at(&mut last, end)?;
        }
        file.write_all(if last == [b'\n'] { b"" } else { b"\n" })?;
    }
    write(&mut file)?;
    let file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipe_is_written_to_and_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let pipe = File::options().read(true).write(true).open(&path).unwrap();
        write_atomically(&path, b"report\n").unwrap();
        assert!(!path.is_file());
        assert_eq!(io::BufRead::lines(io::BufReader::new(pipe)).next().unwrap().unwrap(), "report");
    }
}
