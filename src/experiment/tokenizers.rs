//! Which tokenizer to count with: a file, the hub's, the server's own, or none.

use crate::error::{Error, Result, require};
use crate::hub::{Hub, is_repo_id};
use crate::report::{TokenizerSetup, TokenizerSource};
use crate::server::ServerTokenizer;
use crate::settings::Settings;
use crate::tokenizer::{LocalTokenizer, Tokenizer, Words, special_tokens};
use std::fs;
use std::path::Path;
use std::sync::Arc;

const FILE_NAME: &str = "tokenizer.json";
const LARGEST_FILE: u64 = 256 << 20;
const SERVER: &str = "server";

#[derive(Default)]
pub struct Chosen {
    pub tokenizer: Option<Arc<dyn Tokenizer>>,
    pub setup: TokenizerSetup,
}

/// Why a source gave no tokenizer.
enum Missing {
    /// The next source may have one.
    Here(String),
    /// The user named a file, and it is wrong.
    Broken(String),
}

/// `models` are the names that may lead to the model's tokenizer, best first.
pub fn choose(
    settings: &Settings,
    models: &[&str],
    server: Option<&Arc<ServerTokenizer>>,
    notes: &mut Vec<String>,
) -> Result<Chosen> {
    let asked = settings.tokenizer.tokenizer.as_deref();
    if settings.tokenizer.skip_tokenizer_init {
        return Ok(Chosen::default());
    } else if asked == Some(SERVER) {
        require!(server.is_some(), "--tokenizer server: the server has no /tokenize route that gives tokens");
        return Ok(Chosen::of_server(server));
    }
    let mut why_not = Vec::new();
    for name in asked.as_ref().map_or(models, std::slice::from_ref) {
        match load(name, settings) {
            Ok(chosen) => return Ok(chosen),
            Err(Missing::Broken(why)) if asked.is_some() => {
                return Err(Error::input(format!("--tokenizer {name}: {why}")));
            }
            Err(Missing::Here(why) | Missing::Broken(why)) => why_not.push(format!("\"{name}\" ({why})")),
        }
    }
    if !why_not.is_empty() {
        let instead = if server.is_some() { "using the server's" } else { "going without; --tokenizer names one" };
        notes.push(format!("found no tokenizer for {}; {instead}", why_not.join(" or ")));
    }
    Ok(Chosen::of_server(server))
}

fn load(name: &str, settings: &Settings) -> Result<Chosen, Missing> {
    let path = Path::new(name);
    let (source, json) = if path.is_dir() && !path.join(FILE_NAME).exists() {
        return Err(Missing::Here(format!("the folder has no {FILE_NAME}")));
    } else if name.ends_with(".gguf") {
        return Err(Missing::Here("only the server can read a GGUF file's".into()));
    } else if path.exists() {
        (TokenizerSource::File, read(&if path.is_dir() { path.join(FILE_NAME) } else { path.into() })?)
    } else if is_repo_id(name) && !name.ends_with(".json") {
        let hub = Hub::from_environment(settings.target.ca_cert.as_deref());
        (TokenizerSource::Hub, hub.model_file(name, FILE_NAME).map_err(Missing::Here)?)
    } else {
        return Err(Missing::Broken("it is neither a file or folder here, nor a Hugging Face id".into()));
    };
    let unusable = if source == TokenizerSource::File { Missing::Broken } else { Missing::Here };
    let tokenizer =
        LocalTokenizer::from_json(&json).map_err(|why| unusable(format!("it is not a usable {FILE_NAME}: {why}")))?;
    Ok(Chosen { tokenizer: Some(Arc::new(tokenizer)), setup: TokenizerSetup { source, name: Some(name.into()) } })
}

fn read(path: &Path) -> Result<Vec<u8>, Missing> {
    if !fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE) {
        return Err(Missing::Broken(format!("it is not a plain file of at most {} MiB", LARGEST_FILE >> 20)));
    }
    fs::read(path).map_err(|error| Missing::Broken(error.to_string()))
}

impl Chosen {
    fn of_server(server: Option<&Arc<ServerTokenizer>>) -> Self {
        let setup = TokenizerSetup { source: TokenizerSource::Server, name: None };
        server.map_or_else(Self::default, |server| Self { tokenizer: Some(server.clone()), setup })
    }

    /// The tokenizer that may be used while the load runs.
    pub fn local(&self) -> Option<&dyn Tokenizer> {
        self.tokenizer.as_deref().filter(|_| self.setup.source != TokenizerSource::Server)
    }

    /// Words for random text. Lengths are to be exact as the server counts, so its tokenizer wins a disagreement.
    pub fn words(&mut self, server: Option<&Arc<ServerTokenizer>>, notes: &mut Vec<String>) -> Result<Words> {
        let Some(tokenizer) = &self.tokenizer else { return Ok(Words::unchecked()) };
        let checked = Words::checked_by(tokenizer);
        if self.setup.source == TokenizerSource::Server {
            return Ok(checked.ok().filter(|words| !words.need_recounting()).unwrap_or_else(|| {
                notes.push(
                    "exact prompts cannot be built with the server's tokenizer; --tokenizer names another".into(),
                );
                *self = Self::default();
                Words::unchecked()
            }));
        }
        let mut words = checked?;
        let Some(server) = server else { return Ok(words) };
        if words.hold_for(server.as_ref()) == Ok(false) {
            let name = self.setup.name.as_deref().unwrap_or_default();
            notes.push(format!("the server counts tokens differently from \"{name}\"; using the server's tokenizer"));
            *self = Self::of_server(Some(server));
            return self.words(None, notes);
        }
        words.special_tokens = special_tokens(server.as_ref()).unwrap_or(words.special_tokens);
        Ok(words)
    }
}
