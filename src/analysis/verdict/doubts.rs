//! The least and the most that a reply's latencies can have been, where events waited unread and lost their own time.
//!
//! These are bounds and no guesses: a percentile of the gaps can be lower with such an event in the middle of its wait
//! than with it at either end.

use crate::record::{Nanos, Row, Timing};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    Least,
    Most,
}

/// When an event came. The latest is what was recorded.
#[derive(Debug, Clone, Copy)]
struct Window {
    earliest: Nanos,
    latest: Nanos,
}

/// None for a reply without doubts.
fn windows(record: Row) -> Vec<Window> {
    if record.doubts().len() == 0 && record.unseen_unread() == Nanos::ZERO {
        return Vec::new();
    }
    let mut windows = Vec::from_iter(record.token_times().map(|at| Window { earliest: at, latest: at }));
    for doubt in record.doubts() {
        if let Some(window) = windows.get_mut(doubt.event) {
            window.earliest = doubt.earliest;
        }
    }
    windows
}

pub fn widest_doubt(record: Row) -> Nanos {
    windows(record).iter().map(|window| window.latest - window.earliest).fold(record.unseen_unread(), Nanos::max)
}

/// TTFT and E2EL can only have been shorter than recorded.
pub fn earliest_timing(record: Row) -> Timing {
    timing(record, |first, last| (first.earliest, last.earliest))
}

/// For the time from the first token to the last.
pub fn decoding_timing(record: Row, bound: Bound) -> Timing {
    timing(record, |first, last| match bound {
        Bound::Least => (first.latest, last.earliest.max(first.latest)),
        Bound::Most => (first.earliest, last.latest),
    })
}

fn timing(record: Row, ends: impl Fn(Window, Window) -> (Nanos, Nanos)) -> Timing {
    let windows = windows(record);
    let (Some(&first), Some(&last)) = (windows.first(), windows.last()) else { return record.timing() };
    // Where a blank marks an end of the reply, it is that blank's wait that counts.
    let marked = |event: Window, by: Nanos| match event.latest + by {
        _ if by == Nanos::ZERO => event,
        at => Window { earliest: at - record.unseen_unread(), latest: at },
    };
    let first = marked(first, Nanos::ZERO - record.unseen_lead());
    let last = marked(last, record.unseen_tail());
    let is_one_moment = windows.len() == 1 && first.latest == last.latest;
    let (first, last) = if is_one_moment { (first.earliest, first.earliest) } else { ends(first, last) };
    Timing { first_token: Some(first), last_token: Some(last), ..record.timing() }
}

/// Sorted, they bound the sorted true gaps one by one, and so each percentile. Their sum bounds nothing closely.
pub fn gaps(record: Row, bound: Bound) -> Vec<Nanos> {
    match (&windows(record)[..], bound) {
        ([], _) => record.gaps().collect(),
        (events, Bound::Least) => least_gaps(events),
        (events, Bound::Most) => most_gaps(events),
    }
}

fn least_gaps(events: &[Window]) -> Vec<Nanos> {
    events.array_windows().map(|[one, next]| next.earliest.since(one.latest)).collect()
}

/// The gaps of one read share a span of time, so the nth longest has at most an nth of it.
fn most_gaps(events: &[Window]) -> Vec<Nanos> {
    let mut gaps = Vec::new();
    let mut before = None::<Window>;
    for read in events.chunk_by(|one, next| one.latest == next.latest) {
        let wait = read.iter().map(|event| event.latest - event.earliest).max().unwrap_or_default();
        let with_lead_in = before.map(|before| read[0].latest - before.earliest);
        gaps.extend(with_lead_in);
        let within = |nth: i64| with_lead_in.map_or(Nanos::NEVER, |span| span / (nth + 1)).min(wait / nth);
        gaps.extend((1..read.len() as i64).map(within));
        before = read.last().copied();
    }
    gaps
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn sorted(mut gaps: Vec<Nanos>) -> Vec<Nanos> {
        gaps.sort();
        gaps
    }

    #[test]
    fn two_events_in_one_read_cannot_both_have_had_a_long_gap() {
        let events = [(0, 0), (10, 40), (40, 40)].map(|(from, to)| Window { earliest: Nanos(from), latest: Nanos(to) });
        assert_eq!(least_gaps(&events), [Nanos(10), Nanos(0)]);
        assert_eq!(most_gaps(&events), [Nanos(40), Nanos(20)]);
    }

    proptest! {
            /// Each read has the time until the last look, that until its first event, its gaps, and its stamp's delay.
            #[test]
            fn the_true_gaps_lie_within_the_bounds(
                reads in prop::collection::vec((0..30i64, 0..30i64, prop::collection::vec(0..30i64, 0..5), -30..30i64), 1..6),
            ) {
    let mut now = Nanos::ZERO;
    let mut times = Vec::new();
    let mut events = Vec::new();
                for (idle, unseen, gaps, stamp_after) in reads {
    let earliest = now + Nanos(idle);
    let first = times.len();
                    now = earliest;
                    for gap in [unseen].into_iter().chain(gaps) {
                        now = now + Nanos(gap);
                        times.push(now);
                    }
                    now = now + Nanos(stamp_after.max(0));
                    events.extend((first..times.len()).map(|_| Window { earliest, latest: now }));
                    if stamp_after <= 0 {
                        events[times.len() - 1].earliest = now;
                    }
                }
                let truth = sorted(times.array_windows().map(|&[one, next]| next - one).collect());
    let least = sorted(least_gaps(&events));
    let most = sorted(most_gaps(&events));
                prop_assert_eq!((least.len(), most.len()), (truth.len(), truth.len()));
                for (place, gap) in truth.iter().enumerate() {
                    prop_assert!((least[place]..=most[place]).contains(gap), "{truth:?} {least:?} {most:?}");
                }
            }
        }
}
