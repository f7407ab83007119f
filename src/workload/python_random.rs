//! The draws of CPython's `random` module, so that a seed picks the rows that vLLM's client picks.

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

#[cfg(test)]
mod tests {
    use super::*;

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
