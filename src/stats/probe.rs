//! Whether a server kept up with one load, within its limits.

use super::intervals::Samples;

/// A backlog grows if this share of the arrivals stays in it.
const LEAST_GROWTH: f64 = 0.01;
/// A backlog is levelling off if it grows by less than this share of what it did just before.
const LEVELLING: f64 = 0.75;
/// In standard deviations of the count of random arrivals.
const CHANCE_GROWTH: f64 = 2.5;
/// Waits have grown if they rose by this share of the time that passed, and by this factor.
const LEAST_SHORTFALL: f64 = 0.03;
const LEAST_WAIT_FACTOR: f64 = 1.3;
/// Where the true share of misses is the allowed one, a probe has this many times as many at most once in as many.
const SURE_EXCESS: f64 = 15.0;
/// A failed request counts as this many times its limit.
pub const FAILED_STRAIN: f64 = 10.0;

/// In the order in which they were due.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub due_s: f64,
    pub ended_s: f64,
    /// Its worst latency as a multiple of that one's limit. Over 1 is a miss.
    pub strain: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pace {
    /// Each is sent when a slot comes free.
    Closed,
    Even,
    /// With the gaps' shape: 1 is Poisson.
    Random(f64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Judgement {
    /// The share of requests that met the limits.
    pub attained: f64,
    pub queue_grew: bool,
    pub passed: bool,
    /// A far longer probe would hardly have come out otherwise.
    pub is_sure: bool,
}

/// With more misses than this, a probe of so many requests is hopeless.
pub fn most_misses(requests: u64, attainment: f64, pace: Pace) -> u64 {
    let allowed = 1.0 - attainment;
    let share =
        if let Pace::Random(_) = pace { (allowed * SURE_EXCESS).clamp(0.05, allowed.midpoint(1.0)) } else { allowed };
    (requests as f64 * share + 1e-6) as u64
}

/// Whether the requests that are due and not yet done became more throughout, with no sign of levelling off.
pub fn queue_grew(requests: &[Request], pace: Pace) -> bool {
    let (Some(first), Some(last)) = (requests.first(), requests.last()) else { return false };
    let quarter_s = (last.due_s - first.due_s) / 4.0;
    let backlog = |number: f64| {
        let from = first.due_s + number * quarter_s;
        let to = first.due_s + (number + 1.0) * quarter_s;
        requests.iter().map(|request| (request.ended_s.min(to) - request.due_s.max(from)).max(0.0)).sum::<f64>()
            / quarter_s
    };
    let [second, third, fourth] = [1.0, 2.0, 3.0].map(backlog);
    let arrivals = requests.len() as f64 / 2.0;
    match pace {
        Pace::Closed => false,
        Pace::Even => {
            fourth - second > (arrivals * LEAST_GROWTH).max(1.0) && fourth - third > (third - second) * LEVELLING
        }
        Pace::Random(shape) => {
            fourth - second > (arrivals * LEAST_GROWTH).max(CHANCE_GROWTH * (arrivals / shape).sqrt())
        }
    }
}

/// Whether waits grew as they do under overload, though random arrivals may explain it.
pub fn waits_grew(requests: &[Request]) -> bool {
    let quarter = requests.len() / 4;
    let means = |part: &[Request]| {
        let mean = |of: fn(&Request) -> f64| part.iter().map(of).sum::<f64>() / quarter as f64;
        (mean(|request| request.due_s), mean(|request| request.ended_s - request.due_s))
    };
    let (then_s, before_s) = means(&requests[quarter..2 * quarter]);
    let (now_s, after_s) = means(&requests[requests.len() - quarter..]);
    after_s - before_s > (now_s - then_s) * LEAST_SHORTFALL && after_s > before_s * LEAST_WAIT_FACTOR
}

/// `planned` is how many requests it would have had, had it not been stopped.
pub fn judge(requests: &[Request], planned: u64, attainment: f64, pace: Pace) -> Judgement {
    let count = requests.len() as f64;
    let misses = requests.iter().filter(|request| request.strain > 1.0).count();
    let is_hopeless = misses as u64 > most_misses(planned, attainment, pace);
    let attained = 1.0 - misses as f64 / count.max(1.0);
    let queue_grew = !is_hopeless && queue_grew(requests, pace);
    let passed = attained + 1e-9 >= attainment && !queue_grew && !is_hopeless && count > 0.0;
    let is_clear = || {
        let strains = Samples::new(requests.iter().map(|request| request.strain.min(FAILED_STRAIN)).collect());
        let interval = strains.rough_percentile(attainment * 100.0);
        let is_far_within = || count * (1.0 - attainment) >= 2.0 && strains.stays_far_below(1.0);
        match passed {
            true => interval.is_some_and(|interval| interval.high <= 1.0) || is_far_within(),
            false => interval.is_some_and(|interval| interval.low > 1.0),
        }
    };
    let is_sure = !matches!(pace, Pace::Random(_)) || is_hopeless || queue_grew || is_clear();
    Judgement { attained, queue_grew, passed, is_sure }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_overload_that_chance_could_explain_still_shows_in_the_waits() {
        let served_every = |gap_s: f64| {
            let request = |n: f64| Request { due_s: n, ended_s: n.max(n * gap_s) + 5.0, strain: 0.0 };
            Vec::from_iter((0..100).map(f64::from).map(request))
        };
        assert!(!queue_grew(&served_every(1.15), Pace::Random(1.0)));
        assert!(waits_grew(&served_every(1.15)));
        assert!(!waits_grew(&served_every(0.9)));
        assert!(!waits_grew(&[]));
    }
}
