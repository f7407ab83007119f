//! A session's requests, written shortly before they are needed. The feeder writes them, and an event loop takes them.

use crate::error::{Error, Result};
use crate::protocol::Draft;
use crate::workload::Drafter;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Drafts {
    drafter: Mutex<Drafter>,
    /// By turn. Each has a lock of its own, so that taking one never waits for the writing of another.
    written: Vec<Mutex<Stage>>,
    /// By turn, those that wait for it.
    followers: Arc<[Vec<usize>]>,
}

enum Stage {
    Unwritten,
    Written(Result<Draft>),
    Taken,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drafts {
    pub fn new(drafter: Drafter, followers: Arc<[Vec<usize>]>) -> Self {
        let written = followers.iter().map(|_| Mutex::new(Stage::Unwritten)).collect();
        Self { drafter: Mutex::new(drafter), written, followers }
    }

    /// Returns its size in bytes, if it was still unwritten.
    pub fn write(&self, turn: usize) -> usize {
        let mut stage = lock(&self.written[turn]);
        if !matches!(*stage, Stage::Unwritten) {
            return 0;
        }
        let draft = lock(&self.drafter).draft(turn);
        let size = draft.as_ref().map_or(0, Draft::size_in_bytes);
        *stage = Stage::Written(draft);
        size
    }

    /// Those that follow it, and theirs. So a whole reply's time is left for writing each.
    pub fn write_ahead_of(&self, turn: usize) {
        let next = &self.followers[turn];
        let after_next = next.iter().flat_map(|&follower| &self.followers[follower]);
        next.iter().chain(after_next).for_each(|&later| _ = self.write(later));
    }

    /// If the feeder has fallen behind, it is written now, which shows as the client's lag.
    pub fn take(&self, turn: usize) -> Result<Draft> {
        self.write(turn);
        match std::mem::replace(&mut *lock(&self.written[turn]), Stage::Taken) {
            Stage::Written(draft) => draft,
            Stage::Unwritten | Stage::Taken => Err(Error::failed("a session's turn was to be sent twice")),
        }
    }
}
