//! The JSON Schema of the TOML format, made from the flags.

use super::own_format::MOST_REPEATS;
use crate::results::object;
use crate::settings::{Flag, Shape, TestKind};
use serde_json::{Map, Value, json};

/// One line for each key, which keeps the file short and its changes readable.
pub fn schema() -> String {
    let link = |name: &str| json!({"$ref": format!("#/definitions/{name}")});
    let closed = |properties: Value| json!({"type": "object", "additionalProperties": false, "properties": properties});
    let mut definitions: Map<String, Value> =
        Flag::all().iter().filter(|flag| flag.is_key()).map(|flag| (flag.name().into(), of_flag(flag))).collect();
    definitions.insert(
        "engine-flags".into(),
        json!({"description": "Flags for the engine: a table, or their words", "type": ["object", "array", "string"]}),
    );
    let settings: Map<_, _> = definitions.keys().map(|name| (name.clone(), link(name))).collect();
    let list_or_one =
        |name: &String| json!({"anyOf": [{"type": "array", "minItems": 1, "items": link(name)}, link(name)]});
    let axes: Map<_, _> = settings.keys().map(|name| (name.clone(), list_or_one(name))).collect();
    let mut keys = settings.clone();
    // A sweep takes its loads as a list.
    let is_swept = |name: &&String| settings.contains_key(&format!("sweep-{name}"));
    keys.extend(settings.keys().filter(is_swept).map(|name| (name.clone(), list_or_one(name))));
    keys.extend(object(json!({
        "name": {"description": "What its results are called", "type": "string"},
        "benchmark": {"description": "The command whose flags it has", "enum": Vec::from_iter(TestKind::all().map(TestKind::name))},
        "matrix": {
            "description": "A list of values for each key, or named variants; every combination is run",
            "type": "object",
            "properties": axes,
            "additionalProperties": {"type": "object", "additionalProperties": closed(settings.into())},
        },
        "repeats": {"description": "Runs of each combination", "type": "integer", "minimum": 1, "maximum": MOST_REPEATS},
        "slo": {
            "description": "What each result must keep, such as \"p99_ttft_ms <= 500\"",
            "type": ["array", "string"],
            "items": {"type": "string"},
        },
        "time-limit": {"description": "For the whole test, such as \"20m\"", "type": ["string", "number"]},
        "devices": {"description": "Skip it where there are fewer accelerators", "type": "integer", "minimum": 0},
    })));
    definitions.insert("test".into(), closed(keys.into()));
    let top = json!({
        "title": {"description": "The reports' heading", "type": "string"},
        "defaults": link("test"),
        "test": {"type": "array", "items": {"allOf": [link("test"), {"required": ["name"]}]}},
    });
    let lines: Vec<String> =
        definitions.iter().map(|(name, schema)| format!("    {}: {schema}", json!(name))).collect();
    format!(
        "{{\n  \"$schema\": \"http://json-schema.org/draft-07/schema#\",\n  \"title\": \"A tokpace suite\",\n  \
         \"type\": \"object\",\n  \"additionalProperties\": false,\n  \"properties\": {top},\n  \
         \"definitions\": {{\n{}\n  }}\n}}\n",
        lines.join(",\n")
    )
}

/// `false` takes back a default.
fn of_flag(flag: &Flag) -> Value {
    let choices = flag.choices();
    let help = flag.help();
    match flag.shape() {
        Shape::Switch => json!({"description": help, "type": "boolean"}),
        Shape::One if !choices.is_empty() => {
            json!({"description": help, "enum": Value::from_iter(choices.into_iter().map(Value::from).chain([false.into()]))})
        }
        Shape::One => json!({"description": help, "type": ["string", "number", "object", "boolean"]}),
        Shape::Joined | Shape::Several => {
            json!({"description": help, "type": ["array", "string", "number", "object", "boolean"]})
        }
    }
}
