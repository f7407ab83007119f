//! Processes and their sockets, through `/proc`.

use crate::sys::facts::{Process, SocketId, pid};
use procfs::process::FDTarget;
use procfs::{Current, Meminfo};
use rustix::process::{self, PidfdFlags, Signal};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

/// This process's id, if it leads a session and may not adopt. It then counts as the parent of all in that session.
static FOSTER_PARENT: OnceLock<i32> = OnceLock::new();

pub fn all_processes() -> Vec<Process> {
    procfs::process::all_processes().into_iter().flatten().flatten().filter_map(describe).collect()
}

pub fn find_process(id: u32) -> Option<Process> {
    open(id).and_then(describe)
}

fn open(id: u32) -> Option<procfs::process::Process> {
    procfs::process::Process::new(i32::try_from(id).ok()?).ok()
}

fn describe(process: procfs::process::Process) -> Option<Process> {
    let stat = process.stat().ok()?;
    let is_zombie = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
    let foster = FOSTER_PARENT.get().filter(|&&leader| stat.session == leader && stat.pid != leader && !is_zombie);
    Some(Process {
        id: stat.pid as u32,
        parent: *foster.unwrap_or(&stat.ppid) as u32,
        started: stat.starttime,
        is_zombie,
        resident_bytes: stat.rss * procfs::page_size(),
        cpu: Duration::from_millis((stat.utime + stat.stime) * 1000 / procfs::ticks_per_second().max(1)),
        name: stat.comm,
    })
}

pub fn command_line(id: u32) -> Vec<String> {
    open(id).and_then(|process| process.cmdline().ok()).unwrap_or_default()
}

/// As it was when the process began.
pub fn environment(id: u32) -> HashMap<String, String> {
    let variables = open(id).and_then(|process| process.environ().ok()).unwrap_or_default();
    variables.into_iter().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

/// Its resident memory, with each shared page divided among those who share it.
pub fn proportional_bytes(id: u32) -> Option<u64> {
    open(id)?.smaps_rollup().ok()?.memory_map_rollup.0.first()?.extension.map.get("Pss").copied()
}

/// It reaches this very process or none, even if the id has gone to another.
pub fn send_signal(target: &Process, signal: Signal) {
    let Some(id) = pid(target.id) else { return };
    let handle = process::pidfd_open(id, PidfdFlags::empty());
    if find_process(target.id).is_some_and(|now| now.is_same(target)) {
        // Kernels before 5.3 have no such handles, and some containers forbid them.
        match handle.and_then(|handle| process::pidfd_send_signal(handle, signal)) {
            Ok(()) | Err(rustix::io::Errno::SRCH) => {}
            Err(_) => _ = process::kill_process(id, signal),
        }
    }
}

/// Makes this process the parent of each descendant whose own parent ends. Returns false where, as under QEMU, that
/// is refused: an orphan is then found only while it stays in this session.
pub fn adopt_orphans(name: &std::ffi::CStr) -> bool {
    let _ = rustix::thread::set_name(name);
    let adopts = process::set_child_subreaper(Some(process::getpid())).is_ok();
    if !adopts {
        FOSTER_PARENT.get_or_init(|| process::getpid().as_raw_nonzero().get());
    }
    adopts
}

/// The child gets the signal when the thread that starts it ends.
pub fn signal_when_orphaned(command: &mut Command, signal: Signal) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(process::set_parent_process_death_signal(Some(signal))?)) };
}

/// This very program, even after its file has been replaced.
pub fn this_program() -> io::Result<Command> {
    Ok(Command::new("/proc/self/exe"))
}

/// `None` if this user may not look.
pub fn sockets_of(id: u32) -> Option<Vec<SocketId>> {
    let files = open(id)?.fd().ok()?.flatten();
    Some(files.filter_map(|file| if let FDTarget::Socket(inode) = file.target { Some(inode) } else { None }).collect())
}

pub fn cpu_model_and_memory_bytes() -> (Option<String>, Option<u64>) {
    let lines = File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
    let line = lines.map_while(Result::ok).find(|line| line.starts_with("model name"));
    let model = line.and_then(|line| Some(line.split_once(':')?.1.trim().to_owned()));
    (model, Meminfo::current().ok().map(|memory| memory.mem_total))
}
