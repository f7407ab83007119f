//! `generated-shared-prefix`: questions in groups, each group after a system prompt of its own.

use super::lengths::up_to;
use super::recipe::{Block, Text};
use crate::error::{Result, require};
use crate::settings::{DatasetSettings, GroupSettings};
use crate::workload::streams::{Stream, generator};
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

pub struct Groups {
    settings: GroupSettings,
    /// The group of each request in turn. A longer run goes through it again.
    order: Vec<u32>,
    prefix_tokens: Vec<u32>,
}

impl Groups {
    pub fn new(dataset: &DatasetSettings, special_tokens: u32) -> Result<Self> {
        let settings = dataset.groups.clone();
        let turns = u64::from(settings.gsp_num_turns) * u64::from(settings.gsp_question_len + settings.gsp_output_len);
        let longest = u64::from(special_tokens + settings.gsp_system_prompt_len) + turns;
        require!(
            dataset.max_model_len.is_none_or(|limit| longest <= limit.into()),
            "a request may have {longest} tokens, which is over --max-model-len"
        );
        let mut rng = generator(dataset.seed(), Stream::Prefixes);
        let groups = 0..settings.gsp_num_groups;
        let lengths = up_to(settings.gsp_system_prompt_len, settings.gsp_range_ratio);
        let prefix_tokens = groups.clone().map(|_| rng.random_range(lengths.clone())).collect();
        let weights =
            |alpha: f64| WeightedIndex::new(groups.clone().map(|group| f64::from(group + 1).powf(-alpha))).ok();
        let popularity = settings.gsp_zipf_alpha.and_then(weights);
        let mut order = Vec::from_iter((0..settings.prompts() as u32).map(|place| match &popularity {
            Some(popularity) => popularity.sample(&mut rng) as u32,
            None => place / settings.gsp_prompts_per_group,
        }));
        if !settings.gsp_ordered && !dataset.disable_shuffle {
            order.shuffle(&mut rng);
        }
        Ok(Self { settings, order, prefix_tokens })
    }

    /// The text of each turn, and the length of every reply.
    pub fn draw(&self, arrival: u64, rng: &mut impl Rng) -> (Vec<Text>, u32) {
        let settings = &self.settings;
        let group = self.order[(arrival % self.order.len() as u64) as usize];
        let mut length = |most: u32| rng.random_range(up_to(most, settings.gsp_range_ratio));
        let turns = (0..settings.gsp_num_turns).map(|turn| {
            let prefix = if turn == 0 { self.prefix_tokens[group as usize] } else { 0 };
            Text::new(prefix + length(settings.gsp_question_len), [(Block::Prefix(group.into()), prefix)])
        });
        (turns.collect(), length(settings.gsp_output_len))
    }
}
