//! How long a step takes with so many streams and no prompt, from the gaps during which no request awaited a token.

use super::timeline::{Requests, Timeline};
use crate::record::Nanos;
use crate::stats::median;
use std::collections::BTreeMap;

/// A longer run is sampled.
const MOST_GAPS: usize = 10_000;
/// Fewer gaps may be only the jitter of two stamps, so they count only where there are no others.
const FEWEST_GAPS: f64 = 5.0;
const GROUPS_IN_A_DOUBLING: f64 = 2.0;
/// Streams must grow by this factor for a slower step to be put down to their lengths.
const LONGER: f64 = 1.25;

/// The time between two token events of one stream.
pub struct Gap {
    pub from: Nanos,
    pub to: Nanos,
    /// How many were decoding.
    pub streams: f64,
    /// The stream's length by then, if each event is a token.
    pub context: f64,
    /// How many of the run's gaps it stands for.
    pub weight: f64,
}

/// Numbers of streams, in order, each with its step in seconds. Never none.
pub struct StepTimes(Vec<(f64, f64)>);

/// Those after the last first token are sampled apart, since they may be the only ones that no prompt disturbs.
pub fn sample_gaps(requests: Requests, timeline: &Timeline) -> Vec<Gap> {
    let last_answer = timeline.last_answer();
    let events = requests.iter().map(|row| (row.token_events(), row.last_event() > Some(last_answer)));
    let (all, late) =
        events.fold((0, 0), |(all, late), (count, is_late)| (all + count, late + count * usize::from(is_late)));
    // Even strides would fall into step with replies of the usual lengths.
    let strides: [usize; 2] = [all, late].map(|count| (count / MOST_GAPS) | 1);
    let mut seen = [0usize; 2];
    let mut gaps = Vec::new();
    for row in requests.iter() {
        let input = row.input_tokens().unwrap_or(row.asked_input());
        for ((from, length), made) in row.token_times().zip(row.gaps()).zip(1u32..) {
            let part = usize::from(from >= last_answer);
            seen[part] += 1;
            if seen[part].is_multiple_of(strides[part]) {
                let streams = timeline.decoding(from + length / 2).max(1) as f64;
                gaps.push(Gap {
                    from,
                    to: from + length,
                    streams,
                    context: f64::from(input) + f64::from(made),
                    weight: strides[part] as f64,
                });
            }
        }
    }
    gaps
}

/// Of streams that go in step: the part of a step that is for their lengths, by how it grows as they do.
pub fn time_for_context(gaps: &[Gap], timeline: &Timeline, streams: f64) -> f64 {
    let is_usual = |gap: &&Gap| gap.streams >= streams && gap.is_undisturbed(timeline);
    let mut usual = Vec::from_iter(gaps.iter().filter(is_usual));
    usual.sort_by(|one, other| one.context.total_cmp(&other.context));
    let middle = |gaps: &[&Gap]| {
        Some((gaps.get(gaps.len() / 2)?.context, median(&mut Vec::from_iter(gaps.iter().map(|gap| gap.seconds())))?))
    };
    let (early, late) = usual.split_at(usual.len() / 2);
    match middle(early).zip(middle(late)) {
        Some((early, late)) if late.0 >= early.0 * LONGER => {
            (late.1 - early.1).max(0.0) / (late.0 - early.0) * late.0.midpoint(early.0)
        }
        _ => 0.0,
    }
}

impl Gap {
    fn is_undisturbed(&self, timeline: &Timeline) -> bool {
        timeline.unanswered(self.to, self.from) == 0
    }

    pub fn seconds(&self) -> f64 {
        (self.to - self.from).as_secs()
    }
}

impl StepTimes {
    /// `None` if there are no gaps.
    pub fn of(gaps: &[Gap], timeline: &Timeline) -> Option<Self> {
        let undisturbed = by_streams(gaps.iter().filter(|gap| gap.is_undisturbed(timeline)));
        // A prompt only ever lengthens a step. The last replies of a run may be slower for their length.
        let all = by_streams(gaps.iter());
        let point = |(group, (streams, seconds)): (&i64, &(f64, f64))| {
            (*streams, all.get(group).map_or(*seconds, |any| seconds.min(any.1)))
        };
        let mut points = Vec::from_iter(undisturbed.iter().map(point));
        if points.is_empty() {
            let mut sorted = Vec::from_iter(gaps);
            sorted.sort_by_key(|gap| gap.to - gap.from);
            points.extend(sorted.get(sorted.len() / 10).map(|quick| (quick.streams, quick.seconds())));
        }
        (!points.is_empty()).then_some(Self(points))
    }

    /// The smallest batch that was seen, and its step.
    pub fn smallest(&self) -> (f64, f64) {
        self.0[0]
    }

    pub fn seconds(&self, streams: f64) -> f64 {
        let points = &self.0;
        let above = points.partition_point(|point| point.0 < streams);
        let (low, high) = match (above.checked_sub(1), points.get(above)) {
            (None, _) => return points[0].1,
            (Some(below), Some(&high)) => (points[below], high),
            // Beyond the largest batch, the slope of the last doubling or more goes on.
            (Some(last), None) => {
                let half = points.iter().rfind(|point| point.0 <= points[last].0 / 2.0);
                let Some(&low) = half.filter(|low| low.1 < points[last].1) else { return points[last].1 };
                (low, points[last])
            }
        };
        low.1 + (high.1 - low.1) * (streams - low.0) / (high.0 - low.0)
    }
}

/// For batches of about the same size, their mean size and gap.
fn by_streams<'a>(gaps: impl Iterator<Item = &'a Gap>) -> BTreeMap<i64, (f64, f64)> {
    let mut sums = BTreeMap::<i64, [f64; 3]>::new();
    for gap in gaps {
        let [weight, streams, seconds] = sums.entry((gap.streams.log2() * GROUPS_IN_A_DOUBLING) as i64).or_default();
        *weight += gap.weight;
        *streams += gap.weight * gap.streams;
        *seconds += gap.weight * gap.seconds();
    }
    if sums.values().any(|&[weight, ..]| weight >= FEWEST_GAPS) {
        sums.retain(|_, [weight, ..]| *weight >= FEWEST_GAPS);
    }
    sums.into_iter().map(|(group, [weight, streams, seconds])| (group, (streams / weight, seconds / weight))).collect()
}
