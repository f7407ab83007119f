//! One event loop: it takes requests shortly before they are due, sends them on time, and reads their replies.

use super::backoff::Backoff;
use super::clock::RunClock;
use super::connection::{Connection, Job, Reader};
use super::feed::{Next, Request};
use super::pool::Pool;
use super::shared::{Shared, StopOnDrop};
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
    slots: usize,
    unused_slots: usize,
    /// When each of the other free slots came free, oldest first.
    freed_slots: VecDeque<Nanos>,
    /// The next request, too far ahead to need a connection yet.
    upcoming: Option<Job>,
    /// The next turns of conversations, likewise, in order. Each keeps its conversation's slot.
    thinking: VecDeque<Job>,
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
    pub fn new(shared: &'a Shared<'a>, slots: usize, clock: RunClock, records: Sender<Record>) -> io::Result<Self> {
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
            unused_slots: slots,
            freed_slots: VecDeque::new(),
            upcoming: None,
            thinking: VecDeque::new(),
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
        while !self.shared.stop.load(Relaxed) {
            let now = self.reader.clock.now();
            self.send_due();
            self.take_requests(BURST);
            if self.start.is_none() {
                self.start = self.agree_on_start(&mut prepared, now);
            } else if self.jobs == 0 && !self.expects_requests() {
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
        let has_requests = !self.wants_request();
        if !*prepared && has_requests && (self.opening == 0 || now - self.last_opening > PREPARE_PATIENCE) {
            *prepared = true;
            if self.shared.preparing.fetch_sub(1, AcqRel) == 1 {
                let earliest = self.shared.earliest_start.get().copied().unwrap_or_default();
                self.shared.start.get_or_init(|| earliest.max(self.reader.clock.now() + START_DELAY));
            }
        }
        self.shared.start.get().copied()
    }

    fn expects_requests(&self) -> bool {
        self.upcoming.is_some() || !self.thinking.is_empty() || !(self.exhausted || self.shared.feed.is_exhausted())
    }

    fn wants_request(&self) -> bool {
        !self.exhausted && self.upcoming.is_none() && (self.unused_slots > 0 || !self.freed_slots.is_empty())
    }

    fn deadline(&self, now: Nanos) -> Nanos {
        let Some(start) = self.start else {
            let can_take = self.wants_request() && self.shared.feed.has_requests();
            return if can_take { now } else { now + HEARTBEAT };
        };
        let send = self.waiting.front().map(|&(offset, _)| start + offset - self.watch_before(offset));
        // Half of the lead is left for a wake-up that comes anyway, so that none of its own delays a send.
        let connect = self.upcoming.iter().chain(self.thinking.front());
        let connect = connect.map(|job| start + job.request.offset - self.lead(job) / 2).min();
        let take = self.wants_request().then(|| if self.shared.feed.has_requests() { now } else { now + HEARTBEAT });
        let heartbeat = (self.jobs > 0).then(|| if self.alarm_at > now { self.alarm_at } else { now + HEARTBEAT });
        let heartbeat = heartbeat.map(|at| at.min(now + HEARTBEAT));
        [send, connect, take, heartbeat].into_iter().flatten().fold(self.next_sweep, Nanos::min)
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

    fn lead(&self, job: &Job) -> Nanos {
        self.pools[job.request.asked.target].lead()
    }

    fn is_past_duration(&self, moment: Nanos) -> bool {
        self.start.zip(self.shared.settings.duration).is_some_and(|(start, limit)| moment - start >= limit.0.into())
    }

    /// Gives connections to the requests that will soon be due, as far as there are slots.
    fn take_requests(&mut self, most: usize) {
        for _ in 0..most {
            if self.upcoming.is_none() && self.thinking.is_empty() && !self.wants_request() {
                return;
            }
            let now = self.reader.clock.now();
            let job = if self.thinking.front().is_some_and(|job| self.is_near(job, now)) {
                self.thinking.pop_front()
            } else {
                self.take_from_feed();
                let is_near = self.upcoming.as_ref().is_some_and(|job| self.is_near(job, now));
                self.upcoming.take_if(|_| is_near)
            };
            let Some(job) = job else { return };
            self.assign(job, now);
        }
    }

    fn is_near(&self, job: &Job, now: Nanos) -> bool {
        job.request.offset <= self.start.map_or(Nanos::ZERO, |start| now.since(start)) + self.lead(job)
    }

    fn take_from_feed(&mut self) {
        if self.wants_request() {
            let is_over = self.is_past_duration(self.next_slot_free().max(self.backoff.until));
            match if is_over { Next::End } else { self.shared.feed.next() } {
                Next::Request(mut request) => {
                    request.offset = request.offset.max(self.backoff.until.since(self.start.unwrap_or_default()));
                    self.upcoming = Some(Job::new(request, self.take_slot()));
                }
                Next::NotYet => {}
                Next::End => self.exhausted = true,
            }
        }
    }

    fn next_slot_free(&self) -> Nanos {
        self.freed_slots.front().copied().filter(|_| self.unused_slots == 0).unwrap_or_default()
    }

    fn take_slot(&mut self) -> Nanos {
        if self.unused_slots > 0 {
            self.unused_slots -= 1;
            return Nanos::ZERO;
        }
        self.freed_slots.pop_front().unwrap_or_default()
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
            Ok(()) => _ = self.shared.sent.fetch_add(u64::from(is_first_try), Relaxed),
            Err(failure) => {
                connection.lose(Some(failure), now);
                self.finish(key);
            }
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
        let Some((record, request)) = self.connections[key].job.take().map(Job::into_record) else { return };
        if record.succeeded() {
            self.backoff.note_success();
        } else if self.shared.settings.is_closed_loop() {
            // With several servers, those that are well must not wait for one that is not.
            let slots = self.slots.saturating_mul(self.pools.len());
            self.backoff.note_failure(record.reply.ended, !record.reply.token_times.is_empty(), slots);
        }
        self.pass_on_slot(request, &record);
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
        // The receiver outlives the loops.
        let _ = self.records.send(record);
    }

    /// To the conversation's next turn, or else to whichever request comes next.
    fn pass_on_slot(&mut self, request: Request, record: &Record) {
        let start = self.start.unwrap_or_default();
        let is_capped = self.shared.settings.max_concurrency.is_some();
        match request.follow_up(record, start) {
            Some(next) if !self.is_past_duration(start + next.offset) => {
                let place = self.thinking.partition_point(|job| job.request.offset <= next.offset);
                self.thinking.insert(place, Job::new(next, Nanos::ZERO));
            }
            // It is still thinking when the time is up, so no other conversation may take its place.
            Some(_) if is_capped => {
                self.slots -= 1;
                self.exhausted |= self.slots == 0;
            }
            None if is_capped => self.freed_slots.push_back(record.reply.ended),
            _ => {}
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
