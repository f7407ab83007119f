//! What a load counts, in words.

use crate::words::counted;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LoadUnit {
    RequestsASecond,
    SessionsASecond,
    Streams,
    Sessions,
}

impl LoadUnit {
    /// Such as "4 req/s" or "16 streams".
    pub fn words(self, load: f64) -> String {
        match self {
            Self::RequestsASecond | Self::SessionsASecond => format!("{load} {}", self.name()),
            Self::Streams => counted(load as usize, "stream"),
            Self::Sessions => counted(load as usize, "session"),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::RequestsASecond => "req/s",
            Self::SessionsASecond => "sessions/s",
            Self::Streams => "streams",
            Self::Sessions => "sessions",
        }
    }

    /// Of a column.
    pub fn heading(self) -> &'static str {
        match self {
            Self::RequestsASecond => "Rate (req/s)",
            Self::SessionsASecond => "Rate (sessions/s)",
            Self::Streams => "Streams",
            Self::Sessions => "Sessions",
        }
    }

    /// Of a chart's axis.
    pub fn label(self) -> &'static str {
        match self {
            Self::RequestsASecond => "requests offered a second",
            Self::SessionsASecond => "sessions begun a second",
            Self::Streams => "streams",
            Self::Sessions => "sessions at once",
        }
    }
}
