//! A series' measurements, in little memory: a long history has hundreds of thousands.

use super::measurement::Measurement;

/// In the order of their commits' places, once `put_in_order` has been called.
#[derive(Debug, Clone, Default)]
pub struct MeasurementsByCommit(Vec<(usize, Measurement)>);

impl MeasurementsByCommit {
    pub fn add(&mut self, place: usize, measurement: Measurement) {
        self.0.push((place, measurement));
    }

    /// A commit's repeats stay in the order in which they were added.
    pub fn put_in_order(&mut self) {
        self.0.sort_by_key(|(place, _)| *place);
    }

    /// Of the commits that have any.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.0.chunk_by(|one, next| one.0 == next.0).map(|repeats| repeats[0].0)
    }

    pub fn at(&self, place: usize) -> impl Iterator<Item = &Measurement> + Clone {
        let from = &self.0[self.0.partition_point(|(other, _)| *other < place)..];
        from.iter().take_while(move |(other, _)| *other == place).map(|(_, measurement)| measurement)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Metric;
    use crate::history::figures::Figures;
    use crate::results::Trust;

    #[test]
    fn each_commit_gets_back_its_own_repeats_with_their_own_figures() {
        let mut measurements = MeasurementsByCommit::default();
        let kept = Metric::kept();
        let last = kept[kept.len() - 1];
        for (place, name, figure) in [(7, last, 1.0), (2, kept[0], 2.0), (7, kept[3], 3.0), (7, last, 4.0)] {
            let figures = Figures::of(|other| (other == name).then_some(figure).or((other == kept[1]).then_some(9.0)));
            let (digest, facts) = Default::default();
            measurements.add(place, Measurement { digest, verdict: Trust::Valid, figures, facts });
        }
        measurements.put_in_order();
        let at = |place, name| Vec::from_iter(measurements.at(place).map(|each| each.figures.get(name)));
        assert_eq!(Vec::from_iter(measurements.places()), [2, 7]);
        assert_eq!([at(7, last), at(7, kept[3])], [[Some(1.0), None, Some(4.0)], [None, Some(3.0), None]]);
        assert_eq!([at(2, kept[0]), at(2, kept[1])], [[Some(2.0)], [Some(9.0)]]);
        assert!([0, 3, 8].into_iter().all(|place| at(place, last).is_empty()));
    }
}
