//! The types that join the steps, and the file that holds them. Everything reported is a function of a `Run`.

mod failure;
mod file;
mod lengths;
mod nanos;
mod request;
mod telemetry;

pub use failure::{Failure, FailureKind};
pub use file::{RecordWriter, read_records};
pub use lengths::Lengths;
pub use nanos::Nanos;
pub use request::{Asked, CountSource, Dispatch, Doubt, Record, Reply, ServerTiming, TokenCounts, Turn, Usage};
pub use telemetry::{
    Device, DeviceFacts, DeviceLog, DeviceSample, Holder, MachineLog, ServerLog, ServerSample, Sign, Speculation,
    TreeSample, Vendor,
};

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
    /// For how long requests were offered at their own times, where `--duration` ended that.
    pub offered_for: Option<Nanos>,
    /// An earlier run gave the server these prompts, and its cache could be neither reset nor avoided.
    #[serde(default)]
    pub prompts_seen_before: bool,
    pub client: ClientUse,
    pub server: ServerLog,
    /// `None` unless the server is known to run on this machine.
    pub machine: Option<MachineLog>,
    /// How a launched engine ended, if it did so by itself.
    pub engine_death: Option<String>,
}

/// Why a run ended before its plan did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CutShort {
    Interrupted,
    TimeLimit,
    /// The server turned away every request in a way that more requests cannot change.
    AllRejected,
    EngineDied,
    /// A probe had already missed its limits too often to pass.
    Hopeless,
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

impl ClientUse {
    /// Adds what one event loop used.
    pub fn add_loop(&mut self, used: &Self) {
        self.busiest_thread_cpu = self.busiest_thread_cpu.max(used.cpu);
        self.connections_opened += used.connections_opened;
        self.stamped_reads += used.stamped_reads;
        self.unstamped_reads += used.unstamped_reads;
        self.clock_steps = self.clock_steps.max(used.clock_steps);
    }

    pub fn cores_used(&self) -> Option<f64> {
        (self.elapsed > Nanos::ZERO).then(|| self.cpu.as_secs() / self.elapsed.as_secs())
    }
}
