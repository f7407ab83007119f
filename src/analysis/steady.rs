//! The figures of the part of a run that is neither its filling up nor its draining.

use super::distribution::Distribution;
use super::metric::Latency;
use super::peaks;
use crate::record::{Nanos, Records, Row};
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
    pub fn of(records: &Records, settings: &RunSpec, start: Nanos, duration: Nanos) -> Option<Self> {
        let (from, to) =
            window(records, settings).filter(|(from, to)| from < to && !settings.metrics.no_steady_state)?;
        let seconds = (to - from).as_secs();
        let within = |at: Nanos| from < at && at <= to;
        let tokens = records.successes().flat_map(peaks::weighted_events).filter(|&(at, _)| within(at));
        let share = |record: Row| {
            record.token_times().filter(|&at| within(at)).count() as f64 / record.token_events().max(1) as f64
        };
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
            request_throughput: records.successes().map(share).fold(0.0, |sum, share| sum + share) / seconds,
            output_throughput: tokens.fold(0.0, |sum, (_, tokens)| sum + tokens) / seconds,
            latencies: latencies
                .filter(|l| !(l.needs_stream() && settings.request.disable_stream))
                .filter_map(latency)
                .collect(),
        })
    }
}

/// In a closed loop, while nearly all slots are taken. At a set rate, from the first reply to the last send.
/// A conversation counts as one request.
fn window(records: &Records, settings: &RunSpec) -> Option<(Nanos, Nanos)> {
    let load = &settings.load;
    if load.ramp().is_some() || load.self_timed {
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
    for (at, count) in peaks::in_flight(records.arrivals().map(|turns| (turns.first(), turns.last()))) {
        if count >= enough {
            from.get_or_insert(at);
        } else if was_full {
            to = Some(at);
        }
        was_full = count >= enough;
    }
    from.zip(to)
}
