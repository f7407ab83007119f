//! The flags for audio in requests.

use super::values::{number, whole};
use crate::error::{Result, require};
use serde::Serialize;

/// At the highest rate that is 173 MB.
pub const LONGEST_NOISE_S: f64 = 1800.0;

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Audio")]
pub struct AudioSettings {
    /// random-audio: the mean length of a clip
    #[arg(long, value_name = "SECONDS", default_value_t = 10.0, value_parser = number(0.01..=LONGEST_NOISE_S))]
    pub audio_length_mean: f64,
    /// random-audio: the standard deviation of that length
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0, value_parser = number(0.0..=LONGEST_NOISE_S))]
    pub audio_length_stddev: f64,
    /// random-audio: samples a second
    #[arg(long, value_name = "HZ", default_value_t = 16_000, value_parser = whole(1_000..=48_000u32))]
    pub audio_sample_rate: u32,
    /// Skip rows whose audio is shorter than this
    #[arg(long, value_name = "SECONDS", value_parser = number(0.0..=f64::INFINITY))]
    pub asr_min_audio_len_sec: Option<f64>,
    /// Skip rows whose audio is longer than this
    #[arg(long, value_name = "SECONDS", value_parser = number(0.0..=f64::INFINITY))]
    pub asr_max_audio_len_sec: Option<f64>,
}

impl AudioSettings {
    pub fn takes(&self, seconds: f64) -> bool {
        self.asr_min_audio_len_sec.is_none_or(|least| seconds >= least)
            && self.asr_max_audio_len_sec.is_none_or(|most| seconds <= most)
    }

    pub(super) fn check(&self) -> Result<()> {
        require!(
            self.asr_min_audio_len_sec.is_none_or(|least| self.takes(least)),
            "--asr-min-audio-len-sec must not be above --asr-max-audio-len-sec"
        );
        Ok(())
    }
}
