//! `multipart/form-data`, in which audio is uploaded.

use memchr::memmem;
use serde_json::{Map, Value};

/// Long and random, so that no file holds it.
const BOUNDARY: &str = "tokpace-7c1f5e0b9a3d4862b5e6f01d2c8a49e3";

pub fn content_type() -> String {
    format!("multipart/form-data; boundary={BOUNDARY}")
}

/// A list becomes one field for each item. `format` is the file's ending.
pub fn body(members: &Map<String, Value>, file: &[u8], format: &str) -> Vec<u8> {
    let opening = |name: &str| {
        let name = name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"{name}\"")
    };
    let mut fields = String::new();
    for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let text = item.as_str().map_or_else(|| item.to_string(), Into::into);
            fields += &format!("{}\r\n\r\n{text}\r\n", opening(name));
        }
    }
    let subtype = match format {
        "mp3" => "mpeg",
        "m4a" => "mp4",
        other => other,
    };
    fields += &format!("{}; filename=\"audio.{format}\"\r\nContent-Type: audio/{subtype}\r\n\r\n", opening("file"));
    [fields.as_bytes(), file, format!("\r\n--{BOUNDARY}--\r\n").as_bytes()].concat()
}

/// The name and value of each field. The body's first line is taken for its boundary.
pub fn form_fields(body: &[u8]) -> impl Iterator<Item = (&str, &[u8])> {
    let (boundary, mut rest) = split_at(body, b"\r\n").unwrap_or_default();
    let divider = [b"\r\n", boundary].concat();
    std::iter::from_fn(move || {
        let (field, later) = split_at(rest, &divider)?;
        rest = later;
        let (head, value) = split_at(field, b"\r\n\r\n")?;
        let (name, _) = split_at(split_at(head, b" name=\"")?.1, b"\"")?;
        Some((str::from_utf8(name).ok()?, value))
    })
}

fn split_at<'a>(bytes: &'a [u8], mark: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = memmem::find(bytes, mark)?;
    Some((&bytes[..at], &bytes[at + mark.len()..]))
}
