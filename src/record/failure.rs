use crate::words::printable;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// The server's own words, where it had any.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// This machine ran out of files, ports or memory.
    ClientResources,
    Connect,
    Tls,
    Proxy,
    ConnectionLost,
    RateLimited,
    HttpStatus,
    /// An error inside a reply whose status was 200.
    ErrorEvent,
    Aborted,
    Truncated,
    NoTokens,
    Unreadable,
    Timeout,
    Stalled,
    /// In flight when the run was cut short. It is not held against the server.
    Cancelled,
    /// The client hung up, as `--request-cancellation-rate` asked. Nor is this.
    Abandoned,
}

/// How servers say that a prompt is longer than their context.
const OVERFLOW_SIGNS: [&str; 5] =
    ["context length", "maximum context", "context_length_exceeded", "prompt is too long", "context size"];

impl Failure {
    pub fn new(kind: FailureKind, message: impl AsRef<str>) -> Self {
        Self { kind, message: printable(message.as_ref()) }
    }

    pub fn is_context_overflow(&self) -> bool {
        let words = self.message.to_lowercase();
        OVERFLOW_SIGNS.iter().any(|sign| words.contains(sign))
    }
}

impl fmt::Display for FailureKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.kind, self.message)
    }
}
