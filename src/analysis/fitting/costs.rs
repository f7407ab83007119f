//! The costs that best explain the measured times, given how the engine schedules.
//!
//! A replay says which steps lay between two tokens. The time between them is the sum of those steps' costs, and so is
//! linear in the rates.

use super::replay::Replay;
use super::sighting::{Sending, Sighting};
use crate::record::Nanos;
use crate::sim::{EngineModel, TokenCost};
use crate::stats::LeastSquares;

/// Of each probe. Each reply is cut into so many stretches.
const MOST_REQUESTS: usize = 24;
const STRETCHES: usize = 4;
/// Errors count as a share of the time and this, so that the shortest times do not decide by their jitter.
const JITTER_MS: f64 = 2.0;
/// A larger error, as a share, counts in proportion and not by its square.
const USUAL_ERROR: f64 = 0.05;
/// No request is there in time for the step that begins as the reply before it ends.
const LEAST_REQUEST_MS: f64 = 0.1;
/// The steps of a request that runs alone are known whatever the scheduler does, so they count so many times.
const WEIGHT_ALONE: f64 = 3.0;

/// A time that was measured, and the work that the model did in it.
struct Stretch {
    /// By `StepCosts::rates`, and last the requests' own time.
    amounts: Vec<f64>,
    ms: f64,
    weight: f64,
}

impl Stretch {
    fn error(&self, rates: &[f64]) -> f64 {
        let modelled: f64 = self.amounts.iter().zip(rates).map(|(amount, rate)| amount * rate).sum();
        (modelled - self.ms).abs() / (self.ms + JITTER_MS)
    }
}

/// Sets the model's costs. Returns the mean error that is left, as a share.
pub fn fit_costs(model: &mut EngineModel, sightings: &[&Sighting]) -> f64 {
    let replays = Vec::from_iter(sightings.iter().map(|sighting| Replay::of(sighting, model)));
    let largest_step = replays.iter().map(|replay| replay.sizes.step_tokens).max().unwrap_or(0);
    // The last rate goes on beyond all that was seen, so it rests on at least a doubling.
    let starts = (0..31).map(|power| 1u32 << power).take_while(|&beyond| u64::from(beyond) * 2 <= largest_step);
    model.costs.by_tokens = starts.map(|beyond| TokenCost { beyond, token_ms: 0.0 }).collect();
    let all = sightings.iter().zip(&replays).flat_map(|(sighting, replay)| stretches(sighting, replay, model));
    let all = Vec::from_iter(all);

    let solve = |trust: &dyn Fn(&Stretch) -> f64| {
        let mut squares = LeastSquares::new(model.costs.rates().count() + 1);
        all.iter()
            .for_each(|one| squares.add(&one.amounts, one.ms, one.weight * trust(one) / (one.ms + JITTER_MS).powi(2)));
        squares.solve()
    };
    let mut rates = solve(&|_| 1.0);
    for _ in 0..2 {
        rates = solve(&|one| USUAL_ERROR / one.error(&rates).max(USUAL_ERROR));
    }
    model.costs.set_rates(&rates);
    model.request_ms = rates[rates.len() - 1].max(LEAST_REQUEST_MS);
    let weights: f64 = all.iter().map(|one| one.weight).sum();
    all.iter().map(|one| one.weight * one.error(&rates)).sum::<f64>() / weights.max(f64::MIN_POSITIVE)
}

/// Each probe weighs as much in its first tokens as in its later ones.
fn stretches(sighting: &Sighting, replay: &Replay, model: &EngineModel) -> Vec<Stretch> {
    let mut sums = vec![vec![0.0; model.costs.rates().count()]];
    for (place, (_, load)) in replay.steps.iter().enumerate() {
        sums.push(sums[place].iter().zip(model.costs.amounts(load)).map(|(sum, amount)| sum + amount).collect());
    }
    let until = |at: Nanos| &sums[replay.steps.partition_point(|step| step.0 <= at)];
    let stretch = |from: Nanos, to: Nanos, requests: f64, measured: Nanos, weight: f64| {
        let amounts = until(to).iter().zip(until(from)).map(|(to, from)| to - from).chain([requests]).collect();
        Stretch { amounts, ms: measured.as_millis(), weight }
    };
    if !matches!(sighting.sending, Sending::Together | Sending::InTurn(1)) {
        // Which requests meet in a step is left to chance there, so only the whole can be compared.
        return vec![stretch(Nanos::ZERO, Nanos::NEVER, 1.0, sighting.duration(), 1.0)];
    }
    let pairs = sighting.requests.iter().zip(&replay.requests).step_by(sighting.requests.len().div_ceil(MOST_REQUESTS));
    let weight = if sighting.sending == Sending::InTurn(1) { WEIGHT_ALONE } else { 1.0 } / pairs.len() as f64;
    let mut all = Vec::new();
    for (seen, modelled) in pairs {
        let sent = if sighting.sending == Sending::Together { Nanos::ZERO } else { seen.sent };
        all.push(stretch(modelled.sent, modelled.first_token(), 1.0, seen.first_token() - sent, weight));
        let last = seen.token_times.len() - 1;
        let parts = (0..STRETCHES).map(|part| (last * part / STRETCHES, last * (part + 1) / STRETCHES));
        for (from, to) in parts.filter(|(from, to)| from < to) {
            let measured = seen.token_times[to] - seen.token_times[from];
            all.push(stretch(
                modelled.token_times[from],
                modelled.token_times[to],
                0.0,
                measured,
                weight / STRETCHES as f64,
            ));
        }
    }
    all
}
