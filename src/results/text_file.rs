//! Files that a user may have edited.

use crate::error::{Error, Result};
use std::io::Read;
use std::path::Path;

/// A name from a file may only lead to a file beside it.
pub fn is_plain_name(name: &str) -> bool {
    Path::new(name).file_name().is_some_and(|last| last == name)
}

/// In any encoding that has a byte order mark, or else UTF-8.
pub fn read_text(path: &Path, most_bytes: u64) -> Result<String> {
    let failed = |why: &dyn std::fmt::Display| Error::input(format!("cannot read {}: {why}", path.display()));
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(most_bytes + 1).read_to_end(&mut bytes));
    if read.map_err(|error| failed(&error))? as u64 > most_bytes {
        return Err(failed(&format_args!("it is over {} MiB", most_bytes >> 20)));
    }
    let (text, encoding, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(at) = text.find(['\u{fffd}', '\0']).filter(|_| is_garbled || text.contains('\0')) {
        let line = text[..at].matches('\n').count() + 1;
        return Err(failed(&format_args!("line {line} is not text in {}; save it as UTF-8", encoding.name())));
    }
    Ok(text.into_owned())
}
