//! A connection and the request that it carries: sending it, stamping its reply, and giving up on it.

use super::clock::RunClock;
use super::plays::TurnKey;
use super::request::Request;
use crate::net::{Link, LinkError, LinkErrorKind, ReadBuffers, Route};
use crate::protocol::ReplyDecoder;
use crate::record::{Dispatch, Doubt, Failure, FailureKind, Nanos, Record};
use crate::settings::{LoadSettings, Seconds};
use crate::sys;
use mio::{Registry, Token};

/// On top of a few round trips, for the time that either side may wait to be scheduled.
const CLOSE_RACE_SLACK: Nanos = Nanos::millis(50);
/// A new connection counts as having been idle after this long.
const STALE_AFTER: Nanos = Nanos::millis(1_000);
/// How long a server may take to end the body after its end marker.
const END_GRACE: Nanos = Nanos::millis(1_000);
/// And after its finish reason, which the usage may follow.
const FINISH_GRACE: Nanos = Nanos::millis(5_000);

/// An event loop that keeps up looks at its sockets more often.
const SHORT_WAIT: Nanos = Nanos::millis(1);

const MOST_REOPENINGS: u32 = 3;

/// What reading needs, and what it counts. One serves all the connections of a thread.
pub struct Reader {
    pub clock: RunClock,
    pub buffers: ReadBuffers,
    /// Whatever is read now was not yet there at this moment.
    pub last_look: Nanos,
    pub stamped_reads: u64,
    pub unstamped_reads: u64,
    /// These three are since they were last published.
    pub token_events: u64,
    pub answered: u64,
    pub answer_micros: u64,
}

impl Reader {
    pub fn new(clock: RunClock) -> Self {
        let buffers = ReadBuffers::default();
        Self {
            clock,
            buffers,
            last_look: Nanos::ZERO,
            stamped_reads: 0,
            unstamped_reads: 0,
            token_events: 0,
            answered: 0,
            answer_micros: 0,
        }
    }
}

pub struct Job {
    pub request: Request,
    pub turn: Option<TurnKey>,
    /// It is to be abandoned, and the time for that has not begun to run.
    pub awaits_abandoning: bool,
    /// When the slot that it holds came free.
    pub slot_free: Nanos,
    /// It has been written to its present connection.
    pub on_the_wire: bool,
    reopenings: u32,
    dispatch: Dispatch,
    decoder: ReplyDecoder,
}

pub struct Connection {
    pub target: usize,
    /// A failure to open is held until the request is due.
    link: Result<Link, Failure>,
    opening_since: Nanos,
    open_since: Option<Nanos>,
    pub idle_since: Nanos,
    pub replies: u32,
    /// Nothing that is read from now on came before this.
    last_stamp: Nanos,
    /// The server has sent its FIN.
    hung_up: bool,
    pub job: Option<Job>,
}

impl Job {
    fn due(&self) -> Nanos {
        self.dispatch.due
    }

    pub fn new(request: Request, slot_free: Nanos, turn: Option<TurnKey>) -> Self {
        let decoder = ReplyDecoder::new(request.api, &request.asked, request.choices);
        let awaits_abandoning = request.asked.to_be_abandoned;
        Self {
            request,
            turn,
            awaits_abandoning,
            slot_free,
            on_the_wire: false,
            reopenings: 0,
            dispatch: Dispatch::default(),
            decoder,
        }
    }

    pub fn is_sent(&self) -> bool {
        self.dispatch.sent.is_some()
    }

    pub fn is_over(&self) -> bool {
        self.decoder.is_over()
    }

    pub fn fail(&mut self, cause: Failure, now: Nanos) {
        self.decoder.break_off(cause, now);
    }

    /// Whether it may have another connection when the server closes this one before the send.
    pub fn may_reopen(&self) -> bool {
        !self.on_the_wire && self.reopenings < MOST_REOPENINGS
    }

    pub fn move_to_new_connection(&mut self) {
        self.dispatch.resent |= std::mem::take(&mut self.on_the_wire);
        self.reopenings += 1;
    }

    pub fn place(&mut self, start: Nanos, closed_loop: bool) {
        self.dispatch.place(start + self.request.offset, self.slot_free, closed_loop);
    }

    pub fn into_record(self) -> (Record, Option<TurnKey>) {
        let reply = self.decoder.into_reply();
        (Record { asked: self.request.asked, dispatch: self.dispatch, reply, ..Record::default() }, self.turn)
    }
}

impl Connection {
    pub fn open(target: usize, route: &Route, registry: &Registry, key: usize, now: Nanos) -> Self {
        Self {
            target,
            link: Link::connect(route, registry, Token(key)).map_err(failure_of),
            opening_since: now,
            open_since: None,
            idle_since: now,
            replies: 0,
            last_stamp: now,
            hung_up: false,
            job: None,
        }
    }

    /// Brings what a read needs before its system call into the processor's cache.
    pub fn prefetch(&self) {
        sys::prefetch(&self.link);
    }

    pub fn is_opening(&self) -> bool {
        self.link.as_ref().is_ok_and(|link| !link.is_open())
    }

    pub fn connect_time(&self) -> Option<Nanos> {
        Some(self.open_since? - self.opening_since)
    }

    pub fn continue_opening(&mut self, route: &Route, reader: &mut Reader) {
        let Ok(link) = &mut self.link else { return };
        match link.continue_opening(route, &mut reader.buffers) {
            Ok(()) => self.open_since = link.is_open().then(|| reader.clock.now()),
            Err(error) => self.link = Err(failure_of(error)),
        }
    }

    /// Starts the request's clock, unless this is its second try, and writes. A failed opening fails it here.
    pub fn send(&mut self, clock: &RunClock) -> Result<(), Failure> {
        let connect_time = self.connect_time().filter(|_| self.replies == 0);
        let Some(job) = &mut self.job else { return Ok(()) };
        let link = self.link.as_mut().map_err(|failure| failure.clone())?;
        link.stage(&job.request.chunks).map_err(failure_of)?;
        job.on_the_wire = true;
        let dispatch = &mut job.dispatch;
        dispatch.connect_time = connect_time;
        self.last_stamp = clock.now();
        if dispatch.sent.is_none() {
            let free_to_go = (dispatch.due + dispatch.cap_wait).max(self.opening_since);
            dispatch.connect_wait = self.open_since.unwrap_or_default().since(free_to_go);
            dispatch.sent = Some(self.last_stamp);
        }
        self.flush();
        Ok(())
    }

    /// A failed write is left for the read to find, since the server may have answered before it closed.
    pub fn flush(&mut self) {
        if let Ok(link) = &mut self.link {
            let _ = link.flush();
        }
    }

    /// Reads what waits. An error means that the connection is gone, with `None` for an orderly close.
    pub fn read(&mut self, reader: &mut Reader, hung_up: bool) -> Result<(), Option<Failure>> {
        self.hung_up |= hung_up;
        // Among a thousand streams this one's state has left the cache, and the system call is time enough to fetch it.
        self.job.iter().for_each(|job| job.decoder.prefetch());
        let Ok(link) = &mut self.link else { return Ok(()) };
        while let Some(arrival) = link.receive(&mut reader.buffers).map_err(failure_of)? {
            if !arrival.bytes.is_empty() {
                // A server that speaks unasked is saying goodbye, as with a 408.
                let job = self.job.as_mut().filter(|job| job.on_the_wire).ok_or(None)?;
                let now = reader.clock.now();
                let stamp = arrival.wall_stamp.and_then(|stamp| reader.clock.place(stamp, self.last_stamp, now));
                let at = stamp.unwrap_or(now);
                let earliest = reader.last_look.max(self.last_stamp);
                self.last_stamp = at;
                *(if stamp.is_some() { &mut reader.stamped_reads } else { &mut reader.unstamped_reads }) += 1;

                let first = job.decoder.reply().token_times.len();
                let first_blank = job.decoder.reply().blanks.len();
                job.decoder.feed(arrival.bytes, at);
                let end = job.decoder.reply().token_times.len();
                reader.token_events += (end - first) as u64;
                if first == 0 && end > 0 {
                    reader.answered += 1;
                    reader.answer_micros += at.since(job.due()).0 as u64 / 1_000;
                }
                // Segments that wait unread merge and keep the newest stamp, even that of a FIN.
                let stamp_is_of_data = stamp.is_some() && !self.hung_up;
                let shadowed = first..end.saturating_sub(usize::from(stamp_is_of_data && job.decoder.ends_on_token()));
                let own_blank = usize::from(stamp_is_of_data && job.decoder.ends_on_blank());
                let reply = job.decoder.reply();
                let shadowed_blanks = first_blank..reply.blanks.len().saturating_sub(own_blank).max(first_blank);
                // Nearly every finish shares a read with the usage, which is worth no system call after a short wait.
                if !shadowed.is_empty() || (!shadowed_blanks.is_empty() && at - earliest > SHORT_WAIT) {
                    if stamp_is_of_data && link.reads_were_single_segments() {
                        reply.sent_together += shadowed.len() as u32;
                    } else {
                        let earliest = earliest.min(at);
                        reply.doubts.extend(shadowed.map(|event| Doubt { event, earliest }));
                        reply.blanks[shadowed_blanks].iter_mut().for_each(|blank| blank.earliest = earliest);
                    }
                }
                if job.is_over() {
                    self.hung_up |= arrival.closed || arrival.more;
                    break;
                }
            }
            if arrival.closed {
                return Err(None);
            } else if !arrival.more && !self.hung_up {
                // A short read has emptied the socket. Asking again would double the system calls.
                break;
            }
        }
        Ok(())
    }

    /// Ends the request, because its connection is gone.
    pub fn lose(&mut self, cause: Option<Failure>, now: Nanos) {
        self.hung_up = true;
        match (&mut self.job, cause) {
            (Some(job), Some(cause)) => job.fail(cause, now),
            (Some(job), None) => job.decoder.close(now),
            (None, _) => {}
        }
    }

    /// Whether the server dropped an idle connection just as the request went out, and so never took the request.
    pub fn closed_in_a_race(&self, closed_after: Nanos) -> bool {
        let unanswered = |job: &&Job| job.on_the_wire && !job.decoder.has_bytes() && !job.dispatch.resent;
        let Some(sent) = self.job.as_ref().filter(unanswered).and_then(|job| job.dispatch.sent) else { return false };
        let had_been_idle = self.replies > 0 || self.open_since.is_some_and(|open| sent - open >= STALE_AFTER);
        let round_trips = self.connect_time().unwrap_or_default().min(Nanos::millis(250)) * 3;
        had_been_idle && closed_after - sent <= round_trips + CLOSE_RACE_SLACK
    }

    /// Frees the request's bytes once they are written and it can no longer be sent again.
    pub fn release_body(&mut self, looked_at: Nanos) {
        let has_body = |job: &Job| job.on_the_wire && !job.request.chunks.is_empty();
        if self.job.as_ref().is_some_and(has_body) && self.has_written_all() && !self.closed_in_a_race(looked_at) {
            self.job.iter_mut().for_each(|job| job.request.chunks = Vec::new());
        }
    }

    pub fn has_written_all(&self) -> bool {
        self.link.as_ref().is_ok_and(|link| !link.has_unsent())
    }

    /// Whether it can carry another request, once this one is over.
    pub fn is_reusable(&self) -> bool {
        self.has_written_all()
            && !self.hung_up
            && self.job.as_ref().is_some_and(|job| job.decoder.leaves_connection_usable())
    }

    pub fn apply_timeouts(&mut self, settings: &LoadSettings, now: Nanos) {
        let over = |since: Nanos, limit: Seconds| now - since > limit.0.into();
        if self.is_opening() && over(self.opening_since, settings.connect_timeout) {
            let words = format!("no connection within {:?} (--connect-timeout)", settings.connect_timeout.0);
            self.link = Err(Failure::new(FailureKind::Connect, words));
        }
        let Some(job) = &mut self.job else { return };
        let Some(sent) = job.dispatch.sent else { return };
        let last_token = job.decoder.last_progress();
        let ends = [(job.decoder.done_at(), END_GRACE), (job.decoder.finished_at(), FINISH_GRACE)];
        if let Some((end, grace)) = ends.into_iter().find_map(|(end, grace)| Some((end?, grace))) {
            if now - end > grace {
                job.fail(Failure::new(FailureKind::Truncated, "the body broke off after the reply's end"), end);
            }
            return;
        }
        let (kind, words) = if over(sent, settings.request_timeout) {
            (FailureKind::Timeout, format!("no end within {:?} (--request-timeout)", settings.request_timeout.0))
        } else if last_token.is_some_and(|at| over(at, settings.stall_timeout)) {
            (FailureKind::Stalled, format!("no further token for {:?} (--stall-timeout)", settings.stall_timeout.0))
        } else {
            return;
        };
        job.fail(Failure::new(kind, words), now);
    }

    /// Treats it as one that never opened.
    pub fn refuse(&mut self, cause: Option<Failure>) {
        let unexplained = || Failure::new(FailureKind::Connect, "the server closes each connection that it accepts");
        self.link = Err(cause.unwrap_or_else(unexplained));
    }
}

fn failure_of(error: LinkError) -> Failure {
    let kind = match error.kind {
        LinkErrorKind::Resources => FailureKind::ClientResources,
        LinkErrorKind::Connect => FailureKind::Connect,
        LinkErrorKind::Proxy => FailureKind::Proxy,
        LinkErrorKind::Tls => FailureKind::Tls,
        LinkErrorKind::Lost => FailureKind::ConnectionLost,
    };
    Failure::new(kind, error.message)
}
