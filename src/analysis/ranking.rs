//! The samples at given places in sorted order, exactly, in two passes and with no copy of them.

use crate::record::Nanos;
use foldhash::HashMap;
use std::collections::BTreeMap;

/// Each doubling of time has 1,024 buckets.
const DROPPED_BITS: u32 = f32::MANTISSA_DIGITS - 1 - 10;
const BUCKETS: usize = 64 << 10;

/// The first pass: how many samples each narrow range of times has.
pub struct Census(Vec<usize>);

fn bucket(sample: Nanos) -> usize {
    (((sample.0.max(1) as f32).to_bits() - 1f32.to_bits()) >> DROPPED_BITS) as usize
}

impl Census {
    pub fn new() -> Self {
        Self(vec![0; BUCKETS])
    }

    pub fn count(&mut self, sample: Nanos) {
        self.0[bucket(sample)] += 1;
    }

    /// `samples` must be those that were counted. A place past their end is left out.
    pub fn find(self, places: &[usize], samples: impl Iterator<Item = Nanos>) -> BTreeMap<usize, Nanos> {
        let mut wanted = places.to_vec();
        wanted.sort_unstable_by(|one, other| other.cmp(one));
        // Each place among the samples of the buckets that hold any.
        let mut is_kept = vec![false; BUCKETS];
        let mut among_kept = Vec::new();
        let mut passed = 0;
        let mut left_out = 0;
        for (is_kept, count) in is_kept.iter_mut().zip(self.0) {
            passed += count;
            while let Some(place) = wanted.pop_if(|place| *place < passed) {
                *is_kept = true;
                among_kept.push((place, place - left_out));
            }
            if wanted.is_empty() {
                break;
            }
            left_out += if *is_kept { 0 } else { count };
        }
        // A steady server puts nearly all its gaps in one bucket, so they are counted before they are sorted.
        let mut counts = HashMap::<Nanos, usize>::default();
        samples.filter(|&sample| is_kept[bucket(sample)]).for_each(|sample| *counts.entry(sample).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable();
        let mut found = BTreeMap::new();
        let mut passed = 0;
        among_kept.reverse();
        for (sample, count) in counts {
            passed += count;
            while let Some((place, _)) = among_kept.pop_if(|(_, among)| *among < passed) {
                found.insert(place, sample);
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn each_place_has_the_sample_that_sorting_puts_there(
            mut samples in prop::collection::vec(
                prop_oneof![-3..3i64, 9_980_000..10_020_000i64, any::<i64>(), Just(i64::MAX)].prop_map(Nanos),
                0..300,
            ),
            places in prop::collection::vec(0..300usize, 0..8),
        ) {
            let mut census = Census::new();
            samples.iter().for_each(|&sample| census.count(sample));
            let found = census.find(&places, samples.iter().copied());
            samples.sort();
            prop_assert_eq!(found, places.iter().filter_map(|&place| Some((place, *samples.get(place)?))).collect());
        }
    }
}
