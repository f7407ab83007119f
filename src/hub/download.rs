//! Fetches one whole file: resuming after a cut, checking its hash, and giving it its name only when it is right.

use super::cache::Place;
use super::client::{Client, content_range, failure};
use super::error::{HubError, Problem};
use super::hash::has_hash;
use super::site::Stated;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use url::Url;

/// Ends a download whose size nobody states.
const LARGEST_FILE: u64 = 64 << 30;

struct Transfer<'a> {
    client: &'a Client,
    url: &'a Url,
    name: &'a str,
    stated_size: Option<u64>,
    path: &'a Path,
    file: File,
    /// The most that the file has held.
    furthest: u64,
}

pub fn fetch(client: &Client, url: &Url, name: &str, stated: &Stated, place: &Place) -> Result<(), HubError> {
    let _turn = take_turn(client, name, &place.lock).map_err(|error| HubError::storage(&place.lock, &error))?;
    if place.content.is_file() {
        return Ok(());
    }
    let path = &place.partial;
    let stuck = |error| HubError::storage(&place.partial, &error);
    let file = File::options().read(true).append(true).create(true).open(path).map_err(stuck)?;
    let mut transfer = Transfer { client, url, name, stated_size: stated.size, path, file, furthest: 0 };
    // With no hash, nothing shows that an earlier process's bytes are of the same file.
    let resumes = stated.hash.is_some() && transfer.length()? > 0;
    let mut outcome = if resumes { transfer.complete(stated) } else { transfer.start_over(stated) };
    if resumes && matches!(outcome, Ok(Err(_))) {
        outcome = transfer.start_over(stated);
    }
    if matches!(outcome, Ok(Err(_))) || transfer.length()? == 0 && outcome.is_err() {
        let _ = fs::remove_file(path);
    }
    outcome??;
    transfer.file.sync_all().and_then(|()| fs::rename(path, &place.content)).map_err(stuck)
}

/// The lock ends with the process, however that ends.
fn take_turn(client: &Client, name: &str, path: &Path) -> io::Result<File> {
    let lock = File::options().append(true).create(true).open(path)?;
    // Where the file system has no locks, the hash still keeps a mixed file out.
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        client.watcher.note(&format!("waiting for another process that is downloading {name}"));
        lock.lock()?;
    }
    Ok(lock)
}

pub fn check(url: &Url, stated: &Stated, size: u64, mut content: impl Read) -> Result<(), HubError> {
    let unreadable = |error| failure(Problem::Other, url, error);
    let fault = match &stated.hash {
        Some(hash) if has_hash(hash, size, &mut content).map_err(unreadable)? => return Ok(()),
        Some(_) => "does not match the hash that the hub states",
        None if stated.size.is_some_and(|stated| stated != size) => "does not match the size that the hub states",
        None if is_message(&mut content).map_err(unreadable)? => {
            "is a web page or an error message, as from a login portal"
        }
        None => return Ok(()),
    };
    Err(failure(Problem::Other, url, format!("the download {fault}")))
}

/// With no hash to check, this keeps the usual wrong answers out of the cache.
fn is_message(content: impl Read) -> io::Result<bool> {
    let mut opening = Vec::new();
    content.take(256).read_to_end(&mut opening)?;
    opening.retain(|byte| !byte.is_ascii_whitespace());
    opening.make_ascii_lowercase();
    let starts = ["<!doctypehtml", "<html", "{\"error\":", "{\"detail\":"];
    Ok(starts.iter().any(|start| opening.starts_with(start.as_bytes())))
}

impl Transfer<'_> {
    fn length(&self) -> Result<u64, HubError> {
        self.file.metadata().map(|file| file.len()).map_err(|error| self.stuck(&error))
    }

    fn stuck(&self, error: &io::Error) -> HubError {
        HubError::storage(self.path, error)
    }

    fn start_over(&mut self, stated: &Stated) -> Result<Result<(), HubError>, HubError> {
        self.file.set_len(0).map_err(|error| self.stuck(&error))?;
        self.complete(stated)
    }

    /// The outer error leaves bytes that are worth resuming from. The inner one says that they are wrong.
    fn complete(&mut self, stated: &Stated) -> Result<Result<(), HubError>, HubError> {
        self.furthest = self.length()?;
        self.client.persist(|advanced| {
            let outcome = self.append_the_rest();
            self.client.watcher.end();
            let length = self.length()?;
            *advanced = length > self.furthest;
            self.furthest = length.max(self.furthest);
            outcome
        })?;
        self.file.rewind().map_err(|error| self.stuck(&error))?;
        Ok(check(self.url, stated, self.length()?, &self.file))
    }

    fn append_the_rest(&mut self) -> Result<(), HubError> {
        let mut done = self.length()?;
        if done > 0 && self.stated_size.is_some_and(|size| done >= size) {
            return Ok(());
        }
        let (reply, _) = self.client.get(self.url, (done > 0).then(|| format!("bytes={done}-")).as_deref())?;
        let status = reply.status();
        let start = content_range(reply.headers()).map(|(start, _)| start);
        if status == 416 {
            return Ok(());
        } else if status == 200 || start != Some(done) {
            self.file.set_len(0).map_err(|error| self.stuck(&error))?;
            if status != 200 {
                return Err(failure(Problem::Passing, self.url, "it sent another part than was asked for"));
            }
            done = 0;
        }
        let size = self.stated_size.or(reply.body().content_length().map(|rest| done.saturating_add(rest)));
        self.client.watcher.begin(self.name, done, size);
        let mut body = reply.into_body().into_reader();
        let mut buffer = vec![0; 256 << 10];
        while done <= size.unwrap_or(LARGEST_FILE) {
            let count = body.read(&mut buffer).map_err(|error| failure(Problem::Passing, self.url, error))?;
            if count == 0 && size.is_some_and(|size| done < size) {
                return Err(failure(Problem::Passing, self.url, format!("the download ended after {done} bytes")));
            } else if count == 0 {
                return Ok(());
            }
            self.file.write_all(&buffer[..count]).map_err(|error| self.stuck(&error))?;
            done += count as u64;
            self.client.watcher.advance(count as u64);
        }
        self.file.set_len(0).map_err(|error| self.stuck(&error))?;
        Err(failure(Problem::Other, self.url, "the download is longer than the hub states"))
    }
}
