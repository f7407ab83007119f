//! The flags of the datasets that are read from files.

use super::properties::Described;
use super::properties::Property::NoCondition;
use super::properties::Property::NotForVllm;
use super::values::{MOST_TOKENS, number, whole};
use serde::{Serialize, Serializer};
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CustomOutputLength {
    Fixed(u32),
    FromRows,
}

impl FromStr for CustomOutputLength {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "-1" => Ok(Self::FromRows),
            tokens => whole(1..=MOST_TOKENS)(tokens).map(Self::Fixed).map_err(|why| format!("{why}, or -1")),
        }
    }
}

impl Serialize for CustomOutputLength {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i64(if let Self::Fixed(tokens) = self { (*tokens).into() } else { -1 })
    }
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Prompts from files")]
pub struct FileSettings {
    /// sharegpt: reply length [default: that of each row's answer]
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS), is = [NotForVllm])]
    pub sharegpt_output_len: Option<u32>,
    #[arg(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sharegpt_is_templated: bool,
    /// custom: reply length, or -1 for each row's output_tokens [default: a row's max_tokens, or 256]
    #[arg(long, value_name = "TOKENS")]
    pub custom_output_len: Option<CustomOutputLength>,
    /// Send the contents of file:// URLs of images, audio and video, instead of leaving the server to read them
    #[arg(long)]
    pub custom_ensure_client_side_data: bool,
    /// sonnet: the longest prompt
    #[arg(long, value_name = "TOKENS", default_value_t = 550, value_parser = whole(1..=MOST_TOKENS), is = [NotForVllm])]
    pub sonnet_input_len: u32,
    /// sonnet: reply length
    #[arg(long, value_name = "TOKENS", default_value_t = 150, value_parser = whole(1..=MOST_TOKENS), is = [NotForVllm])]
    pub sonnet_output_len: u32,
    /// sonnet: the length of the prefix that all prompts share
    #[arg(long, value_name = "TOKENS", default_value_t = 200, value_parser = whole(0..=MOST_TOKENS), is = [NotForVllm])]
    pub sonnet_prefix_len: u32,
    /// spec_bench: reply length
    #[arg(long, value_name = "TOKENS", default_value_t = 256, value_parser = whole(1..=MOST_TOKENS))]
    pub spec_bench_output_len: u32,
    /// spec_bench: take only this category
    #[arg(long, value_name = "NAME")]
    pub spec_bench_category: Option<String>,
    /// speed_bench: the file to read in the folder, without .jsonl
    #[arg(long, alias = "speed-bench-config", value_name = "NAME", default_value = "qualitative")]
    pub speed_bench_dataset_subset: String,
    /// speed_bench: reply length
    #[arg(long, value_name = "TOKENS", default_value_t = 4096, value_parser = whole(1..=MOST_TOKENS))]
    pub speed_bench_output_len: u32,
    /// speed_bench: take only this category
    #[arg(long, value_name = "NAME")]
    pub speed_bench_category: Option<String>,
    /// speed_bench: cut longer prompts to this length
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS))]
    pub speed_bench_max_input_len: Option<u32>,
    /// hf and custom: the column with the prompt or the messages [default: known, or detected]
    #[arg(long, alias = "prompt-column", value_name = "NAME")]
    pub hf_text_column: Option<String>,
    /// hf and custom: the column with an answer, whose length sets the reply length
    #[arg(long, alias = "answer-column", value_name = "NAME")]
    pub hf_output_column: Option<String>,
    /// hf and custom: the column with the images
    #[arg(long, alias = "image-column", value_name = "NAME")]
    pub hf_image_column: Option<String>,
    /// hf and custom: the column with the audio
    #[arg(long, value_name = "NAME")]
    pub audio_column: Option<String>,
    /// hf: the subset
    #[arg(long, value_name = "NAME")]
    pub hf_subset: Option<String>,
    /// hf: the split [default: the dataset's usual one, or train]
    #[arg(long, value_name = "NAME")]
    pub hf_split: Option<String>,
    /// hf: reply length [default: the dataset's usual length, or the length of each row's answer, or 256]
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS), is = [NotForVllm])]
    pub hf_output_len: Option<u32>,
    /// hf: the original dataset's id, when --dataset-path is a copy
    #[arg(long, value_name = "ID", is = [NotForVllm])]
    pub hf_name: Option<String>,
    /// hf: download each file whole, not only the parts that the sample needs
    #[arg(long, is = [NotForVllm, NoCondition])]
    pub no_stream: bool,
    /// hf: skip vdaita/edit rows whose norm_distance is below this
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = number(0.0..=1e9))]
    pub blazedit_min_distance: f64,
    /// hf: skip vdaita/edit rows whose norm_distance is above this
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = number(0.0..=1e9))]
    pub blazedit_max_distance: f64,
    /// hf: the categories of the Berkeley Function Calling Leaderboard to take
    #[arg(long, value_name = "NAMES", default_value = "simple,live_simple,multiple", value_delimiter = ',')]
    #[arg(action = clap::ArgAction::Set)]
    pub bfcl_categories: Vec<String>,
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Traces")]
pub struct TraceSettings {
    /// The tokens that each hash id stands for [default: worked out from the lengths]
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS))]
    pub timed_trace_chunk_hash_size: Option<u32>,
    /// The seconds in one unit of the timestamps [default: by the format]
    #[arg(long, value_name = "X", value_parser = number(1e-15..=1e9))]
    pub timed_trace_sec_multiplier: Option<f64>,
    /// How dates are written, as in "%d/%m/%Y %H:%M:%S%.f" [default: detected]
    #[arg(long, value_name = "FORMAT")]
    pub timed_trace_date_format: Option<String>,
    /// The column with the time [default: detected, as are the next three]
    #[arg(long, value_name = "NAME")]
    pub timed_trace_label_timestamp: Option<String>,
    /// The column with the prompt's length
    #[arg(long, value_name = "NAME")]
    pub timed_trace_label_input_length: Option<String>,
    /// The column with the reply's length
    #[arg(long, value_name = "NAME")]
    pub timed_trace_label_output_length: Option<String>,
    /// The column with the ids of the prompt's blocks
    #[arg(long, value_name = "NAME")]
    pub timed_trace_label_hash_ids: Option<String>,
    /// Replay a trace without these columns, although they would change its load
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[serde(skip)]
    pub timed_trace_ignore_columns: Vec<String>,
    /// A prompt is as long as its blocks, whatever length was recorded.
    #[arg(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ids_set_lengths: bool,
}
