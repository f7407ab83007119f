//! SGLang's own `/generate`: where its sampling settings go, and an event or whole reply of it.

use super::decoded_event::{DecodedEvent, Text, above_zero, filled, is_error, parse};
use super::growing_event::GrowingEvent;
use crate::record::{BlankKind, Usage};
use crate::settings::SAMPLING_PARAMS;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const SAMPLING_MEMBERS: [&str; 10] = [
    "max_new_tokens",
    "ignore_eos",
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
    "stop",
];

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    output_ids: Option<&'a RawValue>,
    meta_info: Option<Facts<'a>>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Facts<'a> {
    #[serde(borrow)]
    finish_reason: Option<Finish<'a>>,
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    cached_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct Finish<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
}

/// The server would take no notice of sampling settings beside the prompt, or of an adapter as the model.
/// What a user has put in the settings' object wins.
pub fn put_in_its_terms(members: &mut Map<String, Value>) {
    if let Some(adapter) = members.shift_remove("model") {
        members.insert("lora_path".into(), adapter);
    }
    let mut nested = Map::from_iter(SAMPLING_MEMBERS.iter().filter_map(|&key| members.shift_remove_entry(key)));
    if let Some(Value::Object(given)) = members.shift_remove(SAMPLING_PARAMS) {
        nested.extend(given);
    }
    members.insert(SAMPLING_PARAMS.into(), nested.into());
}

/// Each event has all the text so far, unless the server was started with `--incremental-streaming-output`.
#[derive(Default)]
pub struct Generated {
    /// The first event that follows some text shows it.
    repeats_text: Option<bool>,
    /// The last event, if it had just the text so far.
    last: Option<GrowingEvent>,
}

impl Generated {
    pub fn read<'a>(&mut self, data: &'a [u8], text: &mut String) -> Result<DecodedEvent<'a>, String> {
        if let Some(decoded) = self.last.as_mut().and_then(|last| last.follow(data, text)) {
            return Ok(decoded);
        }
        self.last = None;
        let event: Event = parse(data)?;
        let facts = event.meta_info.unwrap_or_default();
        let own = filled(&event.text).unwrap_or_default();
        let repeats_text = || match event.output_ids.zip(facts.completion_tokens) {
            Some((ids, so_far)) => ids.get().split(',').count() >= so_far as usize && own.starts_with(text.as_str()),
            None => own.starts_with(text.as_str()),
        };
        let is_all = !text.is_empty() && *self.repeats_text.get_or_insert_with(repeats_text);
        let mut decoded = DecodedEvent {
            is_error: is_error(event.error),
            blank: event.text.as_ref().map(|_| BlankKind::Empty),
            finish_reason: facts.finish_reason.map(|reason| reason.kind.0),
            usage: Usage {
                input: above_zero(facts.prompt_tokens),
                output: above_zero(facts.completion_tokens),
                cached: facts.cached_tokens,
                ..Usage::default()
            },
            ..DecodedEvent::default()
        };
        // A stop string is cut off the end, so the text may have become shorter.
        decoded.add_answer(Some(if is_all { &own[own.floor_char_boundary(text.len())..] } else { own }), text);
        if is_all && own == text && decoded.finish_reason.is_none() && !decoded.is_error {
            self.last = GrowingEvent::of(data, decoded.usage);
        }
        Ok(decoded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::select;

    const WORDS: &[&str] = &["a", " bc", " bc", "你", r"\n", r#"\""#, r"\u00e9", "", r"\ud83d", "\\", "\""];
    const IDS: &[&str] = &[",7", ",7", ",7", ",12,5", ",0", "", ",07", "0", ",", ",-1"];
    const FACTS: &[&str] = &[
        r#""finish_reason":null,"cached_tokens":0"#,
        r#""finish_reason":null,"cached_tokens":0"#,
        r#""finish_reason":null,"cached_tokens":0"#,
        r#""finish_reason":null,"cached_tokens":5"#,
        r#""finish_reason":{"type":"length"}"#,
        r#""other":{"completion_tokens":2}"#,
    ];

    fn event(text: &str, ids: &str, count: usize, facts: &str) -> String {
        format!(r#"{{"text":"{text}","output_ids":[1{ids}],"meta_info":{{"completion_tokens":{count},{facts}}}}}"#)
    }

    #[test]
    fn from_the_third_event_on_only_what_is_new_is_read() {
        let mut generated = Generated::default();
        let mut text = String::new();
        generated.read(event("a", "", 1, FACTS[0]).as_bytes(), &mut text).unwrap();
        generated.read(event("a b", ",2", 2, FACTS[0]).as_bytes(), &mut text).unwrap();
        let mut last = generated.last.unwrap();
        for (all, ids, count) in [(r"a b\n", ",2,0", 9), (r"a b\n é", ",2,0,31,4", 11)] {
            let decoded = last.follow(event(all, ids, count, FACTS[0]).as_bytes(), &mut text).unwrap();
            assert_eq!((decoded.usage.output, decoded.usage.cached), (Some(count as u32), Some(0)));
        }
        assert_eq!(text, "a b\n é");
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]

        #[test]
        fn any_event_reads_as_the_parser_reads_it_whatever_came_before(
            steps in prop::collection::vec((select(WORDS), select(IDS), select(FACTS), 0..12u8), 1..12),
        ) {
            let (mut all, mut ids) = (String::new(), String::new());
            let (mut quick, mut parsing) = (Generated::default(), Generated::default());
            let (mut text, mut parsed_text) = (String::new(), String::new());
            for (count, (word, id, facts, mishap)) in (1..).zip(steps) {
                if mishap == 0 {
                    all.pop();
                }
                let data = event(&format!("{all}{word}"), &format!("{ids}{id}"), count, facts);
                parsing.last = None;
                let meaning = |decoded| DecodedEvent { blank: None, ..decoded };
                let parsed = parsing.read(data.as_bytes(), &mut parsed_text).map(meaning);
                if parsed.is_ok() {
                    all += word;
                    ids += id;
                }
                prop_assert_eq!((quick.read(data.as_bytes(), &mut text).map(meaning), &text), (parsed, &parsed_text));
            }
        }
    }
}
