//! Results that only their metadata tells apart.

use std::collections::{BTreeMap, BTreeSet};

/// Before a key of the metadata, where that is one of a result's conditions.
pub const VARIANT_PREFIX: &str = "metadata.";
/// Keys that say which repeat a result is, or when it was made.
const OF_A_REPEAT: &str = "run round rep repeat repetition trial iter iteration attempt seed date time timestamp";

pub type Metadata = BTreeMap<String, String>;

/// The keys in which results differ that are otherwise alike.
pub fn telling_keys<'a>(alike: impl IntoIterator<Item = &'a Metadata>) -> BTreeSet<String> {
    let mut alike = alike.into_iter();
    let Some(first) = alike.next() else { return BTreeSet::new() };
    let differing =
        alike.flat_map(|other| first.keys().chain(other.keys()).filter(|key| first.get(*key) != other.get(*key)));
    differing.filter(|key| !numbers_a_repeat(key)).cloned().collect()
}

/// Such as `run`, `run_number` or `start_time`.
fn numbers_a_repeat(key: &str) -> bool {
    let key = key.to_lowercase();
    let noun = key.rsplit(['_', '-', '.']).find(|word| !["id", "number", "no", "num", "index", "idx"].contains(word));
    OF_A_REPEAT.split(' ').any(|word| noun == Some(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_tells_results_apart_unless_it_is_the_same_in_all_or_numbers_their_repeats() {
        let metadata = |pairs: &str| {
            Metadata::from_iter(
                pairs.split(' ').filter_map(|pair| pair.split_once('=')).map(|(k, v)| (k.into(), v.into())),
            )
        };
        let all = ["tp=2 route=a run_number=1 start_time=9", "tp=2 route=b run_number=2", "tp=2 route=a cache=on"];
        assert_eq!(Vec::from_iter(telling_keys(&all.map(metadata))), ["cache", "route"]);
    }
}
