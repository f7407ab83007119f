use super::values::{Positive, Seconds, number, whole};
use crate::error::{Result, require};
use serde::Serialize;

const DEFAULT_PROMPTS: u64 = 1000;
const MOST_PROMPTS: u64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RampStrategy {
    Linear,
    Exponential,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ramp {
    pub strategy: RampStrategy,
    pub start_rps: f64,
    pub end_rps: f64,
}

impl Ramp {
    /// The rate at `progress`, from 0 to 1.
    pub fn rps_at(self, progress: f64) -> f64 {
        match self.strategy {
            RampStrategy::Linear => self.start_rps + (self.end_rps - self.start_rps) * progress,
            RampStrategy::Exponential => self.start_rps * (self.end_rps / self.start_rps).powf(progress),
        }
    }
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Load")]
pub struct LoadSettings {
    /// Requests to send [default: 1000, or no limit with --duration]
    #[arg(long, value_name = "N", value_parser = whole(1..=MOST_PROMPTS))]
    pub num_prompts: Option<u64>,
    /// Stop sending after this long; requests in flight then finish
    #[arg(long, value_name = "TIME")]
    pub duration: Option<Seconds>,
    /// Requests a second; inf sends each as soon as --max-concurrency lets it
    #[arg(long, value_name = "RPS", default_value = "inf")]
    pub request_rate: Positive,
    /// Shape of the gaps between requests: 1 is Poisson, less is burstier, inf is even
    #[arg(long, value_name = "X", default_value = "1")]
    pub burstiness: Positive,
    /// The most requests in flight
    #[arg(long, value_name = "N", value_parser = whole(1..=10_000_000usize))]
    pub max_concurrency: Option<usize>,
    /// Raise the rate during the run
    #[arg(long, value_name = "HOW", requires_all = ["ramp_up_start_rps", "ramp_up_end_rps"])]
    pub ramp_up_strategy: Option<RampStrategy>,
    /// The ramp's first rate
    #[arg(long, value_name = "RPS", requires = "ramp_up_strategy", value_parser = number(0.001..=1e6))]
    pub ramp_up_start_rps: Option<f64>,
    /// The ramp's last rate
    #[arg(long, value_name = "RPS", requires = "ramp_up_strategy", value_parser = number(0.001..=1e6))]
    pub ramp_up_end_rps: Option<f64>,
    /// Unmeasured requests to send first; they share no text with the run
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = whole(0..=MOST_PROMPTS))]
    pub num_warmups: u64,
    /// Fail a request that takes longer
    #[arg(long, value_name = "TIME", default_value = "6h")]
    pub request_timeout: Seconds,
    /// Fail a request that, after its first token, goes this long without another
    #[arg(long, value_name = "TIME", default_value = "5m")]
    pub stall_timeout: Seconds,
    /// Fail a request whose connection takes longer to open
    #[arg(long, value_name = "TIME", default_value = "60")]
    pub connect_timeout: Seconds,
    /// Event loops [default: one a core, as far as the load needs them]
    #[arg(long, value_name = "N", value_parser = whole(1..=1024usize))]
    pub threads: Option<usize>,
}

impl LoadSettings {
    pub fn ramp(&self) -> Option<Ramp> {
        Some(Ramp {
            strategy: self.ramp_up_strategy?,
            start_rps: self.ramp_up_start_rps?,
            end_rps: self.ramp_up_end_rps?,
        })
    }

    /// Whether a request is due when a slot comes free, rather than at a time of its own.
    pub fn is_closed_loop(&self) -> bool {
        self.request_rate.0.is_infinite() && self.ramp_up_strategy.is_none()
    }

    /// The load of the warm-up: its requests all at once, under the same cap.
    pub fn for_warm_up(&self) -> Self {
        Self {
            num_prompts: Some(self.num_warmups),
            duration: None,
            request_rate: Positive(f64::INFINITY),
            ramp_up_strategy: None,
            ..self.clone()
        }
    }

    pub(super) fn resolve(&mut self) -> Result<()> {
        if self.duration.is_none() {
            self.num_prompts.get_or_insert(DEFAULT_PROMPTS);
        }
        require!(
            self.num_prompts.is_some() || self.max_concurrency.is_some() || !self.is_closed_loop(),
            "--duration alone would send without limit; add --request-rate or --max-concurrency"
        );
        require!(self.burstiness.0 >= 0.001, "--burstiness must be at least 0.001");
        if let Some(ramp) = self.ramp() {
            require!(self.request_rate.0.is_infinite(), "--ramp-up-strategy sets the rate; leave out --request-rate");
            require!(ramp.start_rps <= ramp.end_rps, "--ramp-up-start-rps must not be above --ramp-up-end-rps");
        }
        Ok(())
    }
}
