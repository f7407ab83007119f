//! Carries out the driver's orders on a model of a server, in simulated time.

use crate::servers::{Load, Server};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use std::time::{Duration, Instant};
use tokpace::Error;
use tokpace::internals::changes::median;
use tokpace::internals::probe::{Pace, Request, judge};
use tokpace::internals::{
    Demand, Executor, Finding, LoadResponse, Measured, NamedResult, Observer, Order, RunResult, RunSpec, Setback,
    pace_of,
};

/// A server, and the limits that its requests are to keep.
#[derive(Clone, Copy)]
pub struct Service {
    pub server: Server,
    pub ttft_s: f64,
    pub tpot_s: f64,
}

pub struct Simulated {
    pub service: Service,
    pub random: ChaCha8Rng,
    pub now: Instant,
    pub runs: usize,
}

impl Service {
    pub fn requests(self, pace: Pace, load: f64, count: u64, random: &mut ChaCha8Rng) -> Vec<Request> {
        let load = match pace {
            Pace::Closed => Load::Closed(load as usize),
            Pace::Even => Load::Even(load),
            Pace::Random(_) => Load::Poisson(load),
        };
        let all = self.server.run(load, count as usize, random).into_iter();
        all.map(|times| Request {
            due_s: times.due,
            ended_s: times.ended,
            strain: ((times.first - times.due) / self.ttft_s).max(times.tpot() / self.tpot_s),
        })
        .collect()
    }
}

impl Executor for Simulated {
    fn now(&self) -> Instant {
        self.now
    }

    fn is_interrupted(&self) -> bool {
        false
    }

    fn rehearse(&mut self, _: &RunSpec, _: &mut dyn Observer) -> Result<Demand, Error> {
        Ok(Demand::default())
    }

    fn execute(&mut self, order: &Order, _: &mut dyn Observer) -> Result<Measured, Setback> {
        let settings = &order.spec.load;
        // A scout has a cap, beside a rate that is far too high to matter.
        let pace = if settings.max_concurrency.is_some() { Pace::Closed } else { pace_of(settings) };
        let load = if pace == Pace::Closed { settings.most_streams() as f64 } else { settings.request_rate.0 };
        let count = settings.num_prompts.unwrap();
        let requests = self.service.requests(pace, load, count, &mut self.random);

        let took_s = requests.iter().map(|request| request.ended_s).fold(0.0, f64::max);
        let mut stays_ms = Vec::from_iter(requests.iter().map(|request| (request.ended_s - request.due_s) * 1e3));
        let result = RunResult::from_json(json!({
            "completed": count,
            "failed": 0,
            "request_throughput": count as f64 / took_s,
            "mean_e2el_ms": stays_ms.iter().sum::<f64>() / count as f64,
            "median_e2el_ms": median(&mut stays_ms),
        }))?;
        let judgement = judge(&requests, count, order.context.attainment.unwrap_or(1.0), pace);
        let response = LoadResponse {
            finding: if judgement.passed { Finding::KeptUp } else { Finding::MissedSlo },
            attained: judgement.attained,
            is_sure: judgement.is_sure,
            ..LoadResponse::KEPT_UP
        };
        let took = Duration::from_secs_f64(took_s);
        self.now += took;
        self.runs += 1;
        Ok(Measured {
            named: NamedResult { part: order.part.clone(), result: result.unwrap().into() },
            path: None,
            response,
            took,
        })
    }

    fn stop_engine(&mut self, _: &mut dyn Observer) -> Result<(), Error> {
        Ok(())
    }
}
