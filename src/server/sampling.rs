//! Takes samples on a thread of its own, away from the measuring ones.

use crate::error::{Error, Result};
use crate::record::ServerSample;
use std::iter;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

const FIRST_GAP: Duration = Duration::from_millis(100);
/// The fractions of its multiples spread evenly and never repeat.
const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
/// For a driver that has hung.
const PATIENCE: Duration = Duration::from_secs(60);

pub trait Meter: Send + 'static {
    fn sample(&mut self);
}

/// For another thread to show.
#[derive(Clone, Default)]
pub struct NewestSample(Arc<Mutex<Option<ServerSample>>>);

impl NewestSample {
    pub(super) fn set(&self, sample: Option<ServerSample>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = sample;
    }

    pub fn get(&self) -> Option<ServerSample> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

pub struct Sampling<M> {
    stop: Sender<()>,
    done: Receiver<M>,
}

impl<M: Meter> Sampling<M> {
    /// With an interval of zero, it only waits.
    pub fn start(mut meter: M, interval: Duration) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let (finished, done) = mpsc::channel();
        let work = move || {
            let is_over = |gap: &Duration| stopped.recv_timeout(*gap) != Err(RecvTimeoutError::Timeout);
            gaps(interval).take_while(|gap| !is_over(gap)).for_each(|_| meter.sample());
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

/// They double up to the interval, so that a short run has samples too. Then they vary around it, or a load with a beat
/// of its own would be caught at the same point of that beat each time.
fn gaps(interval: Duration) -> impl Iterator<Item = Duration> {
    let first = iter::successors(Some(FIRST_GAP), |gap| gap.checked_mul(2)).take_while(move |&gap| gap < interval);
    let shares = iter::successors(Some(0.5), |share: &f64| Some((share + GOLDEN_RATIO).fract()));
    first.chain(shares.map(move |share| {
        let gap = Duration::try_from_secs_f64(interval.as_secs_f64() * (0.5 + share));
        gap.ok().filter(|_| !interval.is_zero()).unwrap_or(Duration::MAX)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_come_at_the_interval_on_average_and_at_all_points_of_a_steady_beat() {
        let moments: Vec<f64> = gaps(Duration::from_secs(1))
            .scan(0.0, |now, gap| {
                *now += gap.as_secs_f64();
                Some(*now)
            })
            .take_while(|&now| now < 1000.0)
            .collect();
        assert!((1000..1006).contains(&moments.len()));
        assert!(moments[2] < 0.71);
        for beat in [0.1, 0.25, 0.5, 1.0, 2.0] {
            let mut quarters = [0; 4];
            moments.iter().for_each(|at| quarters[((at / beat).fract() * 4.0) as usize] += 1);
            assert!(quarters.iter().all(|count| (210..290).contains(count)), "{beat} s: {quarters:?}");
        }
        assert_eq!(gaps(Duration::ZERO).next(), Some(Duration::MAX));
    }
}
