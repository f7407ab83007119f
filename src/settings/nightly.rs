use super::values::{Seconds, Secret, whole};
use super::{PublishSettings, SuiteSettings, TrendSettings};
use clap::Arg;
use std::path::PathBuf;

/// The suite's flags that the loop sets itself, or that make no sense in it.
const NOT_NIGHTLYS: [&str; 2] = ["resume", "schema"];

#[derive(Debug, Clone, clap::Args)]
pub struct NightlySettings {
    #[command(flatten)]
    pub suite: SuiteSettings,
    /// The git repository. Its own checkout is never changed
    #[arg(long, value_name = "DIR", default_value = ".", help_heading = "Commits")]
    pub repo: PathBuf,
    /// The commits to cover, as for git log, along first parents
    #[arg(long, value_name = "REVISIONS", default_value = "HEAD", help_heading = "Commits")]
    pub range: String,
    /// Cover only this many of the newest commits [default: 50, or all of a range with ..]
    #[arg(long, value_name = "N", value_parser = whole(1..=1_000_000usize), help_heading = "Commits")]
    pub max_commits: Option<usize>,
    /// Cover only commits that change this path, as for git log; may be repeated
    #[arg(long, value_name = "PATHSPEC", help_heading = "Commits")]
    pub path: Vec<String>,
    /// Ignore changes to this path; may be repeated
    #[arg(long, value_name = "PATHSPEC", help_heading = "Commits")]
    pub exclude_path: Vec<String>,
    /// The branch to record the commits under [default: from git]
    #[arg(long, help_heading = "Commits")]
    pub branch: Option<String>,
    /// Measure only HEAD and compare it with the history; record and publish nothing
    #[arg(long, conflicts_with_all = ["range", "max_commits", "path", "exclude_path"], help_heading = "Commits")]
    pub current: bool,
    /// Measure the commits again, replacing their earlier results of these tests and all their failures
    #[arg(long, conflicts_with = "current", help_heading = "Commits")]
    pub again: bool,
    /// A shell command to run in the worktree for each commit, such as 'pip install -e .'
    #[arg(long, value_name = "COMMAND", help_heading = "Each commit")]
    pub setup: Option<Secret>,
    /// Fail a commit whose set-up takes longer
    #[arg(long, value_name = "TIME", default_value = "2h", help_heading = "Each commit")]
    pub setup_timeout: Seconds,
    /// Where commits are checked out [default: one folder for this repository, in the user's cache]
    #[arg(long, value_name = "DIR", help_heading = "Each commit")]
    pub worktree: Option<PathBuf>,
    /// How many times a failed commit is tried again
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = whole(0..=1000u32), help_heading = "Each commit")]
    pub retries: u32,
    /// Finish within this time, including recording and publishing
    #[arg(long, value_name = "TIME", help_heading = "Each commit")]
    pub time_budget: Option<Seconds>,
    /// Send nothing to the search index
    #[arg(long, help_heading = "Search index")]
    pub no_publish: bool,
    #[command(flatten)]
    pub publish: PublishSettings,
    #[command(flatten)]
    pub trends: TrendSettings,
    #[command(flatten)]
    pub baseline: super::history::Baseline,
}

impl NightlySettings {
    /// Rewords those of the suite's flags that mean something else here.
    pub fn reword(flag: Arg) -> Arg {
        match flag.get_id().as_str() {
            "result_dir" => {
                flag.help("Each commit's results and logs go in a folder in it [default: beside the worktree]")
            }
            "dry_run" => flag.help("List the commits that are still to be measured, and change nothing"),
            "db" => flag.help_heading(None),
            id if NOT_NIGHTLYS.contains(&id) => flag.hide(true),
            _ => flag,
        }
    }
}
