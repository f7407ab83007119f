//! The times that are measured, and each request's samples of them.

use super::Distribution;
use crate::record::{Nanos, Row};
use crate::settings::Metric;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Latency {
    Ttft,
    Tpot,
    Itl,
    E2el,
    ClientQueueTime,
    E2elIncludingClientQueue,
    TtftFromDue,
    E2elFromDue,
    FirstAnswer,
    LongestStall,
    ConnectTime,
    CapWait,
    ConnectWait,
    ClientLag,
}

impl Latency {
    pub const ALL: [Self; 14] = [
        Self::Ttft,
        Self::Tpot,
        Self::Itl,
        Self::E2el,
        Self::ClientQueueTime,
        Self::E2elIncludingClientQueue,
        Self::TtftFromDue,
        Self::E2elFromDue,
        Self::FirstAnswer,
        Self::LongestStall,
        Self::ConnectTime,
        Self::CapWait,
        Self::ConnectWait,
        Self::ClientLag,
    ];

    pub fn needs_stream(self) -> bool {
        matches!(self, Self::Ttft | Self::Tpot | Self::Itl | Self::TtftFromDue | Self::FirstAnswer | Self::LongestStall)
    }

    /// Over the successful requests.
    pub fn over<'a>(self, records: impl Iterator<Item = Row<'a>> + Clone, percents: &[f64]) -> Option<Distribution> {
        let successes = records.filter(|record| record.succeeded());
        match self {
            Self::Itl => Distribution::of(successes.flat_map(Row::gaps), percents),
            _ => Distribution::of(
                Vec::from_iter(successes.filter_map(|record| self.of(record))).iter().copied(),
                percents,
            ),
        }
    }

    /// `None` also for ITL, of which a request has many samples.
    pub fn of(self, record: Row) -> Option<Nanos> {
        match self {
            Self::Ttft => record.timing().ttft(),
            Self::Tpot => record.timing().tpot(),
            Self::Itl => None,
            Self::E2el => record.timing().e2el(),
            Self::ClientQueueTime => record.queue_time(),
            Self::E2elIncludingClientQueue => Some(record.queue_time()? + record.timing().e2el()?),
            Self::TtftFromDue => Some(record.wait()? + record.timing().ttft()?),
            Self::E2elFromDue => Some(record.wait()? + record.timing().e2el()?),
            Self::FirstAnswer => Some(record.first_answer()? - record.sent()?),
            Self::LongestStall => record.gaps().max(),
            Self::ConnectTime => record.connect_time(),
            Self::CapWait => Some(record.cap_wait()),
            Self::ConnectWait => Some(record.connect_wait()),
            Self::ClientLag => record.lag(),
        }
    }
}

impl From<Metric> for Latency {
    fn from(metric: Metric) -> Self {
        match metric {
            Metric::Ttft => Self::Ttft,
            Metric::Tpot => Self::Tpot,
            Metric::Itl => Self::Itl,
            Metric::E2el => Self::E2el,
            Metric::ClientQueueTime => Self::ClientQueueTime,
            Metric::E2elIncludingClientQueue => Self::E2elIncludingClientQueue,
        }
    }
}

/// Its key in a result.
impl fmt::Display for Latency {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
