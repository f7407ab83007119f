//! The one folder in which every commit is checked out, so that an editable install keeps pointing at it.

use crate::error::{Error, Result, require};
use crate::history::Git;
use crate::hub::short_hash;
use crate::net::variable;
use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

/// A checkout throws away what is in its way, so that happens only in a folder that has this file.
const MARK: &str = ".tokpace-worktree";
const MARK_TEXT: &str = "tokpace nightly checks commits out here, and throws away any change.\n";

pub struct Worktree {
    pub path: PathBuf,
    repository: Git,
    _lock: File,
}

/// Dropping it goes back to the folder that was current before.
pub struct Inside {
    before: PathBuf,
    mark: PathBuf,
}

impl Drop for Inside {
    fn drop(&mut self) {
        // A set-up such as `git clean -fdx` deletes it.
        let _ = fs::write(&self.mark, MARK_TEXT);
        let _ = std::env::set_current_dir(&self.before);
    }
}

/// For the worktree and the results of this repository.
pub fn usual_folder(repository: &Git) -> Result<PathBuf> {
    let cache = variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = cache.ok_or_else(|| Error::input("there is no home folder; give --worktree and --result-dir"))?;
    let name = repository.0.file_name().unwrap_or_default().to_string_lossy();
    Ok(cache.join("tokpace/nightly").join(format!("{name}-{:.8}", short_hash(&repository.0.to_string_lossy()))))
}

impl Worktree {
    /// `path` is absolute.
    pub fn open(repository: &Git, path: &Path) -> Result<Self> {
        let is_empty = path.read_dir().map_or(!path.exists(), |mut entries| entries.next().is_none());
        require!(
            is_empty || (path.join(MARK).is_file() && !path.join(".git").is_dir()),
            "--worktree {} has files that are not tokpace's, which a checkout would destroy; name a new folder",
            path.display()
        );
        let lock_path = path.with_added_extension("lock");
        let lock = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| File::options().create(true).append(true).open(&lock_path));
        let lock = lock.map_err(|error| {
            Error::input(format!("cannot write {}: {error}; choose another --worktree", lock_path.display()))
        })?;
        let is_taken = matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        require!(!is_taken, "another nightly is using {}; wait for it, or choose another --worktree", path.display());
        Ok(Self { path: path.into(), repository: repository.clone(), _lock: lock })
    }

    pub fn enter(&self) -> Result<Inside> {
        let entered = std::env::current_dir().and_then(|before| std::env::set_current_dir(&self.path).map(|()| before));
        entered
            .map(|before| Inside { before, mark: self.path.join(MARK) })
            .map_err(|error| Error::failed(format!("cannot enter {}: {error}", self.path.display())))
    }

    /// Files that git ignores stay, so that builds are incremental.
    pub fn check_out(&self, commit: &str) -> Result<()> {
        let git = Git(self.path.clone());
        let common = |git: &Git| git.run(["rev-parse", "--path-format=absolute", "--git-common-dir"]).ok();
        let switch = || {
            git.run(["checkout", "--quiet", "--force", "--detach", commit, "--"])?;
            git.run(["clean", "-ffdq", "--exclude", MARK]).map(drop)
        };
        // Without its own link, git would act on a checkout around it.
        let is_linked = self.path.join(".git").is_file() && common(&git) == common(&self.repository);
        if is_linked && switch().is_ok() {
            return Ok(());
        }
        // The repository was cloned anew, or a kill left a lock in it.
        let failed = |error| Error::failed(format!("cannot renew the worktree {}: {error}", self.path.display()));
        if self.path.join(MARK).is_file() {
            fs::remove_dir_all(&self.path).map_err(failed)?;
        }
        let words = ["worktree", "add", "--quiet", "--force", "--force", "--detach", "--no-checkout"].map(OsStr::new);
        self.repository.run(words.into_iter().chain([self.path.as_os_str(), commit.as_ref()]))?;
        fs::write(self.path.join(MARK), MARK_TEXT).map_err(failed)?;
        switch()
    }
}
