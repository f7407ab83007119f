//! One repository's folder in the cache that Hugging Face's own tools use.

use super::download::Download;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

pub struct RepoCache(PathBuf);

impl RepoCache {
    pub fn of_model(root: &Path, id: &str) -> Self {
        Self(root.join(format!("models--{}", id.replace('/', "--"))))
    }

    pub fn read(&self, file: &str) -> Option<Vec<u8>> {
        fs::read(self.snapshot(&self.main_commit()?).join(file)).ok()
    }

    pub fn store(&self, file: &str, download: &Download) -> io::Result<()> {
        let (Some(commit), Some(etag)) = (&download.commit, &download.etag) else { return Ok(()) };
        write_whole(&self.0.join("blobs"), etag, &download.content)?;
        fs::create_dir_all(self.snapshot(commit))?;
        let link = self.snapshot(commit).join(file);
        if symlink(Path::new("../../blobs").join(etag), &link).is_err() && !link.exists() {
            write_whole(&self.snapshot(commit), file, &download.content)?;
        }
        // Moving the ref would hide an engine's downloaded weights from it in offline mode.
        if self.main_commit().is_none() {
            write_whole(&self.0.join("refs"), "main", commit.as_bytes())?;
        }
        Ok(())
    }

    fn main_commit(&self) -> Option<String> {
        Some(fs::read_to_string(self.0.join("refs/main")).ok()?.trim().to_owned())
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.0.join("snapshots").join(commit)
    }
}

fn write_whole(folder: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    let mut file = builder.suffix(".incomplete").permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(content)?;
    file.persist(folder.join(name))?;
    Ok(())
}
