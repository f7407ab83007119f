//! The question that several runs are to answer, from a command's flags or a suite's keys.

use super::offline::Benchmark;
use super::parsing::parse;
use super::study::{CapacitySettings, JudgingSettings, Limits, RepeatSettings, SweepRange, SweepSettings, Vary};
use super::tuning::TuneSettings;
use super::values::Secret;
use crate::error::Result;
use clap::Args;

#[derive(Debug, Clone)]
pub enum StudySpec {
    Repeats(RepeatSettings),
    Sweep(SweepSpec),
    Capacity(CapacitySettings),
    Rounds(RoundsSpec),
    Fit,
    Tune(TuneSettings),
}

#[derive(Debug, Clone)]
pub struct SweepSpec {
    pub vary: Option<Vary>,
    pub points: SweepSettings,
    pub repeats: RepeatSettings,
    /// Otherwise each point has as many prompts as `serve` would send.
    pub sizes_points: bool,
}

#[derive(Debug, Clone)]
pub struct RoundsSpec {
    /// Each is a URL, or a command that launches a server.
    pub sides: [Secret; 2],
    pub rounds: u32,
    pub judging: JudgingSettings,
}

/// The studies that a suite's test can be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum StudyKind {
    Sweep,
    Capacity,
    Tune,
}

/// The keys that such tests have besides those of `serve`.
#[derive(clap::Args)]
struct SweepKeys {
    #[command(flatten)]
    range: SweepRange,
    #[command(flatten)]
    points: SweepSettings,
    #[command(flatten)]
    limits: Limits,
}

#[derive(clap::Args)]
struct CapacityKeys {
    #[command(flatten)]
    capacity: CapacitySettings,
    #[command(flatten)]
    limits: Limits,
}

#[derive(clap::Args)]
struct TuneKeys {
    #[command(flatten)]
    tune: TuneSettings,
    #[command(flatten)]
    limits: Limits,
}

impl StudyKind {
    pub const ALL: [Self; 3] = [Self::Sweep, Self::Capacity, Self::Tune];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sweep => "sweep",
            Self::Capacity => "capacity",
            Self::Tune => "tune",
        }
    }

    /// A suite has its own time limits, repeats and resuming.
    pub(super) fn flags(self) -> Vec<clap::Arg> {
        let command = match self {
            Self::Sweep => SweepKeys::augment_args(clap::Command::new("")),
            Self::Capacity => CapacityKeys::augment_args(clap::Command::new("")),
            Self::Tune => TuneKeys::augment_args(clap::Command::new("")),
        };
        let keys = command.get_arguments().filter(|flag| !["time_budget", "resume"].contains(&flag.get_id().as_str()));
        let as_key = |flag: &clap::Arg| match flag.get_id().as_str() {
            "confirmations" => flag.clone().alias(None),
            // The nightly has every key as a flag, and a `--metric` of its own.
            "aim" => flag.clone().long("aim").alias(None),
            _ => flag.clone(),
        };
        keys.map(as_key).collect()
    }

    pub fn parse(self, words: &[String]) -> Result<(StudySpec, Limits)> {
        let words = words.iter().map(String::as_str);
        Ok(match self {
            Self::Sweep => {
                let SweepKeys { range, points, limits } = parse(words)?;
                let repeats = RepeatSettings::once();
                (StudySpec::Sweep(SweepSpec { vary: range.vary, points, repeats, sizes_points: true }), limits)
            }
            Self::Capacity => {
                let CapacityKeys { capacity, limits } = parse(words)?;
                (StudySpec::Capacity(capacity), limits)
            }
            Self::Tune => {
                let TuneKeys { tune, limits } = parse(words)?;
                (StudySpec::Tune(tune), limits)
            }
        })
    }
}

impl StudySpec {
    /// What its files are called, unless the user says.
    pub fn name(&self, benchmark: Benchmark) -> &'static str {
        match self {
            Self::Repeats(_) => benchmark.name(),
            Self::Sweep(_) => StudyKind::Sweep.name(),
            Self::Capacity(_) => StudyKind::Capacity.name(),
            Self::Rounds(_) => "compare",
            Self::Fit => "fit",
            Self::Tune(_) => StudyKind::Tune.name(),
        }
    }
}
