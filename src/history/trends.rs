//! Each series' figures over the commits of a branch, and the changes in them.

use super::by_commit::MeasurementsByCommit;
use super::entries::{Acceptance, Commit, REWRITTEN, Series, Snapshot};
use super::measurement::{Facts, Measurement, Reading};
use crate::analysis::{Latency, Metric, Statistic, Total, part_that_moved};
use crate::error::{Error, Result};
use crate::results::{Conditions, grouped};
use crate::settings::{Benchmark, TrendSettings, nearest};
use crate::stats::{ChangePoint, Levels, SHORTEST_LEVEL, Sensitivity, median};
use regex::Regex;
use serde::Serialize;
use std::collections::{HashMap, HashSet};

/// Of each group, the first that a series has is followed.
const OF_SERVE: &[&[Metric]] = &[
    &[Metric::Total(Total::OutputThroughput), Metric::Total(Total::RequestThroughput)],
    &[Latency::Ttft.median(), Latency::E2el.median()],
    &[Latency::Tpot.median()],
    &[Latency::Ttft.percentile(99.0), Latency::E2el.percentile(99.0)],
    &[Latency::Itl.percentile(99.0)],
    &[Metric::Total(Total::RequestGoodput)],
];

/// As a share. It is what a verdict lets pass too.
const NEGLIGIBLE_DOUBT: f64 = 0.01;
const RECENT_POINTS: usize = 5;

/// Each with its commit's place, oldest first.
type ByPlace<T> = Vec<(usize, T)>;

/// Which trends a review has.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub select: Option<&'a str>,
    pub branch: Option<&'a str>,
    pub trends: &'a TrendSettings,
}

pub struct Review<'a> {
    pub history: &'a Snapshot,
    pub trends: Vec<Trend<'a>>,
    pub sensitivity: Sensitivity,
    /// The worst kind first, and by commit within each.
    pub findings: Vec<FoundChange<'a>>,
    branch: Option<&'a str>,
    /// The places of each branch's commits, in order.
    pub lines: HashMap<&'a str, Vec<usize>>,
}

/// One figure of one series on one branch.
pub struct Trend<'a> {
    pub series: &'a Series,
    /// The test's, with what tells it from its namesakes.
    pub name: String,
    pub branch: &'a str,
    pub figure: Metric,
    /// The medians of the commits' repeats. One in doubt counts as the least change that it can be.
    pub points: ByPlace<f64>,
    /// The doubted ones, as they were measured.
    pub suspect: ByPlace<Reading>,
    /// How many have the figure, in doubt or not.
    pub commits: usize,
    /// The `--goodput` limits, for a figure that depends on them.
    pub limits: Option<&'a str>,
    pub levels: Levels,
    measurements: &'a MeasurementsByCommit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Regression,
    /// Worse, but tokpace's method of measuring changed with it, so the figure may only have become right.
    MethodChanged,
    Accepted,
    /// A regression that a later commit has taken back.
    Undone,
    Improvement,
}

pub struct FoundChange<'a> {
    pub trend: usize,
    pub kind: Kind,
    pub change: ChangePoint,
    /// Places of commits: the last that is surely of the old level, the likeliest cause, and the first surely of the new.
    pub after: usize,
    pub likeliest: usize,
    pub last: usize,
    pub acceptance: Option<&'a Acceptance>,
}

pub fn pattern(text: Option<&str>) -> Result<Regex> {
    Regex::new(text.unwrap_or_default()).map_err(|why| Error::input(format!("--select is not a pattern: {why}")))
}

/// The figures to follow, of those that `has` says there are.
pub fn followed(series: &Series, asked: &[String], has_errors: bool, has: impl Fn(Metric) -> bool) -> Vec<Metric> {
    let is_asked = |metric: &Metric| asked.iter().any(|key| Metric::named(key) == Some(*metric));
    let groups: &[&[Metric]] = match series.benchmark {
        // The other figures of searches are at different loads.
        _ if series.is_of_capacity() => {
            let capacity = Some(Total::Capacity.into()).filter(|metric| asked.is_empty() || is_asked(metric));
            return Vec::from_iter(capacity.filter(|&metric| has(metric)));
        }
        _ if !asked.is_empty() => {
            return Metric::kept().iter().copied().filter(|metric| is_asked(metric) && has(*metric)).collect();
        }
        Benchmark::Serve => OF_SERVE,
        Benchmark::Latency => &[&[Metric::Batch(Statistic::Mean)]],
        Benchmark::Throughput => &[&[Metric::Total(Total::TokensPerSecond)]],
    };
    let errors = Some(Total::ErrorRate.into()).filter(|&metric| has_errors && has(metric));
    groups.iter().filter_map(|group| group.iter().copied().find(|&metric| has(metric))).chain(errors).collect()
}

/// A change that is finer than the figure can show is none.
pub fn sensitivity_for(metric: Metric, sensitivity: Sensitivity) -> Sensitivity {
    Sensitivity { smallest_change: sensitivity.smallest_change.max(metric.resolution()), ..sensitivity }
}

impl Scope<'_> {
    pub fn check(&self) -> Result<()> {
        let kept = Vec::from_iter(Metric::kept().iter().map(Metric::to_string));
        if let Some(key) = self.trends.metric.iter().find(|key| !kept.contains(key)) {
            let meant = nearest(key, kept.iter().map(String::as_str));
            let advice =
                meant.map_or(format!("it keeps {}", kept.join(", ")), |meant| format!("did you mean {meant}?"));
            return Err(Error::input(format!("--metric: the history has no figure {key}; {advice}")));
        }
        pattern(self.select).map(drop)
    }
}

impl<'a> Review<'a> {
    pub fn of(history: &'a Snapshot, scope: Scope<'a>) -> Result<Self> {
        Self::with_errors_of(history, scope, &HashSet::new())
    }

    /// It follows the error rate of these tests too, even if they have had no errors yet.
    pub(super) fn with_errors_of(history: &'a Snapshot, scope: Scope<'a>, tests: &HashSet<&str>) -> Result<Self> {
        scope.check()?;
        let select = pattern(scope.select)?;
        let mut trends = Vec::new();
        let is_wanted = |name: &&str| scope.branch.map_or(!name.ends_with(REWRITTEN), |branch| branch == *name);
        let branches = history.branches().into_iter().filter(is_wanted);
        let lines: Vec<_> = branches.map(|branch| (branch, history.line_of(branch))).collect();
        for (series, measurements) in history.series.iter().filter(|(series, _)| select.is_match(&series.test)) {
            for (branch, line) in &lines {
                let places: Vec<usize> =
                    line.iter().copied().filter(|&at| measurements.at(at).next().is_some()).collect();
                if places.last().is_some_and(|&last| history.commits[last].commit.branch == *branch) {
                    let follows_errors = tests.contains(&*series.test);
                    trends.extend(Trend::all(
                        series,
                        measurements,
                        &places,
                        branch,
                        &scope.trends.metric,
                        follows_errors,
                    ));
                }
            }
        }
        name_apart(&mut trends);
        let histories = trends.iter().filter(|trend| trend.can_be_judged()).count().max(1);
        let sensitivity = Sensitivity { smallest_change: scope.trends.min_change, histories };
        for trend in &mut trends {
            trend.levels = Levels::of(
                &Vec::from_iter(trend.points.iter().map(|point| point.1)),
                sensitivity_for(trend.figure, sensitivity),
            );
        }
        let lines = lines.into_iter().collect();
        let mut review = Self { history, trends, sensitivity, findings: Vec::new(), branch: scope.branch, lines };
        let changes =
            review.trends.iter().enumerate().flat_map(|(place, t)| t.levels.changes.iter().map(move |c| (place, c)));
        review.findings = changes.map(|(trend, change)| review.finding(trend, change)).collect();
        // Where all branches are shown, a change is the business of the one that made it.
        review.findings.retain(|finding| {
            scope.branch.is_some()
                || history.commits[finding.likeliest].commit.branch == review.trends[finding.trend].branch
        });
        review.findings.sort_by_key(|finding| (finding.kind, finding.last, finding.after));
        Ok(review)
    }

    fn finding(&self, place: usize, change: &ChangePoint) -> FoundChange<'a> {
        let trend = &self.trends[place];
        let [after, likeliest, last] =
            [*change.between.start(), change.at, *change.between.end()].map(|at| trend.points[at].0);
        let covers = |acceptance: &&Acceptance| {
            let ends = self.history.place_of(&acceptance.after).zip(self.history.place_of(&acceptance.commit));
            let is_selected =
                pattern(acceptance.select.as_deref()).is_ok_and(|select| select.is_match(&trend.series.test));
            // A change's place can move as more is measured. Only one that was seen when it was accepted may move away.
            let was_seen = acceptance.covered.contains(&trend.key());
            ends.filter(|&(_, to)| self.before(trend, to).is_some()).is_some_and(|(from, to)| {
                (is_selected && from < likeliest && likeliest <= to) || (was_seen && from < last && after < to)
            })
        };
        // The newest reason holds.
        let covering = self.history.acceptances.iter().filter(covers);
        let acceptance =
            covering.max_by_key(|each| (each.turn, !each.reason.is_empty())).filter(|each| !each.is_withdrawal);
        let kind = match acceptance {
            _ if !trend.figure.is_worse(change.shift.size) => Kind::Improvement,
            _ if change.is_undone => Kind::Undone,
            Some(_) => Kind::Accepted,
            None if trend.method_at(after) != trend.method_at(last) => Kind::MethodChanged,
            None => Kind::Regression,
        };
        FoundChange { trend: place, kind, change: change.clone(), after, likeliest, last, acceptance }
    }

    /// The commit before this one on the trend's branch. `None` also if this one is not on it.
    pub(super) fn before(&self, trend: &Trend, place: usize) -> Option<usize> {
        let line = &self.lines[trend.branch];
        Some(line[line.binary_search(&place).ok()?.checked_sub(1)?])
    }

    pub fn regressions(&self) -> impl Iterator<Item = &FoundChange<'a>> + Clone {
        self.findings.iter().filter(|finding| finding.kind == Kind::Regression)
    }

    /// The changes for the worse that may be tokpace's own, and so cannot be judged.
    pub fn method_changes(&self) -> impl Iterator<Item = &FoundChange<'a>> {
        self.findings.iter().filter(|finding| finding.kind == Kind::MethodChanged)
    }

    pub fn commit(&self, place: usize) -> &'a Commit {
        &self.history.commits[place].commit
    }

    pub fn is_in_scope(&self, commit: &Commit) -> bool {
        self.branch.map_or(!commit.branch.ends_with(REWRITTEN), |branch| branch == commit.branch)
    }

    /// Such as `at 1a2b3c4d "Title"`. It names one commit only where no other can be the cause.
    pub fn culprit(&self, FoundChange { after, likeliest, last, .. }: &FoundChange) -> String {
        let before = self.commit(*after);
        let commit = self.commit(*last);
        let is_next = commit.parent.as_ref().map(|parent| super::entries::is_same_commit(parent, &before.id));
        match is_next {
            Some(true) => format!("at {}", commit.in_words()),
            None if last - after == 1 => {
                format!("at {}, or a commit since {} that was not measured", commit.in_words(), before.short_id())
            }
            _ if likeliest == last => format!("after {}, up to {}", before.short_id(), commit.in_words()),
            _ => format!(
                "after {}, up to {}; likeliest by {}",
                before.short_id(),
                commit.short_id(),
                self.commit(*likeliest).in_words()
            ),
        }
    }

    /// The part of a request's time that moved most.
    pub fn moved_part(&self, finding: &FoundChange) -> Option<String> {
        let trend = Some(&self.trends[finding.trend]).filter(|trend| !trend.series.is_of_capacity())?;
        let [before, after] = [finding.after, finding.last].map(|place| move |metric| trend.figure_at(place, metric));
        part_that_moved([&before, &after])
    }

    /// What else changed with it, and may be the cause.
    pub fn other_causes(&self, finding: &FoundChange) -> Vec<String> {
        let facts = |place: usize| {
            let first = self.trends[finding.trend].measurements.at(place).next();
            first.map(|measurement| Facts::clone(&measurement.facts)).unwrap_or_default()
        };
        let named = |facts: Facts| {
            let method = facts.method().map(|version| version.to_string());
            let Facts { engine_version, driver, tokpace_version, caches, metadata, .. } = facts;
            let pairs = metadata.iter().map(|(key, value)| format!("{key}={value:.40}"));
            [
                ("engine", engine_version),
                ("driver", driver),
                ("tokpace", tokpace_version),
                ("tokpace's method", method),
                ("caches", caches),
                ("metadata", pairs.reduce(|all, pair| format!("{all} {pair}"))),
            ]
        };
        let pairs = named(facts(finding.after)).into_iter().zip(named(facts(finding.last)));
        let changed = pairs.filter_map(|((what, old), (_, new))| {
            old.zip(new).filter(|(old, new)| old != new).map(|both| (what, both))
        });
        changed.map(|(what, (old, new))| format!("{what} {old} → {new}")).collect()
    }
}

impl<'a> Trend<'a> {
    fn all(
        series: &'a Series,
        measurements: &'a MeasurementsByCommit,
        places: &[usize],
        branch: &'a str,
        asked: &[String],
        follows_errors: bool,
    ) -> Vec<Self> {
        let all = || places.iter().flat_map(|&place| measurements.at(place));
        let has = |figure: Metric| all().any(|measurement| measurement.bounds(figure).is_some());
        let trend = |figure: Metric| {
            // A count within other limits is another figure. Those from before limits were stored may have had any.
            let limits_of =
                |one: &'a Measurement| one.facts.goodput_limits.as_deref().filter(|_| figure.is_of_limits());
            let limits = all().filter_map(limits_of).last();
            let have_changed = all().filter_map(limits_of).any(|other| Some(other) != limits);
            let repeats = |place| measurements.at(place).filter(move |&one| !have_changed || limits_of(one) == limits);
            let readings = places.iter().filter_map(|&place| Some((place, Reading::of(repeats(place), figure)?)));
            let readings = Vec::from_iter(readings);
            let commits = readings.len();
            let (points, suspect) = points_of(readings);
            let name = series.test.clone();
            let levels = Levels::default();
            Self { series, name, branch, figure, points, suspect, commits, limits, levels, measurements }
        };
        followed(series, asked, follows_errors || all().any(Measurement::has_errors), has)
            .into_iter()
            .map(trend)
            .collect()
    }

    /// Of the newest commit that has the figure.
    pub fn newest_place(&self) -> Option<usize> {
        self.points.last().map(|point| point.0).max(self.suspect.last().map(|point| point.0))
    }

    pub fn can_be_judged(&self) -> bool {
        self.points.len() >= 2 * SHORTEST_LEVEL
    }

    /// Any figure of its series at one commit.
    pub(super) fn figure_at(&self, place: usize, metric: Metric) -> Option<f64> {
        Reading::of(self.measurements.at(place), metric).map(|reading| reading.value)
    }

    pub fn method_at(&self, place: usize) -> Option<u32> {
        self.measurements.at(place).filter_map(|measurement| measurement.facts.method()).max()
    }

    /// The first reason why a commit's result is suspect.
    pub fn doubt_at(&self, place: usize) -> &'a str {
        self.measurements.at(place).flat_map(|one| &one.facts.doubts).next().map_or("", String::as_str)
    }

    pub(super) fn key(&self) -> String {
        format!("{}/{}", self.series.id(), self.figure)
    }
}

/// The points that count, and the doubted readings. So a change counts as far as it is larger than its doubt.
fn points_of(readings: ByPlace<Reading>) -> (ByPlace<f64>, ByPlace<Reading>) {
    let mut points = Vec::new();
    let mut doubted = Vec::new();
    let mut sure = Vec::new();
    for (place, reading @ Reading { value, bounds }) in readings {
        if bounds.is_exact() || bounds.most - bounds.least <= value * NEGLIGIBLE_DOUBT {
            points.push((place, value));
            sure.push(value);
            continue;
        }
        doubted.push((place, reading));
        let counted = match median(&mut sure[sure.len().saturating_sub(RECENT_POINTS)..].to_vec()) {
            // One that may be just as usual shows nothing, and would only make the noise seem less.
            Some(usual) => Some(usual.clamp(bounds.least, bounds.most)).filter(|&nearest| nearest != usual),
            None => (bounds.least > 0.0 && bounds.most.is_finite()).then_some(value),
        };
        points.extend(counted.map(|figure| (place, figure)));
    }
    (points, doubted)
}

/// Adds the branch where there are several, and to namesakes the conditions in which they differ.
fn name_apart(trends: &mut [Trend]) {
    let has_branches = trends.iter().any(|trend| trend.branch != trends[0].branch);
    for namesakes in grouped(trends, |trend| trend.series.test.clone()) {
        let by_series = grouped(namesakes, |trend| std::ptr::from_ref(trend.series));
        let marks = Conditions::marks(&Vec::from_iter(by_series.iter().map(|trends| &trends[0].series.conditions)));
        for (trends, marks) in by_series.into_iter().zip(marks) {
            for trend in trends {
                let parts =
                    [if has_branches { trend.branch } else { "" }, &marks].into_iter().filter(|part| !part.is_empty());
                let words = Vec::from_iter(parts).join(", ");
                trend.name.extend((!words.is_empty()).then(|| format!(" ({words})")));
            }
        }
    }
}
