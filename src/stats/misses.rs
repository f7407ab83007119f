//! What one probe with random arrivals shows of how often its load misses the limits.

use super::probe::Request;
use serde::{Deserialize, Serialize};

/// The share of the requests, from the worst down, whose clumps stand for those of the misses.
const WORST: f64 = 0.1;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Misses {
    pub requests: f64,
    pub misses: f64,
    /// How far the worst request got from the median one towards the limit, up to 1.
    pub nearness: f64,
    /// The size of the clump that one of the worst requests is in, on average. A burst of arrivals makes a whole clump.
    pub clump: f64,
}

impl Misses {
    pub fn of(requests: &[Request]) -> Option<Self> {
        let mut stays_s =
            Vec::from_iter(requests.iter().map(|request| request.ended_s - request.due_s).filter(|&stay| stay > 0.0));
        stays_s.sort_by(f64::total_cmp);
        let stay_s = *stays_s.get(stays_s.len() / 2)?;
        let mut strains = Vec::from_iter(requests.iter().map(|request| request.strain));
        strains.sort_by(f64::total_cmp);
        let [median, among_worst, worst] =
            [0.5, 1.0 - WORST, 1.0].map(|share| strains[((strains.len() - 1) as f64 * share) as usize]);

        let bad = Vec::from_iter(requests.iter().filter(|request| request.strain >= among_worst));
        let clumps = bad.chunk_by(|one, next| next.due_s <= one.ended_s && next.due_s - one.due_s <= 2.0 * stay_s);
        Some(Self {
            requests: requests.len() as f64,
            misses: strains.iter().filter(|&&strain| strain > 1.0).count() as f64,
            nearness: if worst >= 1.0 { 1.0 } else { (worst - median) / (1.0 - median) },
            clump: clumps.map(|clump| (clump.len() as f64).powi(2)).sum::<f64>() / bad.len() as f64,
        })
    }
}
