//! Paired rounds on a machine that drifts.

use crate::Report;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use tokpace::internals::difference::{Difference, Side};

const TRIALS: usize = 10_000;
const FIGURES: usize = 16;
const ROUNDS: usize = 10;

fn differs(difference: Difference) -> bool {
    difference.interval(FIGURES).is_some_and(|interval| interval.low * interval.high > 0.0)
}

/// Each run has 1% of noise, and the machine slows by `drift` with each. The sides take turns to go first.
fn rounds(random: &mut ChaCha8Rng, change: f64, drift: f64) -> Vec<(f64, f64)> {
    let mut run =
        |place: usize| (1.0 + drift).powi(place as i32) * (1.0 + 0.01 * random.sample::<f64, _>(StandardNormal));
    (0..ROUNDS).map(|round| (run(2 * round + round % 2), run(2 * round + 1 - round % 2) * (1.0 + change))).collect()
}

pub fn run(report: Report) {
    let mut random = ChaCha8Rng::seed_from_u64(5);
    let mut share = |trial: &dyn Fn(&mut ChaCha8Rng) -> bool| {
        (0..TRIALS).filter(|_| trial(&mut random)).count() as f64 / TRIALS as f64
    };
    for drift in [0.0, 0.005] {
        let alarms = share(&|random| (0..FIGURES).any(|_| differs(Difference::of_pairs(&rounds(random, 0.0, drift)))));
        report(&format!("reports on one server with any difference, at a drift of {drift} a run"), alarms, 0.0..=0.05);
        let found = share(&|random| differs(Difference::of_pairs(&rounds(random, 0.03, drift))));
        report("  3% changes found", found, 0.9..=1.0);
    }
    let unpaired = |random: &mut ChaCha8Rng| {
        let (a, b): (Vec<_>, Vec<_>) = rounds(random, 0.0, 0.0).into_iter().take(3).unzip();
        differs(Difference::between(Side::of_runs(&a), Side::of_runs(&b)))
    };
    report(
        "reports on files of 3 runs a side with any difference",
        share(&|random| (0..FIGURES).any(|_| unpaired(random))),
        0.0..=0.05,
    );
}
