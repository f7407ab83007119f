//! Carries out tokpace's own runs and studies on a simulated deployment, in simulated time.

use crate::engines::{Deployment, Design};
use std::time::{Duration, Instant};
use tokpace::Error;
use tokpace::internals::{
    AnalysedRun, Demand, Driver, Executor, Findings, Measured, Notes, Observer, Order, RunSpec, Serving, Setback,
    StudyJob, parse, simulate,
};

pub struct Studied {
    pub findings: Findings,
    pub runs: u64,
    pub server_time: Duration,
}

struct Simulated<'a> {
    design: &'a Design,
    seed: u64,
    began: Instant,
    runs: u64,
    server_time: Duration,
}

/// As `tokpace serve` with these flags.
pub fn serve(flags: &str, server: &mut dyn Serving) -> AnalysedRun {
    simulate(parse::<RunSpec>(flags.split_whitespace()).unwrap().resolved().unwrap(), None, server).unwrap()
}

pub fn capacity(flags: &str, design: &Design, seed: u64) -> Studied {
    study(
        StudyJob::capacity(parse(format!("{flags} --seed {seed}").split_whitespace()).unwrap()).unwrap(),
        design,
        seed,
    )
}

pub fn fit(flags: &str, design: &Design, seed: u64) -> Studied {
    study(StudyJob::fit(parse(format!("{flags} --seed {seed}").split_whitespace()).unwrap()).unwrap(), design, seed)
}

fn study(job: StudyJob, design: &Design, seed: u64) -> Studied {
    let mut executor = Simulated { design, seed, began: Instant::now(), runs: 0, server_time: Duration::ZERO };
    let mut driver = Driver { executor: &mut executor, observer: &mut Notes::default() };
    let ended = driver.run_lone_study(&mut *job.study().unwrap(), None);
    assert_eq!(ended.error(), None);
    Studied { findings: ended.conclusion.unwrap().findings, runs: executor.runs, server_time: executor.server_time }
}

impl Executor for Simulated<'_> {
    fn now(&self) -> Instant {
        self.began + self.server_time
    }

    fn is_interrupted(&self) -> bool {
        false
    }

    fn rehearse(&mut self, _: &RunSpec, _: &mut dyn Observer) -> Result<Demand, Error> {
        Ok(Demand::default())
    }

    fn execute(&mut self, order: &Order, _: &mut dyn Observer) -> Result<Measured, Setback> {
        self.runs += 1;
        let mut server = Deployment::new(self.design, self.seed * 1_000 + self.runs);
        let outcome = simulate(order.spec.clone(), order.context.attainment, &mut server)?;
        let took = outcome.run.records.iter().map(|row| row.ended()).max().unwrap_or_default().into();
        self.server_time += took;
        Ok(order.measured(&outcome, None, took))
    }

    fn stop_engine(&mut self, _: &mut dyn Observer) -> Result<(), Error> {
        Ok(())
    }
}
