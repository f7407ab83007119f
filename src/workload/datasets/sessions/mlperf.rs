//! MLPerf's agentic rows: one message in each. Prompts hold the recorded replies, since the tools' results answer those.

use super::cells::{self, SECONDS, at, items, name_of, needed};
use super::gathering::Gathering;
use crate::error::Result;
use crate::protocol::{Members, user_message};
use crate::record::Nanos;
use crate::workload::datasets::custom::DEFAULT_REPLY_TOKENS;
use crate::workload::datasets::messages;
use crate::workload::datasets::rejection::{RowResult, refuse};
use crate::workload::files::{DataFile, DataRow, GO_ON, Span, structured};
use crate::workload::sessions::{Node, Place, Script, StoredMembers, Wait};
use indexmap::IndexMap;
use serde_json::{Value, json};

struct Conversation {
    span: Span,
    script: Script,
    history: Option<Place>,
    tools: Option<StoredMembers>,
    last_turn: Option<u32>,
    /// The wait before the request that its last rows are the new part of. `None` after a reply.
    unanswered: Option<Nanos>,
}

pub fn read(file: &DataFile, gathering: &mut Gathering) -> Result<()> {
    let mut conversations = IndexMap::new();
    file.scan(|span, row| {
        // A row about the file.
        if row.members.contains_key("_type") {
            return GO_ON;
        }
        let name = at(file, span, needed(Ok(row.get(&["conversation_id"])), "conversation_id"))?;
        let script = Script::default();
        let new = Conversation { span, script, history: None, tools: None, last_turn: None, unanswered: None };
        at(file, span, conversations.entry(name_of(name)).or_insert(new).add(&row, gathering))?;
        GO_ON
    })?;
    for mut conversation in conversations.into_values() {
        conversation.ask(gathering.output_tokens(DEFAULT_REPLY_TOKENS), true);
        let Conversation { span, script, .. } = conversation;
        at(file, span, gathering.offer(script, || file.content.place(span)))?;
    }
    Ok(())
}

impl Conversation {
    fn add(&mut self, row: &DataRow, gathering: &mut Gathering) -> RowResult<()> {
        let turn = cells::tokens(row, "turn")?;
        if turn.is_some() && turn <= std::mem::replace(&mut self.last_turn, turn) {
            return Err(refuse("\"turn\" must rise within a conversation"));
        }
        let cell = |name: &str| row.get(&[name]).map(|cell| structured(cell).into_owned()).unwrap_or_default();
        let content = match row.get(&["content"]) {
            Some(Value::Array(parts)) => messages::parts(parts)?.into(),
            other => other.cloned().unwrap_or("".into()),
        };
        let mut new = Vec::from_iter(row.text("system").filter(|_| self.history.is_none()).map(system_message));
        match &*row.text("role").unwrap_or_default().trim().to_lowercase() {
            "user" => new.push(user_message(content)),
            "system" => new.push(system_message(content)),
            "tool" => {
                let results = cell("tool_results");
                let result =
                    |id: &Value, content: &Value| json!({"role": "tool", "tool_call_id": id, "content": content});
                new.extend(items(&results).iter().map(|each| result(&each["tool_call_id"], &each["content"])));
                new.extend(results.is_null().then(|| result(&cell("tool_call_id"), &content)));
            }
            "assistant" => {
                return self.add_reply(content, cell("tool_calls"), row.text("reasoning_content"), gathering);
            }
            other => return Err(refuse(format!("the role {other:.40?} is not user, assistant, tool or system"))),
        }
        if !cell("tools").is_null() {
            self.tools = gathering.members(Members::from_iter([("tools".into(), cell("tools"))]))?;
        }
        let delay = cells::time(row, "delay_seconds", SECONDS)?.unwrap_or_default();
        self.unanswered = Some(self.unanswered.unwrap_or_default() + delay);
        self.history = gathering.add_messages(self.history, new)?;
        Ok(())
    }

    /// The server is asked for as many tokens as the recorded reply has.
    fn add_reply(
        &mut self,
        content: Value,
        calls: Value,
        reasoning: Option<&str>,
        gathering: &mut Gathering,
    ) -> RowResult<()> {
        let mut reply = json!({"role": "assistant", "content": content});
        let is_final = items(&calls).is_empty();
        if !is_final {
            reply["tool_calls"] = calls;
        }
        let mut tokens = gathering.count(&reply)?;
        if let Some(reasoning) = reasoning {
            tokens = tokens.saturating_add(gathering.context.count(reasoning, false)?);
            reply["reasoning_content"] = reasoning.into();
        }
        self.ask(gathering.output_tokens(tokens), is_final);
        self.history = gathering.add_messages(self.history, vec![reply])?;
        Ok(())
    }

    fn ask(&mut self, output_tokens: u32, is_final: bool) {
        if let Some((delay, prompt)) = self.unanswered.take().zip(self.history) {
            let wait = Wait::after(self.script.nodes.len().checked_sub(1), delay);
            self.script.add(Node {
                members: self.tools.clone(),
                is_final,
                ..Node::new(prompt, output_tokens, vec![wait])
            });
        }
    }
}

fn system_message(content: impl Into<Value>) -> Value {
    json!({"role": "system", "content": content.into()})
}
