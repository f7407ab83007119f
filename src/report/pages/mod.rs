//! Reports on saved results: one file for each format, and what they have in common.

mod csv;
mod families;
mod findings;
mod html;
mod markdown;
mod page;
mod tables;
mod text;

pub use families::grouped;
pub use findings::{Tone, main_figure};
pub use html::{Chart, Html, Mark, Scale, Series, study_html};
pub use markdown::{escaped, table_as_markdown};
pub use page::Page;
pub use tables::Table;
pub use text::{one_line, table_as_text, text, without_log};

use super::Collection;
use super::destination::stream_atomically;
use crate::error::{Error, Result};
use crate::net::variable;
use crate::settings::Format;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const STEM: &str = "benchmark_results";
const DEFAULT_TITLE: &str = "Benchmark results";
pub const SIMULATED: &str = "Simulated figures say nothing about any real model or hardware.";
/// GitHub drops a step's summary that is over 1 MiB.
const LARGEST_SUMMARY: usize = 1_000_000;

pub fn page(collection: &Collection, format: Format, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Markdown => markdown::blocks(collection).iter().try_for_each(|block| out.write_all(block.as_bytes())),
        Format::Html => html::html(collection, out),
        Format::Csv => csv::csv(collection, out),
    }
}

pub fn page_path(folder: &Path, format: Format) -> PathBuf {
    folder.join(STEM).with_extension(format.extension())
}

pub fn write_page(collection: &Collection, format: Format, path: &Path) -> Result<()> {
    stream_atomically(path, |out| page(collection, format, out))
}

pub fn add_to_step_summary(collection: &Collection) -> Result<()> {
    append_to_step_summary(markdown::blocks(collection))
}

/// Appends as many blocks of Markdown as fit to the summary of a GitHub Actions step, if this is one.
pub fn append_to_step_summary(blocks: Vec<String>) -> Result<()> {
    let Some(path) = variable("GITHUB_STEP_SUMMARY") else { return Ok(()) };
    let append = || {
        let mut file = std::fs::File::options().create(true).append(true).open(&path)?;
        let room = LARGEST_SUMMARY.saturating_sub(file.metadata()?.len() as usize);
        file.write_all(format!("\n{}", markdown::within(&blocks, room)).as_bytes())
    };
    append().map_err(|error| Error::failed(format!("cannot add to GITHUB_STEP_SUMMARY, {path}: {error}")))
}

fn title(collection: &Collection) -> &str {
    collection.title.as_deref().unwrap_or(DEFAULT_TITLE)
}

pub fn percent(share: f64) -> String {
    if share.is_finite() { format!("{:+.1}%", share * 100.0) } else { "up from 0".into() }
}

/// Two decimals, and more where those would hide a small figure.
pub fn decimal(figure: f64) -> String {
    let decimals = if figure == 0.0 { 2.0 } else { (2.0 - figure.abs().log10().floor()).clamp(2.0, 6.0) };
    format!("{figure:.0$}", decimals as usize)
}

/// For reading at a glance: three digits or the whole number, in groups.
pub fn rounded(figure: f64) -> String {
    if figure.abs() < 99.95 {
        let decimals = if figure == 0.0 { 0.0 } else { (2.0 - figure.abs().log10().floor()).min(6.0) };
        return format!("{figure:.0$}", decimals as usize);
    }
    indicatif::HumanFloatCount(figure.round()).to_string()
}
