//! One `--try`: an engine's flag, with the values to try.

use super::engine_flags::PARALLEL_FLAGS;
use super::launch::PORT_MARK;
use serde::{Serialize, Serializer};
use std::fmt;
use std::iter::successors;
use std::str::FromStr;

const MOST_VALUES: usize = 64;
/// A range with no step doubles if its ends are this far apart, and else has so many even steps.
const WIDE_RANGE: f64 = 4.0;
const EVEN_STEPS: f64 = 4.0;
/// Parts of the names of flags that can change what the model answers.
const LOSSY_WORDS: [&str; 7] = ["quant", "dtype", "cache-type", "fp8", "fp4", "rope-", "threshold"];
const LOSSY_NAMES: [&str; 7] = ["q", "ctk", "ctv", "model", "model-path", "hf-repo", "revision"];

#[derive(Debug, Clone, PartialEq)]
pub struct Knob {
    /// Without the two hyphens. A short flag keeps its one.
    pub name: String,
    pub values: Vec<KnobValue>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum KnobValue {
    /// The flag is not passed.
    LeftOut,
    /// It is passed alone, or as its opposite.
    Switch(bool),
    Text(String),
}

/// What a flag's name says that it sets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KnobRole {
    Slots,
    BatchTokens,
    CacheMemory,
    Devices,
}

impl Knob {
    pub fn new(name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { name: name.into(), values: values.into_iter().map(|value| KnobValue::Text(value.to_string())).collect() }
    }

    pub fn switch(name: &str) -> Self {
        Self { name: name.into(), values: vec![KnobValue::LeftOut, KnobValue::Switch(true)] }
    }

    /// The same for each spelling.
    pub fn plain_name(&self) -> String {
        self.name.trim_start_matches('-').replace('_', "-").to_lowercase()
    }

    pub fn role(&self) -> Option<KnobRole> {
        let name = self.plain_name();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let is = |names: &[&str]| names.contains(&name.as_str());
        match () {
            () if self.values.iter().filter_map(KnobValue::number).count() < 2 => None,
            () if PARALLEL_FLAGS.iter().any(|names| is(names)) => Some(KnobRole::Devices),
            () if has(&["slots", "seqs", "running-requests"]) || is(&["parallel", "np"]) => Some(KnobRole::Slots),
            () if has(&["chunk", "batched-tokens"]) || is(&["batch-size", "b"]) => Some(KnobRole::BatchTokens),
            () if has(&["memory", "mem-fraction", "kv-cache", "total-tokens"]) => Some(KnobRole::CacheMemory),
            () => None,
        }
    }

    pub fn may_change_answers(&self) -> bool {
        let name = self.plain_name();
        LOSSY_NAMES.contains(&name.as_str()) || LOSSY_WORDS.iter().any(|word| name.contains(word))
    }
}

impl KnobValue {
    pub fn number(&self) -> Option<f64> {
        let Self::Text(text) = self else { return None };
        number(text)
    }

    fn read(text: &str) -> Result<Vec<Self>, String> {
        if let Some(values) = range(text) {
            return Ok(values?.into_iter().map(|value| Self::Text(value.to_string())).collect());
        }
        Ok(vec![match text.to_lowercase().as_str() {
            "" => Self::LeftOut,
            "true" => Self::Switch(true),
            "false" => Self::Switch(false),
            _ => Self::Text(text.into()),
        }])
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// `LOW..HIGH`, and after a colon a step or `x` and a factor. `None` for any other text.
fn range(text: &str) -> Option<Result<Vec<f64>, String>> {
    let (ends, step) = text.split_once(':').map_or((text, None), |(ends, step)| (ends, Some(step)));
    let (low, high) = ends.split_once("..")?;
    let high = high.trim_start_matches('=');
    let is_whole = [low, high].iter().all(|end| end.parse::<i64>().is_ok());
    let low = number(low)?;
    let high = number(high)?;
    let (factor, sum) = match step.map(|step| (step.strip_prefix(['x', '*']).and_then(number), number(step))) {
        Some((Some(factor), _)) if factor > 1.0 && low > 0.0 => (factor, 0.0),
        Some((_, Some(step))) if step > 0.0 => (1.0, step),
        Some(_) => return Some(Err(format!("{text}: a step is above 0, such as :8, or a factor, such as :x2"))),
        None if low > 0.0 && high >= low * WIDE_RANGE => (2.0, 0.0),
        None if is_whole => (1.0, ((high - low) / EVEN_STEPS).ceil()),
        None => (1.0, (high - low) / EVEN_STEPS),
    };
    if low >= high {
        return Some(Err(format!("{text}: a range goes from its low end to its high one")));
    }
    // Sums of decimals are off in their last digits.
    let tidy = |value: f64| if is_whole && sum.fract() == 0.0 { value.round() } else { (value * 1e9).round() / 1e9 };
    let steps = successors(Some(low), |value| Some(value * factor + sum)).take(MOST_VALUES + 1).map(tidy);
    let mut values = Vec::from_iter(steps.take_while(|&value| value < high).chain([high]));
    if values.len() > MOST_VALUES + 1 {
        return Some(Err(format!("{text}: that is over {MOST_VALUES} steps; take a larger one")));
    }
    values.dedup();
    Some(Ok(values))
}

/// A comma within brackets or quotes, as in JSON, belongs to its value.
fn split_values(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let mut is_quoted = false;
    let is_between = move |c: char| {
        match c {
            '"' => is_quoted = !is_quoted,
            '{' | '[' if !is_quoted => depth += 1,
            '}' | ']' if !is_quoted => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && !is_quoted
    };
    text.split(is_between).map(str::trim)
}

impl FromStr for Knob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, listed) = text.split_once('=').map_or((text, None), |(name, listed)| (name, Some(listed)));
        let name = name.trim().trim_start_matches("--");
        let is_name = name.trim_start_matches('-').starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_name {
            return Err("it must be NAME=V1,V2 or NAME=LOW..HIGH with no spaces, or the NAME of a switch".into());
        } else if format!("{{{name}}}") == PORT_MARK {
            return Err("tokpace picks the port; give --port to choose one".into());
        }
        let Some(listed) = listed else { return Ok(Self::switch(name)) };
        let mut values = Vec::new();
        for part in split_values(listed) {
            for value in KnobValue::read(part)? {
                values.extend((!values.contains(&value)).then_some(value));
            }
            if values.len() > MOST_VALUES {
                return Err(format!("that is over {MOST_VALUES} values; take a larger step"));
            }
        }
        if values == [KnobValue::LeftOut] {
            return Err(format!("{name} has no value; a switch is given with no ="));
        }
        Ok(Self { name: name.into(), values })
    }
}

impl fmt::Display for KnobValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LeftOut => formatter.write_str("unset"),
            Self::Switch(is_on) => write!(formatter, "{is_on}"),
            Self::Text(text) => formatter.write_str(text),
        }
    }
}

impl Serialize for KnobValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::LeftOut => serializer.serialize_none(),
            Self::Switch(is_on) => serializer.serialize_bool(*is_on),
            Self::Text(text) => match text.parse::<serde_json::Number>() {
                Ok(number) => number.serialize(serializer),
                Err(_) => serializer.serialize_str(text),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> String {
        Vec::from_iter(text.parse::<Knob>().unwrap().values.iter().map(KnobValue::to_string)).join(" ")
    }

    #[test]
    fn lists_ranges_and_switches_give_their_values() {
        for (text, wanted) in [
            ("a=8, 16,8", "8 16"),
            ("--a=8..100", "8 16 32 64 100"),
            ("a=1..3,7", "1 2 3 7"),
            ("a=0..30:10", "0 10 20 30"),
            ("a=1..64:x4", "1 4 16 64"),
            ("a=0.7..0.9", "0.7 0.75 0.8 0.85 0.9"),
            ("a=1..2:0.5", "1 1.5 2"),
            ("a=1e-3..1e-1:x10", "0.001 0.01 0.1"),
            ("a", "unset true"),
            ("a=True,false", "true false"),
            ("-fa=,on,off", "unset on off"),
            ("a=../one,../two", "../one ../two"),
            (r#"a={"k":1,"s":"],"},[1,2]"#, r#"{"k":1,"s":"],"} [1,2]"#),
        ] {
            assert_eq!(values(text), wanted);
        }
    }

    #[test]
    fn what_cannot_be_meant_is_refused() {
        for text in [
            "",
            "=1",
            "16",
            "a b=1",
            "a=",
            "port=1,2",
            "a=9..1",
            "a=1..9:0",
            "a=0..9:x2",
            "a=1..1e9:1",
            "a=1..4096:x1.1",
        ] {
            assert!(text.parse::<Knob>().is_err(), "{text}");
        }
    }
}
