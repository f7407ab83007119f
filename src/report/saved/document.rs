//! JSON kept as text and read on demand. As trees, the results of a large suite would fill the memory.

use super::shelf::Shelved;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use std::fmt;

/// An object, with a line for each member, so that only that member need be parsed.
#[derive(Debug, Clone)]
pub struct Document(Shelved);

impl Document {
    pub fn of(object: &Value) -> Self {
        let members = object.as_object().into_iter().flatten().map(|(key, value)| format!("{}:{value}", quoted(key)));
        Self(Shelved::new(&format!("{{\n{}\n}}", Vec::from_iter(members).join(",\n"))))
    }

    /// Null if there is nothing. Each step is an object's key or a place in a list.
    pub fn at<'a>(&self, steps: impl IntoIterator<Item = &'a str>) -> Value {
        let (whole, mut steps) = (self.0.text(), steps.into_iter());
        let first = steps.next().map_or(Some(&*whole), |key| member(&whole, key));
        first.and_then(|text| serde_json::from_str(steps.try_fold(text, part)?).ok()).unwrap_or_default()
    }
}

fn member<'a>(lines: &'a str, key: &str) -> Option<&'a str> {
    let start = format!("\n{}:", quoted(key));
    let rest = &lines[memchr::memmem::find(lines.as_bytes(), start.as_bytes())? + start.len()..];
    Some(rest.lines().next()?.trim_end_matches(','))
}

fn quoted(key: &str) -> String {
    serde_json::to_string(key).unwrap_or_default()
}

fn part<'a>(text: &'a str, step: &str) -> Option<&'a str> {
    let found = match text.as_bytes().first()? {
        b'{' => serde_json::Deserializer::from_str(text).deserialize_map(Member(quoted(step))).ok()?,
        b'[' => serde_json::from_str::<Vec<&RawValue>>(text).ok()?.get(step.parse::<usize>().ok()?).copied(),
        _ => None,
    };
    found.map(RawValue::get)
}

/// Finds the member with this quoted key.
struct Member(String);

impl<'a> Visitor<'a> for Member {
    type Value = Option<&'a RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((key, value)) = members.next_entry::<&RawValue, &RawValue>()? {
            found = found.or((key.get() == self.0).then_some(value));
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_part_comes_back_exactly_and_a_missing_one_is_null() {
        let whole = json!({"a": {"b": [1, {"c": 0.1 + 0.2}], "a": "\"b\": 2"}, "b": u64::MAX, "x/\"é\n": true});
        let document = Document::of(&whole);
        assert_eq!(document.at([]), whole);
        assert_eq!(document.at(["a", "b", "1", "c"]), 0.1 + 0.2);
        assert_eq!(document.at(["a", "a"]), "\"b\": 2");
        assert_eq!(document.at(["b"]), u64::MAX);
        assert_eq!(document.at(["x/\"é\n"]), true);
        for steps in [&["c"][..], &[""], &["x"], &["a", "b", "2"], &["a", "b", "c"], &["a", "a", "b"], &["b", "0"]] {
            assert_eq!(document.at(steps.iter().copied()), Value::Null, "{steps:?}");
        }
    }
}
