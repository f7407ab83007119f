//! Reads an event without parsing it, where it differs from an earlier one of its stream in its text alone.

use super::chunk;
use super::decoded_event::DecodedEvent;
use crate::record::Usage;

/// Longer events hold more than a token, such as its rivals' probabilities, and seldom repeat.
const LONGEST_EVENT: usize = 1024;

/// The last event that said nothing but one piece of text. Any other plain string in that one's place gives the same
/// JSON but for the text, so the parser would find just that.
#[derive(Default)]
pub struct Pattern {
    /// The event without its text; empty until there is one.
    frame: Vec<u8>,
    gap: usize,
    is_reasoning: bool,
    is_answer: bool,
}

impl Pattern {
    /// Gives what `chunk::read` gives.
    pub fn read<'a>(&mut self, data: &'a [u8], text: &mut String) -> Result<DecodedEvent<'a>, String> {
        if let Some(part) = self.text_of(data) {
            text.push_str(part);
            let reasoning_bytes = if self.is_reasoning { part.len() } else { 0 };
            return Ok(DecodedEvent { reasoning_bytes, answer: self.is_answer, ..DecodedEvent::default() });
        }
        let text_before = text.len();
        let decoded = chunk::read(data, text)?;
        self.learn(data, &decoded, text.len() - text_before);
        Ok(decoded)
    }

    pub(super) fn text_of<'a>(&self, data: &'a [u8]) -> Option<&'a str> {
        let (before, after) = self.frame.split_at(self.gap);
        let part = data.strip_prefix(before)?.strip_suffix(after)?;
        let is_plain = |&byte: &u8| byte >= b' ' && byte != b'"' && byte != b'\\';
        (!self.frame.is_empty() && !part.is_empty() && part.iter().all(is_plain)).then(|| str::from_utf8(part).ok())?
    }

    fn learn(&mut self, data: &[u8], decoded: &DecodedEvent, text_bytes: usize) -> Option<()> {
        // Each field is named, so that a new one cannot be overlooked.
        let DecodedEvent {
            reasoning_bytes,
            answer,
            ref last_part,
            calls_tool: false,
            call_names: _,
            // An event with text is no blank, and the model's name is in the frame.
            blank: _,
            model: _,
            finish_reason: None,
            ends: false,
            is_error: false,
            usage,
            server_timing: None,
        } = *decoded
        else {
            return None;
        };
        let is_text_alone = text_bytes > 0 && text_bytes == last_part.len() && usage == Usage::default();
        if !is_text_alone || data.len() > LONGEST_EVENT {
            return None;
        }
        // A string with escapes, or in a list of parts, was decoded somewhere else in memory.
        let (before, rest) = data.split_at_checked(last_part.start.checked_sub(data.as_ptr().addr())?)?;
        let after = rest.get(text_bytes..)?;
        self.frame.clear();
        self.frame.reserve_exact(before.len() + after.len());
        self.frame.extend_from_slice(before);
        self.frame.extend_from_slice(after);
        self.gap = before.len();
        self.is_reasoning = reasoning_bytes > 0;
        self.is_answer = answer;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::select;

    /// Each `@` stands for a piece of text.
    const EVENTS: &[&str] = &[
        r#"{"id":"a","choices":[{"text":"@","finish_reason":null}],"usage":null}"#,
        r#"{"choices":[{"text":"@","finish_reason":"@"}]}"#,
        r#"{"choices":[{"text":"@"}],"usage":{"completion_tokens":3}}"#,
        r#"{"choices":[{"text":"@"}],"usage":{"prompt_tokens_details":{"cached_tokens":0}}}"#,
        r#"{"choices":[{"text":"@"}],"metrics":{"queue_time_ms":2}}"#,
        r#"{"choices":[{"text":"@"}],"error":"@"}"#,
        r#"{"choices":[{"text":"@"},{"text":"@"}]}"#,
        r#"{"choices":[{"delta":{"content":"@"}}]}"#,
        r#"{"choices":[{"delta":{"role":"assistant","content":"@"}}]}"#,
        r#"{"choices":[{"delta":{"content":[{"thinking":"@"},{"text":"@"}]}}]}"#,
        r#"{"choices":[{"delta":{"reasoning":"@","reasoning_details":[{"text":"@"}]}}]}"#,
        r#"{"choices":[{"delta":{"content":"@","refusal":"@"}}]}"#,
        r#"{"choices":[{"delta":{"reasoning":"@","content":"@"}}]}"#,
        r#"{"choices":[{"delta":{"reasoning":"@","reasoning_content":"@"}}]}"#,
        r#"{"choices":[{"delta":{"reasoning":"@","tool_calls":[{}]}}]}"#,
        r#"{"choices":[{"delta":{"tool_calls":[{"function":{"name":"@","arguments":"@"}}]}}]}"#,
        "@",
    ];
    const PARTS: &[&[u8]] =
        &[b"", b"a", b"a", b" bc", "你".as_bytes(), b"\\n", b"\\", b"\"", b"\t", b"\x7f", b"\xe4", br#"a","b":"c"#];

    fn event_with(event: &str, parts: [&[u8]; 2]) -> Vec<u8> {
        let mut pieces = event.split('@').map(str::as_bytes);
        let opening = pieces.next().unwrap().to_vec();
        pieces.zip(parts).fold(opening, |event, (piece, part)| [&event, part, piece].concat())
    }

    #[test]
    fn an_event_with_two_pieces_of_text_does_not_excuse_a_broken_one() {
        let mut pattern = Pattern::default();
        let mut text = String::new();
        assert!(pattern.read(br#"{"choices":[{"delta":{"reasoning":"a","content":"b"}}]}"#, &mut text).is_ok());
        assert!(pattern.read(br#"{"choices":[{"delta":{"reasoning":"a","content":"b}}]}"#, &mut text).is_err());
    }

    proptest! {
            #![proptest_config(ProptestConfig::with_cases(2000))]

            #[test]
            fn any_event_reads_as_the_parser_reads_it_whatever_came_before(
                runs in prop::collection::vec(
                    (select(EVENTS), prop::collection::vec([select(PARTS), select(PARTS)], 1..12)),
                    1..4,
                ),
            ) {
    let mut pattern = Pattern::default();
    let mut text = String::new();
    let mut parsed_text = String::new();
                fn meaning(decoded: DecodedEvent) -> DecodedEvent {
                    let has_output = decoded.answer || decoded.reasoning_bytes > 0;
                    DecodedEvent { last_part: 0..0, blank: decoded.blank.filter(|_| !has_output), ..decoded }
                }
                let events = Vec::from_iter(
                    runs.iter().flat_map(|(event, parts)| parts.iter().map(|&parts| event_with(event, parts))),
                );
                for data in &events {
    let decoded = pattern.read(data, &mut text);
    let parsed = chunk::read(data, &mut parsed_text);
                    prop_assert_eq!((decoded.map(meaning), &text), (parsed.map(meaning), &parsed_text));
                }
            }
        }
}
