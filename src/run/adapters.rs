//! The LoRA adapters that tokpace gives to an engine, as against those that a server already has.

use super::fetch::fetch_adapter;
use super::model_files::Missing;
use super::planning::fresh_number;
use super::tokenizers;
use crate::error::{Error, Result, require};
use crate::hub::{Hub, read_small};
use crate::settings::{Engine, RunSpec};
use serde_json::Value;
use std::path::Path;
use std::sync::Arc;

const LAUNCHED_STEM: &str = "lora";

/// Each name, with what the engine is to load under it.
pub type Adapters = Vec<(String, String)>;

/// Finds or downloads them. The settings are left with their names, and with their tokenizer if they have one.
pub fn gather(settings: &mut RunSpec, is_local: bool, hub: &Arc<Hub>, notes: &mut Vec<String>) -> Result<Adapters> {
    let mut named = Vec::new();
    for module in settings.request.lora_modules.iter_mut().filter(|_| settings.launch.engine.is_some()) {
        if let Some((name, path)) = module.clone().split_once('=') {
            named.push((name.to_owned(), locate(path, hub)?));
            *module = name.into();
        }
    }
    if let Some((offline, given)) = settings.offline.as_ref().and_then(|o| Some((o.clone(), o.lora_path.clone()?))) {
        // Another machine has its own files, and its own cache.
        let path = if is_local { locate(&given, hub)? } else { given.clone() };
        if is_local {
            check(&path, settings.launch.engine, offline.max_lora_rank)?;
        }
        // On a server that stays up, the names must be new.
        let stem = if settings.launch.launches() {
            LAUNCHED_STEM.into()
        } else {
            format!("tokpace-{:08x}", fresh_number()? >> 32)
        };
        named.extend(copies(&stem, &path, offline.max_loras));
        settings.request.lora_modules = named.iter().map(|(name, _)| name.clone()).collect();
        if !settings.is_in_process() {
            prefer_its_tokenizer(settings, &given, hub, notes)?;
        }
    }
    for (name, path) in named.iter().filter(|_| settings.launch.engine == Some(Engine::LlamaCpp)) {
        require!(Path::new(path).is_file(), "llama.cpp needs an adapter as a GGUF file, which {path} is not");
        require!(!name.contains(['/', ',']), "llama.cpp cannot call an adapter \"{name}\"");
    }
    Ok(named)
}

/// As a launch would name them, before anything is found or downloaded.
pub fn unfetched(settings: &RunSpec) -> Adapters {
    let modules = settings.request.lora_modules.iter().filter_map(|module| module.split_once('='));
    let mut named: Adapters = modules.map(|(name, path)| (name.into(), path.into())).collect();
    if let Some((path, count)) = settings.offline.as_ref().and_then(|o| Some((o.lora_path.as_ref()?, o.max_loras))) {
        named.extend(copies(LAUNCHED_STEM, path, count));
    }
    named
}

fn copies(stem: &str, path: &str, count: u32) -> Adapters {
    (1..=count).map(|number| (format!("{stem}-{number}"), path.into())).collect()
}

fn locate(given: &str, hub: &Hub) -> Result<String> {
    let path = Path::new(given);
    if path.exists() {
        return std::path::absolute(path).map(|path| path.display().to_string()).map_err(Error::input);
    }
    require!(!given.starts_with(['/', '.', '~']) && !given.ends_with(".gguf"), "the adapter {given} does not exist");
    fetch_adapter(hub, given).map_err(|error| error.about(&format!("the adapter {given} is no folder here")))
}

/// An engine finds these faults only after it has loaded the model.
fn check(path: &str, engine: Option<Engine>, most_rank: u32) -> Result<()> {
    if engine == Some(Engine::LlamaCpp) {
        return Ok(());
    }
    let file = Path::new(path).join("adapter_config.json");
    let content =
        read_small(&file).map_err(|why| Error::input(format!("--lora-path is not an adapter's folder: {why}")))?;
    let config: Value =
        serde_json::from_slice(&content).map_err(|why| Error::input(format!("{}: {why}", file.display())))?;
    let rank = config["r"].as_u64().unwrap_or(0);
    require!(
        engine.is_none() || rank <= most_rank.into(),
        "the adapter's rank is {rank}, over --max-lora-rank {most_rank}; raise that"
    );
    Ok(())
}

fn prefer_its_tokenizer(settings: &mut RunSpec, adapter: &str, hub: &Arc<Hub>, notes: &mut Vec<String>) -> Result<()> {
    let tokens = &mut settings.tokenizer;
    if tokens.tokenizer.is_some() || tokens.skip_tokenizer_init {
        return Ok(());
    }
    match tokenizers::load(adapter, tokens, hub) {
        Ok(_) => tokens.of_adapter = Some(adapter.into()),
        Err(Missing::Broken(why)) if Path::new(adapter).is_dir() => {
            return Err(Error::input(format!("{adapter}: {why}")));
        }
        Err(_) => notes.push("the adapter has no tokenizer, so the base model's counts the tokens".into()),
    }
    Ok(())
}

/// llama.cpp knows an adapter only by its file's name, so each name gets a link in the folder.
pub fn link(named: &mut Adapters, folder: &Path) -> Result<()> {
    let failed = |error| Error::failed(format!("cannot link the adapters into {}: {error}", folder.display()));
    for (name, path) in named {
        let link = folder.join(format!("{name}.gguf"));
        std::os::unix::fs::symlink(&path, &link).map_err(failed)?;
        *path = link.display().to_string();
    }
    Ok(())
}
