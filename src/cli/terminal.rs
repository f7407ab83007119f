//! The standard streams, and the exit status.

use crate::error::{Error, Result};
use crate::words::escaped_for_terminal;
use std::io::{self, Write};
use std::ops::ControlFlow;

pub const FAILED: u8 = 1;
pub const WRONG_INPUT: u8 = 2;
pub const REGRESSION: u8 = 3;

/// A gate that could not judge does not pass.
pub fn gate_status(has_regression: bool, is_judged: bool) -> u8 {
    match (has_regression, is_judged) {
        (true, _) => REGRESSION,
        (false, true) => 0,
        (false, false) => FAILED,
    }
}

/// Shows the error, and returns its exit status.
pub fn fail(error: Error) -> u8 {
    tell(format_args!("error: {error}"));
    if matches!(error, Error::Input(_)) { WRONG_INPUT } else { FAILED }
}

/// Writes results to stdout. A reader that has gone away, as `head` does, is no failure.
pub fn print(text: &str) -> Result<ControlFlow<()>> {
    print_with(|out| out.write_all(escaped_for_terminal(text).as_bytes()))
}

pub fn print_json(json: &impl serde::Serialize) -> Result<ControlFlow<()>> {
    print(&(serde_json::to_string(json).map_err(Error::failed)? + "\n"))
}

pub fn print_with(write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>) -> Result<ControlFlow<()>> {
    let mut out = io::BufWriter::new(io::stdout());
    match write(&mut out).and_then(|()| out.flush()) {
        Ok(()) => Ok(ControlFlow::Continue(())),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        Err(error) => Err(Error::failed(format!("cannot write to stdout: {error}"))),
    }
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic when that is closed.
pub fn tell(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", escaped_for_terminal(&line.to_string()));
}
