//! Makes room for a file whose name the user did not choose.

use crate::error::{Error, Result};
use crate::settings::Format;
use regex::Regex;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

const OPENING_BYTES: u64 = 4 << 10;

/// Pages that can be made again from what is stored, so that a newer one may replace an older.
#[derive(Clone, Copy)]
pub enum Made {
    Report(Format),
    HistoryPage,
    Comparison,
}

impl Made {
    fn has_opening(self, text: &str) -> bool {
        let is_our_html = text.contains("content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<title>");
        match self {
            Self::Report(Format::Csv) => text.starts_with("name,folder,test,matrix,benchmark,"),
            Self::Report(Format::Markdown) => {
                let verdict = text.lines().nth(2).filter(|_| text.starts_with("# ")).unwrap_or_default();
                let ours = r"^\*\*(The one result failed\.|The result is (valid|suspect|unchecked|not run|skipped)|(All|Of) \d+ results)";
                Regex::new(ours).is_ok_and(|ours| ours.is_match(verdict))
            }
            Self::Report(Format::Html) => is_our_html,
            Self::HistoryPage => is_our_html && text.contains("<title>Performance history<"),
            Self::Comparison => is_our_html && text.contains("<title>Comparison<"),
        }
    }
}

/// Moves any other file of that name aside, and says so.
pub fn make_room(path: &Path, made: Made) -> Result<Option<String>> {
    if !path.is_file() {
        return Ok(None);
    }
    let mut opening = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(OPENING_BYTES).read_to_end(&mut opening));
    if made.has_opening(&String::from_utf8_lossy(&opening)) { Ok(None) } else { move_aside(path).map(Some) }
}

pub fn move_aside(path: &Path) -> Result<String> {
    let to = earlier_name(path);
    fs::rename(path, &to).map_err(|error| Error::failed(format!("cannot move {}: {error}", path.display())))?;
    Ok(format!("{} was in the way, and is now {}", path.display(), to.display()))
}

/// The first that is free of `NAME.earlier-1`, `NAME.earlier-2` and so on.
pub fn earlier_name(path: &Path) -> PathBuf {
    let mut names = (1..).map(|number| path.with_added_extension(format!("earlier-{number}")));
    names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default()
}
