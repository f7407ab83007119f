//! What every reader of a dataset is given, and what it gives back.

use super::facts::FileFacts;
use super::python_random::PythonRandom;
use super::templating::Templating;
use crate::error::Result;
use crate::hub::Hub;
use crate::settings::{Api, DatasetSettings};
use crate::tokenizer::{Tokenizer, estimate};
use crate::workload::source::Source;

/// What a reader needs to know.
pub struct Context<'a> {
    pub settings: &'a DatasetSettings,
    pub api: Api,
    /// How many requests or conversations the run has, where that is known.
    pub wanted: Option<u64>,
    /// Each usable row is to be sent once.
    pub all_rows: bool,
    pub self_timed: bool,
    pub tokenizer: Option<&'a dyn Tokenizer>,
    /// Called only if a prompt needs it, since it may download.
    pub templating: &'a dyn Fn() -> Result<Templating>,
    pub hub: &'a Hub,
}

pub struct Loaded {
    pub source: Source,
    /// How many arrivals it can fill, where it must not be repeated.
    pub most_arrivals: Option<u64>,
    pub facts: FileFacts,
    pub notes: Vec<String>,
}

/// The columns to look for: the one that a flag names, or else the usual ones.
pub fn or_usual<'a>(named: &'a Option<String>, usual: &[&'a str]) -> Vec<&'a str> {
    named.as_deref().map_or_else(|| usual.to_vec(), |name| vec![name])
}

impl Context<'_> {
    pub(super) fn count(&self, text: &str, with_special: bool) -> Result<u32> {
        // A server may refuse to count nothing.
        if text.is_empty() && !with_special {
            return Ok(0);
        }
        self.tokenizer.map_or_else(|| Ok(estimate(text)), |tokenizer| tokenizer.count(text, with_special))
    }

    pub(super) fn seed(&self) -> u64 {
        self.settings.seed()
    }

    /// As vLLM's Python client does.
    pub(super) fn shuffle<T>(&self, rows: &mut [T]) {
        if !self.settings.disable_shuffle {
            PythonRandom::new(self.seed()).shuffle(rows);
        }
    }
}
