//! Did the client bend the numbers? Each check works the figures out again without its cause, and compares.

use super::doubts::{self, Bound, widest_doubt};
use super::evidence::Evidence;
use super::reason::{Code, Range, Reason};
use crate::analysis::distribution::Distribution;
use crate::analysis::metric::{Latency, Metric, Total};
use crate::record::{Nanos, Row, Timing};

const SHARE_THAT_MATTERS: f64 = 0.01;
const TIME_THAT_MATTERS: Nanos = Nanos::millis(1);
/// Ample for writing one request to a socket.
const TIME_TO_SEND: Nanos = Nanos::micros(50);
const RATE_TOLERANCE: f64 = 0.05;
const SPARE_THE_CLIENT: &str = "give the client idle cores of its own, or another machine";

/// What a cause has done to the figures.
struct Moved {
    /// To the one that it changes most.
    words: String,
    ranges: Vec<Range>,
}

pub fn lag(evidence: &Evidence) -> Option<Reason> {
    // A closed loop's first requests are all due at once, and any client sends them one after the other.
    let is_closed_loop = evidence.settings.load.is_closed_loop();
    let start_together = is_closed_loop && evidence.run.facts.think_time == Nanos::ZERO;
    let is_first = |record: &Row| start_together && !record.is_follow_up() && record.due() == record.scheduled();
    let first = || evidence.run.records.iter().filter(is_first);
    let in_turn = TIME_TO_SEND * first().count() as i64;
    let lag = |record: Row| record.lag().unwrap_or_default();
    let avoidable = |record: Row| if is_first(&record) { lag(record).since(in_turn) } else { lag(record) };
    let Moved { words: moved, ranges } = moved_by_wait(evidence, lag, avoidable)?;
    if moved_by_wait(evidence, avoidable, avoidable).is_none() {
        let count = first().count();
        let took_ms = first().map(lag).max()?.as_millis();
        return Code::ClientLag.sized(
            format!("the client took {took_ms:.1} ms to send the first {count} requests, which moved {moved}"),
            "send more requests than are in flight at once, so that the start counts less, or give the client more cores",
            ranges,
        );
    }
    let worst = evidence.summary.latencies.get(&Latency::ClientLag)?.max_ms;
    let message = format!("the client sent up to {worst:.1} ms late, which moved {moved}");
    Code::ClientLag.sized(message, SPARE_THE_CLIENT, ranges)
}

pub fn connect_wait(evidence: &Evidence) -> Option<Reason> {
    let Moved { words: moved, ranges } =
        moved_by_wait(evidence, |record| record.connect_wait(), |record| record.connect_wait())?;
    let worst = evidence.summary.latencies.get(&Latency::ConnectWait)?.max_ms;
    Code::ConnectWait.sized(
        format!("requests waited up to {worst:.1} ms for a connection, which moved {moved}"),
        "check that the server keeps connections alive and accepts new ones promptly",
        ranges,
    )
}

/// In a closed loop nobody waits for a late send. It only thins the load, in proportion to the whole latency.
/// The mean is judged by all of the `wait`, and the percentiles by its `avoidable` part.
fn moved_by_wait(evidence: &Evidence, wait: impl Fn(Row) -> Nanos, avoidable: impl Fn(Row) -> Nanos) -> Option<Moved> {
    evidence.successes().find(|&record| wait(record) > TIME_THAT_MATTERS)?;
    let both = [Latency::TtftFromDue, Latency::E2elFromDue];
    let is_closed_loop = evidence.settings.load.is_closed_loop();
    let undo = |latency: Latency, percents: &[f64]| {
        let without = |part: &dyn Fn(Row) -> Nanos| {
            let prompt = evidence.successes().filter_map(|record| Some(latency.of(record)? - part(record)));
            Distribution::of(prompt, percents)
        };
        Some(Distribution { mean_ms: without(&wait)?.mean_ms, ..without(&avoidable)? })
    };
    let mut moved = largest_move(evidence, &both[usize::from(is_closed_loop)..], &[&undo])?;

    // A closed loop's slots stood idle during each wait. At a set rate, only the last reply's lateness counts.
    let waits = evidence.successes().map(|record| wait(record).as_secs());
    let idle_share = match is_closed_loop {
        true => {
            let stays = evidence.successes().filter_map(|record| Latency::E2elFromDue.of(record));
            waits.sum::<f64>() / stays.map(Nanos::as_secs).sum::<f64>()
        }
        false => waits.fold(0.0, f64::max) / evidence.summary.duration.as_secs(),
    };
    if let Some(least) = evidence.summary.request_throughput().filter(|_| idle_share > SHARE_THAT_MATTERS) {
        let most = least / (1.0 - idle_share).max(SHARE_THAT_MATTERS);
        moved.ranges.push(Range { figure: Total::RequestThroughput.into(), least, most });
    }
    Some(moved)
}

pub fn merged_stamps(evidence: &Evidence) -> Option<Reason> {
    evidence.successes().find(|&record| widest_doubt(record) > TIME_THAT_MATTERS)?;
    let latencies = [Latency::Ttft, Latency::Tpot, Latency::Itl, Latency::E2el];
    let [least, most] = [Bound::Least, Bound::Most]
        .map(|bound| move |latency: Latency, percents: &[f64]| at_bound(evidence, bound, latency, percents));
    let Moved { words: moved, ranges } = largest_move(evidence, &latencies, &[&least, &most])?;
    let doubtful = evidence.summary.doubtful_events;
    let events = evidence.summary.token_events;
    Code::MergedStamps.sized(
        format!(
            "{doubtful} of {events} token events waited unread and lost their own time, which may have moved {moved}"
        ),
        SPARE_THE_CLIENT,
        ranges,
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

/// A latency's figures, at these percentiles, as they would be without the cause.
type Undo<'a> = &'a dyn Fn(Latency, &[f64]) -> Option<Distribution>;

/// `None` unless some figure's change matters. All the figures of such a latency get a range.
fn largest_move(evidence: &Evidence, latencies: &[Latency], undos: &[Undo]) -> Option<Moved> {
    let mut largest = 0.0;
    let mut words = None;
    let mut ranges = Vec::new();
    for latency in latencies {
        let Some(reported) = evidence.summary.latencies.get(latency) else { continue };
        let exact = |(name, ms)| Range { figure: Metric::Request(name, *latency), least: ms, most: ms };
        let mut own = Vec::from_iter(reported.figures().map(exact));
        let mut matters = false;
        for undone in undos.iter().filter_map(|undo| undo(*latency, &evidence.percents())) {
            for (((name, reported_ms), (_, undone_ms)), range) in reported.figures().zip(undone.figures()).zip(&mut own)
            {
                range.least = range.least.min(undone_ms);
                range.most = range.most.max(undone_ms);
                let moved_ms = (reported_ms - undone_ms).abs();
                let share = moved_ms / reported_ms.max(undone_ms);
                let is_notable = moved_ms > TIME_THAT_MATTERS.as_millis() && share > SHARE_THAT_MATTERS;
                matters |= is_notable;
                if is_notable && share > largest {
                    largest = share;
                    words = Some(format!("{name} {latency} from {undone_ms:.1} to {reported_ms:.1} ms"));
                }
            }
        }
        ranges.extend(own.into_iter().filter(|_| matters));
    }
    Some(Moved { words: words?, ranges })
}

pub fn rate_missed(evidence: &Evidence) -> Option<Reason> {
    let summary = evidence.summary;
    let unsent = evidence.run.facts.unsent;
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
