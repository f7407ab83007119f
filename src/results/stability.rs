//! How the server held up, in words.

use crate::analysis::{Drift, Latency, Stability, Stop, StopKind, Summary};
use crate::stats::median;

const MOST_STOPS_TOLD: usize = 3;
/// A server that takes this many times as long as the usual one is named.
const SLOW_FACTOR: f64 = 1.5;
const FEWEST_TO_COMPARE: u64 = 5;

pub fn stability_remarks(summary: &Summary) -> Vec<String> {
    let stability = &summary.stability;
    let mut longest = Vec::from_iter(&stability.stops);
    longest.sort_by(|one, other| other.duration_s.total_cmp(&one.duration_s));
    let mut remarks = Vec::from_iter(longest.into_iter().take(MOST_STOPS_TOLD).map(stop));
    remarks.extend(effect(stability, summary));
    remarks.extend(stability.restarted_by_s.map(|at_s| {
        format!("The server restarted: its counters had begun anew by {at_s:.1} s, so its caches were lost and its counts are left out.")
    }));
    remarks.extend(stability.drifts.iter().map(drift));
    remarks.extend(slow_servers(summary));
    remarks
}

fn stop(Stop { kind, server, start_s, duration_s, requests }: &Stop) -> String {
    let server = server.as_deref().unwrap_or("The server");
    match kind {
        StopKind::Freeze => {
            format!(
                "{server} froze at {start_s:.1} s: no token came for {duration_s:.1} s, while {requests} requests waited."
            )
        }
        StopKind::Outage => format!(
            "{server} went away at {start_s:.1} s and was back {duration_s:.1} s later, as in a restart; {requests} requests failed meanwhile."
        ),
    }
}

fn effect(stability: &Stability, summary: &Summary) -> Option<String> {
    let longest_ms = summary.latencies.get(&Latency::E2el).filter(|_| stability.stop_count > 0)?.max_ms;
    let throughputs = summary.output_throughput().zip(stability.output_throughput_otherwise);
    let throughput = throughputs.map(|(all, otherwise)| {
        format!(" Output throughput is {all:.1} tokens/s, and {otherwise:.1} without that time.")
    });
    Some(format!(
        "It stood still for {:.1} of the {:.1} s.{} Percentiles may not show it: the longest request took {:.1} s.",
        stability.stopped_s,
        summary.duration.as_secs(),
        throughput.unwrap_or_default(),
        longest_ms / 1e3
    ))
}

fn drift(Drift { latency, first_ms, last_ms, since_s }: &Drift) -> String {
    format!(
        "The server drifted from {since_s:.1} s on: median {} was {first_ms:.1} ms in the first fifth of the run and \
         {last_ms:.1} ms in the last. The figures mix the two.",
        latency.to_string().to_uppercase()
    )
}

fn slow_servers(summary: &Summary) -> Vec<String> {
    let judged = summary.by_server.iter().filter(|(_, group)| group.completed >= FEWEST_TO_COMPARE);
    let times =
        Vec::from_iter(judged.filter_map(|(name, group)| Some((name, group.latencies.get(&Latency::E2el)?.median_ms))));
    let slow = times.iter().filter_map(|&(name, own_ms)| {
        let others_ms = median(&mut Vec::from_iter(times.iter().filter(|other| other.0 != name).map(|other| other.1)))?;
        (own_ms >= others_ms * SLOW_FACTOR).then(|| {
            format!("{name} is slow: its median E2EL is {own_ms:.1} ms, and that of the others {others_ms:.1} ms.")
        })
    });
    slow.collect()
}
