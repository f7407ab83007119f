//! A diagnosis as a result keeps it.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Programs match on these names, so they never change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    None,
    Slots,
    KvCache,
    Prefill,
    Decode,
    CacheMisses,
    UnevenReplicas,
    OutsideEngine,
    Client,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    pub limit: Limit,
    /// What was seen, with its figures.
    pub evidence: String,
    pub advice: Option<String>,
    /// `None` where replies were not streamed.
    pub ttft: Option<TtftSplit>,
}

/// Means, which add up to the mean TTFT.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TtftSplit {
    pub waiting_ms: f64,
    pub prefill_ms: f64,
    /// `None` where the server's metrics do not show it. It is then part of the other two.
    pub outside_ms: Option<f64>,
    /// Otherwise waiting and prefill are told apart by the token times, which is an estimate.
    pub from_histograms: bool,
}

/// A limit, and the evidence for it.
pub type Cause = (Limit, String);

impl Limit {
    pub fn is_named(self) -> bool {
        !matches!(self, Self::None | Self::Unknown)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}.", self.limit, self.evidence)?;
        self.advice.iter().try_for_each(|advice| write!(formatter, " Try: {advice}."))
    }
}
