//! How far predictions are from runs on the engine that was fitted, under loads that the fit never sent.

use crate::Report;
use crate::engines::{Deployment, Design, Metrics, log_uniform};
use crate::executor::{fit, serve};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::ops::Range;
use tokpace::internals::{AnalysedRun, Findings, FittedEngine, Latency, ModelEngine};

/// One engine each. The method was chosen on seeds below 1,000.
const SEEDS: Range<u64> = 1000..1024;
/// Each with its goal.
const FIGURES: [(&str, f64); 3] = [("throughput", 0.05), ("mean TPOT", 0.05), ("mean TTFT", 0.15)];

struct Outcome {
    /// By `FIGURES`.
    errors: [f64; 3],
    /// The prediction said that it went beyond the probes, or that the model fits badly.
    has_warned: bool,
}

fn figures(run: &AnalysedRun) -> [f64; 3] {
    let mean_ms = |latency| run.summary.latencies[&latency].mean_ms;
    [run.summary.output_throughput().unwrap(), mean_ms(Latency::Tpot), mean_ms(Latency::Ttft)]
}

fn draw_design(random: &mut ChaCha8Rng) -> Design {
    let mut design = Design::draw(random);
    design.metrics = if random.random_bool(0.5) { Metrics::All } else { Metrics::None };
    design.scheduler.slots = [8, 24, 64, 128, 256][random.random_range(0..5)];
    design.scheduler.kv_tokens = log_uniform(random, 3e4, 5e5) as u64;
    design
}

/// Closed loops, and rates at shares of what the engine can serve.
fn draw_loads(design: &Design, random: &mut ChaCha8Rng) -> Vec<String> {
    let mut loads = Vec::new();
    for (input, output) in [((100.0, 400.0), (100.0, 300.0)), ((800.0, 3000.0), (50.0, 200.0))] {
        let [input, output] = [input, output].map(|(low, high)| log_uniform(random, low, high).round());
        let seed = random.random::<u32>();
        let flags =
            format!("--input-len {input} --output-len {output} --random-range-ratio 0.3 --ignore-eos --seed {seed}");
        let closed = |streams: u32| format!("{flags} --max-concurrency {streams} --num-prompts {}", 40 + 5 * streams);
        let busy = serve(&closed(128), &mut Deployment::new(design, 0)).summary.request_throughput().unwrap();
        let paced = |share: f64| format!("{flags} --request-rate {} --num-prompts 400", busy * share);
        loads.extend([closed(random.random_range(1..=6)), closed(random.random_range(12..=96))]);
        loads.extend([paced(random.random_range(0.2..0.5)), paced(random.random_range(0.5..0.8))]);
    }
    loads
}

fn check(design: &Design, fitted: &FittedEngine, flags: &str) -> Outcome {
    let measured = figures(&serve(flags, &mut Deployment::new(design, 1)));
    let mut model = ModelEngine::new(&fitted.model);
    let predicted = figures(&serve(flags, &mut model));
    let errors = [0, 1, 2].map(|place| (predicted[place] / measured[place] - 1.0).abs());
    let is_trusted = fitted.error.is_some_and(|error| error.is_small());
    Outcome { errors, has_warned: !is_trusted || !fitted.beyond_probes(model.sizes()).is_empty() }
}

pub fn run(report: Report) {
    let mut outcomes = Vec::new();
    let mut longest_s = 0.0f64;
    for seed in SEEDS {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let design = draw_design(&mut random);
        let studied = fit("--max-model-len 16384", &design, seed);
        longest_s = longest_s.max(studied.server_time.as_secs_f64());
        let Findings::Fit(found) = studied.findings else { unreachable!() };
        outcomes.extend(draw_loads(&design, &mut random).iter().map(|flags| check(&design, &found.engine, flags)));
    }
    report("of its two minutes, the most that a fit took", longest_s / 120.0, 0.0..=1.05);
    let unwarned = Vec::from_iter(outcomes.iter().filter(|outcome| !outcome.has_warned));
    for (name, outcomes) in [("all", Vec::from_iter(&outcomes)), ("with no warning", unwarned)] {
        println!("         {} predictions, {name}", outcomes.len());
        for (place, (figure, goal)) in FIGURES.into_iter().enumerate() {
            let mut errors = Vec::from_iter(outcomes.iter().map(|outcome| outcome.errors[place]));
            errors.sort_by(f64::total_cmp);
            let [median, ninth, worst] =
                [0.5, 0.9, 1.0].map(|share| errors[((errors.len() - 1) as f64 * share) as usize] * 100.0);
            let within = errors.partition_point(|&error| error <= goal) as f64 / errors.len() as f64;
            let what = format!(
                "{figure} within {}%. Errors: median {median:.1}%, p90 {ninth:.1}%, worst {worst:.1}%",
                goal * 100.0
            );
            report(&what, within, 0.85..=1.0);
        }
    }
}
