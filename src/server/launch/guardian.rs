//! The guardian: a process in a session of its own, which is the engine's parent and adopts its orphans.
//!
//! It reads an order from stdin, and writes reports to stdout and the engine's output to stderr. When stdin closes, for
//! whatever reason, it ends every descendant and then itself.

use super::log;
use crate::error::{Error, Result};
use crate::net::Secrets;
use crate::sys::{self, Process, Signal};
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

/// It has no word that a script would kill by.
pub const NAME: &std::ffi::CStr = c"engine-guardian";
/// Set for the engine, so that a program which hosts engines can tell the simulator's command from one of its own.
pub const GUARDED_MARK: &str = "TOKPACE_GUARDED";
/// The lines that may follow the order.
pub const STOP: &str = "stop";
pub const KILL: &str = "kill";

/// How long a report of an exit waits for the last words to reach the log, which an orphan may hold open.
const LAST_WORDS: Duration = Duration::from_millis(200);
const FIRST_KILL_GAP: Duration = Duration::from_millis(10);
const LONGEST_KILL_GAP: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The program first.
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub secrets: Secrets,
    pub stop_timeout: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// Before the next two.
    CannotAdopt,
    Started,
    CannotStart(String),
    /// The command's own process has ended, with this wait status.
    Ended(i32),
    /// These outlasted the stop timeout.
    Killing(Vec<String>),
    NoneLeft,
}

enum Event {
    Stop,
    Kill,
    NoneLeft,
}

pub fn guard() -> Result<()> {
    let (sender, events) = mpsc::channel();
    let (myself, stop_timeout) = start(sender).map_err(|error| {
        report(&Report::CannotStart(error.to_string()));
        Error::failed(error)
    })?;
    report(&Report::Started);
    if !matches!(events.recv(), Ok(Event::NoneLeft)) {
        stop(&myself, stop_timeout, &events);
    }
    report(&Report::NoneLeft);
    Ok(())
}

/// Nobody may be listening any more.
fn report(report: &Report) {
    let _ = writeln!(io::stdout(), "{}", serde_json::json!(report));
}

/// Nothing can fail once the engine runs.
fn start(events: Sender<Event>) -> io::Result<(Process, Duration)> {
    rustix::process::setsid()?;
    if !sys::adopt_orphans(NAME) {
        report(&Report::CannotAdopt);
    }
    let myself = sys::find_process(std::process::id()).ok_or_else(|| io::Error::other("processes cannot be listed"))?;
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let Order { words, variables, secrets, stop_timeout } = serde_json::from_str(&line)?;
    listen(&events)?;

    let (output, input) = io::pipe()?;
    let (copying, copied) = mpsc::channel::<()>();
    thread::Builder::new().spawn(move || (log::copy(output, io::stderr(), &secrets), drop(copying)))?;
    let (started, engine_id) = mpsc::channel();
    let root = myself.clone();
    thread::Builder::new().spawn(move || engine_id.recv().map(|id| reap(id, &root, &copied, &events)))?;

    let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let mut command = Command::new(program);
    command.args(arguments).envs(variables).env(GUARDED_MARK, "1");
    command.stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input);
    // In a group of its own, so that a script's `kill 0` misses the guardian.
    sys::signal_when_orphaned(command.process_group(0), Signal::TERM);
    let _ = started.send(command.spawn()?.id());
    Ok((myself, stop_timeout))
}

fn listen(events: &Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGQUIT])?;
    let on_signal = events.clone();
    let on_line = events.clone();
    thread::Builder::new().spawn(move || signals.forever().try_for_each(|_| on_signal.send(Event::Stop)))?;
    thread::Builder::new().spawn(move || {
        let lines = io::stdin().lines().map_while(io::Result::ok).chain([STOP.into()]);
        lines.map(|line| if line == KILL { Event::Kill } else { Event::Stop }).try_for_each(|event| on_line.send(event))
    })?;
    Ok(())
}

fn reap(engine_id: u32, myself: &Process, copied: &Receiver<()>, events: &Sender<Event>) {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((id, status))) if id.as_raw_nonzero().get() as u32 == engine_id => {
                let _ = copied.recv_timeout(LAST_WORDS);
                report(&Report::Ended(status.as_raw()));
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) if sys::descendants(myself).is_empty() => break,
            // Where orphans cannot be adopted, they cannot be waited for.
            Err(_) => thread::sleep(LAST_WORDS),
        }
    }
    let _ = copied.recv_timeout(LAST_WORDS);
    let _ = events.send(Event::NoneLeft);
}

/// SIGTERM goes out once, so that what a process starts in order to clean up can run.
fn stop(myself: &Process, timeout: Duration, events: &Receiver<Event>) {
    for process in sys::descendants(myself) {
        sys::send_signal(&process, Signal::TERM);
        sys::send_signal(&process, Signal::CONT);
    }
    let deadline = Instant::now() + timeout;
    loop {
        match events.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Event::NoneLeft) => return,
            Ok(Event::Stop) => {}
            Ok(Event::Kill) | Err(_) => break,
        }
    }
    let running = sys::descendants(myself).into_iter().filter(|process| !process.is_zombie);
    report(&Report::Killing(running.map(|process| process.to_string()).collect()));
    let mut gap = FIRST_KILL_GAP;
    loop {
        sys::descendants(myself).iter().for_each(|process| sys::send_signal(process, Signal::KILL));
        if let Ok(Event::NoneLeft) | Err(RecvTimeoutError::Disconnected) = events.recv_timeout(gap) {
            return;
        }
        gap = gap.mul_f32(1.1).min(LONGEST_KILL_GAP);
    }
}

/// "exited with status 1", or "was killed by SIGKILL".
pub fn ending_in_words(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("was killed by {}", signal_hook::low_level::signal_name(signal).unwrap_or("a signal")),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}
