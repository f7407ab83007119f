//! A row's turns, checked and with their messages stored.

use super::rows::{self, Fork};
use crate::protocol::{ToolCall, image_part, text_part};
use crate::record::Nanos;
use crate::workload::datasets::custom::DEFAULT_REPLY_TOKENS;
use crate::workload::datasets::media::NO_AUDIO_OR_VIDEO;
use crate::workload::datasets::messages;
use crate::workload::datasets::rejection::{RowResult, refuse};
use crate::workload::datasets::sessions::cells::{MILLISECONDS, in_unit};
use crate::workload::datasets::sessions::gathering::{Gathering, KnownMessage, answered_by};
use crate::workload::datasets::sessions::mooncake::stated_limit;
use crate::workload::files::Span;
use crate::workload::sessions::StoredMembers;
use serde_json::{Value, json};
use std::sync::Arc;

pub struct Conversation {
    pub span: Span,
    /// Its turns keep only their forks and spawns.
    pub row: rows::Conversation,
    /// One for each of those.
    pub requests: Vec<Request>,
    is_dag: bool,
}

pub struct Request {
    /// Never none.
    pub messages: Vec<KnownMessage>,
    pub has_system_message: bool,
    /// The calls whose results it opens with.
    pub answers: Arc<[ToolCall]>,
    pub output_tokens: u32,
    pub members: Option<StoredMembers>,
    pub start: Option<Nanos>,
    pub delay: Option<Nanos>,
}

impl Conversation {
    pub fn of(span: Span, mut row: rows::Conversation, gathering: &mut Gathering) -> RowResult<Self> {
        let is_dag = row.orchestrator || row.turns.iter().any(|turn| turn.messages.is_some());
        check_graph(&row)?;
        let has_system_turn = row.turns.len() > 1 && row.turns[0].role.as_deref() == Some("system");
        let mut opening = if has_system_turn { messages_of(&mut row.turns.remove(0))? } else { Vec::new() };
        let mut tools = None;
        let mut requests = Vec::new();
        for turn in &mut row.turns {
            let mut own = std::mem::take(&mut opening);
            own.extend(messages_of(turn)?);
            // Tools stay until a turn names others.
            tools = turn.tools.take().or(tools);
            let mut members = turn.extra.take().unwrap_or_default();
            members.extend(tools.clone().map(|tools| ("tools".into(), tools)));
            let output_tokens = turn.max_tokens.or(stated_limit(&members)).unwrap_or(DEFAULT_REPLY_TOKENS);
            requests.push(Request {
                has_system_message: own.iter().any(|message| message["role"] == "system"),
                answers: answered_by(&own),
                messages: own.into_iter().map(|message| gathering.know(message)).collect::<RowResult<_>>()?,
                output_tokens: gathering.output_tokens(output_tokens),
                members: gathering.members(members)?,
                start: turn.timestamp.map(|ms| in_unit(ms, MILLISECONDS, "timestamp")).transpose()?,
                delay: turn.delay.map(|ms| in_unit(ms, MILLISECONDS, "delay")).transpose()?,
            });
        }
        Ok(Self { span, row, requests, is_dag })
    }

    /// In `multi_turn`, several rows may make one conversation.
    pub fn append(&mut self, later: Self) -> RowResult<()> {
        if self.is_dag || later.is_dag {
            return Err(refuse("an earlier row has this \"session_id\" too"));
        }
        self.row.turns.extend(later.row.turns);
        self.requests.extend(later.requests);
        Ok(())
    }
}

fn check_graph(row: &rows::Conversation) -> RowResult<()> {
    if row.orchestrator != row.turns.is_empty() {
        return Err(refuse("a conversation must have \"turns\", or else be an \"orchestrator\" with none"));
    } else if !row.orchestrator && (!row.spawns.is_empty() || row.rounds.is_some()) {
        return Err(refuse("\"spawns\" and \"rounds\" beside the turns are for an \"orchestrator\""));
    }
    for (number, turn) in row.turns.iter().enumerate() {
        let later = number + 1..row.turns.len();
        if turn.forks.iter().any(Fork::ends_parent) && !later.is_empty() {
            return Err(refuse(format!(
                "the fork of turn {number} ends the conversation, which has later turns; give it \"background\": true"
            )));
        } else if let Some(join) =
            turn.spawns.iter().filter_map(rows::Spawn::join_at).find(|join| !later.contains(join))
        {
            return Err(refuse(format!(
                "turn {number} has \"join_at\": {join}, which is not one of the turns after it"
            )));
        }
    }
    Ok(())
}

fn messages_of(turn: &mut rows::Turn) -> RowResult<Vec<Value>> {
    if turn.audio.is_some() || turn.video.is_some() {
        return Err(refuse(format!("a turn has sound or video, and {NO_AUDIO_OR_VIDEO}")));
    } else if let Some(list) = turn.messages.take() {
        return Some(messages::read(&list)?)
            .filter(|all| !all.is_empty())
            .ok_or_else(|| refuse("a turn has no messages"));
    }
    let texts = contents(turn.text.take())?;
    let images = contents(turn.image.take())?;
    let content: Value = match (&texts[..], &images[..]) {
        ([], []) => return Err(refuse("a turn has no \"messages\", \"text\" or \"image\"")),
        ([text], []) => text.as_str().into(),
        _ => texts.into_iter().map(text_part).chain(images.into_iter().map(image_part)).collect(),
    };
    Ok(vec![json!({"role": turn.role.as_deref().unwrap_or("user"), "content": content})])
}

/// One text, a list of them, or a list of named lists.
fn contents(cell: Option<Value>) -> RowResult<Vec<String>> {
    match cell {
        None => Ok(Vec::new()),
        Some(Value::String(text)) => Ok(vec![text]),
        Some(Value::Array(items)) => {
            Ok(items.into_iter().map(|item| contents(Some(item))).collect::<RowResult<Vec<_>>>()?.concat())
        }
        Some(Value::Object(mut named)) if named.contains_key("contents") => contents(named.remove("contents")),
        Some(_) => Err(refuse("a turn's text or image must be a string, or a list of them")),
    }
}
