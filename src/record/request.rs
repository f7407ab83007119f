//! Everything known about one request. Moments are on the run's clock.

use super::tokens::is_default;
use super::{Failure, FailureKind, Nanos, TokenCounts};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use std::borrow::Cow;
use std::ops::Range;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub asked: Asked,
    pub dispatch: Dispatch,
    pub reply: Reply,
    pub tokens: TokenCounts,
}

/// What the plan wanted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub index: u64,
    /// Which base URL it goes to.
    pub target: usize,
    pub input_tokens: u32,
    /// No tokenizer stands behind `input_tokens`.
    pub input_estimated: bool,
    /// The server adds more than a plan can count: images, tools, earlier replies, or a template for each message.
    #[serde(default)]
    pub input_is_minimum: bool,
    pub output_tokens: u32,
    /// The leading tokens that it is meant to share with other requests.
    pub shared_tokens: u32,
    /// An earlier request had the same prompt, and nothing keeps the server from noticing.
    pub repeats_prompt: bool,
    /// The texts to embed, or the documents to rank.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<u32>,
    #[serde(default)]
    pub images: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub videos: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub clips: u32,
    /// The length of its clips, but for those that the server fetches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub audio: Nanos,
    /// Its place in `--lora-modules`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adapter: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    /// The client is to hang up on it, unless its reply ends first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub to_be_abandoned: bool,
}

/// A request's place in a session. A conversation is a session with one agent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    pub conversation: u64,
    /// From 1 to `of`, over all the session's agents.
    pub number: u32,
    pub of: u32,
    /// The main agent is 0.
    pub agent: u32,
    /// From 1, among its own agent's requests. Those before the point at which a session was joined count too.
    pub number_in_agent: Option<u32>,
    /// Its reply is for the user, and not for a tool or another agent.
    pub for_user: bool,
    /// The leading tokens that a cache which forgets nothing would hold.
    pub reusable_tokens: Option<u32>,
    /// Its session was joined after its beginning.
    pub joined: bool,
}

impl Asked {
    pub fn has_media(&self) -> bool {
        self.images > 0 || self.videos > 0 || self.clips > 0
    }

    /// Whether its session sets when it is due, rather than the schedule.
    pub fn is_follow_up(&self) -> bool {
        self.turn.is_some_and(|turn| turn.number > 1)
    }

    /// The place in the schedule of this request, or of its conversation.
    pub fn arrival(&self) -> u64 {
        self.turn.map_or(self.index, |turn| turn.conversation)
    }
}

/// The way from the schedule to the socket.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub scheduled: Nanos,
    /// Its place in the schedule or, in a closed loop, the moment its slot came free.
    pub due: Nanos,
    pub cap_wait: Nanos,
    pub connect_wait: Nanos,
    /// How long its connection took to open, if it was the first to use it.
    pub connect_time: Option<Nanos>,
    /// Just before the first byte was written. `None` if no connection could be had.
    pub sent: Option<Nanos>,
    pub resent: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub status: Option<u16>,
    pub first_byte: Option<Nanos>,
    pub ended: Nanos,
    /// The arrival of each event that carried a token.
    #[serde(deserialize_with = "moments_in_order")]
    pub token_times: Vec<Nanos>,
    /// Those that are found to have carried one move to `token_times`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blanks: Vec<Blank>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Doubt>,
    /// Token events that shared one TCP segment with a later event.
    pub sent_together: u32,
    pub reasoned: bool,
    /// The first token that was not reasoning.
    pub first_answer: Option<Nanos>,
    pub usage: Usage,
    /// The length of the first token event's output.
    pub first_event_bytes: usize,
    /// The server's running count of output tokens at that event.
    pub first_event_usage: Option<u32>,
    pub finish_reason: Option<Cow<'static, str>>,
    /// The finish reason came in an event of its own.
    pub bare_finish: bool,
    /// No event showed any output, so that one stands for a token.
    pub stopped_at_once: bool,
    /// What the reply says that it came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Some event held more than one word.
    #[serde(skip)]
    pub packs_words: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub calls_tools: bool,
    /// Where each call lies in `text`. Its arguments reach from its name to the next call.
    #[serde(skip)]
    pub tool_calls: Vec<CallName>,
    /// What a router wants back with the session's later requests.
    #[serde(skip)]
    pub session_token: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_timing: Option<Box<ServerTiming>>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The parts of `text` that are reasoning.
    #[serde(skip)]
    pub reasoning: Vec<Range<usize>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speech: Option<Box<Speech>>,
    pub failure: Option<Box<Failure>>,
}

/// A damaged file would give gaps below zero.
fn moments_in_order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Nanos>, D::Error> {
    let moments = Vec::deserialize(deserializer)?;
    if moments.is_sorted() { Ok(moments) } else { Err(D::Error::custom("its token times are out of order")) }
}

/// A reply of audio, as a listener gets it who plays each piece as soon as it can be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Speech {
    pub length: Nanos,
    /// The longest time for which there was nothing to play, after the first sound.
    pub longest_gap: Nanos,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CallName {
    pub name: Range<usize>,
    /// Empty where the API or the server gave none.
    pub id: String,
}

/// An event that showed no output. It may still mark the time of a token.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Blank {
    pub kind: BlankKind,
    pub at: Nanos,
    /// Before `at` if it waited unread.
    pub earliest: Nanos,
    /// How many token events came before it.
    pub after: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlankKind {
    /// It announces the reply, as chat's first chunk does with the role.
    Opening,
    /// It has the place of a token, and no text that tokpace can read.
    Empty,
    Finish,
}

/// A token event that waited unread, so that it may have come before its stamp.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub event: usize,
    pub earliest: Nanos,
}

/// The server's own counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: Option<u32>,
    pub output: Option<u32>,
    pub cached: Option<u32>,
    /// Most servers count these within the output, and some beside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<u32>,
    /// Of the input, those that were written to a cache, where an API counts them apart.
    #[serde(skip)]
    pub cache_written: Option<u32>,
}

impl Dispatch {
    /// Notes when it was due, and how long the cap held it.
    pub fn place(&mut self, scheduled: Nanos, slot_free: Nanos, closed_loop: bool) {
        self.scheduled = scheduled;
        self.due = if closed_loop { scheduled.max(slot_free) } else { scheduled };
        self.cap_wait = slot_free.since(self.due);
    }
}

impl Usage {
    /// With the earlier counts where this has none.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            input: self.input.or(earlier.input),
            output: self.output.or(earlier.output),
            cached: self.cached.or(earlier.cached),
            reasoning: self.reasoning.or(earlier.reasoning),
            total: self.total.or(earlier.total),
            cache_written: self.cache_written.or(earlier.cache_written),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerTiming {
    pub queue: Option<Nanos>,
    pub ttft: Option<Nanos>,
}

/// What a request's latencies are made of.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub sent: Option<Nanos>,
    pub first_token: Option<Nanos>,
    pub last_token: Option<Nanos>,
    /// Those after the first token.
    pub later_tokens: u32,
}

impl Timing {
    pub fn ttft(self) -> Option<Nanos> {
        Some(self.first_token? - self.sent?)
    }

    pub fn e2el(self) -> Option<Nanos> {
        Some(self.last_token? - self.sent?)
    }

    pub fn tpot(self) -> Option<Nanos> {
        let decoding = self.e2el()? - self.ttft()?;
        (self.later_tokens > 0).then(|| decoding / i64::from(self.later_tokens))
    }
}

impl Reply {
    /// Whether it was ended for its length, and not by the model.
    pub fn met_its_limit(&self) -> bool {
        self.finish_reason.as_deref().is_some_and(|reason| reason.ends_with("length") || reason.starts_with("max_"))
    }

    /// That part of the text, without the reasoning.
    pub fn answer_within(&self, part: Range<usize>) -> String {
        let starts = [0].into_iter().chain(self.reasoning.iter().map(|span| span.end));
        let ends = self.reasoning.iter().map(|span| span.start).chain([self.text.len()]);
        starts.zip(ends).filter_map(|(start, end)| self.text.get(start.max(part.start)..end.min(part.end))).collect()
    }
}

impl Record {
    /// Onto a clock that reads this much more.
    pub fn shift(&mut self, by: Nanos) {
        let Dispatch { scheduled, due, sent, .. } = &mut self.dispatch;
        let Reply { first_byte, ended, token_times, blanks, doubts, first_answer, .. } = &mut self.reply;
        let moments = [scheduled, due, ended].into_iter().chain([sent, first_byte, first_answer].into_iter().flatten());
        let moments = moments.chain(doubts.iter_mut().map(|doubt| &mut doubt.earliest)).chain(token_times);
        let moments = moments.chain(blanks.iter_mut().flat_map(|blank| [&mut blank.at, &mut blank.earliest]));
        moments.for_each(|moment| *moment = *moment + by);
    }

    pub fn succeeded(&self) -> bool {
        self.reply.failure.is_none()
    }

    pub fn failed(&self) -> bool {
        self.reply
            .failure
            .as_ref()
            .is_some_and(|failure| !matches!(failure.kind, FailureKind::Cancelled | FailureKind::Abandoned))
    }

    pub fn timing(&self) -> Timing {
        Timing {
            sent: self.dispatch.sent,
            first_token: self.reply.token_times.first().map(|&at| at - self.tokens.unseen.lead),
            last_token: self.reply.token_times.last().map(|&at| at + self.tokens.unseen.tail),
            later_tokens: self.tokens.in_later_events,
        }
    }

    /// The time between each two token events.
    pub fn gaps(&self) -> impl Iterator<Item = Nanos> {
        self.reply.token_times.array_windows().map(|&[one, next]| next - one)
    }
}
