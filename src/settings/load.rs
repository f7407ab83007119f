use super::DatasetName;
use super::dataset::DatasetSettings;
use super::properties::Described;
use super::properties::Property::AlsoFit;
use super::properties::Property::AlsoInProcess;
use super::properties::Property::Common;
use super::properties::Property::Idle;
use super::properties::Property::NoCondition;
use super::properties::Property::OnlyServe;
use super::properties::Property::OnlyThroughput;
use super::properties::Property::Path;
use super::stages::Stages;
use super::values::{Positive, Seconds, number, whole};
use crate::error::{Error, Result, require};
use serde::Serialize;
use std::str::FromStr;
use std::time::Duration;

pub const DEFAULT_PROMPTS: u64 = 1000;
pub const MOST_STREAMS: usize = 10_000_000;
pub const MOST_PROMPTS: u64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum PromptCount {
    Exactly(u64),
    All,
    NotPositive,
}

impl FromStr for PromptCount {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "all" => Ok(Self::All),
            number if number.parse::<i64>().is_ok_and(|count| count <= 0) => Ok(Self::NotPositive),
            number => whole(1..=MOST_PROMPTS)(number).map(Self::Exactly),
        }
    }
}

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

/// With nothing in flight, timers move up so that the next request is due within this time.
#[derive(Debug, Clone, Copy)]
pub struct IdleCaps {
    pub of_run: Duration,
    pub of_session: Duration,
}

/// A load in which each batch is sent together, once the one before has ended.
#[derive(Debug, Clone, Copy, clap::Args, Serialize)]
#[command(next_help_heading = "Batches")]
pub struct Batches {
    /// Requests in each batch
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = whole(1..=1_000_000usize))]
    pub batch_size: usize,
    /// Batches to time
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = whole(1..=MOST_PROMPTS))]
    pub num_iters: u64,
    /// Unmeasured batches to send first
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = whole(0..=MOST_PROMPTS))]
    pub num_iters_warmup: u64,
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Load")]
pub struct LoadSettings {
    /// Requests or sessions to send, or "all" those of a file [default: 1000, or no limit with --duration]
    #[arg(long = "num-prompts", value_name = "N", is = [Common, OnlyThroughput, AlsoInProcess])]
    #[serde(skip)]
    given_prompts: Option<PromptCount>,
    #[arg(skip)]
    pub num_prompts: Option<u64>,
    /// Stop sending after this long; requests in flight then finish
    #[arg(long, value_name = "TIME", is = [Common, OnlyServe])]
    pub duration: Option<Seconds>,
    /// Requests or sessions a second; inf sends each as soon as --max-concurrency lets it
    #[arg(long, value_name = "RPS", default_value = "inf", is = [Common, OnlyServe])]
    pub request_rate: Positive,
    /// Shape of the gaps between requests: 1 is Poisson, less is burstier, inf is even
    #[arg(long, value_name = "X", default_value = "1", is = [OnlyServe])]
    pub burstiness: Positive,
    /// The seed for the gaps between requests [default: --seed]
    #[arg(long, value_name = "N", value_parser = whole(0..=u64::MAX), is = [OnlyServe, NoCondition])]
    pub arrival_seed: Option<u64>,
    /// The most requests in flight, or sessions under way
    #[arg(long, value_name = "N", value_parser = whole(1..=MOST_STREAMS), is = [Common, OnlyThroughput])]
    pub max_concurrency: Option<usize>,
    /// Raise the rate during the run
    #[arg(long, value_name = "HOW", requires_all = ["ramp_up_start_rps", "ramp_up_end_rps"], is = [OnlyServe])]
    pub ramp_up_strategy: Option<RampStrategy>,
    /// The ramp's first rate
    #[arg(long, value_name = "RPS", requires = "ramp_up_strategy", value_parser = number(0.001..=1e6))]
    #[arg(is = [OnlyServe])]
    pub ramp_up_start_rps: Option<f64>,
    /// The ramp's last rate
    #[arg(long, value_name = "RPS", requires = "ramp_up_strategy", value_parser = number(0.001..=1e6))]
    #[arg(is = [OnlyServe])]
    pub ramp_up_end_rps: Option<f64>,
    /// A sequence of RATE:TIME stages, as in 5:30s,5..20:2m. The run lasts as long as the stages
    #[arg(long, value_name = "RPS:TIME,...", is = [OnlyServe])]
    pub request_rate_stages: Option<Stages>,
    /// The request rate as a curve through points, in AIPerf's JSON, inline or in a file
    #[arg(long, value_name = "JSON", conflicts_with = "request_rate_stages", value_parser = Stages::of_series)]
    #[arg(is = [OnlyServe, Path])]
    #[serde(skip)]
    request_rate_series: Option<Stages>,
    /// A sequence of CONCURRENCY:TIME stages, as in 8:1m,8..64:5m
    #[arg(long, value_name = "N:TIME,...", value_parser = Stages::of_streams, is = [OnlyServe])]
    pub concurrency_stages: Option<Stages>,
    /// Cancel this percentage of the requests by disconnecting. They do not count as failed
    #[arg(long, value_name = "PERCENT", value_parser = percentage, is = [OnlyServe])]
    pub request_cancellation_rate: Option<f64>,
    /// The time from sending a request to cancelling it
    #[arg(long, value_name = "TIME", default_value = "0", requires = "request_cancellation_rate")]
    #[arg(value_parser = Seconds::or_zero, is = [OnlyServe])]
    pub request_cancellation_delay: Seconds,
    /// Send each request, or begin each session, at its time in the trace [default: on for timed_trace]
    #[arg(long, overrides_with = "no_self_timed", is = [OnlyServe])]
    pub self_timed: bool,
    /// Take only the lengths from a trace, and the load from the other flags
    #[arg(long, is = [OnlyServe])]
    #[serde(skip)]
    no_self_timed: bool,
    /// Replay a trace, or a session's waits, this many times as fast
    #[arg(long, alias = "speed", value_name = "X", default_value_t = 1.0, value_parser = number(1e-6..=1e9))]
    #[arg(is = [OnlyServe])]
    pub trace_speed: f64,
    /// Unmeasured requests to send first, with other text
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = whole(0..=MOST_PROMPTS))]
    #[arg(is = [Common, OnlyThroughput, AlsoInProcess])]
    pub num_warmups: u64,
    /// Fail a request that takes longer
    #[arg(long, value_name = "TIME", default_value = "6h", is = [NoCondition, AlsoFit])]
    pub request_timeout: Seconds,
    /// Fail a request that, after its first token, goes this long without another
    #[arg(long, value_name = "TIME", default_value = "5m", is = [OnlyServe, NoCondition, AlsoFit])]
    pub stall_timeout: Seconds,
    /// Fail a request whose connection takes longer to open
    #[arg(long, value_name = "TIME", default_value = "60", is = [NoCondition, Idle, AlsoFit])]
    pub connect_timeout: Seconds,
    /// The number of event loops [default: as many as the load needs, up to one per core and at most 16]
    #[arg(long, value_name = "N", value_parser = whole(1..=1024usize), is = [NoCondition, AlsoFit])]
    pub threads: Option<usize>,
    #[arg(skip)]
    #[serde(flatten)]
    pub batches: Option<Batches>,
    #[arg(skip)]
    #[serde(skip)]
    pub idle_caps: Option<IdleCaps>,
    #[arg(skip)]
    #[serde(skip)]
    pub longest_warm_up_reply: Option<u32>,
}

fn percentage(text: &str) -> Result<f64, String> {
    number(0.0..=100.0)(text.trim().trim_end_matches('%'))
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
        self.request_rate.0.is_infinite()
            && self.ramp_up_strategy.is_none()
            && self.request_rate_stages.is_none()
            && !self.self_timed
    }

    pub fn stages(&self) -> Option<&Stages> {
        self.request_rate_stages.as_ref().or(self.concurrency_stages.as_ref())
    }

    /// Whether it is meant to change during the run, as against following a trace.
    pub fn is_ramp_or_staged(&self) -> bool {
        self.ramp_up_strategy.is_some() || self.stages().is_some()
    }

    /// Whether a rate and `--duration` make its schedule.
    pub fn is_paced_for_a_time(&self) -> bool {
        self.duration.is_some() && !self.is_closed_loop() && !self.self_timed
    }

    /// Whether every usable row is to be sent, once.
    pub fn takes_all_rows(&self) -> bool {
        matches!(self.given_prompts, Some(PromptCount::All | PromptCount::NotPositive))
    }

    pub fn has_given_count(&self) -> bool {
        self.given_prompts.is_some()
    }

    /// The load of the warm-up: its requests all at once, under the same cap.
    pub fn for_warm_up(&self) -> Self {
        Self {
            num_prompts: Some(self.num_warmups),
            duration: None,
            request_rate: Positive(f64::INFINITY),
            ramp_up_strategy: None,
            request_rate_stages: None,
            concurrency_stages: None,
            request_cancellation_rate: None,
            self_timed: false,
            ..self.clone()
        }
    }

    /// The most requests that can be in flight.
    pub fn most_streams(&self) -> usize {
        let prompts = self.num_prompts.and_then(|count| usize::try_from(count).ok());
        self.max_concurrency.into_iter().chain(prompts).min().unwrap_or(usize::MAX)
    }

    /// How many of them can be at its start.
    pub fn first_streams(&self) -> usize {
        let staged = self.concurrency_stages.as_ref().map(|stages| stages.first_load() as usize);
        staged.unwrap_or(usize::MAX).min(self.most_streams())
    }

    pub(super) fn set_prompts(&mut self, count: u64) -> Result<()> {
        require!(
            (1..=MOST_PROMPTS).contains(&count),
            "a run would need {count} prompts, and the most is {MOST_PROMPTS}"
        );
        self.given_prompts = Some(PromptCount::Exactly(count));
        Ok(())
    }

    /// Everything is sent at once, or else in batches.
    pub(super) fn go_offline(&mut self) -> Result<()> {
        self.no_self_timed = true;
        let Some(Batches { batch_size, num_iters, num_iters_warmup }) = self.batches else { return Ok(()) };
        let [measured, warm_up] = [num_iters, num_iters_warmup].map(|count| count * batch_size as u64);
        require!(measured <= MOST_PROMPTS, "--num-iters times --batch-size must be at most {MOST_PROMPTS}");
        self.given_prompts = Some(PromptCount::Exactly(measured));
        self.num_warmups = warm_up;
        self.max_concurrency = Some(batch_size);
        Ok(())
    }

    pub(super) fn check_is_bounded(&self) -> Result<()> {
        let is_bounded = self.num_prompts.is_some() || self.max_concurrency.is_some() || self.takes_all_rows();
        require!(
            is_bounded || !self.is_closed_loop(),
            "--duration alone would send without limit; add --request-rate or --max-concurrency"
        );
        Ok(())
    }

    fn resolve_stages(&mut self) -> Result<()> {
        self.request_rate_stages = self.request_rate_stages.take().or(self.request_rate_series.take());
        let Some(length) = self.stages().map(Stages::length) else { return Ok(()) };
        require!(
            self.request_rate.0.is_infinite() && self.ramp_up_strategy.is_none() && !self.self_timed,
            "stages set the load; leave out --request-rate, --ramp-up-strategy and a trace's own times"
        );
        if let Some(stages) = &self.concurrency_stages {
            require!(
                self.max_concurrency.is_none() && self.request_rate_stages.is_none(),
                "--concurrency-stages sets the load; leave out --max-concurrency and the stages of a rate"
            );
            self.max_concurrency = Some(stages.highest() as usize);
        }
        self.duration.get_or_insert(Seconds(length));
        Ok(())
    }

    pub(super) fn resolve(&mut self, settings: &DatasetSettings) -> Result<()> {
        use DatasetName::{
            Burstgpt, Custom, CustomAudio, CustomImage, Hf, Sessions, Sharegpt, SpecBench, SpeedBench, TimedTrace,
        };
        let dataset = settings.dataset_name;
        self.self_timed |= dataset == TimedTrace && !self.no_self_timed;
        self.resolve_stages()?;
        // vLLM takes 0 or less to mean all rows, but only for these.
        let knows_zero = matches!(dataset, Custom | CustomImage | CustomAudio | SpecBench | SpeedBench);
        let has_rows = knows_zero || matches!(dataset, Sharegpt | Hf | Burstgpt | TimedTrace | Sessions);
        self.num_prompts = match self.given_prompts {
            Some(PromptCount::Exactly(count)) => Some(count),
            Some(PromptCount::All) if has_rows => None,
            Some(PromptCount::NotPositive) if knows_zero => None,
            Some(_) => {
                return Err(Error::input(format!("--num-prompts must be a whole number from 1 to {MOST_PROMPTS}")));
            }
            None => self.duration.is_none().then_some(DEFAULT_PROMPTS),
        };
        require!(
            !self.self_timed || matches!(dataset, TimedTrace | Burstgpt | Sessions),
            "--self-timed needs a trace: --dataset-name timed_trace, burstgpt or sessions"
        );
        require!(
            !self.self_timed || (self.request_rate.0.is_infinite() && self.ramp_up_strategy.is_none()),
            "a trace has its own times; change their pace with --trace-speed, or set a rate with --no-self-timed"
        );
        require!(
            self.self_timed || settings.has_turns() || self.trace_speed == 1.0,
            "--trace-speed needs sessions, or a trace that is --self-timed"
        );
        require!(self.burstiness.0 >= 0.001, "--burstiness must be at least 0.001");
        if let Some(ramp) = self.ramp() {
            require!(self.request_rate.0.is_infinite(), "--ramp-up-strategy sets the rate; leave out --request-rate");
            require!(ramp.start_rps <= ramp.end_rps, "--ramp-up-start-rps must not be above --ramp-up-end-rps");
        }
        Ok(())
    }
}
