//! Images, videos and audio of noise, all different, made fast enough to keep ahead of the load.
//!
//! Encoding a large JPEG takes tens of milliseconds. So each size is encoded once, in pieces that JPEG's restart markers
//! make independent, and an image or a frame is those pieces in a new order.

use super::media::Medium;
use super::mp4;
use crate::error::{Error, Result};
use crate::protocol::{MediaKind, PcmFormat, audio_part};
use crate::settings::{ImageContent, ImageFormat, ImageSize, Look};
use crate::workload::data_url::data_url;
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

/// To an eighth of the full scale, as speech is recorded.
const QUIETER_BY_BITS: u32 = 3;
/// Each is 16 by 16 pixels.
const TILES_IN_A_PIECE: u16 = 4;
/// Fewer have too few orders, and cost little to encode anew.
const FEWEST_PIECES: usize = 24;
const FIRST_RESTART_MARKER: u8 = 0xd0;

#[derive(Default)]
pub struct Noise(HashMap<(ImageSize, Look), Pieces>);

struct Pieces {
    /// The headers and the first piece.
    start: Vec<u8>,
    middle: Vec<Vec<u8>>,
    /// The last piece, which may be short, and the end marker.
    end: Vec<u8>,
}

impl Noise {
    /// As a part of a chat message.
    pub fn part(&mut self, medium: Medium, rng: &mut impl Rng) -> Result<Value> {
        let url = |bytes: Vec<u8>| data_url(&bytes).ok_or_else(|| Error::failed("the encoder gave no known format"));
        match medium {
            Medium::Image(size, look) => Ok(MediaKind::Image.part(url(self.image(size, look, rng)?)?)),
            Medium::Video { size, frames, frames_per_s } => {
                let frames = (0..frames).map(|_| self.image(size, Look::default(), rng)).collect::<Result<Vec<_>>>()?;
                Ok(MediaKind::Video.part(url(mp4::video(&frames, size, frames_per_s))?))
            }
            Medium::Audio { samples, sample_rate } => Ok(audio_part(&hiss(samples, sample_rate, rng), "wav")),
        }
    }

    fn image(&mut self, size: ImageSize, look: Look, rng: &mut impl Rng) -> Result<Vec<u8>> {
        if look.format == ImageFormat::Png {
            return png(size, look, rng);
        }
        let pieces = match self.0.entry((size, look)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Pieces::of(&jpeg(size, look, &mut ChaCha8Rng::seed_from_u64(0))?)),
        };
        if pieces.middle.len() < FEWEST_PIECES { jpeg(size, look, rng) } else { Ok(pieces.shuffled(rng)) }
    }
}

/// A WAV file.
fn hiss(samples: u32, sample_rate: u32, rng: &mut impl Rng) -> Vec<u8> {
    let format = PcmFormat::of_16_bits(sample_rate, 1);
    let mut wav = format.wav_header(Some(2 * samples));
    let start = wav.len();
    wav.resize(start + 2 * samples as usize, 0);
    rng.fill_bytes(&mut wav[start..]);
    for high_byte in wav[start + 1..].iter_mut().step_by(2) {
        *high_byte = (high_byte.cast_signed() >> QUIETER_BY_BITS).cast_unsigned();
    }
    wav
}

fn pixels(size: ImageSize, look: Look, rng: &mut impl Rng) -> Vec<u8> {
    let mut pixels = vec![u8::MAX; usize::from(size.width) * usize::from(size.height) * 3];
    if look.content == ImageContent::Random {
        rng.fill_bytes(&mut pixels);
    }
    pixels
}

fn cannot_encode(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot encode an image: {error}"))
}

fn jpeg(size: ImageSize, look: Look, rng: &mut impl Rng) -> Result<Vec<u8>> {
    let mut jpeg = Vec::new();
    let mut encoder = Encoder::new(&mut jpeg, look.quality);
    // As Pillow does for the other clients.
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.set_restart_interval(TILES_IN_A_PIECE);
    encoder.encode(&pixels(size, look, rng), size.width, size.height, ColorType::Rgb).map_err(cannot_encode)?;
    Ok(jpeg)
}

fn png(size: ImageSize, look: Look, rng: &mut impl Rng) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, size.width.into(), size.height.into());
    encoder.set_color(png::ColorType::Rgb);
    // Noise does not shrink.
    let is_noise = look.content == ImageContent::Random;
    encoder.set_compression(if is_noise { png::Compression::NoCompression } else { png::Compression::Fast });
    let mut writer = encoder.write_header().map_err(cannot_encode)?;
    writer.write_image_data(&pixels(size, look, rng)).and_then(|()| writer.finish()).map_err(cannot_encode)?;
    Ok(file)
}

impl Pieces {
    /// Coded data has no 0xff but before a zero or a marker, and nor do this encoder's headers.
    fn of(jpeg: &[u8]) -> Self {
        let is_marker = |&at: &usize| jpeg.get(at + 1).is_some_and(|byte| byte & !7 == FIRST_RESTART_MARKER);
        let mut middle = Vec::new();
        let mut from = 0;
        for marker in memchr::memchr_iter(0xff, jpeg).filter(is_marker) {
            middle.push(jpeg[from..marker].to_vec());
            from = marker + 2;
        }
        let start = if middle.is_empty() { Vec::new() } else { middle.remove(0) };
        Self { start, middle, end: jpeg[from..].to_vec() }
    }

    fn shuffled(&self, rng: &mut impl Rng) -> Vec<u8> {
        let (mut order, mut jpeg): (Vec<_>, _) = (self.middle.iter().collect(), self.start.clone());
        order.shuffle(rng);
        for (piece, number) in order.into_iter().chain([&self.end]).zip((0..8).cycle()) {
            jpeg.extend([0xff, FIRST_RESTART_MARKER + number]);
            jpeg.extend_from_slice(piece);
        }
        jpeg
    }
}
