//! The moments of a reply's token events. They are most of a long run's memory, so each takes four bytes.

use super::Nanos;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Stands for a gap that does not fit. Its upper and lower halves follow.
const WIDE: u32 = u32::MAX;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Times {
    first: Nanos,
    last: Nanos,
    count: usize,
    gaps: Vec<u32>,
}

impl Times {
    pub fn with_capacity(events: usize) -> Self {
        Self { gaps: Vec::with_capacity(events.saturating_sub(1)), ..Self::default() }
    }

    pub fn push(&mut self, at: Nanos) {
        let gap = at.0.wrapping_sub(self.last.0);
        match u32::try_from(gap) {
            _ if self.is_empty() => self.first = at,
            Ok(gap) if gap != WIDE => self.gaps.push(gap),
            _ => self.gaps.extend([WIDE, (gap >> 32) as u32, gap as u32]),
        }
        (self.last, self.count) = (at, self.count + 1);
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn first(&self) -> Option<Nanos> {
        (!self.is_empty()).then_some(self.first)
    }

    pub fn last(&self) -> Option<Nanos> {
        (!self.is_empty()).then_some(self.last)
    }

    pub fn gaps(&self) -> impl Iterator<Item = Nanos> + Clone + '_ {
        let mut words = self.gaps.iter().copied();
        std::iter::from_fn(move || match words.next()? {
            WIDE => Some(Nanos(i64::from(words.next()?) << 32 | i64::from(words.next()?))),
            gap => Some(Nanos(gap.into())),
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Nanos> + '_ {
        let later = self.gaps().scan(self.first, |at, gap| {
            at.0 = at.0.wrapping_add(gap.0);
            Some(*at)
        });
        self.first().into_iter().chain(later)
    }

    pub fn shift(&mut self, by: Nanos) {
        if !self.is_empty() {
            (self.first, self.last) = (self.first + by, self.last + by);
        }
    }

    pub fn shrink_to_fit(&mut self) {
        self.gaps.shrink_to_fit();
    }
}

impl FromIterator<Nanos> for Times {
    fn from_iter<I: IntoIterator<Item = Nanos>>(moments: I) -> Self {
        let moments = moments.into_iter();
        let mut times = Self::with_capacity(moments.size_hint().0);
        moments.for_each(|at| times.push(at));
        times
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Times {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Nanos>::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn any_moments_come_back_as_they_were(
            gaps in prop::collection::vec(prop_oneof![-2..2i64, 0xffff_fffd..0x1_0000_0002i64, -1i64 << 50..1 << 50], 0..20),
        ) {
            let moments = Vec::from_iter((1..=gaps.len()).map(|count| Nanos(gaps[..count].iter().sum())));
            let times: Times = moments.iter().copied().collect();
            prop_assert_eq!((times.len(), times.last()), (moments.len(), moments.last().copied()));
            prop_assert!(times.gaps().map(|gap| gap.0).eq(gaps.iter().copied().skip(1)));
            let text = serde_json::to_string(&moments).unwrap();
            prop_assert_eq!(&serde_json::to_string(&times).unwrap(), &text);
            prop_assert_eq!(serde_json::from_str::<Times>(&text).unwrap(), times);
        }
    }
}
