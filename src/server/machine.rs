//! The hardware under a server on this machine, and which of its devices the server uses.

use super::devices::{Devices, Reading, is_above};
use super::launch::listeners;
use super::sampling::Meter;
use super::tree::TreeMeter;
use crate::net::Route;
use crate::record::{DeviceFacts, DeviceLog, Holder, MachineLog, Sign, TreeSample};
use crate::settings::HardwareChoice;
use crate::sys::{self, Process};
use std::path::Path;
use std::sync::Arc;

/// A listener whose program has none of these in its name may be a tunnel to another machine.
const ENGINE_PROGRAMS: [&str; 5] = ["vllm", "sglang", "llama", "text-generation", "tokpace"];

pub struct MachineMeter {
    devices: Arc<Devices>,
    tree: TreeMeter,
    /// `None` for a server that was already running.
    before_launch: Option<Vec<Reading>>,
    processes: Vec<TreeSample>,
    watched: Vec<Watched>,
}

struct Watched {
    log: DeviceLog,
    is_visible: bool,
    /// All that have been seen on it.
    holders: Vec<Holder>,
}

impl MachineMeter {
    pub(super) fn new(devices: Arc<Devices>, tree: TreeMeter, before_launch: Option<Vec<Reading>>) -> Self {
        let mut meter = Self { devices, tree, before_launch, processes: Vec::new(), watched: Vec::new() };
        meter.sample();
        meter
    }

    /// `None` unless the servers are seen, or said, to be on this machine.
    pub fn of_running(routes: &[Route], choice: HardwareChoice, notes: &mut Vec<String>) -> Option<Self> {
        let own_listeners = |route: &Route| {
            let mut found = listeners(route.local_address()?);
            found.retain(|process| process.id != std::process::id());
            Some(found).filter(|found| !found.is_empty())
        };
        let roots = match choice {
            HardwareChoice::None => return None,
            HardwareChoice::Auto => routes.iter().map(own_listeners).collect::<Option<Vec<_>>>()?.concat(),
            HardwareChoice::Local => routes.iter().filter_map(own_listeners).flatten().collect(),
        };
        let mut device_notes = Vec::new();
        let (devices, readings) = Devices::find(&mut device_notes);
        let holds_device = |p: &Process| readings.iter().flat_map(|r| &r.holders).any(|holder| holder.pid == p.id);
        let is_engine = |root: &Process| {
            has_engine_name(root) || sys::process_trees(std::slice::from_ref(root)).iter().any(holds_device)
        };
        let all_are_engines = roots.iter().all(is_engine);
        (all_are_engines || choice == HardwareChoice::Local).then(|| {
            notes.extend(device_notes);
            Self::new(devices.into(), TreeMeter::new(if all_are_engines { roots } else { Vec::new() }, true), None)
        })
    }

    fn add(&mut self, reading: Reading) {
        let known = self.watched.iter().position(|watched| watched.log.facts.device.is_same(&reading.device));
        let place = known.unwrap_or_else(|| {
            let before = self.before_launch.as_ref().and_then(|before| Reading::of(&reading.device, before));
            let facts = DeviceFacts {
                memory_before_launch_bytes: before.and_then(|before| before.sample.memory_bytes),
                device: reading.device,
                used_by_server: None,
                other_processes: Vec::new(),
            };
            let log = DeviceLog { facts, samples: Vec::new() };
            self.watched.push(Watched { log, is_visible: reading.is_visible, holders: Vec::new() });
            self.watched.len() - 1
        });
        let watched = &mut self.watched[place];
        watched.log.samples.push(reading.sample);
        watched.holders.retain(|earlier| reading.holders.iter().all(|holder| holder.pid != earlier.pid));
        watched.holders.extend(reading.holders);
    }

    /// In a container a tool may list no processes, or list them by the host's ids. Weaker signs then stand in.
    fn sign(&self, watched: &Watched, ids_match: bool) -> Option<Sign> {
        let (facts, mut samples) = (&watched.log.facts, watched.log.samples.iter());
        let (sign, is_shown) = if ids_match {
            (Sign::Process, watched.holders.iter().any(|holder| self.tree.has_seen(holder.pid)))
        } else if self.before_launch.is_some() {
            let rose = samples.any(|now| is_above(&facts.device, now.memory_bytes, facts.memory_before_launch_bytes));
            (Sign::MemoryRose, watched.is_visible && rose)
        } else {
            let is_stranger = |holder: &Holder| !self.processes.is_empty() && sys::find_process(holder.pid).is_some();
            let is_active = match &watched.holders[..] {
                [] => samples.any(|sample| sample.utilisation_percent > Some(0.0)),
                holders => !holders.iter().all(is_stranger),
            };
            (Sign::Activity, watched.is_visible && is_active)
        };
        is_shown.then_some(sign)
    }

    fn is_other(&self, holder: &Holder, facts: &DeviceFacts) -> bool {
        let before = self.before_launch.as_ref().and_then(|before| Reading::of(&facts.device, before));
        match facts.used_by_server {
            Some(Sign::Process) => !self.tree.has_seen(holder.pid),
            _ => before.is_some_and(|before| before.holders.iter().any(|earlier| earlier.pid == holder.pid)),
        }
    }

    pub fn into_log(self) -> MachineLog {
        let ids_match = self.watched.iter().flat_map(|watched| &watched.holders).any(|h| self.tree.has_seen(h.pid));
        let judge = |watched: &Watched| {
            let mut log = watched.log.clone();
            log.facts.used_by_server = self.sign(watched, ids_match);
            log.facts.other_processes =
                watched.holders.iter().filter(|h| self.is_other(h, &log.facts)).cloned().collect();
            (watched.is_visible || log.facts.used_by_server.is_some()).then_some(log)
        };
        let devices = self.watched.iter().filter_map(judge).collect();
        MachineLog { host: sys::host(), processes: self.processes, devices }
    }
}

impl Meter for MachineMeter {
    fn sample(&mut self) {
        let readings = self.devices.read();
        self.processes.extend(self.tree.sample());
        readings.into_iter().for_each(|reading| self.add(reading));
    }
}

/// Python's program is its script or module.
fn has_engine_name(process: &Process) -> bool {
    let words = sys::command_line(process.id);
    let mut names = words.iter().filter_map(|word| Some(Path::new(word).file_name()?.to_str()?.to_lowercase()));
    let program = names.find(|name| !name.starts_with("python") && !name.starts_with('-'));
    program.is_some_and(|program| ENGINE_PROGRAMS.iter().any(|engine| program.contains(engine)))
}
