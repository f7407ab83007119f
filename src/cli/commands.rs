//! The commands, as the parser and the help know them.

use super::{demo, help};
use crate::server::GUARD_COMMAND;
use crate::settings::{
    self, Benchmark, CapacityFlags, CompareFlags, ExportSettings, FetchSettings, FitFlags, HistoryCommand,
    MergeSettings, NightlySettings, PredictFlags, PublishSettings, RepeatedOfflineFlags, ReportSettings, ServeFlags,
    SimSettings, SuiteSettings, SweepFlags, TuneFlags,
};
use clap::Parser;

pub const OFFLINE_HELP: &str =
    "With no server or engine named, vLLM is launched. Flags that are not listed here go to it.";

/// Benchmarks LLM inference servers, and says when its numbers cannot be trusted
#[derive(Parser)]
#[command(name = "tokpace", version, max_term_width = 120)]
pub enum Command {
    /// Run a small suite on the built-in simulated engine; needs no model, GPU or network
    Demo(demo::DemoSettings),
    /// Benchmark a server, running or launched; takes the flags of `vllm bench serve` and SGLang's
    #[command(mut_args = help::shorten)]
    Serve(Box<ServeFlags>),
    /// Time a whole set of prompts that are sent at once; takes the flags of `vllm bench throughput`
    #[command(mut_args = settings::hide_others(Benchmark::Throughput), mut_args = help::shorten, after_help = OFFLINE_HELP)]
    Throughput(Box<RepeatedOfflineFlags>),
    /// Time one batch after another; takes the flags of `vllm bench latency`
    #[command(mut_args = settings::hide_others(Benchmark::Latency), mut_args = help::shorten, after_help = OFFLINE_HELP)]
    Latency(Box<RepeatedOfflineFlags>),
    /// Measure at several rates or concurrencies, and mark the knee of the curve
    #[command(mut_args = help::for_sweep)]
    Sweep(Box<SweepFlags>),
    /// Find the highest load at which requests meet --goodput
    #[command(mut_args = help::for_capacity)]
    Capacity(Box<CapacityFlags>),
    /// Learn a model of a server from a few minutes of probes, for `predict`
    #[command(mut_args = help::for_fit)]
    Fit(Box<FitFlags>),
    /// Give the figures of any load from a fitted model, with no server; takes the flags of `serve`
    #[command(mut_args = help::for_predict)]
    Predict(Box<PredictFlags>),
    /// Find the engine settings that serve a load best, and prove that they beat the defaults
    #[command(mut_args = help::for_tune)]
    Tune(Box<TuneFlags>),
    /// Tell whether B really differs from A: saved results, or two servers measured in turn
    #[command(mut_args = help::for_study)]
    Compare(Box<CompareFlags>),
    /// Run a file of tests, and report on them; also reads vLLM's and vllm-ascend's
    Suite(Box<SuiteSettings>),
    /// Turn saved results, tokpace's or other tools', into Markdown, HTML and CSV
    Report(ReportSettings),
    /// Write a result's requests as CSV, Parquet or a timeline, or in another tool's format
    Export(ExportSettings),
    /// Keep results by commit, and find the commits that changed them
    #[command(subcommand)]
    History(HistoryCommand),
    /// Send the history's good results to Elasticsearch or OpenSearch, as escli does
    Publish(PublishSettings),
    /// Run a suite on each commit that is not yet measured; record, publish and check
    #[command(mut_args = NightlySettings::reword)]
    Nightly(Box<NightlySettings>),
    /// Join the records of `serve --distributed` into one result, or give a killed run's figures
    #[command(mut_args = MergeSettings::hide_others)]
    Merge(Box<MergeSettings>),
    /// Download a dataset, a tokenizer or adapters into the cache, for a machine with no network
    #[command(mut_args = FetchSettings::hide_others)]
    Fetch(Box<FetchSettings>),
    /// Run a simulated OpenAI-style server
    Sim(Box<SimSettings>),
    /// Print a shell's completions
    Completions {
        #[arg(value_name = "SHELL")]
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for each command
    Man {
        /// The folder to write them in, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        folder: Option<std::path::PathBuf>,
    },
    #[command(name = GUARD_COMMAND, hide = true)]
    Guard,
}
