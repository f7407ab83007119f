use super::values::{MOST_TOKENS, number, share, whole};
use crate::error::{Result, require};
use serde::Serialize;
use std::ops::RangeInclusive;
use std::time::Duration;

const MOST_TURNS: u32 = 10_000;
const DEFAULT_TURNS: u32 = 3;

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Conversations")]
pub struct ConversationSettings {
    /// Send conversations, in which each reply becomes part of the next request
    #[arg(long)]
    pub multi_turn: bool,
    /// Turns in each conversation [default: 3 for random, and all for a file]
    #[arg(long, value_name = "N", requires = "multi_turn", value_parser = whole(1..=MOST_TURNS))]
    pub multi_turn_num_turns: Option<u32>,
    /// The fewest turns in a random conversation; a file's shorter conversations are skipped
    #[arg(long, value_name = "N", requires = "multi_turn", value_parser = whole(0..=MOST_TURNS))]
    pub multi_turn_min_turns: Option<u32>,
    /// The most turns in a random conversation; a file's longer conversations are cut
    #[arg(long, value_name = "N", requires = "multi_turn", value_parser = whole(0..=MOST_TURNS))]
    pub multi_turn_max_turns: Option<u32>,
    /// Overrides --max-concurrency
    #[arg(long, value_name = "N", requires = "multi_turn", value_parser = whole(1..=10_000_000usize))]
    #[serde(skip)]
    pub multi_turn_concurrency: Option<usize>,
    /// Think time from the end of a reply to the next turn
    #[arg(long, value_name = "MS", default_value_t = 0.0, requires = "multi_turn", value_parser = number(0.0..=1e9))]
    pub multi_turn_delay_ms: f64,
    /// The length of each random message after the first [default: --random-input-len]
    #[arg(long, value_name = "TOKENS", requires = "multi_turn", value_parser = whole(0..=MOST_TOKENS))]
    pub per_turn_input_len: Option<u32>,
    /// Send no history; this share of each random turn is a prefix common to all conversations
    #[arg(long, value_name = "SHARE", default_value = "0", requires = "multi_turn", value_parser = share)]
    pub multi_turn_prefix_global_ratio: f64,
    /// Send no history; this share of each random turn is a prefix common to its own conversation
    #[arg(long, value_name = "SHARE", default_value = "0", requires = "multi_turn", value_parser = share)]
    pub multi_turn_prefix_conversation_ratio: f64,
}

impl ConversationSettings {
    pub fn think_time(&self) -> Duration {
        Duration::from_secs_f64(self.multi_turn_delay_ms / 1e3)
    }

    pub fn keeps_history(&self) -> bool {
        self.multi_turn_prefix_global_ratio + self.multi_turn_prefix_conversation_ratio == 0.0
    }

    pub fn random_turns(&self) -> RangeInclusive<u32> {
        let usual = self.multi_turn_num_turns.unwrap_or(DEFAULT_TURNS);
        let fewest = self.multi_turn_min_turns;
        let most = self.multi_turn_max_turns;
        fewest.unwrap_or(usual.min(most.unwrap_or(usual)))..=most.unwrap_or(usual.max(fewest.unwrap_or(usual)))
    }

    /// One turn is no conversation, unless that is asked for.
    pub fn turns_from_file(&self) -> RangeInclusive<u32> {
        let most = self.multi_turn_max_turns.or(self.multi_turn_num_turns).unwrap_or(MOST_TURNS);
        self.multi_turn_min_turns.unwrap_or(most.min(2))..=most
    }

    pub(super) fn resolve(&mut self, is_random: bool) -> Result<()> {
        // To vLLM's Rust client, 0 means the default.
        for flag in [&mut self.multi_turn_min_turns, &mut self.multi_turn_max_turns, &mut self.per_turn_input_len] {
            flag.take_if(|count| *count == 0);
        }
        let turns = if is_random { self.random_turns() } else { self.turns_from_file() };
        require!(!turns.is_empty(), "--multi-turn-min-turns must not be above the most turns, {}", turns.end());
        require!(
            self.multi_turn_prefix_global_ratio + self.multi_turn_prefix_conversation_ratio < 1.0,
            "the two --multi-turn-prefix ratios must add up to less than 1"
        );
        require!(
            is_random || (self.keeps_history() && self.per_turn_input_len.is_none()),
            "--per-turn-input-len and the --multi-turn-prefix ratios are for --dataset-name random"
        );
        Ok(())
    }
}
