//! The clocks.

use std::time::Duration;

pub fn monotonic_now() -> Duration {
    read_clock(libc::CLOCK_MONOTONIC)
}

pub fn wall_now() -> Duration {
    read_clock(libc::CLOCK_REALTIME)
}

pub fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    duration_of(time)
}

pub fn duration_of(time: libc::timespec) -> Duration {
    Duration::new(time.tv_sec.max(0) as u64, time.tv_nsec as u32)
}

pub fn process_cpu_time() -> Duration {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn thread_cpu_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}
