//! A key and its value as a flag and its arguments. No shell is involved.

use super::document::{Data, Node, hyphenated};
use crate::error::{Error, Result};
use crate::settings::{Flag, Shape, TestKind, misspelling, nearest, refusal};
use crate::suite::layers::{Key, Setting};

/// An engine refuses a misspelt flag only when its turn comes, so the usual ones are checked here.
const USUAL_ENGINE_FLAGS: [&str; 20] = [
    "tensor-parallel-size",
    "pipeline-parallel-size",
    "data-parallel-size",
    "enable-expert-parallel",
    "distributed-executor-backend",
    "gpu-memory-utilization",
    "max-model-len",
    "max-num-seqs",
    "max-num-batched-tokens",
    "kv-cache-dtype",
    "load-format",
    "quantization",
    "enforce-eager",
    "enable-prefix-caching",
    "enable-chunked-prefill",
    "compilation-config",
    "speculative-config",
    "trust-remote-code",
    "disable-log-stats",
    "block-size",
];

/// The format, for how a text stands for several arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Toml,
    Script,
}

/// By a key in either spelling, perhaps with a dotted member.
pub fn flag_of(key: &str) -> Option<&'static Flag> {
    Flag::named(hyphenated(key).split('.').next()?)
}

pub fn unknown_key(key: &str, node: &Node, further: &[&str], otherwise: &str) -> Error {
    let flags = Flag::all().iter().filter(|flag| flag.is_key()).flat_map(Flag::spellings);
    let name = hyphenated(key);
    let meant = nearest(&name, flags.chain(further.iter().copied())).filter(|_| !USUAL_ENGINE_FLAGS.contains(&&*name));
    let meant = meant.map(|meant| if key.contains('_') { meant.replace('-', "_") } else { meant.into() });
    let meant = if name == "num-runs" { Some("repeats".into()) } else { meant };
    let advice = meant.map_or(otherwise.into(), |meant| format!("did you mean {meant}?"));
    node.place.error(refusal(&format!("--{name}")).unwrap_or_else(|| format!("unknown key {key}; {advice}")))
}

pub fn check_is_for(kind: TestKind, flag: &Flag, key: &str, node: &Node) -> Result<()> {
    match [false, true].iter().any(|&in_process| flag.is_for(kind, in_process)) {
        true => Ok(()),
        false => Err(node.place.error(format_args!("a {} test has no {key}", kind.name()))),
    }
}

/// One of tokpace's own flags.
pub fn ours(flag: &'static Flag, key: &str, node: &Node, syntax: Syntax) -> Result<Vec<Setting>> {
    let wrong = |why: &str| Err(node.place.error(format_args!("{key} {why}")));
    let member = hyphenated(key).find('.').map_or(String::new(), |at| hyphenated(key)[at..].into());
    let setting = |flag, values| Ok(vec![Setting { key: Key::Ours(flag, member), values, place: node.place.clone() }]);
    let scalars = |items: &[Node]| items.iter().map(|item| item.scalar(key)).collect::<Result<Vec<_>>>();
    let values = match (flag.shape(), &node.data) {
        _ if !flag.is_key() => return wrong("cannot be set in a suite, which names and places its own files"),
        (_, Data::Table(_)) if flag.name() == "engine-env" => return variables(node, syntax),
        (Shape::Switch, _) => match (switch(node), Flag::named(&format!("no-{}", flag.name()))) {
            (Some(true), _) => Vec::new(),
            (Some(false), Some(opposite)) if !matches!(node.data, Data::Null) => {
                return setting(opposite, Some(Vec::new()));
            }
            (Some(false), _) => return setting(flag, None),
            (None, _) => return wrong("is a switch: it must be true or false"),
        },
        (Shape::One, _) if key.contains('.') => vec![node.word()],
        (_, Data::Null | Data::Bool(false)) => return setting(flag, None),
        (_, Data::List(items)) if items.is_empty() => return setting(flag, None),
        (_, Data::Bool(true)) => return wrong("needs a value"),
        (_, Data::Text(text)) if text.is_empty() => return wrong("needs a value"),
        (Shape::One, Data::List(_)) if syntax == Syntax::Toml => {
            return wrong("takes one value; a list goes in the matrix");
        }
        (Shape::One | Shape::Joined, Data::Text(text)) if syntax == Syntax::Script => vec![one_word(text)],
        (Shape::One, _) => vec![node.word()],
        (Shape::Joined, _) => vec![scalars(node.items())?.join(",")],
        (Shape::Several, Data::Table(pairs)) => {
            let sign = if flag.name() == "goodput" { ':' } else { '=' };
            pairs.iter().map(|(name, value)| format!("{name}{sign}{}", value.word())).collect()
        }
        (Shape::Several, Data::Text(text)) if syntax == Syntax::Script || flag.name() == "goodput" => words(text),
        (Shape::Several, _) => scalars(node.items())?,
    };
    if values.len() > 1 && values.iter().any(|value| value.starts_with('-')) {
        return wrong("has a value that starts with -, and would pass for a flag");
    }
    if flag.name() == "engine-env" {
        Ok(Setting::variables(flag, &values, &node.place))
    } else {
        setting(flag, Some(values))
    }
}

fn switch(node: &Node) -> Option<bool> {
    match node.word().to_lowercase().as_str() {
        "" | "true" => Some(true),
        "false" | "null" => Some(false),
        _ => None,
    }
}

/// One of the engine's flags.
pub fn engines(key: &str, node: &Node, syntax: Syntax) -> Result<Setting> {
    let name = hyphenated(key);
    let is_start = USUAL_ENGINE_FLAGS.iter().any(|usual| usual.starts_with(&name));
    if let Some(meant) = misspelling(&name, USUAL_ENGINE_FLAGS.into_iter()).filter(|_| !is_start) {
        let meant = if key.contains('_') { meant.replace('-', "_") } else { meant.into() };
        return Err(node.place.error(format_args!("{key}: did you mean {meant}? If not, write it as \"--{name}\"")));
    }
    let dashes = if name.starts_with('-') {
        ""
    } else if name.chars().count() == 1 {
        "-"
    } else {
        "--"
    };
    let mut flag = format!("{dashes}{name}");
    let values = match &node.data {
        Data::Null => None,
        Data::Bool(_) if name.contains('.') => Some(vec![node.word()]),
        Data::Bool(true) => Some(Vec::new()),
        // Leaving it out would leave on what is on by default.
        Data::Bool(false) => {
            let plain = flag.trim_start_matches('-');
            flag = plain.strip_prefix("no-").map_or(format!("--no-{plain}"), |positive| format!("--{positive}"));
            Some(Vec::new())
        }
        Data::Text(text) if syntax == Syntax::Script || text.is_empty() => Some(words(text)),
        Data::List(_) if USUAL_ENGINE_FLAGS.contains(&name.as_str()) => {
            return Err(node.place.error(format_args!("{key} takes one value; a list goes in the matrix")));
        }
        Data::List(items) if syntax == Syntax::Toml => Some(items.iter().map(Node::word).collect()),
        _ => Some(vec![node.word()]),
    };
    Ok(Setting { key: Key::Engine(flag), values, place: node.place.clone() })
}

/// A table of them, or their words as on a command line.
pub fn engine_flags(node: &Node) -> Result<Vec<Setting>> {
    let all = match &node.data {
        Data::Table(flags) => return flags.iter().map(|(key, node)| engines(key, node, Syntax::Toml)).collect(),
        _ if matches!(node.data, Data::Bool(false)) || node.items().is_empty() => {
            return Ok(vec![Setting { key: Key::AllEngineFlags, values: None, place: node.place.clone() }]);
        }
        Data::Text(line) => shlex::split(line).ok_or_else(|| node.place.error("engine-flags has an open quote"))?,
        _ => node.items().iter().map(|item| item.scalar("each of engine-flags")).collect::<Result<_>>()?,
    };
    Setting::engine_flags(&all, &node.place)
}

pub fn variables(node: &Node, syntax: Syntax) -> Result<Vec<Setting>> {
    let variable = |(name, node): &(String, Node)| {
        let value = match &node.data {
            Data::Null => None,
            Data::Text(text) if syntax == Syntax::Script => Some(one_word(text)),
            _ => Some(node.word()),
        };
        Setting { key: Key::Variable(name.clone()), values: value.map(|value| vec![value]), place: node.place.clone() }
    };
    Ok(node.members("the environment")?.iter().map(variable).collect())
}

/// The scripts leave it to a shell to split a text and take its quotes off. That much is done here too, except to JSON,
/// and to text in which a shell would do more.
fn words(text: &str) -> Vec<String> {
    let is_json = text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<serde_json::Value>(text).is_ok();
    let split = shlex::split(text).filter(|words| {
        let is_quoted = words.len() == 1 && text.trim().starts_with(['\'', '"']);
        is_quoted || !text.contains([';', '|', '&', '<', '>', '`', '$', '#', '\n'])
    });
    split.filter(|_| !is_json).unwrap_or_else(|| vec![text.into()])
}

fn one_word(text: &str) -> String {
    <[String; 1]>::try_from(words(text)).map_or(text.into(), |[word]| word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_text_is_split_and_unquoted_but_never_run() {
        for (text, expected) in [
            ("", &[][..]),
            ("1 2  4", &["1", "2", "4"]),
            (r#"'{"a": "<b>"}'"#, &[r#"{"a": "<b>"}"#]),
            (r#"{"a": 1}"#, &[r#"{"a": 1}"#]),
            ("a=x 'b=y z'", &["a=x", "b=y z"]),
            ("x; touch y", &["x; touch y"]),
            ("$(touch y) $HOME", &["$(touch y) $HOME"]),
            ("it's", &["it's"]),
        ] {
            assert_eq!(words(text), expected);
        }
    }
}
