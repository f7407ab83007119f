//! Finds an engine's limits and its way of scheduling, as those with which its costs fit best.

use super::check::Checked;
use super::costs::fit_costs;
use super::replay::Replay;
use super::sighting::{Sending, Sighting};
use crate::sim::{EngineModel, Scheduling, Sizes};

const SMALLEST_BATCH_TOKENS: u32 = 16;
/// Of the best power of two.
const FINER_BATCHES: [f64; 6] = [0.625, 0.75, 0.875, 1.25, 1.5, 1.75];
/// Of the most tokens that were seen in it. A reply that is set aside still seems to hold its own.
const CACHE_SIZES: [f64; 4] = [0.85, 0.93, 1.0, 1.08];
/// A change must leave at most this share of the error, so that none is made for noise.
const CLEARLY_BETTER: f64 = 0.96;
/// Requests that were kept out with so few tokens each lacked a slot.
const SHORT_PROMPT_TOKENS: u64 = 96;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// With the limits as they are.
    Costs,
    Whole,
}

#[derive(Debug, Clone, Default)]
pub struct Fitted {
    pub model: EngineModel,
    /// The largest that any probe reached.
    pub probed: Sizes,
}

struct Search<'a> {
    sightings: &'a [&'a Sighting],
    best: EngineModel,
    error: f64,
}

impl Search<'_> {
    /// Takes the best of the changes, if that is clearly better.
    fn try_each<T>(&mut self, values: impl IntoIterator<Item = T>, set: impl Fn(&mut EngineModel, T)) {
        let tried = values.into_iter().map(|value| {
            let mut model = self.best.clone();
            set(&mut model, value);
            (fit_costs(&mut model, self.sightings), model)
        });
        let best = tried.min_by(|one, other| one.0.total_cmp(&other.0));
        if let Some((error, model)) = best.filter(|(error, _)| *error < self.error * CLEARLY_BETTER) {
            self.best = model;
            self.error = error;
        }
    }

    fn bursts(&self) -> impl Iterator<Item = &Sighting> {
        self.sightings.iter().copied().filter(|sighting| sighting.sending == Sending::Together)
    }

    fn find_batch(&mut self) {
        let most = self.bursts().map(Sighting::prompt_tokens).max().unwrap_or(0);
        let least = self.bursts().map(Sighting::most_streams).max().unwrap_or(0).max(SMALLEST_BATCH_TOKENS);
        let powers = (0..31).map(|power| 1u32 << power).filter(|&tokens| tokens >= least && u64::from(tokens) < most);
        let limits = powers.map(Some).chain([None]);
        let ways = limits.flat_map(|limit| [Scheduling::Mixed, Scheduling::PrefillFirst].map(|way| (limit, way)));
        self.try_each(ways, |model, way| (model.batch_tokens, model.scheduling) = way);
        let finer = self
            .best
            .batch_tokens
            .into_iter()
            .flat_map(|tokens| FINER_BATCHES.map(|factor| f64::from(tokens) * factor));
        self.try_each(finer, |model, tokens| model.batch_tokens = Some(tokens as u32));
    }

    fn find_cache(&mut self) {
        let slots = self.best.slots.unwrap_or(u32::MAX) as usize;
        let has_lacked_room = |burst: &&Sighting| (burst.most_streams() as usize) < burst.requests.len().min(slots);
        let most = self
            .bursts()
            .map(Sighting::most_tokens_held)
            .max()
            .filter(|_| self.bursts().any(|burst| has_lacked_room(&burst)));
        let sizes =
            most.into_iter().flat_map(|most| CACHE_SIZES.map(|factor| Some((most as f64 * factor).ceil() as u64)));
        self.try_each(sizes.chain([None]), |model, tokens| model.kv_cache_tokens = tokens);
    }

    /// Only requests that come while the engine is at work can show it.
    fn find_planning(&mut self) {
        let staggered = self.sightings.iter().filter(|sighting| matches!(sighting.sending, Sending::InTurn(2..)));
        let error = |plans_ahead: bool| {
            let model = EngineModel { plans_ahead, ..self.best.clone() };
            staggered.clone().map(|sighting| Checked::of(sighting, &model).error().mean_ttft.abs()).sum::<f64>()
        };
        self.best.plans_ahead = error(true) < error(false);
    }
}

/// `earlier` is the last fit, or the default. There is at least one sighting.
pub fn fit(earlier: &EngineModel, sightings: &[&Sighting], depth: Depth) -> Fitted {
    let is_short = |burst: &&&Sighting| burst.prompt_tokens() <= burst.requests.len() as u64 * SHORT_PROMPT_TOKENS;
    let slots = sightings.iter().filter(is_short).filter_map(|burst| burst.streams_let_in()).max();
    let mut best = EngineModel { slots, ..earlier.clone() };
    let error = fit_costs(&mut best, sightings);
    let mut search = Search { sightings, best, error };
    if depth == Depth::Whole {
        search.find_cache();
        search.find_batch();
        search.find_cache();
        search.find_planning();
    }
    let mut model = search.best;
    fit_costs(&mut model, sightings);
    let probed = sightings.iter().map(|sighting| Replay::of(sighting, &model).sizes).fold(Sizes::default(), Sizes::max);
    let by_gauge =
        sightings.iter().max_by_key(|sighting| sighting.most_tokens_held()).and_then(|fullest| fullest.kv_cache_tokens);
    model.kv_cache_tokens = model.kv_cache_tokens.or(by_gauge.filter(|&tokens| tokens >= probed.held_tokens));
    Fitted { model, probed }
}
