//! The figures of a run whose requests or replies are audio.

use crate::record::{Nanos, Records, Row};
use crate::stats::median;
use serde::{Deserialize, Serialize};

/// A listener does not notice a shorter gap. vLLM-Omni's benchmark has the same limit.
const UNNOTICED_GAP: Nanos = Nanos::millis(100);
/// vLLM transcribes longer audio in parts, and counts each as a request.
const LONGEST_PART: Nanos = Nanos::millis(30_000);

/// Of the successful requests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AudioFigures {
    pub total_audio_s: f64,
    /// All the audio over the run's duration.
    pub audio_throughput: f64,
    /// These two are of each request's audio over its own E2EL.
    pub mean_request_rtfx: f64,
    pub median_request_rtfx: f64,
    /// The share of speech that played with no gap to notice.
    pub gapless_share: Option<f64>,
}

impl AudioFigures {
    pub fn of(records: &Records, duration: Nanos) -> Option<Self> {
        let speed =
            |record: Row| Some(record.audio()?.over(record.timing().e2el().filter(|&time| time > Nanos::ZERO)?));
        let mut speeds = Vec::from_iter(records.successes().filter_map(speed));
        let total_audio_s: f64 = records.successes().filter_map(Row::audio).map(Nanos::as_secs).sum();
        let gaps = records.successes().filter_map(Row::playback_gap);
        let spoken = gaps.clone().count();
        Some(Self {
            total_audio_s,
            audio_throughput: total_audio_s / duration.as_secs(),
            mean_request_rtfx: speeds.iter().sum::<f64>() / speeds.len() as f64,
            median_request_rtfx: median(&mut speeds)?,
            gapless_share: (spoken > 0)
                .then(|| gaps.filter(|&gap| gap <= UNNOTICED_GAP).count() as f64 / spoken as f64),
        })
    }
}

pub fn may_be_cut_into_parts(records: &Records) -> bool {
    records.iter().any(|record| record.audio_in() > LONGEST_PART)
}
