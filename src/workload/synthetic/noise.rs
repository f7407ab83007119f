//! JPEG images of noise, all different, made fast enough to keep ahead of the load.
//!
//! Encoding a large one takes tens of milliseconds. So each size is encoded once, in pieces that JPEG's restart markers
//! make independent, and an image is those pieces in a new order.

use crate::error::{Error, Result};
use crate::settings::ImageSize;
use crate::workload::image::data_url;
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

/// With the chroma subsampling below, what vLLM's client gets from Pillow's defaults.
const QUALITY: u8 = 75;
/// Each is 16 by 16 pixels.
const TILES_IN_A_PIECE: u16 = 4;
/// Fewer have too few orders, and cost little to encode anew.
const FEWEST_PIECES: usize = 24;
const FIRST_RESTART_MARKER: u8 = 0xd0;

#[derive(Default)]
pub struct Noise(HashMap<ImageSize, Pieces>);

struct Pieces {
    /// The headers and the first piece.
    start: Vec<u8>,
    middle: Vec<Vec<u8>>,
    /// The last piece, which may be short, and the end marker.
    end: Vec<u8>,
}

impl Noise {
    pub fn data_url(&mut self, size: ImageSize, rng: &mut impl Rng) -> Result<String> {
        let pieces = match self.0.entry(size) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Pieces::of(&encode(size, &mut ChaCha8Rng::seed_from_u64(0))?)),
        };
        let jpeg = if pieces.middle.len() < FEWEST_PIECES { encode(size, rng)? } else { pieces.shuffled(rng) };
        data_url(&jpeg).ok_or_else(|| Error::failed("the image encoder gave no JPEG"))
    }
}

fn encode(size: ImageSize, rng: &mut impl Rng) -> Result<Vec<u8>> {
    let mut pixels = vec![0; usize::from(size.width) * usize::from(size.height) * 3];
    let mut jpeg = Vec::new();
    rng.fill_bytes(&mut pixels);
    let mut encoder = Encoder::new(&mut jpeg, QUALITY);
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.set_restart_interval(TILES_IN_A_PIECE);
    let encoded = encoder.encode(&pixels, size.width, size.height, ColorType::Rgb);
    encoded.map(|()| jpeg).map_err(|error| Error::failed(format!("cannot encode an image: {error}")))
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
