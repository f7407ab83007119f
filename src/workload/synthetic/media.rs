//! Which made-up images, videos and audio a request has.

use super::lengths::around;
use crate::error::{Result, require};
use crate::record::{Asked, Nanos};
use crate::settings::{DatasetName, DatasetSettings, ImageContent, ImageFormat, ImageSize, LONGEST_NOISE_S, Look};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use std::ops::RangeInclusive;

const WARM_UP_SIZE: ImageSize = ImageSize { height: 256, width: 256 };
const WARM_UP_VIDEO: Medium = Medium::Video { size: WARM_UP_SIZE, frames: 4, frames_per_s: 2.0 };
const WARM_UP_SAMPLE_RATE: u32 = 16_000;
const WARM_UP_CLIP_S: RangeInclusive<f64> = 1.0..=30.0;
const SHORTEST_CLIP_S: f64 = 0.01;
/// A request is held whole.
const MOST_BYTES_IN_A_REQUEST: f64 = (512 << 20) as f64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Medium {
    Image(ImageSize, Look),
    Video { size: ImageSize, frames: u32, frames_per_s: f64 },
    Audio { samples: u32, sample_rate: u32 },
}

impl Medium {
    fn audio(seconds: f64, sample_rate: u32) -> Self {
        Self::Audio { samples: (seconds * f64::from(sample_rate)).round() as u32, sample_rate }
    }

    pub fn count_in(self, asked: &mut Asked) {
        match self {
            Self::Image(..) => asked.images += 1,
            Self::Video { .. } => asked.videos += 1,
            Self::Audio { samples, sample_rate } => {
                asked.clips += 1;
                asked.audio = asked.audio + Nanos::from_secs(f64::from(samples) / f64::from(sample_rate));
            }
        }
    }
}

/// By the largest request that may be drawn.
pub fn check_size(settings: &DatasetSettings) -> Result<()> {
    let random = &settings.random;
    let largest = |is_video: bool, look: Look| {
        let buckets = random.random_mm_bucket_config.0.iter().filter(|bucket| (bucket.frames > 1) == is_video);
        buckets.map(|bucket| bucket.pixels()).max().unwrap_or(0) as f64 * bytes_a_pixel(look)
    };
    let limits = random.random_mm_limit_mm_per_prompt;
    let images = (largest(false, random.random_mm_look.unwrap_or_default()), limits.image);
    let videos = (largest(true, Look::default()), limits.video);
    let mut items_left = *item_counts(settings).end();
    let mut bytes = 0.0;
    for (each, limit) in if images.0 > videos.0 { [images, videos] } else { [videos, images] } {
        let count = items_left.min(limit.unwrap_or(u32::MAX));
        items_left -= count;
        bytes += each * f64::from(count);
    }
    let in_mib = |bytes: f64| (bytes / f64::from(1 << 20)).ceil();
    require!(
        settings.dataset_name != DatasetName::RandomMm || bytes <= MOST_BYTES_IN_A_REQUEST,
        "one request's images and videos may take {} MiB, and the limit is {}; ask for fewer or smaller ones",
        in_mib(bytes),
        in_mib(MOST_BYTES_IN_A_REQUEST)
    );
    Ok(())
}

/// Rounded up.
fn bytes_a_pixel(look: Look) -> f64 {
    match (look.content, look.format) {
        (ImageContent::Blank, _) => 0.05,
        (ImageContent::Random, ImageFormat::Jpeg) => 1.0,
        (ImageContent::Random, ImageFormat::Png) => 3.0,
    }
}

fn item_counts(DatasetSettings { random, .. }: &DatasetSettings) -> RangeInclusive<u32> {
    let base = random.random_mm_base_items_per_request;
    random
        .random_mm_fewest_items
        .map_or(around(base, random.random_mm_num_mm_items_range_ratio), |fewest| fewest..=base)
}

pub fn draw(settings: &DatasetSettings, rng: &mut impl Rng) -> Vec<Medium> {
    match settings.dataset_name {
        DatasetName::RandomMm => images_and_videos(settings, rng),
        DatasetName::RandomAudio => {
            let audio = &settings.audio;
            let seconds = audio.audio_length_mean + audio.audio_length_stddev * rng.sample::<f64, _>(StandardNormal);
            vec![Medium::audio(seconds.clamp(SHORTEST_CLIP_S, LONGEST_NOISE_S), audio.audio_sample_rate)]
        }
        _ => Vec::new(),
    }
}

/// As many of each kind, for a warm-up.
pub fn like(asked: &Asked) -> Vec<Medium> {
    let each_s = asked.audio.as_secs() / f64::from(asked.clips.max(1));
    let clip = Medium::audio(each_s.clamp(*WARM_UP_CLIP_S.start(), *WARM_UP_CLIP_S.end()), WARM_UP_SAMPLE_RATE);
    let image = Medium::Image(WARM_UP_SIZE, Look::default());
    let kinds = [(image, asked.images), (WARM_UP_VIDEO, asked.videos), (clip, asked.clips)];
    kinds.into_iter().flat_map(|(medium, count)| std::iter::repeat_n(medium, count as usize)).collect()
}

/// Once a kind is at its limit, the rest are of the other kind.
fn images_and_videos(settings: &DatasetSettings, rng: &mut impl Rng) -> Vec<Medium> {
    let random = &settings.random;
    let buckets = &random.random_mm_bucket_config.0;
    let limits = random.random_mm_limit_mm_per_prompt;
    let room_for = |is_video: bool, limit: Option<u32>| {
        let is_there = buckets.iter().any(|bucket| (bucket.frames > 1) == is_video);
        if is_there { limit.unwrap_or(u32::MAX) } else { 0 }
    };
    // Indexed by whether it is for videos.
    let mut room = [room_for(false, limits.image), room_for(true, limits.video)];
    let counts = item_counts(settings);
    let most = room[0].saturating_add(room[1]);
    let count = rng.random_range(most.min(*counts.start())..=most.min(*counts.end()));
    let mut next = || {
        let weight = |frames: u32, weight: f64| if room[usize::from(frames > 1)] > 0 { weight } else { 0.0 };
        let bucket = buckets.choose_weighted(rng, |bucket| weight(bucket.frames, bucket.weight)).ok()?;
        room[usize::from(bucket.frames > 1)] -= 1;
        Some(match bucket.frames {
            1 => Medium::Image(bucket.size, random.random_mm_look.unwrap_or_default()),
            frames => Medium::Video { size: bucket.size, frames, frames_per_s: random.random_mm_video_encode_fps },
        })
    };
    (0..count).filter_map(|_| next()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::RunSpec;

    #[test]
    fn a_request_is_too_large_by_the_most_items_of_each_kind_that_it_can_have() {
        let images = "--backend sglang-oai-chat --dataset-name image --image-resolution 4k --image-count";
        let videos = "--dataset-name random-mm --random-mm-bucket-config {(4000,4000,16):1} \
                      --random-mm-base-items-per-request 3";
        for (flags, fits) in [
            (format!("{images} 64"), true),
            (format!("{images} 65"), false),
            (format!("{images} 64 --image-format png"), false),
            (format!("{images} 300 --image-content blank"), true),
            (videos.into(), true),
            (format!(r#"{videos} --random-mm-limit-mm-per-prompt {{"video":2,"image":9}}"#), true),
            (format!(r#"{videos} --random-mm-limit-mm-per-prompt {{"video":3}}"#), false),
        ] {
            assert_eq!(check_size(&RunSpec::from_flags(&flags).unwrap().dataset).is_ok(), fits, "{flags}");
        }
    }
}
