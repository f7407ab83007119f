//! An executor with no server and no waiting, for tests.

use super::order::Attempt;
use super::{Executor, Order};
use crate::analysis::{Finding, LoadResponse};
use crate::error::Result;
use crate::results::{Measured, NamedResult, RunResult};
use crate::run::Observer;
use crate::server::Demand;
use crate::settings::RunSpec;
use serde_json::json;
use std::time::{Duration, Instant};

pub const RUN_TIME: Duration = Duration::from_secs(10);
pub const STOP: &str = "stop";

/// Gets each order, with the count of those before it and the run that a healthy server would give.
type Script = dyn Fn(&Order, usize, Measured) -> Attempt;

/// A server that serves 2 requests a second for each stream, up to its most.
pub struct Pretend {
    pub most_rate: f64,
    pub script: Box<Script>,
    /// The names of its runs, and each `STOP` of the engine.
    pub log: Vec<String>,
    pub orders: Vec<Order>,
    /// After this many runs, a signal has come.
    pub interrupts_after: Option<usize>,
    now: Instant,
}

impl Pretend {
    pub fn new(most_rate: f64) -> Self {
        Self {
            most_rate,
            script: Box::new(|_, _, run| Ok(run)),
            log: Vec::new(),
            orders: Vec::new(),
            interrupts_after: None,
            now: Instant::now(),
        }
    }

    fn healthy_run(&self, order: &Order) -> Measured {
        let load = &order.spec.load;
        let offered = if load.is_closed_loop() { 2.0 * load.most_streams() as f64 } else { load.request_rate.0 };
        let served = offered.min(self.most_rate);
        let stay_ms = 500.0 * offered / served;
        let result = RunResult::from_json(json!({
            "completed": load.num_prompts,
            "failed": 0,
            "request_throughput": served,
            "output_throughput": served * 100.0,
            "mean_e2el_ms": stay_ms,
            "median_e2el_ms": stay_ms,
            "tokpace": {"format_version": 1, "verdict": {"status": "valid"}},
        }));
        let is_too_much = offered > served && (!load.is_closed_loop() || order.context.attainment.is_some());
        let finding = if is_too_much { Finding::QueueGrew } else { Finding::KeptUp };
        Measured {
            named: NamedResult { part: order.part.clone(), result: result.unwrap().unwrap().into() },
            path: None,
            response: LoadResponse { finding, ..LoadResponse::KEPT_UP },
            took: RUN_TIME,
            sighting: None,
        }
    }
}

impl Executor for Pretend {
    fn now(&self) -> Instant {
        self.now
    }

    fn is_interrupted(&self) -> bool {
        self.interrupts_after.is_some_and(|runs| self.orders.len() >= runs)
    }

    fn rehearse(&mut self, _: &RunSpec, _: &mut dyn Observer) -> Result<Demand> {
        Ok(Demand::default())
    }

    fn execute(&mut self, order: &Order, _: &mut dyn Observer) -> Attempt {
        let attempt = (self.script)(order, self.orders.len(), self.healthy_run(order));
        self.now += RUN_TIME;
        self.log.push(order.part.name.clone());
        self.orders.push(order.clone());
        attempt
    }

    fn stop_engine(&mut self, _: &mut dyn Observer) -> Result<()> {
        self.log.push(STOP.into());
        Ok(())
    }
}
