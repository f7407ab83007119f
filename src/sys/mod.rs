//! System calls that the standard library lacks, and all of the crate's `unsafe`.
#![allow(unsafe_code)]

pub use clocks::{monotonic_now, process_cpu_time, thread_cpu_time, wall_now};
pub use facts::{ClockState, Process, SocketId};
pub use platform::clock::clock_state;
pub use platform::listeners::listening_sockets;
pub use platform::processes::{
    adopt_orphans, all_processes, command_line, environment, find_process, proportional_bytes, send_signal,
    signal_when_orphaned, sockets_of, this_program,
};
pub use platform::sockets::{
    Alarm, acknowledge_at_once, data_segments_received, favour_this_thread, receive, stamp_arrivals,
};
pub use process::{Host, descendants, host, host_name, numa_nodes, process_trees};
pub use rustix::process::Signal;

use std::mem::MaybeUninit;

mod clocks;
mod facts;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable/mod.rs")]
mod platform;
mod process;

/// Raises the limit on open files as far as this user may, and returns it.
pub fn raise_open_file_limit() -> u64 {
    /// macOS reports no hard limit, yet refuses more than this.
    const SAFE_EVERYWHERE: libc::rlim_t = 10_240;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    for wanted in [limit.rlim_max, SAFE_EVERYWHERE] {
        let raised = libc::rlimit { rlim_cur: wanted, ..limit };
        // SAFETY: `raised` is valid for the read.
        if wanted > limit.rlim_cur && unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raised) } == 0 {
            return wanted;
        }
    }
    limit.rlim_cur
}

pub fn is_ignored(signal: libc::c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, this only writes to `action`, and all zeros is a valid `sigaction`.
    let action = unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init()
    };
    action.sa_sigaction == libc::SIG_IGN
}

pub fn peak_memory_bytes() -> u64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: `usage` is valid for the write, and all zeros is a valid `rusage`.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    };
    usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
}

/// Has the processor fetch this into its cache, and does not wait for that.
pub fn prefetch<T: ?Sized>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(value)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast::<i8>().wrapping_add(offset)) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
