//! The datasets that are made up, and need no file.

use super::properties::Described;
use super::properties::Property::NotForVllm;
use super::values::{MOST_TOKENS, number, share, whole};
use serde::{Deserialize, Serialize};
use std::str::FromStr;

pub(super) const MOST_IMAGES: u32 = 10_000;
pub(super) const LONGEST_SIDE: u16 = 8192;
/// As JPEG noise, those are about 150 MB.
const MOST_PIXELS_IN_A_VIDEO: u64 = 256 << 20;
const MOST_FRAMES: u32 = 100_000;

/// For vLLM, how far lengths spread on either side of the one asked for. For SGLang, the shortest. Both are shares of it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RangeRatio {
    pub input: f64,
    pub output: f64,
}

impl FromStr for RangeRatio {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let both = text.trim().parse().ok().map(|ratio| Self { input: ratio, output: ratio });
        both.or_else(|| serde_json::from_str(text).ok())
            .filter(|ratio| [ratio.input, ratio.output].iter().all(|ratio| (0.0..=1.0).contains(ratio)))
            .ok_or_else(|| r#"it must be from 0 to 1, or {"input":A,"output":B}"#.into())
    }
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Random prompts")]
pub struct RandomSettings {
    /// Prompt length, with the tokenizer's special tokens and without any chat template
    #[arg(long, value_name = "TOKENS", default_value_t = 1024, value_parser = whole(1..=MOST_TOKENS))]
    #[arg(is = [NotForVllm])]
    pub random_input_len: u32,
    /// Reply length
    #[arg(long, value_name = "TOKENS", default_value_t = 128, value_parser = whole(0..=MOST_TOKENS), is = [NotForVllm])]
    pub random_output_len: u32,
    /// Length of a prefix that all prompts share, on top of the input length
    #[arg(long, value_name = "TOKENS", default_value_t = 0, value_parser = whole(0..=MOST_TOKENS), is = [NotForVllm])]
    pub random_prefix_len: u32,
    /// Draw lengths evenly from LEN*(1-R) to LEN*(1+R); with SGLang's meanings, from LEN*R to LEN
    #[arg(long, value_name = "R", default_value = "0")]
    pub random_range_ratio: RangeRatio,
    /// The share of a prompt's input length that is a common prefix
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
    pub random_cache_ratio: f64,
    /// The share of the prompts that have the prefix of --random-cache-ratio [default: all]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub random_cache_hit_fraction: Option<f64>,
    /// Inputs in each embedding or rerank request; --num-prompts then counts inputs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(1..=100_000u32))]
    pub random_batch_size: u32,
    /// Send random-rerank's query and documents to an embedding model
    #[arg(long)]
    pub no_reranker: bool,
    /// prefix_repetition: the length of each shared prefix
    #[arg(long, value_name = "TOKENS", default_value_t = 256, value_parser = whole(0..=MOST_TOKENS))]
    pub prefix_repetition_prefix_len: u32,
    /// prefix_repetition: the length of each prompt's own text
    #[arg(long, value_name = "TOKENS", default_value_t = 256, value_parser = whole(0..=MOST_TOKENS))]
    pub prefix_repetition_suffix_len: u32,
    /// prefix_repetition: how many different prefixes there are
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = whole(1..=1_000_000u32))]
    pub prefix_repetition_num_prefixes: u32,
    /// prefix_repetition: reply length
    #[arg(long, value_name = "TOKENS", default_value_t = 128, value_parser = whole(1..=MOST_TOKENS))]
    pub prefix_repetition_output_len: u32,
    /// random-mm: images and videos in each request
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(0..=MOST_IMAGES))]
    pub random_mm_base_items_per_request: u32,
    /// random-mm: draw each request's number of them evenly from N*(1-R) to N*(1+R)
    #[arg(long, value_name = "R", default_value_t = 0.0, value_parser = number(0.0..=1.0))]
    pub random_mm_num_mm_items_range_ratio: f64,
    /// random-mm: the most items of each kind in a request
    #[arg(long, value_name = "JSON", default_value = r#"{"image":255,"video":1}"#)]
    pub random_mm_limit_mm_per_prompt: MediaLimits,
    /// random-mm: the weight of each size, keyed by (height, width, frames). One frame is an image
    #[arg(long, value_name = "SIZES", default_value = "{(256,256,1):0.5,(720,1280,1):0.5}")]
    pub random_mm_bucket_config: Buckets,
    /// random-mm: the frames a second that a video's file states
    #[arg(long, value_name = "FPS", default_value_t = 30.0, value_parser = number(0.01..=1000.0))]
    pub random_mm_video_encode_fps: f64,
    /// With one, a request has from this many items to the base number.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub random_mm_fewest_items: Option<u32>,
    /// `None` is vLLM's.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub random_mm_look: Option<Look>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageFormat {
    Jpeg,
    Png,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageContent {
    Random,
    Blank,
}

/// What a made-up image shows, and how it is encoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Look {
    pub format: ImageFormat,
    pub content: ImageContent,
    pub quality: u8,
}

impl Default for Look {
    /// What vLLM's client gets from Pillow's defaults.
    fn default() -> Self {
        Self { format: ImageFormat::Jpeg, content: ImageContent::Random, quality: 75 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MediaLimits {
    pub image: Option<u32>,
    pub video: Option<u32>,
}

impl FromStr for MediaLimits {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_str(text).map_err(|error| format!(r#"it must have the form {{"image":N}}: {error}"#))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct ImageSize {
    pub height: u16,
    pub width: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Bucket {
    #[serde(flatten)]
    pub size: ImageSize,
    pub frames: u32,
    pub weight: f64,
}

impl Bucket {
    pub fn pixels(&self) -> u64 {
        u64::from(self.size.height) * u64::from(self.size.width) * u64::from(self.frames)
    }
}

/// Those with a weight above zero.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Buckets(pub Vec<Bucket>);

impl FromStr for Buckets {
    type Err = String;
    /// A Python dict, whose keys are tuples that may be in quotes.
    fn from_str(text: &str) -> Result<Self, String> {
        let bucket = |entry: &str| {
            let (key, weight) = entry.split_once("):")?;
            let [height, width, frames] = key.split(',').collect::<Vec<_>>()[..] else { return None };
            let side = |text| whole(1..=LONGEST_SIDE)(text).ok();
            Some(Bucket {
                size: ImageSize { height: side(height)?, width: side(width)? },
                frames: whole(1..=MOST_FRAMES)(frames).ok()?,
                weight: number(0.0..=1e9)(weight.trim_end_matches(',')).ok()?,
            })
        };
        let bare: String = text.chars().filter(|c| !c.is_whitespace() && !"\"'".contains(*c)).collect();
        let entries = bare.strip_prefix("{(").and_then(|rest| rest.strip_suffix('}'));
        let buckets = entries.and_then(|entries| entries.split('(').map(bucket).collect::<Option<Vec<_>>>());
        let mut buckets = buckets.ok_or_else(|| {
            format!("it must have the form {{(HEIGHT,WIDTH,FRAMES):WEIGHT,...}}, with sides from 1 to {LONGEST_SIDE} and at most {MOST_FRAMES} frames")
        })?;
        buckets.retain(|bucket| bucket.weight > 0.0);
        if buckets.iter().any(|bucket| bucket.pixels() > MOST_PIXELS_IN_A_VIDEO) {
            return Err(format!("a video's frames together must have at most {MOST_PIXELS_IN_A_VIDEO} pixels"));
        }
        if buckets.is_empty() { Err("one size must have a weight above zero".into()) } else { Ok(Self(buckets)) }
    }
}
