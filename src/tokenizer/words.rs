//! Words that are one token each, so that N of them are N tokens with no need to encode the text.

use crate::error::{Error, Result};
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::cmp::Ordering;
use std::sync::Arc;

const FEWEST_WORDS: usize = 8;
const MOST_OPENERS: usize = 2048;
/// Each candidate costs a count, which for a server is a request. So an eighth of the words are tried.
const WORDS_PER_OPENER: usize = 8;
const BATCH: usize = 256;
const SLOT_BYTES: usize = 16;
/// So few stay in the first cache, and leave the second to the vocabulary.
const SLOTS_AT_ONCE: usize = 256;

/// Something that counts tokens: a tokenizer file, or a server.
pub trait Tokenizer: Send + Sync {
    fn count(&self, text: &str, with_special: bool) -> Result<u32>;

    /// Words that may each be one token after a space. `Words` checks them.
    fn likely_words(&self) -> Vec<&str> {
        common()
    }

    /// What an earlier run gave to `remember`.
    fn known_words(&self) -> Option<Words> {
        None
    }

    fn remember(&self, _: &Words) {}
}

pub fn common() -> Vec<&'static str> {
    include_str!("common_words.txt").split_ascii_whitespace().collect()
}

/// The tokens that a tokenizer adds to a text.
pub fn special_tokens(tokenizer: &dyn Tokenizer) -> Result<u32> {
    Ok(tokenizer.count("the", true)?.saturating_sub(tokenizer.count("the", false)?))
}

/// A word after a space, with the length of both in the last byte. Copying all of it and writing over the rest is
/// several times faster than copying a word by its own length.
#[derive(Clone, Copy)]
struct Slot([u8; SLOT_BYTES]);

impl Slot {
    /// `None` for the few words that are too long.
    fn of(word: &str) -> Option<Self> {
        let mut bytes = [b' '; SLOT_BYTES];
        bytes[1..SLOT_BYTES - 1].get_mut(..word.len())?.copy_from_slice(word.as_bytes());
        bytes[SLOT_BYTES - 1] = word.len() as u8 + 1;
        Some(Self(bytes))
    }

    /// At most `SLOTS_AT_ONCE` of them.
    fn write<'a>(slots: impl IntoIterator<Item = &'a Self>, text: &mut String) {
        let mut written = [0; SLOTS_AT_ONCE * SLOT_BYTES];
        let mut end = 0;
        for Self(bytes) in slots {
            written[end..end + SLOT_BYTES].copy_from_slice(bytes);
            end += usize::from(bytes[SLOT_BYTES - 1]);
        }
        text.push_str(str::from_utf8(&written[..end]).unwrap_or_default());
    }

    fn join(slots: &[Self]) -> String {
        let mut text = String::new();
        slots.chunks(SLOTS_AT_ONCE).for_each(|slots| Self::write(slots, &mut text));
        text
    }
}

#[derive(Clone)]
pub struct Words {
    slots: Arc<[Slot]>,
    /// Words that are also one token with no space before them. Chat templates often trim a leading space.
    openers: Arc<[String]>,
    /// The tokens that the server adds to a completion's prompt, such as BOS.
    pub special_tokens: u32,
    /// Set when words split, or merge with their neighbours, so that each text must be counted.
    recount: Option<Arc<dyn Tokenizer>>,
}

impl Words {
    /// Common English words, which are one token each in most vocabularies.
    pub fn unchecked() -> Self {
        Self::of(common(), common().into_iter().map(Into::into).collect())
    }

    pub fn checked_by(tokenizer: &Arc<dyn Tokenizer>) -> Result<Self> {
        tokenizer.known_words().map_or_else(|| Self::check(tokenizer).inspect(|words| tokenizer.remember(words)), Ok)
    }

    /// `None` for words that are of no use without their tokenizer.
    pub(super) fn to_text(&self) -> Option<String> {
        let special_tokens = self.special_tokens;
        let openers = self.openers.join(",");
        self.recount.is_none().then(|| format!("{special_tokens}\n{openers}\n{}", Slot::join(&self.slots)))
    }

    pub(super) fn from_text(text: &str) -> Option<Self> {
        let [special_tokens, openers, words] = Vec::from_iter(text.lines())[..] else { return None };
        let words = words.split_ascii_whitespace();
        let openers = openers.split(',').map(Into::into);
        let known = Self { special_tokens: special_tokens.parse().ok()?, ..Self::of(words, openers.collect()) };
        (text.is_ascii() && known.slots.len() >= FEWEST_WORDS).then_some(known)
    }

    fn check(tokenizer: &Arc<dyn Tokenizer>) -> Result<Self> {
        let candidates = tokenizer.likely_words();
        let mut openers = Vec::new();
        for lead in ["", " "] {
            let tried = (candidates.len() / WORDS_PER_OPENER).clamp(FEWEST_WORDS * 4, MOST_OPENERS);
            for opener in candidates.iter().take(tried).map(|word| format!("{lead}{word}")) {
                if tokenizer.count(&opener, false)? == 1 {
                    openers.push(opener);
                }
            }
            if openers.len() >= FEWEST_WORDS {
                break;
            }
        }
        let mut survivors = Vec::new();
        if let Some(anchor) = openers.first() {
            for batch in candidates.chunks(BATCH) {
                keep_single_tokens(tokenizer.as_ref(), anchor, batch, &mut survivors)?;
            }
        }
        let special_tokens = special_tokens(tokenizer.as_ref())?;
        let mut words = Self { special_tokens, ..Self::of(survivors, openers.into()) };
        if words.slots.len() < FEWEST_WORDS {
            return Ok(Self { special_tokens, recount: Some(tokenizer.clone()), ..Self::unchecked() });
        }
        let merges = tokenizer.count(&Slot::join(&words.slots), false)?.abs_diff(words.slots.len() as u32) > 1;
        if merges || !words.hold_for(tokenizer.as_ref())? {
            words.recount = Some(tokenizer.clone());
        }
        Ok(words)
    }

    fn of<'a>(words: impl IntoIterator<Item = &'a str>, openers: Arc<[String]>) -> Self {
        let slots = words.into_iter().filter_map(Slot::of).collect();
        Self { slots, openers, special_tokens: 0, recount: None }
    }

    pub fn need_recounting(&self) -> bool {
        self.recount.is_some()
    }

    pub fn vocabulary_size(&self) -> usize {
        self.slots.len()
    }

    /// Whether this tokenizer counts a sample text as it was meant.
    pub fn hold_for(&self, tokenizer: &dyn Tokenizer) -> Result<bool> {
        const SAMPLE_TOKENS: u32 = 2048;
        let mut sample = String::new();
        self.extend(&mut sample, 0, SAMPLE_TOKENS, &mut ChaCha8Rng::seed_from_u64(0))?;
        Ok(tokenizer.count(&sample, false)? == SAMPLE_TOKENS)
    }

    /// Adds `tokens` to a text that has `so_far`.
    pub fn extend(&self, text: &mut String, so_far: u32, tokens: u32, rng: &mut impl Rng) -> Result<()> {
        const DRAWS: usize = 100;
        let start = text.len();
        let wanted = so_far + tokens;
        text.reserve(tokens as usize * 9);
        let Some(tokenizer) = self.recount.as_ref().filter(|_| tokens > 0) else {
            self.append(text, tokens, rng);
            return Ok(());
        };
        for _ in 0..DRAWS {
            text.truncate(start);
            self.append(text, tokens * 2, rng);
            // Every byte is ASCII, so the text can be cut anywhere.
            let mut shortest = start;
            let mut longest = text.len() + 1;
            while shortest < longest {
                let length = shortest.midpoint(longest);
                match tokenizer.count(&text[..length], false)?.cmp(&wanted) {
                    Ordering::Equal => {
                        text.truncate(length);
                        return Ok(());
                    }
                    Ordering::Less => shortest = length + 1,
                    Ordering::Greater => longest = length,
                }
            }
        }
        Err(Error::failed(format!("found no text of exactly {wanted} tokens; try --tokenizer server")))
    }

    fn append(&self, text: &mut String, mut words: u32, rng: &mut impl Rng) {
        if text.is_empty() && words > 0 {
            text.push_str(&self.openers[rng.random_range(..self.openers.len())]);
            words -= 1;
        }
        let place = |draw: u32| ((u64::from(draw) * self.slots.len() as u64) >> u32::BITS) as usize;
        let mut draws = [0u32; SLOTS_AT_ONCE];
        for left in (1..=words as usize).rev().step_by(SLOTS_AT_ONCE) {
            let draws = &mut draws[..left.min(SLOTS_AT_ONCE)];
            rng.fill(draws);
            Slot::write(draws.iter().map(|&draw| &self.slots[place(draw)]), text);
        }
    }
}

/// Counts the words together, and halves the group while the count is off.
fn keep_single_tokens<'a>(
    tokenizer: &dyn Tokenizer,
    anchor: &str,
    words: &[&'a str],
    kept: &mut Vec<&'a str>,
) -> Result<()> {
    if tokenizer.count(&format!("{anchor} {}", words.join(" ")), false)? as usize == words.len() + 1 {
        kept.extend(words);
    } else if words.len() > 1 {
        let (left, right) = words.split_at(words.len() / 2);
        keep_single_tokens(tokenizer, anchor, left, kept)?;
        keep_single_tokens(tokenizer, anchor, right, kept)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Splits words of over six letters, adds a BOS, and may merge a word that ends in "e" with the next "t" word.
    struct Awkward {
        merges: bool,
    }

    impl Tokenizer for Awkward {
        fn count(&self, text: &str, with_special: bool) -> Result<u32> {
            let pieces: usize = text.split_whitespace().map(|word| word.len().div_ceil(6)).sum();
            let merged = if self.merges { text.matches("e t").count() } else { 0 };
            Ok((pieces - merged) as u32 + u32::from(with_special))
        }
    }

    #[test]
    fn a_word_is_written_whole_or_left_out() {
        let words = Words::of(["a", "responsibility", "characteristics", "be"], [].into());
        assert_eq!(Slot::join(&words.slots), " a responsibility be");
    }

    #[test]
    fn every_text_has_its_exact_length_even_when_words_split_or_merge() {
        for merges in [false, true] {
            let tokenizer: Arc<dyn Tokenizer> = Arc::new(Awkward { merges });
            let words = Words::checked_by(&tokenizer).unwrap();
            assert_eq!((words.special_tokens, words.recount.is_some()), (1, merges));
            let mut rng = ChaCha8Rng::seed_from_u64(1);
            let mut prefix = String::new();
            words.extend(&mut prefix, 0, 7, &mut rng).unwrap();
            for tokens in 1..1000 {
                let mut text = prefix.clone();
                words.extend(&mut text, 7, tokens, &mut rng).unwrap();
                assert!(text.starts_with(&prefix));
                assert_eq!(tokenizer.count(&text, false).unwrap(), 7 + tokens);
            }
        }
    }
}
