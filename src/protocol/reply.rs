//! Turns the bytes of one reply into token events and an outcome.

use super::decoded_event::error_words;
use super::http::{BodyType, Piece, ResponseParser};
use super::sse::{Event, EventParser, LONGEST_EVENT};
use super::tally::{LONGEST_TEXT, QUOTED_BYTES, Tally, too_long, unreadable};
use crate::record::{Asked, Failure, FailureKind, Nanos, Reply};
use crate::settings::Api;
use crate::sys;

const LONGEST_REPLY: u64 = 1 << 30;
/// Where each event repeats all that came before it.
const LONGEST_REPEATING_REPLY: u64 = 64 << 30;
const LONGEST_ERROR_BODY: usize = 64 << 10;

/// How to read the body. Its first byte decides, since gateways mislabel bodies and some ignore `stream`.
#[derive(Clone, Copy, Default, PartialEq)]
enum Shape {
    #[default]
    Unknown,
    Events,
    Whole,
    Refusal,
    /// Audio, with no events around it.
    Samples,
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

impl ReplyDecoder {
    /// `choices` is how many replies the one stream carries.
    pub fn new(api: Api, asked: &Asked, choices: u32) -> Self {
        Self { tally: Tally::new(api, asked, choices), ..Self::default() }
    }

    /// Reads bytes that arrived at `at`.
    pub fn feed(&mut self, mut input: &[u8], at: Nanos) {
        self.tally.reply.first_byte.get_or_insert(at);
        self.bytes += input.len() as u64;
        let longest = if self.tally.api == Api::Generate { LONGEST_REPEATING_REPLY } else { LONGEST_REPLY };
        while !self.over {
            let step = match self.http.next(&mut input) {
                Ok(None) if self.bytes > longest => Err(too_long("reply", longest as usize)),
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

    /// Brings what the next event will touch into the processor's cache.
    pub fn prefetch(&self) {
        sys::prefetch(self);
        self.tally.prefetch();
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
        self.tally.finished_for_good()
    }

    /// When the engine was last seen to work on the reply, once it has begun.
    pub fn last_progress(&self) -> Option<Nanos> {
        self.tally.last_progress
    }

    /// Whether the input so far ends with a token event, so that the newest stamp is that event's own.
    pub fn ends_on_token(&self) -> bool {
        match self.shape {
            Shape::Events => !self.over && self.tally.last_event_was_token && self.events.is_between_events(),
            _ => true,
        }
    }

    /// The same for a blank.
    pub fn ends_on_blank(&self) -> bool {
        !self.over && self.tally.last_event_was_blank && self.events.is_between_events()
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
        self.tally.note_speech();
    }

    fn read_piece(&mut self, piece: Piece, at: Nanos) -> Result<(), Failure> {
        match piece {
            Piece::Head { status } => {
                self.tally.reply.status = Some(status);
                self.tally.reply.session_token = self.http.take_session_token();
                self.shape = match (self.tally.api, self.http.body_type) {
                    _ if status != 200 => Shape::Refusal,
                    (Api::Speech, BodyType::Samples(format)) => {
                        self.tally.listener().format = format;
                        Shape::Samples
                    }
                    (Api::Speech, BodyType::PerhapsWav) => {
                        self.tally.listener().needs_header = true;
                        Shape::Samples
                    }
                    (Api::Speech, BodyType::CompressedAudio) => {
                        return Err(Failure::new(
                            FailureKind::Unreadable,
                            "the audio is compressed, which was not asked for",
                        ));
                    }
                    (Api::Transcription, BodyType::PlainText) => Shape::Whole,
                    _ => Shape::Unknown,
                };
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
            self.shape = if matches!(bytes[0], b'{' | b'[') { Shape::Whole } else { Shape::Events };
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
            Shape::Samples => self.tally.read_samples(bytes, self.body_at)?,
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
            Shape::Samples if self.tally.listener().missing_bytes > 0 => {
                return Err(Failure::new(FailureKind::Truncated, "the audio is shorter than its WAV header says"));
            }
            Shape::Samples => self.tally.done_at = Some(self.body_at),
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
        self.tally.judge_whole_body()
    }

    fn refusal(&self) -> Failure {
        let status = self.tally.reply.status.unwrap_or_default();
        let kind = if status == 429 { FailureKind::RateLimited } else { FailureKind::HttpStatus };
        let words = self.http.redirect().map_or_else(|| error_words(&self.body), |to| format!("redirects to {to}"));
        Failure::new(kind, format!("HTTP {status} {words}"))
    }
}
