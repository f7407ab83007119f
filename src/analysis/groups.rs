//! The figures of parts of a run: by server, adapter, turn, context length and stage.

use super::distribution::Distribution;
use super::metric::Latency;
use super::peaks::Served;
use super::tally::tally;
use crate::record::{FailureKind, Nanos, Records, Row, Run};
use crate::settings::{RunSpec, Stage};
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;

/// Up to this one, each of an agent's turns has a group of its own.
const SINGLE_TURNS: u32 = 4;
const SHORTEST_CONTEXT_GROUP: u32 = 256;

/// Rates are over the whole run's duration, so that they add up to its own. A stage's are of what arrived during it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub completed: u64,
    pub failed: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty", skip_deserializing)]
    pub failures: BTreeMap<FailureKind, u64>,
    pub total_input_tokens: Option<u64>,
    pub total_output_tokens: u64,
    pub cached_tokens: Option<u64>,
    pub request_throughput: Option<f64>,
    pub output_throughput: Option<f64>,
    #[serde(deserialize_with = "known_latencies")]
    pub latencies: BTreeMap<Latency, Distribution>,
}

/// It leaves out those of a newer tokpace, and those with no samples.
pub fn known_latencies<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Latency, Distribution>, D::Error> {
    let all = BTreeMap::<String, Option<Distribution>>::deserialize(deserializer)?;
    Ok(all.into_iter().filter_map(|(key, times)| Some((Latency::named(&key)?, times?))).collect())
}

impl Group {
    pub fn mean_input_tokens(&self) -> Option<f64> {
        self.total_input_tokens.filter(|_| self.completed > 0).map(|total| total as f64 / self.completed as f64)
    }

    pub fn cached_share(&self) -> Option<f64> {
        Some(self.cached_tokens? as f64 / self.total_input_tokens.filter(|&total| total > 0)? as f64)
    }

    pub fn median_ms(&self, latency: Latency) -> Option<f64> {
        self.latencies.get(&latency).map(|times| times.median_ms)
    }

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

/// An agent may have hundreds of turns, so its later ones go in groups that double.
pub fn by_turn(records: &Records, settings: &RunSpec, duration: Nanos) -> Vec<(String, Group)> {
    let single = if settings.dataset.dataset_name.has_sessions() { SINGLE_TURNS } else { u32::MAX };
    let parts =
        parted(records, |record| record.turn_number().map(|turn| if turn <= single { turn } else { doubled_up(turn) }));
    let name = |last: u32| if last <= single { last.to_string() } else { format!("{}-{last}", last / 2 + 1) };
    parts.iter().map(|(&last, records)| (name(last), Group::of(records, settings, duration))).collect()
}

/// By the length of the prompt, in groups that double. Empty unless there are sessions.
pub fn by_context(records: &Records, settings: &RunSpec, duration: Nanos) -> Vec<(String, Group)> {
    let longest = |record: Row| {
        let tokens = record.input_tokens().unwrap_or(record.asked_input());
        record.turn_number().map(|_| doubled_up(tokens).max(SHORTEST_CONTEXT_GROUP))
    };
    let name = |last: u32| format!("{}-{last}", if last == SHORTEST_CONTEXT_GROUP { 1 } else { last / 2 + 1 });
    parted(records, longest)
        .iter()
        .map(|(&last, records)| (name(last), Group::of(records, settings, duration)))
        .collect()
}

fn doubled_up(number: u32) -> u32 {
    number.checked_next_power_of_two().unwrap_or(u32::MAX)
}

/// Named by their number and load. A request is of the stage in which it was due.
pub fn by_stage(run: &Run, settings: &RunSpec) -> Vec<(String, Group)> {
    let load = &settings.load;
    let Some((stages, duration)) = load.stages().zip(load.duration) else { return Vec::new() };
    let stages = stages.within(duration.0);
    let start = run.facts.start;
    let starts = Vec::from_iter(stages.iter().map(|&(start_s, _)| start + Nanos::from_secs(start_s)));
    let mut parts =
        parted(&run.records, |record| starts.partition_point(|&start| start <= record.due()).checked_sub(1));
    let served = Served::within(&run.records, &[&starts[..], &[start + duration.0.into()]].concat());
    let last_end = run.records.iter().map(Row::ended).max().unwrap_or_default();
    let unit = if load.is_closed_loop() { "at once" } else { "a second" };
    let group = |(place, ((_, stage), served)): (usize, (&(f64, Stage), Served))| {
        let mut group = Group::of(&parts.remove(&place).unwrap_or_default(), settings, Nanos::ZERO);
        let is_whole = run.facts.cut_short.is_none() || last_end >= starts[place] + Nanos::from_secs(stage.seconds);
        group.request_throughput = is_whole.then(|| served.requests / stage.seconds);
        group.output_throughput = is_whole.then(|| served.output_tokens / stage.seconds);
        (format!("{}: {stage} {unit}", place + 1), group)
    };
    stages.iter().zip(served).enumerate().map(group).collect()
}

fn parted<K: Ord>(records: &Records, key: impl Fn(Row) -> Option<K>) -> BTreeMap<K, Vec<Row<'_>>> {
    let mut parts: BTreeMap<K, Vec<Row<'_>>> = BTreeMap::new();
    records
        .iter()
        .for_each(|record| key(record).into_iter().for_each(|key| parts.entry(key).or_default().push(record)));
    parts
}
