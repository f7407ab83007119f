//! One run that a strategy asks for, and what may keep it from giving a result.

use crate::analysis::{LoadResponse, Sighting};
use crate::error::Error;
use crate::results::{AnalysedRun, Measured, NamedResult, RunResult, SavedAt, SuitePart};
use crate::run::RunContext;
use crate::settings::RunSpec;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct Order {
    pub spec: RunSpec,
    pub part: SuitePart,
    pub file_name: String,
    /// Such as `[3]`.
    pub label: String,
    /// What the user is told of it.
    pub words: String,
    pub context: RunContext,
    /// It is not begun unless there is time for all of its schedule.
    pub needs_whole_time: bool,
    /// It is of no use without the run that follows it at once.
    pub is_first_of_pair: bool,
    /// The run after it would be cold without it, so a resumed study makes both.
    pub warms_next: bool,
    /// Its strategy goes on after a failure, so a resumed one must hear of that again.
    pub keeps_setback: bool,
}

impl Order {
    /// What its strategy learns of the run.
    pub fn measured(&self, outcome: &AnalysedRun, saved: Option<SavedAt>, took: Duration) -> Measured {
        let AnalysedRun { run, summary, verdict, settings, .. } = outcome;
        let result = RunResult::of(outcome, saved.as_ref().and_then(|saved| saved.records_file.as_deref()));
        Measured {
            named: NamedResult { part: self.part.clone(), result: result.into() },
            path: saved.map(|saved| saved.path),
            response: LoadResponse::of(run, summary, verdict, settings, self.context.attainment),
            took,
            sighting: self
                .context
                .is_sighted
                .then(|| Sighting::of(run, summary, &settings.load))
                .flatten()
                .map(Arc::new),
        }
    }
}

/// What became of an order.
pub type Attempt = Result<Measured, Setback>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Error,
    /// An engine was launched, and never became ready.
    NoStart,
    OutOfTime,
    Interrupted,
}

#[derive(Debug, Clone)]
pub struct Setback {
    pub cause: Cause,
    pub error: Error,
    /// Of a run that was cut short.
    pub partial: Option<Box<Measured>>,
}

impl Setback {
    pub fn new(cause: Cause, error: Error) -> Self {
        Self { cause, error, partial: None }
    }

    pub fn out_of_time() -> Self {
        Self::new(Cause::OutOfTime, Error::failed("the time was up"))
    }

    pub fn interrupted() -> Self {
        Self::new(Cause::Interrupted, Error::failed("it was interrupted"))
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::new(Cause::Error, error)
    }
}
