//! The files that come with a model, in a folder or on a hub: its tokenizer, its chat template, an adapter.

use crate::hub::{Hub, HubError, Kind, Problem, Repo, read_small, words_folder};
use crate::settings::TokenizerSettings;
use crate::tokenizer::{ForeignTokenizer, RememberedTokenizer, Tokenizer};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MISTRAL_FILES: [&str; 4] = ["tekken.json", "tokenizer.model.v7", "tokenizer.model.v3", "tokenizer.model.v1"];
const USUAL_FILES: [&str; 7] = [
    "tokenizer.json",
    "tokenizer.model",
    "tiktoken.model",
    "qwen.tiktoken",
    "vocab.tiktoken",
    "spiece.model",
    "sentencepiece.bpe.model",
];
const CONFIG: &str = "tokenizer_config.json";
const TEMPLATE: &str = "chat_template.jinja";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone)]
pub enum ModelFiles {
    /// With the tokenizer's own file, where that was named.
    Folder(PathBuf, Option<String>),
    Hub(Arc<Hub>, Repo),
}

/// Why a source gave no tokenizer.
pub enum Missing {
    /// The next source may have one.
    Here(String),
    /// The user named a file, and it is wrong.
    Broken(String),
}

impl ModelFiles {
    pub fn find(name: &str, hub: &Arc<Hub>) -> Result<Self, Missing> {
        let path = Path::new(name);
        let names_a_file = [".json", ".model", ".tiktoken"].iter().any(|ending| name.ends_with(ending));
        if path.is_dir() {
            Ok(Self::Folder(path.into(), None))
        } else if name.ends_with(".gguf") {
            Err(Missing::Here("only the server can read a GGUF file's".into()))
        } else if let (true, Some(folder), Some(file)) = (path.exists(), path.parent(), path.file_name()) {
            Ok(Self::Folder(folder.into(), Some(file.to_string_lossy().into())))
        } else if let Some(repo) = Repo::new(Kind::Model, name).filter(|_| !names_a_file) {
            Ok(Self::Hub(hub.clone(), repo))
        } else {
            Err(Missing::Broken("it is neither a file or folder here, nor an id on a hub".into()))
        }
    }

    pub fn tokenizer(&self, settings: &TokenizerSettings) -> Result<Arc<dyn Tokenizer>, Missing> {
        let unusable = if let Self::Folder(..) = self { Missing::Broken } else { Missing::Here };
        let mut names = [&USUAL_FILES[..1], &MISTRAL_FILES[..1], &USUAL_FILES[1..], &MISTRAL_FILES[1..]].concat();
        if let Self::Folder(_, Some(file)) = self {
            names = vec![file];
        } else if settings.tokenizer_mode.as_deref() == Some("mistral") {
            names = [&MISTRAL_FILES[..], &USUAL_FILES].concat();
        } else {
            names.sort_by_cached_key(|name| !self.is_at_hand(name));
        }
        for name in names {
            if let Some(content) = self.read(name).map_err(unusable)? {
                return self
                    .parse(name, content)
                    .map_err(|why| unusable(format!("{name} is not a usable tokenizer: {why}")));
            }
        }
        Err(Missing::Here("it has no tokenizer.json, nor a tiktoken, Tekken or SentencePiece file".into()))
    }

    fn parse(&self, name: &str, mut content: Vec<u8>) -> Result<Arc<dyn Tokenizer>, String> {
        if content.starts_with(BYTE_ORDER_MARK) {
            content.drain(..BYTE_ORDER_MARK.len());
        }
        let is_json = name.ends_with(".json") || content.trim_ascii_start().starts_with(b"{");
        let is_tekken = name != USUAL_FILES[0] && memchr::memmem::find(&content, b"\"token_bytes\"").is_some();
        if is_json && !is_tekken {
            return Ok(Arc::new(RememberedTokenizer::new(content, words_folder())?));
        }
        Ok(Arc::new(ForeignTokenizer::new(name, &content, &self.json(CONFIG)?)?))
    }

    /// `tokenizer_config.json`, with the chat template in it wherever that is kept. Null if there is neither.
    pub fn config_with_template(&self) -> Result<Value, String> {
        let was_at_hand = self.is_at_hand(CONFIG);
        let mut config = self.json(CONFIG)?;
        // Whoever fetched the config before would have fetched a template that wins over it.
        let is_settled = was_at_hand && !config["chat_template"].is_null() && !self.is_at_hand(TEMPLATE);
        if let Some(template) = if is_settled { None } else { self.read(TEMPLATE)? } {
            config["chat_template"] = String::from_utf8_lossy(&template).into();
        } else if config["chat_template"].is_null() {
            config["chat_template"] = self.json("chat_template.json")?["chat_template"].take();
        }
        Ok(config)
    }

    /// An object, or null if there is no such file.
    fn json(&self, name: &str) -> Result<Value, String> {
        let Some(content) = self.read(name)? else { return Ok(Value::Null) };
        let json = content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&content);
        serde_json::from_slice(json).map(Value::Object).map_err(|error| format!("{name}: {error}"))
    }

    fn is_at_hand(&self, name: &str) -> bool {
        match self {
            Self::Folder(folder, _) => folder.join(name).exists(),
            Self::Hub(hub, repo) => hub.is_cached(repo, name),
        }
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, String> {
        match self {
            Self::Folder(folder, _) => self.is_at_hand(name).then(|| read_small(&folder.join(name))).transpose(),
            Self::Hub(hub, repo) => match hub.read(repo, name) {
                Err(HubError { problem: Problem::NoFile, .. }) => Ok(None),
                outcome => outcome.map(Some).map_err(|error| error.message),
            },
        }
    }
}
