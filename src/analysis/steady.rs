//! The figures of the part of a run that is neither its filling up nor its draining.

use super::distribution::Distribution;
use super::metric::Latency;
use super::peaks::{self, Served};
use crate::record::{Nanos, Rows, Run};
use crate::settings::RunSpec;
use serde::Serialize;
use std::collections::BTreeMap;

const SHORTEST_WINDOW: Nanos = Nanos::millis(10_000);

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SteadyState {
    /// From the start of the run.
    pub start_s: f64,
    pub duration_s: f64,
    pub too_short: bool,
    /// Each request counts by the share of its token events that arrived in the window. Counting only those that ended
    /// would miss most of a last wave that ends together.
    pub request_throughput: f64,
    /// Of the tokens that arrived in it.
    pub output_throughput: f64,
    /// Of the requests that were sent in it.
    pub latencies: BTreeMap<Latency, Distribution>,
}

impl SteadyState {
    pub fn of(run: &Run, settings: &RunSpec, start: Nanos, duration: Nanos) -> Option<Self> {
        let records = &run.records;
        let (from, to) = window(run, settings, start + duration)
            .filter(|(from, to)| from < to && !settings.metrics.no_steady_state)?;
        let seconds = (to - from).as_secs();
        let within = |at: Nanos| from < at && at <= to;
        let served = Served::within(records, &[from, to]).pop()?;
        let latency = |latency: Latency| {
            let sent_within = records.iter().filter(|record| record.sent().is_some_and(within));
            Some((latency, latency.over(sent_within, &settings.metrics.kept_percentiles())?))
        };
        let latencies = [Latency::Ttft, Latency::Tpot, Latency::E2el].into_iter();
        let shortest = settings.metrics.steady_state_min_window.map(|window| window.0.into());
        Some(Self {
            start_s: (from - start).as_secs(),
            duration_s: seconds,
            too_short: to - from < shortest.unwrap_or(SHORTEST_WINDOW.max(duration / 10)),
            request_throughput: served.requests / seconds,
            output_throughput: served.output_tokens / seconds,
            latencies: latencies
                .filter(|l| !(l.needs_stream() && settings.request.disable_stream))
                .filter_map(latency)
                .collect(),
        })
    }
}

/// In a closed loop, while nearly all slots are taken. At a set rate, from the first reply to the last send.
/// A session counts as one request.
fn window(Run { records, facts }: &Run, settings: &RunSpec, end: Nanos) -> Option<(Nanos, Nanos)> {
    let load = &settings.load;
    if load.is_ramp_or_staged() || load.self_timed {
        return None;
    } else if !load.is_closed_loop() {
        let ends = records.arrivals().map(|turns| turns.last()).filter(|record| record.succeeded());
        let last_send = records.arrivals().filter_map(|turns| turns.first().sent()).max();
        return ends.map(|record| record.ended()).min().zip(last_send);
    }
    let enough = (load.max_concurrency? as f64 * settings.metrics.steady_state_threshold).ceil().max(1.0) as i64;
    let mut from = None;
    let mut to = None;
    let mut was_full = false;
    // A user keeps the slot while thinking: before the next session, or before a turn that came too late to be sent.
    let held = |turns: Rows| {
        let is_unfinished =
            turns.first().turns_in_session() > Some(turns.iter().count() as u32) && !turns.last().failed();
        let until = if is_unfinished { end } else { turns.last().ended() + facts.think_time };
        Some((turns.first().sent()?, until.min(end)))
    };
    for (at, count) in peaks::under_way(records.arrivals().filter_map(held)) {
        if count >= enough {
            from.get_or_insert(at);
        } else if was_full {
            to = Some(at);
        }
        was_full = count >= enough;
    }
    from.zip(to)
}
