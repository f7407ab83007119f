//! What every platform says of a process.

use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub id: u32,
    pub parent: u32,
    /// Tells it from a later process with the same id.
    pub started: u64,
    pub name: String,
    /// It has ended, and only waits for its parent to notice.
    pub is_zombie: bool,
    pub resident_bytes: u64,
    pub cpu: Duration,
}

/// Equal for all the processes that hold one socket.
pub type SocketId = u64;

pub fn pid(id: u32) -> Option<rustix::process::Pid> {
    rustix::process::Pid::from_raw(i32::try_from(id).ok()?)
}

/// What one read of a socket gave.
pub struct Received {
    pub bytes: usize,
    /// When the kernel got the last of them, on the wall clock.
    pub wall_stamp: Option<Duration>,
}

/// What the system says of its wall clock. `None` where it does not tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ClockState {
    pub synchronised: Option<bool>,
    pub max_error_us: Option<u32>,
}
