//! Where the prompts of a sample wait until they are sent.

use crate::error::Error;
use crate::error::Result;
use crate::protocol::Prompt;
use std::fmt::Display;
use std::io::Read;
use std::io::Seek;
use std::io::SeekFrom;
use std::io::Write;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::PoisonError;
use tempfile::SpooledTempFile;

const MOST_IN_MEMORY: usize = 16 << 20;

#[derive(Debug, Clone)]
pub struct Store(Arc<Mutex<SpooledTempFile>>);

impl Store {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(SpooledTempFile::new(MOST_IN_MEMORY))))
    }

    /// `prompt` is a `Prompt` as JSON.
    pub fn add(&self, prompt: &[u8]) -> Result<StoreKey> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = file.seek(SeekFrom::End(0)).map_err(failed)?;
        file.write_all(prompt).map_err(failed)?;
        Ok(StoreKey { store: self.clone(), offset, length: prompt.len() })
    }
}

pub fn failed(error: impl Display) -> Error {
    Error::failed(format!("cannot keep the prompts in a temporary file: {error}; TMPDIR names another folder"))
}

#[derive(Debug, Clone)]
pub struct StoreKey {
    store: Store,
    offset: u64,
    length: usize,
}

impl StoreKey {
    pub fn read(&self) -> Result<Prompt> {
        let mut file = self.store.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut json = vec![0; self.length];
        file.seek(SeekFrom::Start(self.offset)).and_then(|_| file.read_exact(&mut json)).map_err(failed)?;
        serde_json::from_slice(&json).map_err(failed)
    }
}
