//! The figures of parts of a run: by server, adapter and turn, and of whole conversations.

use super::distribution::Distribution;
use super::metric::Latency;
use super::tally::tally;
use crate::record::{FailureKind, Nanos, Records, Row, Run};
use crate::settings::RunSpec;
use serde::Serialize;
use std::collections::BTreeMap;

/// Rates are over the whole run's duration, so that they add up to its own.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Group {
    pub completed: u64,
    pub failed: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub failures: BTreeMap<FailureKind, u64>,
    pub total_input_tokens: Option<u64>,
    pub total_output_tokens: u64,
    pub cached_tokens: Option<u64>,
    pub request_throughput: Option<f64>,
    pub output_throughput: Option<f64>,
    pub latencies: BTreeMap<Latency, Distribution>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Conversations {
    pub started: u64,
    pub completed: u64,
    /// A turn that fails ends its conversation.
    pub failed: u64,
    /// Ended early by `--duration` or an interrupt.
    pub cut_short: u64,
    pub turns_not_sent: u64,
    pub mean_turns_completed: f64,
    /// Of the completed ones, from the first send to the last token, with think time.
    pub duration: Option<Distribution>,
}

impl Group {
    fn of(records: &[Row], settings: &RunSpec, duration: Nanos) -> Self {
        let successes = || records.iter().copied().filter(|record| record.succeeded());
        let per_second = |count: u64| (duration > Nanos::ZERO).then(|| count as f64 / duration.as_secs());
        let completed = successes().count() as u64;
        let output = successes().map(|r| u64::from(r.output_tokens())).sum();
        let latencies = Latency::main().filter(|latency| !(latency.needs_stream() && settings.request.disable_stream));
        Self {
            completed,
            failed: records.iter().filter(|record| record.failed()).count() as u64,
            failures: tally(records.iter().filter(|record| record.failed()).filter_map(|record| record.failure_kind())),
            total_input_tokens: successes().map(|record| record.input_tokens().map(u64::from)).sum(),
            total_output_tokens: output,
            cached_tokens: successes().filter_map(|r| r.usage_cached().map(u64::from)).reduce(|sum, more| sum + more),
            request_throughput: per_second(completed),
            output_throughput: per_second(output),
            latencies: latencies
                .filter_map(|l| Some((l, l.over(successes(), &settings.metrics.kept_percentiles())?)))
                .collect(),
        }
    }
}

/// In the order of `--base-url`. Empty with only one.
pub fn by_server(run: &Run, settings: &RunSpec, duration: Nanos) -> Vec<(String, Group)> {
    let servers = &run.facts.servers;
    if servers.len() < 2 {
        return Vec::new();
    }
    let mut parts = parted(&run.records, |record| servers.get(record.target()));
    let group = |name: &String| Some((name.clone(), Group::of(&parts.remove(name)?, settings, duration)));
    servers.iter().filter_map(group).collect()
}

/// In the order of `--lora-modules`, with those that no request used.
pub fn by_adapter(records: &Records, settings: &RunSpec, duration: Nanos) -> Vec<(String, Group)> {
    let names = &settings.request.lora_modules;
    let mut parts = parted(records, |record| names.get(record.adapter()? as usize));
    names.iter().for_each(|name| _ = parts.entry(name).or_default());
    names.iter().filter_map(|name| Some((name.clone(), Group::of(&parts.remove(name)?, settings, duration)))).collect()
}

pub fn by_turn(records: &Records, settings: &RunSpec, duration: Nanos) -> Vec<(String, Group)> {
    let parts = parted(records, |record| record.turn_number());
    parts.iter().map(|(number, records)| (number.to_string(), Group::of(records, settings, duration))).collect()
}

fn parted<K: Ord>(records: &Records, key: impl Fn(Row) -> Option<K>) -> BTreeMap<K, Vec<Row<'_>>> {
    let mut parts: BTreeMap<K, Vec<Row<'_>>> = BTreeMap::new();
    records
        .iter()
        .for_each(|record| key(record).into_iter().for_each(|key| parts.entry(key).or_default().push(record)));
    parts
}

impl Conversations {
    pub fn of(records: &Records, percents: &[f64]) -> Option<Self> {
        let mut started = 0;
        let mut failed = 0;
        let mut turns_not_sent = 0;
        let mut durations = Vec::new();
        for turns in records.arrivals() {
            let first = turns.first();
            let last = turns.last();
            let turns_left = last.turns_left()?;
            started += 1;
            failed += u64::from(last.failed());
            turns_not_sent += u64::from(turns_left);
            if last.succeeded() && turns_left == 0 {
                durations.push(last.last_token()? - first.sent()?);
            }
        }
        let completed = durations.len() as u64;
        (started > 0).then(|| Self {
            started,
            completed,
            failed,
            cut_short: started - completed - failed,
            turns_not_sent,
            mean_turns_completed: records.successes().count() as f64 / started as f64,
            duration: Distribution::of(durations.iter().copied(), percents),
        })
    }
}
