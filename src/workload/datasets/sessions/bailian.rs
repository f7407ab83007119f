//! Alibaba's Bailian traces: a request in each row, with its whole prompt's hash ids and the request before it.

use super::blocks::Blocks;
use super::cells::{self, SECONDS, at, name_of, needed, needed_tokens};
use super::gathering::Gathering;
use crate::error::Result;
use crate::record::Nanos;
use crate::workload::datasets::rejection::{RowResult, refuse};
use crate::workload::datasets::trace::block_ids;
use crate::workload::files::{DataFile, DataRow, GO_ON, Span};
use crate::workload::sessions::{Growth, Node, Script, Wait};
use std::collections::HashMap;

const BLOCK: u32 = 16;
const NO_PARENT: &str = "-1";

struct Request {
    span: Span,
    id: String,
    parent: Option<String>,
    start: Nanos,
    blocks: Blocks,
    output_tokens: u32,
}

pub fn read(file: &DataFile, gathering: &mut Gathering) -> Result<()> {
    let mut requests = Vec::new();
    file.scan(|span, row| {
        requests.push(at(file, span, request_of(span, &row))?);
        GO_ON
    })?;
    requests.sort_by_key(|request| request.start);
    let children = children(&requests, file)?;
    let mut is_reached = vec![false; requests.len()];
    for (root, request) in requests.iter().enumerate().filter(|(_, request)| request.parent.is_none()) {
        let mut script = Script { began: Some(request.start), ..Script::default() };
        // Each request of the session with its parent's turn, and whether it is that one's first child.
        let mut family: Vec<(usize, Option<usize>, bool)> = vec![(root, None, true)];
        while let Some(&(place, parent_turn, is_first)) = family.get(script.nodes.len()) {
            let own = &requests[place];
            let parent = parent_turn.map(|turn| (turn, &requests[family[turn].0]));
            let growth =
                Growth { reply_tokens: parent.map_or(0, |(_, parent)| parent.output_tokens), ..Growth::default() };
            let prompt = gathering.shared_blocks.add(&mut gathering.forest, &own.blocks, growth);
            let wait = parent.map(|(turn, parent)| Wait::after_sending(turn, own.start.since(parent.start)));
            let parents_agent = parent_turn.map_or(0, |turn| script.nodes[turn].agent);
            let agent = if is_first { parents_agent } else { script.add_agent(parents_agent) };
            let node = Node::new(prompt, gathering.output_tokens(own.output_tokens), Vec::from_iter(wait));
            let turn = script.add(Node { agent, ..node });
            family.extend(children[place].iter().enumerate().map(|(rank, &child)| (child, Some(turn), rank == 0)));
            is_reached[place] = true;
        }
        at(file, request.span, gathering.offer(script, || file.content.place(request.span)))?;
    }
    match is_reached.iter().position(|is_reached| !is_reached).map(|place| &requests[place]) {
        Some(Request { span, id, .. }) => {
            Err(file.content.error(*span, format!("the parents of chat {id:.60} form a cycle")))
        }
        None => Ok(()),
    }
}

fn request_of(span: Span, row: &DataRow) -> RowResult<Request> {
    let ids = row.get(&["hash_ids"]).map(block_ids).transpose().map_err(refuse)?;
    Ok(Request {
        span,
        id: name_of(needed(Ok(row.get(&["chat_id"])), "chat_id")?),
        parent: row.get(&["parent_chat_id"]).map(name_of).filter(|parent| parent != NO_PARENT),
        start: needed(cells::time(row, "timestamp", SECONDS), "timestamp")?,
        blocks: Blocks::new(ids.unwrap_or_default(), BLOCK, needed_tokens(row, "input_length")?),
        output_tokens: needed_tokens(row, "output_length")?,
    })
}

/// For each request, the places of those that follow it.
fn children(requests: &[Request], file: &DataFile) -> Result<Vec<Vec<usize>>> {
    let mut places = HashMap::new();
    for (place, Request { id, span, .. }) in requests.iter().enumerate() {
        if places.insert(id, place).is_some() {
            return Err(file.content.error(*span, format!("another row has the chat_id {id:.60} too")));
        }
    }
    let mut children = vec![Vec::new(); requests.len()];
    for (place, request) in requests.iter().enumerate() {
        let Some(parent) = &request.parent else { continue };
        let why = || {
            format!(
                "its parent, chat {parent:.60}, is not in the file; a first turn has the parent_chat_id {NO_PARENT}"
            )
        };
        children[*places.get(parent).ok_or_else(|| file.content.error(request.span, why()))?].push(place);
    }
    Ok(children)
}
