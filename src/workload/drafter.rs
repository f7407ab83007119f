//! Writes the requests of one play. Each piece of text is made and encoded once, for as long as some request holds it.

use super::datasets::StoreKey;
use super::sessions::{Message, Passage, Speaker};
use super::source::Source;
use super::step::{Entry, Origin};
use super::synthetic::Maker;
use crate::error::Result;
use crate::net::Chunk;
use crate::protocol::{
    AgentName, Content, Draft, Members, Part, Prompt, RequestEncoder, ToolCall, text_part, user_message, within_quotes,
};
use crate::settings::Api;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, Weak};

/// Stands for a message's text while the JSON around it is encoded.
const PLACEHOLDER: &str = "<text>";

/// The member that keeps a request from the cache of earlier prompts.
pub type CacheGuard = Option<(&'static str, Value)>;

pub struct Drafter {
    entry: Entry,
    /// One for each step.
    guards: Vec<CacheGuard>,
    source: Arc<Source>,
    writer: Writer,
}

struct Writer {
    encoder: Arc<RequestEncoder>,
    maker: Maker,
    pass: u64,
    comma: Chunk,
    passages: HashMap<Passage, Weak<Vec<u8>>>,
    /// By piece, or for a conversation by turn, with the members that they bring along.
    messages: HashMap<usize, (Weak<Vec<u8>>, Members)>,
    /// What stands before and after a speaker's text. `None` where the API keeps it out of the list.
    frames: HashMap<Speaker, Option<[Chunk; 2]>>,
}

/// A request that is being written.
#[derive(Default)]
struct Body {
    parts: Vec<Part>,
    members: Members,
}

impl Drafter {
    pub fn new(
        entry: Entry,
        guards: Vec<CacheGuard>,
        source: Arc<Source>,
        maker: Maker,
        encoder: Arc<RequestEncoder>,
    ) -> Self {
        let (passages, messages, frames) = Default::default();
        let writer =
            Writer { encoder, maker, pass: entry.pass, comma: Arc::new(b",".into()), passages, messages, frames };
        Self { entry, guards, source, writer }
    }

    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    pub fn api(&self) -> Api {
        self.writer.encoder.api()
    }

    pub fn draft(&mut self, turn: usize) -> Result<Draft> {
        let Self { entry, writer, .. } = self;
        let step = &entry.steps[turn];
        let mut body = Body::default();
        match (&step.origin, self.source.corpus()) {
            (Origin::Played { end, members }, Some(corpus)) => {
                writer.add_played(&mut body, corpus.forest.messages(*end), entry.marker.as_deref())?;
                if let Some(members) = members {
                    body.members.extend(writer.encoder.encode_messages(members.read()?).1);
                }
            }
            _ => writer.add_conversation(&mut body, entry, &self.source, turn)?,
        }
        let place = step.asked.turn.unwrap_or_default();
        let sender = AgentName { session: place.conversation, agent: place.agent, parent: step.parent_agent };
        Ok(writer.encoder.draft(&step.asked, sender, body.members, self.guards[turn].take(), body.parts))
    }
}

impl Writer {
    fn add_conversation(&mut self, body: &mut Body, entry: &Entry, source: &Source, turn: usize) -> Result<()> {
        let steps = &entry.steps;
        let history = Vec::from_iter(std::iter::successors(Some(turn), |&later| steps[later].continues));
        for &earlier in history.iter().rev() {
            self.add_messages(body, earlier, |maker| own_prompt(entry, earlier, source, maker))?;
            if earlier != turn {
                self.add_item(body, [Part::ReplyOf { turn: earlier, answered: Arc::default() }]);
            }
        }
        Ok(())
    }

    fn add_played(&mut self, body: &mut Body, messages: Vec<Message>, mut marker: Option<&str>) -> Result<()> {
        // Real text is the same in each pass, so a later one must be kept from the cache of the earlier.
        let mut of_pass = (self.pass > 0).then(|| format!("[pass {}]\n\n", self.pass + 1));
        for message in messages {
            match message {
                Message::Made(speaker, passages) => {
                    self.add_made(body, speaker, &passages, marker.take_if(|_| speaker == Speaker::User))?;
                }
                Message::Stored { piece, key } => {
                    let mark = marker.take().map(String::from).or(of_pass.take());
                    self.add_messages(body, piece as usize, |_| marked(key, mark))?;
                }
                Message::ReplyOf { turn, answered } => {
                    self.add_item(body, [Part::ReplyOf { turn, answered: answered.clone() }]);
                }
            }
            of_pass = None;
        }
        Ok(())
    }

    fn add_item(&self, body: &mut Body, parts: impl IntoIterator<Item = Part>) {
        if !body.parts.is_empty() {
            body.parts.push(Part::Encoded(self.comma.clone()));
        }
        body.parts.extend(parts);
    }

    /// A system prompt or tools stay for the whole conversation.
    fn add_messages(
        &mut self,
        body: &mut Body,
        key: usize,
        make: impl FnOnce(&mut Maker) -> Result<Prompt>,
    ) -> Result<()> {
        let held = self.messages.get(&key).and_then(|(chunk, members)| Some((chunk.upgrade()?, members.clone())));
        let (chunk, members) = match held {
            Some(held) => held,
            None => {
                let (items, members) = self.encoder.encode_messages(make(&mut self.maker)?);
                let chunk = Arc::new(items);
                self.messages.insert(key, (Arc::downgrade(&chunk), members.clone()));
                (chunk, members)
            }
        };
        add_members(&mut body.members, members);
        if !chunk.is_empty() {
            self.add_item(body, [Part::Encoded(chunk)]);
        }
        Ok(())
    }

    fn add_made(
        &mut self,
        body: &mut Body,
        speaker: Speaker,
        passages: &[Passage],
        marker: Option<&str>,
    ) -> Result<()> {
        let is_plain = self.encoder.api().completes();
        let mut texts = Vec::from_iter(marker.map(|marker| Arc::new(within_quotes(marker.into()))));
        for (place, &passage) in passages.iter().enumerate() {
            texts.push(self.passage(passage, place == 0 && (!is_plain || body.parts.is_empty()))?);
        }
        if is_plain {
            body.parts.extend(texts.into_iter().map(Part::Encoded));
        } else if let Some([before, after]) = self.frame(speaker) {
            self.add_item(body, [before].into_iter().chain(texts).chain([after]).map(Part::Encoded));
        } else {
            let text = String::from_iter(texts.iter().map(|text| String::from_utf8_lossy(text)));
            add_members(&mut body.members, self.encoder.encode_messages(prompt_of(speaker, &text)).1);
        }
        Ok(())
    }

    fn passage(&mut self, passage: Passage, opens_text: bool) -> Result<Chunk> {
        if let Some(held) = self.passages.get(&passage).and_then(Weak::upgrade) {
            return Ok(held);
        }
        let chunk = Arc::new(within_quotes(self.maker.passage(self.pass, passage.piece, passage.words, opens_text)?));
        self.passages.insert(passage, Arc::downgrade(&chunk));
        Ok(chunk)
    }

    fn frame(&mut self, speaker: Speaker) -> Option<[Chunk; 2]> {
        let encode = || {
            let (items, _) = self.encoder.encode_messages(prompt_of(speaker, PLACEHOLDER));
            let (before, after) = str::from_utf8(&items).ok()?.split_once(PLACEHOLDER)?;
            Some([before, after].map(|json| Arc::new(json.into())))
        };
        self.frames.entry(speaker).or_insert_with(encode).clone()
    }
}

/// Anthropic's API has one member for all the system messages.
fn add_members(all: &mut Members, more: Members) {
    for (key, value) in more {
        match (all.get_mut(&key), value) {
            (Some(Value::String(earlier)), Value::String(text)) if key == "system" => earlier.extend(["\n\n", &text]),
            (_, value) => _ = all.insert(key, value),
        }
    }
}

fn prompt_of(speaker: Speaker, text: &str) -> Prompt {
    Content::Messages(vec![made_message(speaker, text)]).into()
}

/// In the form of OpenAI's chat API.
pub fn made_message(speaker: Speaker, text: &str) -> Value {
    // Mistral's templates want nine letters or digits.
    let id = |call: u32| format!("c{call:08x}");
    match speaker {
        Speaker::System => json!({"role": "system", "content": text}),
        Speaker::User => user_message(text),
        Speaker::Assistant => json!({"role": "assistant", "content": text}),
        Speaker::Caller(call) => {
            json!({"role": "assistant", "content": text, "tool_calls": [ToolCall::stand_in(id(call)).to_json()]})
        }
        Speaker::Tool(call) => json!({"role": "tool", "tool_call_id": id(call), "content": text}),
    }
}

fn marked(message: &StoreKey, mark: Option<String>) -> Result<Prompt> {
    let mut prompt = message.read()?;
    if let (Content::Messages(messages), Some(mark)) = (&mut prompt.content, mark)
        && let Some(content) = messages.first_mut().and_then(|message| message.get_mut("content"))
    {
        match content {
            Value::String(text) => text.insert_str(0, &mark),
            Value::Array(parts) => parts.insert(0, text_part(mark)),
            other => *other = mark.into(),
        }
    }
    Ok(prompt)
}

/// What a step adds to its session: all of its prompt if it stands alone, and else its last message.
pub fn own_prompt(entry: &Entry, turn: usize, source: &Source, maker: &mut Maker) -> Result<Prompt> {
    let step = &entry.steps[turn];
    let end = match &step.origin {
        Origin::Made(recipe) => return maker.make(recipe, step.asked.index),
        Origin::Stored(key) => return key.read(),
        Origin::Played { end, .. } => *end,
    };
    match source.corpus().and_then(|corpus| corpus.forest.messages(end).pop()) {
        Some(Message::Made(speaker, passages)) => {
            let text = |(passage, place): (&Passage, usize)| {
                maker.passage(entry.pass, passage.piece, passage.words, place == 0)
            };
            Ok(prompt_of(speaker, &passages.iter().zip(0..).map(text).collect::<Result<String>>()?))
        }
        Some(Message::Stored { key, .. }) => key.read(),
        Some(Message::ReplyOf { .. }) | None => Ok(Content::Messages(Vec::new()).into()),
    }
}
