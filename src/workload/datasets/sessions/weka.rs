//! Weka's traces, as kv-cache-tester and SemiAnalysis write them: one session in each row, with lengths and hash ids.

use super::blocks::{BlockIndex, Blocks};
use super::cells::{MILLISECONDS, SECONDS, at, in_unit};
use super::chains::{Link, predecessors};
use super::gathering::{Gathering, MOST_REQUESTS, too_many_requests};
use super::timeline::{self, Call};
use crate::error::Result;
use crate::record::Nanos;
use crate::workload::datasets::rejection::{RowResult, refuse};
use crate::workload::files::{DataFile, GO_ON};
use crate::workload::sessions::{Growth, Node, Script};
use serde::Deserialize;
use std::collections::HashSet;

const USUAL_BLOCK: u32 = 64;

#[derive(Deserialize)]
struct Trace {
    block_size: Option<u32>,
    hash_id_scope: Option<Scope>,
    tool_tokens: Option<u32>,
    system_tokens: Option<u32>,
    requests: Vec<Item>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Scope {
    Local,
    Global,
}

/// A request, or the marker of a sub-agent with its own.
#[derive(Deserialize)]
struct Item {
    t: f64,
    #[serde(rename = "type")]
    kind: Option<String>,
    model: Option<String>,
    #[serde(rename = "in")]
    input: Option<u32>,
    #[serde(rename = "out")]
    output: Option<u32>,
    hash_ids: Option<Vec<u64>>,
    api_time: Option<f64>,
    input_types: Option<Vec<String>>,
    stop: Option<String>,
    requests: Option<Vec<Item>>,
    duration_ms: Option<f64>,
    tool_tokens: Option<u32>,
    system_tokens: Option<u32>,
}

/// The requests of the main agent or of a marked sub-agent, which may be those of several agents.
#[derive(Clone, Copy)]
struct List {
    /// The list that has its marker, and the request that stands before that.
    parent: Option<usize>,
    spawned_by: Option<usize>,
    system_tokens: u32,
    /// What its times count from.
    origin: Nanos,
    /// When its parent had its result.
    end: Nanos,
}

struct Request {
    /// Its place in the file's order.
    number: usize,
    list: usize,
    start: Nanos,
    end: Nanos,
    model: String,
    blocks: Blocks,
    output_tokens: u32,
    /// `None` where the trace does not say.
    has_tool_result: Option<bool>,
    calls_tool: Option<bool>,
}

struct Flattened {
    block_size: u32,
    lists: Vec<List>,
    requests: Vec<Request>,
}

pub fn read(file: &DataFile, gathering: &mut Gathering) -> Result<()> {
    file.scan_json(|span, trace: Trace| {
        let script = at(file, span, script_of(trace, gathering))?;
        let place = || format!("{}, {}", file.content.name, file.content.place(span));
        at(file, span, gathering.offer(script, place))?;
        GO_ON
    })
}

fn script_of(trace: Trace, gathering: &mut Gathering) -> RowResult<Script> {
    let block_size = trace.block_size.unwrap_or(USUAL_BLOCK);
    if block_size == 0 {
        return Err(refuse("\"block_size\" must be above 0"));
    }
    let system_tokens = head_tokens(trace.tool_tokens, trace.system_tokens);
    let main = List { parent: None, spawned_by: None, system_tokens, origin: Nanos::ZERO, end: Nanos::NEVER };
    let mut flat = Flattened { block_size, lists: Vec::new(), requests: Vec::new() };
    flat.add_list(main, trace.requests)?;
    flat.requests.sort_by_key(|request| request.start);
    let Flattened { lists, requests, .. } = &flat;
    gathering.note_models(HashSet::<&str>::from_iter(requests.iter().map(|request| &*request.model)).len());

    let earlier = flat.predecessors();
    let mut script = Script::default();
    let calls = flat.calls(&earlier, &mut script);
    let mut own_blocks = BlockIndex::default();
    for (turn, (request, waits)) in requests.iter().zip(timeline::waits(&calls)).enumerate() {
        let before = earlier[turn].map(|earlier| &requests[earlier]);
        let is_tool_result = request.has_tool_result.or(before.and_then(|before| before.calls_tool)) == Some(true);
        let growth = Growth {
            system_tokens: lists[request.list].system_tokens,
            reply_tokens: before.map_or(0, |before| before.output_tokens.max(1)),
            is_tool_result,
            ..Growth::default()
        };
        let index =
            if trace.hash_id_scope == Some(Scope::Global) { &mut gathering.shared_blocks } else { &mut own_blocks };
        let prompt = index.add(&mut gathering.forest, &request.blocks, growth);
        script.add(Node {
            agent: calls[turn].agent,
            took: request.end - request.start,
            is_final: request.calls_tool != Some(true),
            ..Node::new(prompt, gathering.output_tokens(request.output_tokens), waits)
        });
        let callers = earlier[turn].filter(|_| is_tool_result).into_iter().chain(calls[turn].spawned_by);
        callers.filter(|&caller| caller < turn).for_each(|caller| script.nodes[caller].is_final = false);
    }
    Ok(script)
}

fn head_tokens(tools: Option<u32>, system: Option<u32>) -> u32 {
    tools.unwrap_or(0).saturating_add(system.unwrap_or(0))
}

impl Flattened {
    fn add_list(&mut self, list: List, items: Vec<Item>) -> RowResult<()> {
        let place = self.lists.len();
        self.lists.push(list);
        let mut last_request = list.spawned_by;
        for item in items {
            let number = self.requests.len();
            let start = list.origin + in_unit(item.t, SECONDS, "t")?;
            if item.kind.as_deref() == Some("subagent") {
                self.add_sub_agent(item, start, place, last_request)?;
                continue;
            } else if number == MOST_REQUESTS {
                return Err(refuse(too_many_requests()));
            }
            let lengths = item.input.zip(item.output);
            let missing = || refuse(format!("the request at t = {} needs \"in\" and \"out\"", item.t));
            let (input_tokens, output_tokens) = lengths.ok_or_else(missing)?;
            let kinds = item.input_types.filter(|kinds| !kinds.is_empty());
            self.requests.push(Request {
                number,
                list: place,
                start,
                end: start + in_unit(item.api_time.unwrap_or(0.0), SECONDS, "api_time")?,
                model: item.model.unwrap_or_default(),
                blocks: Blocks::new(item.hash_ids.unwrap_or_default(), self.block_size, input_tokens),
                output_tokens,
                has_tool_result: kinds.map(|kinds| kinds.iter().any(|kind| kind == "tool_result")),
                calls_tool: item.stop.filter(|stop| !stop.is_empty()).map(|stop| stop == "tool_use"),
            });
            last_request = Some(number);
        }
        Ok(())
    }

    fn add_sub_agent(&mut self, marker: Item, start: Nanos, parent: usize, spawned_by: Option<usize>) -> RowResult<()> {
        let items = marker.requests.unwrap_or_default();
        // The original corpus counts inner times from the spawn, and later ones from the trace's start.
        let earliest_s = items.iter().map(|item| item.t).fold(f64::INFINITY, f64::min);
        let origin = if earliest_s < start.as_secs() / 2.0 { start } else { Nanos::ZERO };
        let duration = marker.duration_ms.map(|ms| in_unit(ms, MILLISECONDS, "duration_ms")).transpose()?;
        let system_tokens = head_tokens(marker.tool_tokens, marker.system_tokens);
        let end = duration.map_or(Nanos::NEVER, |duration| start + duration);
        self.add_list(List { parent: Some(parent), spawned_by, system_tokens, origin, end }, items)
    }

    /// For each request, the one before it of its own agent.
    fn predecessors(&self) -> Vec<Option<usize>> {
        let mut by_list = vec![Vec::new(); self.lists.len()];
        self.requests.iter().enumerate().for_each(|(turn, request)| by_list[request.list].push(turn));
        let mut all = vec![None; self.requests.len()];
        for turns in by_list {
            let link = |&turn: &usize| {
                let Request { blocks, model, start, end, .. } = &self.requests[turn];
                Link { prefixes: blocks.full(), model, start: *start, end: *end }
            };
            for (&turn, earlier) in turns.iter().zip(predecessors(&Vec::from_iter(turns.iter().map(link)))) {
                all[turn] = earlier.map(|earlier| turns[earlier]);
            }
        }
        all
    }

    /// Each chain becomes an agent of the script. The first of a list is the parent of its others.
    fn calls(&self, earlier: &[Option<usize>], script: &mut Script) -> Vec<Call> {
        let mut turn_of = vec![0; self.requests.len()];
        self.requests.iter().enumerate().for_each(|(turn, request)| turn_of[request.number] = turn);
        let mut first_agents = vec![None; self.lists.len()];
        let mut calls: Vec<Call> = Vec::new();
        for (request, earlier) in self.requests.iter().zip(earlier) {
            let list = self.lists[request.list];
            let mut spawned_by = None;
            let agent = match (earlier, first_agents[request.list], list.parent) {
                (Some(earlier), ..) => calls[*earlier].agent,
                (None, Some(first), _) => script.add_agent(first),
                (None, None, None) => 0,
                (None, None, Some(parent)) => {
                    spawned_by = list.spawned_by.map(|number| turn_of[number]);
                    script.add_agent(first_agents[parent].unwrap_or(0))
                }
            };
            first_agents[request.list].get_or_insert(agent);
            calls.push(Call {
                agent,
                start: request.start,
                end: request.end.min(list.end).max(request.start),
                spawned_by,
            });
        }
        calls
    }
}
