//! Turns the bytes of one reply into token events and an outcome.

use super::http::{Piece, ResponseParser};
use super::pattern::Pattern;
use super::said::error_words;
use super::sse::{Event, EventParser, LONGEST_EVENT};
use super::{anthropic, pooling, responses};
use crate::record::{Asked, Failure, FailureKind, Nanos, Reply};
use crate::settings::Api;
use std::borrow::Cow;

const LONGEST_REPLY: u64 = 1 << 30;
const LONGEST_TEXT: usize = 64 << 20;
const MOST_TOKEN_EVENTS: usize = 4_000_000;
/// A reply with this many token events beyond twice what was asked for is taken to be endless.
const MOST_UNASKED_EVENTS: usize = 131_072;
const LONGEST_ERROR_BODY: usize = 64 << 10;
/// How much of a body is quoted when it makes no sense.
const QUOTED_BYTES: usize = 200;
const ABNORMAL_FINISHES: [&str; 5] = ["abort", "aborted", "error", "cancelled", "canceled"];

/// How to read the body. Its first byte decides, since gateways mislabel bodies and some ignore `stream`.
#[derive(Clone, Copy, Default, PartialEq)]
enum Shape {
    #[default]
    Unknown,
    Events,
    Whole,
    Refusal,
}

#[derive(Default)]
pub struct ReplyDecoder {
    http: ResponseParser,
    events: EventParser,
    shape: Shape,
    /// A whole reply or refusal; of a stream, only the opening.
    body: Vec<u8>,
    body_at: Nanos,
    bytes: u64,
    over: bool,
    stray_bytes: bool,
    tally: Tally,
}

/// What the events have said so far.
#[derive(Default)]
struct Tally {
    api: Api,
    /// How many vectors a reply must hold.
    inputs: u32,
    most_token_events: usize,
    choices: u32,
    reply: Reply,
    pattern: Pattern,
    events: u64,
    finished_at: Option<Nanos>,
    done_at: Option<Nanos>,
    last_event_was_token: bool,
}

impl ReplyDecoder {
    /// `choices` is how many replies the one stream carries.
    pub fn new(api: Api, asked: &Asked, choices: u32) -> Self {
        let (mut decoder, wanted) = (Self::default(), asked.output_tokens.saturating_mul(choices) as usize);
        decoder.tally.most_token_events = (MOST_UNASKED_EVENTS + 2 * wanted).min(MOST_TOKEN_EVENTS);
        (decoder.tally.api, decoder.tally.inputs, decoder.tally.choices) = (api, asked.inputs.unwrap_or(1), choices);
        decoder.tally.reply.token_times = Vec::with_capacity(asked.output_tokens.min(1024) as usize);
        decoder
    }

    /// Reads bytes that arrived at `at`.
    pub fn feed(&mut self, mut input: &[u8], at: Nanos) {
        self.tally.reply.first_byte.get_or_insert(at);
        self.bytes += input.len() as u64;
        while !self.over {
            let step = match self.http.next(&mut input) {
                Ok(None) if self.bytes > LONGEST_REPLY => Err(too_long("reply", LONGEST_REPLY as usize)),
                Ok(None) => break,
                Ok(Some(piece)) => self.read_piece(piece, at),
                Err(words) => Err(Failure::new(FailureKind::Unreadable, words)),
            };
            if let Err(failure) = step {
                self.end(Some(failure), at);
            }
        }
        self.stray_bytes |= !input.is_empty();
    }

    /// The server closed the connection in good order.
    pub fn close(&mut self, at: Nanos) {
        if !self.over && self.http.ends_at_close() {
            let failure = self.end_body().err();
            self.end(failure, at);
        }
        let when = if self.has_bytes() { "in the middle of its reply" } else { "without a reply" };
        self.break_off(
            Failure::new(FailureKind::ConnectionLost, format!("the server closed the connection {when}")),
            at,
        );
    }

    /// No more will be read. That is no failure if the reply had come to a proper end.
    pub fn break_off(&mut self, cause: Failure, at: Nanos) {
        if self.over {
            return;
        }
        let failure = match self.shape {
            Shape::Refusal => Some(self.refusal()),
            _ if self.tally.has_ended() && self.events.is_between_events() => self.tally.judge().err(),
            _ => Some(cause),
        };
        self.end(failure, at);
    }

    pub fn is_over(&self) -> bool {
        self.over
    }

    pub fn has_bytes(&self) -> bool {
        self.bytes > 0
    }

    pub fn leaves_connection_usable(&self) -> bool {
        self.http.leaves_connection_usable() && !self.stray_bytes
    }

    /// When the end marker came.
    pub fn done_at(&self) -> Option<Nanos> {
        self.tally.done_at
    }

    /// When the finish reason came, if no token can be due after it.
    pub fn finished_at(&self) -> Option<Nanos> {
        self.tally.finished_at.filter(|&at| self.tally.choices <= 1 && self.tally.reply.token_times.last() <= Some(&at))
    }

    /// Whether the input so far ends with a token event, so that the newest stamp is that event's own.
    pub fn ends_on_token(&self) -> bool {
        match self.shape {
            Shape::Events => !self.over && self.tally.last_event_was_token && self.events.is_between_events(),
            _ => true,
        }
    }

    pub fn reply(&mut self) -> &mut Reply {
        &mut self.tally.reply
    }

    pub fn into_reply(self) -> Reply {
        self.tally.reply
    }

    fn end(&mut self, failure: Option<Failure>, at: Nanos) {
        self.over = true;
        self.tally.reply.failure = failure.map(Box::new);
        self.tally.reply.ended = at;
    }

    fn read_piece(&mut self, piece: Piece, at: Nanos) -> Result<(), Failure> {
        match piece {
            Piece::Head { status } => {
                self.tally.reply.status = Some(status);
                self.shape = if status == 200 { Shape::Unknown } else { Shape::Refusal };
            }
            Piece::Body(bytes) => {
                self.body_at = at;
                self.read_body(bytes)?;
            }
            Piece::End => {
                self.end_body()?;
                self.end(None, at);
            }
        }
        Ok(())
    }

    fn read_body(&mut self, mut bytes: &[u8]) -> Result<(), Failure> {
        if self.shape == Shape::Unknown {
            let is_padding = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
            let Some(start) = bytes.iter().position(|byte| !is_padding(byte)) else { return Ok(()) };
            bytes = &bytes[start..];
            self.shape = if bytes[0] == b'{' { Shape::Whole } else { Shape::Events };
        }
        let shape = self.shape;
        match shape {
            Shape::Events => {
                if self.tally.events == 0 {
                    self.keep(bytes, QUOTED_BYTES);
                }
                while let Some(event) = self.events.next(&mut bytes).map_err(|_| too_long("event", LONGEST_EVENT))? {
                    self.tally.read_event(&event, self.body_at)?;
                }
            }
            Shape::Refusal if !self.keep(bytes, LONGEST_ERROR_BODY) => return Err(self.refusal()),
            Shape::Whole if !self.keep(bytes, LONGEST_TEXT) => return Err(too_long("reply", LONGEST_TEXT)),
            _ => {}
        }
        Ok(())
    }

    /// Returns whether all of it fitted.
    fn keep(&mut self, bytes: &[u8], limit: usize) -> bool {
        let room = limit - self.body.len();
        self.body.extend_from_slice(&bytes[..bytes.len().min(room)]);
        bytes.len() <= room
    }

    fn end_body(&mut self) -> Result<(), Failure> {
        match self.shape {
            Shape::Refusal => return Err(self.refusal()),
            Shape::Unknown => return Err(Failure::new(FailureKind::NoTokens, "the reply had status 200 and no body")),
            Shape::Whole => {
                self.tally.read_event(&Event { data: &self.body, is_error: false }, self.body_at)?;
                self.tally.done_at = Some(self.body_at);
            }
            Shape::Events => {
                if let Some(event) = self.events.unterminated() {
                    self.tally.read_event(&event, self.body_at).map_err(|failure| match failure.kind {
                        FailureKind::Unreadable => {
                            Failure::new(FailureKind::Truncated, "the stream ended inside an event")
                        }
                        _ => failure,
                    })?;
                }
                if self.tally.events == 0 && !self.body.starts_with(b":") {
                    return Err(unreadable("the reply is neither JSON nor an event stream", &self.body));
                }
            }
        }
        self.tally.judge()
    }

    fn refusal(&self) -> Failure {
        let status = self.tally.reply.status.unwrap_or_default();
        let kind = if status == 429 { FailureKind::RateLimited } else { FailureKind::HttpStatus };
        Failure::new(kind, format!("HTTP {status} {}", error_words(&self.body)))
    }
}

impl Tally {
    fn read_event(&mut self, event: &Event, at: Nanos) -> Result<(), Failure> {
        self.events += 1;
        self.last_event_was_token = false;
        let error = || Failure::new(FailureKind::ErrorEvent, error_words(event.data));
        match event.data {
            _ if event.is_error => return Err(error()),
            b"" => return Ok(()),
            // These two have ends of their own, which a gateway's [DONE] cannot stand for.
            b"[DONE]" if matches!(self.api, Api::Responses | Api::Anthropic) => return Ok(()),
            b"[DONE]" => {
                self.done_at.get_or_insert(at);
                return Ok(());
            }
            _ => {}
        }
        let reply = &mut self.reply;
        let text_before = reply.text.len();
        let said = match self.api {
            Api::Completions | Api::Chat => self.pattern.read(event.data, &mut reply.text),
            Api::Responses => responses::read(event.data, &mut reply.text),
            Api::Anthropic => anthropic::read(event.data, &mut reply.text, reply.usage),
            Api::Embeddings | Api::ChatEmbeddings => pooling::read(event.data, Some(self.inputs)),
            Api::Rerank => pooling::read(event.data, None),
        };
        let said = said.map_err(|why| unreadable(&format!("an event is unreadable ({why})"), event.data))?;
        if said.is_error {
            return Err(error());
        } else if said.ends {
            self.done_at.get_or_insert(at);
        }
        let usage = said.usage;
        reply.usage.input = usage.input.or(reply.usage.input);
        reply.usage.output = usage.output.or(reply.usage.output);
        reply.usage.cached = usage.cached.or(reply.usage.cached);
        reply.server_timing = said.server_timing.map(Box::new).or(reply.server_timing.take());

        let (reasoning, partial) = (said.reasoning_bytes > 0, said.partial_character && self.finished_at.is_none());
        self.last_event_was_token = reasoning || said.answer || partial;
        if self.last_event_was_token {
            if reply.text.len() > LONGEST_TEXT {
                return Err(too_long("text", LONGEST_TEXT));
            } else if reply.token_times.len() == self.most_token_events {
                let words = format!("the reply is over the limit of {} token events", self.most_token_events);
                return Err(Failure::new(FailureKind::Unreadable, words));
            } else if reply.token_times.is_empty() {
                (reply.first_event_bytes, reply.first_event_usage) = (reply.text.len(), usage.output);
            }
            reply.token_times.push(at);
            if reasoning {
                reply.reasoned = true;
                let start =
                    reply.reasoning.pop_if(|span| span.end == text_before).map_or(text_before, |span| span.start);
                reply.reasoning.push(start..text_before + said.reasoning_bytes);
            }
            if said.answer || partial {
                reply.first_answer.get_or_insert(at);
            }
        }
        if let Some(reason) = said.finish_reason {
            reply.finish_reason = Some(kept_reason(&reason));
            if ABNORMAL_FINISHES.iter().any(|abnormal| reason.eq_ignore_ascii_case(abnormal)) {
                return Err(Failure::new(FailureKind::Aborted, format!("the finish reason was \"{reason}\"")));
            }
            if self.finished_at.is_none() {
                (self.finished_at, reply.bare_finish) = (Some(at), !self.last_event_was_token);
            }
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.finished_at.is_some() || self.done_at.is_some()
    }

    fn judge(&mut self) -> Result<(), Failure> {
        let has_ended = self.has_ended();
        let reply = &mut self.reply;
        if let (true, Some(at), Some(_)) = (reply.token_times.is_empty(), self.finished_at, reply.usage.output) {
            reply.token_times.push(at);
            reply.stopped_at_once = true;
        }
        match reply.token_times.len() {
            0 => Err(Failure::new(FailureKind::NoTokens, "the reply ended with no output")),
            _ if has_ended => Ok(()),
            events => Err(Failure::new(
                FailureKind::Truncated,
                format!("the stream ended after {events} token events, with no finish reason and no end marker"),
            )),
        }
    }
}

/// The usual ones take no memory in a record.
fn kept_reason(reason: &str) -> Cow<'static, str> {
    let usual = ["length", "stop"].into_iter().find(|usual| *usual == reason);
    usual.map_or_else(|| reason.chars().filter(|c| !c.is_control()).take(64).collect(), Cow::Borrowed)
}

fn too_long(what: &str, limit: usize) -> Failure {
    Failure::new(FailureKind::Unreadable, format!("the {what} is over the limit of {} MiB", limit >> 20))
}

fn unreadable(what: &str, bytes: &[u8]) -> Failure {
    let quote = String::from_utf8_lossy(&bytes[..bytes.len().min(QUOTED_BYTES)]);
    Failure::new(FailureKind::Unreadable, format!("{what}: {quote}"))
}
