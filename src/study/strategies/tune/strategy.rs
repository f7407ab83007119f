//! The course of a tuning: the baseline, the trials, and the proof, each with a launch of its own and within the time.

use super::choice::Knowledge;
use super::failures;
use super::launch::{Launch, Leader};
use super::sizes::Sizes;
use super::space::{Space, devices_of, overrides};
use crate::analysis::{Metric, Total, Unit};
use crate::error::{Error, Result, require};
use crate::results::{
    Aim, EngineSetting, Failure, FailureCause, Findings, FoundTuning, LEAST_GAIN, Measured, Proof, ProofRun,
    ROUNDS_FOR_CLEAR_GAIN, Score, SettingTrial,
};
use crate::server::Demand;
use crate::settings::{CapacitySettings, Override, RunSpec, TuneSettings, nearest};
use crate::stats::Point;
use crate::study::moment::Moment;
use crate::study::order::{Cause, Order, Setback};
use crate::study::planner::Planner;
use crate::study::strategies::rounds::round_and_side;
use crate::study::strategy::{Action, Outline, Strategy, Study};
use crate::words::{counted, printable, rounded, time_words};
use std::time::{Duration, Instant};

/// A trial's capacity is found to within this share. Later trials make up for that.
const CAPACITY_TOLERANCE: f64 = 0.07;
/// With no setting that works after so many, the fault is taken to be the command's.
const MOST_FIRST_FAILURES: usize = 6;
/// A launch is planned to take so many times as long as the last of its kind, since it must be stopped too.
const MARGIN: f64 = 1.2;
/// Beyond its fewest rounds, the proof gets at most this share of the time.
const SHARE_FOR_PROOF: f64 = 0.4;
/// A setting may compile its kernels anew, so it gets this much longer to start than the baseline took.
const SLOWER_START: f64 = 10.0;
const LONGER_START_S: f64 = 60.0;

pub struct Tune {
    planner: Planner,
    space: Space,
    /// Where that is the aim.
    capacity: Option<CapacitySettings>,
    sizes: Sizes,
    most_trials: usize,
    most_rounds: usize,
    found: FoundTuning,
    /// These three have an entry for each trial.
    points: Vec<Option<Point>>,
    screenings: Vec<Option<f64>>,
    times: Vec<Duration>,
    in_hand: Option<(Purpose, Launch)>,
    /// The first side of the round in hand.
    half_round: Option<ProofRun>,
    /// How often a round was begun again after a failure.
    false_starts: u32,
    has_baseline_failed: bool,
    /// When the time left was first known, for the proof's share of it.
    whole_time_s: Option<f64>,
    must_stop_engine: bool,
}

enum Purpose {
    Trial(EngineSetting, Option<Point>),
    /// The baseline is side 0.
    Proof {
        side: usize,
    },
}

fn aim_of(settings: &TuneSettings, planner: &Planner, space: &Space) -> Result<Aim> {
    let RunSpec { load, metrics, request, .. } = &planner.base;
    let has_limits = !metrics.goodput.is_empty();
    let has_load = load.max_concurrency.is_some() || !load.is_closed_loop() || load.is_ramp_or_staged();
    let metric = match &settings.aim {
        Some(key) => Metric::named(key).filter(|metric| metric.better().is_some()).ok_or_else(|| {
            let known = Vec::from_iter(Metric::kept().iter().map(Metric::to_string));
            let meant = nearest(key, known.iter().map(String::as_str)).unwrap_or("p99_ttft_ms");
            Error::input(format!("--metric: {} is no figure that can be improved, as {meant} is", printable(key)))
        })?,
        None if has_limits && !has_load => Total::Capacity.into(),
        None if has_limits => Total::RequestGoodput.into(),
        None if request.api().generates() => Total::OutputThroughput.into(),
        None => Total::RequestThroughput.into(),
    };
    require!(
        has_limits || !(metric.is_of_limits() || metric == Total::Capacity),
        "{metric} needs the SLO, such as --goodput ttft:500 tpot:50"
    );
    let grows_with_devices = metric.is_higher_better() && metric.unit() != Unit::Share;
    Ok(Aim {
        metric,
        unit: (metric == Total::Capacity).then(|| planner.unit(settings.vary)),
        is_by_device: grows_with_devices && space.varies_devices,
    })
}

impl Tune {
    pub fn new(mut planner: Planner, settings: &TuneSettings, visible_devices: usize) -> Result<Self> {
        let space = Space::new(&settings.knobs, &planner.base, visible_devices)?;
        let aim = aim_of(settings, &planner, &space)?;
        let capacity = aim.unit.map(|_| CapacitySettings {
            vary: settings.vary,
            attainment: settings.attainment,
            tolerance: CAPACITY_TOLERANCE,
            confirmations: 1,
            demand: None,
            cost_per_hour: None,
        });
        if capacity.is_none() {
            planner.check_ceiling()?;
            let measured = planner.base.metrics.metric_percentiles.clone();
            let lacking = aim.metric.percent().filter(|percent| !measured.contains(percent));
            planner.always.extend(lacking.map(|percent| Override::Percentiles([&measured[..], &[percent]].concat())));
        }
        let most_trials = settings.max_trials.unwrap_or(space.usual_trials()).min(space.settings() as usize);
        // Each launch has its start and its screening besides its run.
        let launches = (most_trials + 2 * settings.rounds) as u32;
        let allowance = planner.limits.time_budget.map(|time| time.0 / launches / 2);
        Ok(Self {
            sizes: Sizes::new(&planner, allowance),
            found: FoundTuning {
                aim,
                knobs: space.knobs.clone(),
                cost_per_hour: settings.cost_per_hour,
                port: planner.base.target.port,
                trials: Vec::new(),
                has_searched: false,
                proof: None,
                effects: Vec::new(),
            },
            planner,
            space,
            capacity,
            most_trials,
            most_rounds: settings.rounds,
            points: Vec::new(),
            screenings: Vec::new(),
            times: Vec::new(),
            in_hand: None,
            half_round: None,
            false_starts: 0,
            has_baseline_failed: false,
            whole_time_s: None,
            // A suite may have left one of its own running.
            must_stop_engine: true,
        })
    }

    fn knowledge(&self) -> Knowledge<'_> {
        Knowledge::of(&self.space, &self.found, &self.points, &self.planner.base)
    }

    fn score(&self, place: usize) -> Option<&Score> {
        self.found.trials[place].score()
    }

    fn highest(&self) -> Option<usize> {
        self.found.ranked().first().copied().filter(|&place| self.score(place).is_some())
    }

    /// `round` is given for the proof.
    fn launch(&self, setting: &EngineSetting, name: &str, round: Option<u32>) -> Result<Launch> {
        let planner = self.planner.for_part(&overrides(setting), name)?;
        let devices = devices_of(setting, &planner.base);
        let leader = self.highest().filter(|_| round.is_none());
        let leader = leader
            .and_then(|place| Some(Leader { score: self.score(place)?.clone(), screened: self.screenings[place] }));
        let start = match round {
            None => leader.as_ref().map(|leader| leader.score.figure),
            Some(round) => self.start_of_round(round),
        };
        let capacity = self.capacity.as_ref().map(|settings| (settings, start.filter(|&load| load > 0.0)));
        // The trials had the arrivals of the first repeat.
        Launch::new(planner, self.found.aim, devices, capacity, leader, round.map(|round| round + 1))
    }

    /// Where a search ends depends a little on where it starts. So both sides start alike, and each round elsewhere.
    fn start_of_round(&self, round: u32) -> Option<f64> {
        let sides = [self.found.baseline()?, self.found.proof.as_ref()?.challenger];
        let [baseline, challenger] = sides.map(|place| self.score(place).map_or(0.0, |score| score.figure));
        let between = if baseline > 0.0 { (baseline * challenger).sqrt() } else { challenger };
        Some(between * (1.0 + CAPACITY_TOLERANCE * (f64::from(round) * 0.618).fract()))
    }

    fn round_s(&self, challenger: usize) -> f64 {
        let baseline = self.found.baseline().unwrap_or(challenger);
        (self.times[baseline] + self.times[challenger]).as_secs_f64() * MARGIN
    }

    /// What is held back for the proof.
    fn reserve_s(&self) -> f64 {
        let round_s = self.highest().map_or(0.0, |place| self.round_s(place));
        let share_s = self.whole_time_s.unwrap_or(f64::INFINITY) * SHARE_FOR_PROOF;
        share_s.max(round_s * ROUNDS_FOR_CLEAR_GAIN as f64).min(round_s * self.most_rounds as f64)
    }

    /// While the baseline leads there is nothing to prove, and time that is held back would go unused.
    fn end_of_search(&self, moment: &Moment) -> Option<Instant> {
        let merit = |place: Option<usize>| Some(self.score(place?)?.merit);
        let has_challenger =
            merit(self.highest()) > merit(self.found.baseline()).map(|merit| merit * (1.0 + LEAST_GAIN));
        let reserve = Duration::from_secs_f64(if has_challenger { self.reserve_s() } else { 0.0 });
        moment.deadline.map(|end| end.checked_sub(reserve).unwrap_or(moment.now))
    }

    fn next_trial(&mut self, moment: &Moment) -> Option<(EngineSetting, Option<Point>)> {
        let count = self.found.trials.len();
        if count == 0 {
            return Some((self.space.untuned.clone(), self.space.untuned_point.clone()));
        } else if count >= self.most_trials || (self.found.baseline().is_none() && count >= MOST_FIRST_FAILURES) {
            return None;
        }
        let usual = self.highest().map(|place| self.times[place].mul_f64(MARGIN));
        let point = self.knowledge().next_point()?;
        if self.end_of_search(moment).is_some_and(|end| moment.now + usual.unwrap_or_default() >= end) {
            let (trials, most) = (counted(count, "trial"), self.most_trials);
            self.planner
                .remarks
                .push(format!("The time allowed {trials} of {most}, so a better setting may be untried."));
            return None;
        }
        Some((self.space.setting(&point), Some(point)))
    }

    /// Also after a winner has failed in its proof.
    fn choose_challenger(&mut self) {
        let knowledge = self.knowledge();
        let effects = knowledge.effects();
        let to_beat = self.found.baseline().and_then(|place| self.score(place)).map_or(0.0, |score| score.merit);
        let leader =
            knowledge.leader().filter(|(_, _, score)| score.figure > 0.0 || !self.found.aim.metric.is_higher_better());
        let challenger =
            leader.filter(|(_, _, score)| score.merit > to_beat * (1.0 + LEAST_GAIN)).map(|leader| leader.0);
        self.found.has_searched = true;
        self.found.effects = effects;
        self.found.proof = challenger.map(|challenger| Proof {
            challenger,
            rounds: Vec::new(),
            is_higher_better: self.found.aim.metric.is_higher_better(),
            has_ended: false,
            has_ended_early: false,
            has_lacked_time: false,
        });
    }

    /// `None` when there is no more to launch.
    fn next_launch(&mut self, moment: &mut Moment) -> Result<Option<(Purpose, Launch)>> {
        if !self.found.has_searched {
            if let Some((setting, point)) = self.next_trial(moment) {
                let number = self.found.trials.len() + 1;
                let words = format!("Trial {number} of up to {}: {}", self.most_trials, setting.words());
                moment.observer.step(&printable(&words));
                let launch = self.launch(&setting, &format!("trial_{number}"), None)?;
                return Ok(Some((Purpose::Trial(setting, point), launch)));
            }
            self.choose_challenger();
        }
        let (Some(proof), Some(baseline)) = (&self.found.proof, self.found.baseline()) else { return Ok(None) };
        let (round, side) = round_and_side(2 * proof.rounds.len() + usize::from(self.half_round.is_some()));
        // Fewer than two rounds prove nothing, so those are begun in any case.
        let lacks_time =
            round > 2 && moment.seconds_left().is_some_and(|left_s| left_s < self.round_s(proof.challenger));
        if proof.has_ended {
            return Ok(None);
        } else if lacks_time && self.half_round.is_none() {
            self.end_proof_for_lack_of_time();
            return Ok(None);
        }
        let setting = &self.found.trials[[baseline, proof.challenger][side]].setting;
        moment.observer.step(&printable(&format!(
            "Proof, round {round} of up to {}: {}",
            self.most_rounds,
            setting.words()
        )));
        let again = if self.false_starts > 0 { format!("_try_{}", self.false_starts + 1) } else { String::new() };
        let name = format!("proof_{round}_{}{again}", ["baseline", "winner"][side]);
        Ok(Some((Purpose::Proof { side }, self.launch(setting, &name, Some(round))?)))
    }

    fn end_launch(&mut self, purpose: Purpose, mut launch: Launch, moment: &mut Moment) -> Result<()> {
        self.planner.count_on_from(launch.planner());
        self.must_stop_engine = true;
        let outcome = launch.outcome.take().ok_or_else(|| Error::failed("a launch made no run"))?;
        let sound = self.found.baseline().and_then(|place| self.score(place));
        let outcome = outcome.and_then(|score| {
            sound.and_then(|sound| failures::of_output(&score.run, &sound.run)).map_or(Ok(score), Err)
        });
        moment.observer.step(&match &outcome {
            Ok(score) => {
                let dropped = if score.was_dropped { ", so it is dropped early" } else { "" };
                let figure = rounded(self.found.aim.judged(score.figure, launch.devices));
                format!("{}: {figure}{dropped}", self.found.aim.heading())
            }
            Err(failure) => format!("It {}: {}", failure.kind.words(), failure.words),
        });
        match (purpose, outcome) {
            (Purpose::Trial(setting, point), outcome) => {
                self.found.trials.push(SettingTrial { setting, devices: launch.devices, outcome });
                self.points.push(point);
                self.screenings.push(launch.screened);
                self.times.push(launch.took);
                self.tell_time_to_come(moment);
            }
            (Purpose::Proof { side }, Ok(score)) => {
                self.add_to_proof(
                    side,
                    ProofRun { figure: self.found.aim.judged(score.figure, launch.devices), run: score.run },
                );
            }
            (Purpose::Proof { side }, Err(failure)) => self.fail_in_proof(side, failure)?,
        }
        Ok(())
    }

    fn tell_time_to_come(&self, moment: &mut Moment) {
        let count = self.found.trials.len();
        if self.found.baseline() == Some(count - 1) && moment.deadline.is_none() {
            let launches = self.most_trials - count + 2 * self.most_rounds;
            let time = time_words(self.times[count - 1].as_secs_f64() * launches as f64);
            moment.observer.step(&format!("At this pace, the rest may take up to {time}."));
        }
    }

    fn add_to_proof(&mut self, side: usize, run: ProofRun) {
        let (Some(proof), Some(first)) = (&mut self.found.proof, self.half_round.take()) else {
            self.half_round = Some(run);
            return;
        };
        proof.rounds.push(if side == 0 { [run, first] } else { [first, run] });
        proof.has_ended_early = proof.rounds.len() < self.most_rounds && proof.may_end_early();
        proof.has_ended = proof.has_ended_early || proof.rounds.len() == self.most_rounds;
    }

    fn end_proof_for_lack_of_time(&mut self) {
        let Some(proof) = &mut self.found.proof else { return };
        proof.has_ended = true;
        proof.has_lacked_time = true;
        // The study is then unfinished, and can be resumed.
        self.planner.is_out_of_time = proof.is_too_short();
    }

    /// A winner that fails now and then is no winner. The baseline may fail once.
    fn fail_in_proof(&mut self, side: usize, mut failure: Failure) -> Result<()> {
        self.half_round = None;
        self.false_starts += 1;
        match &mut self.found.proof {
            _ if failure.kind == FailureCause::OutOfTime => self.end_proof_for_lack_of_time(),
            Some(proof) if side == 1 => {
                failure.words = format!("in the proof, {}", failure.words);
                self.found.trials[proof.challenger].outcome = Err(failure);
                self.choose_challenger();
            }
            _ if !self.has_baseline_failed => self.has_baseline_failed = true,
            _ => {
                return Err(Error::failed(format!(
                    "the baseline {} in the proof: {}",
                    failure.kind.words(),
                    failure.words
                )));
            }
        }
        Ok(())
    }

    fn complete(&self, mut order: Order, purpose: &Purpose, moment: &Moment) -> Order {
        let baseline = self.found.baseline().and_then(|place| self.score(place));
        let startup_s = baseline.and_then(|score| score.run.figure_from_due(Total::Startup));
        order.context.startup_limit =
            startup_s.map(|usual_s| Duration::from_secs_f64(usual_s * SLOWER_START + LONGER_START_S));
        order.context.deadline = self.end_of_search(moment).filter(|_| matches!(purpose, Purpose::Trial(..)));
        order.is_first_of_pair = matches!(purpose, Purpose::Proof { .. }) && self.half_round.is_none();
        order.context.demand = Demand::for_slots_as_given();
        order
    }
}

impl Strategy for Tune {
    fn next(&mut self, moment: &mut Moment) -> Result<Option<Action>> {
        self.whole_time_s = self.whole_time_s.or(moment.seconds_left());
        loop {
            if std::mem::take(&mut self.must_stop_engine) {
                return Ok(Some(Action::StopEngine));
            }
            let in_hand = self.in_hand.take().map_or_else(|| self.next_launch(moment), |in_hand| Ok(Some(in_hand)))?;
            let Some((purpose, mut launch)) = in_hand else { return Ok(None) };
            if let Some(order) = launch.next(&self.sizes, moment)? {
                let order = self.complete(order, &purpose, moment);
                self.in_hand = Some((purpose, launch));
                return Ok(Some(order.into()));
            }
            self.end_launch(purpose, launch, moment)?;
        }
    }

    fn learn(&mut self, run: Measured, moment: &mut Moment) -> Result<()> {
        let Some((purpose, mut launch)) = self.in_hand.take() else { return Ok(()) };
        launch.learn(run, &mut self.sizes, moment)?;
        if launch.outcome.is_some() {
            return self.end_launch(purpose, launch, moment);
        }
        self.in_hand = Some((purpose, launch));
        Ok(())
    }

    fn learn_setback(&mut self, setback: Setback, moment: &mut Moment) -> Result<(), Setback> {
        let has_baseline = self.found.baseline().is_some();
        let is_the_settings = match setback.cause {
            Cause::NoStart => true,
            Cause::Error => has_baseline || !matches!(setback.error, Error::Input(_)),
            Cause::OutOfTime => has_baseline,
            Cause::Interrupted => false,
        };
        let Some((purpose, mut launch)) = self.in_hand.take().filter(|_| is_the_settings) else { return Err(setback) };
        launch.outcome = Some(Err(failures::of_setback(&setback)));
        Ok(self.end_launch(purpose, launch, moment)?)
    }
}

impl Study for Tune {
    fn outline(&self) -> Result<Outline> {
        let launch = self.launch(&self.space.untuned, "trial_1", None)?;
        let widest = match &self.capacity {
            Some(settings) => launch.planner().at_any_load(settings.vary)?,
            None => launch.planner().base.with(self.sizes.longest())?,
        };
        Ok(Outline {
            forecast: format!(
                "Tuning {} for {}: up to {} among {} settings, and up to {} launches for the proof.",
                printable(&self.space.words()),
                self.found.aim.heading(),
                counted(self.most_trials, "trial"),
                self.space.settings(),
                2 * self.most_rounds
            ),
            widest: vec![widest],
            open_end: Some("Each further setting follows from the trials before it."),
        })
    }

    fn foreseen(&self) -> Result<Vec<Order>> {
        self.launch(&self.space.untuned, "trial_1", None)?.foreseen(&self.sizes)
    }

    fn findings(&self) -> Result<Option<Findings>> {
        Ok(Some(Findings::Tuning(self.found.clone().into())))
    }

    fn planner(&self) -> &Planner {
        &self.planner
    }
}
