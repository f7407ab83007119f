//! The datasets that are read from files: one reader each, and what they have in common.

mod custom;
mod facts;
mod hf;
mod images;
mod messages;
mod python_random;
mod questions;
mod rows;
mod sampler;
mod sharegpt;
mod sharing;
mod sonnet;
mod templating;
mod timestamps;
mod trace;
mod trace_columns;
mod trace_rows;

pub use facts::FileFacts;
pub(super) use python_random::PythonRandom;
pub use rows::Rows;
pub(super) use rows::StoreKey;
pub use sharegpt::fetch as fetch_sharegpt;
pub use templating::Templating;
pub use trace::Trace;

use super::{Source, files};
use crate::error::Result;
use crate::hub::Hub;
use crate::settings::{Api, DatasetName, DatasetSettings};
use crate::tokenizer::{Tokenizer, estimate};
use std::path::Path;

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

/// Finds a wrong path before any time is spent on the server or the tokenizer.
pub fn check_path(settings: &DatasetSettings) -> Result<()> {
    let may_download = |path: &&Path| match settings.dataset_name {
        DatasetName::Sharegpt => sharegpt::has_usual_name(path),
        name => name == DatasetName::Hf,
    };
    let missing = settings.dataset_path.as_deref().filter(|path| !path.exists() && !may_download(path));
    missing.map_or(Ok(()), |path| files::open(path).map(drop))
}

pub fn load(context: &Context) -> Result<Loaded> {
    let path = context.settings.dataset_path.as_deref().unwrap_or("".as_ref());
    let mut loaded = match context.settings.dataset_name {
        DatasetName::Sharegpt => sharegpt::load(context),
        DatasetName::Sonnet => sonnet::load(context, path),
        DatasetName::SpecBench => questions::spec_bench(context, path),
        DatasetName::SpeedBench => questions::speed_bench(context, path),
        DatasetName::Hf => hf::load(context, path),
        DatasetName::Burstgpt | DatasetName::TimedTrace => trace::load(context, path),
        _ => custom::load(context, path),
    }?;
    loaded.notes.extend(loaded.facts.skipped_in_words().map(|skipped| format!("skipped {skipped}")));
    Ok(loaded)
}

/// The columns to look for: the one that a flag names, or else the usual ones.
fn or_usual<'a>(named: &'a Option<String>, usual: &[&'a str]) -> Vec<&'a str> {
    named.as_deref().map_or_else(|| usual.to_vec(), |name| vec![name])
}

impl Context<'_> {
    fn count(&self, text: &str, with_special: bool) -> Result<u32> {
        self.tokenizer.map_or_else(|| Ok(estimate(text)), |tokenizer| tokenizer.count(text, with_special))
    }

    fn seed(&self) -> u64 {
        self.settings.seed.unwrap_or_default()
    }

    /// As vLLM's Python client does.
    fn shuffle<T>(&self, rows: &mut [T]) {
        if !self.settings.disable_shuffle {
            PythonRandom::new(self.seed()).shuffle(rows);
        }
    }
}
