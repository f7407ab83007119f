//! The types of flag values. Each refuses what makes no sense, so that later code need not.

use super::secret_signs::{holds_secret, names_secret};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

/// The longest prompt or reply that may be asked for.
pub const MOST_TOKENS: u32 = 16_000_000;

/// A number above zero, or infinity. JSON has no infinity, so that is written as vLLM does: `"inf"`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Positive(pub f64);

impl Positive {
    pub const LEAST: f64 = 1e-9;
}

impl FromStr for Positive {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().parse().ok().filter(|&number| number >= Self::LEAST);
        number.map(Self).ok_or_else(|| "it must be a number above zero, or inf".into())
    }
}

impl Serialize for Positive {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() { serializer.serialize_f64(self.0) } else { serializer.serialize_str("inf") }
    }
}

/// A length of time: seconds, or a number with `ms`, `s`, `m` or `h`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Seconds(pub Duration);

impl Seconds {
    const LONGEST: f64 = 1e9;

    pub fn or_zero(text: &str) -> Result<Self, String> {
        let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
        let suffixed = units.iter().find_map(|(suffix, unit)| Some((text.trim().strip_suffix(suffix)?, *unit)));
        let (number, unit) = suffixed.unwrap_or((text, 1.0));
        let seconds = number.trim().parse::<f64>().ok().map(|number| number * unit).filter(|&seconds| seconds >= 0.0);
        let seconds = seconds.ok_or("it must be a time that is not negative, such as 30, 1.5s, 200ms or 5m")?;
        Ok(Self(Duration::from_secs_f64(seconds.min(Self::LONGEST))))
    }
}

impl FromStr for Seconds {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let time = Self::or_zero(text).ok().filter(|time| !time.0.is_zero());
        time.ok_or_else(|| "it must be a time above zero, such as 30, 1.5s, 200ms or 5m".into())
    }
}

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0.as_secs_f64())
    }
}

/// A key or password. It prints and serialises as stars.
#[derive(Clone, PartialEq)]
pub struct Secret(pub String);

pub const STARS: &str = "***";

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(STARS)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(STARS)
    }
}

/// A JSON object from a flag. Its secrets serialise as stars.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct JsonObject(pub Map<String, Value>);

impl JsonObject {
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        hide_secrets(&mut Value::Object(self.0.clone()), false, &mut secrets);
        secrets
    }
}

impl FromStr for JsonObject {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_str(text).map(Self).map_err(|error| format!("it must be a JSON object: {error}"))
    }
}

impl Serialize for JsonObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut copy = Value::Object(self.0.clone());
        hide_secrets(&mut copy, false, &mut Vec::new());
        copy.serialize(serializer)
    }
}

/// Under a secret's name, every text `is_secret`, however deep it lies.
fn hide_secrets(value: &mut Value, is_secret: bool, found: &mut Vec<String>) {
    match value {
        Value::String(text) if is_secret || holds_secret(text) => found.push(std::mem::replace(text, STARS.into())),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_secrets(item, is_secret, found)),
        Value::Object(members) => {
            // A schema describes a member, and does not hold it. A salt is random, and tells one run from another.
            let is_secret = is_secret && !members.contains_key("type");
            for (name, member) in members.iter_mut().filter(|(name, _)| *name != "cache_salt") {
                hide_secrets(member, is_secret || names_secret(name), found);
            }
        }
        _ => {}
    }
}

pub fn key_and_value(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()));
    pair.filter(|(key, _)| !key.is_empty()).ok_or_else(|| "it must have the form KEY=VALUE".into())
}

/// A parser for whole numbers in a range.
pub fn whole<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: FromStr + PartialOrd + fmt::Display + Clone,
{
    move |text| in_range(text, &range, "a whole number")
}

/// A parser for numbers in a range.
pub fn number(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| in_range(text, &range, "a number")
}

fn in_range<T: FromStr + PartialOrd + fmt::Display>(
    text: &str,
    range: &RangeInclusive<T>,
    what: &str,
) -> Result<T, String> {
    let value = text.trim().parse().ok().filter(|value| range.contains(value));
    value.ok_or_else(|| format!("it must be {what} from {} to {}", range.start(), range.end()))
}

/// A parser for a share of a whole: `0.01` or `1%`.
pub fn share(text: &str) -> Result<f64, String> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse::<f64>().ok().map(|number| number / whole).filter(|s| (0.0..=1.0).contains(s));
    share.ok_or_else(|| "it must be from 0 to 1, or from 0% to 100%".into())
}
