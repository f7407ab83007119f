//! The reasons not to trust a run. Their names are part of every result.

use crate::analysis::metric::{Family, Metric};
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
    Predicted,
    BeyondProbes,
    PoorFit,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Reason {
    pub code: Code,
    /// What was seen, with its figure.
    pub message: String,
    pub advice: String,
    /// What it may have moved, if it makes the run suspect.
    pub scope: Vec<Family>,
    /// Where the size of the doubt is known.
    pub ranges: Vec<Range>,
}

/// Where a figure's true value may lie.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub figure: Metric,
    pub least: f64,
    pub most: f64,
}

impl Code {
    pub(super) fn status(self) -> Status {
        if matches!(self, Self::Interrupted | Self::EngineDied | Self::NoTokens | Self::ErrorRate | Self::RankMissing) {
            Status::Invalid
        } else {
            Status::Suspect
        }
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
