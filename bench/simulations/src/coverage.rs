//! How often 95% intervals hold the truth.

use crate::Report;
use crate::servers::Server;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use tokpace::internals::intervals::{self, FEWEST_RUNS_TO_STOP, Interval, Samples, TAIL, TAIL_AFTER_STOPPING};

const TRIALS: usize = 1000;
const FIGURES: [&str; 4] = ["mean", "median", "p99", "throughput"];
const BATCHING: Server = Server::Batching { slots: 16, step_s: 0.008, each_s: 0.0005 };

fn holds(interval: Interval, truth: f64) -> bool {
    (interval.low - 1e-9..=interval.high + 1e-9).contains(&truth)
}

fn latencies(server: Server, rate: f64, count: usize, random: &mut ChaCha8Rng) -> (Vec<f64>, Vec<(f64, f64)>) {
    let times = server.run(rate, count, random);
    let ends = [0.0].into_iter().chain(times.iter().map(|times| times.ended));
    let events = ends.zip(&times).map(|(before, times)| (1.0, times.ended - before)).collect();
    (times.iter().map(|times| times.ended - times.due).collect(), events)
}

fn figures(mut latencies: Vec<f64>) -> [f64; 3] {
    latencies.sort_by(f64::total_cmp);
    let count = latencies.len();
    [latencies.iter().sum::<f64>() / count as f64, latencies[count / 2], latencies[count * 99 / 100]]
}

fn within_a_run(report: Report, name: &str, server: Server, utilisation: f64, counts: &[usize]) {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    let rate = server.most_rate() * utilisation;
    let [mean, median, tail] = figures(latencies(server, rate, 8_000_000, &mut random).0);
    for &count in counts {
        let mut tallies = [(0, 0); 4];
        for _ in 0..TRIALS {
            let (latencies, events) = latencies(server, rate, count, &mut random);
            let samples = Samples::new(latencies);
            let found =
                [samples.mean(), samples.percentile(50.0), samples.percentile(99.0), intervals::of_rate(&events)];
            for ((answered, held), (interval, truth)) in
                tallies.iter_mut().zip(found.into_iter().zip([mean, median, tail, rate]))
            {
                *answered += usize::from(interval.is_some());
                *held += usize::from(interval.is_some_and(|interval| holds(interval, truth)));
            }
        }
        for (figure, (answered, held)) in FIGURES.iter().zip(tallies) {
            let what = format!("{name} at {utilisation}, {count} requests, {figure}");
            let share = answered as f64 / TRIALS as f64;
            if count == 20_000 && utilisation <= 0.8 {
                report(&format!("{what}: get an answer"), share, 0.95..=1.0);
            }
            match share {
                0.1.. => {
                    report(&format!("{what}: hold, of {answered} answers"), held as f64 / answered as f64, 0.9..=1.0)
                }
                _ => report(
                    &format!("{what}: wrong, of all runs; {answered} answers"),
                    (answered - held) as f64 / TRIALS as f64,
                    0.0..=0.05,
                ),
            }
        }
    }
}

/// With no precision, three runs.
fn between_runs(precision: Option<f64>, truth: f64, mut run: impl FnMut() -> f64) -> f64 {
    let mut trial = || {
        let mut figures = Vec::new();
        loop {
            figures.push(run());
            let (mean, interval) =
                intervals::of_runs(&figures, if precision.is_some() { TAIL_AFTER_STOPPING } else { TAIL });
            let is_done = |interval: &Interval| match precision {
                Some(share) => {
                    figures.len() >= 30 || (figures.len() >= FEWEST_RUNS_TO_STOP && interval.precision(mean) <= share)
                }
                None => figures.len() == 3,
            };
            if let Some(interval) = interval.filter(is_done) {
                return holds(interval, truth);
            }
        }
    };
    (0..TRIALS * 2).filter(|_| trial()).count() as f64 / (TRIALS * 2) as f64
}

pub fn run(report: Report) {
    let steady = Server::Single { is_steady: true };
    let erratic = Server::Single { is_steady: false };
    within_a_run(report, "M/M/1", erratic, 0.05, &[50, 2000]);
    within_a_run(report, "M/M/1", erratic, 0.5, &[200, 2000]);
    within_a_run(report, "M/M/1", erratic, 0.8, &[200, 2000, 5000, 20_000]);
    within_a_run(report, "M/M/1", erratic, 0.9, &[20_000]);
    within_a_run(report, "M/D/1", steady, 0.8, &[2000, 20_000]);
    within_a_run(report, "batching", BATCHING, 0.8, &[2000, 20_000]);

    let mut random = ChaCha8Rng::seed_from_u64(4);
    for noise in [0.01, 0.02, 0.03, 0.05] {
        let share = between_runs(Some(0.02), 1.0, || 1.0 + noise * random.sample::<f64, _>(StandardNormal));
        report(&format!("hold after stopping at 2%, with runs that differ by {noise}"), share, 0.9..=1.0);
    }
    let mut busy = || figures(latencies(erratic, 0.8, 1000, &mut random).0)[0];
    let truth = (0..20_000).map(|_| busy()).sum::<f64>() / 20_000.0;
    report("hold after 3 runs of a busy queue", between_runs(None, truth, &mut busy), 0.9..=1.0);
    report("hold after stopping at 20%, on a busy queue", between_runs(Some(0.2), truth, &mut busy), 0.9..=1.0);
}
