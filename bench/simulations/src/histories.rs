//! Change detection on flat and stepping histories.

use crate::Report;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal, StudentT};
use tokpace::internals::changes::{ChangePoint, Levels, Sensitivity};

const BASELINE: usize = 20;
const COMMITS: usize = 100;
const SERIES: usize = 100;
const REPORTS: usize = 400;
const CHECKS: usize = 2_000;
const STEPS: usize = 10_000;

#[derive(Clone, Copy)]
enum Noise {
    Normal(f64),
    /// Student's t with 5 degrees of freedom.
    HeavyTailed(f64),
}

fn history(random: &mut ChaCha8Rng, length: usize, noise: Noise) -> Vec<f64> {
    let mut draw = || match noise {
        Noise::Normal(size) => size * random.sample::<f64, _>(StandardNormal),
        Noise::HeavyTailed(size) => size * StudentT::new(5.0).unwrap().sample(random) * 0.6f64.sqrt(),
    };
    (0..length).map(|_| 100.0 * (1.0 + draw()).max(0.01)).collect()
}

/// More is worse.
fn alarm(figures: &[f64], histories: usize) -> Option<ChangePoint> {
    let changes = Levels::of(figures, Sensitivity { smallest_change: 0.02, histories }).changes;
    changes.into_iter().find(|change| change.shift.size > 0.0 && !change.is_undone)
}

/// The share of reports that ever raise an alarm.
fn false_alarms(noise: Noise, outlier: Option<f64>) -> f64 {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut ever_alarms = || {
        let mut figures = history(&mut random, COMMITS, noise);
        figures[random.random_range(0..COMMITS)] *= 1.0 + outlier.unwrap_or(0.0);
        (1..=COMMITS).any(|known| alarm(&figures[..known], SERIES).is_some())
    };
    (0..REPORTS).filter(|_| (0..SERIES).filter(|_| ever_alarms()).count() > 0).count() as f64 / REPORTS as f64
}

/// The shares of 5% steps that are found within 5 commits; and, 10 commits on, are placed and sized rightly.
fn power(histories: usize) -> [f64; 3] {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let mut counts = [0; 3];
    for _ in 0..STEPS {
        let mut figures = history(&mut random, BASELINE + 10, Noise::Normal(0.01));
        figures[BASELINE..].iter_mut().for_each(|figure| *figure *= 1.05);
        let later = alarm(&figures, histories);
        let holds = [
            (1..=5).any(|after| alarm(&figures[..BASELINE + after], histories).is_some()),
            later.as_ref().is_some_and(|c| c.between.contains(&(BASELINE - 1)) && c.between.contains(&BASELINE)),
            later.is_some_and(|change| (change.shift.low..change.shift.high).contains(&0.05)),
        ];
        counts.iter_mut().zip(holds).for_each(|(count, holds)| *count += usize::from(holds));
    }
    counts.map(|count| count as f64 / STEPS as f64)
}

/// The share of checks of so many flat trends that do not pass, although they show no regression.
fn left_open(commits: usize, histories: usize) -> f64 {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    let sensitivity = Sensitivity { smallest_change: 0.02, histories };
    let mut seems_worse = || {
        let figures = history(&mut random, commits, Noise::Normal(0.03));
        Levels::of(&figures, sensitivity).seeming_changes(&figures, sensitivity).into_iter().any(|change| change > 0.0)
    };
    (0..CHECKS).filter(|_| (0..histories).filter(|_| seems_worse()).count() > 0).count() as f64 / CHECKS as f64
}

pub fn run(report: Report) {
    for (commits, histories, most) in [(10, 5, 0.15), (30, 5, 0.05), (10, 100, 0.6), (30, 100, 0.1)] {
        let what = format!("checks of {histories} flat trends of {commits} commits that are left open");
        report(&what, left_open(commits, histories), 0.0..=most);
    }
    for histories in [1, 100, 500] {
        let [found, placed, sized] = power(histories);
        report(&format!("5% steps found within 5 commits, among {histories} histories"), found, 0.95..=1.0);
        report("  whose range holds the commit", placed, 0.95..=1.0);
        report("  whose interval holds the size", sized, 0.93..=1.0);
    }
    let cases = [
        ("1% noise", Noise::Normal(0.01), None, 0.05),
        ("10% noise", Noise::Normal(0.1), None, 0.05),
        ("1% noise and a 5% outlier in each series", Noise::Normal(0.01), Some(0.05), 0.05),
        ("1% noise and a 50% outlier in each series", Noise::Normal(0.01), Some(0.5), 0.05),
        ("1% noise with heavy tails", Noise::HeavyTailed(0.01), None, 0.1),
    ];
    std::thread::scope(|scope| {
        let runs =
            cases.map(|(what, noise, outlier, most)| (what, most, scope.spawn(move || false_alarms(noise, outlier))));
        for (what, most, run) in runs {
            report(&format!("flat reports with any alarm, at {what}"), run.join().unwrap(), 0.0..=most);
        }
    });
}
