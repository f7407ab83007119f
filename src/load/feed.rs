//! A bounded queue of requests that are ready to send.

use crate::error::Result;
use crate::protocol::Conversation;
use crate::record::{Asked, Nanos, Record};
use crate::settings::Api;
use crossbeam_channel::{Receiver, Sender};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

const MOST_BYTES: usize = 64 << 20;
const MOST_REQUESTS: usize = 16_384;
const REFILL_EVERY: Duration = Duration::from_millis(20);
/// Over 30 million tokens of text a second, far more than any engine reads.
const QUICK_BYTES_PER_SECOND: f64 = 256e6;
/// Less would tell too little of that speed, and be too small a reserve.
const SMALLEST_WAVE_BYTES: usize = 2 << 20;

pub struct Request {
    /// From the start of the run.
    pub offset: Nanos,
    pub asked: Asked,
    pub api: Api,
    pub choices: u32,
    pub bytes: Arc<Vec<u8>>,
    /// What follows a good reply, and how long after it.
    pub sequel: Option<Box<(Conversation, Nanos)>>,
}

impl Request {
    fn size_in_bytes(&self) -> usize {
        self.bytes.len() + self.sequel.as_ref().map_or(0, |sequel| sequel.0.size_in_bytes())
    }

    /// The next turn of its conversation, given its record and the start of the run.
    pub fn follow_up(self, record: &Record, start: Nanos) -> Option<Self> {
        let mut sequel = self.sequel.filter(|_| record.succeeded())?;
        let (conversation, think_time) = &mut *sequel;
        let (asked, bytes) = conversation.next_turn(record)?;
        let offset = record.reply.ended - start + *think_time;
        Some(Self { offset, asked, api: self.api, choices: self.choices, bytes: Arc::new(bytes), sequel: Some(sequel) })
    }
}

pub enum Next {
    Request(Request),
    /// The feeder has fallen behind.
    NotYet,
    End,
}

pub struct Feed {
    sender: Sender<Request>,
    receiver: Receiver<Request>,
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
        Self { sender, receiver, wave, bytes: 0.into(), stocked: false.into(), ended: false.into() }
    }

    pub fn fill(&self, mut requests: impl Iterator<Item = Result<Request>>, stop: &AtomicBool) -> Result<()> {
        let _end_even_on_panic = EndOnDrop(self);
        let began = Instant::now();
        let mut has_been_full = false;
        while !stop.load(Ordering::Relaxed) {
            if self.bytes.load(Ordering::Relaxed) >= MOST_BYTES || self.sender.len() >= MOST_REQUESTS {
                self.stocked.store(true, Ordering::Release);
                has_been_full = true;
                thread::sleep(REFILL_EVERY);
                continue;
            }
            let Some(request) = requests.next() else { break };
            let request = request.inspect_err(|_| stop.store(true, Ordering::Relaxed))?;
            self.bytes.fetch_add(request.size_in_bytes(), Ordering::Relaxed);
            // The receiver is ours, so this cannot fail.
            let _ = self.sender.send(request);
            if !self.stocked.load(Ordering::Relaxed) {
                self.stocked.store(self.will_stay_ahead(began.elapsed()), Ordering::Release);
            } else if !has_been_full && self.holds_waves(1) {
                // The run may have begun, and an event loop on this core must not wait for the rest of the stock.
                thread::yield_now();
            }
        }
        Ok(())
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
            Ok(request) => {
                self.bytes.fetch_sub(request.size_in_bytes(), Ordering::Relaxed);
                Next::Request(request)
            }
            Err(_) if self.is_exhausted() => Next::End,
            Err(_) => Next::NotYet,
        }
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
                let (offset, asked, sequel) = Default::default();
                Ok(Request { offset, asked, api: Api::Completions, choices: 1, bytes: bytes.clone(), sequel })
            };
            feed.fill(std::iter::repeat_with(request).take(requests), &false.into()).unwrap();
            assert_eq!(feed.will_stay_ahead(Duration::from_millis(took_ms)), is_early, "{wave:?} {requests} {kib}");
        }
    }
}
