//! SGLang's own `/generate`: where its sampling settings go, and an event or whole reply of it.

use super::decoded_event::{DecodedEvent, Text, above_zero, filled, is_error, parse};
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
}

impl Generated {
    pub fn read<'a>(&mut self, data: &'a [u8], text: &mut String) -> Result<DecodedEvent<'a>, String> {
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
        Ok(decoded)
    }
}
