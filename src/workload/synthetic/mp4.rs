//! An MP4 file whose frames are JPEG images. That needs no video encoder, and FFmpeg and OpenCV read it.
//!
//! The boxes are those of ISO/IEC 14496-12, with one track whose samples all lie in one chunk.

use crate::settings::ImageSize;

/// Ticks in a second.
const TIMESCALE: u32 = 90_000;
/// 1.0 with 16 bits of fraction.
const ONE: u32 = 1 << 16;
const UNIT_MATRIX: [u32; 9] = [ONE, 0, 0, 0, ONE, 0, 0, 0, 1 << 30];
const BOX_HEAD_BYTES: usize = 8;

pub fn video(frames: &[Vec<u8>], size: ImageSize, frames_per_s: f64) -> Vec<u8> {
    let file_type = boxed(b"ftyp", &[b"isom", &[0; 4], b"isom", b"mp41"]);
    let samples = boxed(b"mdat", &Vec::from_iter(frames.iter().map(Vec::as_slice)));
    let frame_ticks = (f64::from(TIMESCALE) / frames_per_s).round() as u32;
    let ticks = frame_ticks.saturating_mul(frames.len() as u32);
    let table = sample_table(frames, size, frame_ticks, file_type.len() + BOX_HEAD_BYTES);

    let matrix = words(&UNIT_MATRIX);
    // Each header begins with its version and flags, and the times of creation and change.
    let movie_header =
        boxed(b"mvhd", &[&words(&[0, 0, 0, TIMESCALE, ticks, ONE, 1 << 24, 0, 0]), &matrix, &[0; 24], &words(&[2])]);
    let sides = words(&[u32::from(size.width) * ONE, u32::from(size.height) * ONE]);
    let track_header = boxed(b"tkhd", &[&words(&[3, 0, 0, 1, 0, ticks, 0, 0, 0, 0]), &matrix, &sides]);
    let media_header = boxed(b"mdhd", &[&words(&[0, 0, 0, TIMESCALE, ticks, 0])]);
    let handler = boxed(b"hdlr", &[&[0; 8], b"vide", &[0; 13]]);
    let in_this_file = boxed(b"dinf", &[&boxed(b"dref", &[&words(&[0, 1]), &boxed(b"url ", &[&words(&[1])])])]);
    let information = boxed(b"minf", &[&boxed(b"vmhd", &[&words(&[1, 0, 0])]), &in_this_file, &table]);
    let track = boxed(b"trak", &[&track_header, &boxed(b"mdia", &[&media_header, &handler, &information])]);
    [file_type, samples, boxed(b"moov", &[&movie_header, &track])].concat()
}

fn sample_table(frames: &[Vec<u8>], size: ImageSize, frame_ticks: u32, first_byte: usize) -> Vec<u8> {
    const DOTS_PER_INCH: u32 = 72 * ONE;
    const ONE_FRAME_A_SAMPLE: [u8; 2] = [0, 1];
    const FULL_COLOUR: [u8; 4] = [0, 24, 0xff, 0xff];
    let count = frames.len() as u32;
    let sides = u32::from(size.width) << 16 | u32::from(size.height);
    let picture = words(&[0, 1, 0, 0, 0, 0, sides, DOTS_PER_INCH, DOTS_PER_INCH, 0]);
    let description = boxed(b"jpeg", &[&picture, &ONE_FRAME_A_SAMPLE, &[0; 32], &FULL_COLOUR]);
    let sizes = Vec::from_iter(frames.iter().map(|frame| frame.len() as u32));
    boxed(
        b"stbl",
        &[
            &boxed(b"stsd", &[&words(&[0, 1]), &description]),
            &boxed(b"stts", &[&words(&[0, 1, count, frame_ticks])]),
            &boxed(b"stsc", &[&words(&[0, 1, 1, count, 1])]),
            &boxed(b"stsz", &[&words(&[0, 0, count]), &words(&sizes)]),
            &boxed(b"stco", &[&words(&[0, 1, first_byte as u32])]),
        ],
    )
}

fn boxed(name: &[u8; 4], parts: &[&[u8]]) -> Vec<u8> {
    let length = BOX_HEAD_BYTES + parts.iter().map(|part| part.len()).sum::<usize>();
    let mut bytes = Vec::with_capacity(length);
    bytes.extend((length as u32).to_be_bytes());
    bytes.extend(name);
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    bytes
}

fn words(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
}
