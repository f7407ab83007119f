//! The sessions that one event loop has under way. Times are from the start of the run.

use super::connection::{Job, TurnKey};
use super::feed::Feed;
use super::play::Play;
use crate::error::Result;
use crate::record::{Nanos, Record};
use crate::settings::LoadSettings;
use slab::Slab;
use std::collections::BTreeSet;

pub struct Plays {
    all: Slab<Admitted>,
    /// The keys of those that have a turn ready, by when that is due.
    timers: BTreeSet<(Nanos, usize)>,
    /// A turn that is due from then on is not sent, and its session keeps its slot.
    end: Nanos,
    longest_idle: Nanos,
    longest_idle_of_session: Nanos,
}

struct Admitted {
    play: Box<Play>,
    /// Its place in the schedule and when its slot came free, until the first turn that is due at once takes them.
    admission: Option<(Nanos, Nanos)>,
}

impl Plays {
    pub fn new(settings: &LoadSettings) -> Self {
        Self {
            all: Slab::new(),
            timers: BTreeSet::new(),
            end: settings.duration.map_or(Nanos::NEVER, |duration| duration.0.into()),
            longest_idle: settings.idle_caps.map_or(Nanos::NEVER, |caps| caps.of_run.into()),
            longest_idle_of_session: settings.idle_caps.map_or(Nanos::NEVER, |caps| caps.of_session.into()),
        }
    }

    /// `slot_free` is on the run's clock, on which the run began at `start`.
    pub fn admit(&mut self, mut play: Box<Play>, offset: Nanos, slot_free: Nanos, start: Nanos) {
        let begins = offset.max(slot_free.since(start));
        play.begin(begins);
        let admission = (play.next_due() == Some(begins)).then_some((offset, slot_free));
        let key = self.all.insert(Admitted { play, admission });
        self.set_timer(key, Some(begins));
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// When the next turn is due, and its server.
    pub fn next(&self) -> Option<(Nanos, usize)> {
        self.timers.first().filter(|&&(due, _)| due < self.end).map(|&(due, key)| (due, self.all[key].play.target()))
    }

    pub fn take_next(&mut self, feed: &Feed) -> Option<Result<Job>> {
        let (_, key) = self.timers.pop_first()?;
        let Admitted { play, admission } = &mut self.all[key];
        let (turn, request) = play.take_next()?;
        feed.write_ahead_of(&play.drafts, turn);
        let admission = admission.take();
        self.set_timer(key, None);
        Some(request.map(|mut request| {
            let (offset, slot_free) = admission.unwrap_or((request.offset, Nanos::ZERO));
            request.offset = offset;
            Job::new(request, slot_free, Some(TurnKey { play: key, turn }))
        }))
    }

    /// Returns whether that was the end of its session.
    pub fn note_end(&mut self, TurnKey { play: key, turn }: TurnKey, record: &Record, at: Nanos) -> bool {
        let play = &mut self.all[key].play;
        if let Some(due) = play.next_due() {
            self.timers.remove(&(due, key));
        }
        play.note_end(turn, record, at);
        let is_over = play.is_idle() && play.next_due().is_none();
        if is_over {
            self.all.remove(key);
        } else {
            self.set_timer(key, Some(at));
        }
        is_over
    }

    /// For when nothing at all is in flight.
    pub fn cap_idle_time(&mut self, now: Nanos) {
        let excess = self.timers.first().map_or(Nanos::ZERO, |&(due, _)| due.since(now).since(self.longest_idle));
        if excess > Nanos::ZERO {
            self.all.iter_mut().for_each(|(_, admitted)| admitted.play.skip(excess));
            self.timers = self.timers.iter().map(|&(due, key)| (due - excess, key)).collect();
        }
    }

    /// `idle_from` is when it fell idle, if it has just done so.
    fn set_timer(&mut self, key: usize, idle_from: Option<Nanos>) {
        let play = &mut self.all[key].play;
        if let Some((due, from)) = play.next_due().zip(idle_from).filter(|_| play.is_idle()) {
            play.skip(due.since(from).since(self.longest_idle_of_session));
        }
        self.timers.extend(play.next_due().map(|due| (due, key)));
    }
}
