//! Adds up what the events of one reply say, and judges how it ended.

use super::decoded_event::{DecodedEvent, error_words};
use super::generate::Generated;
use super::pattern::Pattern;
use super::speech::Listener;
use super::sse::Event;
use super::{anthropic, chunk, pooling, responses, transcription};
use crate::record::{Asked, Blank, BlankKind, Failure, FailureKind, Nanos, Reply};
use crate::settings::Api;
use crate::sys;
use std::borrow::Cow;

pub const LONGEST_TEXT: usize = 64 << 20;
/// How much of a body is quoted when it makes no sense.
pub const QUOTED_BYTES: usize = 200;
const MOST_TOKEN_EVENTS: usize = 4_000_000;
/// A reply with this many events beyond twice the tokens that were asked for is taken to be endless.
const MOST_UNASKED_EVENTS: usize = 131_072;
const MOST_TOOL_CALLS: usize = 1024;
const LONGEST_NAME_CHARS: usize = 200;
const LONGEST_REASON_CHARS: usize = 64;

/// The model or its limit ended the reply. Any other reason may mean that the server cut it short.
const NORMAL_FINISHES: [&str; 17] = [
    "length",
    "stop",
    "tool_calls",
    "function_call",
    "tool_call",
    "tool_use",
    "pause_turn",
    "eos",
    "eos_token",
    "stop_token",
    "stop_sequence",
    "end_turn",
    "complete",
    "max_tokens",
    "max_length",
    "max_output_tokens",
    "model_length",
];

#[derive(Default)]
pub struct Tally {
    pub api: Api,
    /// How many vectors a reply must hold.
    inputs: u32,
    wanted_tokens: usize,
    choices: u32,
    pattern: Pattern,
    generated: Generated,
    listener: Option<Box<Listener>>,
    /// A transcript of bare text has no end but its body's.
    is_bare_text: bool,
    finished_at: Option<Nanos>,
    has_changed_model: bool,
    has_opened: bool,
    pub reply: Reply,
    pub events: u64,
    pub done_at: Option<Nanos>,
    pub last_progress: Option<Nanos>,
    pub last_event_was_token: bool,
    pub last_event_was_blank: bool,
}

impl Tally {
    pub fn new(api: Api, asked: &Asked, choices: u32) -> Self {
        let token_times = Vec::with_capacity(asked.output_tokens.min(1024) as usize);
        Self {
            api,
            inputs: asked.inputs.unwrap_or(1),
            wanted_tokens: asked.output_tokens.saturating_mul(choices) as usize,
            choices,
            reply: Reply { token_times, ..Reply::default() },
            ..Self::default()
        }
    }

    pub fn read_event(&mut self, event: &Event, at: Nanos) -> Result<(), Failure> {
        self.events += 1;
        self.last_event_was_token = false;
        self.last_event_was_blank = false;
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
        let Reply { text, usage, .. } = reply;
        let decoded = match self.api {
            Api::Completions | Api::Chat => self.pattern.read(event.data, text, chunk::read),
            Api::Responses => self.pattern.read(event.data, text, responses::read),
            Api::Anthropic => self.pattern.read(event.data, text, |data, text| anthropic::read(data, text, *usage)),
            Api::Generate => self.generated.read(event.data, text),
            Api::Transcription => {
                self.is_bare_text = transcription::is_bare_text(event.data);
                transcription::read(event.data, text)
            }
            Api::Speech => self.listener.get_or_insert_default().read(event.data, at),
            Api::Embeddings | Api::ChatEmbeddings => pooling::read(event.data, Some(self.inputs)),
            Api::Rerank => pooling::read(event.data, None),
        };
        let decoded = decoded.map_err(|why| unreadable(&format!("an event is unreadable ({why})"), event.data))?;
        if decoded.is_error {
            return Err(error());
        } else if decoded.ends {
            self.done_at.get_or_insert(at);
        }
        reply.usage = decoded.usage.or(reply.usage);
        reply.server_timing = decoded.server_timing.map(Box::new).or(reply.server_timing.take());
        decoded.model.iter().for_each(|model| self.note_model(model));

        if decoded.reasoning_bytes > 0 || decoded.answer {
            self.add_token_event(&decoded, text_before, at)?;
        } else if let Some(kind) = self.kind_of_blank(&decoded) {
            self.add_blank(kind, at)?;
        }
        decoded.finish_reason.map_or(Ok(()), |reason| self.finish(&reason, at))
    }

    pub fn prefetch(&self) {
        self.pattern.prefetch();
        self.reply.text.as_bytes().last().into_iter().for_each(sys::prefetch);
        self.reply.token_times.last().into_iter().for_each(sys::prefetch);
    }

    pub fn listener(&mut self) -> &mut Listener {
        self.listener.get_or_insert_default()
    }

    /// All that one read brings is one event.
    pub fn read_samples(&mut self, bytes: &[u8], at: Nanos) -> Result<(), Failure> {
        let has_sound = self.listener().hear(bytes, at).map_err(|why| Failure::new(FailureKind::Unreadable, why))?;
        if has_sound && self.reply.token_times.last() != Some(&at) {
            self.add_token_event(&DecodedEvent { answer: true, ..DecodedEvent::default() }, 0, at)?;
        }
        Ok(())
    }

    pub fn note_speech(&mut self) {
        self.reply.speech = self.listener.take().map(|listener| Box::new(listener.heard));
    }

    fn add_token_event(&mut self, decoded: &DecodedEvent, text_before: usize, at: Nanos) -> Result<(), Failure> {
        self.check_limits()?;
        let reply = &mut self.reply;
        // vLLM cuts long audio into parts, each with a finish of its own.
        if self.api == Api::Transcription && self.finished_at.take().is_some() {
            reply.blanks.retain(|blank| blank.kind != BlankKind::Finish);
        }
        if reply.token_times.is_empty() {
            reply.first_event_bytes = reply.text.len();
            reply.first_event_usage = decoded.usage.output;
        }
        reply.token_times.push(at);
        reply.calls_tools |= decoded.calls_tool;
        for call in &decoded.call_names {
            // Some servers name a call again with each part of its arguments.
            let is_new = call.id.is_empty() || reply.tool_calls.last().is_none_or(|last| last.id != call.id);
            if is_new && reply.tool_calls.len() < MOST_TOOL_CALLS {
                reply.tool_calls.push(call.clone());
            }
        }
        reply.packs_words = reply.packs_words || reply.text.as_bytes()[text_before..].trim_ascii().contains(&b' ');
        if decoded.reasoning_bytes > 0 {
            reply.reasoned = true;
            let start = reply.reasoning.pop_if(|span| span.end == text_before).map_or(text_before, |span| span.start);
            reply.reasoning.push(start..text_before + decoded.reasoning_bytes);
        }
        if decoded.answer {
            reply.first_answer.get_or_insert(at);
        }
        self.last_event_was_token = true;
        self.last_progress = Some(at);
        Ok(())
    }

    /// A gateway may open a reply in the name that was asked for, and go on in that of its fallback.
    fn note_model(&mut self, model: &str) {
        if !model.is_empty() && !self.has_changed_model && self.reply.model.as_deref() != Some(model) {
            self.has_changed_model = self.reply.model.replace(kept(model, LONGEST_NAME_CHARS)).is_some();
        }
    }

    fn kind_of_blank(&self, decoded: &DecodedEvent) -> Option<BlankKind> {
        let has_begun = !self.reply.token_times.is_empty();
        match decoded.blank {
            _ if self.finished_at.is_some() => None,
            _ if decoded.finish_reason.is_some() => Some(BlankKind::Finish),
            // Some servers name the role in every chunk.
            Some(BlankKind::Opening) if self.api == Api::Chat && (has_begun || self.has_opened) => {
                Some(BlankKind::Empty)
            }
            Some(BlankKind::Opening) if has_begun => None,
            kind => kind,
        }
    }

    fn add_blank(&mut self, kind: BlankKind, at: Nanos) -> Result<(), Failure> {
        self.check_limits()?;
        let Reply { token_times, blanks, .. } = &mut self.reply;
        // Blanks beyond the tokens that were asked for only keep the connection alive.
        if self.last_progress.is_some() && token_times.len() + blanks.len() <= self.wanted_tokens {
            self.last_progress = Some(at);
        }
        // Most replies have one or two, and a list would start with room for four.
        if blanks.len() < 2 {
            blanks.reserve_exact(1);
        }
        blanks.push(Blank { kind, at, earliest: at, after: token_times.len() as u32 });
        self.has_opened |= kind == BlankKind::Opening;
        self.last_event_was_blank = true;
        Ok(())
    }

    fn check_limits(&self) -> Result<(), Failure> {
        let most_events = (MOST_UNASKED_EVENTS + 2 * self.wanted_tokens).min(MOST_TOKEN_EVENTS);
        if self.reply.text.len() > LONGEST_TEXT {
            Err(too_long("text", LONGEST_TEXT))
        } else if self.reply.token_times.len() + self.reply.blanks.len() >= most_events {
            let words = format!("the reply is over the limit of {most_events} token events");
            Err(Failure::new(FailureKind::Unreadable, words))
        } else {
            Ok(())
        }
    }

    fn finish(&mut self, reason: &str, at: Nanos) -> Result<(), Failure> {
        let normal = NORMAL_FINISHES.into_iter().find(|normal| reason.eq_ignore_ascii_case(normal));
        // The normal ones take no memory in a record.
        self.reply.finish_reason =
            Some(normal.map_or_else(|| kept(reason, LONGEST_REASON_CHARS).into(), Cow::Borrowed));
        if normal.is_none() {
            let words = format!("the finish reason was \"{reason}\", which is not known as a normal end");
            return Err(Failure::new(FailureKind::Aborted, words));
        }
        if self.finished_at.is_none() {
            self.finished_at = Some(at);
            self.reply.bare_finish = !self.last_event_was_token;
        }
        Ok(())
    }

    /// When the finish reason came, if no token can be due after it.
    pub fn finished_for_good(&self) -> Option<Nanos> {
        let is_the_only_one = self.choices <= 1 && self.api != Api::Transcription;
        self.finished_at.filter(|&at| is_the_only_one && self.reply.token_times.last() <= Some(&at))
    }

    pub fn has_ended(&self) -> bool {
        (self.finished_at.is_some() && self.api != Api::Transcription) || self.done_at.is_some()
    }

    /// Once the body has come to a proper end.
    pub fn judge_whole_body(&mut self) -> Result<(), Failure> {
        if self.api == Api::Transcription {
            self.done_at = self.done_at.or(self.finished_at).or(self.last_progress.filter(|_| self.is_bare_text));
        }
        self.judge()
    }

    pub fn judge(&mut self) -> Result<(), Failure> {
        let has_ended = self.has_ended();
        let reply = &mut self.reply;
        let has_empty_events = reply.blanks.iter().any(|blank| blank.kind == BlankKind::Empty);
        let made_tokens = reply.usage.output.is_some() || (has_empty_events && reply.met_its_limit());
        let may_be_empty = made_tokens || self.api == Api::Transcription;
        if let Some(at) = self.finished_at.filter(|_| reply.token_times.is_empty() && may_be_empty) {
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

fn kept(name: &str, most_chars: usize) -> String {
    name.chars().filter(|c| !c.is_control()).take(most_chars).collect()
}

pub fn too_long(what: &str, limit: usize) -> Failure {
    Failure::new(FailureKind::Unreadable, format!("the {what} is over the limit of {} MiB", limit >> 20))
}

pub fn unreadable(what: &str, bytes: &[u8]) -> Failure {
    let quote = String::from_utf8_lossy(&bytes[..bytes.len().min(QUOTED_BYTES)]);
    Failure::new(FailureKind::Unreadable, format!("{what}: {quote}"))
}
