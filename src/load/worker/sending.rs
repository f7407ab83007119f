//! Sends each request at its time, and hangs up on those that are to be abandoned.

use super::{BURST, Worker};
use crate::load::connection::Connection;
use crate::record::{Failure, FailureKind, Nanos};
use std::sync::atomic::Ordering::Relaxed;

/// A thread takes an uneven time to wake, so it wakes this long before a send and then watches the clock.
const LONGEST_WATCH: Nanos = Nanos::micros(40);
/// Watching takes at most one part in this many of the time between sends.
const WATCH_SHARE: i64 = 16;

impl Worker<'_> {
    pub(super) fn watch_before(&self, offset: Nanos) -> Nanos {
        (offset.since(self.last_offset) / WATCH_SHARE).min(LONGEST_WATCH)
    }

    pub(super) fn send_due(&mut self) {
        for _ in 0..BURST {
            let (Some(start), Some(&(offset, key))) = (self.start, self.waiting.front()) else { return };
            if start + offset - self.watch_before(offset) > self.reader.clock.now() {
                return;
            }
            self.waiting.pop_front();
            self.last_offset = offset;
            while start + offset > self.reader.clock.now() {}
            self.send_if_ready(key);
        }
    }

    /// Sends the connection's request if it is due, and the connection has opened or failed to.
    pub(super) fn send_if_ready(&mut self, key: usize) {
        let now = self.reader.clock.now();
        let (Some(start), Some(connection)) = (self.start, self.connections.get_mut(key)) else { return };
        if connection.is_opening() {
            return;
        }
        let Some(job) = connection.job.as_mut().filter(|job| !job.on_the_wire && start + job.request.offset <= now)
        else {
            return;
        };
        job.place(start, self.shared.settings.is_closed_loop());
        let is_first_try = !job.is_sent();
        match connection.send(&self.reader.clock) {
            Ok(()) => {
                self.shared.sent.fetch_add(u64::from(is_first_try), Relaxed);
                self.start_abandoning(key);
            }
            Err(failure) => {
                connection.lose(Some(failure), now);
                self.finish(key);
            }
        }
    }

    /// Its time runs from when all of the request has been written.
    pub(super) fn start_abandoning(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        let is_written = connection.has_written_all();
        if let Some(job) = connection.job.as_mut().filter(|job| job.awaits_abandoning && job.on_the_wire && is_written)
        {
            job.awaits_abandoning = false;
            let at = self.reader.clock.now() + self.shared.settings.request_cancellation_delay.0.into();
            self.to_abandon.push_back((at, key, job.request.asked.index));
        }
    }

    pub(super) fn abandon(&mut self, key: usize, index: u64, now: Nanos) {
        let has_it =
            |connection: &&mut Connection| connection.job.as_ref().is_some_and(|job| job.request.asked.index == index);
        if let Some(connection) = self.connections.get_mut(key).filter(has_it) {
            connection.lose(Some(Failure::new(FailureKind::Abandoned, "the client hung up, as was asked")), now);
            self.finish(key);
        }
    }
}
