//! An engine that tokpace starts, watches and stops.

mod clean;
mod command;
mod guardian;
mod log;
mod port;
mod script;
mod supervised;

pub use command::{Demand, EngineCommand, Needs, in_shell};
pub use guardian::{GUARDED_MARK, guard};
pub use log::is_being_written;
pub use port::listeners;
pub use script::Script;
pub use supervised::GUARD_COMMAND;

use super::devices::{Devices, Reading};
use super::machine::MachineMeter;
use super::programs;
use super::readiness::{health, readiness};
use super::tree::TreeMeter;
use crate::error::{Error, Result};
use crate::net::Route;
use crate::record::{Device, MachineLog};
use crate::settings::{HardwareChoice, RunSpec};
use crate::sys::Process;
use guardian::{Order, ending_in_words};
use port::Listening;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use supervised::{Supervised, wait_until};

const READY_POLL: Duration = Duration::from_millis(50);
const HEALTH_PATIENCE: Duration = Duration::from_secs(5);
const SAY_EVERY: Duration = Duration::from_secs(30);
/// Requests fail a moment before the exit is reported.
const DEATH_NOTICE: Duration = Duration::from_secs(1);

pub struct Launched {
    pub log: PathBuf,
    /// `None` for a command that serves nothing.
    pub port: Option<u16>,
    pub began: Instant,
    supervised: Supervised,
    /// A user's command may end, and leave its server in the background.
    is_script: bool,
    takes_any_answer: bool,
    serving: OnceLock<Serving>,
    devices: Arc<Devices>,
    before_launch: Vec<Reading>,
    /// The devices that it was seen to use.
    used: Mutex<Vec<Device>>,
    cleanup_timeout: Duration,
    stopping: OnceLock<()>,
    stopped: OnceLock<Result<Vec<String>>>,
}

/// How things stood when it became ready.
struct Serving {
    route: Route,
    /// The topmost process that holds its port, where that can be told.
    listener: Option<Process>,
}

impl Launched {
    /// Does all that may have to wait, and returns the step that starts the engine.
    ///
    /// `say` gets what the user should see now, and `notes` what the result should keep too.
    pub fn prepare(
        command: &EngineCommand,
        settings: &RunSpec,
        notes: &mut Vec<String>,
        say: &mut dyn FnMut(&str),
    ) -> Result<impl FnOnce() -> Result<Self> + use<>> {
        let stop_timeout = settings.launch.stop_timeout.0;
        let cleanup_timeout = settings.launch.cleanup_timeout.0;
        let (devices, before_launch) = wait_for_clean_devices(settings, notes, say)?;
        let port = match settings.target.port {
            _ if settings.is_in_process() => None,
            Some(port) if port::is_free(port) => Some(port),
            Some(port) => return Err(Error::failed(format!("{}; choose another --port", port::held_by(port)))),
            None => Some(port::pick()?),
        };
        let (file, log) = log::create(settings)?;
        say(&format!("Starting: {}\nIts log is {}", command.shown_on(port), log.display()));
        let words = command.words_on(port);
        let variables = command.variables.clone();
        let order = Order { words, variables, secrets: command.secrets.clone(), stop_timeout };
        let is_script = settings.launch.launch.is_some();
        let takes_any_answer = settings.target.skip_server_check;
        Ok(move || {
            Ok(Self {
                began: Instant::now(),
                supervised: Supervised::start(&order, file)?,
                log,
                port,
                is_script,
                takes_any_answer,
                serving: OnceLock::new(),
                devices: devices.into(),
                before_launch,
                used: Mutex::default(),
                cleanup_timeout,
                stopping: OnceLock::new(),
                stopped: OnceLock::new(),
            })
        })
    }

    /// Nothing is sent to the port until the engine's own processes are seen to hold it.
    pub fn wait_until_ready(
        &self,
        route: Route,
        limit: Duration,
        notes: &mut Vec<String>,
        say: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let port = self.port.unwrap_or_default();
        let mut said = Instant::now();
        let listener = || match port::who_listens(port, || self.supervised.processes()) {
            Listening::Other(other) => Err(self.failure(&taken(port, &other))),
            Listening::Nobody => Ok(Err(format!("nothing listens on {}", port::address(port)))),
            Listening::Ours(listeners) => Ok(Ok(listeners.into_iter().next())),
            Listening::Unknown => Ok(Ok(None)),
        };
        loop {
            if let Some(death) = self.death() {
                return Err(self.failure(&format!("the engine {death} before it was ready")));
            }
            let why_not = match listener()?.and_then(|_| readiness(&route, HEALTH_PATIENCE, self.takes_any_answer)) {
                Ok(()) => {
                    // Asked again, since a server may fork between listening and answering.
                    let listener = listener()?.unwrap_or_default();
                    notes.extend(
                        listener
                            .is_none()
                            .then(|| format!("cannot tell if it is the engine that listens on port {port}")),
                    );
                    listener.iter().for_each(|listener| self.devices.see_as(listener));
                    self.serving.get_or_init(|| Serving { route, listener });
                    return Ok(());
                }
                Err(why_not) => why_not,
            };
            if self.began.elapsed() > limit {
                return Err(self.failure(&format!(
                    "the engine was not ready within {limit:?} (--ready-check-timeout-sec): {why_not}"
                )));
            }
            self.say_progress(&mut said, say);
            std::thread::sleep(READY_POLL.max(self.began.elapsed() / 200).min(READY_POLL * 10));
        }
    }

    /// Now and then, the log's last line.
    pub fn say_progress(&self, said: &mut Instant, say: &mut dyn FnMut(&str)) {
        if said.elapsed() >= SAY_EVERY {
            let line = self.last_lines().pop().unwrap_or_default();
            say(&format!("engine, after {} s: {line:.200}", self.began.elapsed().as_secs()));
            *said = Instant::now();
        }
    }

    /// Of the command's own process.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.supervised.status().ended
    }

    pub fn adopts_orphans(&self) -> bool {
        !self.supervised.status().cannot_adopt
    }

    /// How it has ended unasked, in words that follow "the engine".
    pub fn death(&self) -> Option<String> {
        self.supervised.keep_track();
        let status = self.supervised.status();
        let listener = self.serving.get().and_then(|s| s.listener.as_ref());
        match status.ended {
            _ if self.stopping.get().is_some() => None,
            Some(ending) if !ending.success() || !self.is_script || status.none_left => Some(ending_in_words(ending)),
            _ if status.guardian_is_gone => Some("lost its guardian, which was killed".into()),
            _ if listener.is_some_and(|listener| !listener.is_running()) => {
                let was_running = status.ended.is_none();
                wait_until(Instant::now() + DEATH_NOTICE, || !was_running || self.exit_status().is_some());
                let ending = self.exit_status().filter(|_| was_running);
                Some(ending.map_or("lost the process that listened on its port".into(), ending_in_words))
            }
            _ => None,
        }
    }

    /// For when something has failed, and its death may be the cause. vLLM's front end outlives its core for a while.
    pub fn await_death(&self) -> Option<String> {
        wait_until(Instant::now() + DEATH_NOTICE, || self.death().is_some());
        let unhealthy = || health(&self.serving.get()?.route, HEALTH_PATIENCE).err();
        self.death().or_else(|| unhealthy().map(|why| format!("broke down (its health check: {why})")))
    }

    pub fn last_lines(&self) -> Vec<String> {
        log::last_lines(&self.log)
    }

    /// With the end of the log.
    pub fn failure(&self, what: &str) -> Error {
        Error::failed(format!("{what}. {}", log::tail(&self.log)))
    }

    /// `None` if the command has started only a router, whose engines may be anywhere.
    pub fn meter(&self) -> Option<MachineMeter> {
        let listener = self.serving.get().and_then(|serving| serving.listener.as_ref());
        let started = self.supervised.processes();
        let is_engine = |process: &Process| process.id != self.supervised.guardian.id && programs::is_engine(process);
        if listener.is_some_and(programs::is_router) && !started.iter().any(is_engine) {
            return None;
        }
        let tree = TreeMeter::new(vec![self.supervised.guardian.clone()], false);
        Some(MachineMeter::new(self.devices.clone(), tree, Some(self.before_launch.clone())))
    }

    /// So that only these are waited for, whatever other jobs do on the rest.
    pub fn note_devices(&self, log: &MachineLog) {
        let used = log.devices.iter().filter(|log| log.facts.used_by_server.is_some());
        self.used.lock().unwrap_or_else(PoisonError::into_inner).extend(used.map(|log| log.facts.device.clone()));
    }

    /// Ends all its processes, and waits for its port and memory. Returns those that needed SIGKILL.
    pub fn stop(&self, is_urgent: &dyn Fn() -> bool) -> Result<Vec<String>> {
        self.stopping.get_or_init(|| ());
        let stop = || {
            let killed = self.supervised.stop(is_urgent);
            let deadline = Instant::now() + self.cleanup_timeout;
            let used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
            let mut before = self.before_launch.clone();
            self.devices.mark_visible(&mut before);
            before.retain(|r| if used.is_empty() { r.is_visible } else { used.iter().any(|d| d.is_same(&r.device)) });
            let memory = clean::wait_for_memory(&self.devices, &before, deadline, is_urgent);
            let killed = killed.and_then(|killed| memory.map(|()| killed))?;
            // A port that it never had is not ours to wait for.
            match self.port.filter(|_| self.serving.get().is_some()) {
                Some(port) if !wait_until(deadline, || port::is_free(port) || is_urgent()) => {
                    Err(Error::failed(format!("the engine has stopped, but {}", port::held_by(port))))
                }
                _ => Ok(killed),
            }
        };
        self.stopped.get_or_init(stop).clone()
    }
}

/// Returns the devices with their readings, once no earlier engine's memory is on them.
pub fn wait_for_clean_devices(
    settings: &RunSpec,
    notes: &mut Vec<String>,
    say: &mut dyn FnMut(&str),
) -> Result<(Devices, Vec<Reading>)> {
    let reads_devices = settings.watch.hardware != HardwareChoice::None;
    let (devices, readings) =
        if reads_devices { Devices::find(&settings.launch.variables(), notes) } else { Default::default() };
    clean::wait_for_earlier(&devices, readings, settings.launch.cleanup_timeout.0, say).map(|clean| (devices, clean))
}

/// Waits for the processes after a panic too.
impl Drop for Launched {
    fn drop(&mut self) {
        let _ = self.stop(&|| false);
    }
}

fn taken(port: u16, other: &str) -> String {
    format!(
        "port {port} is held by {other}, which the command did not start. tokpace cannot stop a server in a container \
         or under a service manager: start that yourself, and give --base-url"
    )
}
