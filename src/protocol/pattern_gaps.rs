//! Finds the places in an event that change from one token to the next.

use super::decoded_event::DecodedEvent;
use serde::de::IgnoredAny;
use std::borrow::Cow;
use std::ops::Range;

const LOGPROBS: &[u8] = b"logprobs";

/// What stands in such a place. A string's gap begins after its first quote, and ends before its last.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Gap {
    #[default]
    Text,
    OutputTokens,
    TotalTokens,
    /// The parser takes no notice of these three.
    AnyString,
    AnyNumber,
    Logprobs,
}

/// A string, a number or all the log probabilities in some JSON, with the last key before it.
pub struct Item<'a> {
    pub key: &'a [u8],
    pub place: Range<usize>,
    is_string: bool,
}

/// In their order, for valid JSON whose output is the one string `part`. `None` if it is not sure where that stands.
pub fn find(data: &[u8], decoded: &DecodedEvent, part: &str) -> Option<Vec<(Range<usize>, Gap)>> {
    let mut gaps = Vec::new();
    let mut holders = Vec::new();
    for Item { key, place, is_string } in items(data) {
        let is = |count: Option<u32>| count.is_some() && count_at(data, place.start) == count.zip(Some(place.end));
        let gap = match key {
            _ if is_string && string_at(data, place.start).is_some_and(|(string, _)| string == part) => {
                holders.push((key, gaps.len()));
                Gap::Text
            }
            b"obfuscation" if is_string => Gap::AnyString,
            _ if is_string => continue,
            b"completion_tokens" if is(decoded.usage.output) => Gap::OutputTokens,
            b"total_tokens" if is(decoded.usage.total) => Gap::TotalTokens,
            LOGPROBS => Gap::Logprobs,
            b"sequence_number" | b"created" => Gap::AnyNumber,
            _ => continue,
        };
        gaps.push((place, gap));
    }
    match holders[..] {
        [_] => {}
        // The second is passed over where the first is there.
        [(b"reasoning", _), (b"reasoning_content", copy)] | [(b"reasoning_content", copy), (b"reasoning", _)] => {
            gaps[copy].1 = Gap::AnyString;
        }
        _ => return None,
    }
    let is_unique = |kind| gaps.iter().filter(|(_, gap)| *gap == kind).count() <= 1;
    (is_unique(Gap::OutputTokens) && is_unique(Gap::TotalTokens)).then_some(gaps)
}

pub fn items(json: &[u8]) -> impl Iterator<Item = Item<'_>> {
    let mut at = 0;
    let mut key: &[u8] = &[];
    std::iter::from_fn(move || {
        loop {
            let start =
                at + json.get(at..)?.iter().position(|&byte| byte == b'"' || byte == b'-' || byte.is_ascii_digit())?;
            if json[start] != b'"' {
                at = start + json[start..].iter().position(|byte| b",]} \t\r\n".contains(byte))?;
                return Some(Item { key: std::mem::take(&mut key), place: start..at, is_string: false });
            }
            let place = start + 1..end_of_string(json, start + 1)?;
            at = place.end + 1;
            let Some(value) = json[at..].trim_ascii_start().strip_prefix(b":") else {
                return Some(Item { key: std::mem::take(&mut key), place, is_string: true });
            };
            key = &json[place];
            if key == LOGPROBS {
                let start = json.len() - value.len();
                at = end_of_value(json, start)?;
                let key = std::mem::take(&mut key);
                // Most streams have none, and that stays so.
                if !matches!(json[start..at].trim_ascii(), b"null" | b"[]") {
                    return Some(Item { key, place: start..at, is_string: false });
                }
            }
        }
    })
}

/// The place after the JSON value that begins there.
pub fn end_of_value(json: &[u8], start: usize) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(json.get(start..)?).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let end = start + values.byte_offset();
    str::from_utf8(&json[start..end]).is_ok().then_some(end)
}

/// The place of the closing quote.
pub fn end_of_string(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match json.get(at)? {
            b'"' => return Some(at),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// The rest of a string from there, and the place of its closing one.
pub fn string_at(json: &[u8], start: usize) -> Option<(Cow<'_, str>, usize)> {
    let is_special = |&byte: &u8| byte < b' ' || byte == b'"' || byte == b'\\';
    let plain_end = start + json.get(start..)?.iter().position(is_special)?;
    if json[plain_end] == b'"' {
        return Some((str::from_utf8(&json[start..plain_end]).ok()?.into(), plain_end));
    }
    let end = end_of_string(json, plain_end)?;
    let quoted = [b"\"", &json[start..=end]].concat();
    Some((serde_json::from_slice::<String>(&quoted).ok()?.into(), end))
}

/// The whole number above zero that begins there, and the place after it.
pub fn count_at(json: &[u8], start: usize) -> Option<(u32, usize)> {
    let digits = json.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let digits =
        Some(&json[start..start + digits]).filter(|digits| digits.first().is_some_and(|&first| first != b'0'))?;
    let add = |count: u32, digit: &u8| count.checked_mul(10)?.checked_add((digit - b'0').into());
    Some((digits.iter().try_fold(0, add)?, start + digits.len()))
}
