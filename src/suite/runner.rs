//! Runs a suite's steps in order. A failed one does not stop the rest.

use super::estimate::Estimate;
use super::folder::{Folder, log_name, wait_for_writers};
use super::steps::Step;
use super::{Suite, readiness, resume};
use crate::error::{Error, Result, printable};
use crate::experiment::{Cancel, Finished, Observer, Point, Session};
use crate::report::{self, Collection, Entry, Ledger, Row, Saved, State};
use crate::server::Demand;
use crate::settings::{Benchmark, Dialect, Format, Settings, SuiteSettings};
use serde_json::json;
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// The reports are written again after a result, unless that would take over this share of the time.
const REPORTING_SHARE: u32 = 20;

pub struct Ended {
    pub collection: Collection,
    /// Among the selected results, or in cleaning up.
    pub has_failures: bool,
    /// Of writing the reports, which loses no result.
    pub written: Result<()>,
}

struct Runner<'a> {
    settings: &'a SuiteSettings,
    cancel: &'a Cancel,
    observer: &'a mut dyn Observer,
    session: Session,
    folder: Folder,
    collection: Collection,
    estimate: Estimate,
    /// The test in hand, and when its time is up.
    test: Option<(&'a str, Option<Instant>)>,
    /// The server that is up, and its log.
    running: Option<(usize, String)>,
    /// A server that would not start, and why.
    broken: Option<(usize, Row)>,
    next_report: Instant,
    is_resumed: bool,
}

pub fn run(suite: &mut Suite, settings: &SuiteSettings, cancel: &Cancel, observer: &mut dyn Observer) -> Result<Ended> {
    let folder = Folder::open(settings.folder())?;
    let earlier = Ledger::read(&folder.path)?.map(|ledger| ledger.entries).unwrap_or_default();
    let is_finished = |step: &Step| settings.resume && folder.path.join(format!("{}.json", step.stem)).exists();
    let demands = readiness::get_ready(&mut suite.steps, &is_finished, observer)?;
    if settings.resume && earlier.is_empty() {
        observer.note(&format!("{} holds no suite to resume, so all is run", folder.path.display()));
    }
    wait_for_writers(&folder.path, &mut |words| observer.step(words))?;
    let mut notes = Vec::new();
    let rows = resume::opening_rows(&folder, &suite.steps, &earlier, settings.resume, &mut notes)?;
    let hint = if settings.resume || settings.moves.is_some() { "" } else { "; --resume would have kept its results" };
    notes.extend(folder.earlier().map(|to| format!("moved files of an earlier run to {}{hint}", to.display())));
    for format in Format::ALL {
        notes.extend(report::make_room(&report::page_path(&folder.path, format), report::Made::Report(format))?);
    }
    notes.iter().for_each(|note| observer.note(note));
    let parts = suite.steps.iter().zip(demands).zip(rows);
    let (steps, rows): (Vec<_>, _) = parts.filter_map(|(step, row)| Some((step, row?))).unzip();

    let is_resumed = settings.resume && !earlier.is_empty();
    let timed = earlier.into_iter().filter(|entry| entry.state == State::Done);
    let mut estimate = Estimate::default();
    estimate.earlier_s = timed.filter_map(|entry| Some((entry.part.name, entry.took_s?))).collect();
    let mut runner = Runner {
        settings,
        cancel,
        observer,
        session: Session::new(cancel),
        folder,
        collection: Collection { title: suite.title.clone(), rows, ..Collection::default() },
        estimate,
        test: None,
        running: None,
        broken: None,
        next_report: Instant::now(),
        is_resumed,
    };
    let outcome = runner.run_all(&steps);
    runner.stop_server();
    runner.collection.troubles.extend(outcome.err().map(|error| error.to_string()));
    runner.next_report = Instant::now();
    let (written, collection) = (runner.record(), runner.collection);
    let is_failure = |((step, _), row): (&(&Step, _), &Row)| step.is_selected && row.is_failure();
    let has_failures = steps.iter().zip(&collection.rows).any(is_failure) || !collection.troubles.is_empty();
    Ok(Ended { collection, has_failures, written })
}

impl<'a> Runner<'a> {
    /// An error is one of the folder's, after which no result could be kept.
    fn run_all(&mut self, steps: &[(&'a Step, Demand)]) -> Result<()> {
        self.record()?;
        let rows =
            || steps.iter().zip(&self.collection.rows).enumerate().filter(|(_, ((step, _), _))| step.is_selected);
        let mut waiting: Vec<usize> =
            rows().filter(|(_, (_, row))| row.entry.state == State::NotRun).map(|r| r.0).collect();
        for (_, (_, row)) in rows().filter(|(_, (_, row))| row.entry.state != State::NotRun) {
            let why =
                row.entry.reason.as_ref().map_or("is finished already".into(), |why| format!("is skipped: {why}"));
            self.observer.step(&printable(&format!("{} {why}", row.name())));
        }
        let is_kept = |place: &usize| self.collection.rows[*place].measured().is_some();
        let mut kept = Vec::from_iter((0..steps.len()).filter(is_kept));
        let mut checked = HashSet::new();
        for done in 0.. {
            let Some(&place) = waiting.get(done) else { break };
            let (step, demand) = steps[place];
            if self.running.as_ref().is_some_and(|(server, _)| *server != step.server) {
                self.stop_server();
            }
            let has_failed = done > 0 && self.collection.rows[waiting[done - 1]].is_failure();
            if self.cancel.exit_status().is_some() || self.settings.deadline.is_some_and(|end| Instant::now() >= end) {
                break;
            } else if self.settings.fail_fast && (has_failed || !self.collection.troubles.is_empty()) {
                let why = Some("--fail-fast ended the suite before it".to_owned());
                waiting[done..].iter().for_each(|&place| self.collection.rows[place].entry.reason = why.clone());
                break;
            }
            let running = self.running.as_ref().map(|(server, _)| *server);
            let left = self.estimate.words(waiting[done..].iter().map(|&place| steps[place].0), running);
            let label = format!("[{}/{}]", done + 1, waiting.len());
            self.observer.step(&printable(&format!("{label} {}{left}", step.part.name)));
            let settings = step.settings()?;
            self.observer.next_run(&label, &settings);
            let mut row = self.collection.rows[place].clone();
            self.run_step(step, settings, demand, &mut row)?;
            self.observer.step(&format!("{label} {}", report::one_line(&row)));
            if let Some(new) = row.measured().filter(|_| checked.insert((step.server, &step.part.test))) {
                waiting.extend(self.drop_those_of_another_server(&mut kept, new, steps)?);
            }
            self.collection.rows[place] = row;
            self.record()?;
        }
        Ok(())
    }

    /// Only a run shows what a server is now. Returns the places of the kept results that are to be measured again.
    fn drop_those_of_another_server(
        &mut self,
        kept: &mut Vec<usize>,
        new: &Saved,
        steps: &[(&Step, Demand)],
    ) -> Result<Vec<usize>> {
        let mut again = Vec::new();
        for place in std::mem::take(kept) {
            let (step, row) = (steps[place].0, &mut self.collection.rows[place]);
            let Some(change) = row.measured().and_then(|old| resume::other_server(old, new)) else {
                kept.push(place);
                continue;
            };
            self.observer.note(&printable(&format!("{} is not kept: the server has changed: {change}", row.name())));
            self.folder.set_aside(&step.stem)?;
            let reason = Some("its earlier result is of another model or engine".into());
            let entry = Entry { part: step.part.clone(), stem: step.stem.clone(), reason, ..Entry::default() };
            *row = Row { entry, ..Row::default() };
            again.extend(step.will_run().then_some(place));
        }
        Ok(again)
    }

    fn run_step(&mut self, step: &'a Step, settings: Settings, demand: Demand, row: &mut Row) -> Result<()> {
        let began = Instant::now();
        if self.test.is_none_or(|(name, _)| name != step.part.test) {
            self.test = Some((&step.part.test, step.time_limit.map(|limit| began + limit.0)));
        }
        let deadline = self.test.and_then(|(_, deadline)| deadline);
        let late = || {
            let limit = step.time_limit.filter(|_| deadline.is_some_and(|deadline| Instant::now() >= deadline));
            limit.map(|limit| format!("the test reached its time limit of {:?}", limit.0))
        };
        match (&self.broken, late()) {
            (_, Some(late)) => row.fail(format!("{late} before this result")),
            (Some((server, first)), _) if *server == step.server => {
                row.fail(first.entry.reason.clone().unwrap_or_default());
                row.entry.log = first.entry.log.clone();
            }
            _ => {
                let (suite, notes, is_resumed) = (Some(step.part.clone()), step.notes.clone(), self.is_resumed);
                self.measure(
                    step,
                    settings,
                    Point {
                        demand,
                        deadline: deadline.into_iter().chain(self.settings.deadline).min(),
                        suite,
                        notes,
                        is_resumed,
                        attainment: None,
                        paces_warm_up: false,
                        has_fresh_text: false,
                    },
                    row,
                )?;
                if let Some((late, reason)) = late().zip(row.entry.reason.as_mut()) {
                    *reason = format!("{late}\n{reason}");
                }
            }
        }
        if row.entry.state != State::Failed {
            return Ok(());
        }
        // A server that has failed once may still be busy with what it was sent.
        self.stop_server();
        self.folder.write_reason(&step.stem, row.entry.reason.as_deref().unwrap_or_default())
    }

    fn measure(&mut self, step: &Step, mut settings: Settings, point: Point, row: &mut Row) -> Result<()> {
        let (began, mut notes) = (Instant::now(), Vec::new());
        self.folder.aim(&mut settings, &step.stem);
        let outcome = self.session.run(settings, Some(point), self.observer);
        let has_started = self.folder.path.join(log_name(&step.stem)).exists();
        if has_started || self.running.is_none() {
            self.running = Some((step.server, log_name(&step.stem)));
        }
        row.entry.log = self.running.clone().map(|(_, log)| log).filter(|log| self.folder.path.join(log).exists());
        let startup_s = outcome.as_ref().ok().and_then(|done| done.outcome.setup.engine.as_ref()?.startup_s);
        let kept = outcome.and_then(|finished| self.keep_texts(step, finished));
        match (self.folder.settle(&step.stem, &mut notes)?, kept) {
            (Some(saved), kept) => {
                notes.extend(kept.err().map(|error| error.to_string()));
                step.judge(row, saved);
            }
            (None, kept) => row.fail(kept.err().unwrap_or(Error::failed("it saved no result")).to_string()),
        }
        notes.iter().for_each(|note| self.observer.note(note));
        row.entry.took_s = Some(began.elapsed().as_secs_f64());
        if row.entry.state == State::Done {
            self.estimate.learn(step, began.elapsed().as_secs_f64(), startup_s.filter(|_| has_started));
        } else if self.cancel.exit_status().is_some() {
            (row.entry.state, row.entry.reason, row.saved) = (State::NotRun, Some("it was interrupted".into()), None);
        } else if self.session.failed_to_start() {
            self.broken = Some((step.server, row.clone()));
        }
        Ok(())
    }

    fn keep_texts(&self, step: &Step, Finished { outcome, saved }: Finished) -> Result<()> {
        self.folder.write_summary(&step.stem, &report::console(&outcome))?;
        if step.dialect == Some(Dialect::Vllm) {
            // Its report passes over a result that has no such file.
            let (client, engine) =
                (&outcome.setup.command, outcome.setup.engine.as_ref().map(|engine| &engine.command));
            let hardware = outcome.summary.hardware.as_ref();
            let names: Vec<_> =
                hardware.iter().flat_map(|h| h.used_devices()).map(|f| f.device.name.as_str()).collect();
            let mut commands = match step.outline.benchmark {
                Benchmark::Serve => json!({"server_command": engine.map_or("", |e| e), "client_command": client}),
                other => json!({format!("{}_command", other.name()): engine.unwrap_or(client)}),
            };
            let otherwise = if hardware.is_some() { "cpu" } else { "unknown" };
            commands["gpu_type"] = if names.is_empty() { otherwise.into() } else { names.join("\n").into() };
            self.folder.write_beside(&step.stem, "commands", &commands.to_string())?;
        }
        saved.map(drop)
    }

    fn stop_server(&mut self) {
        self.running = None;
        if let Err(error) = self.session.close(self.observer) {
            self.observer.step(&format!("error: {error}"));
            self.collection.troubles.push(error.to_string());
        }
    }

    /// Brings the ledger and the reports up to date, so that they are true whenever the suite is killed.
    fn record(&mut self) -> Result<()> {
        let began = Instant::now();
        Ledger::write(&self.collection, &self.folder.path)?;
        if began >= self.next_report {
            for format in Format::ALL {
                report::write_page(&self.collection, format, &report::page_path(&self.folder.path, format))?;
            }
            let took = began.elapsed().saturating_sub(Duration::from_millis(250));
            self.next_report = Instant::now() + took * REPORTING_SHARE;
        }
        Ok(())
    }
}
