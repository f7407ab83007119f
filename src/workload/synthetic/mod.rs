//! The datasets that need no file, and have no sessions.

mod groups;
mod lengths;
mod media;
mod mp4;
mod noise;
mod recipe;

pub use lengths::RandomLengths;
pub use recipe::Recipe;

use super::step::{Origin, Step};
use super::streams::{Stream, generator};
use crate::error::{Result, require};
use crate::record::Asked;
use crate::settings::{DatasetName, DatasetSettings};
use groups::Groups;
use lengths::around;
use media::Medium;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};
use std::ops::RangeInclusive;

pub use recipe::{Block, Maker, Text};

/// A longer run goes through its order of prefixes again.
const LONGEST_ORDER: u64 = 1_000_000;

pub struct Synthetic {
    settings: DatasetSettings,
    special_tokens: u32,
    /// `--num-prompts`, which counts the inputs where they go in batches.
    inputs: Option<u64>,
    shape: Shape,
}

enum Shape {
    Single(RandomLengths),
    Batch(RandomLengths),
    Conversation(RandomLengths),
    /// The prefix of each request in turn.
    Prefixes(Vec<u32>),
    Groups(Groups),
    /// The lengths of the texts alone.
    Rerank {
        query: u32,
        documents: RangeInclusive<u32>,
    },
}

impl Synthetic {
    pub fn new(settings: &DatasetSettings, special_tokens: u32, inputs: Option<u64>) -> Result<Self> {
        media::check_size(settings)?;
        let lengths = || RandomLengths::new(settings, special_tokens);
        let shape = match settings.dataset_name {
            DatasetName::PrefixRepetition => prefixes(settings, special_tokens, inputs)?,
            DatasetName::GeneratedSharedPrefix => Shape::Groups(Groups::new(settings, special_tokens)?),
            DatasetName::RandomRerank => rerank(settings, special_tokens)?,
            _ if settings.conversation.multi_turn => Shape::Conversation(lengths()?),
            _ if settings.random.random_batch_size > 1 => Shape::Batch(lengths()?),
            _ => Shape::Single(lengths()?),
        };
        Ok(Self { settings: settings.clone(), special_tokens, inputs, shape })
    }

    /// The numbers of this request's items. The last batch may be short.
    fn items_of(&self, arrival: u64) -> std::ops::Range<u64> {
        let settings = &self.settings;
        let size = self.settings.items_in_a_request();
        let first = self.inputs.map_or(arrival, |inputs| arrival % settings.requests_in(inputs)) * size;
        first..(first + size).min(self.inputs.map_or(u64::MAX, |inputs| settings.items_in(inputs)))
    }

    pub(super) fn draw(&self, arrival: u64, rng: &mut impl Rng) -> Vec<Step> {
        let random = &self.settings.random;
        match &self.shape {
            Shape::Single(lengths) => {
                let (input, output) = lengths.draw(rng);
                vec![single(input, output, self.text(arrival, input), media::draw(&self.settings, rng))]
            }
            Shape::Batch(lengths) => {
                let inputs = self.items_of(arrival).map(|item| (item, lengths.draw(rng).0));
                vec![batch(inputs.map(|(item, input)| (self.text(item, input), input)).collect())]
            }
            Shape::Conversation(lengths) => self.conversation(arrival, lengths, rng),
            Shape::Prefixes(order) => {
                let prefix = Block::Prefix(order[(arrival % order.len() as u64) as usize].into());
                let tokens = random.prefix_repetition_prefix_len + random.prefix_repetition_suffix_len;
                let text = Text::new(tokens, [(prefix, random.prefix_repetition_prefix_len)]);
                vec![single(tokens + self.special_tokens, random.prefix_repetition_output_len, text, Vec::new())]
            }
            Shape::Groups(groups) => {
                let (texts, output) = groups.draw(arrival, rng);
                let step = |(turn, text): (usize, Text)| {
                    let input = text.tokens() + if turn == 0 { self.special_tokens } else { 0 };
                    single(input, output, text, Vec::new())
                };
                texts.into_iter().enumerate().map(step).collect()
            }
            Shape::Rerank { query, documents } => {
                let documents = self.items_of(arrival).map(|_| rng.random_range(documents.clone()));
                vec![self.ranking(*query, documents.collect())]
            }
        }
    }

    /// The prompts that have the cached prefix are spread evenly, so that any stretch has the share asked for.
    fn text(&self, number: u64, input_tokens: u32) -> Text {
        let random = &self.settings.random;
        let warm_before = |number: u64| (number as f64 * random.random_cache_hit_fraction.unwrap_or(1.0) - 1e-9).ceil();
        let share = if warm_before(number + 1) > warm_before(number) { random.random_cache_ratio } else { 0.0 };
        let blocks = [
            (Block::Prefix(0), random.random_prefix_len),
            (Block::Common, part(input_tokens - random.random_prefix_len, share)),
        ];
        Text::new(input_tokens - self.special_tokens, blocks)
    }

    /// It ends early where its next turn would be over `--max-model-len`.
    fn conversation(&self, arrival: u64, lengths: &RandomLengths, rng: &mut impl Rng) -> Vec<Step> {
        let talk = &self.settings.conversation;
        let random = &self.settings.random;
        let later = around(talk.per_turn_input_len.unwrap_or(random.random_input_len), random.random_range_ratio.input);
        let mut steps = Vec::new();
        let mut context = 0u32;
        for number in 0..rng.random_range(talk.random_turns()) {
            let (mut input, output) = lengths.draw(rng);
            let text = if !talk.keeps_history() {
                let own = input - random.random_prefix_len;
                let blocks = [
                    (Block::Prefix(0), random.random_prefix_len + part(own, talk.multi_turn_prefix_global_ratio)),
                    (Block::Conversation(arrival), part(own, talk.multi_turn_prefix_conversation_ratio)),
                ];
                Text::new(input - self.special_tokens, blocks)
            } else if number == 0 {
                self.text(arrival, input)
            } else {
                input = rng.random_range(later.clone()).max(1);
                Text::new(input, [])
            };
            context = (input + output).saturating_add(if talk.keeps_history() { context } else { 0 });
            if self.settings.max_model_len.is_some_and(|limit| context > limit) {
                break;
            }
            steps.push(single(input, output, text, Vec::new()));
        }
        steps
    }

    fn ranking(&self, query: u32, documents: Vec<u32>) -> Step {
        let texts = documents.iter().map(|&tokens| (Text::new(tokens, []), tokens + self.special_tokens));
        let query_text = (Text::new(query, [(Block::Common, query)]), query + self.special_tokens);
        let mut step = batch([query_text].into_iter().chain(texts).collect());
        if !self.settings.random.no_reranker {
            // Each document is read together with the query and a separator.
            let pairs = documents.iter().map(|document| query + document + self.special_tokens + 1);
            step.longest_input = pairs.clone().max().unwrap_or_default();
            step.asked.input_tokens = pairs.fold(0, u32::saturating_add);
            step.asked.shared_tokens = query.saturating_mul(documents.len() as u32);
            step.asked.inputs = Some(documents.len() as u32);
        }
        step
    }
}

fn part(tokens: u32, share: f64) -> u32 {
    (f64::from(tokens) * share).round() as u32
}

fn single(input_tokens: u32, output_tokens: u32, text: Text, media: Vec<Medium>) -> Step {
    let shared_tokens = text.shared_tokens();
    let mut asked = Asked { input_tokens, output_tokens, shared_tokens, ..Asked::default() };
    media.iter().for_each(|medium| medium.count_in(&mut asked));
    Step::new(asked, Origin::Made(Recipe::Single(text, media)))
}

/// Each text comes with its length as an input.
fn batch(inputs: Vec<(Text, u32)>) -> Step {
    let (texts, lengths): (Vec<Text>, Vec<u32>) = inputs.into_iter().unzip();
    let asked = Asked {
        input_tokens: lengths.iter().copied().fold(0, u32::saturating_add),
        shared_tokens: texts.iter().map(Text::shared_tokens).fold(0, u32::saturating_add),
        inputs: Some(texts.len() as u32),
        ..Asked::default()
    };
    Step {
        longest_input: lengths.into_iter().max().unwrap_or_default(),
        ..Step::new(asked, Origin::Made(Recipe::Batch(texts)))
    }
}

/// The prefixes get equal numbers of requests, to within one.
fn prefixes(settings: &DatasetSettings, special_tokens: u32, requests: Option<u64>) -> Result<Shape> {
    let random = &settings.random;
    let input = random.prefix_repetition_prefix_len + random.prefix_repetition_suffix_len;
    require!(input > 0, "--prefix-repetition-prefix-len and --prefix-repetition-suffix-len cannot both be 0");
    let total = input + special_tokens + random.prefix_repetition_output_len;
    require!(
        total <= settings.max_model_len.unwrap_or(total),
        "each request has {total} tokens, which is over --max-model-len"
    );
    let count = u64::from(random.prefix_repetition_num_prefixes);
    let length = requests.unwrap_or(count * 100).min(LONGEST_ORDER);
    require!(length >= count, "--num-prompts must be at least --prefix-repetition-num-prefixes, {count}");
    let mut order: Vec<u32> = (0..length).map(|place| (place * count / length) as u32).collect();
    if !settings.disable_shuffle {
        order.shuffle(&mut generator(settings.seed(), Stream::Prefixes));
    }
    Ok(Shape::Prefixes(order))
}

/// For a reranker the input length is that of a pair, and for an embedding model that of each text.
fn rerank(settings: &DatasetSettings, special_tokens: u32) -> Result<Shape> {
    let length = settings.random.random_input_len;
    let ratio = settings.random.random_range_ratio.input;
    let shortest = 2 * (special_tokens + 2);
    require!(length >= shortest, "--random-input-len must be at least {shortest} for random-rerank");
    let query = if settings.random.no_reranker { length } else { length / 2 - 1 } - special_tokens;
    let rest_of_pair = if settings.random.no_reranker { special_tokens } else { query + special_tokens + 1 };
    let documents = around(length - rest_of_pair, ratio);
    let room = settings.max_model_len.unwrap_or(u32::MAX).saturating_sub(rest_of_pair);
    let documents = (*documents.start()).max(1)..=room.min(*documents.end());
    require!(!documents.is_empty(), "the shortest input is over --max-model-len");
    Ok(Shape::Rerank { query, documents })
}
