//! Files from Hugging Face, its mirrors and ModelScope, through their caches.

mod cache;
mod client;
mod download;
mod hash;
mod listing;
mod ranges;
mod readable;
mod site;

pub use cache::words_folder;
pub use hash::{sha256_of, short_hash};
pub use listing::{Listed, list_folder};
pub use readable::{Cursor, Readable};

use crate::error::Error;
use crate::settings::HubSettings;
use cache::Caches;
use client::Client;
use site::{Site, Stated};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, fs, io};

/// The most that is read into memory.
pub const LARGEST_SMALL_FILE: u64 = 256 << 20;

/// Whoever shows a download's progress.
pub trait Watcher: Send + Sync {
    fn begin(&self, name: &str, bytes_done: u64, bytes_in_all: Option<u64>);
    fn advance(&self, bytes: u64);
    fn end(&self);
    fn note(&self, note: &str);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Model,
    Dataset,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Repo {
    pub kind: Kind,
    pub id: String,
    /// Where it differs from `id`.
    pub modelscope_id: Option<String>,
    /// `None` for the hub's default branch.
    pub revision: Option<&'static str>,
    /// Its files lie right in `--download-path`, where other tools look for them.
    pub flat: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Problem {
    NoFile,
    /// The repository is missing, private or gated.
    NoAccess,
    /// Offline mode, or no connection.
    Unreachable,
    /// Another try may work.
    Passing,
    /// The cache cannot be written.
    Storage,
    Other,
}

#[derive(Debug, Clone)]
pub struct HubError {
    pub problem: Problem,
    pub message: String,
}

pub struct Hub {
    kind: Kind,
    site: Site,
    client: Arc<Client>,
    caches: Caches,
    listings: Mutex<HashMap<Repo, Result<Vec<Listed>, HubError>>>,
}

impl Repo {
    /// `None` unless the id has the form `name` or `owner/name`.
    pub fn new(kind: Kind, id: &str) -> Option<Self> {
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_id = id.split('/').count() <= 2 && id.split('/').all(is_name);
        is_id.then(|| Self { kind, id: id.into(), modelscope_id: None, revision: None, flat: false })
    }

    fn id_on_modelscope(&self) -> &str {
        self.modelscope_id.as_deref().unwrap_or(&self.id)
    }
}

impl Kind {
    fn plural(self) -> &'static str {
        if self == Self::Model { "models" } else { "datasets" }
    }
}

impl Hub {
    /// The hub that repositories of this kind come from.
    pub fn new(kind: Kind, settings: &HubSettings, ca_cert: Option<&Path>, watcher: Arc<dyn Watcher>) -> Self {
        let site = Site::new(settings.dataset_hub.as_ref().filter(|_| kind == Kind::Dataset).or(settings.hub.as_ref()));
        let client = Arc::new(Client::new(&site, settings, ca_cert, watcher));
        Self { kind, caches: Caches::new(settings, site.is_modelscope), site, client, listings: Mutex::default() }
    }

    pub fn is_cached(&self, repo: &Repo, path: &str) -> bool {
        self.caches.find(repo, path).is_some()
    }

    /// A whole file. A cached copy is used without asking the hub.
    pub fn file(&self, repo: &Repo, path: &str) -> Result<PathBuf, HubError> {
        if let Some(found) = self.caches.find(repo, path) {
            return self.caches.bring_to_download_path(repo, path, found);
        }
        let fetch = || {
            let stated = self.stated(repo, path)?;
            let place = self.caches.place_for(repo, path, &stated)?;
            download::fetch(&self.client, &self.site.file_url(repo, path)?, path, &stated, &place)?;
            place.publish()
        };
        fetch().map_err(|error| match error.problem {
            Problem::NoFile => {
                self.caches.note_absence(repo, path);
                error
            }
            Problem::Unreachable if self.caches.knows_absence(repo, path) => {
                HubError::new(Problem::NoFile, format!("{} has no {path}", repo.id))
            }
            _ => self.with_advice(error),
        })
    }

    /// A small file's content. It needs no cache that can be written.
    pub fn read(&self, repo: &Repo, path: &str) -> Result<Vec<u8>, HubError> {
        match self.file(repo, path) {
            Ok(file) => read_small(&file).map_err(|error| HubError::new(Problem::Other, error)),
            Err(error) if error.problem == Problem::Storage => {
                let (url, stated) = (self.site.file_url(repo, path)?, self.stated(repo, path)?);
                let (content, _) = self.client.get_small(&url)?;
                download::check(&url, &stated, content.len() as u64, &content[..]).map(|()| content)
            }
            Err(error) => Err(error),
        }
    }

    /// A repository's files. Where the hub cannot be reached, the last listing or the cached files stand in.
    pub fn list(&self, repo: &Repo) -> Result<Vec<Listed>, HubError> {
        match self.live_listing(repo) {
            Ok(listing) => {
                self.caches.keep_listing(repo, &listing);
                Ok(listing)
            }
            Err(error) => self.caches.listing(repo).ok_or_else(|| self.with_advice(error)),
        }
    }

    /// A listed file, of which only the parts that are read get downloaded.
    pub fn open(&self, repo: &Repo, file: &Listed) -> Result<Readable, HubError> {
        let (Some(size), false) = (file.size, self.is_cached(repo, &file.path)) else {
            let path = self.file(repo, &file.path)?;
            return Readable::open(&path).map_err(|error| HubError::storage(&path, &error));
        };
        let (url, store) = (self.site.file_url(repo, &file.path)?, self.caches.parts_of(repo, file)?);
        ranges::open(self.client.clone(), url, file, size, &store)
    }

    fn live_listing(&self, repo: &Repo) -> Result<Vec<Listed>, HubError> {
        let mut listings = self.listings.lock().unwrap_or_else(PoisonError::into_inner);
        listings.entry(repo.clone()).or_insert_with(|| listing::fetch(&self.client, &self.site, repo)).clone()
    }

    /// Hugging Face states a file's hash in its headers, and ModelScope in its listing.
    fn stated(&self, repo: &Repo, path: &str) -> Result<Stated, HubError> {
        if !self.site.is_modelscope {
            return self.client.head(&self.site.file_url(repo, path)?);
        }
        let file = self.live_listing(repo)?.into_iter().find(|file| file.path == path);
        let file = file.ok_or_else(|| {
            HubError::new(Problem::NoFile, format!("{} on ModelScope has no {path}", repo.id_on_modelscope()))
        })?;
        Ok(Stated { commit: None, hash: file.hash, size: file.size })
    }

    fn with_advice(&self, mut error: HubError) -> HubError {
        if self.client.is_online() && matches!(error.problem, Problem::Unreachable | Problem::Passing) {
            let flag = if self.kind == Kind::Dataset { "--dataset-hub" } else { "--hub" };
            let other = if self.site.is_modelscope { "huggingface" } else { "modelscope" };
            error.message += &format!("; try {flag} {other}, or {flag} with the URL of a Hugging Face mirror");
        }
        error
    }
}

pub fn read_small(path: &Path) -> Result<Vec<u8>, String> {
    let failed = |why: &dyn fmt::Display| format!("cannot read {}: {why}", path.display());
    let file = fs::metadata(path).map_err(|error| failed(&error))?;
    if !file.is_file() || file.len() > LARGEST_SMALL_FILE {
        return Err(failed(&format_args!("it is not a plain file of at most {} MiB", LARGEST_SMALL_FILE >> 20)));
    }
    fs::read(path).map_err(|error| failed(&error))
}

impl HubError {
    fn new(problem: Problem, message: impl fmt::Display) -> Self {
        Self { problem, message: message.to_string() }
    }

    fn storage(path: &Path, error: &io::Error) -> Self {
        Self::new(Problem::Storage, format!("cannot write {}: {error}; try another --download-path", path.display()))
    }
}

impl From<HubError> for Error {
    fn from(error: HubError) -> Self {
        match error.problem {
            Problem::NoFile | Problem::NoAccess => Self::Input(error.message),
            _ => Self::Failed(error.message),
        }
    }
}
