//! A bounded queue of requests and sessions that are ready to send.

use super::drafts::Drafts;
use super::play::Play;
use super::request::Request;
use crate::error::Result;
use crate::record::Nanos;
use crossbeam_channel::{Receiver, Sender};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

const MOST_BYTES: usize = 64 << 20;
/// Large bodies that have left the queue still take memory until their server has read them.
const MOST_UNWRITTEN_BYTES: usize = 512 << 20;
const LARGE_BODY_BYTES: usize = 256 << 10;
const MOST_REQUESTS: usize = 16_384;
const REFILL_EVERY: Duration = Duration::from_millis(20);
/// An event loop wakes nobody, so the feeder looks this often for turns that it is to write.
const WRITE_AHEAD_EVERY: Duration = Duration::from_millis(2);
/// Sessions last longer than single requests, so fewer are as good a reserve.
const MOST_SESSION_WEIGHT: usize = 4;
/// Over 30 million tokens of text a second, far more than any engine reads.
const QUICK_BYTES_PER_SECOND: f64 = 256e6;
/// Less would tell too little of that speed, and be too small a reserve.
const SMALLEST_WAVE_BYTES: usize = 2 << 20;

/// One place in the schedule.
pub enum Arrival {
    Request(Request),
    /// With its time from the start of the run.
    Session(Nanos, Box<Play>),
}

impl Arrival {
    pub fn offset(&self) -> Nanos {
        match self {
            Self::Request(Request { offset, .. }) | Self::Session(offset, _) => *offset,
        }
    }

    pub fn put_off_to(&mut self, earliest: Nanos) {
        let (Self::Request(Request { offset, .. }) | Self::Session(offset, _)) = self;
        *offset = earliest.max(*offset);
    }

    pub fn target(&self) -> usize {
        match self {
            Self::Request(request) => request.asked.target,
            Self::Session(_, play) => play.turns.target(),
        }
    }

    /// How much of the queue it takes.
    fn weight_in_bytes(&self) -> usize {
        match self {
            Self::Request(request) => request.chunks.iter().map(|chunk| chunk.len()).sum(),
            Self::Session(_, play) => play.size_in_bytes() * play.turns.count().min(MOST_SESSION_WEIGHT),
        }
    }
}

pub enum Next {
    Arrival(Arrival),
    /// The feeder has fallen behind.
    NotYet,
    End,
}

type TakenTurn = (Arc<Drafts>, usize);

pub struct Feed {
    sender: Sender<Arrival>,
    receiver: Receiver<Arrival>,
    /// Turns that have been taken, so that those after them are to be written.
    taken_turns: (Sender<TakenTurn>, Receiver<TakenTurn>),
    bytes: AtomicUsize,
    /// The most requests that can be taken at one moment, where the load sets that and the start may come early.
    wave: Option<usize>,
    /// The queue has been full once, holds the whole plan, or fills so quickly that it will stay ahead.
    stocked: AtomicBool,
    ended: AtomicBool,
}

impl Feed {
    pub fn new(wave: Option<usize>) -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        let taken_turns = crossbeam_channel::unbounded();
        Self { sender, receiver, taken_turns, wave, bytes: 0.into(), stocked: false.into(), ended: false.into() }
    }

    /// The feeder's whole work.
    pub fn fill(&self, arrivals: impl Iterator<Item = Result<Arrival>>, stop: &AtomicBool) -> Result<()> {
        let has_sessions = self.queue_all(arrivals, stop)?;
        while has_sessions && !stop.load(Ordering::Relaxed) {
            self.write_ahead();
            thread::sleep(WRITE_AHEAD_EVERY);
        }
        Ok(())
    }

    pub fn write_ahead_of(&self, drafts: &Arc<Drafts>, turn: usize) {
        // The receiver is ours, so this cannot fail.
        let _ = self.taken_turns.0.send((drafts.clone(), turn));
    }

    fn write_ahead(&self) {
        self.taken_turns.1.try_iter().for_each(|(drafts, turn)| drafts.write_ahead_of(turn));
    }

    /// Returns whether there were sessions.
    fn queue_all(&self, mut arrivals: impl Iterator<Item = Result<Arrival>>, stop: &AtomicBool) -> Result<bool> {
        let mut has_sessions = false;
        let _end_even_on_panic = EndOnDrop(self);
        let began = Instant::now();
        let mut has_been_full = false;
        let mut large_bodies = LargeBodies::default();
        while !stop.load(Ordering::Relaxed) {
            self.write_ahead();
            let is_full = self.bytes.load(Ordering::Relaxed) >= MOST_BYTES || self.sender.len() >= MOST_REQUESTS;
            if is_full || large_bodies.are_too_many() {
                self.stocked.store(true, Ordering::Release);
                has_been_full = true;
                thread::sleep(if has_sessions { WRITE_AHEAD_EVERY } else { REFILL_EVERY });
                continue;
            }
            let Some(arrival) = arrivals.next() else { break };
            let arrival = arrival.inspect_err(|_| stop.store(true, Ordering::Relaxed))?;
            has_sessions |= matches!(arrival, Arrival::Session(..));
            large_bodies.note(&arrival);
            self.bytes.fetch_add(arrival.weight_in_bytes(), Ordering::Relaxed);
            // The receiver is ours, so this cannot fail.
            let _ = self.sender.send(arrival);
            if !self.stocked.load(Ordering::Relaxed) {
                self.stocked.store(self.will_stay_ahead(began.elapsed()), Ordering::Release);
            } else if !has_been_full && self.holds_waves(1) {
                // The run may have begun, and an event loop on this core must not wait for the rest of the stock.
                thread::yield_now();
            }
        }
        Ok(has_sessions)
    }

    /// Before the start, given the time that the building has taken.
    fn will_stay_ahead(&self, took: Duration) -> bool {
        self.holds_waves(2) && self.bytes.load(Ordering::Relaxed) as f64 >= took.as_secs_f64() * QUICK_BYTES_PER_SECOND
    }

    fn holds_waves(&self, count: usize) -> bool {
        self.wave.is_some_and(|wave| self.sender.len() >= wave.saturating_mul(count))
            && self.bytes.load(Ordering::Relaxed) >= SMALLEST_WAVE_BYTES * count
    }

    /// Holds back until the queue is stocked, so that no connection stands idle while prompts are built.
    pub fn has_requests(&self) -> bool {
        self.stocked.load(Ordering::Acquire) && !self.receiver.is_empty()
    }

    /// Returns false if a request could not be built.
    pub fn await_stock(&self, stop: &AtomicBool) -> bool {
        while !self.stocked.load(Ordering::Acquire) {
            thread::sleep(Duration::from_millis(1));
        }
        !stop.load(Ordering::Relaxed)
    }

    pub fn is_exhausted(&self) -> bool {
        self.ended.load(Ordering::Acquire) && self.receiver.is_empty()
    }

    pub fn next(&self) -> Next {
        if !self.stocked.load(Ordering::Acquire) {
            return Next::NotYet;
        }
        match self.receiver.try_recv() {
            Ok(arrival) => {
                self.bytes.fetch_sub(arrival.weight_in_bytes(), Ordering::Relaxed);
                Next::Arrival(arrival)
            }
            Err(_) if self.is_exhausted() => Next::End,
            Err(_) => Next::NotYet,
        }
    }
}

/// Those that have been built and not yet freed, each with its size.
#[derive(Default)]
struct LargeBodies(Vec<(Weak<Vec<u8>>, usize)>);

impl LargeBodies {
    fn note(&mut self, arrival: &Arrival) {
        if let Arrival::Request(request) = arrival {
            let large = request.chunks.iter().filter(|chunk| chunk.len() >= LARGE_BODY_BYTES);
            self.0.extend(large.map(|chunk| (Arc::downgrade(chunk), chunk.len())));
        }
    }

    fn are_too_many(&mut self) -> bool {
        self.0.retain(|(body, _)| body.strong_count() > 0);
        self.0.iter().map(|(_, size)| size).sum::<usize>() >= MOST_UNWRITTEN_BYTES
    }
}

struct EndOnDrop<'a>(&'a Feed);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.ended.store(true, Ordering::Release);
        self.0.stocked.store(true, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Api;

    #[test]
    fn large_bodies_count_until_they_are_freed() {
        let (offset, asked) = Default::default();
        let chunks = vec![Arc::new(vec![0; MOST_UNWRITTEN_BYTES])];
        let arrival = Arrival::Request(Request { offset, asked, api: Api::Chat, choices: 1, chunks });
        let mut bodies = LargeBodies::default();
        bodies.note(&arrival);
        assert!(bodies.are_too_many());
        drop(arrival);
        assert!(!bodies.are_too_many());
    }

    #[test]
    fn the_start_comes_early_only_with_two_waves_of_a_closed_loop_that_were_built_quickly() {
        for (wave, requests, kib, took_ms, is_early) in [
            (Some(100), 200, 32, 10, true),
            (Some(100), 199, 32, 10, false),
            (Some(100), 200, 32, 30, false),
            (Some(100), 200, 16, 1, false),
            (Some(usize::MAX), 200, 32, 10, false),
            (None, 200, 32, 10, false),
        ] {
            let feed = Feed::new(wave);
            let bytes = Arc::new(vec![0; kib << 10]);
            let request = || {
                let (offset, asked) = Default::default();
                let chunks = vec![bytes.clone()];
                Ok(Arrival::Request(Request { offset, asked, api: Api::Completions, choices: 1, chunks }))
            };
            feed.fill(std::iter::repeat_with(request).take(requests), &false.into()).unwrap();
            assert_eq!(feed.will_stay_ahead(Duration::from_millis(took_ms)), is_early, "{wave:?} {requests} {kib}");
        }
    }
}
