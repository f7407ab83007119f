//! What all studies do alike: they name their runs, give each its own prompts and arrivals, and say how each went.

use super::moment::Moment;
use super::order::Order;
use crate::analysis::{Finding, Total, pace_of};
use crate::error::{Error, Result, require};
use crate::hub::short_hash;
use crate::load::most_connections;
use crate::results::{Measured, SuitePart};
use crate::run::RunContext;
use crate::settings::{Limits, LoadUnit, Override, RunSpec, Stages, StudySpec, Vary};
use crate::stats::{Pace, SCOUT_STREAMS, Trial};
use crate::words::time_words;
use std::time::Duration;

/// Where tokpace picks the loads, and the user gives no ceiling.
pub const USUAL_CEILING: f64 = 1024.0;
/// A launched engine is sized for the longest of this many requests, where the runs' sizes are not known ahead.
const REHEARSED_PROMPTS: u64 = 2_000;
const SCOUT_WAVES: f64 = 2.0;
/// An agent's session has about this many requests, and each user plays at least so many sessions.
const USUAL_TURNS: u64 = 10;
const SESSIONS_OF_A_USER: u64 = 2;
const LONGEST_NAME: usize = 120;
/// For a running server that went away during the run before.
const TIME_TO_COME_BACK: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Planner {
    /// The run that the user gave.
    pub base: RunSpec,
    pub limits: Limits,
    /// What its runs' names start with.
    pub name: String,
    /// A hash of the study's own flags.
    pub question: String,
    /// What all its runs have in the place of the user's flags.
    pub always: Vec<Override>,
    /// Why it went no further, and what else is to be said at the end.
    pub remarks: Vec<String>,
    /// Its last run was shorter than it should have been, to fit the time.
    pub is_out_of_time: bool,
    /// How many runs it has asked for.
    count: u64,
    /// The last run failed while the server had other trouble.
    was_disturbed: bool,
}

impl Planner {
    pub fn new(spec: &StudySpec, base: RunSpec, limits: Limits, name: &str) -> Result<Self> {
        require!(base.dataset.can_be_read_twice(), "several runs read the dataset several times, so it must be a file");
        Ok(Self {
            question: short_hash(&format!("{spec:?} {:?}", limits.max_load)),
            base,
            limits,
            name: name[..name.floor_char_boundary(LONGEST_NAME)].replace(|c: char| c == '/' || c.is_control(), "_"),
            always: vec![Override::AsPartOfStudy],
            remarks: Vec::new(),
            is_out_of_time: false,
            count: 0,
            was_disturbed: false,
        })
    }

    /// For some of its runs, which have these overrides and this name. They are counted on from its own.
    pub fn for_part(&self, overrides: &[Override], name: &str) -> Result<Self> {
        Ok(Self { base: self.base.with(overrides)?, name: name.into(), remarks: Vec::new(), ..self.clone() })
    }

    pub fn count_on_from(&mut self, part: &Self) {
        self.count = part.count;
    }

    pub fn announcement(&self, forecast: &str) -> String {
        if self.base.target.fitted.is_some() {
            return "Each run is predicted, in simulated time.".into();
        }
        let launch = if self.base.launch.launches() { " Starting the engine comes on top." } else { "" };
        let budget =
            self.limits.time_budget.map(|time| format!(" It ends within {}.", time_words(time.0.as_secs_f64())));
        format!("{forecast}{launch}{}", budget.unwrap_or_default())
    }

    pub fn unit(&self, vary: Vary) -> LoadUnit {
        vary.unit(self.base.dataset.has_turns())
    }

    pub fn ceiling(&self, vary: Vary) -> f64 {
        let asked = self.limits.max_load.unwrap_or(USUAL_CEILING);
        if vary == Vary::Rate { asked } else { asked.floor().min(most_connections() as f64).max(1.0) }
    }

    /// For a study that does not vary the load.
    pub fn check_ceiling(&self) -> Result<()> {
        let load = &self.base.load;
        let asked = match load.is_closed_loop() {
            true => load.most_streams() as f64,
            false => load
                .ramp()
                .map(|ramp| ramp.end_rps)
                .or(load.stages().map(Stages::highest))
                .unwrap_or(load.request_rate.0),
        };
        require!(
            self.limits.max_load.is_none_or(|most| asked <= most),
            "the load of {asked} is above --max-load; lower --request-rate or --max-concurrency"
        );
        Ok(())
    }

    /// A `count` of requests takes the place of the user's bounds on a run.
    pub fn at_load(&self, vary: Vary, load: f64, count: Option<u64>) -> Vec<Override> {
        let mut overrides = match vary {
            Vary::Rate => vec![Override::Rate(Some(load))],
            Vary::Concurrency => vec![Override::Concurrency(Some(load as usize)), Override::NoCapOnConversations],
        };
        if let Some(requests) = count {
            overrides.extend([Override::Prompts(self.base.dataset.prompts_for(requests)), Override::Duration(None)]);
        }
        overrides
    }

    /// How many arrivals make a run that needs so many requests.
    pub fn arrivals_for(&self, requests: u64, vary: Vary, Trial { load, length }: Trial) -> u64 {
        if vary == Vary::Rate || !self.base.dataset.dataset_name.has_sessions() {
            return requests;
        }
        (requests / USUAL_TURNS).max(SESSIONS_OF_A_USER * load as u64 * u64::from(length))
    }

    /// The run to size an engine by, where the loads are still to be found. Only a ceiling that the user gave is made room for.
    pub fn at_any_load(&self, vary: Vary) -> Result<RunSpec> {
        let load = &self.base.load;
        require!(
            !load.is_ramp_or_staged() && !load.self_timed,
            "a ramp, stages or a trace has its own load; leave it out, or give --no-self-timed"
        );
        require!(
            vary == Vary::Rate || load.request_rate.0.is_infinite(),
            "--request-rate would hold the concurrency down; leave it out, or give --vary rate"
        );
        let ceiling = self.ceiling(vary);
        let slowly = self.at_load(Vary::Rate, 1.0, Some(REHEARSED_PROMPTS));
        self.base.with(&match (vary, self.limits.max_load) {
            (Vary::Concurrency, Some(_)) => self.at_load(vary, ceiling, Some(REHEARSED_PROMPTS.max(ceiling as u64))),
            // Sessions are joined only in a closed loop.
            (Vary::Concurrency, None) if self.base.dataset.sessions.join_sessions_at.is_some() => {
                self.at_load(vary, 1.0, Some(REHEARSED_PROMPTS))
            }
            (Vary::Concurrency, None) => [slowly, vec![Override::Concurrency(None)]].concat(),
            (Vary::Rate, _) => slowly,
        })
    }

    /// Each run gets arrivals of its own, and random text that no cache has.
    pub fn order(&mut self, overrides: Vec<Override>, load: Option<(Vary, f64)>, repeat: Option<u32>) -> Result<Order> {
        let dataset = &self.base.dataset;
        let is_seeded =
            dataset.dataset_name.has_random_text() && !dataset.has_fresh_text() && !self.base.is_in_process();
        let text_seed = dataset.text_seed.or(dataset.seed).unwrap_or(0).wrapping_add(self.count);
        // A seed among the overrides comes later, and so wins.
        let own_text = Vec::from_iter(is_seeded.then_some(Override::TextSeed(text_seed)));
        let mut spec = self.base.with(&[own_text, overrides, self.always.clone()].concat())?;
        if let (Pace::Random(_), Some(repeat @ 2..)) = (pace_of(&spec.load), repeat) {
            let first = spec.load.arrival_seed.or(dataset.seed).unwrap_or(0);
            spec = spec.with(&[Override::ArrivalSeed(Some(first.wrapping_add(u64::from(repeat) - 1)))])?;
        }
        if self.was_disturbed && !spec.launch.launches() && !self.base.was_given("ready-check-timeout-sec") {
            spec.target.ready_check_timeout_sec.0 = TIME_TO_COME_BACK;
        }

        let mut part = SuitePart {
            name: self.name.clone(),
            test: self.name.clone(),
            repeat: repeat.unwrap_or(1),
            ..SuitePart::default()
        };
        if let Some((vary, load)) = load {
            part.name += &format!("_{}_{load}", SuitePart::load_word(vary.flag()).unwrap_or_default());
            part.matrix.push((vary.flag().into(), load.to_string()));
        }
        part.name.extend(repeat.map(|number| format!("_run_{number}")));
        self.count += 1;
        Ok(Order {
            spec,
            file_name: format!("{}.json", part.name),
            label: self.label(),
            words: load.map_or_else(|| part.name.clone(), |(vary, load)| self.unit(vary).words(load)),
            part,
            context: RunContext {
                paces_warm_up: self.limits.max_load.is_some(),
                has_fresh_text: dataset.has_fresh_text(),
                ..RunContext::default()
            },
            needs_whole_time: true,
            is_first_of_pair: false,
            warms_next: false,
            keeps_setback: false,
        })
    }

    /// A short closed loop, to learn the server's pace. It stays under the ceiling on the rate.
    pub fn scout(&mut self, streams: f64, count: Option<u64>) -> Result<Order> {
        let streams = self.base.load.max_concurrency.map_or(streams, |cap| streams.min(cap as f64));
        let count = count.unwrap_or((streams * SCOUT_WAVES).max(SCOUT_STREAMS) as u64);
        let ceiling = self.limits.max_load;
        let mut overrides = self.at_load(Vary::Concurrency, streams, Some(count));
        overrides.extend([
            Override::Rate(ceiling),
            Override::Burstiness(ceiling.map(|_| f64::INFINITY)),
            Override::ArrivalSeed(None),
        ]);
        let mut order = self.order(overrides, None, None)?;
        order.words = format!("Scouting with {}", self.unit(Vary::Concurrency).words(streams));
        order.part.name = format!("scout_{}", self.count);
        // Only what ends in .json counts among the study's runs when their folder is read.
        order.file_name = format!("{}.json.scout", order.part.name);
        Ok(order)
    }

    fn label(&self) -> String {
        format!("[{}]", self.count)
    }

    /// Says how a run went. `if_kept_up` goes before its figures.
    pub fn tell(&mut self, run: &Measured, if_kept_up: &str, moment: &mut Moment) {
        self.was_disturbed = run.response.disturbance.is_some();
        let words = match (run.response.finding, run.response.disturbance) {
            (Finding::KeptUp, _) => format!("{if_kept_up}{}", run.named.row().in_one_line()),
            (Finding::TooShort, _) => run.named.row().in_one_line(),
            (_, Some(disturbance)) => format!("failed while the server {disturbance}"),
            (finding, None) => finding.words().into(),
        };
        moment.observer.step(&format!("{} {words}", self.label()));
    }

    /// Returns the rate that the scout was served at, of sessions where it has them.
    pub fn tell_of_scout(&mut self, scout: &Measured, moment: &mut Moment) -> f64 {
        self.was_disturbed = scout.response.disturbance.is_some();
        let rate = if self.base.dataset.has_turns() { Total::SessionThroughput } else { Total::RequestThroughput };
        let served = scout.figure_from_due(rate).unwrap_or(0.0);
        moment.observer.step(&format!("{} {served:.2} {}", self.label(), self.unit(Vary::Rate).name()));
        served
    }
}

/// A first run with no reply at all shows a fault, not a load that is too high.
pub fn check_replies(run: &Measured) -> Result<()> {
    if run.figure_from_due(Total::Completed) != Some(0.0) || run.response.finding == Finding::RateLimited {
        return Ok(());
    }
    Err(Error::failed(match run.result().errors().first() {
        Some((_, words)) => format!("no request succeeded: {words}"),
        None => run.result().reasons.join("\n"),
    }))
}
