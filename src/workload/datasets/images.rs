//! Finds the images that rows name, and puts them into the request.

use super::rejection::{RowResult, refuse};
use crate::hub::read_small;
use crate::protocol::{Content, Prompt, image_part};
use crate::workload::files::{member, structured};
use crate::workload::image::{data_url, data_url_of_base64};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub struct Images {
    /// Where relative paths lead from, besides the working folder.
    folder: PathBuf,
    reads_file_urls: bool,
}

/// Where each image of a cell is: a path, a URL or its data.
pub fn references(cell: &Value) -> RowResult<Vec<String>> {
    match &*structured(cell) {
        Value::Null => Ok(Vec::new()),
        Value::String(text) => Ok(vec![text.trim().into()]),
        Value::Array(cells) => Ok(cells.iter().map(references).collect::<RowResult<Vec<_>>>()?.concat()),
        other => {
            let within = |name| member(other.as_object()?, &[name])?.1.as_str().filter(|text| !text.is_empty());
            let found = ["bytes", "url", "src", "path"].into_iter().find_map(within);
            Ok(vec![found.ok_or_else(|| refuse("an image must be a path, a URL, or have \"bytes\""))?.into()])
        }
    }
}

/// Adds them to the last message, after its text.
pub fn attach(prompt: &mut Prompt, references: Vec<String>) {
    if references.is_empty() {
        return;
    }
    let mut messages = std::mem::replace(&mut prompt.content, Content::Batch(Vec::new())).into_messages();
    if let Some(content) = messages.last_mut().and_then(|message| message.get_mut("content")) {
        let mut parts = match content.take() {
            Value::Array(parts) => parts,
            Value::String(text) => vec![crate::protocol::text_part(text)],
            _ => Vec::new(),
        };
        parts.extend(references.into_iter().map(image_part));
        *content = parts.into();
    }
    prompt.content = Content::Messages(messages);
}

impl Images {
    pub fn new(dataset: &Path, reads_file_urls: bool) -> Self {
        let folder = if dataset.is_dir() { dataset } else { dataset.parent().unwrap_or(dataset) };
        Self { folder: folder.into(), reads_file_urls }
    }

    /// Replaces each path by its file's data, and counts the images.
    pub fn embed(&self, content: &mut Content) -> RowResult<u32> {
        let Content::Messages(messages) = content else { return Ok(0) };
        let mut count = 0;
        for part in messages.iter_mut().filter_map(|message| message.get_mut("content")?.as_array_mut()).flatten() {
            count += u32::from(part["type"].as_str().is_some_and(|kind| kind.contains("image")));
            if let Some(Value::String(reference)) = part.pointer_mut("/image_url/url") {
                *reference = self.url(std::mem::take(reference))?;
            }
        }
        Ok(count)
    }

    /// A URL is left for the server to fetch.
    fn url(&self, reference: String) -> RowResult<String> {
        let path = match reference.strip_prefix("file://") {
            Some(path) if self.reads_file_urls => percent_decode_str(path).decode_utf8_lossy().into_owned(),
            _ if ["data:", "http://", "https://", "file://"].iter().any(|scheme| reference.starts_with(scheme)) => {
                return Ok(reference);
            }
            _ => match data_url_of_base64(&reference) {
                Some(url) => return Ok(url),
                None => reference,
            },
        };
        let shown = path.chars().take(200).collect::<String>();
        let from_windows = path.replace('\\', "/");
        let places = [self.folder.join(&path), path.into(), self.folder.join(from_windows)];
        let file = places.iter().find(|place| place.is_file()).ok_or_else(|| {
            refuse(format!("the image {shown:?} is not there; for one on the server's disk, write a file:// URL"))
        })?;
        data_url(&read_small(file).map_err(refuse)?)
            .ok_or_else(|| refuse(format!("{shown:?} is not a JPEG, PNG, GIF, WebP, BMP or TIFF image")))
    }
}
