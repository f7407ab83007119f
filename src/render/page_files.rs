//! Writes the pages and summaries that go beside saved results, as events say that they are due.

use super::console::console;
use super::report::write_page;
use super::studies::{html_of_study, page_of_study};
use crate::error::{Error, Result};
use crate::results::{Collection, page_path, stream_atomically, write_atomically};
use crate::run::Event;
use crate::settings::Format;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A suite's reports are written again after a result, unless that would take over this share of the time.
const REPORTING_SHARE: u32 = 20;
const NEGLIGIBLE_WRITING: Duration = Duration::from_millis(250);

/// A page can be made again from the results, so failing to write one stops nothing.
#[derive(Default)]
pub struct PageFiles {
    next_report: Option<Instant>,
    /// Of the last writing of each page, or of a folder's reports.
    failures: BTreeMap<PathBuf, Error>,
}

impl PageFiles {
    /// Gives a note if a summary could not be written.
    pub fn see(&mut self, event: &Event) -> Option<String> {
        let write_summary = |path, text: String| Some(write_atomically(path, text.as_bytes()).err()?.to_string());
        match *event {
            Event::RunEnded { run, summary_file } => write_summary(summary_file?, console(run)),
            Event::StudySaved { conclusion, page, summary_file } => {
                self.record(page, stream_atomically(page, |out| html_of_study(conclusion, out)));
                write_summary(summary_file?, page_of_study(conclusion).text())
            }
            Event::SuiteSaved { results, folder, is_last } => {
                let written = self.write_reports(results, folder, is_last);
                self.record(folder, written);
                None
            }
            _ => None,
        }
    }

    /// Whether all pages are up to date.
    pub fn check(&mut self) -> Result<()> {
        std::mem::take(&mut self.failures).into_values().next().map_or(Ok(()), Err)
    }

    fn record(&mut self, path: &Path, written: Result<()>) {
        match written {
            Ok(()) => self.failures.remove(path),
            Err(error) => self.failures.insert(path.into(), error),
        };
    }

    fn write_reports(&mut self, results: &Collection, folder: &Path, is_last: bool) -> Result<()> {
        let began = Instant::now();
        if !is_last && self.next_report.is_some_and(|next| began < next) {
            return Ok(());
        }
        let results = results.clone().with_sweeps_spread();
        Format::ALL.into_iter().try_for_each(|format| write_page(&results, format, &page_path(folder, format)))?;
        let took = began.elapsed().saturating_sub(NEGLIGIBLE_WRITING);
        self.next_report = (!is_last).then(|| Instant::now() + took * REPORTING_SHARE);
        Ok(())
    }
}
