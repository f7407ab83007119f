//! The real world behind one trait: the clock, signals, engines and servers.

use super::order::{Attempt, Cause, Order, Setback};
use crate::analysis::Latency;
use crate::error::{Result, require};
use crate::record::CutShort;
use crate::results::AnalysedRun;
use crate::run::{Cancel, Event, Finished, Observer, RunContext, Session, rehearse};
use crate::server::{Demand, EngineCommand};
use crate::settings::{RunSpec, SloMetric};
use std::time::Instant;

pub trait Executor {
    fn now(&self) -> Instant;

    fn is_interrupted(&self) -> bool;

    /// Does a run's checks and downloads, and says what it will ask of an engine.
    fn rehearse(&mut self, spec: &RunSpec, observer: &mut dyn Observer) -> Result<Demand>;

    /// An engine that is still up from the run before is used again.
    fn execute(&mut self, order: &Order, observer: &mut dyn Observer) -> Attempt;

    /// An error means that the machine is not as it was found.
    fn stop_engine(&mut self, observer: &mut dyn Observer) -> Result<()>;
}

pub struct RealExecutor {
    cancel: Cancel,
    session: Session,
}

impl RealExecutor {
    pub fn new(cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), session: Session::new(cancel) }
    }
}

impl Executor for RealExecutor {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn is_interrupted(&self) -> bool {
        self.cancel.exit_status().is_some()
    }

    fn rehearse(&mut self, spec: &RunSpec, observer: &mut dyn Observer) -> Result<Demand> {
        EngineCommand::check_installed(spec)?;
        Ok(rehearse(spec.clone(), observer)?.demand)
    }

    fn execute(&mut self, order: &Order, observer: &mut dyn Observer) -> Attempt {
        let Order { spec, part, context, .. } = order;
        let began = Instant::now();
        let own_context = RunContext { suite: Some(part.clone()), ..context.clone() };
        let finished = self.session.run(spec.clone(), Some(own_context), observer);
        let cause = if self.session.failed_to_start() { Cause::NoStart } else { Cause::Error };
        let Finished { outcome, saved } = finished.map_err(|error| Setback::new(cause, error))?;
        observer.see(Event::RunEnded { run: &outcome, summary_file: context.summary_file.as_deref() });

        let saved = saved?;
        if let Some(error) = saved.as_ref().and_then(|saved| saved.side_error.as_ref()) {
            observer.note(&error.to_string());
        }
        let measured = order.measured(&outcome, saved, began.elapsed());
        let setback = match outcome.run.facts.cut_short {
            Some(CutShort::TimeLimit) => Setback::out_of_time(),
            Some(CutShort::Interrupted) => Setback::interrupted(),
            None if context.attainment.is_some() => return Ok(check_probe(&outcome).map(|()| measured)?),
            _ => return Ok(measured),
        };
        Err(Setback { partial: Some(measured.into()), ..setback })
    }

    fn stop_engine(&mut self, observer: &mut dyn Observer) -> Result<()> {
        self.session.close(observer)
    }
}

/// A probe that was not the one asked for would pass a load that was never there.
fn check_probe(AnalysedRun { settings, run, summary, .. }: &AnalysedRun) -> Result<()> {
    let load = &settings.load;
    let sent = run.records.arrivals().count() as u64;
    require!(
        load.duration.is_none_or(|duration| run.facts.think_time < duration.0.into()),
        "users start within their think time of {:.1} s, so a probe must be longer; raise --duration, or give --max-think-time",
        run.facts.think_time.as_secs()
    );
    // A session that was joined may think for all of a short probe.
    let has_joined = settings.dataset.sessions.join_sessions_at.is_some();
    let by_streams = load.max_concurrency.filter(|_| load.is_closed_loop() && !has_joined).map(|cap| cap as u64);
    let needed = settings.arrivals().filter(|_| load.duration.is_none()).or(by_streams).unwrap_or(0);
    require!(
        sent >= needed,
        "a probe needs {needed} prompts, and the dataset gave {sent}; use a larger one, or leave out --no-oversample"
    );
    require!(
        summary.completed == 0
            || summary.latencies.contains_key(&Latency::Tpot)
            || settings.metrics.goodput.iter().all(|slo| slo.metric != SloMetric::Tpot),
        "--goodput limits TPOT, and no reply had the two token events that it needs"
    );
    Ok(())
}
