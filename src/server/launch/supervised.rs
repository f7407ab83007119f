//! tokpace's end of the pipes to a guardian.

use super::guardian::{self, Order, Report};
use crate::error::{Error, Result};
use crate::sys::{self, Process, Signal};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// The hidden command that makes this program a guardian.
pub const GUARD_COMMAND: &str = "guard";
/// Freeing a large model's memory takes a while even after SIGKILL.
const DYING_TIME: Duration = Duration::from_secs(30);
const TRACK_EVERY: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(5);

#[derive(Debug, Clone, Default)]
pub struct Status {
    started: Option<Result<(), String>>,
    /// Of the command's own process.
    pub ended: Option<ExitStatus>,
    killed: Vec<String>,
    pub cannot_adopt: bool,
    pub none_left: bool,
    pub guardian_is_gone: bool,
}

/// Dropping it closes the pipe, and so has the guardian stop everything.
pub struct Supervised {
    pub guardian: Process,
    orders: ChildStdin,
    stop_timeout: Duration,
    status: Arc<Mutex<Status>>,
    /// What to end if the guardian is killed.
    known: Mutex<Vec<Process>>,
    tracked: Mutex<Option<Instant>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Supervised {
    pub fn start(order: &Order, log: File) -> Result<Self> {
        let failed = |why: &dyn std::fmt::Display| Error::failed(format!("cannot start {}: {why}", order.words[0]));
        let supervised =
            Self::spawn(order, log).map_err(|error| failed(&format_args!("its guardian failed: {error}")))?;
        loop {
            match supervised.status() {
                Status { started: Some(outcome), .. } => return outcome.map(|()| supervised).map_err(|e| failed(&e)),
                Status { guardian_is_gone: true, .. } => return Err(failed(&"its guardian ended at once")),
                _ => thread::sleep(POLL),
            }
        }
    }

    fn spawn(order: &Order, log: File) -> io::Result<Self> {
        let mut command = sys::this_program()?;
        command.arg0(&*guardian::NAME.to_string_lossy()).arg(GUARD_COMMAND);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn()?;
        let found = child.stdin.take().zip(sys::find_process(child.id()));
        let (mut orders, guardian) = found.ok_or_else(|| io::Error::other("processes cannot be listed"))?;
        let status = Arc::<Mutex<Status>>::default();
        let shared = status.clone();
        thread::Builder::new().name("guardian".into()).spawn(move || follow(child, &shared))?;
        writeln!(orders, "{}", serde_json::to_string(order)?)?;
        Ok(Self {
            guardian,
            orders,
            stop_timeout: order.stop_timeout,
            status,
            known: Mutex::default(),
            tracked: Mutex::default(),
        })
    }

    pub fn status(&self) -> Status {
        lock(&self.status).clone()
    }

    /// The engine's processes as they are now.
    pub fn processes(&self) -> Vec<Process> {
        let mut known = lock(&self.known);
        known.push(self.guardian.clone());
        *known = sys::process_trees(&known);
        known.retain(|process| !process.is_zombie && !process.is_same(&self.guardian));
        known.clone()
    }

    /// Looks at them now and then, since they cannot be found once the guardian is gone.
    pub fn keep_track(&self) {
        let mut tracked = lock(&self.tracked);
        if tracked.is_none_or(|at| at.elapsed() >= TRACK_EVERY) {
            *tracked = Some(Instant::now());
            self.processes();
        }
    }

    /// Returns the processes that needed SIGKILL. An error names those that outlived it.
    pub fn stop(&self, is_urgent: &dyn Fn() -> bool) -> Result<Vec<String>> {
        self.processes();
        let _ = writeln!(&self.orders, "{}", guardian::STOP);
        let deadline = Instant::now() + self.stop_timeout;
        wait_until(deadline, || self.status().guardian_is_gone || is_urgent());
        if !self.status().none_left {
            let _ = writeln!(&self.orders, "{}", guardian::KILL);
        }
        wait_until(Instant::now() + DYING_TIME, || self.status().guardian_is_gone);
        let status = self.status();
        if status.none_left {
            return Ok(status.killed);
        }
        // The guardian was killed, or is stuck.
        let signal_all = |signal| self.processes().iter().map(|process| sys::send_signal(process, signal)).count();
        signal_all(Signal::TERM);
        wait_until(deadline, || self.processes().is_empty() || is_urgent());
        wait_until(Instant::now() + DYING_TIME / 6, || signal_all(Signal::KILL) == 0);
        match self.processes().iter().map(Process::to_string).collect::<Vec<_>>() {
            left if left.is_empty() => Ok(status.killed),
            left => Err(Error::failed(format!(
                "SIGKILL did not end {}: they are another user's, or stuck in a driver",
                left.join(", ")
            ))),
        }
    }
}

pub fn wait_until(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep((began.elapsed() / 10).clamp(POLL, POLL * 50));
    }
    true
}

fn follow(mut guardian: Child, status: &Mutex<Status>) {
    let lines = guardian.stdout.take().into_iter().flat_map(|reports| BufReader::new(reports).lines());
    for report in lines.map_while(io::Result::ok).filter_map(|line| serde_json::from_str(&line).ok()) {
        let mut status = lock(status);
        match report {
            Report::CannotAdopt => status.cannot_adopt = true,
            Report::Started => status.started = Some(Ok(())),
            Report::CannotStart(why) => status.started = Some(Err(why)),
            Report::Ended(raw) => status.ended = Some(ExitStatus::from_raw(raw)),
            Report::Killing(names) => status.killed = names,
            Report::NoneLeft => status.none_left = true,
        }
    }
    let _ = guardian.wait();
    lock(status).guardian_is_gone = true;
}
