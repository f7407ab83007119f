//! Whether a run's numbers can be trusted. `docs/verdicts.md` states each threshold.

mod accounts;
mod caches;
mod client;
mod company;
mod doubts;
mod outcome;
mod ranks;
mod scope;
mod server;

pub use scope::{Bounds, Doubts, is_of_limits};

use super::{Offline, Summary};
use crate::record::{Row, Run};
use crate::settings::Settings;
use scope::Family;
use serde::{Deserialize, Serialize};
use std::fmt;

/// How far a run's figures can be trusted, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// All the accounts that there are of the run agree.
    Valid,
    /// Something may have bent them.
    Suspect,
    /// They are not those of the run that was asked for.
    Invalid,
}

/// Programs match on these names, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Interrupted,
    EngineDied,
    NoTokens,
    ErrorRate,
    ClientResources,
    ClientLag,
    ConnectWait,
    MergedStamps,
    RateMissed,
    InputLength,
    OutputLength,
    CacheHits,
    CacheUnknown,
    UnbalancedReplies,
    ServerDisagrees,
    OtherModel,
    NoFinishReason,
    BufferedReplies,
    OtherTraffic,
    SharedDevice,
    RankMissing,
    RanksApart,
    RanksUneven,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Reason {
    pub code: Code,
    /// What was seen, with its figure.
    pub message: String,
    pub advice: String,
    /// What it may have moved, if it makes the run suspect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scope: Vec<Family>,
    /// Where the size of the doubt is known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ranges: Vec<Range>,
}

/// Where a figure's true value may lie.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Range {
    /// Its key in a result.
    pub figure: String,
    pub least: f64,
    pub most: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Verdict {
    pub status: Status,
    pub reasons: Vec<Reason>,
}

struct Evidence<'a> {
    run: &'a Run,
    summary: &'a Summary,
    settings: &'a Settings,
}

impl Verdict {
    pub fn of(run: &Run, summary: &Summary, settings: &Settings) -> Self {
        let checks: [fn(&Evidence) -> Option<Reason>; _] = [
            ranks::missing,
            outcome::interrupted,
            outcome::engine_died,
            outcome::failures,
            outcome::client_resources,
            ranks::apart,
            ranks::uneven,
            client::lag,
            client::connect_wait,
            client::merged_stamps,
            client::rate_missed,
            server::input_length,
            server::output_length,
            caches::cache_hits,
            server::buffered_replies,
            accounts::unbalanced_replies,
            accounts::server_disagrees,
            accounts::other_model,
            accounts::no_finish_reason,
            company::other_traffic,
            |evidence| company::shared_device(evidence.summary.hardware.as_ref()),
        ];
        let evidence = Evidence { run, summary, settings };
        Self::from_reasons(checks.iter().filter_map(|check| check(&evidence)).collect())
    }

    /// For figures that an engine measured itself. `planned_tokens` is our own count, where it should be the engine's.
    pub fn of_engines_own(
        figures: &Offline,
        planned_tokens: Option<u64>,
        summary: &Summary,
        settings: &Settings,
    ) -> Self {
        let reasons = [
            outcome::engines_own(figures, planned_tokens, settings),
            company::shared_device(summary.hardware.as_ref()),
        ];
        Self::from_reasons(reasons.into_iter().flatten().collect())
    }

    fn from_reasons(reasons: Vec<Reason>) -> Self {
        Self { status: reasons.iter().map(|reason| reason.code.status()).max().unwrap_or(Status::Valid), reasons }
    }
}

impl Code {
    fn status(self) -> Status {
        if matches!(self, Self::Interrupted | Self::EngineDied | Self::NoTokens | Self::ErrorRate | Self::RankMissing) {
            Status::Invalid
        } else {
            Status::Suspect
        }
    }

    fn because(self, message: impl Into<String>, advice: impl Into<String>) -> Option<Reason> {
        self.sized(message, advice, Vec::new())
    }

    fn sized(self, message: impl Into<String>, advice: impl Into<String>, ranges: Vec<Range>) -> Option<Reason> {
        let scope = if self.status() == Status::Suspect { self.scope(&ranges) } else { Vec::new() };
        Some(Reason { code: self, message: message.into(), advice: advice.into(), scope, ranges })
    }

    /// No reason if no figure is in doubt. The message has the first range of each latency.
    fn with_ranges(self, cause: impl fmt::Display, advice: &str, ranges: Vec<Range>) -> Option<Reason> {
        let latency = |range: &Range| range.figure.split_once('_').map(|(_, rest)| rest.to_owned());
        let firsts = ranges.chunk_by(|one, next| latency(one) == latency(next)).map(|same| &same[0]);
        let in_words = |Range { figure, least, most }: &Range| format!("{figure} from {least:.2} to {most:.2}");
        let listed = firsts.map(in_words).reduce(|all, range| format!("{all}, {range}"))?;
        self.sized(format!("{cause}; the truth may be {listed}"), advice, ranges)
    }
}

impl Evidence<'_> {
    fn percents(&self) -> Vec<f64> {
        self.settings.metrics.kept_percentiles()
    }

    fn successes(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.run.records.successes()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
