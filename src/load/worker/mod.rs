//! One event loop: it takes requests shortly before they are due, sends them on time, and reads their replies.

mod intake;
mod replies;
mod rests;
mod sending;

use super::backoff::Backoff;
use super::clock::RunClock;
use super::connection::{Connection, Reader};
use super::feed::Arrival;
use super::play::Texts;
use super::plays::Plays;
use super::pool::Pool;
use super::shared::{Shared, StopOnDrop};
use super::slots::Slots;
use crate::error::Error;
use crate::record::{ClientUse, Nanos, Record};
use crate::sys::{self, Alarm};
use mio::{Events, Poll, Token};
use rests::{REST, Rests};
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
/// Sends or connects in a row, before replies get a turn.
const BURST: usize = 16;
/// The run starts anyway when its first connections make no progress for this long.
const PREPARE_PATIENCE: Nanos = Nanos::millis(500);
/// Time for the other loops to notice the start.
const START_DELAY: Nanos = Nanos::millis(3);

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
    rests: Rests,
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
            rests: Rests::default(),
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
            if deadline > now && self.may_rest() {
                std::thread::sleep(REST.into());
            }
            let timeout = self.set_alarm(deadline, now);
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            // Past the deadline, the thread may have been held up after the kernel made its list.
            let looked_at = self.reader.clock.now().min(deadline.max(now));
            events.iter().filter_map(|event| self.connections.get(event.token().0)).for_each(Connection::prefetch);
            let mut count = 0;
            for event in &events {
                self.send_due();
                self.handle(event);
                count += 1;
            }
            self.rests.note_look(looked_at, count);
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

    /// Only where the kernel times the tokens, and nothing else is being timed or is soon due.
    fn may_rest(&self) -> bool {
        let has_stamps = self.reader.stamped_reads > self.reader.unstamped_reads;
        if !has_stamps || self.opening > 0 || !self.rests.is_crowded(self.jobs) {
            return false;
        }
        let now = self.reader.clock.now();
        let send = self.start.zip(self.waiting.front()).map(|(start, &(offset, _))| start + offset);
        let abandon = self.to_abandon.front().map(|&(at, ..)| at);
        [send, abandon].into_iter().flatten().all(|at| at > now + HEARTBEAT) && self.rests.has_time(now)
    }

    /// Returns the poll's timeout.
    fn set_alarm(&mut self, deadline: Nanos, turn_began: Nanos) -> Option<Duration> {
        // An alarm that was still to come when the turn began has not yet woken a poll.
        let is_set = deadline == self.alarm_at && deadline > turn_began;
        if !is_set {
            if deadline <= self.reader.clock.now() {
                return Some(Duration::ZERO);
            }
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

    fn publish_tokens(&mut self) {
        self.shared.token_events.fetch_add(std::mem::take(&mut self.reader.token_events), Relaxed);
        if self.reader.answered > 0 {
            self.shared.answered.fetch_add(std::mem::take(&mut self.reader.answered), Relaxed);
            self.shared.answer_micros.fetch_add(std::mem::take(&mut self.reader.answer_micros), Relaxed);
        }
    }
}
