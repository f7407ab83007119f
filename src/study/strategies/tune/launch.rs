//! Measures one launch of the engine: a screening and a run at the user's load, or a search for its capacity.

use super::failures;
use super::sizes::Sizes;
use crate::analysis::{Latency, Limit, Total};
use crate::error::Result;
use crate::results::{Aim, Failure, FoundCapacity, Measured, Score, metric_of};
use crate::settings::CapacitySettings;
use crate::study::moment::Moment;
use crate::study::order::Order;
use crate::study::planner::Planner;
use crate::study::strategies::capacity::Capacity;
use crate::study::strategy::{Action, Strategy, Study};
use std::time::Duration;

/// A setting is dropped if its screening has less than this share of the leader's merit. Latencies are noisier.
const FAR_BEHIND: f64 = 0.7;
const FAR_SLOWER: f64 = 0.33;
/// Of the requests that missed the limits, this share counts for the merit, and less the further they missed.
const NEAR_MISSES: f64 = 0.05;

pub struct Launch {
    aim: Aim,
    pub devices: usize,
    way: Way,
    leader: Option<Leader>,
    /// Each of its runs has the arrivals of this repeat.
    repeat: Option<u32>,
    /// The merit of its screening.
    pub screened: Option<f64>,
    pub took: Duration,
    pub outcome: Option<Result<Score, Failure>>,
}

enum Way {
    AtLoad(Box<Planner>),
    Capacity(Box<Capacity>),
}

/// The best trial so far, which a poor one is dropped for.
#[derive(Clone)]
pub struct Leader {
    pub score: Score,
    pub screened: Option<f64>,
}

impl Launch {
    /// `capacity` is given where that is the aim, with the load to start from.
    pub fn new(
        planner: Planner,
        aim: Aim,
        devices: usize,
        capacity: Option<(&CapacitySettings, Option<f64>)>,
        leader: Option<Leader>,
        repeat: Option<u32>,
    ) -> Result<Self> {
        let way = match capacity {
            None => Way::AtLoad(planner.into()),
            Some((settings, start)) => Way::Capacity(Capacity::new(planner, settings)?.starting_at(start).into()),
        };
        Ok(Self { aim, devices, way, leader, repeat, screened: None, took: Duration::ZERO, outcome: None })
    }

    pub fn planner(&self) -> &Planner {
        match &self.way {
            Way::AtLoad(planner) => planner,
            Way::Capacity(search) => search.planner(),
        }
    }

    pub fn foreseen(mut self, sizes: &Sizes) -> Result<Vec<Order>> {
        match &mut self.way {
            Way::AtLoad(planner) => Ok(vec![order_at_load(planner, sizes, sizes.screening.is_some(), self.repeat)?]),
            Way::Capacity(search) => search.foreseen(),
        }
    }

    /// `None` if it has come to its outcome with no further run.
    pub fn next(&mut self, sizes: &Sizes, moment: &mut Moment) -> Result<Option<Order>> {
        let is_screening = sizes.screening.is_some() && self.screened.is_none();
        // The time is planned for whole launches, and not within one.
        let mut timeless = Moment { now: moment.now, deadline: None, observer: moment.observer };
        let order = match &mut self.way {
            Way::AtLoad(planner) => order_at_load(planner, sizes, is_screening, self.repeat)?,
            Way::Capacity(search) => {
                let Some(Action::Run(order)) = search.next(&mut timeless)? else {
                    self.outcome = self.capacity_score(false).map(Ok);
                    return Ok(None);
                };
                *order
            }
        };
        Ok(Some(Order { keeps_setback: true, ..order }))
    }

    pub fn learn(&mut self, run: Measured, sizes: &mut Sizes, moment: &mut Moment) -> Result<()> {
        self.took += run.took;
        let is_probe = matches!(self.way, Way::Capacity(_)) && run.figure_from_due(Total::Completed) != Some(0.0);
        if let Some(failure) = failures::of_run(&run, is_probe || run.response.was_stopped) {
            self.outcome = Some(Err(failure));
            return Ok(());
        }
        match &mut self.way {
            Way::Capacity(search) => {
                if let Err(error) = search.learn(run, moment) {
                    self.outcome = Some(Err(failures::of_setback(&error.into())));
                } else if self.is_surely_behind() {
                    self.outcome = self.capacity_score(true).map(Ok);
                }
            }
            Way::AtLoad(planner) => {
                planner.tell(&run, "", moment);
                let figure = self.figure_of(&run)?;
                if sizes.screening.is_some() && self.screened.is_none() {
                    sizes.settle(&run);
                    self.learn_from_screening(run, figure);
                } else {
                    let merit = self.merit_of(figure + self.credit_for_misses(&run));
                    self.outcome = Some(Ok(Score { figure, merit, was_dropped: false, limit: limit_of(&run), run }));
                }
            }
        }
        Ok(())
    }

    fn figure_of(&self, run: &Measured) -> Result<f64> {
        let metric = run.metric_from_due(self.aim.metric);
        Ok(run.result().figure(metric_of(run.result(), &metric.to_string(), "--metric")?).unwrap_or(0.0))
    }

    fn merit_of(&self, figure: f64) -> f64 {
        let judged = self.aim.judged(figure, self.devices);
        if self.aim.metric.is_higher_better() { judged } else { 1.0 / judged.max(1e-9) }
    }

    /// So that the search has a way to go where no request is within the limits.
    fn credit_for_misses(&self, run: &Measured) -> f64 {
        if self.aim.metric != Total::RequestGoodput {
            return 0.0;
        }
        let missed = 1.0 - run.figure_from_due(Total::GoodShare).unwrap_or(1.0);
        NEAR_MISSES * missed * run.figure_from_due(Total::RequestThroughput).unwrap_or(0.0) / self.strain(run).powi(2)
    }

    /// Its worst mean latency as a multiple of that one's limit, and at least 1.
    fn strain(&self, run: &Measured) -> f64 {
        let limits = self.planner().base.metrics.goodput.iter();
        let each = limits.filter_map(|slo| Some(run.figure_from_due(Latency::from(slo.metric).mean())? / slo.limit_ms));
        each.fold(1.0, f64::max)
    }

    /// The opening wave spoils a short run's goodput, so its throughput stands in as the most that it could be.
    fn learn_from_screening(&mut self, run: Measured, figure: f64) {
        let is_goodput = self.aim.metric == Total::RequestGoodput;
        let stand_in = run.figure_from_due(Total::RequestThroughput).filter(|_| is_goodput);
        let screened = self.merit_of(stand_in.unwrap_or(figure));
        self.screened = Some(screened);
        let Some(Leader { score: leader, screened: Some(leaders) }) = &self.leader else { return };
        let good_share = leader.run.figure_from_due(Total::GoodShare).filter(|_| is_goodput).unwrap_or(1.0);
        let share = screened / (leaders * good_share);
        let is_higher_better = self.aim.metric.is_higher_better();
        if self.aim.metric != Total::GoodShare && share < if is_higher_better { FAR_BEHIND } else { FAR_SLOWER } {
            let merit = leader.merit * share / if is_goodput { self.strain(&run) } else { 1.0 };
            let figure = if is_higher_better { merit / self.merit_of(1.0) } else { 1.0 / merit };
            self.outcome = Some(Ok(Score { figure, merit, was_dropped: true, limit: limit_of(&run), run }));
        }
    }

    fn found(&self) -> Option<&FoundCapacity> {
        if let Way::Capacity(search) = &self.way { Some(search.found()) } else { None }
    }

    fn is_surely_behind(&self) -> bool {
        let answer = self.found().map(|found| found.search.answer()).filter(|answer| answer.best.is_some());
        let most = answer.and_then(|answer| answer.high).map(|high| self.merit_of(high));
        most.zip(self.leader.as_ref()).is_some_and(|(most, leader)| most < leader.score.merit)
    }

    /// By all its probes, which is finer than the highest load that passed.
    fn capacity_score(&self, was_dropped: bool) -> Option<Score> {
        let found = self.found()?;
        let run = found.best().or(found.hopeless.as_ref()).or(found.probes.last())?.clone();
        let figure = found.search.likeliest().unwrap_or(0.0);
        let limit = limit_of(found.limit().unwrap_or(&run));
        Some(Score { figure, merit: self.merit_of(figure), was_dropped, limit, run })
    }
}

fn order_at_load(planner: &mut Planner, sizes: &Sizes, is_screening: bool, repeat: Option<u32>) -> Result<Order> {
    let overrides = sizes.screening.clone().filter(|_| is_screening).unwrap_or_else(|| sizes.full.clone());
    let mut order = planner.order(overrides, None, repeat)?;
    let (words, ending) = if is_screening { ("screening", "_screening.json.scout") } else { ("in full", ".json") };
    order.words = words.into();
    order.warms_next = is_screening;
    order.part.name = planner.name.clone();
    order.file_name = format!("{}{ending}", planner.name);
    Ok(order)
}

fn limit_of(run: &Measured) -> Option<Limit> {
    Some(run.result().diagnosis()?.limit)
}
