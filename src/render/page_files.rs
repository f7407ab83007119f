//! Writes the pages and summaries that go beside saved results, as events say that they are due.

use super::console::console;
use super::report::write_page;
use super::studies::{html_of_study, page_of_study};
use crate::error::{Error, Result};
use crate::results::{Collection, Conclusion, page_path, stream_atomically, write_atomically};
use crate::run::Event;
use crate::settings::Format;
use std::path::Path;
use std::time::{Duration, Instant};

/// A suite's reports are written again after a result, unless that would take over this share of the time.
const REPORTING_SHARE: u32 = 20;
const NEGLIGIBLE_WRITING: Duration = Duration::from_millis(250);

/// A page can be made again from the results, so failing to write one stops nothing.
#[derive(Default)]
pub struct PageFiles {
    next_report: Option<Instant>,
    /// The first.
    failure: Option<Error>,
}

impl PageFiles {
    pub fn see(&mut self, event: &Event) {
        let written = match *event {
            Event::RunEnded { run, summary_file: Some(path) } => write_atomically(path, console(run).as_bytes()),
            Event::StudySaved { conclusion, page, summary_file } => write_study(conclusion, page, summary_file),
            Event::SuiteSaved { results, folder, is_last } => self.write_reports(results, folder, is_last),
            _ => Ok(()),
        };
        self.failure = self.failure.take().or(written.err());
    }

    /// Whether all that was due has been written.
    pub fn check(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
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

fn write_study(conclusion: &Conclusion, page: &Path, summary_file: Option<&Path>) -> Result<()> {
    stream_atomically(page, |out| html_of_study(conclusion, out))?;
    summary_file.map_or(Ok(()), |path| write_atomically(path, page_of_study(conclusion).text().as_bytes()))
}
