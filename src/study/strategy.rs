//! What the driver asks of a strategy. A strategy reads no clock, file or socket, so it is tested with none.

use super::moment::Moment;
use super::order::{Order, Setback};
use super::planner::Planner;
use crate::error::{Error, Result};
use crate::results::{Findings, Measured};
use crate::settings::RunSpec;

pub trait Strategy {
    /// `None` when it has nothing more to ask.
    fn next(&mut self, moment: &mut Moment) -> Result<Option<Action>>;

    /// The result of the last order.
    fn learn(&mut self, run: Measured, moment: &mut Moment) -> Result<()>;

    /// The last order gave no whole result. Giving the setback back ends the strategy.
    fn learn_setback(&mut self, setback: Setback, _: &mut Moment) -> Result<(), Setback> {
        Err(setback)
    }

    /// The engine did not leave the machine as it was. Giving the error back ends the strategy.
    fn learn_cleanup_error(&mut self, error: Error, _: &mut Moment) -> Result<()> {
        Err(error)
    }
}

/// A strategy whose runs answer one question. It can be a test of a suite.
pub trait Study: Strategy {
    fn outline(&self) -> Result<Outline>;

    /// The runs that are known before any has been made.
    fn foreseen(&self) -> Result<Vec<Order>>;

    /// `None` before there are any.
    fn findings(&self) -> Result<Option<Findings>>;

    fn planner(&self) -> &Planner;

    /// Whether the last run is to be made again, and so is none of its results.
    fn has_discarded_last(&self) -> bool {
        false
    }
}

pub struct Outline {
    /// What is to come, and how long it may take.
    pub forecast: String,
    /// To check and download for them, and to size an engine for them, is to do so for all its runs.
    pub widest: Vec<RunSpec>,
    /// What decides its runs beyond those that are foreseen.
    pub open_end: Option<&'static str>,
}

pub enum Action {
    Run(Box<Order>),
    /// An order whose result is that of a whole study.
    Study(Box<Order>, Box<dyn Study>),
    StopEngine,
}

impl From<Order> for Action {
    fn from(order: Order) -> Self {
        Self::Run(order.into())
    }
}
