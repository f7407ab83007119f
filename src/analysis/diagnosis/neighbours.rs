//! Streams that decode at the same time. In one engine they get their tokens together, unless one is set aside.

use super::timeline::{Requests, up_to};
use crate::record::Nanos;

const MOST_PAIRS: usize = 2_000;
/// Of each stream, so many events are looked at.
const MOST_EVENTS: usize = 2_000;
const FEWEST_EVENTS: usize = 8;
/// One stream is set aside if the other gets this many tokens between two of its own.
const EVENTS_IN_A_PAUSE: usize = 6;
/// Tokens come together if they are within this share of a step, and streams are in step if this share of them do.
const TOGETHER: f64 = 0.15;
const IN_STEP: f64 = 0.8;
const OTHER_PACE: f64 = 1.4;

#[derive(Default)]
pub struct Neighbours {
    /// Those that shared enough time.
    pub pairs: usize,
    /// In step, but for a pause of one.
    pub paused: usize,
    /// One was steadily slower.
    pub uneven: usize,
    /// They got their tokens at other moments, as two engines would give them.
    pub apart: usize,
}

impl Neighbours {
    /// Each stream is set against the one that began just before it.
    pub fn of(requests: Requests) -> Self {
        let count = requests.successes().count();
        let mut rows = Vec::from_iter(requests.successes().skip(count.saturating_sub(MOST_PAIRS) / 2).take(MOST_PAIRS));
        rows.sort_by_cached_key(|row| row.first_event());
        let mut found = Self::default();
        let streams = rows.into_iter().map(|row| Vec::from_iter(row.token_times().take(MOST_EVENTS)));
        streams.reduce(|one, next| {
            found.add([&one, &next]);
            next
        });
        found
    }

    fn add(&mut self, times: [&[Nanos]; 2]) {
        let from = times[0].first().max(times[1].first()).copied().unwrap_or_default();
        let to = times[0].last().min(times[1].last()).copied().unwrap_or_default();
        let mut streams = times.map(|all| (all, &all[up_to(all, from.min(to))..up_to(all, to)]));
        streams.sort_by_key(|(_, shared)| shared.len());
        let [(_, slow), (all_of_quick, quick)] = streams;
        if quick.len() < FEWEST_EVENTS {
            return;
        }
        let mut gaps = Vec::from_iter(quick.array_windows().map(|&[one, next]| next - one));
        let middle = gaps.len() / 2;
        let near = gaps.select_nth_unstable(middle).1.times(TOGETHER);
        let has_partner = |&&at: &&Nanos| {
            all_of_quick.get(up_to(all_of_quick, at - near)).is_some_and(|&partner| partner <= at + near)
        };
        let is_in_step = slow.iter().filter(has_partner).count() as f64 >= slow.len() as f64 * IN_STEP;
        let ends = Vec::from_iter([from].iter().chain(slow).chain([&to]).map(|&at| up_to(quick, at)));
        let in_pause = ends.array_windows().map(|[before, after]| after - before).max().unwrap_or(0);
        let is_paused = in_pause >= EVENTS_IN_A_PAUSE;

        self.pairs += 1;
        self.paused += usize::from(is_in_step && is_paused);
        self.apart += usize::from(!is_in_step);
        self.uneven += usize::from(!is_in_step && !is_paused && quick.len() as f64 >= slow.len() as f64 * OTHER_PACE);
    }

    pub fn share(&self, count: usize) -> f64 {
        count as f64 / self.pairs.max(1) as f64
    }
}
