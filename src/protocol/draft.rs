//! A session's request, encoded ahead but for the replies that it holds. Sending it takes no copy of its history.

use super::carried_reply::{CarriedReply, ToolCall};
use super::dialect::items_for;
use super::http::SESSION_TOKEN;
use crate::net::Chunk;
use crate::settings::Api;
use serde_json::{Map, Value};
use std::sync::Arc;

pub enum Part {
    Encoded(Chunk),
    /// That turn's reply, which the results of these calls follow.
    ReplyOf {
        turn: usize,
        answered: Arc<[ToolCall]>,
    },
}

pub struct Draft {
    /// The request line and the headers, but for the length.
    pub(super) head: String,
    /// All of the body.
    pub(super) parts: Vec<Part>,
}

/// A reply that later turns hold. It is encoded once for all of them.
#[derive(Default)]
pub struct KeptReply {
    reply: CarriedReply,
    encoded: Option<(Arc<[ToolCall]>, Chunk)>,
}

impl Draft {
    pub fn size_in_bytes(&self) -> usize {
        let size = |part: &Part| if let Part::Encoded(chunk) = part { chunk.len() } else { 0 };
        self.head.len() + self.parts.iter().map(size).sum::<usize>()
    }

    /// `replies` has an entry for each turn of the session.
    pub fn assemble(self, api: Api, replies: &mut [KeptReply], session_token: Option<&str>) -> Vec<Chunk> {
        let body = self.parts.into_iter().map(|part| match part {
            Part::Encoded(chunk) => chunk,
            Part::ReplyOf { turn, answered } => replies[turn].encoded(api, answered),
        });
        let mut chunks = Vec::from_iter([Chunk::default()].into_iter().chain(body));
        let length: usize = chunks.iter().map(|chunk| chunk.len()).sum();
        let token = session_token.map(|token| format!("{SESSION_TOKEN}: {token}\r\n")).unwrap_or_default();
        chunks[0] = Arc::new(format!("{}{token}Content-Length: {length}\r\n\r\n", self.head).into_bytes());
        chunks
    }
}

impl KeptReply {
    pub fn new(reply: CarriedReply) -> Self {
        Self { reply, encoded: None }
    }

    fn encoded(&mut self, api: Api, answered: Arc<[ToolCall]>) -> Chunk {
        self.encoded.take_if(|(its, _)| *its != answered);
        let encode = || {
            let items = items_for(api, vec![self.reply.message(&answered)], &mut Map::new());
            (answered, Arc::new(without_brackets(items)))
        };
        self.encoded.get_or_insert_with(encode).1.clone()
    }
}

/// As they stand within a list.
pub(super) fn without_brackets(items: Vec<Value>) -> Vec<u8> {
    let mut json = serde_json::to_vec(&items).unwrap_or_default();
    json.pop();
    json.split_off(1)
}
