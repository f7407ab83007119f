//! A report on saved results, in any of its formats.

use super::html::html;
use super::markdown;
use super::step_summary::append_to_step_summary;
use crate::error::Result;
use crate::results::{Collection, stream_atomically};
use crate::settings::Format;
use std::io::{self, Write};
use std::path::Path;

pub fn page(collection: &Collection, format: Format, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Markdown => markdown::blocks(collection).iter().try_for_each(|block| out.write_all(block.as_bytes())),
        Format::Html => html(collection, out),
        Format::Csv => super::csv::csv(collection, out),
    }
}

pub fn write_page(collection: &Collection, format: Format, path: &Path) -> Result<()> {
    stream_atomically(path, |out| page(collection, format, out))
}

pub fn add_to_step_summary(collection: &Collection) -> Result<()> {
    append_to_step_summary(markdown::blocks(collection))
}
