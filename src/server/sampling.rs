//! Takes samples on a thread of its own, away from the measuring ones.

use crate::error::{Error, Result};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

/// The gaps double from this up to the interval, so that a short run has samples too.
const FIRST_GAP: Duration = Duration::from_millis(100);
/// For a driver that has hung.
const PATIENCE: Duration = Duration::from_secs(60);

pub trait Meter: Send + 'static {
    fn sample(&mut self);
}

pub struct Sampling<M> {
    stop: Sender<()>,
    done: Receiver<M>,
}

impl<M: Meter> Sampling<M> {
    /// With an interval of zero, it only waits.
    pub fn start(mut meter: M, interval: Duration) -> Result<Self> {
        let ((stop, stopped), (finished, done)) = (mpsc::channel(), mpsc::channel());
        let work = move || {
            let mut gap = if interval.is_zero() { Duration::MAX } else { FIRST_GAP.min(interval) };
            while stopped.recv_timeout(gap) == Err(RecvTimeoutError::Timeout) {
                meter.sample();
                gap = (gap * 2).min(interval);
            }
            meter.sample();
            finished.send(meter).is_ok()
        };
        let started = thread::Builder::new().name("sampler".into()).spawn(work);
        started.map(|_| Self { stop, done }).map_err(|error| Error::failed(format!("cannot take samples: {error}")))
    }

    /// Has the last sample taken now. The closure waits for it.
    pub fn stop(self) -> impl FnOnce() -> Option<M> {
        drop(self.stop);
        move || self.done.recv_timeout(PATIENCE).ok()
    }
}
