//! The parts of a request's time, and which of them moved between two runs.

use super::limit::TtftSplit;
use super::pace::Pace;
use crate::analysis::metric::{Latency, Metric, Total};
use crate::record::{Observed, ServerLog};
use crate::words::rounded;

/// A histogram is of the run's requests if it has counted as many, to within this share.
const SAME_COUNT: f64 = 0.05;
/// A smaller move, as a share of the part's own time, is not named.
const LEAST_MOVE: f64 = 0.03;

/// The mean of one of the server's histograms, if that is of so many requests.
pub fn mean_ms(times: Option<Observed>, requests: u64) -> Option<f64> {
    times.filter(|times| times.count.abs_diff(requests) as f64 <= requests as f64 * SAME_COUNT).map(Observed::mean_ms)
}

impl TtftSplit {
    /// `outside_ms` is what the gauges show, for a server with no histograms.
    pub(super) fn of(ttft_ms: f64, requests: u64, pace: &Pace, log: &ServerLog, outside_ms: Option<f64>) -> Self {
        let [whole, queue, prefill] = [log.ttft, log.queue, log.prefill].map(|times| mean_ms(times, requests));
        let inside = whole.or(queue.zip(prefill).map(|(queue, prefill)| queue + prefill));
        let outside_ms = inside.map(|inside| ttft_ms - inside).or(outside_ms).map(|ms| ms.clamp(0.0, ttft_ms));
        let inside_ms = ttft_ms - outside_ms.unwrap_or(0.0);
        // vLLM's queue time leaves out the wait for the step in hand, so its prefill time goes first.
        let stated = prefill.or(whole.zip(queue).map(|(whole, queue)| whole - queue));
        let estimated = (pace.idle_ttft * 1e3 - outside_ms.unwrap_or(0.0)).max(pace.step * 1e3);
        let prefill_ms = stated.unwrap_or(estimated).clamp(0.0, inside_ms);
        Self { waiting_ms: inside_ms - prefill_ms, prefill_ms, outside_ms, from_histograms: stated.is_some() }
    }
}

/// Such as "waiting 12 → 340 ms", by the figures of two sides. `None` if no part has moved, or they were not split alike.
pub fn part_that_moved(sides: [&dyn Fn(Metric) -> Option<f64>; 2]) -> Option<String> {
    let [before, after] = sides.map(|figure| {
        let decoding = figure(Latency::E2el.mean()).zip(figure(Latency::Ttft.mean())).map(|(all, first)| all - first);
        [
            ("waiting", figure(Total::Waiting.into())),
            ("prefill", figure(Total::Prefill.into())),
            ("outside the engine", figure(Total::Outside.into())),
            ("decoding", decoding),
        ]
    });
    let are_alike = before.iter().zip(&after).all(|(one, other)| one.1.is_some() == other.1.is_some());
    before[0].1.filter(|_| are_alike)?;
    let moves = before.iter().zip(after).filter_map(|(&(name, old), (_, new))| Some((name, old?, new?)));
    let moves = moves.filter(|(_, old, new)| (new - old).abs() > old.max(*new) * LEAST_MOVE);
    let (name, old, new) = moves.max_by(|one, other| (one.2 - one.1).abs().total_cmp(&(other.2 - other.1).abs()))?;
    Some(format!("{name} {} → {} ms", rounded(old), rounded(new)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn side(waiting: f64, outside: Option<f64>, decoding: f64) -> impl Fn(Metric) -> Option<f64> {
        let ttft = waiting + 20.0 + outside.unwrap_or(0.0);
        move |metric| match metric {
            Metric::Total(Total::Waiting) => Some(waiting),
            Metric::Total(Total::Prefill) => Some(20.0),
            Metric::Total(Total::Outside) => outside,
            _ if metric == Latency::Ttft.mean() => Some(ttft),
            _ => Some(ttft + decoding),
        }
    }

    #[test]
    fn the_largest_move_is_named_unless_it_is_only_the_noise_of_a_long_part() {
        let usual = side(10.0, Some(2.0), 5_000.0);
        assert_eq!(
            part_that_moved([&usual, &side(10.0, Some(80.0), 5_100.0)]).unwrap(),
            "outside the engine 2.00 → 80.0 ms"
        );
        assert_eq!(part_that_moved([&usual, &side(90.0, Some(2.0), 6_000.0)]).unwrap(), "decoding 5,000 → 6,000 ms");
        assert_eq!(part_that_moved([&usual, &usual]), None);
        assert_eq!(part_that_moved([&usual, &side(90.0, None, 5_000.0)]), None);
    }
}
