//! Other processes, and this machine.

use super::facts::Process;
use super::platform::processes::{all_processes, find_process};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fmt;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub cpu: Option<String>,
    /// Those that this process may use.
    pub cores: Option<usize>,
    pub memory_bytes: Option<u64>,
    pub arch: String,
    pub os: String,
    pub kernel: String,
}

impl Process {
    pub fn is_same(&self, other: &Self) -> bool {
        (self.id, self.started) == (other.id, other.started)
    }

    pub fn is_running(&self) -> bool {
        find_process(self.id).is_some_and(|now| now.is_same(self) && !now.is_zombie)
    }
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} (pid {})", self.name.escape_debug(), self.id)
    }
}

/// Those of `roots` that still exist, and all their descendants, parents first.
pub fn process_trees(roots: &[Process]) -> Vec<Process> {
    let mut found = Vec::new();
    let mut children = HashMap::<u32, Vec<Process>>::new();
    for process in all_processes() {
        let is_root = roots.iter().any(|root| root.is_same(&process));
        if is_root { found.push(process) } else { children.entry(process.parent).or_default().push(process) }
    }
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(&parent.id).unwrap_or_default());
        next += 1;
    }
    found
}

pub fn descendants(root: &Process) -> Vec<Process> {
    process_trees(std::slice::from_ref(root)).into_iter().skip(1).collect()
}

pub fn host() -> Host {
    let (cpu, memory_bytes) = super::platform::processes::cpu_model_and_memory_bytes();
    Host {
        cpu,
        cores: std::thread::available_parallelism().ok().map(usize::from),
        memory_bytes,
        arch: std::env::consts::ARCH.into(),
        os: std::env::consts::OS.into(),
        kernel: rustix::system::uname().release().to_string_lossy().into(),
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// 1 where the system does not tell.
pub fn numa_nodes() -> usize {
    let entries = std::fs::read_dir("/sys/devices/system/node").into_iter().flatten().flatten();
    let has_cpus = |node: &std::fs::DirEntry| {
        std::fs::read_to_string(node.path().join("cpulist")).is_ok_and(|list| !list.trim().is_empty())
    };
    entries.filter(has_cpus).count().max(1)
}
