//! The folder in which each rank keeps one notice. Each has a name of its own, so it needs no locks.

use super::agreement::Agreement;
use crate::error::{Error, Result};
use crate::record::{Nanos, Share};
use crate::results::{RANKS_FOLDER, write_atomically};
use crate::sys::{self, ClockState};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const LONGEST_NOTICE: u64 = 64 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// Drawn by the process. Rank 0's is the job's.
    pub id: u64,
    pub share: Share,
    pub host: String,
    pub clock: ClockState,
    /// On its wall clock.
    pub written: Nanos,
    /// The ids of the notices of rank 0 that it has read. A dead process cannot have that of a later job.
    pub heard: BTreeSet<u64>,
    pub stage: Stage,
    /// Rank 0's list of those that have heard it.
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Preparing,
    Ready(Agreement),
    /// Rank 0 has set the start, on its wall clock, with this much time to go.
    Starting {
        at: Nanos,
        delay: Nanos,
    },
    Done {
        output_tokens: u64,
    },
    GaveUp(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub rank: u32,
    pub id: u64,
    /// The shortest time from its writing a notice to rank 0's reading it.
    pub crossing: Nanos,
}

#[derive(Clone)]
pub struct Rendezvous(PathBuf);

pub fn wall_now() -> Nanos {
    sys::wall_now().into()
}

impl Rendezvous {
    pub fn open(results: &Path) -> Result<Self> {
        let rendezvous = Self(results.join(RANKS_FOLDER));
        fs::create_dir_all(&rendezvous.0).map_err(|error| rendezvous.failed(error))?;
        Ok(rendezvous)
    }

    pub fn post(&self, notice: &Notice) -> Result<()> {
        let json = serde_json::to_vec(&Notice { written: wall_now(), ..notice.clone() }).map_err(Error::failed)?;
        write_atomically(&self.0.join(format!("{}-{:016x}.json", notice.share.rank, notice.id)), &json)
    }

    /// With the time that each was read, by rank. Listing the folder anew makes an NFS client look past its cache.
    pub fn read(&self, only_rank_0: bool) -> Result<Vec<(Notice, Nanos)>> {
        let is_wanted = |name: &str| name.ends_with(".json") && (!only_rank_0 || name.starts_with("0-"));
        let entries = fs::read_dir(&self.0).map_err(|error| self.failed(error))?.flatten();
        let wanted = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_wanted));
        // One that is being replaced may not open, and is read the next time.
        let mut notices = Vec::from_iter(wanted.filter_map(|entry| Some((read_notice(&entry.path())?, wall_now()))));
        notices.sort_by_key(|(notice, _)| (notice.share.rank, notice.id));
        notices.dedup_by_key(|(notice, _)| notice.id);
        Ok(notices)
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::failed(format!("the ranks cannot meet in {}: {error}", self.0.display()))
    }
}

fn read_notice(path: &Path) -> Option<Notice> {
    let mut json = Vec::new();
    File::open(path).ok()?.take(LONGEST_NOTICE).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}
