//! The flags of SGLang's `generated-shared-prefix`: groups of questions, each group after one system prompt.

use super::values::{MOST_TOKENS, number, whole};
use crate::error::{Result, require};
use serde::Serialize;

pub(super) const MOST_IN_GROUPS: u32 = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupDistribution {
    Uniform,
    Zipf,
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "SGLang's shared prefixes")]
pub struct GroupSettings {
    /// How many different system prompts there are
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = whole(1..=MOST_IN_GROUPS))]
    pub gsp_num_groups: u32,
    /// Requests for each system prompt. With the groups, this sets the number of requests
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = whole(1..=MOST_IN_GROUPS))]
    pub gsp_prompts_per_group: u32,
    /// The length of each system prompt
    #[arg(long, value_name = "TOKENS", default_value_t = 2048, value_parser = whole(0..=MOST_TOKENS))]
    pub gsp_system_prompt_len: u32,
    /// The length of each question
    #[arg(long, value_name = "TOKENS", default_value_t = 128, value_parser = whole(1..=MOST_TOKENS))]
    pub gsp_question_len: u32,
    /// Reply length
    #[arg(long, value_name = "TOKENS", default_value_t = 256, value_parser = whole(1..=MOST_TOKENS))]
    pub gsp_output_len: u32,
    /// Draw each of those lengths evenly from LEN*R to LEN
    #[arg(long, value_name = "R", default_value_t = 1.0, value_parser = number(0.0..=1.0))]
    pub gsp_range_ratio: f64,
    /// Questions in each conversation
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(1..=10_000u32))]
    pub gsp_num_turns: u32,
    /// Send one group after the other, and not in random order
    #[arg(long)]
    pub gsp_ordered: bool,
    /// How requests are shared among the groups
    #[arg(long, value_name = "HOW", default_value = "uniform")]
    pub gsp_group_distribution: GroupDistribution,
    /// With zipf, the k-th group's share is in proportion to 1/k^S
    #[arg(long, value_name = "S", value_parser = number(1e-9..=100.0))]
    pub gsp_zipf_alpha: Option<f64>,
    /// Has no effect: prompts are made as they are needed
    #[arg(long, hide = true)]
    #[serde(skip)]
    pub gsp_fast_prepare: bool,
}

impl GroupSettings {
    pub fn prompts(&self) -> u64 {
        u64::from(self.gsp_num_groups) * u64::from(self.gsp_prompts_per_group)
    }

    pub(super) fn check(&self) -> Result<()> {
        require!(
            self.gsp_zipf_alpha.is_some() == (self.gsp_group_distribution == GroupDistribution::Zipf),
            "--gsp-group-distribution zipf and --gsp-zipf-alpha need each other"
        );
        require!(
            self.prompts() <= MOST_IN_GROUPS.into(),
            "--gsp-num-groups times --gsp-prompts-per-group must be at most {MOST_IN_GROUPS}"
        );
        Ok(())
    }
}
