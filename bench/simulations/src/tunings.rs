//! How near `tune` comes to the best setting, beside a random search, and how often it claims a gain that is not there.

use crate::Report;
use crate::engines::Noise;
use crate::executor::tune;
use crate::tunables::{LAUNCH_NOISE, Tunable};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use std::ops::Range;
use tokpace::internals::FoundTuning;

/// The size of a space, its launches, and one engine for each seed. The search was chosen on seeds below 1,000.
type Case = (usize, usize, Range<u64>);
const SMALL: Case = (20, 12, 1000..1100);
const WIDE: Case = (500, 30, 1000..1030);
const FLAT_ENGINES: Range<u64> = 1000..1200;
const NEAR: f64 = 0.95;
const RANDOM_SEARCHES: usize = 200;

/// An engine with each setting's true figure, and that of one noisy launch.
struct Landscape {
    engine: Tunable,
    settings: Vec<Vec<&'static str>>,
    truths: Vec<f64>,
    launches: Vec<Option<f64>>,
}

impl Landscape {
    /// The truths are shares of the best. `None` if no setting meets the SLO.
    fn of(size: usize, seed: u64) -> Option<Self> {
        let engine = Tunable::draw(size, seed);
        let settings = engine.settings();
        let figures = Vec::from_iter(settings.iter().map(|setting| engine.truth(setting).unwrap_or(0.0)));
        let best = figures.iter().copied().reduce(f64::max).filter(|&best| best > 0.0)?;
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut launch =
            |setting: &Vec<_>| engine.figure(setting, Noise::Normal(LAUNCH_NOISE).factor(&mut random), seed);
        let launches = settings.iter().map(&mut launch).collect();
        Some(Self { truths: figures.iter().map(|figure| figure / best).collect(), engine, settings, launches })
    }

    fn truth_of_trial(&self, found: &FoundTuning, place: Option<usize>) -> f64 {
        let values =
            place.map(|place| Vec::from_iter(found.trials[place].setting.0.iter().map(|pair| pair.1.to_string())));
        values.map_or(0.0, |values| self.truths[self.settings.iter().position(|own| *own == values).unwrap()])
    }

    /// It begins with the default too, and takes the highest figure.
    fn search_at_random(&self, launches: usize, random: &mut ChaCha8Rng) -> f64 {
        let others = Vec::from_iter(1..self.settings.len());
        let tried = others.sample(random, launches - 1).copied().chain([0]);
        let figure = |place: &usize| self.launches[*place].unwrap_or(-1.0);
        self.truths[tried.max_by(|one, other| figure(one).total_cmp(&figure(other))).unwrap()]
    }
}

fn mean(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().sum::<f64>() / values.count() as f64
}

/// The share of the searches that came near the best, and their mean share of it.
fn near_and_mean(shares: &[f64]) -> (f64, f64) {
    (mean(shares.iter().map(|&share| f64::from(share >= NEAR))), mean(shares.iter().copied()))
}

fn searches(report: Report, (size, most, seeds): Case) {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let [mut leaders, mut answers, mut at_random, mut trials, mut failed, mut covered] = [(); 6].map(|()| Vec::new());
    for (landscape, seed) in seeds.filter_map(|seed| Some((Landscape::of(size, seed)?, seed))) {
        let found = tune(&landscape.engine, seed);
        let leader = found.proof.as_ref().map(|proof| proof.challenger).or(found.baseline());
        leaders.push(landscape.truth_of_trial(&found, leader));
        answers.push(landscape.truth_of_trial(&found, found.best()));
        at_random.extend((0..RANDOM_SEARCHES).map(|_| landscape.search_at_random(most, &mut random)));
        trials.push(found.trials.len() as f64);
        failed.push(mean(found.trials.iter().map(|trial| f64::from(trial.outcome.is_err()))));
        let gain = landscape.truth_of_trial(&found, leader) / landscape.truth_of_trial(&found, found.baseline()) - 1.0;
        let interval = found.proof.as_ref().and_then(|proof| proof.interval()).filter(|_| gain.is_finite());
        covered.extend(interval.map(|interval| f64::from((interval.low..=interval.high).contains(&gain))));
    }
    let [(near, share), (answer_near, answer_share), (random_near, random_share)] =
        [&leaders, &answers, &at_random].map(|shares| near_and_mean(shares));
    let what = format!("space of {size}, {} engines: the leader is within 5% of the best", leaders.len());
    report(&what, near, 0.85..=1.0);
    report("  its mean share of the best", share, 0.97..=1.0);
    report("  the answer, after the proof, is within 5%", answer_near, 0.75..=1.0);
    report("  its mean share of the best", answer_share, 0.96..=1.0);
    report("  a random search is within 5%", random_near, 0.0..=near);
    report("  its mean share of the best", random_share, 0.0..=share);
    let usual = mean(trials.iter().copied());
    let longest = trials.into_iter().fold(0.0, f64::max);
    report(&format!("  of {most} launches, the most (the mean is {usual:.1})"), longest / most as f64, 0.0..=1.0);
    report("  launches that failed", mean(failed.into_iter()), 0.0..=0.25);
    report("  proofs whose interval holds the true gain", mean(covered.into_iter()), 0.85..=1.0);
}

pub fn run_wide(report: Report) {
    searches(report, WIDE);
}

pub fn run(report: Report) {
    searches(report, SMALL);
    let claims = FLAT_ENGINES.map(|seed| tune(&Tunable::draw(20, seed).flattened(), seed));
    let claims = Vec::from_iter(claims.map(|found| f64::from(found.best() != found.baseline())));
    report(
        &format!("claims of a gain among equal settings, of {}", claims.len()),
        mean(claims.into_iter()),
        0.0..=0.05,
    );
}

/// One line of JSON for each engine, for `bench/tuners.py`.
pub fn print_landscapes() {
    for (size, most, seeds) in [SMALL, WIDE] {
        for Landscape { engine, settings, truths, launches } in seeds.filter_map(|seed| Landscape::of(size, seed)) {
            let axes = Vec::from_iter(engine.axes.iter().map(|axis| axis.values()));
            let facts =
                json!({"budget": most, "axes": axes, "settings": settings, "truths": truths, "launches": launches});
            println!("{facts}");
        }
    }
}
