//! The times that are measured, and each request's samples of them.

use super::Distribution;
use crate::record::{Nanos, Record};
use crate::settings::Metric;
use serde::Serialize;
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
    pub fn over<'a>(self, records: impl Iterator<Item = &'a Record> + Clone, percents: &[f64]) -> Option<Distribution> {
        let successes = records.filter(|record| record.succeeded());
        match self {
            Self::Itl => Distribution::of(successes.flat_map(Record::gaps), percents),
            _ => Distribution::of(
                Vec::from_iter(successes.filter_map(|record| self.of(record))).iter().copied(),
                percents,
            ),
        }
    }

    /// `None` also for ITL, of which a request has many samples.
    pub fn of(self, record: &Record) -> Option<Nanos> {
        let (dispatch, reply) = (&record.dispatch, &record.reply);
        match self {
            Self::Ttft => record.ttft(),
            Self::Tpot => record.tpot(),
            Self::Itl => None,
            Self::E2el => record.e2el(),
            Self::ClientQueueTime => record.queue_time(),
            Self::E2elIncludingClientQueue => Some(record.queue_time()? + record.e2el()?),
            Self::TtftFromDue => Some(record.wait()? + record.ttft()?),
            Self::E2elFromDue => Some(record.wait()? + record.e2el()?),
            Self::FirstAnswer => Some(reply.first_answer? - dispatch.sent?),
            Self::LongestStall => record.gaps().max(),
            Self::ConnectTime => dispatch.connect_time,
            Self::CapWait => Some(dispatch.cap_wait),
            Self::ConnectWait => Some(dispatch.connect_wait),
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
