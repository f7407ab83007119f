//! A result's `tokpace.settings`. Each version has other flags, so they are kept as the text that was written.

use super::object::object;
use super::setup::Setup;
use crate::settings::{RunSpec, Slo};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StoredSettings(Option<Box<RawValue>>);

/// Those that a report or a comparison asks for.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct KnownSettings {
    pub dataset_name: Option<String>,
    pub self_timed: bool,
    pub disable_stream: bool,
    pub batch_size: Option<u64>,
    pub random_input_len: Option<u64>,
    pub random_output_len: Option<u64>,
    pub goodput: Option<Vec<Slo>>,
    pub extra_body: KnownBody,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct KnownBody {
    /// llama.cpp's switch. A user may have given it any value.
    pub cache_prompt: Value,
}

impl StoredSettings {
    pub fn of(settings: &RunSpec, setup: &Setup) -> Self {
        let mut all = object(json!(settings));
        all.extend(setup.starred_settings.clone());
        Self(serde_json::value::to_raw_value(&all).ok())
    }

    pub fn known(&self) -> KnownSettings {
        self.parsed()
    }

    /// By their flags' names, with underscores.
    pub(super) fn all(&self) -> Map<String, Value> {
        self.parsed()
    }

    fn parsed<T: serde::de::DeserializeOwned + Default>(&self) -> T {
        self.0.as_ref().and_then(|text| serde_json::from_str(text.get()).ok()).unwrap_or_default()
    }
}
