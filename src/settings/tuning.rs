//! The flags of `tune`.

use super::knob::Knob;
use super::properties::Described;
use super::properties::Property::Common;
use super::run_spec::RunSpec;
use super::study::{Limits, Vary, attainment};
use super::values::{number, whole};

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Tuning")]
pub struct TuneSettings {
    /// An engine's flag and its values: NAME=V1,V2, NAME=LOW..HIGH[:STEP] or a switch's NAME [default: the engine's usual ones]
    #[arg(long = "try", value_name = "NAME=VALUES", num_args = 1.., is = [Common])]
    pub knobs: Vec<Knob>,
    /// The figure to improve, by its key [default: the capacity within --goodput; at a set load, goodput or throughput]
    #[arg(long = "metric", alias = "aim", value_name = "KEY", is = [Common])]
    pub aim: Option<String>,
    /// Launch at most this many settings before the proof [default: 12 for a space of 20, and 30 for one of 500]
    #[arg(long, value_name = "N", value_parser = whole(2..=200usize), is = [Common])]
    pub max_trials: Option<usize>,
    /// The most rounds in which the winner meets the baseline
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = whole(2..=100usize), is = [Common])]
    pub rounds: usize,
    /// For a capacity: the load to search
    #[arg(long, value_name = "WHAT", default_value = "rate")]
    pub vary: Vary,
    /// For a capacity: the share of requests that must meet --goodput
    #[arg(long, value_name = "SHARE", default_value = "99%", value_parser = attainment)]
    pub attainment: f64,
    /// What one device costs, for each setting's cost of a million tokens
    #[arg(long, value_name = "MONEY", value_parser = number(0.0..=1e12), is = [Common])]
    pub cost_per_hour: Option<f64>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct TuneFlags {
    #[command(flatten)]
    pub tune: TuneSettings,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub settings: RunSpec,
}
