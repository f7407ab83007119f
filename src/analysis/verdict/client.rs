//! Did the client bend the numbers? Each check works the figures out again without its cause, and compares.

use super::{Code, Evidence, Reason};
use crate::analysis::{Distribution, Latency};
use crate::record::{Nanos, Record};
use std::borrow::Cow;

const SHARE_THAT_MATTERS: f64 = 0.01;
const TIME_THAT_MATTERS: Nanos = Nanos::millis(1);
const RATE_TOLERANCE: f64 = 0.05;
const SPARE_THE_CLIENT: &str = "give the client idle cores of its own, or another machine";

pub fn lag(evidence: &Evidence) -> Option<Reason> {
    let moved = moved_by_wait(evidence, |record| record.lag().unwrap_or_default())?;
    let worst = evidence.summary.latencies.get(&Latency::ClientLag)?.max_ms;
    Code::ClientLag.because(format!("the client sent up to {worst:.1} ms late, which moved {moved}"), SPARE_THE_CLIENT)
}

pub fn connect_wait(evidence: &Evidence) -> Option<Reason> {
    let moved = moved_by_wait(evidence, |record| record.dispatch.connect_wait)?;
    let worst = evidence.summary.latencies.get(&Latency::ConnectWait)?.max_ms;
    Code::ConnectWait.because(
        format!("requests waited up to {worst:.1} ms for a connection, which moved {moved}"),
        "check that the server keeps connections alive and accepts new ones promptly",
    )
}

/// In a closed loop nobody waits for a late send. It only thins the load, in proportion to the whole latency.
fn moved_by_wait(evidence: &Evidence, wait: fn(&Record) -> Nanos) -> Option<String> {
    evidence.successes().find(|record| wait(record) > TIME_THAT_MATTERS)?;
    let both = [Latency::TtftFromDue, Latency::E2elFromDue];
    largest_move(evidence, &both[usize::from(evidence.settings.load.is_closed_loop())..], |latency, percents| {
        let prompt = evidence.successes().filter_map(|record| Some(latency.of(record)? - wait(record)));
        Distribution::of(prompt, percents)
    })
}

pub fn merged_stamps(evidence: &Evidence) -> Option<Reason> {
    evidence.successes().find(|record| widest_doubt(record) > TIME_THAT_MATTERS)?;
    let latencies = [Latency::Ttft, Latency::Tpot, Latency::Itl, Latency::E2el];
    let moved = [false, true].into_iter().find_map(|spread| {
        largest_move(evidence, &latencies, |latency, percents| {
            let records = evidence.successes().map(|record| redated(record, spread));
            match latency {
                Latency::Itl => Distribution::of(records.flat_map(|record| Vec::from_iter(record.gaps())), percents),
                _ => Distribution::of(records.filter_map(|record| latency.of(&record)), percents),
            }
        })
    })?;
    let (doubtful, events) = (evidence.summary.doubtful_events, evidence.summary.token_events);
    Code::MergedStamps.because(
        format!(
            "{doubtful} of {events} token events waited unread and lost their own time, which may have moved {moved}"
        ),
        SPARE_THE_CLIENT,
    )
}

/// `None` for a record without doubts.
fn times_in_doubt(record: &Record) -> Option<Vec<Nanos>> {
    (!record.reply.doubts.is_empty()).then(|| record.reply.token_times.iter().collect())
}

pub fn widest_doubt(record: &Record) -> Nanos {
    let times = times_in_doubt(record).unwrap_or_default();
    let doubts = record.reply.doubts.iter().filter_map(|doubt| Some(*times.get(doubt.event)? - doubt.earliest));
    doubts.max().unwrap_or_default()
}

/// The record with its doubtful events as early as they can have been, or else spread evenly over their wait.
fn redated(record: &Record, spread: bool) -> Cow<'_, Record> {
    let Some(mut times) = times_in_doubt(record) else { return Cow::Borrowed(record) };
    for read in record.reply.doubts.chunk_by(|one, next| one.earliest == next.earliest) {
        for (place, doubt) in (1..).zip(read) {
            if let Some(time) = times.get_mut(doubt.event) {
                *time =
                    doubt.earliest + (*time - doubt.earliest) * (place * i64::from(spread)) / (read.len() as i64 + 1);
            }
        }
    }
    let mut redated = record.clone();
    redated.reply.token_times = times.into_iter().collect();
    Cow::Owned(redated)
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
    let requests = evidence.run.records.iter().filter(|record| !record.asked.is_follow_up()).count() as f64;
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
