//! The flags that only SGLang's client has. Most are other names for settings of ours.

use super::properties::Property::{Holds, Idle, NoCondition, NoKey, OfWorkload};
use super::properties::{Described, Secrecy};
use super::synthetic::{Bucket, Buckets, ImageContent, ImageFormat, ImageSize, LONGEST_SIDE, MOST_IMAGES};
use super::values::{JsonObject, number, whole};
use std::path::PathBuf;

/// Each size of noise is encoded once, so a range is met by this many heights and widths.
const STEPS_IN_A_RANGE: u32 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LoraDistribution {
    Uniform,
    Distinct,
    Skewed,
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "SGLang's flags")]
pub struct SglangFlags {
    /// Add the result as one more line of this file [default: SGLang's name for it]
    #[arg(long, value_name = "FILE", conflicts_with = "result_filename", is = [NoKey])]
    pub output_file: Option<PathBuf>,
    /// As --save-detailed
    #[arg(long)]
    pub output_details: bool,
    /// A name for the run, saved in the result as tag and label
    #[arg(long, value_name = "TEXT", is = [NoCondition])]
    pub tag: Option<String>,
    /// As --num-warmups [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "num_warmups", value_parser = whole(0..=1_000_000_000u64))]
    pub warmup_requests: Option<u64>,
    /// As --reset-prefix-cache
    #[arg(long)]
    pub flush_cache: bool,
    /// As --extra-body
    #[arg(long, value_name = "JSON", is = [Holds(Secrecy::Json)])]
    pub extra_request_body: Option<JsonObject>,
    /// Ask for the log probability of each token
    #[arg(long)]
    pub return_logprob: bool,
    /// And for those of this many of its rivals
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = whole(0..=1_000_000u32))]
    pub top_logprobs_num: u32,
    /// Measure a decode server that was started with --disaggregation-transfer-backend fake
    #[arg(long)]
    pub fake_prefill: bool,
    /// As --lora-modules
    #[arg(long, value_name = "NAME", num_args = 1.., action = clap::ArgAction::Set, conflicts_with = "lora_modules")]
    pub lora_name: Vec<String>,
    /// How adapters are assigned: at random, in turn, or by --lora-zipf-alpha
    #[arg(long, value_name = "HOW", conflicts_with = "lora_assignment")]
    pub lora_request_distribution: Option<LoraDistribution>,
    /// With skewed, each adapter gets this many times the requests of the next
    #[arg(long, value_name = "X", default_value_t = 1.5, value_parser = number(1.0..=100.0))]
    pub lora_zipf_alpha: f64,
    /// As --steady-state-threshold
    #[arg(long, value_name = "SHARE", value_parser = number(0.0..=1.0))]
    pub steady_state_concurrency_ratio: Option<f64>,
    /// sharegpt: leave out rows whose prompt and reply together are longer
    #[arg(long, value_name = "TOKENS", value_parser = whole(2..=u32::MAX), is = [OfWorkload])]
    pub sharegpt_context_len: Option<u32>,
    /// sharegpt: apply the model's chat template to prompts for completions
    #[arg(long, is = [OfWorkload])]
    pub apply_chat_template: bool,
    /// image: images in each request
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(1..=MOST_IMAGES), is = [OfWorkload])]
    pub image_count: u32,
    /// image: draw each request's number of images evenly from 1 to --image-count
    #[arg(long, is = [OfWorkload])]
    pub random_image_count: bool,
    /// image: 4k, 1080p, 720p, 360p, HEIGHTxWIDTH, or a range as in random:256x256-1024x1024
    #[arg(long, value_name = "SIZE", default_value = "1080p", value_parser = resolutions, is = [OfWorkload])]
    pub image_resolution: Buckets,
    /// image: the images' format
    #[arg(long, value_name = "FORMAT", default_value = "jpeg", is = [OfWorkload])]
    pub image_format: ImageFormat,
    /// image: noise, or all white
    #[arg(long, value_name = "KIND", default_value = "random", is = [OfWorkload])]
    pub image_content: ImageContent,
    /// mooncake: replay the trace this many times as slowly
    #[arg(long, value_name = "X", conflicts_with = "trace_speed", value_parser = number(1e-9..=1e6))]
    #[arg(is = [OfWorkload])]
    pub mooncake_slowdown_factor: Option<f64>,
    /// mooncake: only 1. For sessions, see --dataset-name sessions
    #[arg(long, value_name = "N", hide = true, value_parser = whole(1..=1u32))]
    pub mooncake_num_rounds: Option<u32>,
    /// Has no effect: --dataset-path names the trace
    #[arg(long, value_name = "NAME", hide = true, is = [Idle])]
    pub mooncake_workload: Option<String>,
    /// Has no effect: a trace is sent at its own times
    #[arg(long, hide = true, is = [Idle])]
    pub use_trace_timestamps: bool,
    /// Has no effect: prompts are sent as text, with the same exact lengths
    #[arg(long, hide = true, is = [Idle])]
    pub tokenize_prompt: bool,
    /// Has no effect: cached tokens are always reported
    #[arg(long, hide = true, is = [Idle])]
    pub cache_report: bool,
    /// Has no effect: it is for profiling prefill and decode apart
    #[arg(long, hide = true, conflicts_with = "profile", is = [Idle])]
    pub pd_separated: bool,
}

fn resolution(text: &str) -> Option<ImageSize> {
    let (height, width) = match text {
        "4k" => (2160, 3840),
        "1080p" => (1080, 1920),
        "720p" => (720, 1280),
        "360p" => (360, 640),
        _ => {
            let (height, width) = text.split_once('x')?;
            (whole(1..=LONGEST_SIDE)(height).ok()?, whole(1..=LONGEST_SIDE)(width).ok()?)
        }
    };
    Some(ImageSize { height, width })
}

/// The middles of equal parts of the range.
fn steps(least: u16, most: u16) -> Vec<u16> {
    let middle = |step: u32| least + (u32::from(most - least) * (2 * step + 1) / (2 * STEPS_IN_A_RANGE)) as u16;
    let mut steps = Vec::from_iter((0..STEPS_IN_A_RANGE).map(middle));
    steps.dedup();
    steps
}

fn resolutions(text: &str) -> Result<Buckets, String> {
    let text = text.trim().to_lowercase();
    let ends = text.strip_prefix("random:").map_or(Some((&*text, &*text)), |range| range.split_once('-'));
    let ends = ends.and_then(|(least, most)| resolution(least).zip(resolution(most)));
    let (least, most) = ends.filter(|(least, most)| least.height <= most.height && least.width <= most.width).ok_or(
        format!("it must be 4k, 1080p, 720p, 360p, HEIGHTxWIDTH or random:LEAST-MOST, with sides up to {LONGEST_SIDE}"),
    )?;
    let mut buckets = Vec::new();
    for height in steps(least.height, most.height) {
        for width in steps(least.width, most.width) {
            buckets.push(Bucket { size: ImageSize { height, width }, frames: 1, weight: 1.0 });
        }
    }
    Ok(Buckets(buckets))
}
