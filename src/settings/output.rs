use super::properties::Property::{Common, Holds, Idle, NoCondition, NoKey, OnlyServe};
use super::properties::{Described, Secrecy};
use super::secret_signs::{holds_secret, names_secret};
use super::values::{STARS, Seconds, key_and_value, number, share, whole};
use clap::ValueEnum;
use serde::{Deserialize, Serialize, Serializer};
use std::path::PathBuf;
use std::str::FromStr;

/// A latency that vLLM's result can hold at its top level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum PrintedLatency {
    Ttft,
    Tpot,
    Itl,
    E2el,
    ClientQueueTime,
    E2elIncludingClientQueue,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum SloMetric {
    Ttft,
    Tpot,
    E2el,
    /// The longest silence while speech is played as it comes.
    PlaybackGap,
    /// E2EL for each second of audio, in or out.
    TimePerAudioS,
}

/// A limit that a good request keeps.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Slo {
    pub metric: SloMetric,
    pub limit_ms: f64,
}

impl FromStr for Slo {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let slo = text.split_once(':').and_then(|(name, limit)| {
            Some(Self {
                metric: SloMetric::from_str(name.trim(), true).ok()?,
                limit_ms: number(0.0..=1e15)(limit).ok()?,
            })
        });
        slo.ok_or_else(|| {
            "it must be ttft, tpot or e2el (for audio also time_per_audio_s or playback_gap), a colon, \
             and milliseconds from 0 up, as in ttft:500"
                .into()
        })
    }
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Metrics")]
pub struct MetricSettings {
    /// The latencies to print, and to save under vLLM's keys [default: ttft,tpot,itl]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', action = clap::ArgAction::Set)]
    #[arg(is = [OnlyServe, NoCondition])]
    pub percentile_metrics: Vec<PrintedLatency>,
    /// Their percentiles. The 99th is always measured, and saved under the tokpace key
    #[arg(long, value_name = "LIST", default_value = "99", value_delimiter = ',', action = clap::ArgAction::Set)]
    #[arg(value_parser = number(0.0..=100.0), is = [OnlyServe, NoCondition])]
    pub metric_percentiles: Vec<f64>,
    /// Those that a suite's assertions are about.
    #[arg(skip)]
    #[serde(skip)]
    pub asserted_percentiles: Vec<f64>,
    /// Limits in ms that a good request keeps, such as ttft:500 tpot:50
    #[arg(long, value_name = "NAME:MS", num_args = 1.., action = clap::ArgAction::Set)]
    #[arg(is = [Common, OnlyServe, NoCondition])]
    pub goodput: Vec<Slo>,
    /// The share of failed requests above which a run is invalid [default: 1%; 0 for latency and throughput]
    #[arg(long, value_name = "SHARE", default_value = "1%", hide_default_value = true, value_parser = share)]
    #[arg(is = [NoCondition])]
    pub max_error_rate: f64,
    /// Exit with 1 when the run is suspect
    #[arg(long, is = [NoCondition, Idle])]
    pub strict: bool,
    /// The share of --max-concurrency in flight that counts as steady
    #[arg(long, value_name = "SHARE", default_value = "0.95", value_parser = share, is = [OnlyServe, NoCondition])]
    pub steady_state_threshold: f64,
    /// Mark a shorter steady window as too short [default: 10 s, or a tenth of the run]
    #[arg(long, value_name = "TIME", value_parser = Seconds::or_zero, is = [OnlyServe, NoCondition])]
    pub steady_state_min_window: Option<Seconds>,
    /// Leave out the steady-state figures
    #[arg(long, is = [OnlyServe, NoCondition])]
    pub no_steady_state: bool,
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Output")]
pub struct OutputSettings {
    /// Save the result as JSON, with each request's record beside it
    #[arg(long, is = [Common, NoCondition, Idle])]
    pub save_result: bool,
    /// Also save each request's lengths, times, text and error in the result
    #[arg(long, is = [OnlyServe, NoCondition])]
    pub save_detailed: bool,
    /// Save the result as one more line of the file
    #[arg(long, is = [NoCondition, NoKey])]
    pub append_result: bool,
    /// The folder to save in; made if missing
    #[arg(long, value_name = "DIR", is = [Common, NoCondition, NoKey])]
    pub result_dir: Option<PathBuf>,
    /// The result's name [default: from the label, rate, model and time]
    #[arg(long, value_name = "NAME", is = [NoCondition, NoKey])]
    pub result_filename: Option<PathBuf>,
    /// A name for the run, saved in the result
    #[arg(long, is = [NoCondition])]
    pub label: Option<String>,
    /// Extra keys for the result
    #[arg(long, value_name = "KEY=VALUE", num_args = 0.., value_parser = key_and_value)]
    #[arg(is = [NoCondition, Holds(Secrecy::NamedValue)])]
    #[serde(serialize_with = "without_secrets")]
    pub metadata: Vec<(String, String)>,
    /// Print the result as JSON on stdout, and nothing else
    #[arg(long, conflicts_with = "dry_run", is = [NoCondition, NoKey, Idle])]
    #[serde(skip)]
    pub json: bool,
    /// Show no progress
    #[arg(long, is = [NoCondition, NoKey])]
    pub disable_tqdm: bool,
    /// Show the lengths and schedule, and send no load
    #[arg(long, is = [Common, NoKey])]
    #[serde(skip)]
    pub dry_run: bool,
    /// How many requests --dry-run lists [default: 10, or all with --show-bodies]
    #[arg(long, value_name = "N", requires = "dry_run", value_parser = whole(0..=u64::MAX), is = [NoKey])]
    #[serde(skip)]
    pub list_requests: Option<u64>,
    /// Have --dry-run print JSON Lines instead, with each request's whole body
    #[arg(long, requires = "dry_run", is = [NoKey])]
    #[serde(skip)]
    pub show_bodies: bool,
}

impl MetricSettings {
    /// All that are measured, printed or not. Histories and spreadsheets have a column for the 99th.
    pub fn kept_percentiles(&self) -> Vec<f64> {
        let mut all = [&self.metric_percentiles[..], &self.asserted_percentiles, &[99.0]].concat();
        all.sort_by(f64::total_cmp);
        all.dedup();
        all
    }
}

fn starred((key, value): &(String, String)) -> (String, String) {
    let is_secret = names_secret(key) || holds_secret(value);
    (key.clone(), if is_secret { STARS.into() } else { value.clone() })
}

fn without_secrets<S: Serializer>(metadata: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(metadata.iter().map(starred))
}

impl OutputSettings {
    pub fn shown_metadata(&self) -> impl Iterator<Item = (String, String)> {
        self.metadata.iter().map(starred)
    }

    pub fn saves(&self) -> bool {
        self.save_result || self.append_result
    }

    pub fn result_path(&self, default_name: &str) -> PathBuf {
        self.result_dir
            .clone()
            .unwrap_or_default()
            .join(self.result_filename.as_deref().unwrap_or(default_name.as_ref()))
    }

    pub fn folder(&self) -> PathBuf {
        let path = self.result_path("result");
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref()).into()
    }
}
