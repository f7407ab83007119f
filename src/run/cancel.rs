//! Ctrl-C, SIGTERM, and the SIGHUP of a terminal that is gone.

use crate::error::{Error, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use slab::Slab;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

type Cleanups = Slab<Box<dyn Fn(&Cancel) + Send>>;

/// A signal runs the clean-ups and ends the process, except while there are measurements to save.
#[derive(Clone, Default)]
pub struct Cancel(Arc<State>);

#[derive(Default)]
struct State {
    exit_status: AtomicU8,
    repeated: AtomicBool,
    deferred: AtomicBool,
    cleanups: Mutex<Cleanups>,
}

/// While it lives, a signal is only noted.
pub struct Deferral<'a>(&'a Cancel);

/// While it lives, its clean-up runs before a signal ends the process. Dropping it waits for that.
pub struct Cleanup(Cancel, usize);

impl Cancel {
    pub fn on_signals() -> Result<Self> {
        let cancel = Self::default();
        let failed = |error| Error::failed(format!("cannot handle signals: {error}"));
        // Under nohup, the run is meant to go on.
        let hang_up = (!crate::sys::is_ignored(SIGHUP)).then_some(SIGHUP);
        let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hang_up)).map_err(failed)?;
        let listener = cancel.clone();
        let listen = move || signals.forever().for_each(|signal| listener.receive(128 + signal as u8));
        thread::Builder::new().name("signals".into()).spawn(listen).map_err(failed)?;
        Ok(cancel)
    }

    fn receive(&self, status: u8) {
        // A terminal and its shell each send one, and neither is a user who will not wait.
        if status == 128 + SIGHUP as u8 && self.exit_status().is_some() {
            return;
        }
        let is_deferred = self.0.deferred.load(SeqCst);
        let cancel = self.clone();
        self.0.repeated.store(self.0.exit_status.swap(status, SeqCst) != 0, SeqCst);
        // On a thread of its own, so that a further signal is still heard.
        if !is_deferred && thread::Builder::new().spawn(move || cancel.exit(status)).is_err() {
            self.exit(status);
        }
    }

    fn exit(&self, status: u8) {
        let cleanups = self.cleanups();
        cleanups.iter().rev().for_each(|(_, cleanup)| cleanup(self));
        signal_hook::low_level::exit(status.into());
    }

    fn cleanups(&self) -> MutexGuard<'_, Cleanups> {
        self.0.cleanups.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn defer(&self) -> Deferral<'_> {
        self.0.deferred.store(true, SeqCst);
        Deferral(self)
    }

    /// Makes something that needs cleaning up. No signal can end the process between the making and the noting of that.
    pub fn with_cleanup<T: Send + Sync + 'static>(
        &self,
        make: impl FnOnce() -> Result<T>,
        cleanup: impl Fn(&T, &Self) + Send + 'static,
    ) -> Result<(Cleanup, Arc<T>)> {
        let mut cleanups = self.cleanups();
        let made = Arc::new(make()?);
        let on_signal = made.clone();
        Ok((Cleanup(self.clone(), cleanups.insert(Box::new(move |cancel| cleanup(&on_signal, cancel)))), made))
    }

    /// The status to exit with, once a signal has come.
    pub fn exit_status(&self) -> Option<u8> {
        Some(self.0.exit_status.load(SeqCst)).filter(|&status| status != 0)
    }

    /// A second signal has come, so nothing should be waited for.
    pub fn is_urgent(&self) -> bool {
        self.0.repeated.load(SeqCst)
    }
}

impl Drop for Deferral<'_> {
    fn drop(&mut self) {
        self.0.0.deferred.store(false, SeqCst);
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.0.cleanups().try_remove(self.1);
    }
}
