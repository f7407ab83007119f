use super::terminal::{print, print_json, print_with, tell};
use crate::error::{Error, Result, require};
use crate::render::{add_to_step_summary, json_of, page, text, write_page};
use crate::results::{Collection, Made, ReadMode, make_room, page_path};
use crate::settings::{Format, ReportSettings};
use clap::ValueEnum;
use std::path::{Path, PathBuf};

/// Failures among the results are the report's content, and do not fail the command.
pub fn run(settings: ReportSettings) -> Result<u8> {
    let usual = match &settings.paths[..] {
        [folder] if folder.is_dir() => folder.clone(),
        _ => ".".into(),
    };
    let outputs = if settings.output.is_empty() && settings.format.is_none() && !settings.json {
        vec![usual]
    } else {
        settings.output
    };
    let files = outputs.iter().map(|output| files(output)).collect::<Result<Vec<_>>>()?.concat();
    let mut notes = Vec::new();
    let mut collection = Collection::read(&settings.paths, ReadMode::WithRecords, &mut notes)?;
    notes.iter().for_each(|note| tell(format_args!("note: {note}")));
    collection.title = settings.title.or(collection.title);
    _ = match settings.format {
        Some(format) => print_with(|out| page(&collection, format, out))?,
        None if settings.json => print_json(&json_of(&collection))?,
        None => print(&text(&collection))?,
    };
    for (format, path) in files {
        let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        made.map_err(|error| Error::failed(format!("cannot make the folder of {}: {error}", path.display())))?;
        if !outputs.contains(&path) {
            make_room(&path, Made::Report(format))?.iter().for_each(|note| tell(format_args!("note: {note}")));
        }
        write_page(&collection, format, &path)?;
        tell(format_args!("Wrote {}", path.display()));
    }
    add_to_step_summary(&collection).map(|()| 0)
}

fn files(output: &Path) -> Result<Vec<(Format, PathBuf)>> {
    let is_folder = output.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/");
    let Some(ending) = output.extension().filter(|_| !is_folder) else {
        require!(!output.is_file(), "--output {} is a file that does not end in .md, .html or .csv", output.display());
        return Ok(Format::ALL.map(|format| (format, page_path(output, format))).into());
    };
    Format::from_str(&ending.to_string_lossy(), true).map(|format| vec![(format, output.into())]).map_err(|_| {
        Error::input(format!("--output {} must end in .md, .html or .csv, or in / for a folder", output.display()))
    })
}
