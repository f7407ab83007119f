//! Which tokenizer to count with (a file, the hub's, the server's own, or none), and which chat template to apply.

use super::model_files::{Missing, ModelFiles};
use crate::error::{Error, Result, require};
use crate::hub::{Hub, read_small};
use crate::net::Route;
use crate::results::{TokenizerSetup, TokenizerSource};
use crate::server::{self, Identity, ServerTokenizer};
use crate::settings::TokenizerSettings;
use crate::tokenizer::{ChatTemplate, Tokenizer, Words, special_tokens};
use crate::workload::Templating;
use std::sync::Arc;

#[derive(Default)]
pub struct Chosen {
    pub tokenizer: Option<Arc<dyn Tokenizer>>,
    pub setup: TokenizerSetup,
    files: Option<ModelFiles>,
}

/// `models` are the names that may lead to the model's tokenizer, best first.
pub fn choose(
    settings: &TokenizerSettings,
    models: &[&str],
    hub: &Arc<Hub>,
    server: Option<&Arc<ServerTokenizer>>,
    notes: &mut Vec<String>,
) -> Result<Chosen> {
    let asked = settings.tokenizer.as_deref().or(settings.of_adapter.as_deref());
    if settings.skip_tokenizer_init {
        return Ok(Chosen::default());
    } else if settings.is_the_servers() {
        require!(server.is_some(), "--tokenizer server: the server has no /tokenize route that gives tokens");
        return Ok(Chosen::of_server(server));
    }
    let mut why_not = Vec::new();
    for name in asked.as_ref().map_or(models, std::slice::from_ref) {
        match load(name, settings, hub) {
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

pub fn load(name: &str, settings: &TokenizerSettings, hub: &Arc<Hub>) -> Result<Chosen, Missing> {
    let files = ModelFiles::find(name, hub)?;
    let source = if let ModelFiles::Hub(..) = files { TokenizerSource::Hub } else { TokenizerSource::File };
    let setup = TokenizerSetup { source, name: Some(name.into()) };
    Ok(Chosen { tokenizer: Some(files.tokenizer(settings)?), setup, files: Some(files) })
}

impl Chosen {
    fn of_server(server: Option<&Arc<ServerTokenizer>>) -> Self {
        let setup = TokenizerSetup { source: TokenizerSource::Server, name: None };
        server.map_or_else(Self::default, |server| Self { tokenizer: Some(server.clone()), setup, files: None })
    }

    /// What to do with the prompts for a completions backend. `server` is the first, if it answers.
    pub fn templating(&self, settings: &TokenizerSettings, server: Option<(&Identity, &Route)>) -> Result<Templating> {
        // Ollama applies the model's template even to a completion.
        if settings.skip_chat_template || server.is_some_and(|(server, route)| server.is_ollama(route)) {
            return Ok(Templating::Skip);
        }
        let config = match &self.files {
            Some(files) => files.config_with_template(),
            None => Ok(server.map(|(server, route)| server::tokenizer_config(server, route)).unwrap_or_default()),
        };
        let (source, config, name) = match (&settings.chat_template, config) {
            (Some(path), config) => {
                let text = String::from_utf8_lossy(&read_small(path).map_err(Error::input)?).into_owned();
                (
                    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").into(),
                    config.unwrap_or_default(),
                    path.display().to_string(),
                )
            }
            (None, Err(why)) => return Ok(Templating::Missing(format!("the model's could not be read ({why})"))),
            (None, Ok(config)) if config["chat_template"].is_null() => {
                return Ok(Templating::Missing("none was found".into()));
            }
            (None, Ok(config)) => (config["chat_template"].clone(), config, "the model's chat template".into()),
        };
        let template = ChatTemplate::new(&source, &config, &settings.chat_template_kwargs.0).map_err(|why| {
            Error::input(format!("{name} cannot be applied: {why}; use --backend openai-chat, or --skip-chat-template"))
        })?;
        let added = self.tokenizer.as_deref().map(special_tokens).transpose()?;
        Ok(Templating::Apply { template: Box::new(template), server_adds_start: added > Some(0) })
    }

    /// Returns whether the model has one.
    pub fn fetch_template(&self) -> Result<bool, String> {
        let config = self.files.as_ref().map(ModelFiles::config_with_template).transpose()?;
        Ok(config.is_some_and(|config| !config["chat_template"].is_null()))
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
