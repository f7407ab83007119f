//! Fills the cache, so that a later run needs no network.

use super::event::Observer;
use super::model_files::Missing;
use super::tokenizers::{self, Chosen};
use crate::error::{Error, Result};
use crate::hub::{Hub, Kind, Repo};
use crate::settings::{Api, DatasetName, FetchSettings};
use crate::workload::{self, Context, Templating};
use std::sync::Arc;

const ADAPTER_CONFIG: &str = "adapter_config.json";
/// Best first.
const ADAPTER_WEIGHTS: [&str; 2] = ["adapter_model.safetensors", "adapter_model.bin"];

/// Returns a line for each thing that is now in the cache.
pub fn fetch(settings: &FetchSettings, observer: &mut dyn Observer) -> Result<Vec<String>> {
    let hub = |kind| Arc::new(Hub::new(kind, &settings.hub, settings.ca_cert.as_deref(), observer.watcher()));
    let models = hub(Kind::Model);
    let datasets = hub(Kind::Dataset);
    let mut lines = Vec::new();
    let mut chosen = Chosen::default();
    if let Some(name) = settings.tokenizer_name() {
        chosen = tokenizers::load(name, &settings.tokenizer, &models).map_err(|missing| match missing {
            Missing::Here(why) => Error::failed(format!("found no tokenizer for {name}: {why}")),
            Missing::Broken(why) => Error::input(format!("{name}: {why}")),
        })?;
        let has_template = chosen.fetch_template().map_err(Error::failed)?;
        lines.push(format!("tokenizer{} of {name}", if has_template { " and chat template" } else { "" }));
    }
    for id in &settings.adapter {
        lines.push(fetch_adapter(&models, id)?);
    }
    let context = Context {
        settings: &settings.dataset,
        api: Api::Chat,
        wanted: Some(settings.num_prompts),
        all_rows: false,
        self_timed: false,
        tokenizer: chosen.tokenizer.as_deref(),
        templating: &|| Ok(Templating::Skip),
        hub: &datasets,
    };
    match settings.dataset.dataset_name {
        name if name.reads_sharegpt() => lines.push(workload::fetch_sharegpt(&datasets)?.display().to_string()),
        DatasetName::Sessions => {
            lines.extend(workload::fetch_sessions(&context)?.iter().map(|path| path.display().to_string()));
        }
        DatasetName::Hf => {
            let loaded = workload::load(&context)?;
            loaded.notes.iter().for_each(|note| observer.note(note));
            lines.push(format!("{} rows of {}", loaded.facts.rows_used, loaded.facts.name));
        }
        _ => {}
    }
    Ok(lines)
}

/// Returns its folder, which is what an engine takes.
pub(super) fn fetch_adapter(hub: &Hub, id: &str) -> Result<String> {
    let repo =
        Repo::new(Kind::Model, id).ok_or_else(|| Error::input(format!("the adapter {id} is not an id on a hub")))?;
    let mut weights = ADAPTER_WEIGHTS;
    weights.sort_by_key(|name| !hub.is_cached(&repo, name));
    let config = hub.file(&repo, ADAPTER_CONFIG)?;
    let weights = hub.file(&repo, weights[0]).or_else(|error| hub.file(&repo, weights[1]).map_err(|_| error))?;
    let folder = config.parent().filter(|folder| weights.parent() == Some(folder)).ok_or_else(|| {
        let config = config.display();
        let weights = weights.display();
        Error::failed(format!("{config} and {weights} are from different downloads; gather them with --download-path"))
    })?;
    Ok(folder.display().to_string())
}
