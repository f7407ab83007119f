//! What the trials so far say of the whole space: which setting to launch next, which one leads, and what matters.

use super::batching::Batching;
use super::space::Space;
use crate::analysis::{Limit, Metric};
use crate::results::{Effect, FailureCause, FoundTuning, Score};
use crate::settings::{KnobRole, RunSpec};
use crate::stats::{Guess, Hazards, Point, Surface, moved};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// A level is the logarithm of a share of the best merit, and this. So how poor a poor setting is counts for little.
const FLOOR: f64 = 0.3;
/// For a setting that raises what the leader's diagnosis names, and against one that lowers it.
const ALONG_DIAGNOSIS: f64 = 2.0;
/// Among equals, the middle of a space is the safer guess.
const AWAY_FROM_ENDS: f64 = 0.1;
/// The search ends once no setting is expected to add this share, but not before so many trials for each knob.
const LEAST_EXPECTED_GAIN: f64 = 0.001;
const TRIALS_FOR_A_KNOB: usize = 6;
/// A knob matters if its worst value loses this share, and so many deviations of the forecast.
const LEAST_LOSS: f64 = 0.05;
/// A level says little of a smaller share.
const LEAST_KEPT: f64 = 0.05;
const CLEAR_DEVIATIONS: f64 = 1.5;

pub struct Knowledge<'a> {
    space: &'a Space,
    found: &'a FoundTuning,
    /// One for each trial.
    points: &'a [Option<Point>],
    best_merit: f64,
    batching: Option<Batching>,
    surface: Surface,
    hazards: Hazards,
}

fn level_of(share: f64) -> f64 {
    (share + FLOOR).ln() * (1.0 + FLOOR)
}

fn share_at(level: f64) -> f64 {
    ((level / (1.0 + FLOOR)).exp() - FLOOR).max(0.0)
}

fn guess_at(point: &Point, space: &Space, batching: Option<&Batching>) -> Guess {
    let [slots, step_tokens] = [KnobRole::Slots, KnobRole::BatchTokens].map(|role| space.number_of(role, point));
    let share = batching.map_or(1.0, |model| model.share_served(slots, step_tokens));
    Guess { point: point.clone(), hint: level_of(share) - level_of(1.0) }
}

impl<'a> Knowledge<'a> {
    pub fn of(space: &'a Space, found: &'a FoundTuning, points: &'a [Option<Point>], base: &RunSpec) -> Self {
        let scores = || found.trials.iter().filter_map(|trial| trial.score());
        let best_merit = scores().map(|score| score.merit).fold(f64::MIN_POSITIVE, f64::max);
        let is_load_free = found.aim.unit.is_some();
        let is_of_batching = is_load_free
            || (Metric::throughputs().any(|metric| metric == found.aim.metric) && base.load.is_closed_loop());
        let runs = Vec::from_iter(scores().map(|score| &score.run));
        let batching = Batching::fit(&runs, base, is_load_free).filter(|_| is_of_batching);

        let mut levels = Vec::new();
        let mut worked = Vec::new();
        let mut failed = Vec::new();
        for (trial, point) in
            found.trials.iter().zip(points).filter_map(|(trial, point)| Some((trial, point.as_ref()?)))
        {
            match &trial.outcome {
                Ok(score) => {
                    levels.push((guess_at(point, space, batching.as_ref()), level_of(score.merit / best_merit)));
                    worked.push(point);
                }
                Err(failure) => failed.extend((failure.kind != FailureCause::OutOfTime).then_some(point)),
            }
        }
        let surface = Surface::fit(&space.grid, levels, &mut random_after(points));
        let hazards = Hazards::of(&space.grid, &worked, &failed);
        Self { space, found, points, best_merit, batching, surface, hazards }
    }

    fn guess(&self, point: &Point) -> Guess {
        guess_at(point, self.space, self.batching.as_ref())
    }

    /// Each trial that worked and is a point of the space, with its place.
    fn measured(&self) -> impl Iterator<Item = (usize, &Point, &Score)> {
        let trials = self.found.trials.iter().zip(self.points).enumerate();
        trials.filter_map(|(place, (trial, point))| Some((place, point.as_ref()?, trial.score()?)))
    }

    /// Its neighbours count too, since a trial's own figure has its luck in it.
    fn level_of_trial(&self, point: &Point, score: &Score) -> f64 {
        f64::midpoint(self.surface.forecast(&self.guess(point)).level, level_of(score.merit / self.best_merit))
    }

    /// The best trial within the space.
    pub fn leader(&self) -> Option<(usize, &Point, &Score)> {
        let whole = self.measured().filter(|(_, _, score)| !score.was_dropped);
        let levels = whole.map(|(place, point, score)| (self.level_of_trial(point, score), (place, point, score)));
        levels.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, leader)| leader)
    }

    /// `None` when none is worth its launch.
    pub fn next_point(&self) -> Option<Point> {
        let leader = self.leader();
        let to_beat = leader.map_or(0.0, |(_, point, _)| self.surface.forecast(&self.guess(point)).level);
        let grid = &self.space.grid;
        let mut candidates = grid.candidates(leader.map(|(_, point, _)| point), &mut random_after(self.points));
        candidates.retain(|point| !self.points.iter().flatten().any(|tried| tried == point));
        let worth = |point: &Point| {
            self.surface.expected_gain(&self.guess(point), to_beat)
                * self.hazards.chance_to_work(point).powi(2)
                * self.by_diagnosis(point, leader.map(|(_, point, score)| (point, score)))
                * (1.0 - AWAY_FROM_ENDS * grid.distance_from_middle(point))
        };
        let (worth, point) = candidates
            .into_iter()
            .map(|point| (worth(&point), point))
            .max_by(|one, other| one.0.total_cmp(&other.0))?;
        let has_seen_enough = self.measured().count() >= TRIALS_FOR_A_KNOB * grid.axes.len();
        (worth >= LEAST_EXPECTED_GAIN || !has_seen_enough).then_some(point)
    }

    /// With no leader in the space it goes by the baseline, whose own value is taken to be in the middle.
    fn by_diagnosis(&self, point: &Point, leader: Option<(&Point, &Score)>) -> f64 {
        let baseline = self.found.baseline().and_then(|place| self.found.trials[place].score());
        let role = match leader.map(|(_, score)| score).or(baseline).and_then(|score| score.limit) {
            Some(Limit::Slots) => KnobRole::Slots,
            Some(Limit::Prefill) => KnobRole::BatchTokens,
            Some(Limit::KvCache | Limit::CacheMisses) => KnobRole::CacheMemory,
            _ => return 1.0,
        };
        let Some(axis) = self.space.axis_of(role) else { return 1.0 };
        let rank = |point: &Point| self.space.grid.axes[axis].0[point[axis]];
        match rank(point).zip(leader.map_or(Some(0.5), |(point, _)| rank(point))) {
            Some((own, leaders)) if own > leaders => ALONG_DIAGNOSIS,
            Some((own, leaders)) if own < leaders => 1.0 / ALONG_DIAGNOSIS,
            _ => 1.0,
        }
    }

    pub fn effects(&self) -> Vec<Effect> {
        let mut effects = Vec::from_iter((0..self.space.knobs.len()).filter_map(|axis| self.effect_of(axis)));
        effects.sort_by(|one, other| other.loss.total_cmp(&one.loss));
        effects
    }

    /// Only among the values that were measured.
    fn effect_of(&self, axis: usize) -> Option<Effect> {
        let (_, best, leader) = self.leader()?;
        let at = |place: usize| self.surface.forecast(&self.guess(&moved(best, axis, place)));
        let top = at(best[axis]).level;
        let tried = self.measured().map(|(_, point, _)| (point[axis], at(point[axis])));
        let clear = tried.filter(|(_, forecast)| top - forecast.level > CLEAR_DEVIATIONS * forecast.deviation);
        let (place, worst) = clear.min_by(|one, other| one.1.level.total_cmp(&other.1.level))?;
        let like_best = |point: &Point| point.iter().zip(best).filter(|(own, best)| own == best).count();
        let nearest =
            self.measured().filter(|(_, point, _)| point[axis] == place).max_by_key(|trial| like_best(trial.1));
        let limit = nearest?.2.limit.filter(|&limit| limit.is_named() && Some(limit) != leader.limit);
        let knob = &self.space.knobs[axis];
        let kept = share_at(worst.level) / share_at(top);
        let loss = if self.found.aim.metric.is_higher_better() { 1.0 - kept } else { 1.0 / kept.max(LEAST_KEPT) - 1.0 };
        (loss >= LEAST_LOSS).then(|| Effect {
            name: knob.name.clone(),
            worst_value: knob.values[place].clone(),
            loss,
            limit,
        })
    }
}

/// The same trials must lead to the same choice, or the study could not be resumed.
fn random_after(points: &[Option<Point>]) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(points.len() as u64)
}
