//! Waits for device memory to come back, and keeps a later launch off a device where it did not.

use super::supervised::wait_until;
use crate::error::{Error, Result};
use crate::record::{Device, Holder};
use crate::server::devices::{Devices, Reading, is_above};
use serde::{Deserialize, Serialize};
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Memory that a stopped engine left on a device.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Leftover {
    device: Device,
    clean_bytes: Option<u64>,
    /// `None` if the device could no longer be read.
    used_bytes: Option<u64>,
    /// Those that were not there before the launch.
    holders: Vec<Holder>,
    /// Those that were.
    earlier_pids: Vec<u32>,
}

impl Leftover {
    fn since(before: &Reading, readings: &[Reading]) -> Option<Self> {
        let device = &before.device;
        let clean_bytes = before.sample.memory_bytes;
        let now = Reading::of(&before.device, readings);
        let used_bytes = now.and_then(|now| now.sample.memory_bytes);
        let mut holders = now.map(|now| now.holders.clone()).unwrap_or_default();
        let earlier_pids: Vec<u32> = before.holders.iter().map(|holder| holder.pid).collect();
        holders.retain(|holder| !earlier_pids.contains(&holder.pid));
        let is_only_counted = before.is_numa_node && holders.is_empty();
        let is_held = is_above(device, used_bytes, clean_bytes) && !is_only_counted;
        let is_dirty = is_held || (used_bytes.is_none() && clean_bytes.is_some());
        is_dirty.then(|| Self { device: device.clone(), clean_bytes, used_bytes, holders, earlier_pids })
    }

    /// Memory that another job has taken since is not a leftover.
    fn remains(&self, readings: &[Reading]) -> bool {
        let Some(now) = Reading::of(&self.device, readings).filter(|now| now.is_visible) else { return false };
        let device = &self.device;
        let used = now.sample.memory_bytes;
        let has_new_job = is_above(device, used, self.used_bytes)
            || now.holders.iter().any(|holder| !self.earlier_pids.contains(&holder.pid));
        let holder_stays = now.holders.iter().any(|holder| self.holders.iter().any(|left| left.pid == holder.pid));
        is_above(device, used, self.clean_bytes) && (holder_stays || !(has_new_job || now.is_numa_node))
    }

    fn in_words(&self) -> String {
        let Some(used) = self.used_bytes else { return format!("{} can no longer be read", self.device) };
        let holders = self.holders.iter().map(Holder::to_string).reduce(|all, holder| format!("{all}, {holder}"));
        format!(
            "{} has {} MiB in use, against {} MiB before the launch, held by {}",
            self.device,
            used >> 20,
            self.clean_bytes.unwrap_or(0) >> 20,
            holders.as_deref().unwrap_or("no process that its tool shows")
        )
    }
}

fn in_words(leftovers: &[Leftover]) -> String {
    leftovers.iter().map(Leftover::in_words).collect::<Vec<_>>().join("; ")
}

/// In the temporary folder, which unlike a home is never shared between machines.
fn memo_path() -> PathBuf {
    std::env::temp_dir().join(format!("tokpace-{}-dirty-devices.json", rustix::process::getuid().as_raw()))
}

fn read_memo() -> Vec<Leftover> {
    let is_ours = |file: fs::Metadata| file.is_file() && file.uid() == rustix::process::getuid().as_raw();
    let content = fs::symlink_metadata(memo_path()).is_ok_and(is_ours).then(|| fs::read(memo_path()).ok());
    content.flatten().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

fn write_memo(leftovers: &[Leftover]) -> io::Result<()> {
    if leftovers.is_empty() {
        return fs::remove_file(memo_path());
    }
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(&serde_json::to_vec(leftovers)?)?;
    Ok(file.persist(memo_path()).map(drop)?)
}

/// `before` has the devices that the engine may have used, as they were before its launch.
pub fn wait_for_memory(
    devices: &Devices,
    before: &[Reading],
    deadline: Instant,
    give_up: &dyn Fn() -> bool,
) -> Result<()> {
    let mut leftovers = Vec::new();
    wait_until(deadline, || {
        let now = if before.is_empty() { Vec::new() } else { devices.read() };
        leftovers = before.iter().filter_map(|before| Leftover::since(before, &now)).collect();
        leftovers.is_empty() || give_up()
    });
    if leftovers.is_empty() {
        return Ok(());
    }
    let mut memo = read_memo();
    memo.retain(|earlier| leftovers.iter().all(|new| !new.device.is_same(&earlier.device)));
    let _ = write_memo(&[memo, leftovers.clone()].concat());
    Err(Error::failed(format!("the engine has stopped, but {}", in_words(&leftovers))))
}

/// Returns the devices' readings once an earlier launch's leftovers are gone.
pub fn wait_for_earlier(
    devices: &Devices,
    mut readings: Vec<Reading>,
    limit: Duration,
    say: &mut dyn FnMut(&str),
) -> Result<Vec<Reading>> {
    let mut memo = read_memo();
    let mut remaining: Vec<Leftover> = memo.iter().filter(|leftover| leftover.remains(&readings)).cloned().collect();
    if !remaining.is_empty() {
        say(&format!("waiting up to {limit:?} for memory that an earlier test left: {}", in_words(&remaining)));
        wait_until(Instant::now() + limit, || {
            readings = devices.read();
            // Memory that is on its way down is not yet free.
            remaining.retain(|Leftover { device, clean_bytes, .. }| {
                Reading::of(device, &readings).is_none_or(|now| is_above(device, now.sample.memory_bytes, *clean_bytes))
            });
            remaining.is_empty()
        });
    }
    if remaining.is_empty() {
        memo.retain(|leftover| Reading::of(&leftover.device, &readings).is_none_or(|now| !now.is_visible));
        let _ = write_memo(&memo);
        return Ok(readings);
    }
    Err(Error::failed(format!(
        "not measuring on a dirty device: since an earlier test, {}. Free it, use another, or delete {} to accept it",
        in_words(&remaining),
        memo_path().display()
    )))
}
