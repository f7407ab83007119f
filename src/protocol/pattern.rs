//! Reads an event without parsing it, where it differs from an earlier one of its stream only in its text and counts.

use super::decoded_event::DecodedEvent;
use super::pattern_gaps::{self, Gap, count_at, end_of_value, string_at};
use crate::record::Usage;
use crate::sys;

/// Room for a token with the probabilities of twenty rivals. Longer events seldom repeat.
const LONGEST_EVENT: usize = 4096;
const MOST_GAPS: usize = 6;
/// After this many tries in a row that were of no use, only every `RETRY_EVERY`th event is tried.
const MOST_VAIN_TRIES: u32 = 3;
const RETRY_EVERY: u32 = 32;

/// The last event that said nothing but one piece of text, and perhaps the usage so far. Any other string and counts
/// in their places give the same JSON but for those, so the parser would find just those.
#[derive(Default)]
pub struct Pattern {
    /// The event without what was in its gaps.
    frame: Vec<u8>,
    /// Each with its place in the frame.
    gaps: [(u16, Gap); MOST_GAPS],
    /// None until there is such an event.
    gap_count: u8,
    is_reasoning: bool,
    is_answer: bool,
    calls_tool: bool,
    usage: Usage,
    /// Since the last event that fitted.
    parsed_events: u32,
}

impl Pattern {
    /// Gives what `parse` gives.
    pub fn read<'a>(
        &mut self,
        data: &'a [u8],
        text: &mut String,
        parse: impl FnOnce(&'a [u8], &mut String) -> Result<DecodedEvent<'a>, String>,
    ) -> Result<DecodedEvent<'a>, String> {
        if let Some(decoded) = self.fit(data, text) {
            self.parsed_events = 0;
            return Ok(decoded);
        }
        let text_before = text.len();
        let decoded = parse(data, text)?;
        if decoded.parts == 1 && data.len() <= LONGEST_EVENT {
            if self.parsed_events < MOST_VAIN_TRIES || self.parsed_events.is_multiple_of(RETRY_EVERY) {
                self.learn(data, &decoded, &text[text_before..]);
            }
            self.parsed_events += 1;
        }
        Ok(decoded)
    }

    pub fn prefetch(&self) {
        sys::prefetch(self.frame.as_slice());
    }

    fn fit(&self, data: &[u8], text: &mut String) -> Option<DecodedEvent<'static>> {
        let mut part = None;
        let mut usage = self.usage;
        let mut in_data = 0;
        let mut in_frame = 0;
        for &(place, gap) in &self.gaps[..self.gap_count.into()] {
            let fixed = &self.frame[in_frame..place.into()];
            let start = data[in_data..].starts_with(fixed).then_some(in_data + fixed.len())?;
            in_frame = place.into();
            in_data = match gap {
                Gap::Text => part.insert(string_at(data, start)?).1,
                Gap::AnyString => string_at(data, start)?.1,
                Gap::Logprobs => end_of_value(data, start)?,
                Gap::OutputTokens | Gap::TotalTokens | Gap::AnyNumber => {
                    let (count, end) = count_at(data, start)?;
                    match gap {
                        Gap::OutputTokens => usage.output = Some(count),
                        Gap::TotalTokens => usage.total = Some(count),
                        _ => {}
                    }
                    end
                }
            };
        }
        let (part, _) = part.filter(|(part, _)| !part.is_empty() && data[in_data..] == self.frame[in_frame..])?;
        text.push_str(&part);
        Some(DecodedEvent {
            reasoning_bytes: if self.is_reasoning { part.len() } else { 0 },
            answer: self.is_answer,
            parts: 1,
            calls_tool: self.calls_tool,
            usage,
            ..DecodedEvent::default()
        })
    }

    fn learn(&mut self, data: &[u8], decoded: &DecodedEvent, part: &str) -> Option<()> {
        // Each field is named, so that a new one cannot be overlooked.
        let DecodedEvent {
            reasoning_bytes,
            answer,
            parts: 1,
            calls_tool,
            ref call_names,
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
        let gaps =
            pattern_gaps::find(data, decoded, part).filter(|gaps| gaps.len() <= MOST_GAPS && call_names.is_empty())?;
        self.frame.clear();
        self.frame.reserve_exact(data.len() - gaps.iter().map(|(place, _)| place.len()).sum::<usize>());
        let mut copied = 0;
        for ((place, gap), kept) in gaps.iter().zip(&mut self.gaps) {
            self.frame.extend_from_slice(&data[copied..place.start]);
            *kept = (self.frame.len() as u16, *gap);
            copied = place.end;
        }
        self.frame.extend_from_slice(&data[copied..]);
        self.gap_count = gaps.len() as u8;
        self.is_reasoning = reasoning_bytes > 0;
        self.is_answer = answer;
        self.calls_tool = calls_tool;
        self.usage = usage;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{anthropic, chunk, responses};
    use proptest::prelude::*;
    use proptest::sample::select;

    /// Each `@` stands for a piece of text, and each `#` for a number.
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
        r#"{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"@"}}]}}]}"#,
        r#"{"choices":[{"delta":{"reasoning_content":"@","reasoning":"@"}}]}"#,
        r##"{"created":#,"choices":[{"text":"@"}],"obfuscation":"@"}"##,
        r##"{"choices":[{"text":"@","logprobs":{"tokens":["@"],"token_logprobs":[#]}}]}"##,
        r##"{"choices":[{"logprobs": #,"text":"@"}]}"##,
        r#"{"choices":[{"logprobs":"@","text":"@"}]}"#,
        r##"{"choices":[{"text":"@"}],"usage":{"completion_tokens":#,"total_tokens":#}}"##,
        r##"{"choices":[{"text":"@"}],"usage":{"completion_tokens":#},"other":{"completion_tokens":#}}"##,
        r##"{"type":"response.output_text.delta","delta":"@","sequence_number":#}"##,
        r#"{"type":"response.function_call_arguments.delta","delta":"@","item_id":"@"}"#,
        r#"{"type":"content_block_delta","delta":{"text":"@","thinking":"@"}}"#,
        r#"{"type":"content_block_delta","delta":{"partial_json":"@"}}"#,
        "@",
    ];
    const PARTS: &[&[u8]] = &[
        b"",
        b"a",
        b"a",
        b" bc",
        "你".as_bytes(),
        b"\\n",
        b"\\",
        b"\"",
        b"\t",
        b"\x7f",
        b"\xe4",
        br#"a","b":"c"#,
        br"\u00e9",
        br"\ud83d",
    ];

    const NUMBERS: &[&str] = &["1", "1", "7", "7", "12", "0", "07", "1.5", "-1", "4294967296", "", "null"];

    fn event_with(event: &str, parts: [&[u8]; 2], numbers: [&str; 2]) -> Vec<u8> {
        let event = event.replacen('#', numbers[0], 1).replace('#', numbers[1]);
        let mut pieces = event.split('@').map(str::as_bytes);
        let opening = pieces.next().unwrap().to_vec();
        pieces.zip(parts).fold(opening, |event, (piece, part)| [&event, part, piece].concat())
    }

    #[test]
    fn an_event_with_two_pieces_of_text_does_not_excuse_a_broken_one() {
        let mut pattern = Pattern::default();
        let mut read = |event: &[u8]| pattern.read(event, &mut String::new(), chunk::read).is_ok();
        assert!(read(br#"{"choices":[{"delta":{"reasoning":"a","content":"b"}}]}"#));
        assert!(!read(br#"{"choices":[{"delta":{"reasoning":"a","content":"b}}]}"#));
    }

    #[test]
    fn escapes_counts_probabilities_and_copies_of_the_text_need_no_parsing() {
        for (event, parse) in [
            (r##"{"created":#,"choices":[{"text":"@"}],"obfuscation":"@x"}"##, chunk::read as Parser),
            (r##"{"choices":[{"text":"@"}],"usage":{"total_tokens":#,"completion_tokens":#}}"##, chunk::read),
            (r##"{"choices":[{"text":"@","logprobs":{"tokens":["@"],"token_logprobs":[-#.5]}}]}"##, chunk::read),
            (r#"{"choices":[{"delta":{"reasoning":"@","reasoning_content":"@"}}]}"#, chunk::read),
            (r#"{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"@"}}]}}]}"#, chunk::read),
            (r##"{"type":"response.output_text.delta","delta":"@","sequence_number":#}"##, responses::read),
            (r#"{"type":"content_block_delta","delta":{"type":"text_delta","text":"@"}}"#, anthropics),
        ] {
            let mut pattern = Pattern::default();
            let mut text = String::new();
            pattern.read(&event_with(event, [br"\u4f60"; 2], ["9", "1"]), &mut text, parse).unwrap();
            let next = event_with(event, [br#"\"\n"#; 2], ["10", "2"]);
            pattern.read(&next, &mut text, |_, _| Err(format!("{event} was parsed"))).unwrap();
            assert_eq!(text, "你\"\n");
        }
    }

    type Parser = for<'a> fn(&'a [u8], &mut String) -> Result<DecodedEvent<'a>, String>;

    fn anthropics<'a>(data: &'a [u8], text: &mut String) -> Result<DecodedEvent<'a>, String> {
        anthropic::read(data, text, Usage::default())
    }

    fn meaning(decoded: DecodedEvent) -> DecodedEvent {
        let has_output = decoded.answer || decoded.reasoning_bytes > 0;
        DecodedEvent { blank: decoded.blank.filter(|_| !has_output), ..decoded }
    }

    fn fillings() -> impl Strategy<Value = Vec<([&'static [u8]; 2], [&'static str; 2])>> {
        prop::collection::vec(([select(PARTS), select(PARTS)], [select(NUMBERS), select(NUMBERS)]), 1..12)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]

        #[test]
        fn any_event_reads_as_the_parser_reads_it_whatever_came_before(
            runs in prop::collection::vec((select(EVENTS), fillings()), 1..4),
        ) {
            for parse in [chunk::read as Parser, responses::read, anthropics] {
                let mut pattern = Pattern::default();
                let mut text = String::new();
                let mut parsed_text = String::new();
                for (event, fillings) in &runs {
                    for &(parts, numbers) in fillings {
                        let data = event_with(event, parts, numbers);
                        let decoded = pattern.read(&data, &mut text, parse);
                        let parsed = parse(&data, &mut parsed_text);
                        prop_assert_eq!((decoded.map(meaning), &text), (parsed.map(meaning), &parsed_text));
                    }
                }
            }
        }
    }
}
