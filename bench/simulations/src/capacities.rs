//! The capacity search on servers whose capacity is known from very long runs.

use crate::Report;
use crate::executor::{Service, Simulated};
use crate::servers::Server;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::time::Instant;
use tokpace::internals::changes::median;
use tokpace::internals::probe::Pace;
use tokpace::internals::search::Answer;
use tokpace::internals::{Driver, Findings, Notes, StudyJob, parse};

const SEEDS: u64 = 200;
const ATTAINMENT: f64 = 0.99;

#[derive(Clone, Copy)]
struct Case {
    service: Service,
    pace: Pace,
}

impl Case {
    fn truth(self) -> f64 {
        let is_closed = self.pace == Pace::Closed;
        let (mut low, mut high) = if is_closed { (1.0, 20_000.0) } else { (0.0, self.service.server.most_rate()) };
        for _ in 0..if is_closed { 15 } else { 11 } {
            let middle = if is_closed { f64::midpoint(low, high).floor() } else { f64::midpoint(low, high) };
            let count = if let Pace::Random(_) = self.pace { 3_000_000 } else { 100_000 };
            let misses = self
                .service
                .requests(self.pace, middle, count, &mut ChaCha8Rng::seed_from_u64(0))
                .iter()
                .filter(|r| r.strain > 1.0)
                .count();
            *(if misses as f64 <= count as f64 * (1.0 - ATTAINMENT) { &mut low } else { &mut high }) = middle;
        }
        low
    }

    /// By `tokpace capacity` itself. Returns the answer's load, and how many runs it took with the scout.
    fn search(self, seed: u64) -> (f64, Answer, usize) {
        let load = match self.pace {
            Pace::Closed => "--vary concurrency",
            Pace::Even => "--burstiness inf",
            Pace::Random(_) => "",
        };
        // The limits themselves are the service's.
        let flags = format!("{load} --goodput ttft:1 --attainment {ATTAINMENT} --max-load 10000");
        let mut study = StudyJob::capacity(parse(flags.split_whitespace()).unwrap()).unwrap().study().unwrap();
        let mut executor =
            Simulated { service: self.service, random: ChaCha8Rng::seed_from_u64(seed), now: Instant::now(), runs: 0 };
        let ended =
            Driver { executor: &mut executor, observer: &mut Notes::default() }.run_lone_study(&mut *study, None);
        assert_eq!(ended.error(), None);
        let Findings::Capacity(found) = ended.conclusion.unwrap().findings else { unreachable!() };
        let answer = found.search.answer();
        (answer.best.map_or(0.0, |best| found.load(best)), answer, executor.runs)
    }
}

pub fn run(report: Report) {
    let batching = |slots, each_s| Server::Batching { slots, step_s: 0.008, each_s };
    let limits = [(0.1, 1.0), (5.0, 1.0), (60.0, 1.0), (0.5, 0.02), (0.5, 0.05)];
    for pace in [Pace::Closed, Pace::Even] {
        let servers = [1, 4, 37, 256, 2000]
            .into_iter()
            .flat_map(|slots| [0.00002, 0.00015, 0.002].map(|each_s| batching(slots, each_s)));
        let cases = servers.flat_map(|server| {
            limits.map(|(ttft_s, tpot_s)| Case { service: Service { server, ttft_s, tpot_s }, pace })
        });
        let found: Vec<_> =
            cases.map(|case| (case.truth(), case.search(1))).filter(|(truth, _)| *truth < 10_000.0).collect();
        let worst = found.iter().map(|(truth, (load, ..))| (load / truth - 1.0).abs()).fold(0.0, f64::max);
        let probes = found.iter().map(|(_, (.., probes))| *probes).max().unwrap_or(0);
        report(&format!("{pace:?}: the worst error among {} servers and limits", found.len()), worst, 0.0..=0.05);
        report(&format!("  of 12 probes, the most that one took ({probes})"), probes as f64 / 12.0, 0.0..=1.0);
    }
    let single = |is_steady| Server::Single { is_steady };
    for (name, server, ttft_s, tpot_s) in [
        ("M/D/1 within 4 services", single(true), 4.0, 1.0),
        ("M/D/1 within 20", single(true), 20.0, 1.0),
        ("M/D/1 within 100", single(true), 100.0, 1.0),
        ("M/M/1 within 20", single(false), 20.0, 1.0),
        ("16 slots, by TTFT", batching(16, 0.0005), 0.5, 1.0),
        ("256 slots, by TPOT", batching(256, 0.00015), 0.5, 0.02),
    ] {
        let case = Case { service: Service { server, ttft_s, tpot_s }, pace: Pace::Random(1.0) };
        let truth = case.truth();
        let found = Vec::from_iter((1..=SEEDS).map(|seed| case.search(seed)));
        let is_held =
            |answer: &Answer| answer.low.zip(answer.high).is_some_and(|(low, high)| (low..=high).contains(&truth));
        let middle =
            |of: &dyn Fn(&(f64, Answer, usize)) -> f64| median(&mut Vec::from_iter(found.iter().map(of))).unwrap();
        let error = middle(&|found| (found.0 / truth - 1.0).abs() * 100.0);
        let probes = middle(&|found| found.2 as f64);
        let width = middle(&|(_, answer, _)| {
            (answer.high.unwrap_or(f64::INFINITY) - answer.low.unwrap_or(0.0)) / truth * 100.0
        });
        let what = format!(
            "Poisson, {name}: brackets that hold. Medians: error {error:.1}%, width {width:.0}%, {probes} probes"
        );
        report(&what, found.iter().filter(|(_, answer, _)| is_held(answer)).count() as f64 / SEEDS as f64, 0.9..=1.0);
    }
}
