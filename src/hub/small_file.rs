//! Files that are read whole.

use std::path::Path;
use std::{fmt, fs};

/// The most that is read into memory.
pub const LARGEST_SMALL_FILE: u64 = 256 << 20;

pub fn read_small(path: &Path) -> Result<Vec<u8>, String> {
    let failed = |why: &dyn fmt::Display| format!("cannot read {}: {why}", path.display());
    let file = fs::metadata(path).map_err(|error| failed(&error))?;
    if !file.is_file() || file.len() > LARGEST_SMALL_FILE {
        return Err(failed(&format_args!("it is not a plain file of at most {} MiB", LARGEST_SMALL_FILE >> 20)));
    }
    fs::read(path).map_err(|error| failed(&error))
}
