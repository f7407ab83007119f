//! The one loop for all runs of runs. It carries out what a strategy asks, within the time, and saves after each run.

use super::archive::{Archive, NoArchive};
use super::executor::Executor;
use super::folder::StudyFolder;
use super::moment::Moment;
use super::order::{Attempt, Cause, Order, Setback};
use super::planner::Planner;
use super::strategy::{Action, Strategy, Study};
use crate::analysis::{Finding, LoadResponse};
use crate::error::{Error, Result};
use crate::results::{Conclusion, Measured, NamedResult, Statement, Trust};
use crate::run::{Event, Observer, RunContext};
use crate::server::Demand;
use crate::words::printable;
use std::time::Duration;

/// Of a time budget, this share is kept for stopping and saving, up to the time below.
const RESERVED_SHARE: u32 = 20;
const LONGEST_RESERVE: Duration = Duration::from_secs(30);

pub struct Driver<'a> {
    pub executor: &'a mut dyn Executor,
    pub observer: &'a mut dyn Observer,
}

pub struct EndedStudy {
    /// `None` if no run ended.
    pub conclusion: Option<Conclusion>,
    /// What ended it early.
    pub setback: Option<Setback>,
}

impl EndedStudy {
    /// None for a signal, nor for a time budget within which something was measured.
    pub fn error(&self) -> Option<Error> {
        let setback = self.setback.as_ref()?;
        match setback.cause {
            Cause::Error | Cause::NoStart => Some(setback.error.clone()),
            Cause::OutOfTime if self.conclusion.is_none() => {
                Some(Error::failed("nothing was measured within --time-budget; raise it, or send less in each run"))
            }
            Cause::OutOfTime | Cause::Interrupted => None,
        }
    }
}

impl Driver<'_> {
    /// Every run inherits the demand, deadline and notes of `scope`. The engine may still be up at the end.
    pub fn drive<S: Strategy + ?Sized>(
        &mut self,
        strategy: &mut S,
        archive: &mut dyn Archive<S>,
        scope: &RunContext,
    ) -> Result<(), Setback> {
        while !self.executor.is_interrupted() {
            // A run that is kept takes no time, and must be asked for as it was.
            let deadline = scope.deadline.filter(|_| !archive.is_recalling());
            let (mut order, study) = match strategy.next(&mut Moment { deadline, ..self.moment(scope) })? {
                None => return Ok(()),
                Some(Action::Run(order)) => (order, None),
                Some(Action::Study(order, study)) => (order, Some(study)),
                Some(Action::StopEngine) => {
                    let stopped = self.executor.stop_engine(self.observer);
                    stopped.or_else(|error| strategy.learn_cleanup_error(error, &mut self.moment(scope)))?;
                    continue;
                }
            };
            order.context.inherit(scope);
            let attempt = match archive.recall(&order, self.observer) {
                Some(kept) => {
                    self.observer.step(&format!("{} {} is finished already", order.label, order.part.name));
                    kept
                }
                None if order.needs_whole_time && !self.moment(scope).has_time_for(&order.spec) => {
                    Err(Setback::out_of_time())
                }
                None => self.run_order(&mut order, study, archive)?,
            };
            let learnt = match attempt {
                Ok(run) => strategy.learn(run, &mut self.moment(scope)).map_err(Setback::from),
                Err(setback) => strategy.learn_setback(setback, &mut self.moment(scope)),
            };
            archive.save(strategy, self.observer)?;
            learnt?;
        }
        Err(Setback::interrupted())
    }

    /// A study by itself, from its forecast to its last saving. It keeps to its `--time-budget`.
    pub fn run_lone_study(
        &mut self,
        study: &mut (dyn Study + 'static),
        folder: Option<&mut StudyFolder>,
    ) -> EndedStudy {
        let budget = study.planner().limits.time_budget.map(|time| time.0);
        let deadline = budget.map(|time| self.executor.now() + time - (time / RESERVED_SHARE).min(LONGEST_RESERVE));
        match self.get_ready(study) {
            Ok(demand) => self.run_study(study, folder, RunContext { demand, deadline, ..RunContext::default() }),
            Err(error) => EndedStudy { conclusion: None, setback: Some(error.into()) },
        }
    }

    /// Checks the runs that launch an engine, does their downloads, and sizes it for all of them.
    fn get_ready(&mut self, study: &dyn Study) -> Result<Demand> {
        let outline = study.outline()?;
        self.observer.step(&study.planner().announcement(&outline.forecast));
        let mut demand = Demand::default();
        for spec in outline.widest.iter().filter(|spec| spec.launch.launches()) {
            demand = demand.or(self.executor.rehearse(spec, self.observer)?);
        }
        Ok(demand)
    }

    fn run_study(
        &mut self,
        study: &mut (dyn Study + 'static),
        folder: Option<&mut StudyFolder>,
        mut scope: RunContext,
    ) -> EndedStudy {
        let driven = match folder {
            None => self.drive(study, &mut NoArchive, &scope),
            Some(folder) => {
                folder.open(study, scope.demand, self.observer).map_err(Setback::from).and_then(|is_resumed| {
                    scope.is_resumed |= is_resumed;
                    self.drive(study, folder, &scope)
                })
            }
        };
        // A run that was cut short is not the study's result.
        let driven = driven.map_err(|setback| Setback { partial: None, ..setback });
        let mut setback = driven.err().or(study.planner().is_out_of_time.then(Setback::out_of_time));
        if self.executor.is_interrupted() {
            setback = Some(Setback::interrupted());
        }
        let findings = study.findings().unwrap_or_else(|error| {
            setback.get_or_insert(error.into());
            None
        });
        let mut conclusion = findings.and_then(Conclusion::of);
        if let Some(conclusion) = &mut conclusion {
            conclusion.statement.remarks.extend(study.planner().remarks.iter().cloned());
            setback.iter().for_each(|setback| note_early_end(conclusion, setback, study.planner()));
        }
        EndedStudy { conclusion, setback }
    }

    /// An error is the archive's, after which no result could be kept.
    fn run_order<S: ?Sized>(
        &mut self,
        order: &mut Order,
        study: Option<Box<dyn Study>>,
        archive: &mut dyn Archive<S>,
    ) -> Result<Attempt> {
        self.observer.step(&printable(&format!("{} {}", order.label, order.words)));
        archive.set_output_paths(order, self.observer)?;
        self.observer.see(Event::NextRun { label: &order.label, spec: &order.spec });
        let mut attempt = match study {
            Some(mut study) => self.run_nested_study(&mut *study, order, archive.folder_of_study(order)),
            None => self.executor.execute(order, self.observer),
        };
        if let Err(setback) = &mut attempt {
            if self.executor.is_interrupted() {
                setback.cause = Cause::Interrupted;
            } else if order.context.deadline.is_some_and(|end| self.executor.now() >= end) {
                setback.cause = Cause::OutOfTime;
            }
        }
        archive.keep(order, &attempt)?;
        if attempt.as_ref().is_ok_and(|run| run.response.finding == Finding::EngineDied) {
            // What is left of it must not pass for a running engine.
            if let Err(error) = self.executor.stop_engine(self.observer) {
                return Ok(Err(Setback { partial: attempt.ok().map(Box::new), ..error.into() }));
            }
        }
        Ok(attempt)
    }

    /// A study as one result. Only one that has ended by itself with an answer is that.
    fn run_nested_study(
        &mut self,
        study: &mut (dyn Study + 'static),
        order: &Order,
        mut folder: Option<StudyFolder>,
    ) -> Attempt {
        let began = self.executor.now();
        let EndedStudy { conclusion, setback } = self.run_study(study, folder.as_mut(), order.context.clone());
        let Some(conclusion) = conclusion else {
            return Err(setback.unwrap_or_else(|| Error::failed("the study made no run").into()));
        };
        let json = match &mut folder {
            Some(folder) => folder.finish(&conclusion, self.observer)?,
            None => conclusion.json(Some(&order.part))?,
        };
        let measured = Measured {
            named: NamedResult { part: order.part.clone(), result: conclusion.as_result(json)?.into() },
            path: folder.map(|folder| folder.paths.json.clone()),
            response: LoadResponse::KEPT_UP,
            took: self.executor.now() - began,
            sighting: None,
        };
        let Statement { answer, trust, .. } = &conclusion.statement;
        match setback {
            Some(setback) => Err(Setback { error: Error::failed(format!("{}\n{answer}", setback.error)), ..setback }),
            None if *trust == Trust::Invalid || measured.result().has_only_invalid_points() => {
                Err(Error::failed(answer).into())
            }
            None => Ok(measured),
        }
    }

    fn moment(&mut self, scope: &RunContext) -> Moment<'_> {
        Moment { now: self.executor.now(), deadline: scope.deadline, observer: self.observer }
    }
}

fn note_early_end(conclusion: &mut Conclusion, setback: &Setback, planner: &Planner) {
    let limit = if planner.limits.time_budget.is_some() { "--time-budget" } else { "its time limit" };
    match setback.cause {
        Cause::Interrupted => conclusion.cut_short("It was interrupted.", Trust::Suspect),
        Cause::OutOfTime => conclusion.cut_short(&format!("It ended early, at {limit}."), Trust::Suspect),
        Cause::Error | Cause::NoStart => {
            let error = setback.error.to_string();
            conclusion
                .cut_short(&format!("It ended early: {}", error.lines().next().unwrap_or_default()), Trust::Invalid);
        }
    }
}
