//! Finds suite files and reads their tests: tokpace's TOML, and the JSON of vLLM's and vllm-ascend's scripts.

mod document;
mod own_format;
mod schema;
mod scripts;
mod test;
mod values;

pub use document::Place;
pub use schema::schema;
pub use test::Test;

use super::errors::Errors;
use crate::error::{Error, Result, require};
use crate::net::variable;
use crate::results::read_text;
use crate::settings::{Dialect, SuiteSettings};
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 16 << 20;

pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    fn is_json(&self) -> bool {
        match ending(&self.path).as_str() {
            "json" => true,
            "toml" => false,
            _ => serde_json::from_str::<serde::de::IgnoredAny>(&self.text).is_ok(),
        }
    }
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn find_sources(paths: &[PathBuf], notes: &mut Vec<String>) -> Result<Vec<Source>> {
    let mut files = Vec::new();
    for path in paths {
        files.extend(if path.is_dir() { in_folder(path, notes)? } else { vec![path.clone()] });
    }
    files.into_iter().map(|path| Ok(Source { text: read_text(&path, LARGEST_FILE)?, path })).collect()
}

fn in_folder(folder: &Path, notes: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    let listing = folder.read_dir().map_err(|why| Error::input(format!("cannot read {}: {why}", folder.display())))?;
    // Editors keep their own files under such names.
    let shown = listing.flatten().filter(|file| !file.file_name().to_string_lossy().starts_with(['.', '#', '~']));
    let mut files: Vec<PathBuf> = shown.map(|file| file.path()).filter(|path| !path.is_dir()).collect();
    files.retain(|path| ["json", "toml"].contains(&ending(path).as_str()));
    files.sort();
    if files.is_empty() && folder.join("tests").is_dir() {
        return in_folder(&folder.join("tests"), notes);
    }
    require!(!files.is_empty(), "{} has no .toml or .json file", folder.display());
    let mut usual = scripts_files(folder)?;
    let has_toml = files.iter().any(|path| ending(path) == "toml");
    if usual.is_empty() && !has_toml {
        return Ok(files);
    }
    let (toml, mut others): (Vec<_>, Vec<_>) = files.into_iter().partition(|path| ending(path) == "toml");
    others.retain(|path| !usual.contains(path));
    if let [first, ..] = &others[..] {
        notes.push(format!(
            "{} JSON files are left out, such as {}; name one to run it",
            others.len(),
            first.display()
        ));
    }
    usual.extend(toml);
    Ok(usual)
}

/// Those that the scripts would take from the folder, in their order.
fn scripts_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let cpu = if cfg!(target_arch = "aarch64") { "-arm64-cpu" } else { "-cpu" };
    let mut files = Vec::new();
    for kind in ["serving", "latency", "startup", "throughput"] {
        let setting = format!("{}_JSON", kind.to_uppercase());
        if let Some(file) = variable(&setting).map(|name| folder.join(name)) {
            require!(file.is_file(), "{setting} names {}, which is not there", file.display());
            files.push(file);
            continue;
        }
        let suffixes = variable("ON_CPU").filter(|is_on| is_on == "1").map(|_| cpu).into_iter().chain([""]);
        files.extend(suffixes.map(|suffix| folder.join(format!("{kind}-tests{suffix}.json"))).find(|f| f.is_file()));
    }
    Ok(files)
}

/// With the first title among them.
pub fn read_tests(
    sources: Vec<Source>,
    settings: &SuiteSettings,
    notes: &mut Vec<String>,
) -> Result<(Option<String>, Vec<Test>)> {
    let mut errors = Errors::default();
    let mut documents = Vec::new();
    for source in &sources {
        let parsed = document::parse(&source.path.display().to_string(), &source.text, source.is_json());
        documents.extend(errors.keep(parsed).map(|document| (source, document)));
    }
    for key in &settings.without {
        let found = documents.iter_mut().fold(false, |any, (_, document)| document.remove(key) | any);
        notes.extend((!found).then(|| format!("--without {key}: no test has that key")));
    }
    let of_scripts = documents.iter().filter(|(source, _)| source.is_json());
    let is_vllms = of_scripts.into_iter().any(|(source, document)| scripts::is_vllms(&source.path, document));
    let dialect = settings.dialect.unwrap_or(if is_vllms { Dialect::Vllm } else { Dialect::VllmAscend });
    let mut title = None;
    let mut tests = Vec::new();
    for (source, document) in &documents {
        if source.is_json() {
            tests.extend(scripts::tests(document, dialect, settings, notes, &mut errors));
        } else {
            let (own_title, own_tests) = own_format::read(document, &source.path, &mut errors);
            title = title.or(own_title);
            tests.extend(own_tests);
        }
    }
    errors.finish()?;
    let names: Vec<String> = sources.iter().map(|source| source.path.display().to_string()).collect();
    require!(!tests.is_empty(), "there is no test to run in {}", names.join(", "));
    Ok((title, tests))
}
