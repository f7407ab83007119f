//! A made-up prompt, as the few numbers from which its text and media follow.

use super::media::{self, Medium};
use super::noise::Noise;
use crate::error::Result;
use crate::protocol::{Content, Prompt, text_part, user_message};
use crate::record::Asked;
use crate::settings::Api;
use crate::tokenizer::Words;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::collections::HashMap;
use std::sync::Arc;

/// The kinds of generator below this are those of a prompt's own words and of blocks.
const FIRST_PASS: u64 = 5;

/// Text that prompts have in common. A shorter piece of a block is the start of a longer one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Block {
    Prefix(u64),
    Common,
    Conversation(u64),
    Trace(u64),
}

/// Shared blocks with their lengths, and then words of its own.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Text {
    blocks: Vec<(Block, u32)>,
    own_tokens: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Recipe {
    Single(Text, Vec<Medium>),
    Batch(Vec<Text>),
}

impl Text {
    /// The blocks are cut to fit `tokens`.
    pub fn new(tokens: u32, blocks: impl IntoIterator<Item = (Block, u32)>) -> Self {
        let mut text = Self { blocks: Vec::new(), own_tokens: tokens.max(1) };
        for (block, length) in blocks {
            let length = length.min(text.own_tokens);
            text.blocks.extend((length > 0).then_some((block, length)));
            text.own_tokens -= length;
        }
        text
    }

    /// Notes in `seen` how much of each block has been sent. Returns how many of its leading tokens had been already.
    pub fn note_as_seen(&self, seen: &mut HashMap<Block, u32>) -> u32 {
        let mut is_leading = true;
        let mut leading = 0;
        for &(block, length) in &self.blocks {
            let earlier = seen.entry(block).or_default();
            leading += if is_leading { length.min(*earlier) } else { 0 };
            is_leading &= *earlier >= length;
            *earlier = length.max(*earlier);
        }
        leading
    }

    pub fn blocks(&self) -> &[(Block, u32)] {
        &self.blocks
    }

    pub fn tokens(&self) -> u32 {
        self.shared_tokens() + self.own_tokens
    }

    pub fn shared_tokens(&self) -> u32 {
        self.blocks.iter().map(|(_, length)| length).sum()
    }
}

impl Recipe {
    /// Of the same size and kind.
    pub fn like(asked: &Asked, api: Api, special_tokens: u32) -> Self {
        let text = |tokens: u32| Text::new(tokens.saturating_sub(special_tokens), []);
        match (asked.inputs.unwrap_or(1), api) {
            (documents, Api::Rerank) => {
                Self::Batch(vec![text(asked.input_tokens / documents / 2); documents as usize + 1])
            }
            (inputs @ 2.., _) => Self::Batch(vec![text(asked.input_tokens / inputs); inputs as usize]),
            _ => Self::Single(text(asked.input_tokens), media::like(asked)),
        }
    }
}

pub struct Maker {
    words: Arc<Words>,
    seed: u64,
    is_warm_up: bool,
    noise: Noise,
}

impl Maker {
    pub fn new(words: Arc<Words>, seed: u64, is_warm_up: bool) -> Self {
        Self { words, seed, is_warm_up, noise: Noise::default() }
    }

    /// The same for the same seed and index, whatever was made before.
    pub fn make(&mut self, recipe: &Recipe, index: u64) -> Result<Prompt> {
        let rng = &mut self.generator(0, index);
        Ok(Prompt::from(match recipe {
            Recipe::Batch(texts) => {
                Content::Batch(texts.iter().map(|text| self.write(text, rng)).collect::<Result<_>>()?)
            }
            Recipe::Single(text, media) if media.is_empty() => Content::Text(self.write(text, rng)?),
            Recipe::Single(text, media) => {
                let mut parts = vec![text_part(self.write(text, rng)?)];
                for &medium in media {
                    parts.push(self.noise.part(medium, rng)?);
                }
                Content::Messages(vec![user_message(parts)])
            }
        }))
    }

    /// The words of one piece of a corpus, in one pass over it. Unless they open a text, they begin with a space.
    pub fn passage(&self, pass: u64, piece: u32, words: u32, opens_text: bool) -> Result<String> {
        let mut rng = self.generator(FIRST_PASS + pass, piece.into());
        let lead = if opens_text { "" } else { "the" };
        let mut written = String::from(lead);
        self.words.extend(&mut written, u32::from(!opens_text), words, &mut rng)?;
        written.replace_range(..lead.len(), "");
        written.shrink_to_fit();
        Ok(written)
    }

    fn write(&self, text: &Text, rng: &mut ChaCha8Rng) -> Result<String> {
        let mut written = String::new();
        let mut so_far = 0;
        for &(block, tokens) in &text.blocks {
            let mut rng = match block {
                Block::Prefix(number) => self.generator(1, number),
                Block::Common => self.generator(2, 0),
                Block::Conversation(number) => self.generator(3, number),
                Block::Trace(id) => self.generator(4, id),
            };
            self.words.extend(&mut written, so_far, tokens, &mut rng)?;
            so_far += tokens;
        }
        self.words.extend(&mut written, so_far, text.own_tokens, rng)?;
        Ok(written)
    }

    fn generator(&self, kind: u64, number: u64) -> ChaCha8Rng {
        let words = [self.seed, self.is_warm_up.into(), kind, number].map(u64::to_le_bytes);
        ChaCha8Rng::from_seed(std::array::from_fn(|byte| words[byte / 8][byte % 8]))
    }
}
