//! Ctrl-C and SIGTERM.

use crate::error::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// A signal ends the process at once, except while there are measurements to save.
pub struct Cancel {
    exit_status: Arc<AtomicUsize>,
    exit_at_once: Arc<AtomicBool>,
}

/// While it lives, a signal is only noted.
pub struct Deferral<'a>(&'a Cancel);

impl Cancel {
    pub fn on_signals() -> Result<Self> {
        let cancel = Self { exit_status: Arc::default(), exit_at_once: Arc::new(AtomicBool::new(true)) };
        for signal in [SIGINT, SIGTERM] {
            let status = 128 + signal;
            flag::register_conditional_shutdown(signal, status, cancel.exit_at_once.clone())
                .and_then(|_| flag::register_usize(signal, cancel.exit_status.clone(), status as usize))
                .map_err(|error| Error::failed(format!("cannot handle signals: {error}")))?;
        }
        Ok(cancel)
    }

    pub fn defer(&self) -> Deferral<'_> {
        self.exit_at_once.store(false, SeqCst);
        Deferral(self)
    }

    /// The status to exit with, once a signal has come.
    pub fn exit_status(&self) -> Option<u8> {
        u8::try_from(self.exit_status.load(SeqCst)).ok().filter(|&status| status != 0)
    }
}

impl Drop for Deferral<'_> {
    fn drop(&mut self) {
        self.0.exit_at_once.store(true, SeqCst);
    }
}
