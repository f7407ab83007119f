//! The datasets that are read from files: one reader each, and what they have in common.

mod audio_files;
mod block_size;
mod context;
mod custom;
mod cutting;
mod facts;
mod hf;
mod media;
mod messages;
mod python_random;
mod questions;
mod rejection;
mod replay;
mod rows;
mod sampler;
mod sessions;
mod sharegpt;
mod sharing;
mod sonnet;
mod store;
mod templating;
mod timestamps;
mod trace;
mod trace_columns;
mod trace_rows;

pub use context::{Context, Loaded};
pub use facts::FileFacts;
pub use replay::Trace;
pub use rows::Rows;
pub use sessions::{SessionNeeds, fetch as fetch_sessions, load as load_sessions};
pub use sharegpt::fetch as fetch_sharegpt;
pub use store::StoreKey;
pub use templating::Templating;

use super::files;
use crate::error::Result;
use crate::settings::{DatasetName, DatasetSettings};
use std::path::Path;

pub(super) use python_random::PythonRandom;

/// Finds a wrong path before any time is spent on the server or the tokenizer.
pub fn check_path(settings: &DatasetSettings) -> Result<()> {
    let may_download = |path: &&Path| match settings.dataset_name {
        name if name.reads_sharegpt() => sharegpt::has_usual_name(path),
        name => matches!(name, DatasetName::Hf | DatasetName::Sessions),
    };
    let missing = settings.dataset_path.as_deref().filter(|path| !path.exists() && !may_download(path));
    missing.map_or(Ok(()), |path| files::open(path).map(drop))
}

pub fn load(context: &Context) -> Result<Loaded> {
    let path = context.settings.dataset_path.as_deref().unwrap_or("".as_ref());
    let mut loaded = match context.settings.dataset_name {
        DatasetName::Sharegpt => sharegpt::load(context),
        DatasetName::RandomSharegpt => sharegpt::load_to_random_lengths(context),
        DatasetName::CustomAudio if path.is_dir() || audio_files::is_audio(path) => audio_files::load(context, path),
        DatasetName::Sonnet => sonnet::load(context, path),
        DatasetName::SpecBench => questions::spec_bench(context, path),
        DatasetName::SpeedBench => questions::speed_bench(context, path),
        DatasetName::Hf => hf::load(context, path),
        DatasetName::Burstgpt | DatasetName::TimedTrace => trace::load(context, path),
        _ => custom::load(context, path),
    }?;
    loaded.notes.extend(loaded.facts.skipped_in_words("row").map(|skipped| format!("skipped {skipped}")));
    Ok(loaded)
}
