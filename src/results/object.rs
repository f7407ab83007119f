//! For JSON that is put together from parts.

use serde_json::{Map, Value};

pub fn object(value: Value) -> Map<String, Value> {
    if let Value::Object(members) = value { members } else { Map::new() }
}
