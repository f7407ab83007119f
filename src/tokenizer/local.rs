//! A `tokenizer.json`, behind our own type.

use super::words::Tokenizer;
use crate::error::{Error, Result};
use serde_json::Value;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tokenizers::pipeline::{EncodeOptions, Override, PipelineTokenizer};

/// More would only slow the start.
const MOST_WORDS: usize = 32_768;

pub struct LocalTokenizer {
    pipeline: PipelineTokenizer,
    /// Separated by spaces.
    words: String,
    /// Ids that stand for bytes which the vocabulary lacks. They are not counted, as Python's tokenizers drop them.
    fillers: Range<u32>,
}

impl LocalTokenizer {
    pub fn from_json(json: &[u8]) -> Result<Self, String> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let mut description: Value = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        if !description["model"].is_object() {
            return Err("it describes no tokenizer model".into());
        }
        let words = words_in(&description["model"]["vocab"]);
        let fillers = fill_missing_bytes(&mut description);
        // The library indexes by sizes from the file, and panics on some broken ones.
        let pipeline = catch_unwind(AssertUnwindSafe(move || {
            tokenizers::canonicalize_value(&mut description).map_err(|error| error.to_string())?;
            let canonical = description.to_string();
            drop(description);
            tokenizers::from_json(&canonical).map_err(|error| error.to_string())
        }));
        Ok(Self { pipeline: pipeline.map_err(|_| "its parts do not fit together")??, words, fillers })
    }
}

impl Tokenizer for LocalTokenizer {
    fn count(&self, text: &str, with_special: bool) -> Result<u32> {
        let options = EncodeOptions {
            add_special_tokens: with_special,
            padding: Override::Off,
            truncation: Override::Off,
            ..EncodeOptions::default()
        };
        let mut tokens = Vec::new();
        let encoded = self.pipeline.encode_into(text, &options, &mut tokens);
        encoded.map_err(|error| Error::failed(format!("the tokenizer failed on a text: {error}")))?;
        Ok(tokens.iter().filter(|token| !self.fillers.contains(&token.id())).count() as u32)
    }

    fn likely_words(&self) -> Vec<&str> {
        self.words.split_ascii_whitespace().collect()
    }
}

fn words_in(vocabulary: &Value) -> String {
    words_among(match vocabulary {
        Value::Object(ids) => ids.keys().map(String::as_str).collect(),
        Value::Array(scored) => scored.iter().filter_map(|entry| entry[0].as_str()).collect(),
        _ => Vec::new(),
    })
}

/// The entries of a vocabulary that are whole words in Latin letters, separated by spaces.
pub(super) fn words_among(entries: Vec<&str>) -> String {
    let after_space: Vec<&str> = entries.iter().filter_map(|entry| entry.strip_prefix(['Ġ', '▁', ' '])).collect();
    let marks_spaces = after_space.len() * 20 > entries.len();
    let is_word = |word: &&str| {
        word.len() > 1 && word.starts_with(char::is_alphabetic) && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    let words = if marks_spaces { after_space } else { entries }.into_iter().filter(is_word).take(MOST_WORDS);
    words.collect::<Vec<_>>().join(" ")
}

/// The library refuses a byte-level vocabulary that lacks some bytes, as SmolLM2's does. This gives them new ids.
fn fill_missing_bytes(description: &mut Value) -> Range<u32> {
    let is_byte_level =
        ["pre_tokenizer", "decoder"].iter().any(|part| description[part].to_string().contains("\"ByteLevel\""));
    let added =
        description["added_tokens"].as_array().into_iter().flatten().filter_map(|token| token["id"].as_u64()).max();
    let Some(vocabulary) = description["model"]["vocab"].as_object_mut().filter(|_| is_byte_level) else { return 0..0 };
    let last = vocabulary.values().filter_map(Value::as_u64).chain(added).max().unwrap_or_default();
    let first = last.min(u64::from(u32::MAX / 2)) as u32 + 1;
    let mut next = first;
    // GPT-2's alphabet: printable bytes stand for themselves, and the other 68 for the characters from U+0100 on.
    for symbol in ('!'..='~').chain('¡'..='¬').chain('®'..='ÿ').chain('\u{100}'..='\u{143}') {
        vocabulary.entry(symbol).or_insert_with(|| {
            next += 1;
            (next - 1).into()
        });
    }
    first..next
}
