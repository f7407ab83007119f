//! Takes the requests that will soon be due, and keeps the connections that they need.

use super::Worker;
use crate::load::connection::{Connection, Job};
use crate::load::feed::{Arrival, Next};
use crate::load::plays::TakenTurn;
use crate::record::Nanos;
use std::sync::atomic::Ordering::Relaxed;

/// An idle connection holds a thread in some servers.
const LONGEST_IDLE: Nanos = Nanos::millis(1_000);

impl Worker<'_> {
    /// Gives connections to the requests that will soon be due, as far as there are slots.
    pub(super) fn take_requests(&mut self, most: usize) {
        let mut taken = 0;
        while taken < most && (self.upcoming.is_some() || !self.plays.is_empty() || self.wants_request()) {
            let now = self.reader.clock.now();
            if self.has_near_turn(now) {
                self.take_turn(now);
                taken += 1;
                continue;
            }
            self.take_from_feed(now);
            let is_near = |(arrival, _): &(Arrival, Nanos)| self.is_near(arrival.offset(), arrival.target(), now);
            let is_near = self.upcoming.as_ref().is_some_and(is_near);
            match self.upcoming.take_if(|_| is_near) {
                Some((Arrival::Request(request), slot_free)) => {
                    self.assign(Job::new(request, slot_free, None), now);
                    taken += 1;
                }
                Some((Arrival::Session(offset, play), slot_free)) => {
                    self.plays.admit(play.turns, play.texts, offset, slot_free, self.start.unwrap_or_default());
                }
                None => return,
            }
        }
    }

    fn take_turn(&mut self, now: Nanos) {
        let Some(TakenTurn { key, due, slot_free }) = self.plays.take_next() else { return };
        let texts = self.plays.prompts(key);
        let request = texts.request(due);
        self.shared.feed.write_ahead_of(&texts.drafts, key.turn);
        match request {
            Ok(request) => self.assign(Job::new(request, slot_free, Some(key)), now),
            Err(error) => self.error = Some(error),
        }
    }

    pub(super) fn has_near_turn(&self, now: Nanos) -> bool {
        self.plays.next().is_some_and(|(offset, target)| self.is_near(offset, target, now))
    }

    fn is_near(&self, offset: Nanos, target: usize, now: Nanos) -> bool {
        offset <= self.start.map_or(Nanos::ZERO, |start| now.since(start)) + self.pools[target].lead()
    }

    fn take_from_feed(&mut self, now: Nanos) {
        if !self.wants_request() {
            return;
        }
        let start = self.start.unwrap_or_default();
        match if self.backoff.until >= self.end() { Next::End } else { self.shared.feed.next() } {
            Next::Arrival(mut arrival) => {
                let slot_free = self.slots.take();
                arrival.put_off_to(self.backoff.until.since(start));
                if slot_free > now {
                    arrival.put_off_to(slot_free - start);
                }
                // A user whose first request would come after the end keeps the slot, and sends nothing.
                let is_in_time = self.shared.settings.duration.is_none_or(|time| arrival.offset() < time.0.into());
                self.shared.ended_in_thought.fetch_or(!is_in_time, Relaxed);
                self.upcoming = is_in_time.then_some((arrival, slot_free));
            }
            Next::NotYet => {}
            Next::End => self.exhausted = true,
        }
    }

    /// One a turn, since closing takes longer than reading, and replies that end together would wait unread.
    pub(super) fn close_one_spare(&mut self, now: Nanos) -> bool {
        (0..self.pools.len()).any(|target| {
            let Some(&oldest) = self.pools[target].idle.front() else { return false };
            let is_spare = now - self.connections[oldest].idle_since > LONGEST_IDLE || !self.expects_requests();
            if is_spare {
                self.pools[target].idle.pop_front();
                self.connections.remove(oldest);
            }
            is_spare
        })
    }

    fn assign(&mut self, job: Job, now: Nanos) {
        let target = job.request.asked.target;
        let key = self.pools[target].idle.pop_back().unwrap_or_else(|| {
            let connection = self.open(target, self.connections.vacant_key(), now);
            self.connections.insert(connection)
        });
        let place = self.waiting.partition_point(|&(offset, _)| offset <= job.request.offset);
        self.waiting.insert(place, (job.request.offset, key));
        self.connections[key].job = Some(job);
        self.jobs += 1;
    }

    pub(super) fn open(&mut self, target: usize, key: usize, now: Nanos) -> Connection {
        let connection = Connection::open(target, &self.shared.routes[target], self.poll.registry(), key, now);
        self.opening += usize::from(connection.is_opening());
        self.last_opening = now;
        connection
    }
}
