//! Files that appear whole or not at all.

use crate::error::{Error, Result};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use tempfile::NamedTempFile;

pub fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::failed(format!("cannot write {}: {error}", path.display()))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    stream_atomically(path, |out| out.write_all(content))
}

/// The same, for what is too long to be held whole.
pub fn stream_atomically(path: &Path, write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>) -> Result<()> {
    // Renaming a file over a pipe or a device, such as /dev/null, would do away with that.
    let is_special = fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
    let written = if is_special {
        File::create(path).map(BufWriter::new).and_then(|mut out| write(&mut out).and_then(|()| out.flush()))
    } else {
        replace(path, false, |file| write(file))
    };
    written.map_err(|error| cannot_write(path, error))
}

/// Ends the line, as SGLang's client expects of a file that it adds to.
pub fn append_line(path: &Path, value: &impl serde::Serialize) -> io::Result<()> {
    replace(path, true, |file| {
        serde_json::to_writer(&mut *file, value)?;
        file.write_all(b"\n")
    })
}

pub fn write_json(path: &Path, value: &impl serde::Serialize, append: bool) -> io::Result<()> {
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
