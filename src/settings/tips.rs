//! The name to suggest for one that is not known.

use clap::error::{ContextKind, ContextValue};

/// Names that are less alike than this are no help as a suggestion.
const LEAST_LIKENESS: f64 = 0.8;
const NEGATIONS: [&str; 6] = ["no", "non", "skip", "disable", "without", "ignore"];
const OPPOSITES: [[&str; 2]; 6] =
    [["min", "max"], ["input", "output"], ["start", "end"], ["prefix", "suffix"], ["save", "load"], ["ttft", "tpot"]];

/// The name that was most likely meant.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let alike = known.into_iter().map(|known| (known, strsim::jaro(&name, known), strsim::osa_distance(&name, known)));
    let alike = alike.filter(|&(_, likeness, edits)| likeness >= LEAST_LIKENESS || edits <= 1);
    let alike = alike.filter(|&(known, ..)| !are_opposite(&name, known));
    alike.min_by(|one, other| one.2.cmp(&other.2).then(other.1.total_cmp(&one.1))).map(|(known, ..)| known)
}

/// The parser suggests by spelling alone, and a flag is spelt much like its opposite.
pub fn without_opposite_tip(mut error: clap::Error) -> clap::Error {
    let typed = error.get(ContextKind::InvalidArg).map(ContextValue::to_string);
    let suggested = error.get(ContextKind::SuggestedArg).map(ContextValue::to_string);
    if typed.zip(suggested).is_some_and(|(typed, suggested)| are_opposite(&typed, &suggested)) {
        error.remove(ContextKind::SuggestedArg);
        // It has the suggestion in it.
        error.remove(ContextKind::Usage);
    }
    error
}

fn are_opposite(one: &str, other: &str) -> bool {
    fn words(name: &str) -> impl Iterator<Item = &str> {
        name.split(['-', '_'])
    }
    // The slip may be in the negation itself.
    let negates = |word: &&str| {
        NEGATIONS.iter().any(|&negation| strsim::osa_distance(word, negation) <= usize::from(negation.len() > 3))
    };
    let is_negated = |name| words(name).filter(negates).count() % 2 == 1;
    let has_only = |name, word, rival| words(name).any(|own| own == word) && words(name).all(|own| own != rival);
    let differ_in = |a, b| has_only(one, a, b) && has_only(other, b, a);
    is_negated(one) != is_negated(other) || OPPOSITES.iter().any(|&[a, b]| differ_in(a, b) || differ_in(b, a))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_gets_a_suggestion_and_an_opposite_none() {
        let known =
            ["skip-chat-template", "disable-shuffle", "max-concurrency", "sharegpt-output-len", "no-oversample"];
        for typed in ["use-chat-template", "enable-shuffle", "min-concurrency", "sharegpt-input-len", "oversample"] {
            assert_eq!(nearest(typed, known), None, "{typed}");
        }
        assert_eq!(nearest("skpi-chat-template", known), Some("skip-chat-template"));
        assert_eq!(nearest("max-concurency", known), Some("max-concurrency"));
    }
}
