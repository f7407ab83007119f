//! A run that several processes share.

use super::{MachineLog, Nanos, ServerLog};
use crate::sys::{ClockState, Host};
use serde::{Deserialize, Serialize};

/// One process's part of a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// From 0, and below `ranks`.
    pub rank: u32,
    pub ranks: u32,
}

/// How one rank's run relates to the others'.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RankFacts {
    pub rank: u32,
    pub host: String,
    pub hardware: Host,
    pub requests: u64,
    /// The moment that all were to start, on the run's clock.
    pub agreed_start: Nanos,
    /// How much later than was agreed its first request went out.
    pub late: Nanos,
    pub clock: ClockState,
    pub alignment: Alignment,
    pub cores_used: Option<f64>,
    /// It sampled the server, and was to save that apart once all had ended.
    pub sampled: bool,
}

/// What rank 0 sampled while all ranks ran.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Samples {
    pub job: String,
    pub server: ServerLog,
    pub machine: Option<MachineLog>,
}

/// A rank's wall clock against that of rank 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Alignment {
    /// How far it is ahead, which was allowed for. Zero unless the two surely differ.
    pub offset: Nanos,
    /// How far that may be from the truth.
    pub doubt: Nanos,
}

impl Share {
    /// Arrivals are dealt to the cap's slots, a hand at a time, so a rank with one slot more has as much more to send.
    /// Each hand starts with another rank, or one would get all of a server, or of a dataset's every so manyth row.
    pub fn takes(self, arrival: u64, cap: Option<usize>) -> bool {
        let (place, hand) = self.hand_of(arrival, cap);
        let start = (arrival - place).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let start = (start ^ (start >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32;
        (start + place) % hand == u64::from(self.rank)
    }

    /// Its place in its hand, and how many ranks that is for.
    fn hand_of(self, arrival: u64, cap: Option<usize>) -> (u64, u64) {
        let ranks = u64::from(self.ranks);
        let slots = cap.map_or(u64::MAX, |cap| cap as u64);
        let slot = arrival % slots;
        let place = arrival % slots % ranks;
        (place, ranks.min(slots - (slot - place)))
    }

    pub fn slots(self, cap: usize) -> usize {
        self.part_of(cap as u64) as usize
    }

    /// How many of the first `total` arrivals it takes.
    pub fn arrivals(self, total: u64, cap: Option<usize>) -> u64 {
        let whole_hands = total - self.hand_of(total, cap).0;
        let slots = cap.map_or(u64::MAX, |cap| cap as u64);
        let of_last = (whole_hands..total).filter(|&arrival| self.takes(arrival, cap)).count() as u64;
        whole_hands / slots * self.part_of(slots) + self.part_of(whole_hands % slots) + of_last
    }

    fn part_of(self, total: u64) -> u64 {
        total / u64::from(self.ranks) + u64::from(u64::from(self.rank) < total % u64::from(self.ranks))
    }
}

/// Such as "rank 2" or "ranks 0, 4-7", from numbers in order.
pub fn rank_names(ranks: &[u32]) -> String {
    let spans = ranks.chunk_by(|one, next| one + 1 == *next).map(|span| match span {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => Vec::from_iter(span.iter().map(u32::to_string)).join(", "),
    });
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, Vec::from_iter(spans).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn each_arrival_and_slot_has_one_rank(ranks in 1..9u32, total in 0..200u64, cap in prop::option::of(8..40usize)) {
            let shares = Vec::from_iter((0..ranks).map(|rank| Share { rank, ranks }));
            for arrival in 0..total {
                prop_assert_eq!(shares.iter().filter(|share| share.takes(arrival, cap)).count(), 1);
            }
            for share in &shares {
                let taken = (0..total).filter(|&arrival| share.takes(arrival, cap)).count();
                prop_assert_eq!(share.arrivals(total, cap), taken as u64);
            }
            prop_assert_eq!(cap.map(|cap| shares.iter().map(|share| share.slots(cap)).sum()), cap);
        }
    }

    #[test]
    fn each_slot_has_as_much_to_send() {
        let shares = [0, 1].map(|rank| Share { rank, ranks: 2 });
        assert_eq!(shares.map(|share| (share.slots(3), share.arrivals(30, Some(3)))), [(2, 20), (1, 10)]);
    }

    #[test]
    fn no_period_in_the_plan_lines_up_with_the_ranks() {
        for (ranks, period, cap) in [(3, 3, Some(6)), (2, 2, None), (4, 8, Some(4000)), (4, 2, Some(7))] {
            let share = Share { rank: 0, ranks };
            let taken = Vec::from_iter((0..24_000).filter(|&arrival| share.takes(arrival, cap)));
            for phase in 0..period {
                let count = taken.iter().filter(|&arrival| arrival % period == phase).count() as f64;
                assert!((count * period as f64 / taken.len() as f64 - 1.0).abs() < 0.12, "{ranks} {period} {count}");
            }
        }
    }

    #[test]
    fn long_spans_of_ranks_are_shortened() {
        assert_eq!(rank_names(&[2]), "rank 2");
        assert_eq!(rank_names(&[0, 1, 4, 5, 6, 7, 9]), "ranks 0, 1, 4-7, 9");
    }
}
