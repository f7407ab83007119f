use super::values::{MOST_TOKENS, whole};
use crate::error::{Result, require};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DatasetName {
    /// Random words, to exact token lengths
    Random,
    /// The first exchange of each conversation in a ShareGPT file
    Sharegpt,
}

/// How far lengths spread on either side of the one asked for, as a share of it.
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
            .filter(|ratio| [ratio.input, ratio.output].iter().all(|ratio| (0.0..1.0).contains(ratio)))
            .ok_or_else(|| r#"it must be at least 0 (fixed lengths) and below 1, or {"input":A,"output":B}"#.into())
    }
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Dataset")]
pub struct DatasetSettings {
    /// Where prompts come from
    #[arg(long, value_name = "NAME", default_value = "random")]
    pub dataset_name: DatasetName,
    /// The dataset's file
    #[arg(long, alias = "dataset", value_name = "FILE")]
    pub dataset_path: Option<PathBuf>,
    /// Fixes rows, lengths, arrivals and random text [default: 0, but with fresh random text]
    #[arg(long, value_name = "N", value_parser = whole(0..=u64::MAX))]
    pub seed: Option<u64>,
    /// Fixes the random text alone; a result's text_seed replays that run's prompts
    #[arg(long, value_name = "N", value_parser = whole(0..=u64::MAX))]
    pub text_seed: Option<u64>,
    /// Overrides --random-input-len
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS))]
    #[serde(skip)]
    pub input_len: Option<u32>,
    /// Overrides the output length of any dataset
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS))]
    #[serde(skip)]
    pub output_len: Option<u32>,
    /// Prompt length, with the tokenizer's special tokens and without any chat template
    #[arg(long, value_name = "TOKENS", default_value_t = 1024, value_parser = whole(1..=MOST_TOKENS))]
    pub random_input_len: u32,
    /// Reply length
    #[arg(long, value_name = "TOKENS", default_value_t = 128, value_parser = whole(1..=MOST_TOKENS))]
    pub random_output_len: u32,
    /// Length of a prefix that all prompts share, on top of the input length
    #[arg(long, value_name = "TOKENS", default_value_t = 0, value_parser = whole(0..=MOST_TOKENS))]
    pub random_prefix_len: u32,
    /// Draw lengths evenly from LEN*(1-R) to LEN*(1+R)
    #[arg(long, value_name = "R", default_value = "0")]
    pub random_range_ratio: RangeRatio,
    /// Reply length [default: that of each row's answer]
    #[arg(long, value_name = "TOKENS", value_parser = whole(1..=MOST_TOKENS))]
    pub sharegpt_output_len: Option<u32>,
    /// Leave out requests whose prompt and reply together are longer
    #[arg(long, value_name = "TOKENS", value_parser = whole(2..=u32::MAX))]
    pub max_model_len: Option<u32>,
    /// Send fewer requests rather than repeat rows
    #[arg(long)]
    pub no_oversample: bool,
    /// Take rows in the file's order
    #[arg(long)]
    pub disable_shuffle: bool,
    /// Has no effect: it is about how vLLM downloads datasets
    #[arg(long, hide = true)]
    #[serde(skip)]
    pub no_stream: bool,
    /// Has no effect: these datasets get no template from the client
    #[arg(long, hide = true, aliases = ["no-self-timed", "enable-multimodal-chat"])]
    #[serde(skip)]
    pub skip_chat_template: bool,
}

impl DatasetSettings {
    pub(super) fn resolve(&mut self) -> Result<()> {
        self.random_input_len = self.input_len.unwrap_or(self.random_input_len);
        self.random_output_len = self.output_len.unwrap_or(self.random_output_len);
        self.sharegpt_output_len = self.output_len.or(self.sharegpt_output_len);
        match self.dataset_name {
            DatasetName::Random => {
                require!(
                    self.dataset_path.is_none(),
                    "--dataset-path is given, but the dataset is random and reads no file; add --dataset-name sharegpt"
                );
            }
            DatasetName::Sharegpt => {
                require!(self.dataset_path.is_some(), "--dataset-name sharegpt needs its file: add --dataset-path");
            }
        }
        Ok(())
    }
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Tokenizer")]
pub struct TokenizerSettings {
    /// A folder, a tokenizer.json, a Hugging Face id, or "server" [default: the model's, else the server's]
    #[arg(long, value_name = "SOURCE")]
    pub tokenizer: Option<String>,
    /// Use no tokenizer; prompt lengths are then estimates
    #[arg(long)]
    pub skip_tokenizer_init: bool,
    /// Has no effect: these modes count alike
    #[arg(long, hide = true, value_parser = ["auto", "hf", "slow"])]
    #[serde(skip)]
    pub tokenizer_mode: Option<String>,
    /// Has no effect: no repository's code is ever run
    #[arg(long, hide = true)]
    #[serde(skip)]
    pub trust_remote_code: bool,
}
