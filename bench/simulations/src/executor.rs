//! Carries out tokpace's own runs and studies on a simulated deployment, in simulated time.

use crate::engines::{Deployment, Design, Noise};
use crate::tunables::{LAUNCH_NOISE, Tunable};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::time::{Duration, Instant};
use tokpace::Error;
use tokpace::internals::{
    AnalysedRun, Cause, Demand, Driver, Executor, Findings, FoundTuning, Measured, Notes, Observer, Order, RunSpec,
    Serving, Setback, StudyJob, parse, simulate,
};

pub struct Studied {
    pub findings: Findings,
    pub runs: u64,
    pub server_time: Duration,
}

/// Starts the engine for a run. The error is what its log would say.
type Launch<'a> = &'a mut dyn FnMut(&RunSpec) -> Result<Design, &'static str>;

struct Simulated<'a> {
    launch: Launch<'a>,
    running: Option<Design>,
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
        &mut |_| Ok(design.clone()),
        seed,
    )
}

pub fn fit(flags: &str, design: &Design, seed: u64) -> Studied {
    study(
        StudyJob::fit(parse(format!("{flags} --seed {seed}").split_whitespace()).unwrap()).unwrap(),
        &mut |_| Ok(design.clone()),
        seed,
    )
}

pub fn tune(engine: &Tunable, seed: u64) -> FoundTuning {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(1);
    let mut launch = |spec: &RunSpec| {
        let words = spec.launch.engine_words();
        let design = engine.start(&Vec::from_iter(words[1..].iter().map(String::as_str)))?;
        Ok(Design { slowness: vec![Noise::Normal(LAUNCH_NOISE).factor(&mut random)], ..design })
    };
    let job = StudyJob::tune(parse(engine.tune_flags().iter().map(String::as_str)).unwrap()).unwrap();
    let Findings::Tuning(found) = study(job, &mut launch, seed).findings else { unreachable!() };
    *found
}

fn study(job: StudyJob, launch: Launch, seed: u64) -> Studied {
    let mut executor =
        Simulated { launch, running: None, seed, began: Instant::now(), runs: 0, server_time: Duration::ZERO };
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
        let design = self.running.take().map_or_else(|| (self.launch)(&order.spec), Ok);
        let design =
            self.running.insert(design.map_err(|log| Setback::new(Cause::NoStart, Error::Failed(log.into())))?);
        let mut server = Deployment::new(design, self.seed * 1_000 + self.runs);
        let outcome = simulate(order.spec.clone(), order.context.attainment, &mut server)?;
        let took = outcome.run.records.iter().map(|row| row.ended()).max().unwrap_or_default().into();
        self.server_time += took;
        Ok(order.measured(&outcome, None, took))
    }

    fn stop_engine(&mut self, _: &mut dyn Observer) -> Result<(), Error> {
        self.running = None;
        Ok(())
    }
}
