//! The results that one report is about, with those that failed or were never made.

use super::conditions::Conditions;
use super::grouping::grouped;
use super::names::{RANKS_FOLDER, StudyPaths, invalid_names};
use super::reading::ReadMode;
use super::row::ResultRow;
use super::run_result::RunResult;
use super::setup::SuitePart;
use super::sglang_results::is_sglangs_file;
use super::study_facts::StudyEnding;
use super::suite_state::{Entry, State, SuiteState};
use super::variants::telling_keys;
use crate::error::{Error, Result, require};
use crate::record::PARTIAL_ENDING;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Default)]
pub struct Collection {
    pub title: Option<String>,
    pub rows: Vec<ResultRow>,
    pub troubles: Vec<String>,
    /// Its files were named one by one, and so are meant to be set against each other.
    pub is_picked: bool,
}

impl Collection {
    pub fn read(paths: &[PathBuf], reading: ReadMode, notes: &mut Vec<String>) -> Result<Self> {
        let mut collection = Self::default();
        let mut folders = Vec::new();
        let mut seen = HashSet::new();
        for path in paths.iter().filter(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.into()))) {
            let before = collection.rows.len();
            let folder = if path.is_dir() {
                collection.add_folder(path, reading, notes)?;
                let hint = match () {
                    () if path.join("results").is_dir() => "; name the folder results in it",
                    () if path.join(RANKS_FOLDER).is_dir() => "; join its ranks with `tokpace merge --save-result`",
                    () => "",
                };
                let hint = unfinished(path).map_or(hint.into(), |words| format!("; {words}"));
                require!(collection.rows.len() > before, "{} holds no results{hint}", path.display());
                notes.extend(unfinished(path));
                path
            } else {
                require!(path.extension() != Some(PARTIAL_ENDING.as_ref()), "{}", how_to_recover(path));
                collection.add_file(path, reading, notes)?;
                require!(
                    collection.rows.len() > before,
                    "{} is not a benchmark's result, nor a sweep's with its .runs folder beside it",
                    path.display()
                );
                path.parent().unwrap_or(path)
            };
            folders.resize(collection.rows.len(), folder);
        }
        collection.is_picked = !paths.iter().any(|path| path.is_dir());
        collection.add_checks(&folders, notes)?;
        collection.tell_variants_apart(&folders);
        if folders.iter().any(|folder| *folder != folders[0]) {
            let names = short_names(&folders);
            collection.rows.iter_mut().zip(names).for_each(|(row, name)| row.source = Some(name));
        }
        Ok(collection)
    }

    fn tell_variants_apart(&mut self, folders: &[&Path]) {
        let loose = self.rows.iter().enumerate().filter(|(_, row)| row.entry.part.test.is_empty());
        let described = Vec::from_iter(loose.filter_map(|(place, row)| {
            let result = row.result.as_ref()?;
            Some((place, Conditions::of(result), result.metadata()))
        }));
        let alike = grouped(&described, |(place, conditions, _)| (folders[*place], conditions));
        let keys = alike.iter().flat_map(|alike| telling_keys(alike.iter().map(|(.., metadata)| metadata))).collect();
        described.iter().for_each(|(place, _, metadata)| self.rows[*place].variant.add_variant(metadata, &keys));
    }

    /// A result that is read without its folder must not lose what the suite's state there holds against it.
    fn add_checks(&mut self, folders: &[&Path], notes: &mut Vec<String>) -> Result<()> {
        let mut rows = self.rows.iter_mut();
        for same in folders.chunk_by(|one, next| one == next) {
            let (own, suite_state): (Vec<_>, _) =
                (rows.by_ref().take(same.len()).collect(), SuiteState::read(same[0])?);
            let entries = suite_state.into_iter().flat_map(|suite_state| suite_state.entries);
            let mut entries: HashMap<String, Entry> = entries.map(|entry| (entry.part.name.clone(), entry)).collect();
            for row in own {
                if let Some(entry) = entries.remove(&row.entry.part.name).filter(|entry| entry.part == row.entry.part) {
                    row.entry.checks = entry.checks;
                }
            }
            let failed = entries.values().filter(|entry| matches!(entry.state, State::Failed | State::NotRun)).count();
            let note =
                format!("{failed} more results of that suite failed or were not run; name its folder to see them");
            notes.extend((failed > 0).then_some(note));
        }
        Ok(())
    }

    fn add_folder(&mut self, folder: &Path, reading: ReadMode, notes: &mut Vec<String>) -> Result<()> {
        let listing =
            folder.read_dir().map_err(|why| Error::input(format!("cannot read {}: {why}", folder.display())))?;
        let is_json =
            |name: &str| name.ends_with(".json") && !name.ends_with(".pytorch.json") && !name.starts_with('.');
        let mut files: Vec<PathBuf> = listing.flatten().map(|file| file.path()).filter(|path| path.is_file()).collect();
        files.retain(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            is_json(&name) || (name.ends_with(".jsonl") && is_sglangs_file(path))
        });
        files.sort_by_cached_key(|path| natural_order(&path.to_string_lossy()));
        if let Some(suite_state) = SuiteState::read(folder)? {
            let known: HashSet<_> =
                suite_state.entries.iter().map(|e| folder.join(format!("{}.json", e.stem))).collect();
            files.retain(|path| !known.contains(path));
            self.title = self.title.take().or(suite_state.title);
            self.troubles.extend(suite_state.troubles);
            self.rows.extend(
                suite_state
                    .entries
                    .into_iter()
                    .flat_map(|entry| ResultRow::of_suite(folder, entry, reading, notes).spread()),
            );
        }
        for path in files {
            let before = self.rows.len();
            self.add_file(&path, reading, notes)?;
            notes.extend((self.rows.len() == before).then(|| format!("{} is no result; left out", path.display())));
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, reading: ReadMode, notes: &mut Vec<String>) -> Result<()> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut results = match RunResult::read(path, reading, notes) {
            Err(error)
                if reading == ReadMode::ForHistory && path.is_file() && path.extension() == Some("json".as_ref()) =>
            {
                let mut row = ResultRow::default();
                row.entry.part.name = stem.into();
                row.fail(error.to_string());
                self.rows.push(row);
                return Ok(());
            }
            outcome => outcome?,
        };
        if results.first().is_some_and(|result| result.sweep().is_some())
            && let Some(row) = row_of_suite(path, reading, notes)?
        {
            self.rows.extend(row.spread());
            return Ok(());
        }
        let runs = StudyPaths::around(path).runs;
        if let Some(ending) = results.first().and_then(ending_of_runs).filter(|_| runs.is_dir()) {
            notes.extend((ending.complete == Some(false)).then(|| format!("{} was cut short", path.display())));
            return self.add_folder(&runs, reading, notes);
        }
        results.retain(|result| result.sweep().is_none());
        let is_alone = results.len() == 1;
        let later_invalid = later_invalid(path);
        notes.extend(later_invalid.iter().map(|later| format!("{} is older than {}", path.display(), later.display())));
        for (number, result) in (1..).zip(results) {
            let lone = ending_of_runs(&result).is_some();
            notes.extend(lone.then(|| format!("{} counts as one run, since its .runs folder is gone", path.display())));
            let name = if is_alone { stem.to_string() } else { format!("{stem} ({number})") };
            let part = result.suite_part().filter(|part| part.name == name).cloned();
            let part = part.unwrap_or_else(|| SuitePart { name, repeat: 1, ..SuitePart::default() });
            let mut row = ResultRow::new(part, stem.to_string());
            row.take(result.into());
            row.later_invalid = later_invalid.clone();
            self.rows.push(row);
        }
        Ok(())
    }

    /// For results that are to stand for the newest code: one that a later run failed to replace counts as failed.
    pub fn into_newest_runs(mut self) -> Self {
        for row in &mut self.rows {
            if let Some(later) = row.later_invalid.take() {
                row.fail(format!("a later run of that name was invalid; see {}, or delete it", later.display()));
            }
        }
        self
    }

    pub fn with_sweeps_spread(self) -> Self {
        Self { rows: self.rows.into_iter().flat_map(ResultRow::spread).collect(), ..self }
    }

    /// Those whose figures may be shown.
    pub fn measured(&self) -> impl Iterator<Item = (&ResultRow, &RunResult)> + Clone {
        self.rows.iter().filter_map(|row| Some((row, row.measured()?)))
    }
}

/// If the file is a result of the suite in its folder.
fn row_of_suite(path: &Path, reading: ReadMode, notes: &mut Vec<String>) -> Result<Option<ResultRow>> {
    let folder = path.parent().unwrap_or(path);
    let entries = SuiteState::read(folder)?.map(|state| state.entries).unwrap_or_default();
    let entry = entries.into_iter().find(|entry| path.file_stem() == Some(entry.stem.as_ref()));
    Ok(entry.map(|entry| ResultRow::of_suite(folder, entry, reading, notes)))
}

/// For the file of a sweep or of repeats, which stands for the runs in its folder.
fn ending_of_runs(result: &RunResult) -> Option<&StudyEnding> {
    result.sweep().map(|sweep| &sweep.ending).or(result.ours()?.repeats.as_ref())
}

pub fn later_invalid(result: &Path) -> Option<PathBuf> {
    let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let newest = invalid_names(result).take_while(|name| name.exists()).last()?;
    (changed(&newest) > changed(result)).then_some(newest)
}

/// What to do about the records of a killed run, if the folder has any.
fn unfinished(folder: &Path) -> Option<String> {
    let files_in = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|file| file.path());
    // A study and a suite each keep theirs in a folder of their own.
    let holds_runs = |path: &PathBuf| path.extension() == Some("runs".as_ref()) || path.ends_with(".running");
    let mut files = files_in(folder).chain(files_in(folder).filter(holds_runs).flat_map(|runs| files_in(&runs)));
    files.find(|path| path.extension() == Some(PARTIAL_ENDING.as_ref())).map(|path| how_to_recover(&path))
}

fn how_to_recover(records: &Path) -> String {
    format!("a run was killed, or is still going: `tokpace merge {}` gives its figures so far", records.display())
}

/// Each without the start that all have in common.
fn short_names(folders: &[&Path]) -> Vec<String> {
    let is_common = |start: &&Path| folders.iter().all(|folder| folder.starts_with(start) && folder != start);
    let common = folders[0].ancestors().find(is_common).unwrap_or("".as_ref());
    let names = folders.iter().map(|folder| folder.strip_prefix(common).unwrap_or(folder).components().as_path());
    names.map(|name| if name.as_os_str().is_empty() { ".".into() } else { name.display().to_string() }).collect()
}

/// So that `qps_4` comes before `qps_16`, and that before `qps_inf`.
fn natural_order(name: &str) -> Vec<Vec<u8>> {
    let pieces = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() && next.is_ascii_digit());
    let padding = |piece: &[u8]| if piece[0].is_ascii_digit() { 20usize.saturating_sub(piece.len()) } else { 0 };
    pieces.map(|piece| [&vec![b'0'; padding(piece)], piece].concat()).collect()
}
