//! Inputs as files, for the readers that take a path.

use std::path::PathBuf;
use std::sync::LazyLock;
use tempfile::TempDir;

pub static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

pub fn as_file(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}
