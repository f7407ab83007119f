//! Where downloaded files lie: in the caches of the hubs' own tools, and in ours.

use super::error::{HubError, Problem};
use super::homes::{folder_in, huggingface_home, user_cache};
use super::listing::{Listed, list_folder};
use super::repo::Repo;
use super::site::Stated;
use crate::settings::HubSettings;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{cmp, fs};

const LISTING: &str = ".tokpace/listing.json";
const ABSENT: &str = ".tokpace/absent";

pub struct Caches {
    /// For what Hugging Face's cache has no place for, or for everything with `--download-path`.
    own: Option<PathBuf>,
    own_was_named: bool,
    huggingface: Option<PathBuf>,
    modelscope: Vec<PathBuf>,
    prefers_modelscope: bool,
}

/// The names that one download uses.
pub struct Place {
    pub content: PathBuf,
    pub partial: PathBuf,
    pub lock: PathBuf,
    snapshot: Option<Snapshot>,
}

/// The way to a blob in Hugging Face's cache.
struct Snapshot {
    link: PathBuf,
    target: PathBuf,
    reference: PathBuf,
    commit: String,
}

pub fn words_folder() -> Option<PathBuf> {
    Some(user_cache()?.join("tokpace/words"))
}

impl Caches {
    pub fn new(settings: &HubSettings, prefers_modelscope: bool) -> Self {
        let modelscope =
            folder_in("MODELSCOPE_CACHE").or_else(|| Some(std::env::home_dir()?.join(".cache/modelscope")));
        Self {
            own: settings.download_path.clone().or_else(|| Some(user_cache()?.join("tokpace"))),
            own_was_named: settings.download_path.is_some(),
            huggingface: (folder_in("HF_HUB_CACHE").or_else(|| folder_in("HUGGINGFACE_HUB_CACHE")))
                .or_else(|| Some(huggingface_home()?.join("hub"))),
            modelscope: modelscope.into_iter().flat_map(|root| [root.join("hub"), root]).collect(),
            prefers_modelscope,
        }
    }

    pub fn find(&self, repo: &Repo, path: &str) -> Option<PathBuf> {
        self.folders(repo).into_iter().map(|folder| folder.join(path)).find(|file| file.is_file())
    }

    /// The folders that may hold the repository's files, best first.
    fn folders(&self, repo: &Repo) -> Vec<PathBuf> {
        let usual = user_cache().map(|root| root.join("tokpace").join(folder_name(repo)));
        let mut theirs = [self.huggingface_folders(repo), self.modelscope_folders(repo)];
        theirs.rotate_left(usize::from(self.prefers_modelscope));
        self.own_folder(repo).ok().into_iter().chain(usual).chain(theirs.concat()).collect()
    }

    fn own_folder(&self, repo: &Repo) -> Result<PathBuf, HubError> {
        let homeless = || HubError::new(Problem::Storage, "there is no home folder for a cache; give --download-path");
        let root = self.own.clone().ok_or_else(homeless)?;
        Ok(if repo.flat && self.own_was_named { root } else { root.join(folder_name(repo)) })
    }

    /// The snapshot that the ref names and then, for the default branch, the others, newest first.
    fn huggingface_folders(&self, repo: &Repo) -> Vec<PathBuf> {
        let Some(root) = self.huggingface.as_ref().map(|root| root.join(huggingface_name(repo))) else { return vec![] };
        let named = fs::read_to_string(root.join("refs").join(repo.revision.unwrap_or("main")));
        let snapshots = fs::read_dir(root.join("snapshots")).into_iter().flatten().flatten();
        let mut others: Vec<PathBuf> =
            snapshots.filter(|_| repo.revision.is_none()).map(|entry| entry.path()).collect();
        others.sort_by_cached_key(|folder| cmp::Reverse(folder.metadata().and_then(|folder| folder.modified()).ok()));
        named.ok().map(|commit| root.join("snapshots").join(commit.trim())).into_iter().chain(others).collect()
    }

    /// Its client has had several layouts.
    fn modelscope_folders(&self, repo: &Repo) -> Vec<PathBuf> {
        let id = repo.id_on_modelscope();
        let kind = repo.kind.plural();
        let current = format!("{kind}/{}/snapshots/master", id.replace('/', "--"));
        let dotless = id.replace('.', "___");
        let layouts = [current, format!("{kind}/{id}"), format!("{kind}/{dotless}"), id.into(), dotless];
        let roots = self.modelscope.iter().filter(|_| repo.revision.is_none());
        roots.flat_map(|root| layouts.iter().map(|layout| root.join(layout))).collect()
    }

    /// A folder that was named is to hold all that a run needs, so that it can be carried to another machine.
    pub fn bring_to_download_path(&self, repo: &Repo, path: &str, found: PathBuf) -> Result<PathBuf, HubError> {
        let Some(wanted) = self.own_folder(repo).ok().filter(|_| self.own_was_named).map(|own| own.join(path)) else {
            return Ok(found);
        };
        let bring = || {
            fs::create_dir_all(folder_of(&wanted))?;
            fs::hard_link(fs::canonicalize(&found)?, &wanted).or_else(|_| write_whole(&wanted, fs::File::open(&found)?))
        };
        if wanted != found {
            bring().map_err(|error| HubError::storage(&wanted, &error))?;
        }
        Ok(wanted)
    }

    /// In Hugging Face's cache where that can be, so that its tools find the file too.
    pub fn place_for(&self, repo: &Repo, path: &str, stated: &Stated) -> Result<Place, HubError> {
        if let Some(place) = self.huggingface_place(repo, path, stated).filter(Place::is_writable) {
            return Ok(place);
        }
        let content = self.own_folder(repo)?.join(path);
        fs::create_dir_all(folder_of(&content)).map_err(|error| HubError::storage(folder_of(&content), &error))?;
        let lock = content.with_file_name(format!(".{}.lock", path.rsplit('/').next().unwrap_or(path)));
        Ok(Place { partial: content.with_added_extension("incomplete"), content, lock, snapshot: None })
    }

    fn huggingface_place(&self, repo: &Repo, path: &str, stated: &Stated) -> Option<Place> {
        let cache = self.huggingface.as_ref().filter(|_| !self.own_was_named)?;
        let name = huggingface_name(repo);
        let root = cache.join(&name);
        let commit = stated.commit.clone()?;
        let hash = stated.hash.as_ref()?;
        let content = root.join("blobs").join(hash);
        Some(Place {
            partial: content.with_extension("incomplete"),
            content,
            lock: cache.join(".locks").join(name).join(hash).with_extension("lock"),
            snapshot: Some(Snapshot {
                link: root.join("snapshots").join(&commit).join(path),
                target: format!("{}blobs/{hash}", "../".repeat(path.split('/').count() + 1)).into(),
                reference: root.join("refs").join(repo.revision.unwrap_or("main")),
                commit,
            }),
        })
    }

    /// Where the fetched parts of a file are kept. Its hash is in the name, so that two versions never mix.
    pub fn parts_of(&self, repo: &Repo, file: &Listed) -> Result<PathBuf, HubError> {
        let version = file.hash.clone().unwrap_or_else(|| format!("{}-{}", file.size.unwrap_or_default(), file.path));
        Ok(self.own_folder(repo)?.join(".tokpace").join(version))
    }

    /// Lets an offline run tell a file that a repository lacks from one that was never fetched.
    pub fn note_absence(&self, repo: &Repo, path: &str) {
        if let Some(folder) = self.own_folder(repo).ok().filter(|_| self.folders(repo).iter().any(|used| used.exists()))
        {
            let _ = write_whole(&folder.join(ABSENT).join(path), io::empty());
        }
    }

    pub fn knows_absence(&self, repo: &Repo, path: &str) -> bool {
        let theirs = self.huggingface_folders(repo).into_iter();
        let theirs = theirs
            .filter_map(|snapshot| Some(snapshot.parent()?.with_file_name(".no_exist").join(snapshot.file_name()?)));
        self.folders(repo)
            .iter()
            .map(|folder| folder.join(ABSENT))
            .chain(theirs)
            .any(|folder| folder.join(path).exists())
    }

    /// A listing that cannot be kept only rules out offline use.
    pub fn keep_listing(&self, repo: &Repo, listing: &[Listed]) {
        if let (Ok(folder), Ok(json)) = (self.own_folder(repo), serde_json::to_vec(listing)) {
            let _ = write_whole(&folder.join(LISTING), &json[..]);
        }
    }

    pub fn listing(&self, repo: &Repo) -> Option<Vec<Listed>> {
        let kept = |folder: &PathBuf| serde_json::from_slice(&fs::read(folder.join(LISTING)).ok()?).ok();
        let folders = self.folders(repo);
        let found = || folders.iter().filter_map(|folder| list_folder(folder).ok()).find(|files| !files.is_empty());
        folders.iter().find_map(kept).or_else(found)
    }
}

impl Place {
    fn is_writable(&self) -> bool {
        let can_write = |folder| fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).is_ok();
        [folder_of(&self.content), folder_of(&self.lock)].into_iter().all(can_write)
    }

    /// Makes the finished download findable, and returns the name to use.
    pub fn publish(self) -> Result<PathBuf, HubError> {
        let Some(Snapshot { link, target, reference, commit }) = self.snapshot else { return Ok(self.content) };
        let publish = || {
            fs::create_dir_all(folder_of(&link))?;
            if symlink(target, &link).is_err() && !link.exists() {
                write_whole(&link, fs::File::open(&self.content)?)?;
            }
            // Moving the ref would hide an engine's downloaded weights from it in offline mode.
            if reference.exists() { Ok(()) } else { write_whole(&reference, commit.as_bytes()) }
        };
        publish().map_err(|error| HubError::storage(&link, &error))?;
        Ok(link)
    }
}

fn huggingface_name(repo: &Repo) -> String {
    format!("{}--{}", repo.kind.plural(), repo.id.replace('/', "--"))
}

fn folder_name(repo: &Repo) -> String {
    let revision = repo.revision.map(|revision| format!("@{revision}")).unwrap_or_default();
    format!("{}/{}", repo.kind.plural(), format!("{}{revision}", repo.id).replace('/', "--"))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn write_whole(path: &Path, mut content: impl io::Read) -> io::Result<()> {
    fs::create_dir_all(folder_of(path))?;
    let mut builder = tempfile::Builder::new();
    builder.suffix(".incomplete").permissions(fs::Permissions::from_mode(0o666));
    let mut file = builder.tempfile_in(folder_of(path))?;
    io::copy(&mut content, &mut file).and_then(|_| file.flush())?;
    file.persist(path)?;
    Ok(())
}
