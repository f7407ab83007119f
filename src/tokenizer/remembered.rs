//! Keeps the words that were checked against a `tokenizer.json`. With them, most runs never need to load it.

use super::words::Tokenizer;
use super::{LocalTokenizer, Words};
use crate::error::{Error, Result};
use ring::digest::{SHA256, digest};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Raise it when the same file would give other words.
const EDITION: u32 = 2;

pub struct RememberedTokenizer {
    /// Empty once it has been loaded from the start.
    json: Vec<u8>,
    loaded: OnceLock<Result<LocalTokenizer, String>>,
    file: Option<PathBuf>,
    words: Option<Words>,
}

impl RememberedTokenizer {
    /// A file whose words are not known is loaded now, so that a broken one shows before the run.
    pub fn new(json: Vec<u8>, folder: Option<PathBuf>) -> Result<Self, String> {
        let file = folder.map(|folder| folder.join(format!("{EDITION}-{}", hex::encode(digest(&SHA256, &json)))));
        let words = file.as_deref().and_then(read);
        let (json, loaded) = match words {
            Some(_) => (json, OnceLock::new()),
            None => (Vec::new(), Ok(LocalTokenizer::from_json(&json)?).into()),
        };
        Ok(Self { json, loaded, file, words })
    }

    fn loaded(&self) -> Result<&LocalTokenizer> {
        self.loaded.get_or_init(|| LocalTokenizer::from_json(&self.json)).as_ref().map_err(Error::failed)
    }
}

impl Tokenizer for RememberedTokenizer {
    fn count(&self, text: &str, with_special: bool) -> Result<u32> {
        self.loaded()?.count(text, with_special)
    }

    fn likely_words(&self) -> Vec<&str> {
        self.loaded().map(Tokenizer::likely_words).unwrap_or_default()
    }

    fn known_words(&self) -> Option<Words> {
        self.words.clone()
    }

    fn remember(&self, words: &Words) {
        // Without it, the next run only starts later.
        let _ = self.file.as_deref().zip(words.to_text()).map(|(file, text)| write(file, &text));
    }
}

/// Its first line is the SHA-256 of the rest, since other words would give prompts of other lengths.
fn read(file: &Path) -> Option<Words> {
    let content = crate::hub::read_small(file).ok()?;
    let (sum, text) = str::from_utf8(&content).ok()?.split_once('\n')?;
    (sum == hex::encode(digest(&SHA256, text.as_bytes()))).then(|| Words::from_text(text))?
}

fn write(file: &Path, text: &str) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(format!("{}\n{text}", hex::encode(digest(&SHA256, text.as_bytes()))).as_bytes())?;
    Ok(new.persist(file).map(drop)?)
}
