//! Datasets and arrivals into a plan: a seeded stream of requests with due times.

mod arrivals;
mod json_rows;
mod python_random;
mod random;
mod sharegpt;
mod survey;

pub use json_rows::JsonRows;
pub use random::RandomLengths;
pub use sharegpt::{FileFacts, sample_sharegpt};
pub use survey::Survey;

use crate::error::Result;
use crate::record::{Asked, Nanos};
use crate::settings::LoadSettings;
use crate::tokenizer::Words;
use arrivals::Arrivals;
use python_random::PythonRandom;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::sync::Arc;

/// A prompt from a file.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub prompt: Arc<str>,
    pub input_tokens: u32,
    pub output_tokens: u32,
    /// An earlier row has the same prompt.
    pub duplicate: bool,
}

#[derive(Clone)]
pub enum Source {
    Random(RandomLengths),
    /// Taken in order, and then again at random.
    Rows(Arc<[Row]>),
}

#[derive(Clone)]
pub struct Plan {
    pub source: Source,
    pub load: LoadSettings,
    pub words: Arc<Words>,
    /// Whether a tokenizer stands behind the prompt lengths.
    pub counted: bool,
    /// The reply length that every request has, whatever the source says.
    pub forced_output_tokens: Option<u32>,
    pub seed: u64,
    pub text_seed: u64,
    pub is_warm_up: bool,
}

/// A request's place in the plan, and its lengths. These cost little, unlike its text.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// From the start of the run.
    pub offset: Nanos,
    pub asked: Asked,
    row: Option<Arc<str>>,
}

/// Each use of a seed draws from a stream of its own, so that changing one flag leaves the other draws alone.
#[derive(Clone, Copy)]
enum Stream {
    Arrivals,
    Lengths,
    Text,
    WarmUpText,
}

fn generator(seed: u64, stream: Stream) -> ChaCha8Rng {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    generator.set_stream(stream as u64);
    generator
}

impl Plan {
    /// The same lengths with other text, so that the run finds nothing of its own in a cache.
    pub fn warm_up(&self) -> Self {
        Self { load: self.load.for_warm_up(), is_warm_up: true, ..self.clone() }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> + '_ {
        let mut lengths = generator(self.seed, Stream::Lengths);
        let mut repeats = PythonRandom::new(self.seed);
        Arrivals::new(&self.load, generator(self.seed, Stream::Arrivals)).zip(0u64..).map(move |(offset, index)| {
            let mut asked = Asked { index, ..Asked::default() };
            let (input_tokens, output_tokens, row) = match &self.source {
                Source::Random(random) => {
                    asked.shared_tokens = random.prefix;
                    let (input, output) = random.draw(&mut lengths);
                    (input, output, None)
                }
                Source::Rows(rows) => {
                    let first_use = usize::try_from(index).ok().and_then(|index| rows.get(index));
                    let row = first_use.unwrap_or_else(|| &rows[repeats.below(rows.len())]);
                    asked.repeats_prompt = !self.is_warm_up && (first_use.is_none() || row.duplicate);
                    (row.input_tokens, row.output_tokens, (!self.is_warm_up).then(|| row.prompt.clone()))
                }
            };
            (asked.input_tokens, asked.input_estimated) = (input_tokens, !self.counted);
            asked.output_tokens = self.forced_output_tokens.unwrap_or(output_tokens);
            Entry { offset, asked, row }
        })
    }

    /// Each entry with its prompt.
    pub fn requests(&self) -> Result<impl Iterator<Item = Result<(Entry, String)>> + '_> {
        let mut rng = generator(self.text_seed, if self.is_warm_up { Stream::WarmUpText } else { Stream::Text });
        let prefix_tokens = if let Source::Random(random) = &self.source { random.prefix } else { 0 };
        let prefix = self.words.compose("", 0, prefix_tokens, &mut rng)?;
        Ok(self.entries().map(move |entry| {
            let own_tokens = entry.asked.input_tokens.saturating_sub(prefix_tokens + self.words.special_tokens).max(1);
            let text = match &entry.row {
                Some(prompt) => prompt.to_string(),
                None => self.words.compose(&prefix, prefix_tokens, own_tokens, &mut rng)?,
            };
            Ok((entry, text))
        }))
    }
}
