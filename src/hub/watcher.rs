//! Whoever shows the progress of downloads.

/// Whoever shows a download's progress.
pub trait Watcher: Send + Sync {
    fn begin(&self, name: &str, bytes_done: u64, bytes_in_all: Option<u64>);
    fn advance(&self, bytes: u64);
    fn end(&self);
    fn note(&self, note: &str);
}
