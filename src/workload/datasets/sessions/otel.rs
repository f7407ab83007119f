//! OpenTelemetry's GenAI spans. A session is a conversation or else a trace, and its model calls are its requests.

use super::cells::{at, items, moment, name_of};
use super::gathering::{Gathering, KnownMessage, hash};
use super::spans::{TraceSpan, spans_in};
use super::timeline;
use super::tracelab::next_prompt;
use crate::error::{Error, Result};
use crate::protocol::ToolCall;
use crate::record::Nanos;
use crate::workload::datasets::custom::DEFAULT_REPLY_TOKENS;
use crate::workload::datasets::messages::text_of;
use crate::workload::datasets::rejection::{RowResult, refuse};
use crate::workload::files::{DataFile, GO_ON, Span};
use crate::workload::sessions::{Growth, Node, Place, Script, StoredMembers, Wait};
use indexmap::IndexMap;
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

const INPUT_TOKENS: [&str; 3] = ["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"];
const OUTPUT_TOKENS: [&str; 3] =
    ["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"];
const CACHED_TOKENS: [&str; 3] = [
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
];
const CYCLE: &str = "the parents of a span lead back to it, in a cycle";

struct Call {
    span: Span,
    /// A hash of its trace's id and its own.
    id: u64,
    start: Nanos,
    end: Nanos,
    messages: Vec<Message>,
    /// These two stand for the messages where it has none.
    input_tokens: Option<u32>,
    cached_tokens: u32,
    output_tokens: u32,
    /// By which its reply is known in later prompts.
    reply_mark: Option<u64>,
    calls_tool: bool,
    members: Option<StoredMembers>,
}

struct Message {
    known: KnownMessage,
    /// For an assistant's: the mark of the reply that it may be, and its calls.
    as_reply: Option<(u64, Arc<[ToolCall]>)>,
}

#[derive(Default)]
struct Spans {
    sessions: IndexMap<String, Vec<Call>>,
    /// Of every span, with where it stands.
    parents: HashMap<u64, (u64, Span)>,
    models: HashSet<String>,
    count: u64,
    failed_calls: u64,
}

pub fn read(file: &DataFile, gathering: &mut Gathering) -> Result<()> {
    let mut spans = Spans::default();
    file.scan_json(|span, row: Value| {
        at(file, span, spans_in(&row).try_for_each(|each| spans.add(span, &each, gathering)))?;
        GO_ON
    })?;
    gathering.note_models(spans.models.len());
    if spans.failed_calls > 0 {
        gathering.note("model calls that had failed when they were recorded are left out".into());
    }
    for mut calls in std::mem::take(&mut spans.sessions).into_values() {
        let span = calls[0].span;
        let place = || format!("{}, {}", file.content.name, file.content.place(span));
        spans.keep_one_of_nested(&mut calls, file)?;
        if calls.iter().any(|call| call.messages.is_empty() && call.input_tokens.is_none()) {
            gathering.leave_out("with a call that has neither messages nor token counts", place);
            continue;
        }
        calls.sort_by_key(|call| call.start);
        let script = at(file, span, script_of(&calls, gathering))?;
        at(file, span, gathering.offer(script, place))?;
    }
    Ok(())
}

impl Spans {
    fn add(&mut self, span: Span, own: &TraceSpan, gathering: &mut Gathering) -> RowResult<()> {
        let trace = own.trace();
        let id_in =
            |field: &str| own.field(&[field]).map(name_of).filter(|id| !id.is_empty()).map(|id| hash((&trace, id)));
        let id = id_in("span_id").unwrap_or_else(|| hash(self.count));
        self.count += 1;
        self.parents.extend(id_in("parent_span_id").map(|parent| (id, (parent, span))));
        if !own.is_model_call() {
            return Ok(());
        } else if own.has_failed() {
            self.failed_calls += 1;
            return Ok(());
        }
        self.models.extend(own.attribute(&["gen_ai.request.model", "llm.model_name"]).map(name_of));
        let session = own.attribute(&["gen_ai.conversation.id"]).map_or(trace.clone(), name_of);
        self.sessions.entry(session).or_default().push(call_of(span, id, own, gathering)?);
        Ok(())
    }

    /// Two libraries may record one call, each in a span of its own. The inner one is kept, unless only the outer has
    /// the messages.
    fn keep_one_of_nested(&self, calls: &mut Vec<Call>, file: &DataFile) -> Result<()> {
        let places = HashMap::<u64, usize>::from_iter(calls.iter().map(|call| call.id).zip(0..));
        let mut doubles = HashSet::new();
        for call in calls.iter() {
            let parent_of = |id: &u64| self.parents.get(id).map(|(parent, _)| *parent);
            let mut ancestors = std::iter::successors(parent_of(&call.id), parent_of);
            let mut seen = HashSet::from([call.id]);
            let found = ancestors.find(|&ancestor| !seen.insert(ancestor) || places.contains_key(&ancestor));
            match found.map(|ancestor| (ancestor, places.get(&ancestor).map(|&place| &calls[place]))) {
                None => {}
                Some((_, Some(outer))) if outer.id != call.id => {
                    let knows_less = call.messages.is_empty() && !outer.messages.is_empty();
                    doubles.insert(if knows_less { call.id } else { outer.id });
                }
                Some((ancestor, _)) => return Err(self.cycle_at(ancestor, call, file)),
            }
        }
        // An export may also hold one span twice.
        let mut kept = HashSet::new();
        let first = calls[0].span;
        calls.retain(|call| !doubles.contains(&call.id) && kept.insert(call.id));
        if calls.is_empty() { Err(file.content.error(first, CYCLE)) } else { Ok(()) }
    }

    fn cycle_at(&self, id: u64, call: &Call, file: &DataFile) -> Error {
        file.content.error(self.parents.get(&id).map_or(call.span, |(_, span)| *span), CYCLE)
    }
}

fn call_of(span: Span, id: u64, own: &TraceSpan, gathering: &mut Gathering) -> RowResult<Call> {
    let time = |names: &[&str]| {
        own.field(names).ok_or_else(|| refuse(format!("a span has no {:?}", names[0]))).and_then(moment)
    };
    let start = time(&["start_time", "startTimeUnixNano"])?;
    let reply = own.output()?;
    let counted = reply.as_ref().map(|reply| gathering.count(reply)).transpose()?;
    let recorded = own.count(&OUTPUT_TOKENS).or(counted).or(own.count(&["gen_ai.request.max_tokens"]));
    let message = |message: Value| {
        let as_reply =
            mark_of(&message).filter(|_| message["role"] == "assistant").map(|mark| (mark, calls_of(&message)));
        Ok(Message { as_reply, known: gathering.know(message)? })
    };
    let messages: Vec<Message> = own.input()?.into_iter().map(message).collect::<RowResult<_>>()?;
    let finish = own.attribute(&["gen_ai.response.finish_reasons"]).map(Value::to_string).unwrap_or_default();
    Ok(Call {
        span,
        id,
        start,
        end: time(&["end_time", "endTimeUnixNano"])?.max(start),
        input_tokens: own.count(&INPUT_TOKENS),
        cached_tokens: own.count(&CACHED_TOKENS).unwrap_or(0),
        output_tokens: gathering.output_tokens(recorded.unwrap_or(DEFAULT_REPLY_TOKENS)),
        reply_mark: reply.as_ref().and_then(mark_of),
        calls_tool: finish.contains("tool") || reply.is_some_and(|reply| !calls_of(&reply).is_empty()),
        // The recorded count of a prompt with no messages has its tools in it.
        members: if messages.is_empty() { None } else { gathering.members(own.members())? },
        messages,
    })
}

fn calls_of(message: &Value) -> Arc<[ToolCall]> {
    let call = |call: &Value| {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        ToolCall {
            id: text(&call["id"]),
            name: text(&call["function"]["name"]),
            arguments: text(&call["function"]["arguments"]),
        }
    };
    items(&message["tool_calls"]).iter().map(call).collect()
}

/// Of its calls' ids, or else its text.
fn mark_of(reply: &Value) -> Option<u64> {
    let calls = calls_of(reply);
    let of_calls = (!calls.is_empty()).then(|| hash(Vec::from_iter(calls.iter().map(|call| &call.id))));
    of_calls.or_else(|| text_of(reply).filter(|text| !text.trim().is_empty()).map(|text| hash(text.trim())))
}

fn script_of(calls: &[Call], gathering: &mut Gathering) -> RowResult<Script> {
    let mut script = Script { began: Some(calls[0].start), ..Script::default() };
    // By their marks, the turns whose replies those are.
    let mut replies = HashMap::<u64, Vec<usize>>::new();
    let mut held_replies = Vec::new();
    // Each agent's last turn.
    let mut latest: Vec<usize> = Vec::new();
    let mut timeline = Vec::new();
    for (turn, call) in calls.iter().enumerate() {
        let mut held = Vec::new();
        let mut end: Option<Place> = None;
        for Message { known, as_reply } in &call.messages {
            let givers = as_reply.as_ref().and_then(|(mark, _)| replies.get(mark)).map_or(&[][..], Vec::as_slice);
            // Of equal replies, that to the prompt so far is meant.
            let giver = givers.iter().find(|&&giver| Some(script.nodes[giver].prompt) == end).or(givers.last());
            end = Some(match giver.zip(as_reply.as_ref()) {
                Some((&giver, (_, answered))) => {
                    held.push(giver);
                    gathering.add_reply(end, &script, giver, answered.clone())?
                }
                None => gathering.add_known(end, known),
            });
        }
        // It is its history's agent's if that is free, and else the first free one's.
        let is_free = |agent: &usize| calls[latest[*agent]].end <= call.start;
        let continued = end.and_then(|end| gathering.forest.continued_turn(end, |turn| script.nodes[turn].prompt));
        let own = continued.map(|earlier| script.nodes[earlier].agent as usize);
        let agent = own.into_iter().chain(0..latest.len()).find(is_free).unwrap_or(latest.len());
        let before = latest.get(agent).map(|&earlier| (script.nodes[earlier].prompt, &calls[earlier]));
        let prompt = end.unwrap_or_else(|| {
            let is_tool_result = before.is_some_and(|(_, earlier)| earlier.calls_tool);
            let growth = Growth { to: call.input_tokens.unwrap_or_default(), is_tool_result, ..Growth::default() };
            let made_up = before.filter(|(_, earlier)| earlier.messages.is_empty());
            let before = made_up.map(|(prompt, earlier)| (prompt, earlier.output_tokens));
            next_prompt(&mut gathering.forest, before, call.cached_tokens, growth)
        });
        if agent == latest.len() {
            latest.push(turn);
            script.parents.extend((agent > 0).then_some(0));
        }
        latest[agent] = turn;
        timeline.push(timeline::Call { agent: agent as u32, start: call.start, end: call.end, spawned_by: None });
        script.add(Node {
            agent: agent as u32,
            took: call.end - call.start,
            members: call.members.clone(),
            is_final: !call.calls_tool,
            ..Node::new(prompt, call.output_tokens, Vec::new())
        });
        call.reply_mark.into_iter().for_each(|mark| replies.entry(mark).or_default().push(turn));
        held_replies.push(held);
    }
    for (turn, (by_time, held)) in timeline::waits(&timeline).into_iter().zip(held_replies).enumerate() {
        script.nodes[turn].waits = after_all(calls, turn, &by_time, held);
    }
    Ok(script)
}

/// A call is due its recorded gap after the last of those that it waits for.
fn after_all(calls: &[Call], turn: usize, by_time: &[Wait], held: Vec<usize>) -> Vec<Wait> {
    let start = calls[turn].start;
    let mut earlier = Vec::from_iter(by_time.iter().filter_map(|wait| wait.turn).chain(held));
    earlier.sort_unstable();
    earlier.dedup();
    match earlier.iter().map(|&earlier| calls[earlier].end).max() {
        Some(last_end) => {
            earlier.into_iter().map(|earlier| Wait::after(Some(earlier), start.since(last_end))).collect()
        }
        None => vec![Wait::after(None, start - calls[0].start)],
    }
}
