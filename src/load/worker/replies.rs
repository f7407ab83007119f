//! Reads what the sockets bring, and ends each request: by its reply, a close, a timeout or the end of the run.

use super::Worker;
use crate::load::connection::{Connection, Job};
use crate::load::plays::TurnKey;
use crate::record::{Failure, FailureKind, Nanos, Record};
use mio::event::Event;
use std::sync::atomic::Ordering::Relaxed;

const SWEEP_EVERY: Nanos = Nanos::millis(50);

impl Worker<'_> {
    pub(super) fn handle(&mut self, event: &Event) {
        let key = event.token().0;
        let Some(connection) = self.connections.get_mut(key) else { return };
        let hung_up = event.is_read_closed() || event.is_error();
        if connection.is_opening() {
            connection.continue_opening(&self.shared.routes[connection.target], &mut self.reader);
            if connection.is_opening() {
                return;
            }
            self.opening -= 1;
            self.last_opening = self.reader.clock.now();
            if let Some(time) = connection.connect_time() {
                self.connections_opened += 1;
                self.pools[connection.target].note_connect_time(time);
            }
            self.send_if_ready(key);
        } else {
            connection.flush();
            self.start_abandoning(key);
        }
        if event.is_readable() || hung_up {
            self.read(key, hung_up);
        }
    }

    fn read(&mut self, key: usize, hung_up: bool) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        let tokens_before = self.reader.token_events;
        if let Err(cause) = connection.read(&mut self.reader, hung_up) {
            self.on_closed(key, cause);
        }
        if self.reader.token_events > tokens_before {
            self.backoff.note_token();
        }
        if self.connections.get(key).and_then(|connection| connection.job.as_ref()).is_some_and(Job::is_over) {
            self.finish(key);
            // In a closed loop the next request is due now, so it does not wait for the other sockets.
            self.take_requests(1);
            self.send_due();
        }
    }

    fn on_closed(&mut self, key: usize, cause: Option<Failure>) {
        let now = self.reader.clock.now();
        let connection = &mut self.connections[key];
        let target = connection.target;
        let raced = connection.closed_in_a_race(self.reader.last_look);
        let is_unsent = connection.job.as_ref().is_none_or(|job| !job.on_the_wire);
        if connection.replies == 1 && (is_unsent || raced) {
            self.pools[target].note_close_after_one_reply();
        }
        match connection.job.take_if(|job| raced || job.may_reopen()) {
            Some(mut job) => {
                job.move_to_new_connection();
                self.connections[key] = self.open(target, key, now);
                self.connections[key].job = Some(job);
                self.send_if_ready(key);
            }
            None if connection.job.is_none() => {
                self.connections.remove(key);
                self.pools[target].idle.retain(|&idle| idle != key);
            }
            None if is_unsent => {
                connection.refuse(cause);
                self.send_if_ready(key);
            }
            None => connection.lose(cause, now),
        }
    }

    /// Hands in the record, frees the slot, and keeps the connection if another request could use it.
    pub(super) fn finish(&mut self, key: usize) {
        let reusable = self.connections[key].is_reusable();
        let Some((record, turn)) = self.connections[key].job.take().map(Job::into_record) else { return };
        if record.succeeded() {
            self.backoff.note_success();
        } else if record.failed() && self.shared.settings.is_closed_loop() {
            // With several servers, those that are well must not wait for one that is not.
            let slots = self.slots.count().saturating_mul(self.pools.len());
            self.backoff.note_failure(record.reply.ended, !record.reply.token_times.is_empty(), slots);
        }
        self.pass_on_slot(turn, &record);
        record.dispatch.sent.into_iter().for_each(|sent| self.rests.note_request(sent, record.reply.ended));
        let connection = &mut self.connections[key];
        let pool = &mut self.pools[connection.target];
        if connection.replies > 0 && record.reply.status.is_some() {
            pool.note_reuse();
        }
        connection.replies = connection.replies.saturating_add(1);
        connection.idle_since = self.reader.clock.now();
        if reusable && pool.keeps_alive() {
            pool.idle.push_back(key);
        } else {
            self.opening -= usize::from(connection.is_opening());
            self.connections.remove(key);
        }
        self.jobs -= 1;
        self.shared.returned.fetch_add(u64::from(record.dispatch.sent.is_some()), Relaxed);
        self.shared.returned_answered.fetch_add(u64::from(!record.reply.token_times.is_empty()), Relaxed);
        // The receiver outlives the loops.
        let _ = self.records.send(record);
    }

    /// To its session's next turn, or else to whichever arrival comes next.
    fn pass_on_slot(&mut self, turn: Option<TurnKey>, record: &Record) {
        let ended = record.reply.ended;
        let goes_on_at = if record.failed() { ended.max(self.backoff.until) } else { ended };
        let start = self.start.unwrap_or_default();
        turn.into_iter().for_each(|key| self.plays.prompts(key).keep(key.turn, &record.reply));
        let is_free = turn.is_none_or(|turn| self.plays.note_end(turn, record, goes_on_at - start));
        if is_free && self.shared.settings.max_concurrency.is_some() {
            self.slots.release(ended);
        }
    }

    /// Applies timeouts as of `looked_at`, so that a reply which waits unread is never taken for a silent one.
    pub(super) fn sweep(&mut self, looked_at: Nanos) {
        self.next_sweep = looked_at + SWEEP_EVERY;
        self.publish_tokens();
        let mut timed_out = Vec::new();
        for (key, connection) in &mut self.connections {
            let was_opening = connection.is_opening();
            connection.apply_timeouts(self.shared.settings, looked_at);
            connection.release_body(looked_at);
            let gave_up_opening = was_opening && !connection.is_opening();
            self.opening -= usize::from(gave_up_opening);
            if gave_up_opening || connection.job.as_ref().is_some_and(Job::is_over) {
                timed_out.push((key, gave_up_opening));
            }
        }
        for (key, gave_up_opening) in timed_out {
            if gave_up_opening { self.send_if_ready(key) } else { self.finish(key) }
        }
    }

    pub(super) fn cancel_all(&mut self) {
        let now = self.reader.clock.now();
        let is_sent = |connection: &Connection| connection.job.as_ref().is_some_and(Job::is_sent);
        let in_flight: Vec<usize> = self.connections.iter().filter(|(_, c)| is_sent(c)).map(|(key, _)| key).collect();
        for key in in_flight {
            self.connections[key].lose(Some(Failure::new(FailureKind::Cancelled, "the run was cut short")), now);
            self.finish(key);
        }
    }
}
