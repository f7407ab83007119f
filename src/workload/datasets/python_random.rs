//! The draws of CPython's `random` module and of pandas, so that a seed picks the rows that vLLM's client picks.

use rand_mt::Mt;

pub struct PythonRandom(Mt);

impl PythonRandom {
    pub fn new(seed: u64) -> Self {
        let words = [seed as u32, (seed >> 32) as u32];
        Self(Mt::new_with_key(words.into_iter().take(if words[1] == 0 { 1 } else { 2 })))
    }

    /// `bound` is from 1 to `u32::MAX`.
    pub fn below(&mut self, bound: usize) -> usize {
        loop {
            let draw = (self.0.next_u32() >> (bound as u32).leading_zeros()) as usize;
            if draw < bound {
                return draw;
            }
        }
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// The places that `DataFrame.sample` picks, with repeats only if it must. `rows` is from 1 to `u32::MAX`.
pub fn pandas_sample(rows: usize, count: usize, seed: u64) -> Vec<usize> {
    let mut generator = Mt::new(seed as u32);
    let mut up_to = |most: usize| loop {
        let draw = (generator.next_u32() & u32::MAX.unbounded_shr((most as u32).leading_zeros())) as usize;
        if draw <= most {
            return draw;
        }
    };
    if count > rows {
        return (0..count).map(|_| up_to(rows - 1)).collect();
    }
    let mut places: Vec<usize> = (0..rows).collect();
    (1..rows).rev().for_each(|last| places.swap(last, up_to(last)));
    places.truncate(count);
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_as_pandas_does() {
        assert_eq!(
            (pandas_sample(10, 4, 0), pandas_sample(3, 8, 42)),
            (vec![2, 8, 4, 9], vec![2, 0, 2, 2, 0, 0, 2, 1])
        );
    }

    #[test]
    fn shuffles_as_cpython_does() {
        for (seed, expected) in [
            (0, [7, 8, 1, 5, 3, 4, 2, 0, 9, 6]),
            (42, [7, 3, 2, 8, 5, 6, 9, 4, 0, 1]),
            (1_099_511_627_781, [1, 2, 3, 6, 7, 0, 5, 4, 9, 8]),
        ] {
            let mut items: Vec<u8> = (0..10).collect();
            PythonRandom::new(seed).shuffle(&mut items);
            assert_eq!(items, expected);
        }
    }
}
