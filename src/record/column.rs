//! A long list of numbers in little memory: each takes the bits that tell it from its neighbours.

use super::{CountSource, FailureKind, Nanos};
use std::marker::PhantomData;
use std::ops::Range;
use tantivy_bitpacker::BlockedBitpacker;

/// A value that fits in a word, in which values near each other stay near. `u64::MAX` is left free for `Option`.
pub trait Word: Copy {
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

#[derive(Debug, Clone)]
pub struct Column<T> {
    words: BlockedBitpacker,
    len: usize,
    of: PhantomData<T>,
}

impl<T: Word> Column<T> {
    pub fn push(&mut self, value: T) {
        self.words.add(value.to_word());
        self.len += 1;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        self.words.mem_usage()
    }

    /// `place` must be below its length.
    pub fn get(&self, place: usize) -> T {
        T::from_word(self.words.get(place))
    }

    pub fn part(&self, places: Range<usize>) -> impl DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone {
        places.map(|place| self.get(place))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone {
        self.part(0..self.len)
    }
}

impl Column<usize> {
    /// Where this column has the end of each of some lists that are stored one after another.
    pub fn span(&self, list: usize) -> Range<usize> {
        list.checked_sub(1).map_or(0, |before| self.get(before))..self.get(list)
    }
}

impl<T> Default for Column<T> {
    fn default() -> Self {
        Self { words: BlockedBitpacker::new(), len: 0, of: PhantomData }
    }
}

impl<T: Word> Extend<T> for Column<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.push(value));
    }
}

impl<T: Word> FromIterator<T> for Column<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut column = Self::default();
        column.extend(values);
        column
    }
}

macro_rules! unsigned_words {
    ($($unsigned:ty),*) => {$(
        impl Word for $unsigned {
            fn to_word(self) -> u64 {
                self as u64
            }

            fn from_word(word: u64) -> Self {
                word as Self
            }
        }
    )*};
}
unsigned_words!(u16, u32, u64, usize);

/// The match makes sure that no variant is left out.
macro_rules! variant_words {
    ($enum:ty: $($variant:ident),*) => {
        impl Word for $enum {
            fn to_word(self) -> u64 {
                match self {
                    $(Self::$variant)|* => self as u64,
                }
            }

            fn from_word(word: u64) -> Self {
                let all = [$(Self::$variant),*];
                all.into_iter().find(|variant| variant.to_word() == word).unwrap_or(all[0])
            }
        }
    };
}
variant_words!(CountSource: Usage, Tokenizer, Chunks);
variant_words!(FailureKind: ClientResources, Connect, Tls, Proxy, ConnectionLost, RateLimited, HttpStatus, ErrorEvent,
    Aborted, Truncated, NoTokens, Unreadable, Timeout, Stalled, Cancelled, Abandoned);

impl Word for bool {
    fn to_word(self) -> u64 {
        self.into()
    }

    fn from_word(word: u64) -> Self {
        word != 0
    }
}

/// The sign goes in the lowest bit.
impl Word for Nanos {
    fn to_word(self) -> u64 {
        let nanos = self.0.max(-i64::MAX);
        (nanos << 1 ^ nanos >> 63) as u64
    }

    fn from_word(word: u64) -> Self {
        Self((word >> 1) as i64 ^ -((word & 1) as i64))
    }
}

impl<T: Word> Word for Option<T> {
    fn to_word(self) -> u64 {
        self.map_or(0, |value| value.to_word().saturating_add(1))
    }

    fn from_word(word: u64) -> Self {
        word.checked_sub(1).map(T::from_word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn any_times_come_back_as_they_were(
            times in prop::collection::vec(
                prop::option::of(prop_oneof![-2..2i64, -i64::MAX..i64::MAX, Just(i64::MAX)].prop_map(Nanos)),
                0..400,
            ),
        ) {
            prop_assert_eq!(Vec::from_iter(Column::from_iter(times.iter().copied()).iter()), times);
        }

        #[test]
        fn so_do_numbers_of_any_width(seeds in prop::collection::vec(any::<u64>(), 0..400), bits in 0..64u32, base: u64) {
            let numbers = Vec::from_iter(seeds.iter().map(|seed| base.saturating_add(seed >> bits)));
            prop_assert_eq!(Vec::from_iter(Column::from_iter(numbers.iter().copied()).iter()), numbers);
        }
    }
}
