//! The flags of the commands that make several runs to answer one question. They are no part of a run's settings.

use super::RankSettings;
use super::history::change;
use super::load_unit::LoadUnit;
use super::properties::Described;
use super::properties::Property::Common;
use super::run_spec::{OfflineFlags, RunSpec};
use super::values::{Positive, Seconds, Secret, number, share, whole};
use crate::error::{Result, require};
use std::ffi::OsString;
use std::path::PathBuf;

const MOST_RUNS: u32 = 10_000;
/// The default of `--run-noise`.
pub const USUAL_RUN_NOISE: f64 = 0.03;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Vary {
    #[value(alias = "request-rate")]
    Rate,
    #[value(alias = "max-concurrency")]
    Concurrency,
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Limits of several runs")]
pub struct Limits {
    /// End within this time, with what is known by then
    #[arg(long, value_name = "TIME", is = [Common])]
    pub time_budget: Option<Seconds>,
    /// Send no higher rate or concurrency than this [default: 1024, where tokpace picks the loads]
    #[arg(long, value_name = "LOAD", value_parser = number(0.001..=1e7), is = [Common])]
    pub max_load: Option<f64>,
    /// Keep the runs that this same command had made before it was stopped
    #[arg(long)]
    pub resume: bool,
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Repeats")]
pub struct RepeatSettings {
    /// Measure this many times, at each load if there are several, and give each figure's mean with its interval
    #[arg(long, value_name = "N", value_parser = whole(1..=MOST_RUNS), is = [Common])]
    pub num_runs: Option<u32>,
    /// Repeat until the 95% intervals are within this share of their figures, such as 2%
    #[arg(long, value_name = "SHARE", value_parser = change)]
    pub until_precision: Option<f64>,
    /// The figures that must get there, by their keys [default: throughput, and the mean TTFT and TPOT]
    #[arg(long, value_name = "KEYS", value_delimiter = ',', requires = "until_precision")]
    pub precision_of: Vec<String>,
    /// Give up on that after this many runs
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = whole(5..=MOST_RUNS), requires = "until_precision")]
    pub max_runs: u32,
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Sweep")]
pub struct SweepSettings {
    /// Measure at each of these rates
    #[arg(long, alias = "rates", value_name = "LIST", value_delimiter = ',', num_args = 1..)]
    pub sweep_request_rate: Vec<Positive>,
    /// Or at each of these concurrencies
    #[arg(long, alias = "concurrencies", value_name = "LIST", value_delimiter = ',', num_args = 1..)]
    #[arg(value_parser = whole(1..=10_000_000u32), conflicts_with = "sweep_request_rate")]
    pub sweep_max_concurrency: Vec<u32>,
    /// Send this many prompts for each unit of concurrency
    #[arg(long, value_name = "N", value_parser = whole(1..=1_000_000u64), conflicts_with = "sweep_request_rate")]
    pub sweep_num_prompts_factor: Option<u64>,
    /// The percentiles in the table [default: those of --metric-percentiles]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = number(0.0..=100.0))]
    pub sweep_summary_percentiles: Vec<f64>,
    /// What the server costs, for each point's cost of a million tokens
    #[arg(long, value_name = "MONEY", value_parser = number(0.0..=1e12))]
    pub cost_per_hour: Option<f64>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct ServeFlags {
    #[command(flatten)]
    pub settings: RunSpec,
    #[command(flatten)]
    pub repeats: RepeatSettings,
    #[command(flatten)]
    pub sweep: SweepSettings,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub ranks: RankSettings,
    /// vLLM's form of `tokpace compare`
    #[arg(long, value_names = ["A", "B"], num_args = 2, hide = true)]
    pub compare: Vec<Secret>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct RepeatedOfflineFlags {
    #[command(flatten)]
    pub flags: OfflineFlags,
    #[command(flatten)]
    pub repeats: RepeatSettings,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Debug, Clone, clap::Args)]
pub struct SweepFlags {
    #[command(flatten)]
    pub range: SweepRange,
    #[command(flatten)]
    pub sweep: SweepSettings,
    #[command(flatten)]
    pub repeats: RepeatSettings,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub settings: RunSpec,
}

#[derive(Debug, Clone, Default, clap::Args)]
pub struct SweepRange {
    /// With no list, find the useful range of this [default: concurrency]
    #[arg(long, value_name = "WHAT", help_heading = "Sweep")]
    pub vary: Option<Vary>,
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Capacity")]
pub struct CapacitySettings {
    /// The load to search. Its own flag, if given, is where the search starts
    #[arg(long, value_name = "WHAT", default_value = "rate")]
    pub vary: Vary,
    /// The share of requests that must meet --goodput
    #[arg(long, value_name = "SHARE", default_value = "99%", value_parser = attainment)]
    pub attainment: f64,
    /// Stop when the highest pass and the lowest failure are this close
    #[arg(long, value_name = "SHARE", default_value = "4.5%", value_parser = change)]
    pub tolerance: f64,
    /// How many times the answer must pass again
    #[arg(long, alias = "num-runs", value_name = "N", default_value_t = 1, value_parser = whole(1..=10usize))]
    pub confirmations: usize,
    /// The requests a second or users to be served, for the replicas that they need
    #[arg(long, value_name = "LOAD", value_parser = number(0.001..=1e12))]
    pub demand: Option<f64>,
    /// What the server costs, for the cost of a million tokens and of --demand
    #[arg(long, value_name = "MONEY", value_parser = number(0.0..=1e12))]
    pub cost_per_hour: Option<f64>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct CapacityFlags {
    #[command(flatten)]
    pub capacity: CapacitySettings,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub settings: RunSpec,
}

#[derive(Debug, Clone, clap::Args)]
pub struct FitFlags {
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub settings: RunSpec,
}

#[derive(Debug, Clone, clap::Args)]
pub struct PredictFlags {
    /// The result of `tokpace fit`
    #[arg(value_name = "FITTED")]
    pub file: PathBuf,
    #[command(flatten)]
    pub settings: RunSpec,
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Comparison")]
pub struct CompareFlags {
    /// The baseline: a result, a folder of results, a server's URL, or a command with {port} that launches one
    #[arg(value_name = "A")]
    pub a: Secret,
    /// What to set against it
    #[arg(value_name = "B")]
    pub b: Secret,
    #[command(flatten)]
    pub judging: JudgingSettings,
    /// For servers: how many times each is measured
    #[arg(long, alias = "num-runs", value_name = "N", default_value_t = 10, value_parser = whole(2..=MOST_RUNS))]
    pub rounds: u32,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub settings: RunSpec,
}

#[derive(Debug, Clone, clap::Args)]
pub struct JudgingSettings {
    /// Exit with 3 if a figure of B is worse by more than this, such as 5%, and with 1 unless that is ruled out
    #[arg(long, value_name = "SHARE", value_parser = change)]
    pub fail_over: Option<f64>,
    /// Only these figures, by their keys in a result. Fewer get narrower intervals
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    pub metric: Vec<String>,
    /// For a side with one run: how much runs are taken to differ, as a standard deviation
    #[arg(long, value_name = "SHARE", default_value = "3%", value_parser = change)]
    pub run_noise: f64,
    #[command(flatten)]
    pub baseline: super::history::Baseline,
}

impl PredictFlags {
    /// That of `serve --fitted`.
    pub fn into_spec(self) -> Result<RunSpec> {
        let mut settings = self.settings;
        let target = &mut settings.target;
        require!(
            !target.names_server() && !settings.launch.launches() && target.fitted.is_none(),
            "predict needs no server, and takes just one model; leave out --base-url, --port, --engine, --launch and --fitted"
        );
        settings.given.set("fitted", Some(self.file.display().to_string()));
        target.fitted = Some(self.file);
        settings.resolved()
    }
}

impl Vary {
    /// The flag that sets it.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Rate => "request-rate",
            Self::Concurrency => "max-concurrency",
        }
    }

    pub fn unit(self, has_sessions: bool) -> LoadUnit {
        match (self, has_sessions) {
            (Self::Rate, false) => LoadUnit::RequestsASecond,
            (Self::Rate, true) => LoadUnit::SessionsASecond,
            (Self::Concurrency, false) => LoadUnit::Streams,
            (Self::Concurrency, true) => LoadUnit::Sessions,
        }
    }
}

impl RepeatSettings {
    pub(super) fn once() -> Self {
        Self { num_runs: None, until_precision: None, precision_of: Vec::new(), max_runs: 1 }
    }

    pub fn are_asked(&self) -> bool {
        self.num_runs > Some(1) || self.until_precision.is_some()
    }

    pub fn most_runs(&self) -> u32 {
        self.num_runs.unwrap_or(1).max(if self.until_precision.is_some() { self.max_runs } else { 1 })
    }
}

impl SweepSettings {
    /// From the lowest up. `None` with no list.
    pub fn loads(&self) -> Option<(Vary, Vec<f64>)> {
        let (vary, mut loads): (_, Vec<f64>) = match self.sweep_request_rate.is_empty() {
            true => (Vary::Concurrency, self.sweep_max_concurrency.iter().map(|&cap| cap.into()).collect()),
            false => (Vary::Rate, self.sweep_request_rate.iter().map(|rate| rate.0).collect()),
        };
        loads.sort_by(f64::total_cmp);
        loads.dedup();
        (!loads.is_empty()).then_some((vary, loads))
    }
}

pub(super) fn attainment(text: &str) -> Result<f64, String> {
    share(text).ok().filter(|&share| share >= 0.5).ok_or_else(|| "it must be from 50% to 100%".into())
}

/// For `sweep`, a list may also be given to the flag of one load.
pub fn lists_to_sweep_flags(arguments: &mut [OsString]) {
    for at in 0..arguments.len() {
        let word = arguments[at].to_string_lossy().into_owned();
        let next = arguments.get(at + 1).map(|next| next.to_string_lossy().into_owned()).unwrap_or_default();
        let (name, value) = word.split_once('=').unwrap_or((&word, &next));
        if ["--request-rate", "--max-concurrency"].contains(&name) && value.contains(',') {
            arguments[at] = format!("--sweep{}", &word[1..]).into();
        }
    }
}
