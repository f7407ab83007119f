//! A user's shell command that is to end by itself. It has a guardian as an engine does, and so leaves no process.

use super::guardian::{Order, ending_in_words};
use super::log;
use super::supervised::{Supervised, wait_until};
use crate::error::{Error, Result};
use crate::net::Secrets;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const STOP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Script {
    supervised: Supervised,
    log: PathBuf,
}

impl Script {
    /// It runs in the current folder, with these variables besides ours.
    pub fn start(line: &str, variables: Vec<(String, String)>, log: &Path) -> Result<Self> {
        let mut secrets = Secrets::default();
        secrets.add_from_environment();
        secrets.hide_in_command(line);
        let order = Order {
            words: ["/bin/sh", "-ec", line].map(String::from).into(),
            variables,
            secrets,
            stop_timeout: STOP_TIMEOUT,
        };
        let file = log.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::File::create(log));
        let file = file.map_err(|error| Error::failed(format!("cannot write {}: {error}", log.display())))?;
        let _ = file.try_lock();
        Ok(Self { supervised: Supervised::start(&order, file)?, log: log.into() })
    }

    /// Returns how it failed, in words that follow its name.
    pub fn wait(&self, deadline: Instant) -> Option<String> {
        let status = || self.supervised.status();
        wait_until(deadline, || {
            self.supervised.keep_track();
            status().ended.is_some() || status().guardian_is_gone
        });
        let ending = match status().ended {
            Some(ending) if ending.success() => return None,
            Some(ending) => ending_in_words(ending),
            None if status().guardian_is_gone => "lost its guardian, which was killed".into(),
            None => "did not end in time".into(),
        };
        Some(format!("{ending}. {}", log::tail(&self.log)))
    }

    /// Ends it, and whatever it has left running.
    pub fn stop(&self, is_urgent: &dyn Fn() -> bool) -> Result<()> {
        self.supervised.stop(is_urgent).map(drop)
    }
}
