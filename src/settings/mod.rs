//! What the user asked for, in small structs by concern. The field names are the flags' names.

mod dataset;
mod load;
mod output;
mod request;
mod sim;
mod spelling;
mod target;
mod unsupported;
mod values;

pub use dataset::{DatasetName, DatasetSettings, TokenizerSettings};
pub use load::{LoadSettings, Ramp};
pub use output::{Metric, MetricSettings, OutputSettings, Slo, SloMetric};
pub use request::{Backend, RequestSettings};
pub use sim::{FaultKind, SIMULATOR_OWNER, SimSettings};
pub use spelling::{like_vllm, respell};
pub use target::TargetSettings;
pub use unsupported::refusal;
pub use values::Seconds;

use crate::error::{Error, Result, require};
use serde::Serialize;

/// Everything about one benchmark. Serialising it leaves secrets out.
#[derive(Debug, Clone, clap::Args, Serialize)]
pub struct Settings {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: TargetSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub request: RequestSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub dataset: DatasetSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub tokenizer: TokenizerSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub load: LoadSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub metrics: MetricSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub output: OutputSettings,
}

impl Settings {
    /// Checks what no single flag can, and fills in the defaults that depend on other flags.
    pub fn resolved(mut self) -> Result<Self> {
        self.request.check()?;
        self.dataset.resolve()?;
        self.load.resolve()?;
        self.request.ignore_eos |= self.dataset.dataset_name == DatasetName::Random;

        let streamed = !self.request.disable_stream;
        if self.metrics.percentile_metrics.is_empty() {
            self.metrics.percentile_metrics =
                if streamed { vec![Metric::Ttft, Metric::Tpot, Metric::Itl] } else { vec![Metric::E2el] };
        }
        require!(
            streamed || self.metrics.goodput.iter().all(|slo| slo.metric == SloMetric::E2el),
            "--goodput can limit only e2el with --disable-stream: an unstreamed reply has no ttft or tpot"
        );
        self.metrics.metric_percentiles.sort_by(f64::total_cmp);
        self.metrics.metric_percentiles.dedup();
        Ok(self)
    }

    #[cfg(test)]
    pub fn from_flags(flags: &str) -> Result<Self> {
        parse::<Self>(flags.split_whitespace())?.resolved()
    }
}

/// Settings from flags, for a caller other than the command line.
pub fn parse<'a, T: clap::Args + clap::FromArgMatches>(flags: impl IntoIterator<Item = &'a str>) -> Result<T> {
    let command = like_vllm(T::augment_args(clap::Command::new("tokpace").no_binary_name(true)));
    command.try_get_matches_from(flags).and_then(|matches| T::from_arg_matches(&matches)).map_err(Error::input)
}
