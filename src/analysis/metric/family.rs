//! What a doubt can be about.

use serde::Serialize;

/// Figures that a doubt moves together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Ttft,
    Tpot,
    Itl,
    E2el,
    /// From due to sent, which is part of the latencies from due time.
    Wait,
    /// Of requests, and so of tokens too.
    Throughput,
    TokenCounts,
    Errors,
    Hardware,
}

impl Family {
    pub const ALL: [Self; 9] = [
        Self::Ttft,
        Self::Tpot,
        Self::Itl,
        Self::E2el,
        Self::Wait,
        Self::Throughput,
        Self::TokenCounts,
        Self::Errors,
        Self::Hardware,
    ];

    pub fn words(self) -> &'static str {
        match self {
            Self::Ttft => "TTFT",
            Self::Tpot => "TPOT",
            Self::Itl => "ITL",
            Self::E2el => "E2EL",
            Self::Wait => "latencies from due time",
            Self::Throughput => "throughput",
            Self::TokenCounts => "token counts",
            Self::Errors => "the error rate",
            Self::Hardware => "memory and energy",
        }
    }
}
