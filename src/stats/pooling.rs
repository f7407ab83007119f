//! Where the capacity lies, by all the probes together. `docs/sizing.md` explains the method.
//!
//! The odds of a miss are taken to rise as some power of the load. Each capacity and power is weighed by how likely it
//! makes the misses that were counted.

use super::misses::Misses;

const CAPACITIES: usize = 400;
/// Beyond the loads that were tried, as a factor.
const REACH: f64 = 3.0;
/// The longer the bursts that it takes to miss, the rarer they are and the more steeply the load tells. So the power is
/// about this, times the root of the clump.
const POWER: f64 = 3.5;
/// How far it may be from that, as factors with their weights.
const OTHER_POWERS: [(f64, f64); 5] = [(0.4, 1.0), (0.63, 2.0), (1.0, 3.0), (1.6, 2.0), (2.5, 1.0)];
/// On each side of the bracket. It is small, since a search that met no long burst by luck is too sure of itself.
const TAIL: f64 = 0.0075;
/// A short probe cuts its clumps short, so they count as this much larger.
const CLUMP: f64 = 1.3;
/// A probe begins on an empty server, which takes the requests of so many clumps to fill. This share of them counts anyway.
const CLUMPS_TO_FILL: f64 = 4.5;
const LEAST_FILLED: f64 = 0.2;
/// A probe's clumps count for loads within about this factor of its own.
const NEAR: f64 = 1.25;
/// With so many times the allowed misses, a probe shows only that the load misses at least as often.
const FAR_BEYOND: f64 = 5.0;
/// A probe that stayed far from the limit counts at most so many times as much as one that nearly missed.
const MOST_CREDIT: f64 = 3.0;
/// The logarithm of the chance that a plain pass or failure misleads.
const MISLEADING: f64 = -6.0;

#[derive(Debug, Clone, Copy)]
pub enum Outcome {
    /// It has no count of misses that decided it: its queue grew, say.
    Plain {
        passed: bool,
    },
    Counted(Misses),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub low: f64,
    pub middle: f64,
    pub high: f64,
}

/// One probe, with its requests and misses as so many independent ones.
struct Term {
    load: f64,
    outcome: Outcome,
    clump: f64,
}

impl Term {
    fn log_likelihood(&self, capacity: f64, power: f64, allowed: f64) -> f64 {
        let counts = match self.outcome {
            Outcome::Plain { passed } => return if passed == (self.load <= capacity) { 0.0 } else { MISLEADING },
            Outcome::Counted(counts) => counts,
        };
        let odds = allowed / (1.0 - allowed) * (self.load / capacity).powf(power);
        let share = odds / (1.0 + odds);
        let filled =
            (counts.requests - CLUMPS_TO_FILL * self.clump).max(counts.requests * LEAST_FILLED).max(counts.misses);
        let requests = filled / (1.0 + (self.clump - 1.0) * CLUMP);
        if counts.misses == 0.0 {
            // With an exponential tail, this share would have got further than the worst request did.
            let further = (0.5 * (2.0 * share).powf(counts.nearness)).clamp(share, share * MOST_CREDIT);
            return -requests * further;
        }
        let seen = counts.misses / filled;
        let share = if seen > allowed * FAR_BEYOND { share.min(seen) } else { share };
        requests * (seen * (share / seen).ln() + seen - share)
    }
}

/// `allowed` is the share of misses at the capacity. There is at least one probe.
pub fn estimate(probes: &[(f64, Outcome)], allowed: f64) -> Estimate {
    let terms =
        Vec::from_iter(probes.iter().map(|&(load, outcome)| Term { load, outcome, clump: clump_near(load, probes) }));
    let least = probes.iter().map(|probe| probe.0).fold(f64::MAX, f64::min) / REACH;
    let most = probes.iter().map(|probe| probe.0).fold(0.0, f64::max) * REACH;
    let capacity = |place: usize| least * (most / least).powf(place as f64 / CAPACITIES as f64);
    let by_power = |capacity: f64| {
        let usual = POWER * clump_near(capacity, probes).sqrt();
        let of_probes =
            |power: f64| terms.iter().map(|term| term.log_likelihood(capacity, power, allowed)).sum::<f64>();
        OTHER_POWERS.map(|(factor, weight)| weight.ln() + of_probes(usual * factor))
    };
    let logs = Vec::from_iter((0..CAPACITIES).map(capacity).map(by_power));
    let likeliest = logs.iter().flatten().copied().fold(f64::MIN, f64::max);
    let mut sum = 0.0;
    let sums = logs.iter().map(|logs| (sum += logs.iter().map(|log| (log - likeliest).exp()).sum::<f64>(), sum).1);
    let sums = Vec::from_iter(sums);
    let [low, middle, high] =
        [TAIL, 0.5, 1.0 - TAIL].map(|share| capacity(sums.partition_point(|&below| below < share * sum)));
    Estimate { low, middle, high }
}

/// By its neighbours too, since a probe that met no burst by luck would count for more than one that did.
fn clump_near(load: f64, probes: &[(f64, Outcome)]) -> f64 {
    let weighted = probes.iter().filter_map(|&(other, outcome)| {
        let Outcome::Counted(counts) = outcome else { return None };
        Some((counts.requests * (-((other / load).ln() / NEAR.ln()).powi(2)).exp(), counts.clump))
    });
    let (weights, clumps) =
        weighted.fold((f64::MIN_POSITIVE, 0.0), |all, (weight, clump)| (all.0 + weight, all.1 + weight * clump));
    (clumps / weights).max(1.0)
}
