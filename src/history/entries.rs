//! What a history holds.

use super::measurements::Measurements;
use crate::analysis::{Bounds, Doubts, FEWEST_EVENTS, is_measured, median};
use crate::hub::short_hash;
use crate::report::{Conditions, Metadata, Trust, first_method_version, without_log};
use crate::settings::Benchmark;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Those that are kept of a result.
pub const FIGURES: [&str; 30] = [
    "request_throughput",
    "request_goodput",
    "output_throughput",
    "total_token_throughput",
    "requests_per_second",
    "tokens_per_second",
    "mean_ttft_ms",
    "median_ttft_ms",
    "p99_ttft_ms",
    "mean_tpot_ms",
    "median_tpot_ms",
    "p99_tpot_ms",
    "mean_itl_ms",
    "median_itl_ms",
    "p99_itl_ms",
    "mean_e2el_ms",
    "median_e2el_ms",
    "p99_e2el_ms",
    "mean_latency_ms",
    "p10_latency_ms",
    "p25_latency_ms",
    "median_latency_ms",
    "p75_latency_ms",
    "p90_latency_ms",
    "p99_latency_ms",
    "peak_memory_mib",
    "joules_per_output_token",
    "startup_s",
    "error_rate",
    "failed",
];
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

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Figures {
    /// A bit for each of `FIGURES`.
    known: u32,
    values: Box<[f64]>,
}

#[derive(Debug, Clone)]
pub struct Measurement {
    /// Of its result, so that it is stored once.
    pub digest: Box<str>,
    pub verdict: Trust,
    pub figures: Figures,
    /// Shared by those that have the same.
    pub facts: Rc<Facts>,
}

/// What is known of a measurement, and may change within its series.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub engine_version: Option<String>,
    pub tokpace_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method_version: Option<u32>,
    pub driver: Option<String>,
    /// A number, or `inf`.
    pub request_rate: Option<String>,
    pub device: Option<String>,
    pub tp: Option<u32>,
    /// How earlier prompts were kept out of the cache.
    pub caches: Option<String>,
    /// Its verdict's reasons in words, each after its code and a colon.
    pub doubts: Vec<String>,
    /// Their sizes, where they gave any.
    #[serde(skip_serializing_if = "Doubts::is_empty")]
    pub doubt_ranges: Doubts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goodput_limits: Option<String>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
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
    pub series: Vec<(Series, Measurements)>,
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
        crate::error::printable(&format!("{}{title}", self.short_id()))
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

    pub fn id(&self) -> String {
        short_hash(&json!([self.test, self.benchmark, self.conditions]).to_string())
    }
}

impl Figures {
    pub fn of(figure: impl Fn(&'static str) -> Option<f64>) -> Self {
        let all = FIGURES.map(|name| figure(name).filter(|figure| figure.is_finite()));
        let known = all.iter().rfold(0, |later, figure| later << 1 | u32::from(figure.is_some()));
        // A copy, since shrinking in place leaves holes in the heap.
        Self { known, values: Vec::from_iter(all.into_iter().flatten()).as_slice().into() }
    }

    /// Each figure's median.
    pub fn of_repeats<'a>(repeats: impl Iterator<Item = &'a Measurement> + Clone) -> Self {
        Self::of(|name| median_of(repeats.clone(), name))
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.named().find(|(known, _)| *known == name).map(|(_, figure)| figure)
    }

    fn named(&self) -> impl Iterator<Item = (&'static str, f64)> {
        const { assert!(FIGURES.len() <= u32::BITS as usize) };
        let places = (0..FIGURES.len()).filter(|place| self.known >> place & 1 == 1);
        places.map(|place| FIGURES[place]).zip(self.values.iter().copied())
    }
}

/// One commit's figure in one series.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub value: f64,
    pub bounds: Bounds,
}

impl Reading {
    /// The median of the repeats that no doubt touches, or else of all.
    pub fn of<'a>(repeats: impl Iterator<Item = &'a Measurement>, figure: &str) -> Option<Self> {
        let one =
            |repeat: &Measurement| Some(Self { value: repeat.figures.get(figure)?, bounds: repeat.bounds(figure)? });
        let mut all = Vec::from_iter(repeats.filter_map(one));
        if all.iter().any(|one| one.bounds.is_exact()) {
            all.retain(|one| one.bounds.is_exact());
        }
        let middle = |part: fn(&Self) -> f64| median(&mut Vec::from_iter(all.iter().map(part)));
        let bounds = Bounds { least: middle(|one| one.bounds.least)?, most: middle(|one| one.bounds.most)? };
        Some(Self { value: middle(|one| one.value)?, bounds })
    }
}

fn median_of<'a>(repeats: impl Iterator<Item = &'a Measurement>, figure: &str) -> Option<f64> {
    median(&mut repeats.filter_map(|measurement| measurement.figures.get(figure)).collect::<Vec<_>>())
}

impl Serialize for Figures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.named())
    }
}

impl<'de> Deserialize<'de> for Figures {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<String, f64>::deserialize(deserializer).map(|all| Self::of(|name| all.get(name).copied()))
    }
}

impl Facts {
    /// `None` unless tokpace's own client measured it. Only then is anything known of the caches.
    pub fn method(&self) -> Option<u32> {
        self.method_version.or(self.caches.as_ref().map(|_| first_method_version()))
    }
}

impl Measurement {
    pub fn is_suspect(&self) -> bool {
        self.verdict == Trust::Suspect
    }

    pub fn has_errors(&self) -> bool {
        self.figures.get("failed") >= Some(FEWEST_EVENTS)
    }

    /// Where the true figure lies. `None` if it was not measured.
    pub fn bounds(&self, figure: &str) -> Option<Bounds> {
        let value = self.figures.get(figure).filter(|&value| is_measured(figure, value))?;
        if !self.is_suspect() {
            return Some(Bounds::exactly(value));
        }
        let mut doubts = self.facts.doubt_ranges.clone();
        let codes = self.facts.doubts.iter().map(|words| words.split(':').next().unwrap_or_default());
        // One from a search index has no reasons, and so may have any.
        codes
            .chain(self.facts.doubts.is_empty().then_some(""))
            .for_each(|code| _ = doubts.0.entry(code.into()).or_default());
        Some(doubts.bounds(figure, value))
    }
}

impl Failure {
    pub fn whole(reason: impl Into<String>) -> Self {
        Self { test: String::new(), reason: reason.into() }
    }

    pub fn in_words(&self) -> String {
        let colon = if self.test.is_empty() { "" } else { ": " };
        crate::error::printable(&format!("{}{colon}{:.300}", self.test, without_log(&self.reason)))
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
