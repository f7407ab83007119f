//! An engine's guardian is the current executable, run again. So is the simulator.

use crate::error::{Result, require};
use crate::server::{GUARD_COMMAND, GUARDED_MARK, guard};
use crate::settings::{RunSpec, parse};
use crate::sim::Simulator;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static HOSTS_ENGINES: AtomicBool = AtomicBool::new(false);

/// Lets this program's benchmarks and studies launch engines. Call it first thing in `main`.
///
/// An engine is watched by a second process, which ends it even if this one is killed. That process is this same
/// executable, as is `--engine sim`. In those, this call does the work and exits; otherwise it returns at once.
pub fn host_engines() {
    let mut arguments = std::env::args_os().skip(1);
    let command = arguments.next().unwrap_or_default();
    let served = if command == GUARD_COMMAND {
        guard()
    } else if command == "sim" && std::env::var_os(GUARDED_MARK).is_some() {
        simulate(&Vec::from_iter(arguments.map(|word| word.to_string_lossy().into_owned())))
    } else {
        return HOSTS_ENGINES.store(true, Relaxed);
    };
    if let Err(error) = &served {
        eprintln!("error: {error}");
    }
    std::process::exit(i32::from(served.is_err()));
}

fn simulate(flags: &[String]) -> Result<()> {
    let simulator = Simulator::bind(&parse(flags.iter().map(String::as_str))?)?;
    match simulator.serve()? {}
}

pub(super) fn check_may_run(spec: &RunSpec) -> Result<()> {
    let launches = spec.launch.launches() || spec.is_in_process();
    require!(
        !launches || HOSTS_ENGINES.load(Relaxed),
        "to launch an engine, call tokpace::host_engines() first in main; or give --base-url"
    );
    require!(!spec.output.dry_run, "only the tokpace program has --dry-run");
    Ok(())
}
