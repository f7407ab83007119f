//! The progress of downloads on stderr: a bar on a terminal, and plain lines elsewhere.

use super::bar::{LINE_EVERY, terminal_bar};
use super::terminal::tell;
use crate::hub::Watcher;
use indicatif::{DecimalBytes, ProgressBar};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const BAR: &str =
    "{prefix} [{bar:30}] {decimal_bytes}/{decimal_total_bytes}  {decimal_bytes_per_sec}, about {eta} left";
const NO_BAR: &str = "{prefix} {decimal_bytes}  {decimal_bytes_per_sec}";

pub struct Downloads {
    pub silent: bool,
    pub current: Mutex<Option<Download>>,
}

pub struct Download {
    name: String,
    done: u64,
    size: Option<u64>,
    bar: Option<ProgressBar>,
    last_line: Instant,
}

impl Downloads {
    fn current(&self) -> MutexGuard<'_, Option<Download>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Download {
    fn print_line(&mut self) {
        let of = self.size.map(|size| format!(" of {}", DecimalBytes(size))).unwrap_or_default();
        tell(format_args!("downloading {}: {}{of}", self.name, DecimalBytes(self.done)));
        self.last_line = Instant::now();
    }
}

impl Watcher for Downloads {
    fn begin(&self, name: &str, done: u64, size: Option<u64>) {
        if self.silent {
            return;
        }
        let bar =
            terminal_bar(name, size, if size.is_some() { BAR } else { NO_BAR }).map(|bar| bar.with_position(done));
        let mut download = Download { name: name.into(), done, size, bar, last_line: Instant::now() };
        match &download.bar {
            Some(bar) => bar.reset_eta(),
            None => download.print_line(),
        }
        *self.current() = Some(download);
    }

    fn advance(&self, bytes: u64) {
        let mut current = self.current();
        let Some(download) = current.as_mut() else { return };
        download.done += bytes;
        match &download.bar {
            Some(bar) => bar.set_position(download.done),
            None if download.last_line.elapsed() >= Duration::from(LINE_EVERY) => download.print_line(),
            None => {}
        }
    }

    fn end(&self) {
        if let Some(bar) = self.current().take().and_then(|download| download.bar) {
            bar.finish_and_clear();
        }
    }

    fn note(&self, note: &str) {
        let say = || tell(format_args!("note: {note}"));
        self.current().as_ref().and_then(|download| download.bar.as_ref()).map_or_else(say, |bar| bar.suspend(say));
    }
}
