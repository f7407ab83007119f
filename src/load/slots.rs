//! One event loop's part of the concurrency cap: which slots are free from when, and how their number changes.

use crate::record::{Nanos, Share};
use crate::settings::LoadSettings;
use std::collections::VecDeque;
use std::iter::Peekable;

/// Its multiples are spread evenly between whole numbers, however many there are.
const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;

/// From the start of the run, and the number of slots from then on.
type Changes = Peekable<Box<dyn Iterator<Item = (Nanos, usize)> + Send>>;

/// Its moments are on the run's clock.
pub struct Slots {
    /// Taken or not.
    count: usize,
    unused: usize,
    /// When each of the other free ones came free or will, in order.
    free: VecDeque<Nanos>,
    /// Those that come free up to this moment may be taken already.
    horizon: Nanos,
    /// Taken ones that are not to come back.
    surplus: usize,
    changes: Changes,
    think_time: Nanos,
}

impl Slots {
    /// `of_loop` is this loop's share among those of its process, and `of_rank` that one's among the ranks.
    pub fn new(settings: &LoadSettings, of_loop: Share, of_rank: Option<Share>, think_time: Nanos) -> Self {
        let own = move |streams: usize| of_loop.slots(of_rank.map_or(streams, |share| share.slots(streams)));
        let stages = settings.concurrency_stages.as_ref().zip(settings.duration);
        let stages = stages.map(|(stages, duration)| stages.within(duration.0)).unwrap_or_default();
        let steps = stages.into_iter().flat_map(move |(start_s, stage)| {
            stage.steps().map(move |(after_s, streams)| (Nanos::from_secs(start_s + after_s), own(streams)))
        });
        let mut changes: Changes = (Box::new(steps) as Box<dyn Iterator<Item = _> + Send>).peekable();
        let count = changes.next().map_or(of_loop.slots(settings.most_streams()), |(_, count)| count);
        Self { count, unused: count, free: VecDeque::new(), horizon: Nanos::ZERO, surplus: 0, changes, think_time }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Slots are opened up to `horizon`, so that their connections can open in time, and closed up to `now`.
    pub fn advance(&mut self, start: Nanos, now: Nanos, horizon: Nanos) {
        self.horizon = horizon;
        loop {
            let is_due = |&(at, count): &(Nanos, usize)| start + at <= if count < self.count { now } else { horizon };
            let Some((at, count)) = self.changes.next_if(is_due) else { return };
            while self.count < count {
                self.open(start + at);
            }
            while self.count > count {
                self.close();
            }
        }
    }

    /// Users who come together do not ask together.
    fn open(&mut self, at: Nanos) {
        self.release_at(at + self.think_time.times((self.count as f64 * GOLDEN_RATIO).fract()));
        self.count += 1;
    }

    fn close(&mut self) {
        self.count -= 1;
        if self.unused > 0 {
            self.unused -= 1;
        } else if self.free.pop_back().is_none() {
            self.surplus += 1;
        }
    }

    /// When the one that `take` would give came free, or will.
    pub fn next_free(&self) -> Option<Nanos> {
        if self.unused > 0 { Some(Nanos::ZERO) } else { self.free.front().copied() }
    }

    pub fn has_one(&self) -> bool {
        self.next_free().is_some_and(|at| self.think_time == Nanos::ZERO || at <= self.horizon)
    }

    /// When there may next be more or fewer to take, other than by a release.
    pub fn next_change(&mut self, start: Nanos) -> Option<Nanos> {
        let later = self.next_free().filter(|_| !self.has_one());
        later.into_iter().chain(self.changes.peek().map(|&(at, _)| start + at)).min()
    }

    /// Whether one comes free before `end` with no further release.
    pub fn has_one_before(&mut self, end: Nanos) -> bool {
        self.next_free().is_some_and(|at| at < end) || self.changes.peek().is_some()
    }

    pub fn take(&mut self) -> Nanos {
        if self.unused > 0 {
            self.unused -= 1;
            return Nanos::ZERO;
        }
        self.free.pop_front().unwrap_or_default()
    }

    /// Its user thinks before the next session.
    pub fn release(&mut self, ended: Nanos) {
        self.release_at(ended + self.think_time);
    }

    fn release_at(&mut self, at: Nanos) {
        if self.surplus > 0 {
            self.surplus -= 1;
        } else {
            self.free.insert(self.free.partition_point(|&earlier| earlier <= at), at);
        }
    }
}
