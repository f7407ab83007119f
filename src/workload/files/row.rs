//! One row, whose columns are found whatever their letter case and spacing, and the numbers in its cells.

use serde_json::{Map, Value};
use std::borrow::Cow;

#[derive(Debug, Clone, Default)]
pub struct DataRow {
    pub members: Map<String, Value>,
    /// It is from a table, in which numbers are text too.
    pub is_all_text: bool,
}

/// `Request tokens`, `request_tokens` and `RequestTokens` are one name.
pub fn same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b" _-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

/// The member with the first of these names that is there, even if it is null.
pub fn member<'a>(members: &'a Map<String, Value>, names: &[&str]) -> Option<(&'a String, &'a Value)> {
    names
        .iter()
        .find_map(|name| members.get_key_value(*name).or_else(|| members.iter().find(|(key, _)| same_name(key, name))))
}

impl DataRow {
    /// A bare string is a prompt.
    pub(super) fn from_json(value: Value) -> Self {
        let members =
            if let Value::Object(members) = value { members } else { Map::from_iter([("prompt".into(), value)]) };
        Self { members, is_all_text: false }
    }

    /// The first of these columns that has a value.
    pub fn get(&self, names: &[&str]) -> Option<&Value> {
        names
            .iter()
            .find_map(|name| member(&self.members, &[name]).map(|found| found.1).filter(|value| !value.is_null()))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(&[name])?.as_str()
    }

    pub fn column_names(&self) -> String {
        self.members.keys().take(30).map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
    }
}

/// A cell of a table holds a list or an object as JSON text.
pub fn structured(value: &Value) -> Cow<'_, Value> {
    let json = value.as_str().filter(|text| text.trim_start().starts_with(['[', '{']));
    json.and_then(|json| serde_json::from_str(json).ok()).map_or(Cow::Borrowed(value), Cow::Owned)
}

/// The numbers that a text can mean: as programs write it, and where points, commas or spaces allow, others.
fn readings(text: &str) -> Vec<f64> {
    let text = text.trim();
    let read = |grouping: &[char], point: char| {
        let (whole, fraction) = text.split_once(point).unwrap_or((text, "0"));
        let groups: Vec<&str> = whole.split(grouping).collect();
        let is_grouped = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
        let fits = groups.len() == 1 || is_grouped && groups[1..].iter().all(|group| group.len() == 3);
        format!("{}.{fraction}", groups.concat()).parse::<f64>().ok().filter(|_| fits && !whole.is_empty())
    };
    let spaces = [' ', '\u{a0}', '\u{202f}', '\''];
    let ways = [text.parse().ok(), read(&[','], '.'), read(&['.'], ','), read(&spaces, '.'), read(&spaces, ',')];
    let mut numbers: Vec<f64> = Vec::new();
    for number in ways.into_iter().flatten().filter(|number| number.is_finite()) {
        if !numbers.contains(&number) {
            numbers.push(number);
        }
    }
    numbers
}

fn only_reading(value: &Value, what: &str, fits: impl Fn(&f64) -> bool) -> Result<f64, String> {
    let numbers = value.as_str().map_or_else(|| value.as_f64().into_iter().collect(), readings);
    match numbers.into_iter().filter(fits).collect::<Vec<_>>()[..] {
        [number] => Ok(number),
        [] => Err(format!("{} is not {what}", shortened(value))),
        [one, other, ..] => Err(format!("{value} may mean {one} or {other}; write it with no thousands separator")),
    }
}

/// A point is a decimal point where it can be one.
pub fn decimal(value: &Value) -> Result<f64, String> {
    let plain = value.as_str().and_then(|text| text.trim().parse::<f64>().ok()).filter(|number| number.is_finite());
    plain.map_or_else(|| only_reading(value, "a number", |_| true), Ok)
}

pub fn whole_number(value: &Value, most: u32) -> Result<u32, String> {
    if let Some(plain) = value.as_str().and_then(|text| text.parse().ok()).filter(|&number| number <= most) {
        return Ok(plain);
    }
    let fits = |number: &f64| number.fract() == 0.0 && (0.0..=f64::from(most)).contains(number);
    only_reading(value, &format!("a whole number from 0 to {most}"), fits).map(|number| number as u32)
}

fn shortened(value: &Value) -> String {
    value.to_string().chars().take(60).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn numbers_are_read_as_people_write_them_unless_that_is_ambiguous() {
        let count = |text: &str| whole_number(&json!(text), u32::MAX);
        for text in ["1313", " 1313 ", "1,313", "1.313", "1 313", "1'313", "1313.0", "1313,00", "1,313.00", "1.313E+03"]
        {
            assert_eq!(count(text), Ok(1313), "{text}");
        }
        assert!(count("2,000").unwrap_err().contains("may mean 2000 or 2"));
        assert!(["2.000", "1.5", "-3", "13,13", "many", "", "inf"].iter().all(|text| count(text).is_err()));
        assert_eq!(
            ["1.313", "1,25", "0,125", "1.234,5"].map(|text| decimal(&json!(text))),
            [1.313, 1.25, 0.125, 1234.5].map(Ok)
        );
        assert!(decimal(&json!("1,313")).is_err());
    }
}
