//! The course of one reply: when its tokens go out, and its fault if it has one.

use super::audio;
use super::frames::{Finish, Frames, Output};
use super::http::{self, STREAM_END, STREAM_HEAD};
use crate::settings::{Api, FaultKind, SimSettings};

const WORDS: [&str; 8] = [" this", " text", " is", " made", " up", " by", " the", " simulator"];

/// What the connection does next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Next {
    Wait,
    Done,
    Close,
}

pub struct Generation {
    frames: Frames,
    tokens_per_chunk: usize,
    reasoning_tokens: usize,
    fault: Option<FaultKind>,
    length: usize,
    generated: usize,
    sent: usize,
    /// Output that a fault is holding back.
    held: String,
}

impl Generation {
    pub fn new(settings: &SimSettings, frames: Frames, wanted: usize, fault: Option<FaultKind>) -> Self {
        use FaultKind::{Disconnect, EarlyStop, ErrorEvent, Stall, Truncate};
        let ends_halfway = matches!(fault, Some(ErrorEvent | Disconnect | Truncate | Stall | EarlyStop));
        Self {
            tokens_per_chunk: settings.stream_interval,
            reasoning_tokens: if frames.api.takes_messages() { settings.reasoning_tokens } else { 0 },
            frames,
            fault,
            length: if ends_halfway { wanted.div_ceil(2) } else { wanted },
            generated: 0,
            sent: 0,
            held: String::new(),
        }
    }

    /// The tokens that the engine is to generate.
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn begin(&self, out: &mut Vec<u8>) -> Next {
        let dies = self.fault == Some(FaultKind::DieAfterHeaders);
        if self.frames.api == Api::Speech {
            out.extend(audio::speech_opening());
        } else if self.frames.stream || dies {
            out.extend_from_slice(STREAM_HEAD.as_bytes());
        }
        if dies { Next::Close } else { Next::Wait }
    }

    pub fn add_token(&mut self, cached_tokens: usize, out: &mut Vec<u8>) -> Next {
        self.generated += 1;
        self.frames.cached_tokens = cached_tokens;
        let is_last = self.generated == self.length;
        if self.frames.stream && (is_last || self.sent == 0 || self.generated - self.sent == self.tokens_per_chunk) {
            if self.sent == 0 {
                self.held += &self.frames.opening();
            }
            let output = self.take_unsent();
            self.held += &self.frames.events(&output, self.finish().filter(|_| is_last), self.generated);
        }
        let next = if is_last { self.end() } else { Next::Wait };
        if is_last || self.fault != Some(FaultKind::Buffer) {
            out.extend_from_slice(self.held.as_bytes());
            self.held.clear();
        }
        next
    }

    /// `None` where a fault breaks the reply off.
    fn finish(&self) -> Option<Finish> {
        match self.fault {
            Some(FaultKind::EarlyStop) => Some(Finish::Stop),
            None | Some(FaultKind::NoUsage | FaultKind::Buffer) if self.frames.ends_by_itself => Some(Finish::Stop),
            None | Some(FaultKind::NoUsage | FaultKind::Buffer) => Some(Finish::Length),
            Some(_) => None,
        }
    }

    fn end(&mut self) -> Next {
        let error = http::error_body(500, "simulated engine failure");
        let ending = match (self.finish(), self.fault, self.frames.stream) {
            (Some(finish), _, true) => self.frames.closing(finish, self.generated) + STREAM_END,
            (Some(_), _, false) if self.frames.api == Api::Speech => audio::silence(self.generated) + STREAM_END,
            (Some(finish), _, false) => {
                let output = self.take_unsent();
                http::json_reply(&self.frames.whole(&output, finish, self.generated))
            }
            (_, Some(FaultKind::Stall), _) => return Next::Wait,
            // Audio has no way to tell of an error.
            _ if self.frames.api == Api::Speech => return Next::Close,
            (_, Some(FaultKind::Truncate), true) => STREAM_END.into(),
            (_, Some(FaultKind::ErrorEvent), true) => http::event(error) + &http::event("[DONE]") + STREAM_END,
            (_, Some(FaultKind::ErrorEvent), false) => http::json_reply(&error),
            _ => return Next::Close,
        };
        self.held += &ending;
        Next::Done
    }

    fn take_unsent(&mut self) -> Output {
        let text = |tokens: std::ops::Range<usize>| tokens.map(|token| WORDS[token % WORDS.len()]).collect::<String>();
        let answer_from = self.reasoning_tokens.clamp(self.sent, self.generated);
        let from = std::mem::replace(&mut self.sent, self.generated);
        Output {
            tokens: self.generated - from,
            reasoning: text(from..answer_from),
            answer: text(answer_from..self.generated),
        }
    }
}
