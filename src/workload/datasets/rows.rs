//! The rows that were picked. Their prompts wait in a temporary file once they would take much memory.

use super::PythonRandom;
use crate::error::{Error, Result};
use crate::protocol::Prompt;
use crate::workload::plan::Step;
use std::fmt::Display;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};
use tempfile::SpooledTempFile;

const MOST_IN_MEMORY: usize = 16 << 20;

/// Never none. Each is a request, or the turns of a conversation.
pub struct Rows(pub(super) Vec<Vec<Step>>);

#[derive(Debug, Clone)]
pub(super) struct Store(Arc<Mutex<SpooledTempFile>>);

#[derive(Debug, Clone)]
pub struct StoreKey {
    store: Store,
    offset: u64,
    length: usize,
}

impl Rows {
    pub(in crate::workload) fn draw(&self, arrival: u64, repeats: &mut PythonRandom) -> Vec<Step> {
        if let Some(first_use) = usize::try_from(arrival).ok().and_then(|place| self.0.get(place)) {
            return first_use.clone();
        }
        let mut steps = self.0[repeats.below(self.0.len())].clone();
        steps.iter_mut().for_each(|step| step.asked.repeats_prompt = true);
        steps
    }
}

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

impl StoreKey {
    pub fn read(&self) -> Result<Prompt> {
        let (mut file, mut json) = (self.store.0.lock().unwrap_or_else(PoisonError::into_inner), vec![0; self.length]);
        file.seek(SeekFrom::Start(self.offset)).and_then(|_| file.read_exact(&mut json)).map_err(failed)?;
        serde_json::from_slice(&json).map_err(failed)
    }
}

fn failed(error: impl Display) -> Error {
    Error::failed(format!("cannot keep the prompts in a temporary file: {error}; TMPDIR names another folder"))
}
