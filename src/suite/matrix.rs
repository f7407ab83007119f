//! A suite as a strategy: its steps in order, each on its server. A failed one does not stop the rest.

use super::estimate::Estimate;
use super::steps::Step;
use crate::error::{Error, Result};
use crate::results::{Collection, Measured, ResultRow, RunResult, State, change_of_server};
use crate::run::RunContext;
use crate::server::Demand;
use crate::study::{Action, Cause, Moment, Order, Setback, Strategy};
use crate::words::printable;
use std::collections::HashSet;
use std::time::Instant;

pub struct Matrix<'a> {
    /// One for each row of the results, with what it asks of its server.
    steps: Vec<(&'a Step, Demand)>,
    pub results: Collection,
    fails_fast: bool,
    estimate: Estimate,
    /// The places of the steps that are to be run, and how many of those have been begun.
    queue: Vec<usize>,
    begun: usize,
    /// The places of an earlier run's results, while nothing speaks against them.
    kept: Vec<usize>,
    /// The servers and tests whose first new result has been set against those.
    checked: HashSet<(usize, &'a str)>,
    /// The test in hand, and when its time is up.
    test: Option<(&'a str, Option<Instant>)>,
    /// When the step in hand began, and whether it had to start its server.
    in_hand: Option<(Instant, bool)>,
    running_server: Option<usize>,
    /// A server that would not start, and why.
    broken: Option<(usize, String)>,
    /// For the folder to follow.
    changes: Vec<(usize, RowChange)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowChange {
    /// It has ended, well or not, on its server or for want of that.
    Tried,
    /// It failed for its test's time limit, before it began.
    TooLate,
    /// An earlier run's result is no longer kept.
    Dropped,
}

impl<'a> Matrix<'a> {
    pub fn new(steps: Vec<(&'a Step, Demand)>, results: Collection, estimate: Estimate, fails_fast: bool) -> Self {
        let places = || 0..steps.len();
        let is_due = |&place: &usize| steps[place].0.is_selected && results.rows[place].entry.state == State::NotRun;
        Self {
            queue: places().filter(is_due).collect(),
            kept: places().filter(|&place| results.rows[place].measured().is_some()).collect(),
            steps,
            results,
            fails_fast,
            estimate,
            begun: 0,
            checked: HashSet::new(),
            test: None,
            in_hand: None,
            running_server: None,
            broken: None,
            changes: Vec::new(),
        }
    }

    pub fn step(&self, place: usize) -> &'a Step {
        self.steps[place].0
    }

    pub fn selected_rows(&self) -> impl Iterator<Item = &ResultRow> {
        self.steps.iter().zip(&self.results.rows).filter(|((step, _), _)| step.is_selected).map(|(_, row)| row)
    }

    /// Since this was last asked.
    pub fn take_changes(&mut self) -> Vec<(usize, RowChange)> {
        std::mem::take(&mut self.changes)
    }

    fn last_row(&self) -> Option<&ResultRow> {
        Some(&self.results.rows[self.queue[self.begun.checked_sub(1)?]])
    }

    fn label(&self) -> String {
        format!("[{}/{}]", self.begun, self.queue.len())
    }

    /// A server that has failed once may still be busy with what it was sent.
    fn must_stop_server(&self) -> bool {
        let next_server = self.queue.get(self.begun).map(|&place| self.step(place).server);
        let has_failed = self.last_row().is_some_and(|row| row.entry.state == State::Failed);
        self.running_server.is_some() && (has_failed || self.running_server != next_server)
    }

    /// In words, if the test in hand has met it.
    fn time_limit_reached(&self, step: &Step, now: Instant) -> Option<String> {
        let (_, deadline) = self.test?;
        let limit = step.time_limit.filter(|_| deadline.is_some_and(|deadline| now >= deadline))?;
        Some(format!("the test reached its time limit of {:?}", limit.0))
    }

    /// `None` if it fails before it begins.
    fn begin(&mut self, place: usize, moment: &mut Moment) -> Result<Option<Action>> {
        let (step, demand) = self.steps[place];
        let left =
            self.estimate.words(self.queue[self.begun..].iter().map(|&place| self.step(place)), self.running_server);
        self.begun += 1;
        if self.test.is_none_or(|(name, _)| name != step.part.test) {
            self.test = Some((&step.part.test, step.time_limit.map(|limit| moment.now + limit.0)));
        }
        let too_late = self
            .time_limit_reached(step, moment.now)
            .map(|late| (format!("{late} before this result"), RowChange::TooLate));
        let no_server =
            self.broken.clone().filter(|(server, _)| *server == step.server).map(|(_, why)| (why, RowChange::Tried));
        if let Some((why, change)) = too_late.or(no_server) {
            moment.observer.step(&printable(&format!("{} {}{left}", self.label(), step.part.name)));
            self.results.rows[place].fail(why);
            self.end(place, change, moment);
            return Ok(None);
        }

        let starts_server = self.running_server.replace(step.server).is_none();
        self.in_hand = Some((moment.now, starts_server));
        let deadline = self.test.and_then(|(_, deadline)| deadline);
        let order = Box::new(Order {
            spec: step.settings()?,
            part: step.part.clone(),
            file_name: format!("{}.json", step.stem),
            label: self.label(),
            words: format!("{}{left}", step.part.name),
            context: RunContext { demand, deadline, notes: step.notes.clone(), ..RunContext::default() },
            needs_whole_time: false,
            is_first_of_pair: false,
            warms_next: false,
            keeps_setback: false,
        });
        Ok(Some(match step.study()? {
            Some(study) => Action::Study(order, study),
            None => Action::Run(order),
        }))
    }

    /// Of the step in hand. `fill` says what became of it.
    fn end_attempt(&mut self, moment: &mut Moment, fill: impl FnOnce(&Step, &mut ResultRow)) {
        let Some((began, started_server)) = self.in_hand.take() else { return };
        let place = self.queue[self.begun - 1];
        let step = self.step(place);
        let late = self.time_limit_reached(step, moment.now);
        let took_s = (moment.now - began).as_secs_f64();
        let row = &mut self.results.rows[place];
        fill(step, row);
        row.entry.took_s = Some(took_s);
        if let Some((late, reason)) = late.zip(row.entry.reason.as_mut()) {
            *reason = format!("{late}\n{reason}");
        }
        let new = row.result.clone().filter(|_| row.entry.state == State::Done);
        self.end(place, RowChange::Tried, moment);
        let Some(new) = new else { return };
        let startup_s = new.first_run().engine().and_then(|engine| engine.startup_s);
        self.estimate.learn(step, took_s, startup_s.filter(|_| started_server));
        if self.checked.insert((step.server, &step.part.test)) {
            self.drop_those_of_another_server(new.first_run(), moment);
        }
    }

    fn end(&mut self, place: usize, change: RowChange, moment: &mut Moment) {
        moment.observer.step(&format!("{} {}", self.label(), self.results.rows[place].in_one_line()));
        self.changes.push((place, change));
    }

    /// Only a run shows what a server is now. The kept results that are of another are measured again.
    fn drop_those_of_another_server(&mut self, new: &RunResult, moment: &mut Moment) {
        for place in std::mem::take(&mut self.kept) {
            let step = self.step(place);
            let row = &mut self.results.rows[place];
            let Some(change) = row.measured().and_then(|old| change_of_server(old.first_run(), new)) else {
                self.kept.push(place);
                continue;
            };
            moment.observer.note(&printable(&format!("{} is not kept: the server has changed: {change}", row.name())));
            *row = ResultRow::new(step.part.clone(), step.stem.clone());
            row.entry.reason = Some("its earlier result is of another model or engine".into());
            self.changes.push((place, RowChange::Dropped));
            self.queue.extend(step.will_run().then_some(place));
        }
    }
}

impl Strategy for Matrix<'_> {
    fn next(&mut self, moment: &mut Moment) -> Result<Option<Action>> {
        loop {
            if self.must_stop_server() {
                self.running_server = None;
                return Ok(Some(Action::StopEngine));
            }
            let Some(&place) = self.queue.get(self.begun).filter(|_| !moment.is_late()) else { return Ok(None) };
            let has_failed = self.last_row().is_some_and(ResultRow::is_failure) || !self.results.troubles.is_empty();
            if self.fails_fast && has_failed {
                for &place in &self.queue[self.begun..] {
                    self.results.rows[place].entry.reason = Some("--fail-fast ended the suite before it".into());
                }
                return Ok(None);
            }
            if let Some(action) = self.begin(place, moment)? {
                return Ok(Some(action));
            }
        }
    }

    fn learn(&mut self, run: Measured, moment: &mut Moment) -> Result<()> {
        self.end_attempt(moment, |step, row| step.judge(row, run.named.result));
        Ok(())
    }

    fn learn_setback(
        &mut self,
        Setback { cause, error, partial }: Setback,
        moment: &mut Moment,
    ) -> Result<(), Setback> {
        match (cause, &partial) {
            (Cause::NoStart, _) => self.broken = self.running_server.map(|server| (server, error.to_string())),
            // The run had ended, so the error is of what came after it.
            (Cause::Error, Some(_)) => self.learn_cleanup_error(error.clone(), moment)?,
            _ => {}
        }
        self.end_attempt(moment, |step, row| match partial {
            _ if cause == Cause::Interrupted => row.end_as(State::NotRun, Some("it was interrupted".into())),
            Some(run) => step.judge(row, run.named.result),
            None => row.fail(error.to_string()),
        });
        Ok(())
    }

    fn learn_cleanup_error(&mut self, error: Error, moment: &mut Moment) -> Result<()> {
        moment.observer.step(&format!("error: {error}"));
        self.results.troubles.push(error.to_string());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Total;
    use crate::run::Notes;
    use crate::settings::parse;
    use crate::study::pretend::{Pretend, STOP};
    use crate::study::{Driver, NoArchive};
    use crate::suite::{Source, Suite};

    /// Each test has the engine, and the keys after its name.
    fn run(tests: &[&str], server: &mut Pretend, fails_fast: bool) -> Vec<ResultRow> {
        let text = tests.iter().map(|test| format!("[[test]]\nengine = 'sim'\nname = {test}\n")).collect();
        let settings = parse(["s.toml", "--select", ""]).unwrap();
        let suite = Suite::of(vec![Source { path: "s.toml".into(), text }], &settings, Vec::new()).unwrap();
        let rows = suite.steps.iter().map(|step| ResultRow::new(step.part.clone(), step.stem.clone())).collect();
        let steps = suite.steps.iter().map(|step| (step, Demand::default())).collect();
        let mut matrix =
            Matrix::new(steps, Collection { rows, ..Collection::default() }, Estimate::default(), fails_fast);
        let mut driver = Driver { executor: server, observer: &mut Notes::default() };
        driver.drive(&mut matrix, &mut NoArchive, &RunContext::default()).unwrap();
        matrix.results.rows
    }

    fn states(rows: &[ResultRow]) -> Vec<State> {
        rows.iter().map(|row| row.entry.state).collect()
    }

    const THREE_RATES: &str = "'a'\nmatrix = { request-rate = [1, 2, 3] }";

    #[test]
    fn a_server_stays_up_for_its_loads_unless_one_has_failed() {
        let mut server = Pretend::new(10.0);
        server.script =
            Box::new(|_, place, run| if place == 0 { Err(Error::failed("refused").into()) } else { Ok(run) });
        let rows = run(&[THREE_RATES, "'b'"], &mut server, false);
        assert_eq!(server.log, ["a_qps_1", STOP, "a_qps_2", "a_qps_3", STOP, "b", STOP]);
        assert_eq!(states(&rows), [State::Failed, State::Done, State::Done, State::Done]);
    }

    #[test]
    fn a_server_that_would_not_start_is_not_started_for_its_other_loads() {
        let mut server = Pretend::new(10.0);
        let no_start = || Err(Setback::new(Cause::NoStart, Error::failed("no memory")));
        server.script = Box::new(move |order, _, run| if order.part.test == "a" { no_start() } else { Ok(run) });
        let rows = run(&[THREE_RATES, "'b'"], &mut server, false);
        assert_eq!(server.log, ["a_qps_1", STOP, "b", STOP]);
        assert_eq!(rows[2].entry.reason.as_deref(), Some("no memory"));
    }

    #[test]
    fn a_time_limit_is_for_a_whole_test_and_fail_fast_ends_the_suite() {
        let limited = format!("{THREE_RATES}\ntime-limit = 15");
        let rows = run(&[&limited, "'b'"], &mut Pretend::new(10.0), false);
        assert_eq!(states(&rows), [State::Done, State::Done, State::Failed, State::Done]);
        let rows = run(&[&limited, "'b'"], &mut Pretend::new(10.0), true);
        assert_eq!(states(&rows), [State::Done, State::Done, State::Failed, State::NotRun]);
    }

    #[test]
    fn a_search_is_one_result_with_its_assertions_on_one_start_of_its_server() {
        let test = "'c'\nbenchmark = 'capacity'\nvary = 'concurrency'\ngoodput = 'ttft:9'\nrepeats = 2\n\
                    slo = ['capacity >= 5', 'capacity >= 6']";
        let mut server = Pretend::new(10.0);
        let rows = run(&[test], &mut server, false);
        assert_eq!(server.log.iter().filter(|name| *name == STOP).count(), 1);
        for row in &rows {
            assert_eq!(row.measured().unwrap().figure(Total::Capacity), Some(5.0));
            assert_eq!(Vec::from_iter(row.entry.checks.iter().map(|check| check.met)), [true, false]);
        }
    }

    #[test]
    fn a_sweeps_assertion_is_missed_at_the_load_that_misses_it() {
        let test = "'s'\nbenchmark = 'sweep'\nmax-concurrency = [1, 4, 16]\nslo = ['mean_e2el_ms < 600', 'knee >= 4']";
        let points = run(&[test], &mut Pretend::new(10.0), false).remove(0).spread();
        let outcomes = Vec::from_iter(points.iter().map(|row| (row.entry.part.name.as_str(), row.missed_checks())));
        assert_eq!(outcomes, [("s_concurrency_1", false), ("s_concurrency_4", false), ("s_concurrency_16", true)]);
    }
}
