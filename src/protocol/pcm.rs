//! Uncompressed audio, and the header that makes a WAV file of it. A stream's header cannot know its length.

use crate::record::Nanos;

const UNKNOWN_LENGTH: u32 = u32::MAX;
/// Writers that do not know the length put zero or nearly the largest number there.
const TRUE_LENGTHS: std::ops::Range<usize> = 1..0x7000_0000;
const BYTES_AFTER_FILE_LENGTH: u32 = 36;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PcmFormat {
    sample_rate: u32,
    channels: u16,
    bits: u16,
}

/// What the first bytes of some audio are.
#[derive(Debug, PartialEq)]
pub enum WavStart {
    /// It takes `bytes`, and may state those of its samples.
    Header {
        format: PcmFormat,
        bytes: usize,
        sample_bytes: Option<usize>,
    },
    Unfinished,
    Broken,
    NoWav,
}

impl Default for PcmFormat {
    /// What OpenAI's API means by `pcm`.
    fn default() -> Self {
        Self::of_16_bits(24_000, 1)
    }
}

impl PcmFormat {
    pub fn of_16_bits(sample_rate: u32, channels: u16) -> Self {
        Self { sample_rate, channels, bits: 16 }
    }

    /// With what a server has stated in the place of its own.
    pub(super) fn with(self, sample_rate: Option<u32>, channels: Option<u16>) -> Self {
        let sample_rate = sample_rate.filter(|&rate| rate > 0).unwrap_or(self.sample_rate);
        Self { sample_rate, channels: channels.filter(|&count| count > 0).unwrap_or(self.channels), ..self }
    }

    pub fn bytes_per_s(self) -> u64 {
        u64::from(self.sample_rate) * u64::from(self.channels) * u64::from(self.bits) / 8
    }

    pub fn length_of(self, bytes: usize) -> Nanos {
        Nanos::from_secs(bytes as f64 / self.bytes_per_s() as f64)
    }

    pub fn wav_header(self, data_bytes: Option<u32>) -> Vec<u8> {
        const INTEGERS: u16 = 1;
        let data_bytes = data_bytes.unwrap_or(UNKNOWN_LENGTH);
        let fields: [&[u8]; _] = [
            b"RIFF",
            &data_bytes.saturating_add(BYTES_AFTER_FILE_LENGTH).to_le_bytes(),
            b"WAVEfmt ",
            &16u32.to_le_bytes(),
            &INTEGERS.to_le_bytes(),
            &self.channels.to_le_bytes(),
            &self.sample_rate.to_le_bytes(),
            &(self.bytes_per_s() as u32).to_le_bytes(),
            &(self.channels * self.bits / 8).to_le_bytes(),
            &self.bits.to_le_bytes(),
            b"data",
            &data_bytes.to_le_bytes(),
        ];
        fields.concat()
    }

    fn of_chunk(chunk: &[u8]) -> Option<Self> {
        let short = |at: usize| Some(u16::from_le_bytes(*chunk.get(at..)?.first_chunk()?));
        let sample_rate = u32::from_le_bytes(*chunk.get(4..)?.first_chunk()?);
        Some(Self { sample_rate, channels: short(2)?, bits: short(14)? }).filter(|format| format.bytes_per_s() > 0)
    }
}

impl WavStart {
    pub fn of(bytes: &[u8]) -> Self {
        if !b"RIFF".starts_with(&bytes[..bytes.len().min(4)]) {
            return Self::NoWav;
        }
        let mut at = 12;
        let mut format = None;
        while let Some(&[a, b, c, d, length @ ..]) = bytes.get(at..).and_then(<[u8]>::first_chunk::<8>) {
            at += 8;
            match &[a, b, c, d] {
                b"data" => {
                    let sample_bytes =
                        Some(u32::from_le_bytes(length) as usize).filter(|bytes| TRUE_LENGTHS.contains(bytes));
                    return format.map_or(Self::Broken, |format| Self::Header { format, bytes: at, sample_bytes });
                }
                b"fmt " => format = PcmFormat::of_chunk(&bytes[at..]),
                _ => {}
            }
            at += (u32::from_le_bytes(length) as usize).next_multiple_of(2);
        }
        Self::Unfinished
    }
}
