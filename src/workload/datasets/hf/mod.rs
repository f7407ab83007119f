//! `hf`: a sample from a dataset on a hub or in a folder, for which only as much is read as the sample needs.

mod known;
mod layout;

use super::PythonRandom;
use super::context::{Context, Loaded};
use super::custom::Detector;
use super::rejection::{RowResult, refuse};
use super::sampler::{Rules, Sample, Sampler};
use crate::error::{Error, Result, require};
use crate::hub::{Kind, Listed, Problem, Readable, Repo, list_folder, read_small, sha256_of};
use crate::settings::DEFAULT_PROMPTS;
use crate::workload::files::{self, DataFile, DataRow, Expect, Flow, ParquetFile};
use known::Known;
pub use layout::is_data;
use serde_json::Value;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

/// Rows are shuffled in windows of at most this many, as Hugging Face's own streaming does.
const WINDOW_ROWS: usize = 1000;
const WINDOW_BYTES: usize = 8 << 20;
/// Where the hub keeps its own Parquet copy of a dataset.
const CONVERTED: &str = "refs/convert/parquet";
const CARD: &str = "README.md";

enum Home {
    Folder(PathBuf),
    Hub(Repo),
}

/// Turns rows into requests, by known columns or by detected ones.
enum Reader<'a> {
    Known(&'static Known),
    Detected(Detector<'a>),
}

struct Stream<'a> {
    sampler: Sampler<'a>,
    reader: Reader<'a>,
    random: Option<PythonRandom>,
}

/// Rows that wait to be shuffled, each with its place.
struct Window<P> {
    rows: Vec<(P, DataRow)>,
    bytes: usize,
}

pub fn load(context: &Context, path: &Path) -> Result<Loaded> {
    let flags = &context.settings.files;
    let given = path.to_string_lossy();
    let columns = [&flags.hf_text_column, &flags.hf_output_column, &flags.hf_image_column, &flags.audio_column];
    let names_columns = columns.iter().any(|column| column.is_some());
    let known = known::find(flags.hf_name.as_deref().unwrap_or(&given));
    let (home, files) = locate(context, path, known)?;
    let (rules, reader) = match known.filter(|_| !names_columns) {
        Some(known) => (known.rules(flags), Reader::Known(known)),
        None => (Rules { templated: true, limits: None }, Reader::Detected(Detector::new(context))),
    };
    let random = (!context.settings.disable_shuffle).then(|| PythonRandom::new(context.seed()));
    let mut stream = Stream { sampler: Sampler::new(context, path, rules), reader, random };
    if context.wanted.is_none() && !context.all_rows {
        stream.sampler.wanted = Some(DEFAULT_PROMPTS);
        stream
            .sampler
            .notes
            .insert(format!("at most {DEFAULT_PROMPTS} rows are taken, and then repeated; --num-prompts takes more"));
    }
    if known.is_some_and(|known| known.has_category_files) {
        stream.take_mixed(&home, &files)?;
    } else {
        stream.take_in_turn(&home, files)?;
    }
    let Stream { mut sampler, reader, .. } = stream;
    sampler.facts.sha256 = if let [only] = &sampler.facts.files[..] { only.sha256() } else { None };
    match reader {
        Reader::Known(known) => {
            sampler.finish(&format!("{} has the columns {}", known.ids[0], known.columns.join(", ")))
        }
        Reader::Detected(detector) => detector.finish(sampler),
    }
}

/// All the data files of a dataset on a hub, downloaded whole, each with its name in a message.
pub fn download_all(context: &Context, id: &Path) -> Result<Vec<(String, PathBuf)>> {
    let (Home::Hub(repo), files) = locate(context, id, None)? else { return Ok(Vec::new()) };
    files.iter().map(|file| Ok((format!("{}/{}", repo.id, file.path), context.hub.file(&repo, &file.path)?))).collect()
}

/// The files of the subset and split that are asked for.
fn locate(context: &Context, path: &Path, known: Option<&Known>) -> Result<(Home, Vec<Listed>)> {
    let name = path.to_string_lossy();
    if path.exists() && !path.is_dir() {
        return Ok((Home::Folder(PathBuf::new()), vec![Listed { path: name.into(), size: None, hash: None }]));
    }
    let (mut home, mut listing) = if path.is_dir() {
        let listing =
            list_folder(path).map_err(|error| Error::input(format!("cannot read the dataset {name}: {error}")))?;
        (Home::Folder(path.into()), listing)
    } else {
        let repo = Repo::new(Kind::Dataset, &name).filter(|_| !layout::is_data(&name));
        let repo = repo.ok_or_else(|| {
            Error::input(format!("the dataset {name} is neither a file or folder here, nor an id on a hub"))
        })?;
        (Home::Hub(repo.clone()), context.hub.list(&repo)?)
    };
    let flags = &context.settings.files;
    if known.is_some_and(|known| known.has_category_files) {
        return Ok((home, known::category_files(&listing, &flags.bfcl_categories, &name)?));
    }
    if let (Home::Hub(repo), false) = (&mut home, listing.iter().any(|file| layout::is_data(&file.path))) {
        repo.revision = Some(CONVERTED);
        listing = match context.hub.list(repo) {
            Err(error) if matches!(error.problem, Problem::NoFile | Problem::NoAccess) => Vec::new(),
            listed => listed?,
        };
    }
    require!(
        listing.iter().any(|file| layout::is_data(&file.path)),
        "{name} has no Parquet, JSON Lines, JSON or CSV files"
    );
    let card = listing.iter().any(|file| file.path == CARD).then(|| home.read_card(context)).transpose()?;
    let usual = known.map_or((None, None), |known| (known.subset, known.split));
    let asked = (flags.hf_subset.as_deref(), flags.hf_split.as_deref());
    let files =
        layout::choose(listing, card.as_deref(), asked, usual).map_err(|why| Error::input(format!("{name} {why}")))?;
    Ok((home, files))
}

impl Home {
    fn read_card(&self, context: &Context) -> Result<String> {
        let bytes = match self {
            Self::Folder(folder) => read_small(&folder.join(CARD)).map_err(Error::input)?,
            Self::Hub(repo) => context.hub.read(repo, CARD)?,
        };
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// Also its name in a message. It is noted in the facts, with its hash.
    fn open(&self, sampler: &mut Sampler, file: &Listed) -> Result<(String, Readable)> {
        let hub = sampler.context.hub;
        let wants_whole = sampler.context.settings.files.no_stream;
        let (name, data) = match self {
            Self::Folder(folder) => {
                (folder.join(&file.path).display().to_string(), files::open(&folder.join(&file.path))?)
            }
            Self::Hub(repo) if wants_whole => {
                let path = hub.file(repo, &file.path)?;
                sampler.facts.downloads.push(path.clone());
                (format!("{}/{}", repo.id, file.path), files::open(&path)?)
            }
            Self::Hub(repo) => (format!("{}/{}", repo.id, file.path), hub.open(repo, file)?),
        };
        let hash = if data.is_remote() { file.hash.clone() } else { sha256_of(data.from(0)).ok() };
        sampler.facts.files.push(Listed { path: file.path.clone(), size: Some(data.size()), hash });
        Ok((name, data))
    }
}

impl Stream<'_> {
    /// Files and row groups are taken in a seeded order, each only if the earlier ones were not enough.
    fn take_in_turn(&mut self, home: &Home, mut files: Vec<Listed>) -> Result<()> {
        let (columns, prompt_columns) = match &self.reader {
            Reader::Known(known) => (known.columns.to_vec(), known.columns.to_vec()),
            Reader::Detected(detector) => (detector.columns(), detector.prompt_columns()),
        };
        self.shuffle(&mut files);
        for file in files {
            let (name, data) = home.open(&mut self.sampler, &file)?;
            if files::is_parquet(&name, &data) {
                self.take_parquet(&name, &ParquetFile::new(&name, data)?, &columns)?;
            } else {
                let file = DataFile::unhashed(name, data, Expect::Columns(&prompt_columns))?;
                let mut window = Window::new();
                let place = |span| file.content.place(span);
                file.scan(|span, row| self.add(&mut window, (span, row), &file.content.name, place))?;
                _ = self.drain(&mut window, &file.content.name, place)?;
            }
            if self.sampler.is_full() {
                break;
            }
        }
        Ok(())
    }

    fn take_parquet(&mut self, name: &str, file: &ParquetFile, columns: &[&str]) -> Result<()> {
        let (mut groups, place): (Vec<usize>, _) = ((0..file.groups()).collect(), |number| format!("row {number}"));
        self.shuffle(&mut groups);
        for group in groups {
            let mut window = Window::new();
            _ =
                file.scan_group(group, Some(columns), |number, row| self.add(&mut window, (number, row), name, place))?;
            if self.drain(&mut window, name, place)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Small files of different kinds, whose rows take turns and are then shuffled together, as in vLLM.
    fn take_mixed(&mut self, home: &Home, files: &[Listed]) -> Result<()> {
        let mut opened = Vec::new();
        let mut rows = Vec::new();
        for (number, file) in files.iter().enumerate() {
            let (name, data) = home.open(&mut self.sampler, file)?;
            let file = DataFile::unhashed(name, data, Expect::Json)?;
            let before = rows.len();
            file.scan(|span, row| {
                rows.push((rows.len() - before, ((number, span), row)));
                files::GO_ON
            })?;
            opened.push(file);
        }
        rows.sort_by_key(|(turn, _)| *turn);
        self.sampler.facts.rows = rows.len() as u64;
        let mut window = Window { rows: rows.into_iter().map(|(_, row)| row).collect(), bytes: 0 };
        let name = self.sampler.facts.name.clone();
        self.drain(&mut window, &name, |(file, span)| {
            format!("{}, {}", files[file].path, opened[file].content.place(span))
        })
        .map(drop)
    }

    fn shuffle<T>(&mut self, items: &mut [T]) {
        self.random.iter_mut().for_each(|random| random.shuffle(items));
    }

    fn add<P>(
        &mut self,
        window: &mut Window<P>,
        (at, row): (P, DataRow),
        name: &str,
        place: impl Fn(P) -> String,
    ) -> Flow {
        self.sampler.facts.rows += 1;
        window.bytes += row.members.values().map(size_in_bytes).sum::<usize>();
        window.rows.push((at, row));
        let is_full = self.random.is_none() || window.rows.len() >= WINDOW_ROWS || window.bytes >= WINDOW_BYTES;
        if is_full { self.drain(window, name, place) } else { files::GO_ON }
    }

    fn drain<P>(&mut self, window: &mut Window<P>, name: &str, place: impl Fn(P) -> String) -> Flow {
        let mut rows = std::mem::replace(window, Window::new()).rows;
        self.shuffle(&mut rows);
        for (at, row) in rows {
            if self.sampler.is_full() {
                break;
            }
            let outcome = self.read(&row).and_then(|sample| self.sampler.offer(vec![sample]));
            self.sampler.settle(outcome, name, || place(at))?;
        }
        Ok(if self.sampler.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn read(&mut self, row: &DataRow) -> RowResult<Sample> {
        match &mut self.reader {
            Reader::Detected(detector) => detector.read(row),
            Reader::Known(known) if files::member(&row.members, &known.columns[..1]).is_none() => {
                let column = known.columns[0];
                let found = row.column_names();
                Err(refuse(format!(
                    "there is no column \"{column}\", only {found}; name the prompt's with --hf-text-column"
                )))
            }
            Reader::Known(known) => (known.read)(row, &self.sampler.context.settings.files),
        }
    }
}

impl<P> Window<P> {
    fn new() -> Self {
        Self { rows: Vec::new(), bytes: 0 }
    }
}

fn size_in_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_in_bytes).sum(),
        Value::Object(members) => members.values().map(size_in_bytes).sum(),
        _ => 8,
    }
}
