//! A gateway, a router and the replicas behind them, with the metrics that they would show.

use super::design::{Design, Metrics};
use super::replica::{Replica, Sequence};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::collections::{BTreeMap, VecDeque};
use tokpace::internals::{Nanos, Observed, ReplicaLoad, Served, ServerLog, ServerSample, Serving, Submission};

const SAMPLE_EVERY: Nanos = Nanos::millis(1_000);

pub struct Deployment<'a> {
    design: &'a Design,
    random: ChaCha8Rng,
    replicas: Vec<Replica>,
    at_gateway: VecDeque<Submission>,
    beyond_gateway: usize,
    routed: usize,
    /// By their ends.
    done: BTreeMap<(Nanos, u64), Sequence>,
    log: ServerLog,
    next_sample: Nanos,
    /// The sums over the samples.
    loads: Vec<ReplicaLoad>,
}

impl<'a> Deployment<'a> {
    pub fn new(design: &'a Design, seed: u64) -> Self {
        Self {
            design,
            random: ChaCha8Rng::seed_from_u64(seed),
            replicas: design.slowness.iter().map(|_| Replica::new(design.scheduler)).collect(),
            at_gateway: VecDeque::new(),
            beyond_gateway: 0,
            routed: 0,
            done: BTreeMap::new(),
            log: ServerLog { sources: vec!["simulated".into()], ..ServerLog::default() },
            next_sample: SAMPLE_EVERY,
            loads: vec![ReplicaLoad::default(); design.slowness.len()],
        }
    }

    fn let_through(&mut self, now: Nanos) {
        while self.beyond_gateway < self.design.gateway_slots
            && let Some(request) = self.at_gateway.pop_front()
        {
            let replica = &mut self.replicas[self.design.turns[self.routed % self.design.turns.len()]];
            replica.waiting.push_back(Sequence::new(request, now + Nanos::from_secs(self.design.way_in_s)));
            self.beyond_gateway += 1;
            self.routed += 1;
        }
    }

    fn sample(&mut self, until: Nanos) {
        while self.design.metrics != Metrics::None && self.next_sample <= until {
            let at = self.next_sample;
            let mut all = ReplicaLoad::default();
            for (replica, sum) in self.replicas.iter().zip(&mut self.loads) {
                let waiting = replica.waiting.partition_point(|sequence| sequence.arrived <= at);
                for load in [&mut all, sum] {
                    load.running += replica.running.len() as f64;
                    load.waiting += waiting as f64;
                }
            }
            let used = self.replicas.iter().map(Replica::used_tokens).max().unwrap();
            let kv_cache_percent = (100.0 * used as f64 / self.design.scheduler.kv_tokens as f64).min(100.0);
            self.log.samples.push(ServerSample {
                at,
                running: Some(all.running),
                waiting: Some(all.waiting),
                kv_cache_percent: Some(kv_cache_percent).filter(|_| self.design.metrics == Metrics::All),
                acceptance_length: None,
            });
            self.next_sample = at + SAMPLE_EVERY;
        }
    }

    fn step(&mut self, place: usize, start: Nanos) {
        let design = self.design;
        let work = self.replicas[place].plan(start);
        let seconds = design.costs.seconds(work) * design.slowness[place] * design.noise.factor(&mut self.random);
        let end = start + Nanos::from_secs(seconds);
        self.sample(end);
        let ended = self.replicas[place].finish(end);
        self.done.extend(ended.into_iter().map(|sequence| ((end, sequence.request.index), sequence)));
    }

    fn serve(&mut self, sequence: Sequence) -> Served {
        let Sequence { request, arrived, admitted, cached_tokens, token_times, .. } = sequence;
        let (admitted, first, last) = (admitted.unwrap(), token_times[0], token_times[token_times.len() - 1]);
        let input_tokens = request.input_tokens();
        let log = &mut self.log;
        let observe = |times: &mut Option<Observed>, time| times.get_or_insert_default().add(time);
        let count = |total: &mut Option<u64>, more: u32| *total.get_or_insert(0) += u64::from(more);
        count(&mut log.prompt_tokens, input_tokens);
        count(&mut log.generated_tokens, request.output_tokens);
        if self.design.metrics == Metrics::All {
            count(&mut log.cache_queried_tokens, input_tokens);
            count(&mut log.cache_hit_tokens, cached_tokens);
            observe(&mut log.ttft, first - arrived);
            observe(&mut log.e2el, last - arrived);
            observe(&mut log.queue, admitted - arrived);
            observe(&mut log.prefill, first - admitted);
        }
        self.beyond_gateway -= 1;
        self.let_through(last);
        let cached_tokens = Some(cached_tokens).filter(|_| self.design.metrics != Metrics::None);
        Served { index: request.index, token_times, input_tokens, cached_tokens }
    }
}

impl Serving for Deployment<'_> {
    fn submit(&mut self, request: Submission) {
        let sent = request.sent;
        self.at_gateway.push_back(request);
        self.let_through(sent);
    }

    fn abort(&mut self, index: u64) {
        let queued = self.at_gateway.len();
        self.at_gateway.retain(|request| request.index != index);
        self.beyond_gateway -= usize::from(self.at_gateway.len() == queued);
        self.done.retain(|key, _| key.1 != index);
        for replica in &mut self.replicas {
            replica.waiting.retain(|sequence| sequence.request.index != index);
            replica.running.retain(|sequence| sequence.request.index != index);
        }
    }

    fn run_until(&mut self, limit: Nanos) -> Option<Served> {
        loop {
            let starts = self.replicas.iter().enumerate().filter_map(|(place, one)| Some((one.next_start()?, place)));
            let (start, place) = starts.min().unwrap_or((Nanos::NEVER, 0));
            if let Some(first) = self.done.first_entry().filter(|first| first.key().0 <= limit.min(start)) {
                let sequence = first.remove();
                return Some(self.serve(sequence));
            } else if start >= limit {
                return None;
            }
            self.sample(start);
            self.step(place, start);
        }
    }

    fn log(&self) -> ServerLog {
        let samples = self.log.samples.len().max(1) as f64;
        let mean = |sum: &ReplicaLoad| ReplicaLoad { running: sum.running / samples, waiting: sum.waiting / samples };
        let replicas = self.loads.iter().filter(|_| self.loads.len() > 1).map(mean).collect();
        let preemptions = self.replicas.iter().map(|replica| replica.preemptions).sum();
        match self.design.metrics {
            Metrics::None => ServerLog::default(),
            Metrics::Gauges => ServerLog { replicas, ..self.log.clone() },
            Metrics::All => ServerLog { replicas, preemptions: Some(preemptions), ..self.log.clone() },
        }
    }
}
