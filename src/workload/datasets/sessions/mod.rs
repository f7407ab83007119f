//! `sessions` and `agents`: a reader for each format turns its rows into scripts, whose prompts are paths in one forest.

mod agents;
mod aiperf;
mod bailian;
mod blocks;
mod cells;
mod chains;
mod format;
mod gathering;
mod mlperf;
mod mooncake;
mod otel;
mod spans;
mod timeline;
mod tracelab;
mod weka;

pub use gathering::SessionNeeds;

use super::context::{Context, Loaded};
use super::hf;
use crate::error::{Error, Result};
use crate::hub::{Listed, list_folder, short_hash};
use crate::settings::DatasetName;
use crate::workload::files::{DataFile, Expect};
use format::Format;
use gathering::Gathering;
use std::path::{Path, PathBuf};

/// A Weka trace is one row, and repeats its whole context's ids in each request.
const LONGEST_ROW: usize = 512 << 20;

pub fn load(context: &Context, needs: &SessionNeeds) -> Result<Loaded> {
    let path = context.settings.dataset_path.as_deref().unwrap_or("".as_ref());
    let mut gathering = Gathering::new(context, needs, path);
    if context.settings.dataset_name == DatasetName::Agents {
        agents::make(&mut gathering)?;
        return gathering.finish();
    }
    let files = locate(context, path)?;
    let mut hashes = Vec::new();
    let mut formats = Vec::new();
    let mut passed_over = Vec::new();
    for (name, place) in &files {
        let mut file = DataFile::open(place, Expect::Columns(&format::COLUMNS))?;
        file.content.name = name.clone();
        file.content.longest_row = LONGEST_ROW;
        match Format::of(&file)? {
            Ok(format) => {
                format.read(&file, &mut gathering)?;
                formats.extend(Some(format.name()).filter(|name| !formats.contains(name)));
                hashes.push(file.sha256().unwrap_or_default());
            }
            Err(unknown) => passed_over.push(unknown),
        }
    }
    match (&formats[..], &passed_over[..]) {
        ([], []) => {
            return Err(Error::input(format!("{} has no JSON, JSON Lines, CSV or Parquet files", path.display())));
        }
        ([], [first, ..]) => return Err(first.refusal()),
        (_, []) => {}
        (_, [first, ..]) => gathering.note(first.note(passed_over.len())),
    }
    gathering.note(format!("the sessions are read as {}", formats.join(" and ")));
    gathering.facts.sha256 = Some(if let [only] = &hashes[..] { only.clone() } else { short_hash(&hashes.concat()) });
    gathering.finish()
}

/// Returns where the files now lie.
pub fn fetch(context: &Context) -> Result<Vec<PathBuf>> {
    let path = context.settings.dataset_path.as_deref().unwrap_or("".as_ref());
    Ok(locate(context, path)?.into_iter().map(|(_, place)| place).collect())
}

/// Each with its name in a message.
fn locate(context: &Context, path: &Path) -> Result<Vec<(String, PathBuf)>> {
    let named = |place: PathBuf| (place.display().to_string(), place);
    if !path.exists() {
        return hf::download_all(context, path);
    } else if !path.is_dir() {
        return Ok(vec![named(path.into())]);
    }
    let unreadable = |error| Error::input(format!("cannot read the dataset {}: {error}", path.display()));
    let is_data = |file: &&Listed| hf::is_data(&file.path);
    Ok(list_folder(path).map_err(unreadable)?.iter().filter(is_data).map(|file| named(path.join(&file.path))).collect())
}
