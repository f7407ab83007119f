//! The hardware under a server on this machine, and which of its devices the server uses.

use super::devices::{Devices, Reading, is_above};
use super::launch::listeners;
use super::programs;
use super::sampling::Meter;
use super::tree::TreeMeter;
use crate::net::Route;
use crate::record::{DeviceFacts, DeviceLog, Holder, MachineLog, Sign, TreeSample};
use crate::settings::HardwareChoice;
use crate::sys::{self, Process};
use std::collections::HashSet;
use std::sync::Arc;

pub struct MachineMeter {
    devices: Arc<Devices>,
    tree: TreeMeter,
    /// `None` for a server that was already running.
    before_launch: Option<Vec<Reading>>,
    processes: Vec<TreeSample>,
    watched: Vec<Watched>,
    /// The holders whose ids were those of processes here.
    local_holders: HashSet<u32>,
}

struct Watched {
    log: DeviceLog,
    is_visible: bool,
    /// All that have been seen on it.
    holders: Vec<Holder>,
}

impl MachineMeter {
    pub(super) fn new(devices: Arc<Devices>, tree: TreeMeter, before_launch: Option<Vec<Reading>>) -> Self {
        let (processes, watched, local_holders) = Default::default();
        let mut meter = Self { devices, tree, before_launch, processes, watched, local_holders };
        meter.sample();
        meter
    }

    /// `None` unless the servers are seen, or said, to be on this machine.
    pub fn of_running(routes: &[Route], choice: HardwareChoice, notes: &mut Vec<String>) -> Option<Self> {
        let own_listeners = |route: &Route| {
            let mut found = listeners(route.local_address()?);
            found.retain(|process| process.id != std::process::id());
            Some(Vec::from_iter(found.into_iter().map(programs::topmost_of_engine))).filter(|found| !found.is_empty())
        };
        let roots = match choice {
            HardwareChoice::None => return None,
            HardwareChoice::Auto => routes.iter().map(own_listeners).collect::<Option<Vec<_>>>()?.concat(),
            HardwareChoice::Local => routes.iter().filter_map(own_listeners).flatten().collect(),
        };
        let mut device_notes = Vec::new();
        let (devices, readings) = Devices::find(&[], &mut device_notes);
        let holders = Vec::from_iter(readings.iter().flat_map(|reading| &reading.holders).map(|holder| holder.pid));
        let holds_device = |root: &Process| {
            sys::process_trees(std::slice::from_ref(root)).iter().any(|process| holders.contains(&process.id))
        };
        let is_engine = |root: &Process| programs::is_engine(root) || (!holders.is_empty() && holds_device(root));
        let all_are_engines = roots.iter().all(is_engine);
        (all_are_engines || choice == HardwareChoice::Local).then(|| {
            notes.extend(device_notes);
            roots.iter().take(1).filter(|_| all_are_engines).for_each(|root| devices.see_as(root));
            Self::new(devices.into(), TreeMeter::new(if all_are_engines { roots } else { Vec::new() }, true), None)
        })
    }

    fn add(&mut self, reading: Reading) {
        self.local_holders
            .extend(reading.holders.iter().map(|holder| holder.pid).filter(|&id| sys::find_process(id).is_some()));
        let known = self.watched.iter().position(|watched| watched.log.facts.device.is_same(&reading.device));
        let place = known.unwrap_or_else(|| {
            let before = self.before_launch.as_ref().and_then(|before| Reading::of(&reading.device, before));
            let facts = DeviceFacts {
                memory_before_launch_bytes: before.and_then(|before| before.sample.memory_bytes),
                device: reading.device,
                used_by_server: None,
                other_processes: Vec::new(),
            };
            let log = DeviceLog { facts, samples: Vec::new(), periods: Vec::new() };
            self.watched.push(Watched { log, is_visible: reading.is_visible, holders: Vec::new() });
            self.watched.len() - 1
        });
        let watched = &mut self.watched[place];
        watched.log.samples.push(reading.sample);
        // By its middle, as a period's ends move a little with each change of clock.
        let known_until = watched.log.periods.last().map_or(watched.log.samples[0].at, |last| last.to);
        watched.log.periods.extend(reading.periods.into_iter().filter(|new| (new.from + new.to) / 2 > known_until));
        watched.holders.retain(|earlier| reading.holders.iter().all(|holder| holder.pid != earlier.pid));
        watched.holders.extend(reading.holders);
    }

    /// In a container a tool may list no processes, or list them by the host's ids. Weaker signs then stand in.
    fn sign(&self, watched: &Watched, ids_match: bool) -> Option<Sign> {
        let facts = &watched.log.facts;
        let mut samples = watched.log.samples.iter();
        let (sign, is_shown) = if ids_match {
            (Sign::Process, watched.holders.iter().any(|holder| self.tree.has_seen(holder.pid)))
        } else if self.before_launch.is_some() {
            let rose = samples.any(|now| is_above(&facts.device, now.memory_bytes, facts.memory_before_launch_bytes));
            let mut new = watched.holders.iter().filter(|holder| !self.was_there(holder, facts)).peekable();
            let is_explained = new.peek().is_some() && new.all(|holder| self.is_stranger(holder));
            (Sign::MemoryRose, watched.is_visible && rose && !is_explained)
        } else {
            let is_active = match &watched.holders[..] {
                [] => samples.any(|sample| sample.utilisation_percent > Some(0.0)),
                holders => !holders.iter().all(|holder| self.is_stranger(holder)),
            };
            (Sign::Activity, watched.is_visible && is_active)
        };
        is_shown.then_some(sign)
    }

    fn is_stranger(&self, holder: &Holder) -> bool {
        !self.processes.is_empty() && self.local_holders.contains(&holder.pid) && !self.tree.has_seen(holder.pid)
    }

    fn was_there(&self, holder: &Holder, facts: &DeviceFacts) -> bool {
        let before = self.before_launch.as_ref().and_then(|before| Reading::of(&facts.device, before));
        before.is_some_and(|before| before.holders.iter().any(|earlier| earlier.pid == holder.pid))
    }

    fn is_other(&self, holder: &Holder, facts: &DeviceFacts) -> bool {
        match facts.used_by_server {
            Some(Sign::Process) => !self.tree.has_seen(holder.pid),
            _ => self.was_there(holder, facts) || self.is_stranger(holder),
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
