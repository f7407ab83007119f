//! The same run, again and again.

use crate::error::Result;
use crate::results::{Findings, Measured, RepeatedRuns};
use crate::settings::RepeatSettings;
use crate::study::forecast::forecast;
use crate::study::moment::Moment;
use crate::study::order::Order;
use crate::study::planner::Planner;
use crate::study::strategy::{Action, Outline, Strategy, Study};
use crate::words::{counted, time_words};

pub struct Repeats {
    planner: Planner,
    made: RepeatedRuns,
}

impl Repeats {
    pub fn new(planner: Planner, settings: &RepeatSettings) -> Result<Self> {
        planner.check_ceiling()?;
        Ok(Self { planner, made: RepeatedRuns::new(settings) })
    }

    fn may_stop_early(&self) -> bool {
        self.made.settings.until_precision.is_some()
    }
}

impl Strategy for Repeats {
    fn next(&mut self, _: &mut Moment) -> Result<Option<Action>> {
        if self.made.are_enough() {
            return Ok(None);
        }
        let most = self.made.settings.most_runs();
        let number = self.made.runs.len() as u32 + 1;
        let mut order = self.planner.order(Vec::new(), None, Some(number))?;
        order.words = format!("Run {number} of {}{most}", if self.may_stop_early() { "up to " } else { "" });
        if let Some(last) = self.made.runs.last() {
            let left = time_words(last.took.as_secs_f64() * f64::from(most + 1 - number));
            order.words += &format!("; at most about {left} left");
        }
        Ok(Some(order.into()))
    }

    fn learn(&mut self, run: Measured, moment: &mut Moment) -> Result<()> {
        self.planner.tell(&run, "", moment);
        self.made.add(run)
    }
}

impl Study for Repeats {
    fn outline(&self) -> Result<Outline> {
        let most = self.made.settings.most_runs();
        let widest = vec![self.planner.base.clone()];
        let up_to = if self.may_stop_early() { "Up to " } else { "" };
        Ok(Outline {
            forecast: format!("{up_to}{}: {}.", counted(most as usize, "run"), forecast(&widest, most)),
            widest,
            open_end: self.may_stop_early().then_some("It stops as soon as the figures are precise enough."),
        })
    }

    fn foreseen(&self) -> Result<Vec<Order>> {
        let mut planner = self.planner.clone();
        (1..=self.made.settings.most_runs()).map(|number| planner.order(Vec::new(), None, Some(number))).collect()
    }

    fn findings(&self) -> Result<Option<Findings>> {
        Ok(Some(Findings::Repeats(self.made.clone())))
    }

    fn planner(&self) -> &Planner {
        &self.planner
    }
}
