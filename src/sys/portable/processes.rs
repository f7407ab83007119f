//! Processes through `ps`. An orphan is found only while it stays in its session.

use crate::sys::facts::{Process, SocketId, pid};
use rustix::process::{self, Signal};
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

const COLUMNS: &str = "pid=,ppid=,state=,rss=,time=,lstart=,ucomm=";

/// Without the line about `ps` itself, which would pass for a descendant.
fn listed(selection: &[&str]) -> Vec<Process> {
    let mut command = Command::new("ps");
    command.args(selection).args(["-o", COLUMNS]).env("LC_ALL", "C").stdin(Stdio::null()).stdout(Stdio::piped());
    let Ok(mut ps) = command.spawn() else { return Vec::new() };
    let text = ps.stdout.take().and_then(|output| io::read_to_string(output).ok()).unwrap_or_default();
    let _ = ps.wait();
    text.lines().filter_map(describe).filter(|process| process.id != ps.id()).collect()
}

pub fn all_processes() -> Vec<Process> {
    listed(&["-A"])
}

pub fn find_process(id: u32) -> Option<Process> {
    listed(&["-p", &id.to_string()]).pop()
}

fn describe(line: &str) -> Option<Process> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let ([id, parent, state, resident_kib, cpu, started @ ..], name) = words.split_first_chunk::<10>()?;
    let (id, parent): (u32, u32) = (id.parse().ok()?, parent.parse().ok()?);
    // SAFETY: the call takes no pointers.
    let leader = || u32::try_from(unsafe { libc::getsid(id as libc::pid_t) }).ok();
    let cpu_s = cpu.split(':').fold(0.0, |sum, part| sum * 60.0 + part.parse().unwrap_or(0.0));
    Some(Process {
        id,
        parent: (parent == 1).then(leader).flatten().filter(|&leader| leader != id).unwrap_or(parent),
        started: BuildHasherDefault::<DefaultHasher>::new().hash_one(started),
        name: name.join(" "),
        is_zombie: state.starts_with('Z'),
        resident_bytes: resident_kib.parse::<u64>().ok()? << 10,
        cpu: Duration::try_from_secs_f64(cpu_s).unwrap_or_default(),
    })
}

pub(super) fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn command_line(id: u32) -> Vec<String> {
    let line = output("ps", &["-p", &id.to_string(), "-o", "args="]).unwrap_or_default();
    line.split_whitespace().map(Into::into).collect()
}

pub fn environment(_: u32) -> HashMap<String, String> {
    HashMap::new()
}

pub fn proportional_bytes(_: u32) -> Option<u64> {
    None
}

pub fn send_signal(target: &Process, signal: Signal) {
    if let Some(id) = pid(target.id).filter(|_| target.is_running()) {
        let _ = process::kill_process(id, signal);
    }
}

pub fn adopt_orphans(_: &std::ffi::CStr) -> bool {
    false
}

pub fn signal_when_orphaned(_: &mut Command, _: Signal) {}

pub fn this_program() -> io::Result<Command> {
    std::env::current_exe().map(Command::new)
}

pub fn sockets_of(id: u32) -> Option<Vec<SocketId>> {
    Some(vec![id.into()])
}

pub fn cpu_model_and_memory_bytes() -> (Option<String>, Option<u64>) {
    let setting = |name| output("sysctl", &["-n", name]).filter(|value| !value.is_empty());
    (setting("machdep.cpu.brand_string"), setting("hw.memsize").and_then(|bytes| bytes.parse().ok()))
}
