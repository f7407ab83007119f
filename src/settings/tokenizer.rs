use super::properties::Property::{Common, Holds, Path};
use super::properties::{Described, Secrecy};
use super::values::JsonObject;
use serde::Serialize;
use std::path::PathBuf;

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Tokenizer")]
pub struct TokenizerSettings {
    /// A folder, a tokenizer's file, an id on the hub, or "server" [default: the model's, else the server's]
    #[arg(long, value_name = "SOURCE", is = [Common, Path])]
    pub tokenizer: Option<String>,
    /// An adapter that has a tokenizer of its own.
    #[arg(skip)]
    #[serde(skip)]
    pub of_adapter: Option<String>,
    /// Use no tokenizer; prompt lengths are then estimates
    #[arg(long)]
    pub skip_tokenizer_init: bool,
    /// "mistral" prefers Mistral's own files to a tokenizer.json; all other modes count tokens the same way
    #[arg(long, value_name = "MODE", value_parser = ["auto", "hf", "slow", "mistral"])]
    pub tokenizer_mode: Option<String>,
    /// A Jinja file to use in place of the model's chat template, for completions
    #[arg(long, value_name = "FILE", conflicts_with = "skip_chat_template", is = [Path])]
    pub chat_template: Option<PathBuf>,
    /// Variables for the chat template, whether the client or the server applies it
    #[arg(long, value_name = "JSON", default_value = "{}", hide_default_value = true, is = [Holds(Secrecy::Json)])]
    pub chat_template_kwargs: JsonObject,
    /// Send prompts to a completions backend as they are
    #[arg(long)]
    pub skip_chat_template: bool,
    /// Passed to a launched engine; tokpace itself never runs a repository's code
    #[arg(long)]
    #[serde(skip)]
    pub trust_remote_code: bool,
}

impl TokenizerSettings {
    pub fn is_the_servers(&self) -> bool {
        self.tokenizer.as_deref() == Some("server")
    }
}
