//! The capacity search on servers whose capacity is known from very long runs.

use crate::Report;
use crate::probe::{self, Pace, Request};
use crate::search::{self, Answer, Probe, Search, Stay};
use crate::servers::{Load, Server};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

const SEEDS: u64 = 200;
const ATTAINMENT: f64 = 0.99;

#[derive(Clone, Copy)]
struct Case {
    server: Server,
    ttft_s: f64,
    tpot_s: f64,
    pace: Pace,
}

impl Case {
    fn requests(self, load: f64, count: u64, random: &mut ChaCha8Rng) -> Vec<Request> {
        let load = match self.pace {
            Pace::Closed => Load::Closed(load as usize),
            Pace::Even => Load::Even(load),
            Pace::Random(_) => Load::Poisson(load),
        };
        let times = self.server.run(load, count as usize, random).into_iter();
        times
            .map(|t| Request {
                due_s: t.due,
                ended_s: t.ended,
                strain: ((t.first - t.due) / self.ttft_s).max(t.tpot() / self.tpot_s),
            })
            .collect()
    }

    fn truth(self) -> f64 {
        let is_closed = self.pace == Pace::Closed;
        let (mut low, mut high) = if is_closed { (1.0, 20_000.0) } else { (0.0, self.server.most_rate()) };
        for _ in 0..if is_closed { 15 } else { 11 } {
            let middle = if is_closed { f64::midpoint(low, high).floor() } else { f64::midpoint(low, high) };
            let count = if let Pace::Random(_) = self.pace { 3_000_000 } else { 100_000 };
            let misses = self
                .requests(middle, count, &mut ChaCha8Rng::seed_from_u64(0))
                .iter()
                .filter(|r| r.strain > 1.0)
                .count();
            *(if misses as f64 <= count as f64 * (1.0 - ATTAINMENT) { &mut low } else { &mut high }) = middle;
        }
        low
    }

    /// As `tokpace capacity` does it. Returns the answer's load, and how many probes it took with the scout.
    fn search(self, seed: u64) -> (f64, Answer, usize) {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let is_closed = self.pace == Pace::Closed;
        let scout = Self { pace: Pace::Closed, ..self }.requests(search::SCOUT_STREAMS, 32, &mut random);
        let start = if is_closed { search::FIRST_STREAMS } else { 32.0 / scout[31].ended_s };
        let mut search = Search::new(start, 10_000.0, self.pace);
        let (mut stay, mut shortest_s) = (None, f64::INFINITY);
        while let Some(trial) = search.next().filter(|_| search.probes.len() < search::MOST_PROBES) {
            let count = search::requests_for(trial, ATTAINMENT, self.pace, stay);
            let requests = self.requests(trial.load, count, &mut random);
            let judgement = probe::judge(&requests, count, ATTAINMENT, self.pace);
            let stays = requests.iter().map(|request| request.ended_s - request.due_s);
            shortest_s = shortest_s.min(crate::changes::median(&mut Vec::from_iter(stays.clone())).unwrap());
            stay = Some(Stay { load: trial.load, seconds: stays.sum::<f64>() / count as f64 })
                .filter(|_| judgement.passed)
                .or(stay);
            let was_idle = !is_closed && search::is_idle(trial.load, shortest_s);
            search.probes.push(Probe {
                trial,
                passed: judgement.passed,
                is_sure: judgement.is_sure,
                was_idle,
                was_upset: false,
            });
        }
        let answer = search.answer();
        (
            answer.best.map_or(0.0, |best| search.probes[best].trial.load),
            answer,
            search.probes.len() + usize::from(!is_closed),
        )
    }
}

pub fn run(report: Report) {
    let batching = |slots, each_s| Server::Batching { slots, step_s: 0.008, each_s };
    let limits = [(0.1, 1.0), (5.0, 1.0), (60.0, 1.0), (0.5, 0.02), (0.5, 0.05)];
    for pace in [Pace::Closed, Pace::Even] {
        let servers = [1, 4, 37, 256, 2000]
            .into_iter()
            .flat_map(|slots| [0.00002, 0.00015, 0.002].map(|each_s| batching(slots, each_s)));
        let cases = servers.flat_map(|server| limits.map(|(ttft_s, tpot_s)| Case { server, ttft_s, tpot_s, pace }));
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
        let case = Case { server, ttft_s, tpot_s, pace: Pace::Random(1.0) };
        let (truth, found) = (case.truth(), Vec::from_iter((1..=SEEDS).map(|seed| case.search(seed))));
        let is_held =
            |answer: &Answer| answer.low.zip(answer.high).is_some_and(|(low, high)| (low..=high).contains(&truth));
        let median = |of: &dyn Fn(&(f64, Answer, usize)) -> f64| {
            crate::changes::median(&mut Vec::from_iter(found.iter().map(of))).unwrap()
        };
        let (error, probes) = (median(&|found| (found.0 / truth - 1.0).abs() * 100.0), median(&|found| found.2 as f64));
        let width = median(&|(_, answer, _)| {
            (answer.high.unwrap_or(f64::INFINITY) - answer.low.unwrap_or(0.0)) / truth * 100.0
        });
        let what = format!(
            "Poisson, {name}: brackets that hold. Medians: error {error:.1}%, width {width:.0}%, {probes} probes"
        );
        report(&what, found.iter().filter(|(_, answer, _)| is_held(answer)).count() as f64 / SEEDS as f64, 0.9..=1.0);
    }
}
