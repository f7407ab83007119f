//! One event loop: it takes requests shortly before they are due, sends them on time, and reads their replies.

use super::backoff::Backoff;
use super::clock::RunClock;
use super::connection::{Connection, Job, Reader};
use super::feed::{Arrival, Next};
use super::play::Texts;
use super::plays::{Plays, TakenTurn, TurnKey};
use super::pool::Pool;
use super::shared::{Shared, StopOnDrop};
use super::slots::Slots;
use crate::error::Error;
use crate::record::{ClientUse, Failure, FailureKind, Nanos, Record};
use crate::sys::{self, Alarm};
use mio::event::Event;
use mio::{Events, Poll, Token};
use slab::Slab;
use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::mpsc::Sender;
use std::time::Duration;

const ALARM: Token = Token(usize::MAX);
const EVENT_ROOM: usize = 4096;
/// The loop looks at its sockets at least this often, which bounds how wrong a merged stamp can be.
const HEARTBEAT: Nanos = Nanos::micros(950);
const SWEEP_EVERY: Nanos = Nanos::millis(50);
/// Sends or connects in a row, before replies get a turn.
const BURST: usize = 16;
/// An idle connection holds a thread in some servers.
const LONGEST_IDLE: Nanos = Nanos::millis(1_000);
/// The run starts anyway when its first connections make no progress for this long.
const PREPARE_PATIENCE: Nanos = Nanos::millis(500);
/// Time for the other loops to notice the start.
const START_DELAY: Nanos = Nanos::millis(3);
/// A thread takes an uneven time to wake, so it wakes this long before a send and then watches the clock.
const LONGEST_WATCH: Nanos = Nanos::micros(40);
/// Watching takes at most one part in this many of the time between sends.
const WATCH_SHARE: i64 = 16;

pub struct Worker<'a> {
    shared: &'a Shared<'a>,
    records: Sender<Record>,
    poll: Poll,
    alarm: Alarm,
    alarm_at: Nanos,
    reader: Reader,
    connections: Slab<Connection>,
    pools: Vec<Pool>,
    connections_opened: u64,
    opening: usize,
    /// When a connection last began or finished opening.
    last_opening: Nanos,
    slots: Slots,
    /// The next arrival and when its slot came free, too far ahead to need a connection yet.
    upcoming: Option<(Arrival, Nanos)>,
    /// Each keeps its slot to its end.
    plays: Plays<Texts>,
    /// When to hang up on which connection, if it still has the request with this index. They are in order.
    to_abandon: VecDeque<(Nanos, usize, u64)>,
    /// Why a session's request could not be written.
    error: Option<Error>,
    /// The offsets and connections of the requests that only wait to be due, in order.
    waiting: VecDeque<(Nanos, usize)>,
    /// That of the last request which left them.
    last_offset: Nanos,
    /// Requests that have a connection, sent or not.
    jobs: usize,
    backoff: Backoff,
    exhausted: bool,
    start: Option<Nanos>,
    next_sweep: Nanos,
}

impl<'a> Worker<'a> {
    pub fn new(shared: &'a Shared<'a>, slots: Slots, clock: RunClock, records: Sender<Record>) -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            shared,
            records,
            alarm: Alarm::new(poll.registry(), ALARM)?,
            alarm_at: Nanos::ZERO,
            poll,
            reader: Reader::new(clock),
            connections: Slab::new(),
            pools: shared.routes.iter().map(|route| Pool::new(route.is_loopback())).collect(),
            connections_opened: 0,
            opening: 0,
            last_opening: Nanos::ZERO,
            slots,
            upcoming: None,
            plays: Plays::new(shared.settings),
            to_abandon: VecDeque::new(),
            error: None,
            waiting: VecDeque::new(),
            last_offset: Nanos::ZERO,
            jobs: 0,
            backoff: Backoff::default(),
            exhausted: false,
            start: None,
            next_sweep: Nanos::ZERO,
        })
    }

    pub fn run(mut self) -> io::Result<ClientUse> {
        sys::favour_this_thread();
        let stop_others_on_failure = StopOnDrop(&self.shared.stop);
        self.turn_until_done()?;
        self.error.take().map_or(Ok(()), |error| Err(io::Error::other(error.to_string())))?;
        std::mem::forget(stop_others_on_failure);
        self.publish_tokens();
        Ok(ClientUse {
            cpu: sys::thread_cpu_time().into(),
            connections_opened: self.connections_opened,
            stamped_reads: self.reader.stamped_reads,
            unstamped_reads: self.reader.unstamped_reads,
            clock_steps: self.reader.clock.steps(),
            ..ClientUse::default()
        })
    }

    fn turn_until_done(&mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(EVENT_ROOM);
        let mut prepared = false;
        while !self.shared.stop.load(Relaxed) && self.error.is_none() {
            let now = self.reader.clock.now();
            self.send_due();
            self.follow_timers(now);
            self.take_requests(BURST);
            if self.start.is_none() {
                self.start = self.agree_on_start(&mut prepared, now);
            } else if self.jobs == 0 && !self.expects_requests() {
                self.note_thought_at_end();
                return Ok(());
            }
            let deadline = if self.close_one_spare(now) { now } else { self.deadline(now) };
            let timeout = self.set_alarm(deadline);
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            // Past the deadline, the thread may have been held up after the kernel made its list.
            let looked_at = self.reader.clock.now().min(deadline.max(now));
            let mut count = 0;
            for event in &events {
                self.send_due();
                self.handle(event);
                count += 1;
            }
            if count < EVENT_ROOM {
                self.reader.last_look = looked_at;
                if looked_at >= self.next_sweep {
                    self.sweep(looked_at);
                }
            }
        }
        self.cancel_all();
        Ok(())
    }

    /// The run starts when every loop has the connections for its first requests.
    fn agree_on_start(&mut self, prepared: &mut bool, now: Nanos) -> Option<Nanos> {
        let has_requests = !self.wants_request() && !self.has_near_turn(now);
        if !*prepared && has_requests && (self.opening == 0 || now - self.last_opening > PREPARE_PATIENCE) {
            *prepared = true;
            if self.shared.preparing.fetch_sub(1, AcqRel) == 1 {
                let earliest = self.shared.earliest_start.get().copied().unwrap_or_default();
                self.shared.start.get_or_init(|| earliest.max(self.reader.clock.now() + START_DELAY));
            }
        }
        self.shared.start.get().copied()
    }

    fn expects_requests(&mut self) -> bool {
        let has_arrivals = !(self.exhausted || self.shared.feed.is_exhausted());
        let may_get_slot = self.jobs > 0 || self.slots.has_one_before(self.end());
        self.upcoming.is_some() || self.plays.next().is_some() || (has_arrivals && may_get_slot)
    }

    fn wants_request(&self) -> bool {
        !self.exhausted && self.upcoming.is_none() && self.slots.has_one() && self.slots.next_free() < Some(self.end())
    }

    /// The run then lasts to the end of its duration, although nothing more is sent.
    fn note_thought_at_end(&self) {
        let thinks_between_sessions = self.shared.think_time > Nanos::ZERO && !self.shared.feed.is_exhausted();
        if thinks_between_sessions || !self.plays.is_empty() {
            self.shared.ended_in_thought.store(true, Relaxed);
        }
    }

    fn follow_timers(&mut self, now: Nanos) {
        let Some(start) = self.start else { return };
        self.slots.advance(start, now, now + self.longest_lead());
        if self.jobs == 0 && self.upcoming.is_none() && (!self.wants_request() || self.shared.feed.is_exhausted()) {
            self.plays.cap_idle_time(now.since(start));
        }
        while let Some((_, key, index)) = self.to_abandon.pop_front_if(|(at, ..)| *at <= now) {
            self.abandon(key, index, now);
        }
    }

    fn deadline(&mut self, now: Nanos) -> Nanos {
        let Some(start) = self.start else {
            let can_take = (self.wants_request() && self.shared.feed.has_requests()) || self.has_near_turn(now);
            return if can_take { now } else { now + HEARTBEAT };
        };
        let send = self.waiting.front().map(|&(offset, _)| start + offset - self.watch_before(offset));
        // Half of the lead is left for a wake-up that comes anyway, so that none of its own delays a send.
        let upcoming = self.upcoming.as_ref().map(|(arrival, _)| (arrival.offset(), arrival.target()));
        let connect = upcoming.into_iter().chain(self.plays.next());
        let connect = connect.map(|(offset, target)| start + offset - self.pools[target].lead() / 2).min();
        let half_lead = self.longest_lead() / 2;
        let slot = self.slots.next_change(start).map(|at| (at - half_lead).max(now + HEARTBEAT));
        let abandon = self.to_abandon.front().map(|&(at, ..)| at);
        let take = self.wants_request().then(|| if self.shared.feed.has_requests() { now } else { now + HEARTBEAT });
        let heartbeat = (self.jobs > 0).then(|| if self.alarm_at > now { self.alarm_at } else { now + HEARTBEAT });
        let heartbeat = heartbeat.map(|at| at.min(now + HEARTBEAT));
        [send, connect, slot, abandon, take, heartbeat].into_iter().flatten().fold(self.next_sweep, Nanos::min)
    }

    /// Returns the poll's timeout.
    fn set_alarm(&mut self, deadline: Nanos) -> Option<Duration> {
        if deadline <= self.reader.clock.now() {
            return Some(Duration::ZERO);
        } else if deadline != self.alarm_at {
            self.alarm.set(self.reader.clock.to_monotonic(deadline));
            self.alarm_at = deadline;
        }
        self.alarm.poll_timeout()
    }

    fn longest_lead(&self) -> Nanos {
        self.pools.iter().map(Pool::lead).max().unwrap_or_default()
    }

    /// When `--duration` is over.
    fn end(&self) -> Nanos {
        let limit = self.start.zip(self.shared.settings.duration);
        limit.map_or(Nanos::NEVER, |(start, duration)| start + duration.0.into())
    }

    /// Gives connections to the requests that will soon be due, as far as there are slots.
    fn take_requests(&mut self, most: usize) {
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

    fn has_near_turn(&self, now: Nanos) -> bool {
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
    fn close_one_spare(&mut self, now: Nanos) -> bool {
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

    fn open(&mut self, target: usize, key: usize, now: Nanos) -> Connection {
        let connection = Connection::open(target, &self.shared.routes[target], self.poll.registry(), key, now);
        self.opening += usize::from(connection.is_opening());
        self.last_opening = now;
        connection
    }

    fn watch_before(&self, offset: Nanos) -> Nanos {
        (offset.since(self.last_offset) / WATCH_SHARE).min(LONGEST_WATCH)
    }

    fn send_due(&mut self) {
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
    fn send_if_ready(&mut self, key: usize) {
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
    fn start_abandoning(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        let is_written = connection.has_written_all();
        if let Some(job) = connection.job.as_mut().filter(|job| job.awaits_abandoning && job.on_the_wire && is_written)
        {
            job.awaits_abandoning = false;
            let at = self.reader.clock.now() + self.shared.settings.request_cancellation_delay.0.into();
            self.to_abandon.push_back((at, key, job.request.asked.index));
        }
    }

    fn abandon(&mut self, key: usize, index: u64, now: Nanos) {
        let has_it =
            |connection: &&mut Connection| connection.job.as_ref().is_some_and(|job| job.request.asked.index == index);
        if let Some(connection) = self.connections.get_mut(key).filter(has_it) {
            connection.lose(Some(Failure::new(FailureKind::Abandoned, "the client hung up, as was asked")), now);
            self.finish(key);
        }
    }

    fn handle(&mut self, event: &Event) {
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
    fn finish(&mut self, key: usize) {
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
    fn sweep(&mut self, looked_at: Nanos) {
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

    fn publish_tokens(&mut self) {
        self.shared.token_events.fetch_add(std::mem::take(&mut self.reader.token_events), Relaxed);
        if self.reader.answered > 0 {
            self.shared.answered.fetch_add(std::mem::take(&mut self.reader.answered), Relaxed);
            self.shared.answer_micros.fetch_add(std::mem::take(&mut self.reader.answer_micros), Relaxed);
        }
    }

    fn cancel_all(&mut self) {
        let now = self.reader.clock.now();
        let is_sent = |connection: &Connection| connection.job.as_ref().is_some_and(Job::is_sent);
        let in_flight: Vec<usize> = self.connections.iter().filter(|(_, c)| is_sent(c)).map(|(key, _)| key).collect();
        for key in in_flight {
            self.connections[key].lose(Some(Failure::new(FailureKind::Cancelled, "the run was cut short")), now);
            self.finish(key);
        }
    }
}
