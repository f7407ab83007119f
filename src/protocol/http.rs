//! HTTP/1.1 response framing, for input that is cut anywhere.

use super::pcm::PcmFormat;
use crate::net::shown_text;

const LONGEST_HEAD: usize = 64 << 10;
const MOST_HEADERS: usize = 256;
/// llm-d names a session's replica in this header, and wants it back.
pub const SESSION_TOKEN: &str = "x-session-token";

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Head { status: u16 },
    Body(&'a [u8]),
    End,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Head,
    Sized {
        left: u64,
    },
    UntilClose,
    ChunkSize {
        size: Option<u64>,
    },
    ChunkExtension {
        size: u64,
    },
    Chunk {
        left: u64,
    },
    AfterChunk,
    Trailer {
        line_is_empty: bool,
    },
    Ended,
}

/// What the head says of the body. Only replies with audio or about it are read by this.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum BodyType {
    #[default]
    Other,
    PlainText,
    Samples(PcmFormat),
    PerhapsWav,
    CompressedAudio,
}

#[derive(Default)]
pub struct ResponseParser {
    pub body_type: BodyType,
    state: State,
    head: Vec<u8>,
    keep_alive: bool,
    redirect: Option<Box<str>>,
    session_token: Option<Box<str>>,
}

impl ResponseParser {
    /// Takes the next piece off the front of `input`; `None` when it needs more.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Piece<'a>>, String> {
        loop {
            match self.state {
                State::Sized { left: 0 } => {
                    self.state = State::Ended;
                    return Ok(Some(Piece::End));
                }
                State::Ended => return Ok(None),
                _ if input.is_empty() => return Ok(None),
                State::Head => {
                    // Interim replies, such as 100 Continue, come before the real one.
                    if let Some(status) = self.read_head(input)?.filter(|&status| status >= 200) {
                        return Ok(Some(Piece::Head { status }));
                    }
                }
                State::UntilClose => return Ok(Some(Piece::Body(std::mem::take(input)))),
                State::Sized { left } | State::Chunk { left } => {
                    let (body, rest) = input.split_at(left.min(input.len() as u64) as usize);
                    *input = rest;
                    self.state = match (self.state, left - body.len() as u64) {
                        (State::Sized { .. }, left) => State::Sized { left },
                        (_, 0) => State::AfterChunk,
                        (_, left) => State::Chunk { left },
                    };
                    return Ok(Some(Piece::Body(body)));
                }
                framing => {
                    self.state = after_framing_byte(framing, input[0]).ok_or("the chunked encoding is broken")?;
                    *input = &input[1..];
                }
            }
        }
    }

    /// Whether the connection can carry another request.
    pub fn leaves_connection_usable(&self) -> bool {
        self.keep_alive && self.state == State::Ended
    }

    /// Where a redirect points, without the credentials and query that the address may have.
    pub fn redirect(&self) -> Option<&str> {
        self.redirect.as_deref()
    }

    pub fn take_session_token(&mut self) -> Option<Box<str>> {
        self.session_token.take()
    }

    /// Whether closing the connection is how this body ends.
    pub fn ends_at_close(&self) -> bool {
        self.state == State::UntilClose
    }

    fn read_head(&mut self, input: &mut &[u8]) -> Result<Option<u16>, String> {
        let had = self.head.len();
        let mut head = std::mem::take(&mut self.head);
        head.extend_from_slice(&input[..input.len().min(LONGEST_HEAD - had)]);
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        match response.parse(&head).map_err(|error| format!("the reply is not HTTP/1.1 ({error})"))? {
            httparse::Status::Complete(length) => {
                *input = &input[length - had..];
                self.choose_framing(&response)?;
                Ok(response.code)
            }
            httparse::Status::Partial if head.len() == LONGEST_HEAD => {
                Err(format!("the reply's headers are over {} KiB", LONGEST_HEAD >> 10))
            }
            httparse::Status::Partial => {
                self.head = head;
                *input = &[];
                Ok(None)
            }
        }
    }

    fn choose_framing(&mut self, response: &httparse::Response) -> Result<(), String> {
        let values = |name: &'static str| {
            let headers = response.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
            headers.flat_map(|header| header.value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
        };
        let has = |name, word: &str| values(name).any(|value| value.eq_ignore_ascii_case(word.as_bytes()));
        if let Some(coding) = values("content-encoding").find(|v| !v.is_empty() && !v.eq_ignore_ascii_case(b"identity"))
        {
            return Err(format!("the reply is compressed ({}), which was not asked for", coding.escape_ascii()));
        }
        if matches!(response.code, Some(300..400)) {
            let location = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("location"));
            self.redirect = location.map(|header| shown_text(&String::from_utf8_lossy(header.value)).into());
        }
        let token = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(SESSION_TOKEN));
        // The parser lets no line break into a value, so it can be sent back as it is.
        self.session_token = token.and_then(|header| str::from_utf8(header.value).ok()).map(Into::into);
        self.body_type = body_type(|name| str::from_utf8(values(name).next()?).ok());
        self.keep_alive =
            !has("connection", "close") && (response.version == Some(1) || has("connection", "keep-alive"));
        self.state = match (response.code, values("content-length").next()) {
            (Some(..200), _) => State::Head,
            (Some(204 | 304), _) => State::Sized { left: 0 },
            _ if has("transfer-encoding", "chunked") => State::ChunkSize { size: None },
            (_, Some(length)) => {
                let left = str::from_utf8(length).ok().and_then(|length| length.parse().ok());
                State::Sized { left: left.ok_or("the reply's Content-Length is not a number")? }
            }
            (_, None) => State::UntilClose,
        };
        Ok(())
    }
}

fn body_type<'a>(header: impl Fn(&'static str) -> Option<&'a str>) -> BodyType {
    const BARE: [&str; 3] = ["audio/pcm", "audio/raw", "audio/l16"];
    const PERHAPS_WAV: [&str; 5] =
        ["audio/wav", "audio/x-wav", "audio/wave", "audio/vnd.wave", "application/octet-stream"];
    let mut parts = header("content-type").unwrap_or_default().split(';').map(str::trim);
    let media_type = parts.next().unwrap_or_default();
    let is = |name: &str| media_type.eq_ignore_ascii_case(name);
    if BARE.into_iter().chain(PERHAPS_WAV).any(is) {
        let stated = |name, parameter: &str| {
            header(name).or_else(|| parts.clone().find_map(|part| part.strip_prefix(parameter)))
        };
        let sample_rate = stated("x-audio-sample-rate", "rate=").and_then(|rate| rate.parse().ok());
        let channels = stated("x-audio-channels", "channels=").and_then(|count| count.parse().ok());
        match sample_rate.is_some() || BARE.into_iter().any(is) {
            true => BodyType::Samples(PcmFormat::default().with(sample_rate, channels)),
            false => BodyType::PerhapsWav,
        }
    } else if media_type.starts_with("audio/") {
        BodyType::CompressedAudio
    } else if is("text/plain") {
        BodyType::PlainText
    } else {
        BodyType::Other
    }
}

fn after_framing_byte(state: State, byte: u8) -> Option<State> {
    let begin_chunk = |left| if left == 0 { State::Trailer { line_is_empty: true } } else { State::Chunk { left } };
    Some(match (state, byte) {
        (State::ChunkSize { size }, b'\n') => begin_chunk(size?),
        (State::ChunkSize { size }, b'\r' | b';' | b' ' | b'\t') => State::ChunkExtension { size: size? },
        (State::ChunkSize { size }, digit) => {
            let digit = u64::from(char::from(digit).to_digit(16)?);
            State::ChunkSize { size: Some(size.unwrap_or(0).checked_mul(16)? + digit) }
        }
        (State::ChunkExtension { size }, b'\n') => begin_chunk(size),
        (State::ChunkExtension { .. }, _) | (State::AfterChunk | State::Trailer { .. }, b'\r') => state,
        (State::AfterChunk, b'\n') => State::ChunkSize { size: None },
        (State::Trailer { line_is_empty: true }, b'\n') => State::Sized { left: 0 },
        (State::Trailer { .. }, byte) => State::Trailer { line_is_empty: byte == b'\n' },
        _ => return None,
    })
}
