use super::values::{MOST_TOKENS, Seconds, number, share, whole};
use serde::Serialize;
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentPreset {
    /// A long shared prompt, quick tools and long replies
    Coding,
    /// A long context of its own, slow tools, short replies and more sub-agents
    Research,
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Synthetic agents")]
pub struct AgentSettings {
    /// Sets the defaults of the flags below, shown as [coding, research]. Lengths, times and turns are means
    #[arg(long, value_name = "NAME", default_value = "coding")]
    pub agent_preset: AgentPreset,
    /// The main agent's requests in a session [coding: 22, research: 15]
    #[arg(long, value_name = "N", value_parser = whole(1..=10_000u32))]
    pub agent_turns: Option<u32>,
    /// Length of the system prompt and tools, which all sessions share [32000, 2000]
    #[arg(long, value_name = "TOKENS", value_parser = whole(0..=MOST_TOKENS))]
    pub agent_system_len: Option<u32>,
    /// Length of a session's first message [15000, 45000]
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS))]
    pub agent_context_len: Option<u32>,
    /// Length of each later message or tool result [6000, 3000]
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS))]
    pub agent_input_len: Option<u32>,
    /// Length of each reply [1000, 300]
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS))]
    pub agent_output_len: Option<u32>,
    /// The share of replies that call a tool; the others go to the user [70%, 90%]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub agent_tool_share: Option<f64>,
    /// The share of tool calls that start two to four sub-agents, and wait for them [2%, 10%]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub agent_spawn_share: Option<f64>,
    /// How long a tool takes [2.5s, 25s]
    #[arg(long, value_name = "TIME", value_parser = Seconds::or_zero)]
    pub agent_tool_time: Option<Seconds>,
    /// The user's think time [40s]
    #[arg(long, value_name = "TIME", value_parser = Seconds::or_zero)]
    pub agent_user_time: Option<Seconds>,
    /// Replace a history with a summary when it would grow past this length [167000]
    #[arg(long, value_name = "TOKENS", value_parser = whole(2..=MOST_TOKENS))]
    pub agent_compact_at: Option<u32>,
    /// The sigma of the lognormal distributions; with 0, every value equals its mean
    #[arg(long, value_name = "X", default_value_t = 0.6, value_parser = number(0.0..=3.0))]
    pub agent_spread: f64,
}

/// The flags, with the preset's values where none was given.
#[derive(Debug, Clone, Copy)]
pub struct AgentShape {
    pub turns: u32,
    pub system_tokens: u32,
    pub context_tokens: u32,
    pub input_tokens: u32,
    pub output_tokens: u32,
    pub tool_share: f64,
    pub spawn_share: f64,
    pub tool_time: Duration,
    pub user_time: Duration,
    pub compact_at: u32,
    pub spread: f64,
}

impl AgentSettings {
    pub fn shape(&self) -> AgentShape {
        fn by_preset<T>(preset: AgentPreset, coding: T, research: T) -> T {
            if preset == AgentPreset::Coding { coding } else { research }
        }
        let preset = self.agent_preset;
        let time = |given: Option<Seconds>, usual_s| given.map_or(Duration::from_secs_f64(usual_s), |time| time.0);
        AgentShape {
            turns: self.agent_turns.unwrap_or(by_preset(preset, 22, 15)),
            system_tokens: self.agent_system_len.unwrap_or(by_preset(preset, 32_000, 2_000)),
            context_tokens: self.agent_context_len.unwrap_or(by_preset(preset, 15_000, 45_000)),
            input_tokens: self.agent_input_len.unwrap_or(by_preset(preset, 6_000, 3_000)),
            output_tokens: self.agent_output_len.unwrap_or(by_preset(preset, 1_000, 300)),
            tool_share: self.agent_tool_share.unwrap_or(by_preset(preset, 0.7, 0.9)),
            spawn_share: self.agent_spawn_share.unwrap_or(by_preset(preset, 0.02, 0.1)),
            tool_time: time(self.agent_tool_time, by_preset(preset, 2.5, 25.0)),
            user_time: time(self.agent_user_time, 40.0),
            compact_at: self.agent_compact_at.unwrap_or(167_000),
            spread: self.agent_spread,
        }
    }
}
