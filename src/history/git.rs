//! What git knows of commits.

use super::entries::{Commit, DEFAULT_BRANCH, TRUNKS};
use crate::error::{Error, Result};
use crate::net::variable;
use crate::words::printable;
use jiff::Timestamp;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A hook or a CI step may have set these for the user's own checkout.
const STEERING_VARIABLES: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

#[derive(Debug, Clone)]
pub struct Git(pub PathBuf);

impl Git {
    /// At the top of the checkout that has this folder.
    pub fn find(folder: &Path) -> Result<Self> {
        let top = Self(folder.into()).run(["rev-parse", "--show-toplevel"]);
        top.map(|top| Self(top.into())).map_err(|error| Error::input(format!("--repo {}: {error}", folder.display())))
    }

    /// Its output, without the last line break. The user's hooks are for the user's checkouts, and do not run.
    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        let mut git = Command::new("git");
        STEERING_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
        git.arg("-C").arg(&self.0).args(["-c", "core.hooksPath=/dev/null", "--no-optional-locks"]).args(arguments);
        let output =
            git.stdin(Stdio::null()).output().map_err(|error| Error::failed(format!("cannot run git: {error}")))?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into()),
            false => Err(Error::failed(format!("git says: {}", printable(&String::from_utf8_lossy(&output.stderr))))),
        }
    }

    pub fn describe(&self, revision: &str) -> Result<Commit> {
        let id = self.run(["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])?;
        let facts =
            self.run(["log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=%ct%n%P%n%s", &id, "--"])?;
        let mut lines = facts.lines();
        let time = lines.next().and_then(|seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
        let parent = lines.next().and_then(|parents| parents.split_whitespace().next()).map(String::from);
        // A shallow clone does not know how deep it is.
        let depth = if self.is_shallow() { None } else { self.run(["rev-list", "--count", &id, "--"])?.parse().ok() };
        Ok(Commit {
            time: time.ok_or_else(|| Error::failed(format!("git gives no time for {id}")))?,
            title: lines.next().unwrap_or_default().into(),
            branch: self.branch_of(&id),
            tags: self.run(["tag", "--no-column", "--points-at", &id])?.lines().map(String::from).collect(),
            parent,
            depth,
            id,
        })
    }

    /// The branch that the revision is the name of, whether here or at a remote.
    pub fn branch_named(&self, revision: &str) -> Option<String> {
        branch_name(&self.run(["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", revision]).ok()?)
    }

    /// The main branch's name, and the commits along its first parents.
    pub fn trunk(&self) -> Option<(&'static str, HashSet<String>)> {
        TRUNKS.into_iter().find_map(|name| {
            let refs = [format!("refs/heads/{name}"), format!("refs/remotes/origin/{name}")];
            let ids = self.run(["rev-list", "--first-parent", "--ignore-missing", &refs[0], &refs[1], "--"]).ok()?;
            (!ids.is_empty()).then(|| (name, ids.lines().map(String::from).collect()))
        })
    }

    pub fn is_shallow(&self) -> bool {
        self.run(["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
    }

    pub fn has_uncommitted_changes(&self) -> bool {
        self.run(["status", "--porcelain", "--untracked-files=no"]).is_ok_and(|changes| !changes.is_empty())
    }

    /// The main one if that has the commit, since every later branch has it too.
    fn branch_of(&self, id: &str) -> String {
        let refs = self.run(["for-each-ref", "--format=%(refname)", "--contains", id, "refs/heads", "refs/remotes"]);
        let refs = refs.unwrap_or_default();
        let names: Vec<String> = refs.lines().filter_map(branch_name).collect();
        let current = self.run(["symbolic-ref", "--short", "HEAD"]).ok();
        let liked = TRUNKS.map(String::from).into_iter().chain(current).find(|name| names.contains(name));
        liked.or(names.first().cloned()).or(variable("GITHUB_REF_NAME")).unwrap_or_else(|| DEFAULT_BRANCH.into())
    }
}

fn branch_name(reference: &str) -> Option<String> {
    let remote = || Some(reference.strip_prefix("refs/remotes/")?.split_once('/')?.1);
    reference.strip_prefix("refs/heads/").or_else(remote).filter(|name| *name != "HEAD").map(String::from)
}
