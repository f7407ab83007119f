//! The capacity search on engines whose capacity is known from very long runs.

use crate::Report;
use crate::engines::{Costs, Design, Noise, log_uniform};
use crate::executor::capacity;
use crate::truth::{ATTAINMENT, Arrivals, Service};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::ops::Range;
use tokpace::internals::Findings;
use tokpace::internals::changes::median;

/// One engine and SLO each. The search's constants were chosen on seeds below 1,000.
const ENGINES: Range<u64> = 1000..1024;
const SEARCHES_OF_AN_ENGINE: u64 = 4;
const SEARCHES_OF_A_CASE: u64 = 30;
const MOST_LOAD: f64 = 10_000.0;

struct Searched {
    error: f64,
    /// Of the bracket, as a share of the answer.
    width: f64,
    holds: bool,
    runs: f64,
    minutes: f64,
}

/// By `tokpace capacity` itself.
fn search(service: &Service, arrivals: Arrivals, truth: f64, more_flags: &str, seed: u64) -> Searched {
    let load = match arrivals {
        Arrivals::Closed => "--vary concurrency",
        Arrivals::Even => "--burstiness inf",
        Arrivals::Poisson => "",
    };
    let flags = format!("{load} {} --attainment {ATTAINMENT} --max-load {MOST_LOAD} {more_flags}", service.flags());
    let studied = capacity(&flags, &service.design, seed);
    let Findings::Capacity(found) = studied.findings else { unreachable!() };
    let answer = found.search.answer();
    let best = answer.best.map_or(0.0, |best| found.load(best));
    let (low, high) = (answer.low.unwrap_or(0.0), answer.high.unwrap_or(f64::INFINITY));
    Searched {
        error: (best / truth - 1.0).abs(),
        width: (high - low) / best,
        holds: (low..=high).contains(&truth),
        runs: studied.runs as f64,
        minutes: studied.server_time.as_secs_f64() / 60.0,
    }
}

/// With 32 tokens a reply.
fn batching(slots: usize, each_s: f64, ttft_s: f64, tpot_s: f64) -> Service {
    Service {
        design: Design::plain(Costs::linear(0.008, each_s), slots),
        input: 1,
        output: 32,
        spread: 0.0,
        ttft_s,
        tpot_s,
    }
}

/// One at a time, for a second each on average.
fn queue(noise: Noise, ttft_s: f64) -> Service {
    let design = Design { noise, ..Design::plain(Costs::linear(1.0, 0.0), 1) };
    Service { design, input: 1, output: 1, spread: 0.0, ttft_s, tpot_s: f64::INFINITY }
}

/// The limits are some times what a request takes alone.
fn draw_service(seed: u64) -> Service {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut design = Design::draw(&mut random);
    design.scheduler.slots = [8, 24, 64, 128][random.random_range(0..4)];
    design.scheduler.cache_tokens = 0;
    let [input, output] =
        [(64.0, 1500.0), (24.0, 100.0)].map(|(low, high)| log_uniform(&mut random, low, high).round());
    let ttft_s = design.costs.prefill_s(1.5 * input) * log_uniform(&mut random, 4.0, 30.0);
    let tpot_s = design.costs.decoding_s(1.0, input) * log_uniform(&mut random, 2.5, 8.0);
    Service { design, input: input as u32, output: output as u32, spread: 0.5, ttft_s, tpot_s }
}

fn report_on_random(report: Report, name: &str, all: &[Searched], least_holding: f64, most: [f64; 2]) {
    let middle = |of: fn(&Searched) -> f64| median(&mut Vec::from_iter(all.iter().map(of))).unwrap();
    let holding = all.iter().filter(|one| one.holds).count() as f64 / all.len() as f64;
    let (runs, minutes) = (middle(|one| one.runs), middle(|one| one.minutes));
    let what = format!("{name}: brackets that hold, of {}. Medians: {runs} runs, {minutes:.1} minutes", all.len());
    report(&what, holding, least_holding..=1.0);
    report("  error", middle(|one| one.error), 0.0..=most[0]);
    report("  width", middle(|one| one.width), 0.0..=most[1]);
}

fn steady_loads(report: Report) {
    let limits = [(0.1, 1.0), (5.0, 1.0), (0.5, 0.02), (0.5, 0.05)];
    let engines = [1, 4, 37, 256].into_iter().flat_map(|slots| [0.00002, 0.00015, 0.002].map(|each_s| (slots, each_s)));
    let services =
        engines.flat_map(|(slots, each_s)| limits.map(|(ttft_s, tpot_s)| batching(slots, each_s, ttft_s, tpot_s)));
    let services = Vec::from_iter(services);
    for arrivals in [Arrivals::Closed, Arrivals::Even] {
        let known = services.iter().map(|service| (service, service.capacity(arrivals, MOST_LOAD)));
        let below_ceiling = known.filter(|(_, truth)| *truth < MOST_LOAD * 0.9);
        let all = Vec::from_iter(below_ceiling.map(|(service, truth)| search(service, arrivals, truth, "", 1)));
        let [error, runs] =
            [|one: &Searched| one.error, |one: &Searched| one.runs].map(|of| all.iter().map(of).fold(0.0, f64::max));
        report(&format!("{arrivals:?}: the worst error among {} engines and limits", all.len()), error, 0.0..=0.05);
        report(&format!("  of 14 runs, the most that one took ({runs})"), runs / 14.0, 0.0..=1.0);
    }
}

pub fn run(report: Report) {
    steady_loads(report);
    for (name, service) in [
        ("M/D/1 within 20 services", queue(Noise::None, 20.0)),
        ("M/M/1 within 20", queue(Noise::Exponential, 20.0)),
        ("24 slots, by TTFT", batching(24, 0.0008, 0.2, 1.0)),
        ("256 slots, by TPOT", batching(256, 0.00015, 0.5, 0.02)),
    ] {
        let truth = service.capacity(Arrivals::Poisson, MOST_LOAD);
        let all =
            Vec::from_iter((0..SEARCHES_OF_A_CASE).map(|seed| search(&service, Arrivals::Poisson, truth, "", seed)));
        report_on_random(report, name, &all, 0.8, [0.08, 0.4]);
    }
    let known = Vec::from_iter(
        ENGINES.map(draw_service).map(|service| (service.capacity(Arrivals::Poisson, MOST_LOAD), service)),
    );
    for (name, flags, most) in
        [("Drawn engines", "", [0.05, 1.0 / 3.0]), ("  with --time-budget 5m", "--time-budget 5m", [0.15, 1.0])]
    {
        let searches = known.iter().zip(ENGINES).flat_map(|((truth, service), engine)| {
            let seeds = (0..SEARCHES_OF_AN_ENGINE).map(move |number| engine * SEARCHES_OF_AN_ENGINE + number);
            seeds.map(|seed| search(service, Arrivals::Poisson, *truth, flags, seed))
        });
        report_on_random(report, name, &Vec::from_iter(searches), 0.9, most);
    }
}
