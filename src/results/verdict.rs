//! A verdict as a result keeps it. It may be another tool's result, or have the reasons of a newer tokpace.

use crate::analysis::{Doubts, Family, Range, Status, Verdict, readable_ranges};
use crate::words::printable;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A verdict's status, or the lack of one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Valid,
    /// Another tool's result, in which nothing is plainly wrong.
    Unchecked,
    Suspect,
    #[default]
    #[serde(other)]
    Invalid,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredVerdict {
    pub status: Trust,
    pub reasons: Vec<StoredReason>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredReason {
    pub code: String,
    pub message: String,
    pub advice: String,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    scope: Vec<Family>,
    #[serde(deserialize_with = "readable_ranges", skip_serializing_if = "Vec::is_empty")]
    ranges: Vec<Range>,
}

impl StoredVerdict {
    pub fn of(verdict: &Verdict) -> Self {
        let status = match verdict.status {
            Status::Valid => Trust::Valid,
            Status::Suspect => Trust::Suspect,
            Status::Invalid => Trust::Invalid,
        };
        let reasons = verdict.reasons.iter().map(|reason| StoredReason {
            code: reason.code.to_string(),
            message: reason.message.clone(),
            advice: reason.advice.clone(),
            scope: reason.scope.clone(),
            ranges: reason.ranges.clone(),
        });
        Self { status, reasons: reasons.collect() }
    }

    pub fn reasons_in_words(&self) -> Vec<String> {
        let in_words = |StoredReason { code, message, advice, .. }: &StoredReason| {
            printable(&format!("{code}: {message}. Try: {advice}"))
        };
        self.reasons.iter().map(in_words).collect()
    }

    /// Empty unless it is suspect.
    pub fn doubts(&self) -> Doubts {
        match (self.status, &self.reasons[..]) {
            // A suspect run that gives no reason may have any.
            (Trust::Suspect, []) => Doubts([Default::default()].into()),
            (Trust::Suspect, reasons) => {
                Doubts(reasons.iter().map(|reason| (reason.code.clone(), reason.ranges.clone())).collect())
            }
            _ => Doubts::default(),
        }
    }
}

impl fmt::Display for Trust {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
