//! Did the client bend the numbers? Each check works the figures out again without its cause, and compares.

use super::doubts::{self, Bound, widest_doubt};
use super::{Code, Evidence, Reason};
use crate::analysis::{Distribution, Latency};
use crate::record::{Nanos, Row, Timing};

const SHARE_THAT_MATTERS: f64 = 0.01;
const TIME_THAT_MATTERS: Nanos = Nanos::millis(1);
/// Ample for writing one request to a socket.
const TIME_TO_SEND: Nanos = Nanos::micros(50);
const RATE_TOLERANCE: f64 = 0.05;
const SPARE_THE_CLIENT: &str = "give the client idle cores of its own, or another machine";

pub fn lag(evidence: &Evidence) -> Option<Reason> {
    // A closed loop's first requests are all due at once, and any client sends them one after the other.
    let is_closed_loop = evidence.settings.load.is_closed_loop();
    let is_first = |record: &Row| is_closed_loop && !record.is_follow_up() && record.due() == record.scheduled();
    let first = || evidence.run.records.iter().filter(is_first);
    let in_turn = TIME_TO_SEND * first().count() as i64;
    let lag = |record: Row| record.lag().unwrap_or_default();
    let avoidable = |record: Row| if is_first(&record) { lag(record).since(in_turn) } else { lag(record) };
    let moved = moved_by_wait(evidence, lag, avoidable)?;
    if moved_by_wait(evidence, avoidable, avoidable).is_none() {
        let (count, took_ms) = (first().count(), first().map(lag).max()?.as_millis());
        return Code::ClientLag.because(
            format!("the client took {took_ms:.1} ms to send the first {count} requests, which moved {moved}"),
            "send more requests than are in flight at once, so that the start counts less, or give the client more cores",
        );
    }
    let worst = evidence.summary.latencies.get(&Latency::ClientLag)?.max_ms;
    Code::ClientLag.because(format!("the client sent up to {worst:.1} ms late, which moved {moved}"), SPARE_THE_CLIENT)
}

pub fn connect_wait(evidence: &Evidence) -> Option<Reason> {
    let moved = moved_by_wait(evidence, |record| record.connect_wait(), |record| record.connect_wait())?;
    let worst = evidence.summary.latencies.get(&Latency::ConnectWait)?.max_ms;
    Code::ConnectWait.because(
        format!("requests waited up to {worst:.1} ms for a connection, which moved {moved}"),
        "check that the server keeps connections alive and accepts new ones promptly",
    )
}

/// In a closed loop nobody waits for a late send. It only thins the load, in proportion to the whole latency.
/// The mean is judged by all of the `wait`, and the percentiles by its `avoidable` part.
fn moved_by_wait(evidence: &Evidence, wait: impl Fn(Row) -> Nanos, avoidable: impl Fn(Row) -> Nanos) -> Option<String> {
    evidence.successes().find(|&record| wait(record) > TIME_THAT_MATTERS)?;
    let both = [Latency::TtftFromDue, Latency::E2elFromDue];
    largest_move(evidence, &both[usize::from(evidence.settings.load.is_closed_loop())..], |latency, percents| {
        let without = |part: &dyn Fn(Row) -> Nanos| {
            let prompt = evidence.successes().filter_map(|record| Some(latency.of(record)? - part(record)));
            Distribution::of(prompt, percents)
        };
        Some(Distribution { mean_ms: without(&wait)?.mean_ms, ..without(&avoidable)? })
    })
}

pub fn merged_stamps(evidence: &Evidence) -> Option<Reason> {
    evidence.successes().find(|&record| widest_doubt(record) > TIME_THAT_MATTERS)?;
    let latencies = [Latency::Ttft, Latency::Tpot, Latency::Itl, Latency::E2el];
    let moved = [Bound::Least, Bound::Most].into_iter().find_map(|bound| {
        largest_move(evidence, &latencies, |latency, percents| at_bound(evidence, bound, latency, percents))
    })?;
    let (doubtful, events) = (evidence.summary.doubtful_events, evidence.summary.token_events);
    Code::MergedStamps.because(
        format!(
            "{doubtful} of {events} token events waited unread and lost their own time, which may have moved {moved}"
        ),
        SPARE_THE_CLIENT,
    )
}

fn at_bound(evidence: &Evidence, bound: Bound, latency: Latency, percents: &[f64]) -> Option<Distribution> {
    let records = evidence.successes();
    let decoding = records.clone().map(|record| doubts::decoding_timing(record, bound));
    match latency {
        Latency::Ttft => Distribution::of(records.map(doubts::earliest_timing).filter_map(Timing::ttft), percents),
        Latency::E2el => Distribution::of(records.map(doubts::earliest_timing).filter_map(Timing::e2el), percents),
        Latency::Tpot => Distribution::of(decoding.filter_map(Timing::tpot), percents),
        _ => {
            let gaps = Distribution::of(records.flat_map(|record| doubts::gaps(record, bound)), percents)?;
            let decoding_ms: f64 =
                decoding.filter_map(|timing| Some((timing.e2el()? - timing.ttft()?).as_millis())).sum();
            let unseen = evidence.successes().map(|record| record.unseen_lead() + record.unseen_tail());
            let total_ms = decoding_ms - unseen.map(Nanos::as_millis).sum::<f64>();
            Some(Distribution { mean_ms: total_ms / gaps.samples as f64, ..gaps })
        }
    }
}

/// Describes the figure that `undo` changes most, if that change matters.
fn largest_move(
    evidence: &Evidence,
    latencies: &[Latency],
    undo: impl Fn(Latency, &[f64]) -> Option<Distribution>,
) -> Option<String> {
    let mut largest: Option<(f64, String)> = None;
    for latency in latencies {
        let Some(reported) = evidence.summary.latencies.get(latency) else { continue };
        let undone = undo(*latency, &evidence.settings.metrics.metric_percentiles)?;
        for ((name, reported_ms), (_, undone_ms)) in reported.figures().zip(undone.figures()) {
            let moved_ms = (reported_ms - undone_ms).abs();
            let share = moved_ms / reported_ms.max(undone_ms);
            if moved_ms > TIME_THAT_MATTERS.as_millis() && share > largest.as_ref().map_or(SHARE_THAT_MATTERS, |l| l.0)
            {
                largest = Some((share, format!("{name} {latency} from {undone_ms:.1} to {reported_ms:.1} ms")));
            }
        }
    }
    largest.map(|(_, words)| words)
}

pub fn rate_missed(evidence: &Evidence) -> Option<Reason> {
    let (summary, unsent) = (evidence.summary, evidence.run.facts.unsent);
    let mean_ms = |latency| summary.latencies.get(&latency).map_or(0.0, |times| times.mean_ms);
    let requests = evidence.run.records.openers().count() as f64;
    let rates = summary.sent_per_s.zip(summary.scheduled_per_s).filter(|&(sent, scheduled)| {
        let behind_s = (requests - 1.0) * (1.0 / sent - 1.0 / scheduled);
        sent < scheduled * (1.0 - RATE_TOLERANCE) && behind_s > TIME_THAT_MATTERS.as_secs()
    });
    let message = match rates {
        Some((sent, scheduled)) => format!("{sent:.2} requests a second were sent, of {scheduled:.2} scheduled"),
        None if unsent as f64 > RATE_TOLERANCE * (requests + unsent as f64) => {
            format!("{unsent} requests were due and still unsent at the end of --duration")
        }
        None => return None,
    };
    let cap_is_cause =
        unsent > 0 || mean_ms(Latency::CapWait) > mean_ms(Latency::ClientLag) + mean_ms(Latency::ConnectWait);
    let raise_the_cap =
        "--max-concurrency held them back: raise it, lower the rate, or read the latencies from due time";
    Code::RateMissed.because(message, if cap_is_cause { raise_the_cap } else { SPARE_THE_CLIENT })
}
