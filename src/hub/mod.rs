//! Files from Hugging Face, its mirrors and ModelScope, through their caches.

mod cache;
mod client;
mod download;
mod error;
mod hash;
mod homes;
mod listing;
mod ranges;
mod readable;
mod repo;
mod site;
mod small_file;
mod watcher;

pub use cache::words_folder;
pub use error::{HubError, Problem};
pub use hash::{sha256_of, short_hash};
pub use listing::{Listed, list_folder};
pub use readable::{Cursor, Readable};
pub use repo::{Kind, Repo};
pub use small_file::read_small;
pub use watcher::Watcher;

use crate::settings::HubSettings;
use cache::Caches;
use client::Client;
use site::{Site, Stated};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

pub struct Hub {
    kind: Kind,
    site: Site,
    client: Arc<Client>,
    caches: Caches,
    listings: Mutex<HashMap<Repo, Result<Vec<Listed>, HubError>>>,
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
                let url = self.site.file_url(repo, path)?;
                let stated = self.stated(repo, path)?;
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
        let url = self.site.file_url(repo, &file.path)?;
        let store = self.caches.parts_of(repo, file)?;
        Ok(Readable::by_range(size, ranges::open(self.client.clone(), url, file, size, &store)?))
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
