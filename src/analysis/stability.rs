//! How the server held up: whether it froze, went away, restarted or drifted. None of this speaks against the figures.

use super::metric::Latency;
use super::summary::Summary;
use super::troubles::{Drift, Stability, Stop, StopKind};
use crate::record::{Break, FailureKind, Nanos, Row, Run};
use crate::settings::RunSpec;
use crate::stats::median;

/// A freeze is a silence of at least this long, and of so many times the usual waits.
const SHORTEST_FREEZE: Nanos = Nanos::millis(1_000);
const FIRST_TOKENS_IN_A_FREEZE: f64 = 3.0;
const GAPS_IN_A_FREEZE: f64 = 20.0;
const FILLED_WITHIN: f64 = 1.25;
const MOST_LISTED: usize = 100;
/// A drift is judged between the first and the last of this many parts of a run, each with enough requests.
const PARTS: usize = 5;
const FEWEST_IN_A_PART: usize = 8;
const SMALLEST_DRIFT: f64 = 1.2;
const SMALLEST_DRIFT_MS: f64 = 1.0;

type Span = (Nanos, Nanos);

impl Stability {
    pub fn of(run: &Run, summary: &Summary, settings: &RunSpec) -> Self {
        let servers = run.facts.servers.len().max(1);
        let mut stops = Vec::new();
        for target in 0..servers {
            let records = run.records.iter().filter(|record| servers == 1 || record.target() == target);
            let outages = outages(records.clone());
            let freezes = freezes(records.clone(), &outages);
            let found = [(StopKind::Outage, outages), (StopKind::Freeze, freezes)];
            stops.extend(
                found.into_iter().flat_map(|(kind, spans)| spans.into_iter().map(move |span| (span, kind, target))),
            );
        }
        let stopped = joined(stops.iter().map(|(span, ..)| *span));
        let stopped_s = stopped.iter().fold(Nanos::ZERO, |sum, (from, to)| sum + (*to - *from)).as_secs();
        let stop_count = stops.len();
        stops.sort_by_key(|((from, to), ..)| *from - *to);
        stops.truncate(MOST_LISTED);
        stops.sort_by_key(|(span, ..)| *span);

        let describe = |((from, to), kind, target): (Span, StopKind, usize)| {
            let is_touched = |record: &Row| record.due() < to && record.ended() >= from;
            let touched =
                run.records.iter().filter(|record| servers == 1 || record.target() == target).filter(is_touched);
            Stop {
                kind,
                server: run.facts.servers.get(target).filter(|_| servers > 1).cloned(),
                start_s: (from - summary.start).as_secs(),
                duration_s: (to - from).as_secs(),
                requests: touched.filter(|record| kind == StopKind::Freeze || record.failed()).count(),
            }
        };
        // At a set rate the server catches up afterwards, and beside other servers it has only its share.
        let rest_s = summary.duration.as_secs() - stopped_s;
        let can_say = stop_count > 0 && rest_s > 0.0 && servers == 1 && settings.load.is_closed_loop();
        let restarted = match run.facts.server.broken_by {
            Some(Break::Restart(at)) => Some(at - run.facts.monotonic_origin - summary.start),
            _ => None,
        };
        Self {
            stops: stops.into_iter().map(describe).collect(),
            stop_count,
            stopped_s,
            output_throughput_otherwise: (can_say && summary.output.total > 0)
                .then(|| summary.output.total as f64 / rest_s),
            drifts: drifts(run, summary, settings),
            restarted_by_s: restarted.map(Nanos::as_secs),
        }
    }
}

/// In order, with those that overlap made one.
fn joined(spans: impl Iterator<Item = Span>) -> Vec<Span> {
    let mut spans = Vec::from_iter(spans);
    spans.sort_unstable();
    spans.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        kept.1 = if overlaps { kept.1.max(next.1) } else { kept.1 };
        overlaps
    });
    spans
}

/// From a request that could not connect to the next that was answered.
fn outages<'a>(records: impl Iterator<Item = Row<'a>> + Clone) -> Vec<Span> {
    let refused = records.clone().filter(|record| record.failure_kind() == Some(FailureKind::Connect));
    let mut refused = refused.map(Row::ended).peekable();
    if refused.peek().is_none() {
        return Vec::new();
    }
    let mut answered = Vec::from_iter(records.filter(|record| record.succeeded()).filter_map(Row::sent));
    answered.sort_unstable();
    joined(refused.filter_map(|at| Some((at, *answered.get(answered.partition_point(|&sent| sent <= at))?))))
}

fn freezes<'a>(records: impl Iterator<Item = Row<'a>> + Clone, outages: &[Span]) -> Vec<Span> {
    let waiting = joined(records.clone().filter_map(|record| Some((record.sent()?, record.ended()))));
    let working = joined(records.clone().flat_map(working_spans).chain(outages.iter().copied()));
    let mut silences = Vec::new();
    for (mut from, to) in waiting {
        let first = working.partition_point(|span| span.1 < from);
        for &(start, end) in working[first..].iter().take_while(|span| span.0 < to).chain([&(to, to)]) {
            silences.extend((start - from >= SHORTEST_FREEZE).then_some((from, start)));
            from = from.max(end);
        }
    }
    if silences.is_empty() {
        return silences;
    }
    let usual_ms = |latency: Latency| latency.over(records.clone(), &[]).map_or(0.0, |times| times.median_ms);
    let shortest_ms =
        f64::max(usual_ms(Latency::Ttft) * FIRST_TOKENS_IN_A_FREEZE, usual_ms(Latency::Itl) * GAPS_IN_A_FREEZE);
    silences.retain(|(from, to)| (*to - *from).as_millis() >= shortest_ms);
    silences
}

/// The stretches in which its tokens came, or may have come while they waited unread or went unseen.
fn working_spans(record: Row) -> Vec<Span> {
    let (Some(first), Some(first_event), Some(last)) =
        (record.first_token(), record.first_event(), record.last_token())
    else {
        return Vec::new();
    };
    let mut spans = vec![(first - record.leeway().unwrap_or_default().first_sooner, last)];
    let mut at = first_event;
    let has_silence = record.gaps().any(|gap| gap >= SHORTEST_FREEZE) && !is_filled_by_its_tokens(record);
    for gap in record.gaps().take_while(|_| has_silence) {
        if let Some(open) = spans.last_mut().filter(|_| gap >= SHORTEST_FREEZE) {
            open.1 = at;
            spans.push((at + gap, last));
        }
        at = at + gap;
    }
    if record.doubts().any(|doubt| last - doubt.earliest >= SHORTEST_FREEZE) {
        let times = Vec::from_iter(record.token_times());
        spans.extend(record.doubts().filter_map(|doubt| Some((doubt.earliest, *times.get(doubt.event)?))));
    }
    spans
}

/// Whether its tokens, one for each usual gap, take just its whole time, as when a parser holds a tool call back.
fn is_filled_by_its_tokens(record: Row) -> bool {
    let usual_ms = median(&mut Vec::from_iter(record.gaps().map(Nanos::as_millis))).unwrap_or_default();
    let a_token_ms = record.timing().tpot().unwrap_or_default().as_millis();
    let unshown = (record.in_later_events() as usize + 1).saturating_sub(record.token_events());
    let longest_ms = record.gaps().max().unwrap_or_default().as_millis();
    let fills_the_longest = unshown as f64 * usual_ms * FILLED_WITHIN >= longest_ms;
    fills_the_longest && (1.0 / FILLED_WITHIN..=FILLED_WITHIN).contains(&(a_token_ms / usual_ms))
}

fn drifts(run: &Run, summary: &Summary, settings: &RunSpec) -> Vec<Drift> {
    // These loads change by design.
    if settings.load.is_ramp_or_staged() || settings.load.self_timed || summary.conversations.is_some() {
        return Vec::new();
    }
    // Filling up and draining are no drift.
    let successes = run.records.successes();
    let first_end = successes.clone().map(Row::ended).min();
    let last_send = successes.clone().filter_map(Row::sent).max();
    let steady = successes.filter(|record| record.sent() >= first_end && Some(record.ended()) <= last_send);
    let drift = |latency: Latency| {
        let mut samples =
            Vec::from_iter(steady.clone().filter_map(|record| Some((record.sent()?, latency.of(record)?))));
        samples.sort_unstable();
        drift_in(&samples, latency, summary.start)
    };
    let latencies =
        if settings.request.disable_stream { &[Latency::E2el][..] } else { &[Latency::Ttft, Latency::Tpot] };
    latencies.iter().copied().filter_map(drift).collect()
}

/// Each sample is when a request was sent, and its latency.
fn drift_in(samples: &[(Nanos, Nanos)], latency: Latency, start: Nanos) -> Option<Drift> {
    let size = Some(samples.len() / PARTS).filter(|&size| size >= FEWEST_IN_A_PART)?;
    let quartiles_ms = |part: &[(Nanos, Nanos)]| {
        let mut times = Vec::from_iter(part.iter().map(|(_, time)| time.as_millis()));
        times.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarter| times[times.len() * quarter / 4])
    };
    let first = quartiles_ms(&samples[..size]);
    let last = quartiles_ms(&samples[samples.len() - size..]);
    let (low, high) = if first[1] < last[1] { (first, last) } else { (last, first) };
    let is_clear = high[1] >= (low[1] * SMALLEST_DRIFT).max(low[1] + SMALLEST_DRIFT_MS) && high[0] > low[2];
    let is_near_last = |part: &&[(Nanos, Nanos)]| {
        let usual = median(&mut Vec::from_iter(part.iter().map(|(_, time)| time.as_millis()))).unwrap_or_default();
        (usual - last[1]).abs() < (usual - first[1]).abs()
    };
    let since = samples.rchunks(size / 2).take_while(is_near_last).last().filter(|_| is_clear)?[0].0;
    Some(Drift { latency, first_ms: first[1], last_ms: last[1], since_s: (since - start).as_secs() })
}
