//! What a history holds.

use super::by_commit::MeasurementsByCommit;
use super::measurement::Measurement;
use crate::hub::short_hash;
use crate::results::{CAPACITY_OF, Conditions};
use crate::settings::Benchmark;
use crate::words::{printable, without_log};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

/// The method of what escli uploaded.
pub const ESCLI: &str = "vllm bench, through escli";
pub const DEFAULT_BRANCH: &str = "main";
/// Other branches start from one of these.
pub const TRUNKS: [&str; 2] = [DEFAULT_BRANCH, "master"];
/// After the name of its branch, for a commit that a force-push has taken away.
pub const REWRITTEN: &str = " (rewritten)";

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Commit {
    pub id: String,
    #[serde(serialize_with = "as_text")]
    pub time: Timestamp,
    pub title: String,
    pub branch: String,
    pub tags: Vec<String>,
    /// The commit before it, of those that are to be measured.
    pub parent: Option<String>,
    /// How many commits lead up to it. Unlike times, these always rise.
    pub depth: Option<i64>,
}

/// One test under the same conditions.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Series {
    pub test: String,
    pub benchmark: Benchmark,
    pub conditions: Conditions,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The result's name. Empty where the commit failed as a whole.
    pub test: String,
    pub reason: String,
}

/// The nightly loop's tries at a commit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    pub count: u32,
    /// A hash of the suite and the set-up. The count starts anew with another.
    pub recipe: String,
    pub took_s: Option<f64>,
    /// It was at only some of the suite's tests.
    pub is_partial: bool,
    /// It had a whole time budget, and did not end.
    pub is_cut: bool,
}

/// What one transaction adds for a commit.
#[derive(Debug, Clone, Default)]
pub struct Addition {
    pub commit: Commit,
    /// With their results' names.
    pub measurements: Vec<(String, Series, Measurement)>,
    pub failures: Vec<Failure>,
    /// With one, an earlier failure of the whole commit no longer counts.
    pub attempt: Option<Attempt>,
    /// It takes the place of the commit's failures, and of its measurements in the same series.
    pub replaces: bool,
}

/// The regressions in a range of commits that someone has accepted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    /// The commit that was measured before the accepted one.
    pub after: String,
    pub commit: String,
    /// A pattern, for only some tests.
    pub select: Option<String>,
    /// The series and figures that had a regression there, as `id/figure`.
    pub covered: Vec<String>,
    pub reason: String,
    /// It takes earlier ones back. Deleting those would not do, since a search index may bring them again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawal: bool,
    /// Of those that cover a regression, the highest holds. It is unset until the first withdrawal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u32>,
}

#[derive(Debug, Clone, Default)]
pub struct Known {
    pub commit: Commit,
    pub failures: Vec<Failure>,
    pub attempt: Attempt,
    /// escli's mark for a commit that is not to be measured.
    pub is_skipped: bool,
}

/// A whole history, read at one moment.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// By branch, each after the one that it starts from, and oldest first in each.
    pub commits: Vec<Known>,
    pub series: Vec<(Series, MeasurementsByCommit)>,
    pub acceptances: Vec<Acceptance>,
}

fn as_text<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

impl Commit {
    pub fn short_id(&self) -> &str {
        short_id(&self.id)
    }

    pub fn in_words(&self) -> String {
        let title = if self.title.is_empty() { String::new() } else { format!(" \"{:.100}\"", self.title) };
        printable(&format!("{}{title}", self.short_id()))
    }
}

/// A name that is no hash stays whole.
pub fn short_id(id: &str) -> &str {
    id.get(..8).filter(|_| is_hash(id)).unwrap_or(id)
}

fn is_hash(id: &str) -> bool {
    id.len() >= 7 && id.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Either may be cut short.
pub fn is_same_commit(one: &str, other: &str) -> bool {
    one == other || (is_hash(one) && is_hash(other) && (one.starts_with(other) || other.starts_with(one)))
}

impl Series {
    pub fn is_esclis(&self) -> bool {
        self.conditions.get("method") == Some(ESCLI)
    }

    /// Whether its results are searches for the highest load.
    pub fn is_of_capacity(&self) -> bool {
        self.conditions.get(CAPACITY_OF).is_some()
    }

    pub fn id(&self) -> String {
        short_hash(&json!([self.test, self.benchmark, self.conditions]).to_string())
    }
}

impl Failure {
    pub fn whole(reason: impl Into<String>) -> Self {
        Self { test: String::new(), reason: reason.into() }
    }

    pub fn in_words(&self) -> String {
        let colon = if self.test.is_empty() { "" } else { ": " };
        printable(&format!("{}{colon}{:.300}", self.test, without_log(&self.reason)))
    }
}

impl Snapshot {
    /// Oldest first.
    pub fn branches(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.commits.iter().map(|known| known.commit.branch.as_str()).collect();
        names.dedup();
        names
    }

    /// The places of the branch's own commits, after those that it has from the branches that it starts from.
    pub fn line_of(&self, branch: &str) -> Vec<usize> {
        let is_on = |branch: &str, place: usize| self.commits[place].commit.branch == branch;
        let mut line: Vec<usize> = (0..self.commits.len()).filter(|&place| is_on(branch, place)).collect();
        let fork = |first: usize| self.place_of(self.commits[first].commit.parent.as_ref()?).filter(|&at| at < first);
        while let Some(fork) = line.first().and_then(|&first| fork(first)) {
            line.splice(..0, (0..=fork).filter(|&place| is_on(&self.commits[fork].commit.branch, place)));
        }
        line
    }

    pub fn place_of(&self, id: &str) -> Option<usize> {
        let ids = || self.commits.iter().map(|known| &known.commit.id);
        ids().position(|known| known == id).or_else(|| ids().position(|known| is_same_commit(known, id)))
    }
}
