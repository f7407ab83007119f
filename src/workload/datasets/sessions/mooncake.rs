//! Mooncake's rows with a `session_id`. Each is only a turn's new message, after the earlier turns and their real replies.

use super::blocks::Blocks;
use super::cells::{self, MILLISECONDS, at, name_of};
use super::gathering::{Gathering, KnownMessage};
use crate::error::{Error, Result};
use crate::protocol::{Members, user_message};
use crate::record::Nanos;
use crate::workload::datasets::block_size::likeliest;
use crate::workload::datasets::custom::DEFAULT_REPLY_TOKENS;
use crate::workload::datasets::messages;
use crate::workload::datasets::rejection::{RowResult, refuse};
use crate::workload::datasets::trace::block_ids;
use crate::workload::files::{DataFile, DataRow, GO_ON, Span, structured};
use crate::workload::sessions::{Growth, Node, Place, Script, StoredMembers, Wait};
use indexmap::IndexMap;
use serde_json::Value;
use std::sync::Arc;

struct Request {
    span: Span,
    input: Input,
    output_tokens: u32,
    members: Option<StoredMembers>,
    start: Option<Nanos>,
    delay: Option<Nanos>,
}

enum Input {
    Made {
        tokens: u32,
        ids: Vec<u64>,
    },
    Text(KnownMessage),
    /// It is sent with no history.
    Whole(Place),
}

pub fn read(file: &DataFile, gathering: &mut Gathering) -> Result<()> {
    // A row with no session is one by itself.
    let mut sessions = IndexMap::<Result<String, usize>, Vec<Request>>::new();
    file.scan(|span, row| {
        let name = row.get(&["session_id"]).map(name_of).ok_or(sessions.len());
        sessions.entry(name).or_default().push(at(file, span, request_of(span, &row, gathering))?);
        GO_ON
    })?;
    let lengths_and_ids = || {
        sessions.values().flatten().filter_map(|request| match &request.input {
            Input::Made { tokens, ids } => Some((*tokens, ids.len())),
            _ => None,
        })
    };
    let unmatched =
        || Error::input(format!("{}: no usual block size matches its hash ids to its lengths", file.content.name));
    let block_size = likeliest(lengths_and_ids).ok_or_else(unmatched)?;
    for requests in sessions.into_values() {
        let span = requests[0].span;
        let mut script = Script { began: requests[0].start, ..Script::default() };
        let is_whole = |request: &Request| matches!(request.input, Input::Whole(_));
        if let Some(odd) = requests.iter().find(|request| is_whole(request) != is_whole(&requests[0])) {
            return Err(file.content.error(odd.span, "whole requests cannot stand in one session with new messages"));
        }
        let mut last_start = None;
        for request in requests {
            let wait = wait_for(&script, request.delay, request.start.zip(last_start));
            last_start = request.start;
            let prompt = at(file, request.span, prompt_of(request.input, block_size, &script, gathering))?;
            script.add(Node {
                members: request.members,
                ..Node::new(prompt, request.output_tokens, Vec::from_iter(wait))
            });
        }
        at(file, span, gathering.offer(script, || file.content.place(span)))?;
    }
    Ok(())
}

/// For the script's last turn. `starts` are the recorded times of the new turn and of that one.
fn wait_for(script: &Script, delay: Option<Nanos>, starts: Option<(Nanos, Nanos)>) -> Option<Wait> {
    let last = script.nodes.len().checked_sub(1)?;
    Some(match (delay, starts) {
        (None, Some((own, earlier))) => Wait::after_sending(last, own.since(earlier)),
        _ => Wait::after(Some(last), delay.unwrap_or_default()),
    })
}

fn prompt_of(input: Input, block_size: u32, script: &Script, gathering: &mut Gathering) -> RowResult<Place> {
    let last = script.nodes.len().checked_sub(1).filter(|_| !matches!(input, Input::Whole(_)));
    let with_reply = |last: usize| gathering.add_reply(Some(script.nodes[last].prompt), script, last, Arc::default());
    let history = last.map(with_reply).transpose()?;
    let forest = &mut gathering.forest;
    Ok(match input {
        Input::Whole(prompt) => prompt,
        Input::Text(message) => gathering.add_known(history, &message),
        Input::Made { tokens, ids } if history.is_none() => {
            gathering.shared_blocks.add(forest, &Blocks::new(ids, block_size, tokens), Growth::default())
        }
        Input::Made { tokens, .. } => forest
            .grow(history, Growth { to: forest.recorded_tokens(history).saturating_add(tokens), ..Growth::default() }),
    })
}

fn request_of(span: Span, row: &DataRow, gathering: &mut Gathering) -> RowResult<Request> {
    let object = |name: &str| match row.get(&[name]).map(structured).as_deref() {
        None => Ok(Members::new()),
        Some(Value::Object(members)) => Ok(members.clone()),
        Some(_) => Err(refuse(format!("\"{name}\" must be an object"))),
    };
    let mut members = object("payload")?;
    members.extend(row.get(&["tools"]).map(|tools| ("tools".into(), structured(tools).into_owned())));
    members.extend(object("extra")?);
    let input = if let Some(list) = row.get(&["messages"]).or(members.get("messages")) {
        Input::Whole(gathering.add_messages(None, messages::read(list)?)?.ok_or_else(|| refuse("it has no messages"))?)
    } else if let Some(text) = row.text("text_input") {
        Input::Text(gathering.know(user_message(text))?)
    } else {
        let ids = row.get(&["hash_ids"]).map(block_ids).transpose().map_err(refuse)?;
        Input::Made { tokens: cells::needed_tokens(row, "input_length")?, ids: ids.unwrap_or_default() }
    };
    let output_tokens = cells::tokens(row, "output_length")?.or(stated_limit(&members));
    Ok(Request {
        span,
        input,
        output_tokens: gathering.output_tokens(output_tokens.unwrap_or(DEFAULT_REPLY_TOKENS)),
        members: gathering.members(members)?,
        start: cells::time(row, "timestamp", MILLISECONDS)?,
        delay: cells::time(row, "delay", MILLISECONDS)?,
    })
}

/// The limit on the reply among a body's members.
pub fn stated_limit(members: &Members) -> Option<u32> {
    ["max_completion_tokens", "max_tokens"].into_iter().find_map(|key| members.get(key)?.as_u64()?.try_into().ok())
}
