//! What was sampled beside the requests. Moments are on the machine's monotonic clock.

use super::Nanos;
use crate::sys::Host;
use serde::{Deserialize, Serialize};
use std::fmt;

/// What the server's own metrics said: how far its counters moved during the run, and its gauges over time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerLog {
    /// The URLs that were read. None if the server has no metrics that tokpace knows.
    pub sources: Vec<String>,
    pub prompt_tokens: Option<u64>,
    pub generated_tokens: Option<u64>,
    pub preemptions: Option<u64>,
    pub cache_queried_tokens: Option<u64>,
    pub cache_hit_tokens: Option<u64>,
    /// Those that came from outside the engine: from an offload tier, or from a server that does the prefill.
    #[serde(default)]
    pub external_hit_tokens: Option<u64>,
    pub speculation: Option<Speculation>,
    #[serde(default)]
    pub ttft: Option<Observed>,
    #[serde(default)]
    pub tpot: Option<Observed>,
    #[serde(default)]
    pub e2el: Option<Observed>,
    /// From a request's arrival in the scheduler to its first step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<Observed>,
    /// From that step to its first token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefill: Option<Observed>,
    /// Empty unless the metrics are of several engines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<ReplicaLoad>,
    /// Why there are no counts.
    #[serde(default)]
    pub broken_by: Option<Break>,
    pub samples: Vec<ServerSample>,
}

/// One engine's requests, as the means of the samples.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplicaLoad {
    pub running: f64,
    pub waiting: f64,
}

/// What one of the server's latency histograms gained.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    pub count: u64,
    pub sum: Nanos,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Break {
    /// The counters began anew, as first seen at this moment.
    Restart(Nanos),
    /// A router passes each reading on to another of its workers.
    Rotation,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerSample {
    pub at: Nanos,
    pub running: Option<f64>,
    pub waiting: Option<f64>,
    pub kv_cache_percent: Option<f64>,
    pub acceptance_length: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Speculation {
    pub drafts: u64,
    pub draft_tokens: u64,
    pub accepted_tokens: u64,
    pub accepted_by_position: Vec<u64>,
}

/// The machine that the server runs on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineLog {
    pub host: Host,
    pub processes: Vec<TreeSample>,
    pub devices: Vec<DeviceLog>,
}

/// Of the server's processes together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TreeSample {
    pub at: Nanos,
    pub count: usize,
    pub memory_bytes: u64,
    pub cpu: Nanos,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceLog {
    #[serde(flatten)]
    pub facts: DeviceFacts,
    pub samples: Vec<DeviceSample>,
    /// Where the driver keeps an account of its own.
    #[serde(default)]
    pub periods: Vec<DevicePeriod>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceFacts {
    #[serde(flatten)]
    pub device: Device,
    pub memory_before_launch_bytes: Option<u64>,
    /// `None` if nothing shows that the server used it.
    pub used_by_server: Option<Sign>,
    pub other_processes: Vec<Holder>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub vendor: Vendor,
    /// As its vendor's tool numbers it.
    pub id: String,
    pub name: String,
    pub driver: Option<String>,
    pub memory_total_bytes: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Vendor {
    Nvidia,
    Ascend,
    Amd,
}

/// What shows that the server used a device, from the surest down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    Process,
    MemoryRose,
    Activity,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceSample {
    pub at: Nanos,
    pub memory_bytes: Option<u64>,
    pub utilisation_percent: Option<f64>,
    pub power_watts: Option<f64>,
    /// Since the driver was loaded.
    pub energy_joules: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct DevicePeriod {
    pub from: Nanos,
    pub to: Nanos,
    pub utilisation_percent: f64,
}

/// A process that has memory on a device.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub pid: u32,
    pub name: Option<String>,
    pub memory_bytes: Option<u64>,
}

impl ServerLog {
    /// A preempted request finds its own blocks again, which some versions count as hits.
    pub fn cached_tokens(&self) -> Option<u64> {
        let hits = self.cache_hit_tokens.into_iter().chain(self.external_hit_tokens).reduce(u64::saturating_add);
        hits.filter(|_| self.preemptions.is_none_or(|count| count == 0))
    }
}

impl Observed {
    pub fn add(&mut self, time: Nanos) {
        self.count += 1;
        self.sum = self.sum + time;
    }

    pub fn mean_ms(self) -> f64 {
        self.sum.as_millis() / self.count as f64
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

impl DevicePeriod {
    /// The longest time that a driver averages a figure over.
    pub const LONGEST: Nanos = Nanos::millis(1100);
}

impl Device {
    pub fn is_same(&self, other: &Self) -> bool {
        (self.vendor, &self.id) == (other.vendor, &other.id)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} ({})", if self.vendor == Vendor::Ascend { "NPU" } else { "GPU" }, self.id, self.name)
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = self.memory_bytes.map(|bytes| format!(", {} MiB", bytes >> 20)).unwrap_or_default();
        write!(formatter, "{} (pid {}{memory})", self.name.as_deref().unwrap_or("a process"), self.pid)
    }
}
