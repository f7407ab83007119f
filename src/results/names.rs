//! The names of the files around a result.

use crate::settings::Format;
use std::path::{Path, PathBuf};

/// An invalid result lies in this folder, with this added to its name.
pub const FAILED_FOLDER: &str = "failed";
pub const INVALID_ENDING: &str = "invalid";
/// Where ranks meet, within their result folder.
pub const RANKS_FOLDER: &str = ".ranks";
const REPORT_STEM: &str = "benchmark_results";
const RUNS_ENDING: &str = "runs";

/// A study's files: `NAME.json`, `NAME.html`, and its runs' results in `NAME.runs`.
#[derive(Debug, Clone)]
pub struct StudyPaths {
    pub json: PathBuf,
    pub html: PathBuf,
    pub runs: PathBuf,
}

impl StudyPaths {
    pub fn around(json: &Path) -> Self {
        let beside = |ending: &str| match json.extension() == Some("json".as_ref()) {
            true => json.with_extension(ending),
            false => json.with_added_extension(ending),
        };
        Self { json: json.into(), html: beside("html"), runs: beside(RUNS_ENDING) }
    }
}

pub fn page_path(folder: &Path, format: Format) -> PathBuf {
    folder.join(REPORT_STEM).with_extension(format.extension())
}

/// For invalid runs that were to replace this result, in order.
pub fn invalid_names(result: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let result = result.to_owned();
    let ending = |number| if number == 1 { INVALID_ENDING.into() } else { format!("{INVALID_ENDING}-{number}") };
    (1..).map(move |number| result.with_added_extension(ending(number)))
}
