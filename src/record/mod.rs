//! The types that join the steps, and the file that holds them. Everything reported is a function of a `Run`.

mod column;
mod failure;
mod file;
mod lengths;
mod model_name;
mod nanos;
mod prediction;
mod prompt_piece;
mod rank;
mod request;
mod table;
mod telemetry;
mod tokens;

pub use column::Column;
pub use failure::{Failure, FailureKind};
pub use file::{PARTIAL_ENDING, RecordWriter, read_facts, read_header, read_records, read_unfinished};
pub use lengths::Lengths;
pub use model_name::is_same_model;
pub use nanos::Nanos;
pub use prediction::{ModelError, Prediction};
pub use prompt_piece::PromptPiece;
pub use rank::{Alignment, RankFacts, Samples, Share, rank_names};
pub use request::{
    Asked, Blank, BlankKind, CallName, Dispatch, Doubt, Record, Reply, ServerTiming, Speech, Timing, Turn, Usage,
};
pub use table::{Records, Row, Rows};
pub use telemetry::{
    Break, Device, DeviceFacts, DeviceLog, DevicePeriod, DeviceSample, Holder, MachineLog, Observed, ReplicaLoad,
    ServerLog, ServerSample, Sign, Speculation, TreeSample, Vendor,
};
pub use tokens::{CountSource, Grounds, Leeway, TokenCounts, Unseen};

use serde::{Deserialize, Serialize};

/// One execution of a plan.
#[derive(Debug, Clone, Default)]
pub struct Run {
    /// In plan order.
    pub records: Records,
    pub facts: RunFacts,
}

/// What is known of a run beyond its requests.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunFacts {
    /// The machine's monotonic clock when the records' clock read zero.
    pub monotonic_origin: Nanos,
    /// The same moment, since the Unix epoch.
    pub wall_origin: Nanos,
    /// When the schedule began.
    #[serde(default)]
    pub start: Nanos,
    pub cut_short: Option<CutShort>,
    /// Requests that were due within `--duration`, and still waited for a slot at its end.
    pub unsent: u64,
    /// For how long requests were offered at their own times, where `--duration` ended that.
    pub offered_for: Option<Nanos>,
    /// For how long a user of a closed loop thinks between two sessions. Their first ones are spread over as long.
    #[serde(default)]
    pub think_time: Nanos,
    /// An earlier run gave the server these prompts, and its cache could be neither reset nor avoided.
    #[serde(default)]
    pub prompts_seen_before: bool,
    /// Any earlier run may have done so, and nothing is known to have kept them out of the cache.
    #[serde(default)]
    pub prompts_may_recur: bool,
    /// The server also called a prompt cached that it cannot have seen.
    #[serde(default)]
    pub calls_new_prompts_cached: bool,
    /// The base URLs, as they may be shown.
    #[serde(default)]
    pub servers: Vec<String>,
    /// The model that was asked for, and then the other names that are known for it and its adapters.
    #[serde(default)]
    pub model_names: Vec<String>,
    pub client: ClientUse,
    pub server: ServerLog,
    /// `None` unless the server is known to run on this machine.
    pub machine: Option<MachineLog>,
    /// How a launched engine ended, if it did so by itself.
    pub engine_death: Option<String>,
    /// In order. Empty unless the run was shared among ranks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<RankFacts>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_ranks: Vec<u32>,
    /// `None` for a run that was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prediction: Option<Prediction>,
}

impl Run {
    /// As the server counted them.
    pub fn counted_output_tokens(&self) -> u64 {
        self.records.iter().filter_map(Row::usage_output).map(u64::from).sum()
    }
}

impl RunFacts {
    /// The clock, and what was sampled of the server, stay the first rank's.
    pub fn add_rank(&mut self, other: Self) {
        let all = &mut self.client;
        let its = &other.client;
        all.add_counts(its);
        all.threads = all.threads.saturating_add(its.threads);
        all.cpu = all.cpu + its.cpu;
        all.busiest_thread_cpu = all.busiest_thread_cpu.max(its.busiest_thread_cpu);
        all.elapsed = all.elapsed.max(its.elapsed);
        all.peak_memory_bytes = all.peak_memory_bytes.max(its.peak_memory_bytes);
        self.cut_short = self.cut_short.or(other.cut_short);
        self.unsent = self.unsent.saturating_add(other.unsent);
        self.offered_for = self.offered_for.max(other.offered_for);
        self.ranks.extend(other.ranks);
    }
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
    /// In a closed loop, every request failed for a long time.
    ServerGone,
    /// Only its records are left.
    Killed,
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
        self.add_counts(used);
    }

    fn add_counts(&mut self, used: &Self) {
        self.connections_opened = self.connections_opened.saturating_add(used.connections_opened);
        self.stamped_reads = self.stamped_reads.saturating_add(used.stamped_reads);
        self.unstamped_reads = self.unstamped_reads.saturating_add(used.unstamped_reads);
        self.clock_steps = self.clock_steps.max(used.clock_steps);
    }

    pub fn cores_used(&self) -> Option<f64> {
        (self.elapsed > Nanos::ZERO).then(|| self.cpu.as_secs() / self.elapsed.as_secs())
    }
}
