//! Tells whether two names are of one model.

/// A date or a revision, such as 2024, 0613 or 001, has at least this many digits. A size or a generation has fewer.
const DIGITS_IN_A_REVISION: usize = 3;

/// They may differ in letter case, in a path or provider in front, and in a date, revision or variant that one lacks.
pub fn is_same_model(one: &str, other: &str) -> bool {
    let one = one.to_lowercase();
    let other = other.to_lowercase();
    let (one, one_tag) = stem_and_tag(&one);
    let (other, other_tag) = stem_and_tag(&other);
    // Ollama's tags are sizes, so two that differ are two models.
    let tags_agree = one_tag.zip(other_tag).is_none_or(|(one, other)| one == other);
    tags_agree && (is_revision_of(one, other) || is_revision_of(other, one))
}

fn stem_and_tag(name: &str) -> (&str, Option<&str>) {
    let name = name.trim_end_matches('/').rsplit('/').next().unwrap_or(name);
    let (stem, tag) = name.split_once([':', '@']).map_or((name, None), |(stem, tag)| (stem, Some(tag)));
    let mut stem = stem.trim_end_matches(".gguf").trim_end_matches("-latest");
    // Bedrock's names are such as "us.anthropic.claude-sonnet-4-20250514-v1:0".
    while let Some((_, rest)) = stem.split_once('.').filter(|(provider, _)| provider.chars().all(char::is_alphabetic)) {
        stem = rest.trim_end_matches("-v1");
    }
    (stem, tag.filter(|&tag| tag != "latest"))
}

fn is_revision_of(name: &str, alias: &str) -> bool {
    let is_revision = |rest: &str| {
        let first = rest.split('-').next().unwrap_or_default();
        first.len() >= DIGITS_IN_A_REVISION && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
    };
    // Anthropic's "claude-sonnet-4-0" stands for "claude-sonnet-4-20250514".
    let rest = name.strip_prefix(alias.strip_suffix("-0").unwrap_or(alias)).and_then(|rest| rest.strip_prefix('-'));
    name == alias || rest.is_some_and(is_revision)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_is_the_same_model() {
        for (asked, answered) in [
            ("gpt-4o", "gpt-4o-2024-08-06"),
            ("claude-sonnet-4-0", "claude-sonnet-4-20250514"),
            ("mistral-large-latest", "mistral-large-2411"),
            ("gemini-2.0-flash", "models/gemini-2.0-flash-001"),
            ("meta-llama/llama-3.1-8b:nitro", "meta-llama/Llama-3.1-8B"),
            ("claude-sonnet-4-20250514", "us.anthropic.claude-sonnet-4-20250514-v1:0"),
            ("smol", "smol:latest"),
            ("smol", "/models/smol.gguf"),
            ("Qwen/Qwen3-8B", "Qwen/Qwen3-8B@main"),
        ] {
            assert!(is_same_model(asked, answered), "{asked} {answered}");
        }
    }

    #[test]
    fn a_relative_is_not() {
        for (asked, answered) in [
            ("gpt-4o", "gpt-4o-mini"),
            ("gpt-4o", "gpt-4o-mini-2024-07-18"),
            ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06"),
            ("claude-sonnet-4", "claude-sonnet-4-5-20250929"),
            ("llama3:70b", "llama3:8b"),
            ("llama-3", "llama-3-405b"),
            ("m", "other-model"),
        ] {
            assert!(!is_same_model(asked, answered), "{asked} {answered}");
        }
    }
}
