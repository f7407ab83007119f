//! What the progress of runs and of downloads have in common.

use crate::record::Nanos;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::{self, IsTerminal};

/// Where there is no terminal.
pub const LINE_EVERY: Nanos = Nanos::millis(5_000);

/// `None` where there is no terminal.
pub fn terminal_bar(name: &str, length: Option<u64>, template: &str) -> Option<ProgressBar> {
    let bar = io::stderr()
        .is_terminal()
        .then(|| ProgressBar::new(length.unwrap_or_default()))
        .filter(|bar| !bar.is_hidden())?;
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    Some(bar.with_style(style.progress_chars("=> ")).with_prefix(name.to_owned()))
}
