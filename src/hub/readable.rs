//! A file that can be read anywhere, by several threads, whether all of it is here or not.

use super::error::HubError;
use super::ranges::Remote;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub struct Readable {
    pub(super) file: Arc<File>,
    pub(super) size: u64,
    /// Fills in the parts of `file` that are missing.
    remote: Option<Arc<Remote>>,
}

pub struct Cursor {
    source: Readable,
    offset: u64,
}

impl Readable {
    /// The file fills as it is read.
    pub(super) fn by_range(size: u64, (file, remote): (File, Remote)) -> Self {
        Self { file: Arc::new(file), size, remote: Some(Arc::new(remote)) }
    }

    pub const LARGEST_COPY: u64 = 16 << 30;

    /// A pipe is copied, since it can be read only once.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(File::open(path)?)
    }

    pub fn of(file: File) -> io::Result<Self> {
        let found = file.metadata()?;
        if found.is_file() {
            Ok(Self { file: Arc::new(file), size: found.len(), remote: None })
        } else if found.file_type().is_char_device() && !file.is_terminal() {
            Err(io::Error::other("it is a device, not a file or a pipe"))
        } else {
            Self::copy_of(file)
        }
    }

    /// Kept in a temporary file.
    pub fn copy_of(mut content: impl Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        match io::copy(&mut content.by_ref().take(Self::LARGEST_COPY), &mut file)? {
            Self::LARGEST_COPY => Err(Self::too_large()),
            size => Ok(Self { file: Arc::new(file), size, remote: None }),
        }
    }

    pub fn too_large() -> io::Error {
        io::Error::other(format!("it is over {} GiB", Self::LARGEST_COPY >> 30))
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// Why a read failed, if that was the download's doing.
    pub fn download_failure(&self) -> Option<HubError> {
        self.remote.as_ref()?.failure()
    }

    pub fn from(&self, offset: u64) -> Cursor {
        Cursor { source: self.clone(), offset }
    }

    /// Fewer where the file ends first.
    pub fn bytes(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size.saturating_sub(offset).min(length as u64) as usize];
        self.from(offset).read_exact(&mut bytes).map(|()| bytes)
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Readable { file, size, remote } = &self.source;
        let wanted = size.saturating_sub(self.offset).min(buffer.len() as u64);
        if wanted == 0 {
            return Ok(0);
        } else if let Some(remote) = remote {
            remote.fill(file, self.offset..self.offset + wanted)?;
        }
        let count = file.read_at(&mut buffer[..wanted as usize], self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
