//! tiktoken, Tekken and SentencePiece files, read as data: no repository's code is run.

use super::local::words_among;
use super::words::Tokenizer;
use crate::error::{Error, Result};
use kitoken::{Definition, InsertionPosition, Kitoken, Regex, SpecialToken, SpecialTokenKind, Split, SplitBehavior};
use serde::Deserialize;
use serde_json::Value;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A tiktoken file has no split pattern. The library picks one by the vocabulary's size, but does not know Qwen's.
const QWEN_VOCABULARY: usize = 151_643;
const QWEN_PATTERN: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const MOST_SPECIAL_TOKENS: u64 = 100_000;

pub struct ForeignTokenizer {
    encoder: Kitoken,
    /// Separated by spaces.
    words: String,
    special_tokens: u32,
}

#[derive(Deserialize)]
struct TekkenExtras {
    config: Value,
    special_tokens: Option<Vec<Value>>,
}

impl ForeignTokenizer {
    /// The content tells the format, since `tokenizer.model` names two. `config` is `tokenizer_config.json`, or null.
    pub fn new(name: &str, content: &[u8], config: &Value) -> Result<Self, String> {
        let build = || {
            let (mut definition, special_tokens) = if content.trim_ascii_start().starts_with(b"{") {
                (tekken(content)?, 1)
            } else if is_tiktoken(content) {
                (tiktoken(name, content)?, added_by(config, false, false))
            } else {
                let definition = Definition::from_sentencepiece_slice(content).map_err(|error| error.to_string())?;
                let special_tokens = sentencepiece_specials(name, &definition, config);
                (definition, special_tokens)
            };
            let added = config["added_tokens_decoder"].as_object().into_iter().flatten();
            add_specials(&mut definition, added.filter_map(|(_, token)| token["content"].as_str()));
            let entries = definition.model.vocab().iter().filter_map(|token| str::from_utf8(&token.bytes).ok());
            let words = words_among(entries.collect());
            Ok(Self {
                encoder: Kitoken::from_definition(definition).map_err(|e| e.to_string())?,
                words,
                special_tokens,
            })
        };
        catch_unwind(AssertUnwindSafe(build)).map_err(|_| "its parts do not fit together")?
    }
}

impl Tokenizer for ForeignTokenizer {
    fn count(&self, text: &str, with_special: bool) -> Result<u32> {
        let tokens = self.encoder.encode(text, true);
        let tokens = tokens.map_err(|error| Error::failed(format!("the tokenizer failed on a text: {error}")))?;
        Ok(tokens.len() as u32 + if with_special { self.special_tokens } else { 0 })
    }

    fn likely_words(&self) -> Vec<&str> {
        self.words.split_ascii_whitespace().collect()
    }
}

/// Its lines are a token in base64, a space, and a rank.
fn is_tiktoken(content: &[u8]) -> bool {
    let line = content.split(|&byte| byte == b'\n').next().and_then(|line| str::from_utf8(line).ok());
    line.and_then(|line| line.trim_end().split_once(' ')).is_some_and(|(_, rank)| rank.parse::<u32>().is_ok())
}

fn tiktoken(name: &str, content: &[u8]) -> Result<Definition, String> {
    let mut definition = Definition::from_tiktoken_slice(content).map_err(|error| error.to_string())?;
    if name.ends_with("qwen.tiktoken") || definition.model.vocab().len() == QWEN_VOCABULARY {
        let pattern = Regex::new(QWEN_PATTERN).map_err(|error| error.to_string())?.into();
        definition.config.split = vec![Split::Pattern { pattern, behavior: SplitBehavior::Isolate }];
        add_specials(&mut definition, ["<|im_start|>", "<|im_end|>"].into_iter());
    }
    Ok(definition)
}

fn tekken(content: &[u8]) -> Result<Definition, String> {
    let extras: TekkenExtras = serde_json::from_slice(content).map_err(|error| error.to_string())?;
    if extras.config["default_num_special_tokens"].as_u64() > Some(MOST_SPECIAL_TOKENS) {
        return Err(format!("it has over {MOST_SPECIAL_TOKENS} special tokens"));
    }
    let mut definition = Definition::from_tekken_slice(content).map_err(|error| error.to_string())?;
    add_specials(
        &mut definition,
        extras.special_tokens.iter().flatten().filter_map(|token| token["token_str"].as_str()),
    );
    Ok(definition)
}

/// The file does not say which of its markers a model's code adds. Failing the config, its family's habit decides.
fn sentencepiece_specials(name: &str, definition: &Definition, config: &Value) -> u32 {
    let has_start =
        definition.config.templates.iter().any(|marker| marker.position == InsertionPosition::SequenceStart)
            || definition.specials.iter().any(|special| matches!(&special.bytes[..], b"<s>" | b"<bos>"));
    let is_roberta = name == "sentencepiece.bpe.model";
    added_by(config, has_start, !has_start || is_roberta)
}

fn added_by(config: &Value, adds_start: bool, adds_end: bool) -> u32 {
    let adds = |key: &str, usually| u32::from(config[key].as_bool().unwrap_or(usually));
    adds("add_bos_token", adds_start) + adds("add_eos_token", adds_end)
}

/// Makes each of these one token, wherever it stands. Only counts matter here, so any free id will do.
fn add_specials<'a>(definition: &mut Definition, texts: impl Iterator<Item = &'a str>) {
    let ids = definition.model.vocab().iter().map(|token| token.id).chain(definition.specials.iter().map(|s| s.id));
    let first_free = ids.max().unwrap_or_default().min(u32::MAX / 2) + 1;
    for (id, text) in (first_free..).zip(texts.filter(|text| !text.is_empty()).take(MOST_SPECIAL_TOKENS as usize)) {
        match definition.specials.iter_mut().find(|special| special.bytes == text.as_bytes()) {
            Some(known) => known.extract = true,
            None => {
                let bytes = text.as_bytes().to_vec();
                let kind = SpecialTokenKind::Control;
                definition.specials.push(SpecialToken {
                    id,
                    bytes,
                    kind,
                    ident: None,
                    score: id as f32,
                    extract: true,
                });
            }
        }
    }
}
