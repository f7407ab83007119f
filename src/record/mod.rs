//! The types that join the steps, and the file that holds them. Everything reported is a function of a `Run`.

mod failure;
mod file;
mod lengths;
mod nanos;
mod request;

pub use failure::{Failure, FailureKind};
pub use file::RecordWriter;
pub use lengths::Lengths;
pub use nanos::Nanos;
pub use request::{Asked, CountSource, Dispatch, Doubt, Record, Reply, ServerTiming, TokenCounts, Turn, Usage};

use serde::{Deserialize, Serialize};

/// One execution of a plan.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Run {
    /// In plan order.
    pub records: Vec<Record>,
    pub facts: RunFacts,
}

/// What is known of a run beyond its requests.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunFacts {
    /// The machine's monotonic clock when the records' clock read zero.
    pub monotonic_origin: Nanos,
    /// The same moment, since the Unix epoch.
    pub wall_origin: Nanos,
    pub cut_short: Option<CutShort>,
    /// Requests that were due within `--duration`, and still waited for a slot at its end.
    pub unsent: u64,
    pub client: ClientUse,
    pub server: ServerCounters,
}

/// Why a run ended before its plan did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CutShort {
    Interrupted,
    /// The server turned away every request in a way that more requests cannot change.
    AllRejected,
}

/// What the run cost the client.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ClientUse {
    pub threads: usize,
    pub cpu: Nanos,
    pub busiest_thread_cpu: Nanos,
    pub elapsed: Nanos,
    pub peak_memory_bytes: u64,
    pub connections_opened: u64,
    pub stamped_reads: u64,
    pub unstamped_reads: u64,
    pub clock_steps: u64,
}

/// How far the server's own counters moved during the run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerCounters {
    pub cached_tokens: Option<u64>,
    pub speculation: Option<Speculation>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Speculation {
    pub drafts: u64,
    pub draft_tokens: u64,
    pub accepted_tokens: u64,
    pub accepted_by_position: Vec<u64>,
}

impl ClientUse {
    pub fn cores_used(&self) -> Option<f64> {
        (self.elapsed > Nanos::ZERO).then(|| self.cpu.as_secs() / self.elapsed.as_secs())
    }
}

impl Speculation {
    pub fn acceptance_percent(&self) -> f64 {
        100.0 * self.accepted_tokens as f64 / self.draft_tokens as f64
    }

    pub fn acceptance_length(&self) -> f64 {
        1.0 + self.accepted_tokens as f64 / self.drafts as f64
    }

    pub fn acceptance_by_position(&self) -> Vec<f64> {
        self.accepted_by_position.iter().map(|&accepted| accepted as f64 / self.drafts as f64).collect()
    }
}
