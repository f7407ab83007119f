//! The sessions that one event loop has under way. Times are from the start of the run.

use super::turns::{DueTurn, Turns};
use crate::record::{Nanos, Record};
use crate::settings::LoadSettings;
use slab::Slab;
use std::collections::BTreeSet;

/// `P` is what each one's prompts are made from.
pub struct Plays<P> {
    all: Slab<Admitted<P>>,
    /// The keys of those that have a turn ready, by when that is due.
    timers: BTreeSet<(Nanos, usize)>,
    /// A turn that is due from then on is not sent, and its session keeps its slot.
    end: Nanos,
    longest_idle: Nanos,
    longest_idle_of_session: Nanos,
}

/// Which of an event loop's sessions a request belongs to, and which turn it is.
#[derive(Clone, Copy)]
pub struct TurnKey {
    pub play: usize,
    pub turn: usize,
}

pub struct TakenTurn {
    pub key: TurnKey,
    pub due: DueTurn,
    pub slot_free: Nanos,
}

struct Admitted<P> {
    turns: Turns,
    prompts: P,
    /// Its place in the schedule and when its slot came free, until the first turn that is due at once takes them.
    admission: Option<(Nanos, Nanos)>,
}

impl<P> Plays<P> {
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
    pub fn admit(&mut self, mut turns: Turns, prompts: P, offset: Nanos, slot_free: Nanos, start: Nanos) {
        let begins = offset.max(slot_free.since(start));
        turns.begin(begins);
        let admission = (turns.next_due() == Some(begins)).then_some((offset, slot_free));
        let key = self.all.insert(Admitted { turns, prompts, admission });
        self.set_timer(key, Some(begins));
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// When the next turn is due, and its server.
    pub fn next(&self) -> Option<(Nanos, usize)> {
        self.timers.first().filter(|&&(due, _)| due < self.end).map(|&(due, key)| (due, self.all[key].turns.target()))
    }

    pub fn take_next(&mut self) -> Option<TakenTurn> {
        let (_, play) = self.timers.pop_first()?;
        let Admitted { turns, admission, .. } = &mut self.all[play];
        let due = turns.take_next()?;
        let (offset, slot_free) = admission.take().unwrap_or((due.offset, Nanos::ZERO));
        self.set_timer(play, None);
        Some(TakenTurn { key: TurnKey { play, turn: due.turn }, due: DueTurn { offset, ..due }, slot_free })
    }

    pub fn prompts(&mut self, key: TurnKey) -> &mut P {
        &mut self.all[key.play].prompts
    }

    /// Returns whether that was the end of its session.
    pub fn note_end(&mut self, TurnKey { play: key, turn }: TurnKey, record: &Record, at: Nanos) -> bool {
        let turns = &mut self.all[key].turns;
        if let Some(due) = turns.next_due() {
            self.timers.remove(&(due, key));
        }
        turns.note_end(turn, record, at);
        let is_over = turns.is_idle() && turns.next_due().is_none();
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
            self.all.iter_mut().for_each(|(_, admitted)| admitted.turns.skip(excess));
            self.timers = self.timers.iter().map(|&(due, key)| (due - excess, key)).collect();
        }
    }

    /// `idle_from` is when it fell idle, if it has just done so.
    fn set_timer(&mut self, key: usize, idle_from: Option<Nanos>) {
        let turns = &mut self.all[key].turns;
        if let Some((due, from)) = turns.next_due().zip(idle_from).filter(|_| turns.is_idle()) {
            turns.skip(due.since(from).since(self.longest_idle_of_session));
        }
        self.timers.extend(turns.next_due().map(|due| (due, key)));
    }
}
