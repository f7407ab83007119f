//! A bounded queue of requests that are ready to send.

use super::stock::Stock;
use crate::error::Result;
use crate::protocol::Conversation;
use crate::record::{Asked, Nanos, Record};
use crate::settings::Api;
use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

const MOST_BYTES: usize = 64 << 20;
const MOST_REQUESTS: usize = 16_384;
const REFILL_EVERY: Duration = Duration::from_millis(20);

pub struct Request {
    /// From the start of the run.
    pub offset: Nanos,
    pub asked: Asked,
    pub api: Api,
    pub choices: u32,
    pub bytes: Bytes,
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
        let ((asked, bytes), offset) = (conversation.next_turn(record)?, record.reply.ended - start + *think_time);
        Some(Self { offset, asked, api: self.api, choices: self.choices, bytes: bytes.into(), sequel: Some(sequel) })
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
    /// The queue has been full once, or holds the whole plan.
    stocked: AtomicBool,
    ended: AtomicBool,
}

impl Feed {
    pub fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Self { sender, receiver, bytes: 0.into(), stocked: false.into(), ended: false.into() }
    }

    /// What it returns is to be kept until the loops have ended.
    pub fn fill(&self, mut requests: impl Iterator<Item = Result<Request>>, stop: &AtomicBool) -> Result<Stock> {
        let (_end_even_on_panic, mut stock) = (EndOnDrop(self), Stock::default());
        while !stop.load(Ordering::Relaxed) {
            let is_stocked = self.stocked.load(Ordering::Relaxed);
            if is_stocked {
                stock.close();
            }
            if self.bytes.load(Ordering::Relaxed) >= MOST_BYTES || self.sender.len() >= MOST_REQUESTS {
                self.stocked.store(true, Ordering::Release);
                thread::sleep(REFILL_EVERY);
                continue;
            }
            let Some(request) = requests.next() else { break };
            let mut request = request.inspect_err(|_| stop.store(true, Ordering::Relaxed))?;
            if !is_stocked {
                request.bytes = stock.keep(request.bytes);
            }
            self.bytes.fetch_add(request.size_in_bytes(), Ordering::Relaxed);
            // The receiver is ours, so this cannot fail.
            let _ = self.sender.send(request);
        }
        stock.close();
        Ok(stock)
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
