//! A reply of audio: how long it is, and where a listener would hear a gap. None of it is kept.

use super::decoded_event::{DecodedEvent, Text, filled, is_error, parse};
use super::pcm::{PcmFormat, WavStart};
use crate::record::{Nanos, Speech};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;

const QUOTED_BYTES: usize = 80;
const LONGEST_HEADER: usize = 64 << 10;
const COMPRESSED_STARTS: [&[u8]; 3] = [b"ID3", b"OggS", b"fLaC"];
/// Enough to tell a header from samples.
const TELLING_BYTES: usize = 4;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    audio: Option<Text<'a>>,
    sample_rate: Option<u32>,
    channels: Option<u16>,
    error: Option<&'a RawValue>,
}

#[derive(Default)]
pub struct Listener {
    pub format: PcmFormat,
    /// Nothing but a header would show that the bytes are samples.
    pub needs_header: bool,
    /// Of the samples that the header has stated.
    pub missing_bytes: usize,
    /// The first bytes, until they are known to be a header or samples.
    start: Vec<u8>,
    has_begun: bool,
    /// When all that has come so far will have been played.
    runs_out_at: Option<Nanos>,
    pub heard: Speech,
}

impl Listener {
    /// Bytes of the body itself. Returns whether they held samples.
    pub fn hear(&mut self, bytes: &[u8], at: Nanos) -> Result<bool, String> {
        if self.has_begun {
            return Ok(self.play(bytes.len(), at));
        }
        self.start.extend_from_slice(bytes);
        let header_bytes = match WavStart::of(&self.start) {
            _ if self.start.len() < TELLING_BYTES => return Ok(false),
            WavStart::Unfinished if self.start.len() <= LONGEST_HEADER => return Ok(false),
            WavStart::Unfinished | WavStart::Broken => return Err("the WAV header is broken".into()),
            WavStart::NoWav if COMPRESSED_STARTS.iter().any(|start| self.start.starts_with(start)) => {
                return Err("the audio is compressed, which was not asked for".into());
            }
            WavStart::NoWav if self.needs_header => {
                let start = &self.start[..self.start.len().min(QUOTED_BYTES)];
                return Err(format!(
                    "the reply is no WAV file, and does not say that it is PCM: {}",
                    start.escape_ascii()
                ));
            }
            WavStart::NoWav => 0,
            WavStart::Header { format, bytes, sample_bytes } => {
                self.missing_bytes = sample_bytes.unwrap_or(0);
                self.format = format;
                bytes
            }
        };
        self.has_begun = true;
        let sample_bytes = std::mem::take(&mut self.start).len() - header_bytes;
        Ok(self.play(sample_bytes, at))
    }

    /// An event of a stream, or an error in the place of audio.
    pub fn read<'a>(&mut self, data: &'a [u8], at: Nanos) -> Result<DecodedEvent<'a>, String> {
        let event: Event = parse(data)?;
        let kind = filled(&event.kind).unwrap_or_default();
        let audio = BASE64_STANDARD.decode(filled(&event.audio).unwrap_or_default()).map_err(|why| why.to_string())?;
        self.format = self.format.with(event.sample_rate, event.channels);
        // Each piece may be a file of its own.
        self.has_begun &= !audio.starts_with(b"RIFF");
        Ok(DecodedEvent {
            answer: self.hear(&audio, at)?,
            ends: kind.ends_with(".done"),
            is_error: is_error(event.error) || kind.ends_with("error"),
            ..DecodedEvent::default()
        })
    }

    fn play(&mut self, bytes: usize, at: Nanos) -> bool {
        if bytes > 0 {
            self.missing_bytes = self.missing_bytes.saturating_sub(bytes);
            let length = self.format.length_of(bytes);
            let runs_out_at = self.runs_out_at.unwrap_or(at);
            self.heard.longest_gap = self.heard.longest_gap.max(at.since(runs_out_at));
            self.heard.length = self.heard.length + length;
            self.runs_out_at = Some(runs_out_at.max(at) + length);
        }
        bytes > 0
    }
}
