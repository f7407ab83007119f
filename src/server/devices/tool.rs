//! Runs a vendor's tool, which may be missing, fail, or hang with its driver.

use super::reading::now;
use crate::record::Nanos;
use crate::sys::{self, Signal};
use crate::words::printable;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_OUTPUT: u64 = 16 << 20;

#[derive(Debug, PartialEq)]
pub enum ToolError {
    Missing,
    Failed(String),
}

/// Its output, and the middle of the time that it took. The line is split at spaces.
pub fn run(line: &str) -> Result<(String, Nanos), ToolError> {
    let mut words = line.split(' ');
    let program = words.next().unwrap_or_default();
    // Most tools are missing on most machines, and a fork to find that out would slow each start.
    if env::var_os("PATH").is_some_and(|path| env::split_paths(&path).all(|folder| !folder.join(program).exists())) {
        return Err(ToolError::Missing);
    }
    let mut command = Command::new(program);
    let failed = |why: &dyn std::fmt::Display| ToolError::Failed(format!("`{line}` failed: {why}"));
    let mut output = tempfile::tempfile().map_err(|error| failed(&error))?;
    command.args(words).stdin(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, so that Ctrl-C does not spoil the last sample.
    command.stdout(output.try_clone().map_err(|error| failed(&error))?).process_group(0);
    sys::signal_when_orphaned(&mut command, Signal::KILL);
    let began = now();
    let status = match command.spawn() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(ToolError::Missing),
        child => child.and_then(wait).map_err(|error| failed(&error))?,
    };
    let mut bytes = Vec::new();
    output.rewind().and_then(|()| output.take(LONGEST_OUTPUT).read_to_end(&mut bytes)).map_err(|e| failed(&e))?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    if status.success() {
        Ok((text, (began + now()) / 2))
    } else {
        Err(failed(&format_args!("{status} {:.200}", printable(&text))))
    }
}

fn wait(mut child: Child) -> io::Result<ExitStatus> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(1) + began.elapsed() / 10);
    }
    let _ = rustix::process::kill_process_group(rustix::process::Pid::from_child(&child), Signal::KILL);
    // A process that is stuck in the driver may take any time to die.
    let _ = thread::Builder::new().spawn(move || child.wait());
    Err(io::Error::other(format!("no answer within {PATIENCE:?}")))
}

pub fn unless_empty<T>(devices: Vec<T>, line: &str) -> Result<Vec<T>, ToolError> {
    let unknown = || ToolError::Failed(format!("`{line}` lists no device in a form that tokpace knows"));
    if devices.is_empty() { Err(unknown()) } else { Ok(devices) }
}
