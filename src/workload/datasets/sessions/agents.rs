//! Made-up sessions of an agent that calls tools, answers its user, starts sub-agents and compacts its history.

use super::cells::nowhere;
use super::gathering::Gathering;
use crate::error::{Result, require};
use crate::record::Nanos;
use crate::settings::{AgentShape, MOST_TOKENS};
use crate::workload::sessions::{Growth, Node, Place, Script, Wait};
use crate::workload::streams::{Stream, generator};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use std::ops::RangeInclusive;
use std::time::Duration;

/// A longer run plays these again, with other words.
const MOST_SESSIONS: u64 = 2_000;
const MOST_REQUESTS: usize = 200_000;
const SUB_AGENTS: RangeInclusive<u32> = 2..=4;
const TURNS_OF_SUB_AGENT: u32 = 4;
/// In standard deviations. One draw further out could be longer than any context.
const FURTHEST_DRAW: f64 = 3.0;

struct Author<'a, 'b> {
    gathering: &'a mut Gathering<'b>,
    shape: AgentShape,
    rng: ChaCha8Rng,
    /// The end of what all agents share.
    system: Option<Place>,
    script: Script,
}

pub fn make(gathering: &mut Gathering) -> Result<()> {
    let shape = gathering.context.settings.agents.shape();
    require!(
        shape.system_tokens + shape.context_tokens < shape.compact_at,
        "--agent-compact-at must be above the {} tokens that a session begins with",
        shape.system_tokens + shape.context_tokens
    );
    let wanted = gathering.context.wanted.unwrap_or(u64::MAX).min(MOST_SESSIONS);
    let head =
        Growth { to: shape.system_tokens + MOST_TOKENS, system_tokens: shape.system_tokens, ..Growth::default() };
    let whole = gathering.forest.grow(None, head);
    let system = gathering.forest.prefix(Some(whole), shape.system_tokens);
    let rng = generator(gathering.context.seed(), Stream::Sessions);
    let mut author = Author { gathering, shape, rng, system, script: Script::default() };
    let mut requests = 0;
    for number in 1..=MOST_SESSIONS {
        let turns = author.count(shape.turns);
        author.add_agent(0, turns, Vec::new());
        let script = std::mem::take(&mut author.script);
        requests += script.nodes.len();
        author.gathering.offer(script, || format!("number {number}")).map_err(nowhere)?;
        if author.gathering.session_count() as u64 >= wanted || requests >= MOST_REQUESTS {
            break;
        }
    }
    Ok(())
}

impl Author<'_, '_> {
    /// Lognormal, with this mean.
    fn draw(&mut self, mean: f64) -> f64 {
        let sigma = self.shape.spread;
        let normal = self.rng.sample::<f64, _>(StandardNormal).clamp(-FURTHEST_DRAW, FURTHEST_DRAW);
        mean * (sigma * normal - sigma * sigma / 2.0).exp()
    }

    fn count(&mut self, mean: u32) -> u32 {
        (self.draw(mean.into()).round() as u32).clamp(1, MOST_TOKENS)
    }

    fn time(&mut self, mean: Duration) -> Nanos {
        Nanos::from_secs(self.draw(mean.as_secs_f64()))
    }

    /// Returns its last turn. A sub-agent opens with a task as long as any other message, and speaks only to tools.
    fn add_agent(&mut self, agent: u32, turns: u32, mut waits: Vec<Wait>) -> usize {
        let AgentShape { system_tokens, context_tokens, input_tokens, compact_at, .. } = self.shape;
        let opening_tokens = if agent == 0 { context_tokens } else { input_tokens };
        // Where the history ends, and how the next prompt goes on from it.
        let mut history = None;
        let mut turn = 0;
        for number in 1..=turns {
            let drawn = self.count(self.shape.output_tokens);
            let output_tokens = self.gathering.output_tokens(drawn);
            let room = compact_at.saturating_sub(output_tokens);
            let (from, growth) = history.filter(|(_, growth): &(_, Growth)| growth.to <= room).unwrap_or_else(|| {
                // The first message, or the summary that takes the history's place.
                let to = (system_tokens + self.count(opening_tokens)).min(room).max(system_tokens + 1);
                (self.system, Growth { to, ..Growth::default() })
            });
            let prompt = self.gathering.forest.grow(from, growth);
            let calls_tool = number < turns && (agent > 0 || self.rng.random_bool(self.shape.tool_share));
            turn = self.script.add(Node { agent, is_final: !calls_tool, ..Node::new(prompt, output_tokens, waits) });

            let think_time = self.time(if calls_tool { self.shape.tool_time } else { self.shape.user_time });
            let spawns = calls_tool && agent == 0 && self.rng.random_bool(self.shape.spawn_share);
            waits = if spawns { self.add_sub_agents(turn) } else { vec![Wait::after(Some(turn), think_time)] };
            let to = growth.to + output_tokens + self.count(input_tokens);
            history =
                Some((Some(prompt), Growth { to, reply_tokens: output_tokens, is_tool_result: calls_tool, ..growth }));
        }
        turn
    }

    /// Returns the waits for their ends.
    fn add_sub_agents(&mut self, spawner: usize) -> Vec<Wait> {
        let count = self.rng.random_range(SUB_AGENTS);
        let mut add = |_| {
            let agent = self.script.add_agent(0);
            let turns = self.count(TURNS_OF_SUB_AGENT);
            Wait::after(Some(self.add_agent(agent, turns, vec![Wait::after(Some(spawner), Nanos::ZERO)])), Nanos::ZERO)
        };
        (0..count).map(&mut add).collect()
    }
}
