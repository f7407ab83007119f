//! Fetches the parts of a file that are read, into a sparse copy that later runs use too.

use super::Listed;
use super::cache::folder_of;
use super::client::{Client, content_range, failure};
use super::download::check;
use super::error::{HubError, Problem};
use super::site::Stated;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use url::Url;

const BLOCK: u64 = 32 << 10;
const LARGEST_FILE: u64 = 1 << 40;

pub struct Remote {
    client: Arc<Client>,
    url: Url,
    name: String,
    size: u64,
    hash: Option<String>,
    path: PathBuf,
    /// A byte for each block, set once the block is safely on disk. Processes that share it write the same bytes.
    map: File,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    present: Vec<u8>,
    /// Where the hub last sent us. Going straight there saves a request, until the address expires.
    storage: Option<Url>,
    is_shown: bool,
    failure: Option<HubError>,
}

pub fn open(
    client: Arc<Client>,
    url: Url,
    listed: &Listed,
    size: u64,
    path: &Path,
) -> Result<(File, Remote), HubError> {
    if size > LARGEST_FILE {
        return Err(failure(Problem::Other, &url, format!("it is over {} TiB", LARGEST_FILE >> 40)));
    }
    // A cache that is carried to another machine may be read-only there.
    let open = |path: &Path| {
        let _ = fs::create_dir_all(folder_of(path));
        let writable = File::options().read(true).write(true).create(true).truncate(false).open(path);
        writable.or_else(|error| File::open(path).map_err(|_| HubError::storage(path, &error)))
    };
    let had_content = path.exists();
    let map_path = path.with_added_extension("map");
    if !had_content {
        let _ = fs::remove_file(&map_path);
    }
    let file = open(path)?;
    let map = open(&map_path)?;
    let mut present = fs::read(&map_path).map_err(|error| HubError::storage(&map_path, &error))?;
    present.resize(size.div_ceil(BLOCK) as usize, 0);
    let name = listed.path.clone();
    let hash = listed.hash.clone();
    let state = State { present, ..State::default() };
    let remote = Remote { client, url, name, size, hash, path: path.to_owned(), map, state: Mutex::new(state) };
    Ok((file, remote))
}

impl Remote {
    pub fn failure(&self) -> Option<HubError> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).failure.clone()
    }

    pub fn fill(&self, file: &File, bytes: Range<u64>) -> io::Result<()> {
        let state = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let blocks = (bytes.start / BLOCK) as usize..bytes.end.div_ceil(BLOCK) as usize;
        if state.failure.is_none() {
            state.failure = self.client.persist(|advanced| self.fetch_missing(file, state, &blocks, advanced)).err();
        }
        state.failure.as_ref().map_or(Ok(()), |error| Err(io::Error::other(error.message.clone())))
    }

    fn fetch_missing(
        &self,
        file: &File,
        state: &mut State,
        blocks: &Range<usize>,
        advanced: &mut bool,
    ) -> Result<(), HubError> {
        let mut missing = blocks.clone().filter(|&block| state.present[block] == 0);
        let Some(first) = missing.next() else { return Ok(()) };
        // One more block usually holds the header of what is read next.
        let end = (missing.next_back().unwrap_or(first) + 2).min(state.present.len());
        let range = format!("bytes={}-{}", first as u64 * BLOCK, (end as u64 * BLOCK).min(self.size) - 1);
        let shortcut = state.storage.take().and_then(|url| self.client.get(&url, Some(&range)).ok());
        let (reply, storage) = shortcut.map_or_else(|| self.client.get(&self.url, Some(&range)), Ok)?;
        state.storage = Some(storage).filter(|storage| *storage != self.url);

        let size_is_right = |size: Option<u64>| size.is_none_or(|size| size == self.size);
        let sent = match (reply.status().as_u16(), content_range(reply.headers())) {
            (206, Some((start, size))) if start == first as u64 * BLOCK && size_is_right(size) => first..end,
            // The range was ignored, so the whole file comes.
            (200, _) if size_is_right(reply.body().content_length()) => 0..state.present.len(),
            _ => return Err(failure(Problem::Other, &self.url, "it is not the file that the hub lists; run again")),
        };
        if !std::mem::replace(&mut state.is_shown, true) {
            self.client.watcher.begin(&format!("parts of {}", self.name), 0, None);
        }
        let mut body = reply.into_body().into_reader();
        let mut stored = sent.start..sent.start;
        let outcome =
            sent.into_iter().try_for_each(|block| self.store(file, block, &mut body).map(|()| stored.end += 1));
        *advanced = stored.end > first;
        self.mark(file, state, stored)?;
        outcome
    }

    fn store(&self, file: &File, block: usize, body: &mut impl Read) -> Result<(), HubError> {
        let offset = block as u64 * BLOCK;
        let mut bytes = vec![0; BLOCK.min(self.size - offset) as usize];
        body.read_exact(&mut bytes).map_err(|error| failure(Problem::Passing, &self.url, error))?;
        self.client.watcher.advance(bytes.len() as u64);
        file.write_all_at(&bytes, offset).map_err(|error| HubError::storage(&self.path, &error))
    }

    /// Only a whole file can be checked against its hash, so that is done when its last block comes.
    fn mark(&self, file: &File, state: &mut State, blocks: Range<usize>) -> Result<(), HubError> {
        let stuck = |error| HubError::storage(&self.path, &error);
        state.present[blocks.clone()].fill(1);
        if !state.present.contains(&0) {
            let stated = Stated { hash: self.hash.clone(), ..Stated::default() };
            let checked = check(&self.url, &stated, self.size, File::open(&self.path).map_err(stuck)?);
            checked.inspect_err(|_| drop(fs::remove_file(&self.path)))?;
        }
        file.sync_data()
            .and_then(|()| self.map.write_all_at(&state.present[blocks.clone()], blocks.start as u64))
            .map_err(stuck)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.client.watcher.end();
    }
}
