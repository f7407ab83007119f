//! TraceLab's rounds of Claude Code and Codex, and its replayer's table. Each says how much of a prompt was cached.

use super::cells::{self, MILLISECONDS, at, items, moment, name_of, needed, needed_tokens};
use super::gathering::Gathering;
use super::timeline::{self, Call};
use crate::error::Result;
use crate::record::Nanos;
use crate::workload::datasets::rejection::{RowResult, refuse};
use crate::workload::files::{DataFile, DataRow, GO_ON, Span};
use crate::workload::sessions::{Forest, Growth, Node, Place, Script, Wait};
use indexmap::IndexMap;
use serde_json::Value;
use std::collections::HashMap;
use std::ops::Range;

/// A shorter call cannot have run a sub-agent.
const SHORTEST_AGENT_CALL: Nanos = Nanos::millis(10_000);

#[derive(Clone, Copy)]
struct Round {
    order: u32,
    input_tokens: u32,
    cached_tokens: u32,
    output_tokens: u32,
    is_tool_result: bool,
    calls_tool: bool,
    start: Nanos,
    end: Nanos,
}

struct TableRow {
    round: Round,
    wait_after: Nanos,
    arrival: Option<Nanos>,
}

struct Recorded {
    span: Span,
    /// Its user and project.
    owner: String,
    rounds: Vec<Round>,
    /// When it had sub-agents at work, and the round that started them.
    windows: Vec<(Range<Nanos>, u32)>,
    /// Codex's one such time, from its first spawn.
    spawned: Option<(Nanos, u32)>,
}

/// A prompt that keeps so much of the one before, which had a reply of so many tokens.
pub fn next_prompt(forest: &mut Forest, before: Option<(Place, u32)>, cached_tokens: u32, growth: Growth) -> Place {
    let kept = forest.prefix(before.map(|(prompt, _)| prompt), cached_tokens.min(growth.to));
    forest.grow(kept, Growth { reply_tokens: before.map_or(0, |(_, reply_tokens)| reply_tokens), ..growth })
}

impl Round {
    fn prompt(self, forest: &mut Forest, before: Option<(Place, u32)>) -> Place {
        let growth = Growth { to: self.input_tokens, is_tool_result: self.is_tool_result, ..Growth::default() };
        next_prompt(forest, before, self.cached_tokens, growth)
    }
}

pub fn read_table(file: &DataFile, gathering: &mut Gathering) -> Result<()> {
    let mut sessions = IndexMap::<String, (Span, Vec<TableRow>)>::new();
    file.scan(|span, row| {
        let (name, round) = at(file, span, row_of_table(&row))?;
        sessions.entry(name).or_insert((span, Vec::new())).1.push(round);
        GO_ON
    })?;
    for (span, mut rounds) in sessions.into_values() {
        rounds.sort_by_key(|row| row.round.order);
        let mut script = Script { began: rounds[0].arrival, ..Script::default() };
        let mut before = None;
        let mut wait = None;
        for &TableRow { round, wait_after, .. } in &rounds {
            let prompt = round.prompt(&mut gathering.forest, before);
            let node = Node::new(prompt, gathering.output_tokens(round.output_tokens), Vec::from_iter(wait));
            let turn = script.add(Node { is_final: script.nodes.len() + 1 == rounds.len(), ..node });
            before = Some((prompt, round.output_tokens));
            wait = Some(Wait::after(Some(turn), wait_after));
        }
        at(file, span, gathering.offer(script, || file.content.place(span)))?;
    }
    Ok(())
}

/// What a spreadsheet adds would otherwise be read as a session, or as a far shorter wait.
fn check_is_plain(row: &DataRow, session: &str) -> RowResult<()> {
    if ["total", "totals", "grand total", "sum"].contains(&session.to_lowercase().as_str()) {
        return Err(refuse("this row looks like a sum of the others; delete it, or rename its session"));
    }
    let has_point = |column: &&str| {
        let after_point = row.get(&[column]).and_then(|cell| cell.as_str()?.trim().split_once('.'));
        after_point.is_some_and(|(_, digits)| digits.len() == 3)
    };
    let groups_by_points = ["prefix_len", "input_len", "output_len"].iter().any(has_point);
    match ["tool_wait_after_ms", "arrival_time"].into_iter().find(has_point).filter(|_| groups_by_points) {
        Some(column) => {
            Err(refuse(format_args!("the point in {column:?} may group thousands; write it with no separator")))
        }
        None => Ok(()),
    }
}

/// With the name of its session.
fn row_of_table(row: &DataRow) -> RowResult<(String, TableRow)> {
    let name = needed(Ok(row.get(&["session_id", "id"])), "session_id")?;
    check_is_plain(row, &name_of(name))?;
    let cached_tokens = needed_tokens(row, "prefix_len")?;
    let round = Round {
        order: needed_tokens(row, "round_idx")?,
        input_tokens: cached_tokens + needed_tokens(row, "input_len")?,
        cached_tokens,
        output_tokens: needed_tokens(row, "output_len")?,
        is_tool_result: true,
        calls_tool: true,
        start: Nanos::ZERO,
        end: Nanos::ZERO,
    };
    let wait_after = cells::time(row, "tool_wait_after_ms", MILLISECONDS)?.unwrap_or_default();
    let arrival = cells::time(row, "arrival_time", MILLISECONDS)?;
    Ok((name_of(name), TableRow { round, wait_after, arrival }))
}

pub fn read_rounds(file: &DataFile, gathering: &mut Gathering) -> Result<()> {
    let mut sessions = IndexMap::<String, Recorded>::new();
    file.scan(|span, row| {
        let name = at(file, span, needed(Ok(row.get(&["session_id"])), "session_id"))?;
        let owner = || format!("{:?} {:?}", row.text("user"), row.text("project"));
        let new = || Recorded { span, owner: owner(), rounds: Vec::new(), windows: Vec::new(), spawned: None };
        at(file, span, sessions.entry(name_of(name)).or_insert_with(new).add(&row))?;
        GO_ON
    })?;
    let mut sessions = Vec::from_iter(sessions.into_values());
    sessions.iter_mut().for_each(Recorded::put_in_order);
    let parents = parents(&sessions);
    let mut children = vec![Vec::new(); sessions.len()];
    for (child, parent) in parents.iter().enumerate() {
        parent.iter().for_each(|&(parent, round)| children[parent].push((child, round)));
    }
    for (root, session) in sessions.iter().enumerate().filter(|&(place, _)| parents[place].is_none()) {
        let script = script_of(root, &sessions, &children, gathering);
        at(file, session.span, gathering.offer(script, || file.content.place(session.span)))?;
    }
    Ok(())
}

impl Recorded {
    fn add(&mut self, row: &DataRow) -> RowResult<()> {
        let events = items(row.get(&["timing_events"]).unwrap_or(&Value::Null));
        let last_of = |kinds: &[&str]| {
            let of_kind = events.iter().filter(|event| kinds.iter().any(|kind| event["event_type"] == *kind));
            let timed = of_kind.filter(|event| !event["timestamp"].is_null());
            let all = timed.map(|event| Ok((moment(&event["timestamp"])?, event["event_type"] == "tool_result")));
            all.collect::<RowResult<Vec<_>>>().map(|all| all.into_iter().max())
        };
        let input = last_of(&["user_message", "tool_result"])?;
        let output = last_of(&["text", "reasoning", "tool_call"])?;
        let start = input.or(output).map_or(Nanos::ZERO, |(at, _)| at);
        let order = needed_tokens(row, "round_index")?;
        let tools = items(row.get(&["tools"]).unwrap_or(&Value::Null));
        self.rounds.push(Round {
            order,
            input_tokens: needed_tokens(row, "input_tokens_total")?,
            cached_tokens: cells::tokens(row, "prefix_tokens")?.unwrap_or(0),
            output_tokens: needed_tokens(row, "output_tokens")?,
            is_tool_result: input.is_some_and(|(_, is_result)| is_result),
            calls_tool: !tools.is_empty() || events.iter().any(|event| event["event_type"] == "tool_call"),
            start,
            end: output.map_or(start, |(at, _)| at),
        });
        for tool in tools {
            let time = |name: &str| moment(&tool[name]).ok();
            match (tool["tool_name"].as_str(), time("emitted_at"), time("result_at")) {
                (Some("Agent" | "Task"), Some(from), Some(to)) => self.windows.push((from..to, order)),
                (Some("spawn_agent"), Some(from), _) => _ = self.spawned.get_or_insert((from, order)),
                (Some("wait_agent"), _, Some(to)) => {
                    self.windows.extend(self.spawned.map(|(from, order)| (from..to, order)))
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A round with no times of its own follows the one before at once.
    fn put_in_order(&mut self) {
        self.rounds.sort_by_key(|round| round.order);
        let mut earliest =
            self.rounds.iter().map(|round| round.start).find(|&start| start > Nanos::ZERO).unwrap_or_default();
        for round in &mut self.rounds {
            round.start = round.start.max(earliest);
            round.end = round.end.max(round.start);
            earliest = round.end;
        }
    }

    fn time(&self) -> Range<Nanos> {
        self.rounds[0].start..self.rounds[self.rounds.len() - 1].end
    }
}

/// The trace links no sub-agent to its parent. A session is taken for one where it lies wholly within a call that starts
/// agents, of the same user and project; the tightest such call wins. Each is the parent's place and round.
fn parents(sessions: &[Recorded]) -> Vec<Option<(usize, u32)>> {
    let mut by_owner = HashMap::<&str, Vec<(&Range<Nanos>, usize, u32)>>::new();
    for (place, session) in sessions.iter().enumerate() {
        let long = session.windows.iter().filter(|(time, _)| time.end - time.start >= SHORTEST_AGENT_CALL);
        by_owner.entry(&session.owner).or_default().extend(long.map(|(time, round)| (time, place, *round)));
    }
    let parent_of = |child: &Recorded| {
        let own = child.time();
        // A parent begins first, so no sessions can be each other's.
        let holds_it = |&&(time, parent, _): &&(&Range<Nanos>, usize, u32)| {
            time.start <= own.start && own.end <= time.end && sessions[parent].time().start < own.start
        };
        let tightest = by_owner[&*child.owner].iter().filter(holds_it).min_by_key(|(time, ..)| time.end - time.start);
        tightest.map(|&(_, parent, round)| (parent, round))
    };
    sessions.iter().map(parent_of).collect()
}

fn script_of(root: usize, sessions: &[Recorded], children: &[Vec<(usize, u32)>], gathering: &mut Gathering) -> Script {
    let mut script = Script { began: Some(sessions[root].time().start), ..Script::default() };
    // Each agent's session, and the agent and round that started it.
    let mut agents = vec![(root, None)];
    let mut rounds = Vec::new();
    let mut agent = 0;
    while let Some(&(session, _)) = agents.get(agent as usize) {
        rounds.extend(sessions[session].rounds.iter().map(|&round| (agent, round)));
        for &(child, round) in &children[session] {
            script.add_agent(agent);
            agents.push((child, Some((agent, round))));
        }
        agent += 1;
    }
    rounds.sort_by_key(|(_, round)| round.start);
    let turns = HashMap::<_, _>::from_iter(rounds.iter().map(|(agent, round)| (*agent, round.order)).zip(0..));
    let call = |&(agent, Round { start, end, .. }): &(u32, Round)| {
        let spawned_by = agents[agent as usize].1.and_then(|spawner| turns.get(&spawner).copied());
        Call { agent, start, end, spawned_by }
    };
    let waits = timeline::waits(&Vec::from_iter(rounds.iter().map(call)));
    let mut latest = vec![None; agents.len()];
    for ((agent, round), waits) in rounds.into_iter().zip(waits) {
        let prompt = round.prompt(&mut gathering.forest, latest[agent as usize]);
        latest[agent as usize] = Some((prompt, round.output_tokens));
        let node = Node::new(prompt, gathering.output_tokens(round.output_tokens), waits);
        script.add(Node { agent, took: round.end - round.start, is_final: !round.calls_tool, ..node });
    }
    script
}
