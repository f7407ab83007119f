//! Several runs that answer one question. They share a server but not its caches, and all is saved after each.

mod capacity;
mod repeats;
mod rounds;
mod sweep;

pub use rounds::is_server;

use super::{Finished, Observer, Point, Session, rehearse};
use crate::analysis::{Finding, Latency, Pace, SCOUT_STREAMS, Standing, pace_of, upset_of};
use crate::error::{Error, Result, require};
use crate::experiment::Cancel;
use crate::load;
use crate::record::CutShort;
use crate::report::{self, Conclusion, Measured, Outcome, Reading, Saved, StudyFiles, SuitePart, Tone};
use crate::server::Demand;
use crate::settings::{Limits, Settings, SloMetric, Vary};
use std::time::{Duration, Instant};

/// Where tokpace picks the loads, and the user gives no ceiling.
const USUAL_CEILING: f64 = 1024.0;
/// Of the time budget, this share is kept for stopping and saving, up to the time below.
const RESERVED_SHARE: u32 = 20;
const LONGEST_RESERVE: Duration = Duration::from_secs(30);
/// A launched engine is sized for the longest of this many requests, where the runs' sizes are not known ahead.
const REHEARSED_PROMPTS: u64 = 2_000;
const SCOUT_WAVES: f64 = 2.0;
/// For a running server that went away during the run before.
const TIME_TO_COME_BACK: Duration = Duration::from_secs(30);

/// Flags with their values, in the place of the user's. One with no value is left out.
type Changes = Vec<(&'static str, Option<String>)>;

pub struct Study<'a> {
    base: Settings,
    /// What all its runs have in the place of the user's flags.
    always: Changes,
    limits: Limits,
    cancel: &'a Cancel,
    observer: &'a mut dyn Observer,
    session: Session,
    /// What its runs' names start with.
    name: String,
    files: Option<StudyFiles>,
    deadline: Option<Instant>,
    demand: Demand,
    /// How many runs it has begun.
    count: u64,
    is_out_of_time: bool,
    /// The last run failed while the server had other trouble.
    was_upset: bool,
    /// Why it went no further, and what else is to be said at the end.
    remarks: Vec<String>,
    conclusion: Option<Conclusion>,
}

pub struct Ended {
    /// `None` if no run ended.
    pub conclusion: Option<Conclusion>,
    pub files: Option<StudyFiles>,
    pub errors: Vec<Error>,
}

/// One run to be made.
struct Order {
    settings: Settings,
    part: SuitePart,
    /// What the user is told of it.
    words: String,
    /// With one, it is a probe.
    attainment: Option<f64>,
}

fn set(name: &'static str, value: impl ToString) -> (&'static str, Option<String>) {
    (name, Some(value.to_string()))
}

/// Such as "40 s" or "3 min".
fn time_words(seconds: f64) -> String {
    match seconds {
        ..90.0 => format!("{:.0} s", seconds.max(1.0)),
        ..5400.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// How many replies each of its slots waits for, one after another.
fn waves(run: &Settings) -> f64 {
    let (load, count) = (&run.load, run.arrivals().unwrap_or(1) as f64);
    if load.is_closed_loop() && load.duration.is_none() { (count / load.most_streams() as f64).ceil() } else { 1.0 }
}

/// For these runs, before the server's speed is known.
fn forecast<'a>(runs: impl Iterator<Item = (&'a Settings, u32)>) -> String {
    let each =
        runs.map(|(run, times)| (run.schedule_s().unwrap_or(0.0) * f64::from(times), waves(run) * f64::from(times)));
    let (fixed_s, replies) = each.fold((0.0, 0.0), |all, one| (all.0 + one.0, all.1 + one.1));
    format!(
        "about {} if a reply takes 1 s, and {} if it takes 10 s",
        time_words(fixed_s + replies),
        time_words(fixed_s + replies * 10.0)
    )
}

impl<'a> Study<'a> {
    /// `kind` names its files, unless the settings do.
    pub fn new(
        kind: &str,
        base: Settings,
        limits: Limits,
        cancel: &'a Cancel,
        observer: &'a mut dyn Observer,
    ) -> Result<Self> {
        let deadline =
            limits.time_budget.map(|time| Instant::now() + time.0 - (time.0 / RESERVED_SHARE).min(LONGEST_RESERVE));
        require!(base.dataset.can_be_read_twice(), "several runs read the dataset several times, so it must be a file");
        let given = base
            .output
            .result_filename
            .as_ref()
            .and_then(|path| path.file_stem())
            .map(|stem| stem.to_string_lossy().into());
        let name: String = given.or(base.output.label.clone()).unwrap_or_else(|| kind.into());
        let name = name[..name.floor_char_boundary(120)].replace(|c: char| c == '/' || c.is_control(), "_");
        let saves = base.output.saves() && !base.output.dry_run;
        let files = saves.then(|| StudyFiles::choose(&base.output, &name)).transpose()?;
        let (session, (demand, remarks)) = (Session::new(cancel), Default::default());
        Ok(Self {
            base,
            always: Vec::new(),
            limits,
            cancel,
            observer,
            session,
            name,
            files,
            deadline,
            demand,
            count: 0,
            is_out_of_time: false,
            was_upset: false,
            remarks,
            conclusion: None,
        })
    }

    /// Saves what is known, also after an error, and leaves the machine as it was.
    pub fn end(mut self, outcome: Result<()>) -> Ended {
        let _save_before_exiting = self.cancel.defer();
        let is_interrupted = self.cancel.exit_status().is_some();
        let mut errors = Vec::from_iter(outcome.err().filter(|_| !is_interrupted));
        let why = match errors.first() {
            _ if is_interrupted => Some("It was interrupted.".into()),
            Some(error) => Some(format!("It ended early: {}", error.to_string().lines().next().unwrap_or_default())),
            None => self.is_out_of_time.then(|| "It ended early, at --time-budget.".to_owned()),
        };
        if let Some(conclusion) = &mut self.conclusion {
            conclusion.page.remarks.append(&mut self.remarks);
            if let Some(why) = &why {
                conclusion.page.verdict = format!("{} {why}", conclusion.page.verdict.trim_end());
                conclusion.tone = conclusion.tone.max(if errors.is_empty() { Tone::Doubtful } else { Tone::Bad });
            }
            conclusion.is_complete = why.is_none();
            errors.extend(self.files.as_ref().and_then(|files| files.save(conclusion).err()));
        } else if self.is_out_of_time {
            errors.push(Error::failed("nothing was measured within --time-budget; raise it, or send less in each run"));
        }
        errors.extend(self.session.close(self.observer).err());
        Ended { conclusion: self.conclusion, files: self.files, errors }
    }

    /// Says what is to come. Returns whether it is to be done.
    fn announce(&mut self, words: &str) -> Result<bool> {
        let budget =
            self.limits.time_budget.map(|time| format!(" It ends within {}.", time_words(time.0.as_secs_f64())));
        let launch = self.base.launch.launches().then_some(" Starting the engine comes on top.");
        self.observer.step(&format!("{words}{}{}", launch.unwrap_or_default(), budget.unwrap_or_default()));
        let moved = self.files.as_mut().map(StudyFiles::clear).transpose()?;
        moved.iter().flatten().for_each(|note| self.observer.note(note));
        Ok(!self.base.output.dry_run)
    }

    fn ceiling(&self, vary: Vary) -> f64 {
        let asked = self.limits.max_load.unwrap_or(USUAL_CEILING);
        if vary == Vary::Rate { asked } else { asked.floor().min(load::most_connections() as f64).max(1.0) }
    }

    /// For a study that does not vary the load.
    fn check_ceiling(&self) -> Result<()> {
        let load = &self.base.load;
        let asked = if load.is_closed_loop() {
            load.most_streams() as f64
        } else {
            load.ramp().map_or(load.request_rate.0, |ramp| ramp.end_rps)
        };
        require!(
            self.limits.max_load.is_none_or(|most| asked <= most),
            "the load of {asked} is above --max-load; lower --request-rate or --max-concurrency"
        );
        Ok(())
    }

    /// A `count` of requests takes the place of the user's bounds on a run.
    fn at_load(&self, vary: Vary, load: f64, count: Option<u64>) -> Changes {
        let mut changes = vec![set(vary.flag(), load)];
        changes.extend((vary == Vary::Concurrency).then_some(("multi-turn-concurrency", None)));
        let count = count.map(|requests| self.base.dataset.prompts_for(requests));
        changes.extend(count.into_iter().flat_map(|count| [set("num-prompts", count), ("duration", None)]));
        changes
    }

    /// Checks the runs, does their downloads, and sizes an engine for all of them.
    fn rehearse(&mut self, runs: &[Settings]) -> Result<()> {
        for run in runs.iter().filter(|run| run.launch.launches()) {
            crate::server::EngineCommand::check_installed(run)?;
            self.demand = self.demand.or(rehearse(run.clone(), self.observer)?.demand);
        }
        Ok(())
    }

    /// The same, where the loads are still to be found. Only a ceiling that the user gave is made room for.
    fn rehearse_any(&mut self, vary: Vary) -> Result<()> {
        let load = &self.base.load;
        require!(
            load.ramp().is_none() && !load.self_timed,
            "a ramp or a trace has its own load; leave it out, or give --no-self-timed"
        );
        require!(
            vary == Vary::Rate || load.request_rate.0.is_infinite(),
            "--request-rate would hold the concurrency down; leave it out, or give --vary rate"
        );
        let changes = match (vary, self.limits.max_load) {
            (Vary::Concurrency, Some(_)) => {
                self.at_load(vary, self.ceiling(vary), Some(REHEARSED_PROMPTS.max(self.ceiling(vary) as u64)))
            }
            (Vary::Concurrency, None) => {
                [self.at_load(Vary::Rate, 1.0, Some(REHEARSED_PROMPTS)), vec![("max-concurrency", None)]].concat()
            }
            (Vary::Rate, _) => self.at_load(vary, 1.0, Some(REHEARSED_PROMPTS)),
        };
        self.rehearse(&[self.base.changed(&changes)?])
    }

    /// Each run gets arrivals of its own, and random text that no cache has.
    fn order(&self, mut changes: Changes, load: Option<(Vary, f64)>, repeat: Option<u32>) -> Result<Order> {
        let (dataset, is_set) =
            (&self.base.dataset, |changes: &Changes, name| changes.iter().any(|change| change.0 == name));
        let is_seeded =
            dataset.dataset_name.has_random_text() && !dataset.has_fresh_text() && !self.base.is_in_process();
        if is_seeded && !is_set(&changes, "text-seed") {
            changes.push(set("text-seed", dataset.text_seed.or(dataset.seed).unwrap_or(0).wrapping_add(self.count)));
        }
        changes.extend(self.always.iter().cloned().chain([("result-filename", None), ("output-json", None)]));
        let mut settings = self.base.changed(&changes)?;
        if let (Pace::Random(_), Some(repeat @ 2..)) = (pace_of(&settings.load), repeat) {
            let first = settings.load.arrival_seed.or(dataset.seed).unwrap_or(0);
            settings = settings.changed(&[set("arrival-seed", first.wrapping_add(u64::from(repeat) - 1))])?;
        }
        let load_name =
            load.map(|(vary, load)| format!("_{}_{load}", SuitePart::load_word(vary.flag()).unwrap_or_default()));
        let part = SuitePart {
            name: [
                self.name.clone(),
                load_name.unwrap_or_default(),
                repeat.map(|n| format!("_run_{n}")).unwrap_or_default(),
            ]
            .concat(),
            test: self.name.clone(),
            matrix: Vec::from_iter(load.map(|(vary, load)| (vary.flag().into(), load.to_string()))),
            repeat: repeat.unwrap_or(1),
            fingerprint: String::new(),
        };
        Ok(Order {
            settings,
            words: load.map_or_else(|| part.name.clone(), |(vary, load)| vary.words(load)),
            part,
            attainment: None,
        })
    }

    /// A short closed loop, to learn the server's pace. It stays under the ceiling on the rate.
    fn scout(&mut self, streams: f64, count: Option<u64>) -> Result<Option<Measured>> {
        let streams = self.base.load.max_concurrency.map_or(streams, |cap| streams.min(cap as f64));
        let mut changes =
            self.at_load(Vary::Concurrency, streams, count.or(Some((streams * SCOUT_WAVES).max(SCOUT_STREAMS) as u64)));
        let ceiling = self.limits.max_load;
        changes.extend([
            ("request-rate", ceiling.map(|most| most.to_string())),
            ("burstiness", ceiling.map(|_| "inf".into())),
            ("arrival-seed", None),
        ]);
        let mut order = self.order(changes, None, None)?;
        (order.words, order.part.name) = (format!("Scouting with {}", Vary::Concurrency.words(streams)), String::new());
        self.run(order)
    }

    fn has_time_for(&self, run: &Settings) -> bool {
        let left_s = self.deadline.map(|end| end.saturating_duration_since(Instant::now()).as_secs_f64());
        left_s.is_none_or(|left_s| run.schedule_s().unwrap_or(0.0) < left_s)
    }

    /// `None` when a signal or the time budget has ended the study. A run with no name is a scout.
    fn run(&mut self, Order { mut settings, part, words, attainment }: Order) -> Result<Option<Measured>> {
        let began = Instant::now();
        self.is_out_of_time |= !self.has_time_for(&settings);
        if self.is_out_of_time || self.cancel.exit_status().is_some() {
            return Ok(None);
        }
        self.count += 1;
        let (label, files) = (format!("[{}]", self.count), self.files.as_ref());
        self.observer.step(&format!("{label} {words}"));
        self.observer.next_run(&label, &settings);
        // Only what ends in .json counts among the study's runs when their folder is read.
        let name = if part.name.is_empty() {
            format!("scout_{}.json.scout", self.count)
        } else {
            format!("{}.json", part.name)
        };
        if self.was_upset && !settings.launch.launches() && !self.base.was_given("ready-check-timeout-sec") {
            settings.target.ready_check_timeout_sec.0 = TIME_TO_COME_BACK;
        }
        settings.output.save_result = files.is_some();
        if let Some(files) = files {
            (settings.output.result_dir, settings.output.result_filename) =
                (Some(files.runs.clone()), Some(name.into()));
        }
        let point = Point {
            demand: self.demand,
            deadline: self.deadline,
            suite: Some(part.clone()),
            attainment,
            paces_warm_up: self.limits.max_load.is_some(),
            has_fresh_text: self.base.dataset.has_fresh_text(),
            ..Point::default()
        };
        let finished = self.session.run(settings, Some(point), self.observer);
        let is_late = self.deadline.is_some_and(|end| Instant::now() >= end);
        if finished.is_err() && is_late {
            self.is_out_of_time = true;
            return Ok(None);
        }
        let Finished { outcome, saved: path } = finished?;
        let (path, cut_short) = (path?, outcome.run.facts.cut_short);
        if let Some(CutShort::TimeLimit | CutShort::Interrupted) = cut_short {
            self.is_out_of_time = cut_short == Some(CutShort::TimeLimit);
            let _ = path.map(|path| std::fs::rename(&path, path.with_added_extension("cut")));
            return Ok(None);
        }
        if attainment.is_some() && cut_short.is_none() {
            check_probe(&outcome)?;
        }
        let read = path.as_ref().map(|path| Saved::read(path, Reading::WithRecords, &mut Vec::new())).transpose()?;
        let saved = read.and_then(|mut all| all.pop()).map_or_else(|| Saved::of_outcome(&outcome), Ok)?;
        let standing = Standing::of(&outcome.run, &outcome.summary, &outcome.settings, attainment);
        let upset =
            upset_of(&outcome.run, &outcome.summary, &outcome.verdict).filter(|_| standing.finding > Finding::TooShort);
        self.was_upset = upset.is_some();
        let run =
            Measured { part, saved, path, standing, upset, console: report::console(&outcome), took: began.elapsed() };
        let said = match standing.finding {
            _ if run.part.name.is_empty() => format!("{:.2} req/s", run.figure("request_throughput").unwrap_or(0.0)),
            Finding::KeptUp if attainment.is_some() => format!("passed; {}", report::one_line(&run.row())),
            Finding::KeptUp | Finding::TooShort => report::one_line(&run.row()),
            finding => upset.map_or(finding.words().into(), |upset| format!("failed while the server {upset}")),
        };
        self.observer.step(&format!("{label} {said}"));
        if standing.finding == Finding::EngineDied {
            self.session.close(self.observer)?;
        }
        Ok(Some(run))
    }

    /// After each run, so that a kill loses at most the next.
    fn save(&mut self, conclusion: Option<Conclusion>) -> Result<()> {
        self.conclusion = conclusion;
        let Some((files, conclusion)) = self.files.as_ref().zip(self.conclusion.as_mut()) else { return Ok(()) };
        conclusion.page.remarks.push("It had not ended when this was saved.".into());
        conclusion.is_complete = false;
        let saved = files.save(conclusion);
        conclusion.page.remarks.pop();
        saved
    }
}

/// A probe that was not the one asked for would pass a load that was never there.
fn check_probe(Outcome { settings, run, summary, .. }: &Outcome) -> Result<()> {
    let (load, sent) = (&settings.load, run.records.openers().count() as u64);
    let by_streams = load.max_concurrency.filter(|_| load.is_closed_loop()).map(|cap| cap as u64);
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

/// A first run with no reply at all shows a fault, not a load that is too high.
fn check_replies(run: &Measured) -> Result<()> {
    match run.figure("completed") == Some(0.0) && run.standing.finding != Finding::RateLimited {
        true => Err(Error::failed(
            run.saved
                .errors()
                .first()
                .map_or_else(|| run.saved.reasons.join("\n"), |(_, words)| format!("no request succeeded: {words}")),
        )),
        false => Ok(()),
    }
}
