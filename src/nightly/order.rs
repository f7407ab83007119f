//! Which commit to measure next, so that whenever time runs out the most is known.

use crate::stats::{SHORTEST_LEVEL, log_of, rough_noise};

/// A difference of this many standard deviations is worth narrowing down.
const WORTH_BISECTING: f64 = 3.0;
/// With fewer points, a figure's noise is taken to be what is usual for its kind.
const FEWEST_FOR_NOISE: usize = 5;

/// One figure at the commits that have it, oldest first. A place below zero is before the commits in hand.
pub struct Track {
    pub points: Vec<(isize, f64)>,
    /// As a share.
    pub usual_noise: f64,
}

/// `open` has the places of the commits that are still to be measured, in order, among `count`.
pub fn next(open: &[usize], count: usize, tracks: &[Track], smallest_change: f64) -> Option<usize> {
    let oldest = *open.first()?;
    let newest = *open.last()?;
    let places = || tracks.iter().flat_map(|track| &track.points).map(|point| point.0);
    if newest + 1 == count || places().all(|place| place < newest as isize) {
        return Some(newest);
    } else if places().all(|place| place > oldest as isize) {
        // There is nothing yet to set the newest against.
        return Some(oldest);
    }
    let mut jumps: Vec<(f64, isize, isize)> = tracks.iter().flat_map(|track| jumps(track, smallest_change)).collect();
    jumps.sort_by(|one, other| other.0.total_cmp(&one.0));
    let within = |from: isize, to: isize| {
        Vec::from_iter(open.iter().copied().filter(|&at| from < at as isize && (at as isize) < to))
    };
    let halving = jumps.iter().map(|&(_, from, to)| within(from, to)).find(|inside| !inside.is_empty());
    // A change is confirmed only by some commits on each side of it.
    let reach = SHORTEST_LEVEL as isize;
    let beside = || jumps.iter().find_map(|&(_, from, to)| within(from - reach, to + reach).pop());
    halving.map(|inside| inside[inside.len() / 2]).or_else(beside).or(Some(newest))
}

/// Their sizes in standard deviations, and their ends.
fn jumps(track: &Track, smallest_change: f64) -> Vec<(f64, isize, isize)> {
    let logs: Vec<f64> = track.points.iter().map(|point| log_of(point.1)).collect();
    let noise = rough_noise(&logs).filter(|_| logs.len() >= FEWEST_FOR_NOISE).unwrap_or(track.usual_noise);
    let jump = |(pair, logs): (&[(isize, f64)], &[f64])| {
        let size = (logs[1] - logs[0]).abs();
        let distance = size / noise / std::f64::consts::SQRT_2;
        (size >= smallest_change.ln_1p() && distance >= WORTH_BISECTING && pair[1].0 >= 0)
            .then_some((distance, pair[0].0, pair[1].0))
    };
    track.points.windows(2).zip(logs.windows(2)).filter_map(jump).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(count: usize, earlier: &[(isize, f64)], figure: fn(usize) -> Option<f64>) -> Vec<usize> {
        let mut open = Vec::from_iter(0..count);
        let mut order = Vec::new();
        let mut tracks = [Track { points: earlier.into(), usual_noise: 0.01 }];
        while let Some(place) = next(&open, count, &tracks, 0.02) {
            open.retain(|&other| other != place);
            order.push(place);
            tracks[0].points.extend(figure(place).map(|figure| (place as isize, figure)));
            tracks[0].points.sort_by_key(|point| point.0);
        }
        order
    }

    #[test]
    fn the_newest_comes_first_and_then_a_change_is_cornered_and_confirmed() {
        let step = |place| Some(if place < 20 { 100.0 } else { 110.0 });
        assert_eq!(order(64, &[(-1, 100.0)], step)[..11], [63, 31, 15, 23, 19, 21, 20, 22, 18, 17, 62]);
        assert_eq!(order(64, &[], step)[..3], [63, 0, 32]);
        assert_eq!(order(5, &[(-1, 100.0)], |_| Some(100.5)), [4, 3, 2, 1, 0]);
    }

    #[test]
    fn it_goes_round_commits_that_fail() {
        let broken = |place| Some(if place < 5 { 100.0 } else { 110.0 }).filter(|_| ![15, 7].contains(&place));
        assert_eq!(order(16, &[(-1, 100.0)], broken)[..6], [15, 14, 7, 6, 3, 5]);
    }
}
