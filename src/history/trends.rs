//! Each series' figures over the commits of a branch, and the changes in them.

use super::entries::{Acceptance, Commit, FIGURES, Facts, REWRITTEN, Series, Snapshot, median_of};
use super::measurements::Measurements;
use crate::analysis::{Change, Levels, SHORTEST_LEVEL, Sensitivity};
use crate::error::{Error, Result, require};
use crate::report::is_worse;
use crate::settings::{Benchmark, TrendSettings, nearest};
use regex::Regex;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// Of each group, the first that a series has is followed.
const OF_SERVE: &[&[&str]] = &[
    &["output_throughput", "request_throughput"],
    &["median_ttft_ms", "median_e2el_ms"],
    &["median_tpot_ms"],
    &["p99_ttft_ms", "p99_e2el_ms"],
    &["p99_itl_ms"],
];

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
    pub findings: Vec<Finding<'a>>,
    branch: Option<&'a str>,
    /// The places of each branch's commits, in order.
    pub(super) lines: HashMap<&'a str, Vec<usize>>,
}

/// One figure of one series on one branch.
pub struct Trend<'a> {
    pub series: &'a Series,
    /// The test's, with what tells it from its namesakes.
    pub name: String,
    pub branch: &'a str,
    pub figure: &'static str,
    /// The commits' places, and the medians of their repeats.
    pub points: Vec<(usize, f64)>,
    /// These count for nothing.
    pub suspect: Vec<(usize, f64)>,
    pub levels: Levels,
    measurements: &'a Measurements,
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

pub struct Finding<'a> {
    pub trend: usize,
    pub kind: Kind,
    pub change: Change,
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
pub fn followed(benchmark: Benchmark, asked: &[String], has: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let groups: &[&[&str]] = match benchmark {
        _ if !asked.is_empty() => {
            return FIGURES.into_iter().filter(|name| asked.iter().any(|a| a == name) && has(name)).collect();
        }
        Benchmark::Serve => OF_SERVE,
        Benchmark::Latency => &[&["mean_latency_ms"]],
        Benchmark::Throughput => &[&["tokens_per_second"]],
    };
    groups.iter().filter_map(|group| group.iter().copied().find(|name| has(name))).collect()
}

impl Scope<'_> {
    pub fn check(&self) -> Result<()> {
        if let Some(name) = self.trends.metric.iter().find(|name| !FIGURES.contains(&name.as_str())) {
            let advice = nearest(name, FIGURES)
                .map_or(format!("it keeps {}", FIGURES.join(", ")), |meant| format!("did you mean {meant}?"));
            return Err(Error::input(format!("--metric: the history has no figure {name}; {advice}")));
        }
        pattern(self.select).map(drop)
    }
}

impl<'a> Review<'a> {
    pub fn of(history: &'a Snapshot, scope: Scope<'a>) -> Result<Self> {
        scope.check()?;
        let (select, mut trends) = (pattern(scope.select)?, Vec::new());
        let is_wanted = |name: &&str| scope.branch.map_or(!name.ends_with(REWRITTEN), |branch| branch == *name);
        let branches = history.branches().into_iter().filter(is_wanted);
        let lines: Vec<_> = branches.map(|branch| (branch, history.line_of(branch))).collect();
        for (series, measurements) in history.series.iter().filter(|(series, _)| select.is_match(&series.test)) {
            for (branch, line) in &lines {
                let places: Vec<usize> =
                    line.iter().copied().filter(|&at| measurements.at(at).next().is_some()).collect();
                if places.last().is_some_and(|&last| history.commits[last].commit.branch == *branch) {
                    trends.extend(Trend::all(series, measurements, &places, branch, &scope.trends.metric));
                }
            }
        }
        name_apart(&mut trends);
        let histories = trends.iter().filter(|trend| trend.can_be_judged()).count().max(1);
        let sensitivity = Sensitivity { smallest_change: scope.trends.min_change, histories };
        for trend in &mut trends {
            trend.levels = Levels::of(&Vec::from_iter(trend.points.iter().map(|point| point.1)), sensitivity);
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

    fn finding(&self, place: usize, change: &Change) -> Finding<'a> {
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
        let acceptance = self.history.acceptances.iter().filter(covers).max_by_key(|each| !each.reason.is_empty());
        let kind = match acceptance {
            _ if !is_worse(trend.figure, change.shift.size) => Kind::Improvement,
            _ if change.is_undone => Kind::Undone,
            Some(_) => Kind::Accepted,
            None if trend.method_at(after) != trend.method_at(last) => Kind::MethodChanged,
            None => Kind::Regression,
        };
        Finding { trend: place, kind, change: change.clone(), after, likeliest, last, acceptance }
    }

    /// The commit before this one on the trend's branch. `None` also if this one is not on it.
    fn before(&self, trend: &Trend, place: usize) -> Option<usize> {
        let line = &self.lines[trend.branch];
        Some(line[line.binary_search(&place).ok()?.checked_sub(1)?])
    }

    pub fn regressions(&self) -> impl Iterator<Item = &Finding<'a>> + Clone {
        self.findings.iter().filter(|finding| finding.kind == Kind::Regression)
    }

    /// The changes for the worse that may be tokpace's own, and so cannot be judged.
    pub fn method_changes(&self) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(|finding| finding.kind == Kind::MethodChanged)
    }

    pub fn commit(&self, place: usize) -> &'a Commit {
        &self.history.commits[place].commit
    }

    pub fn is_in_scope(&self, commit: &Commit) -> bool {
        self.branch.map_or(!commit.branch.ends_with(REWRITTEN), |branch| branch == commit.branch)
    }

    /// Such as `at 1a2b3c4d "Title"`. It names one commit only where no other can be the cause.
    pub fn culprit(&self, Finding { after, likeliest, last, .. }: &Finding) -> String {
        let (before, commit) = (self.commit(*after), self.commit(*last));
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

    /// What else changed with it, and may be the cause.
    pub fn other_causes(&self, finding: &Finding) -> Vec<String> {
        let facts = |place: usize| {
            let first = self.trends[finding.trend].measurements.at(place).next();
            first.map(|measurement| Facts::clone(&measurement.facts)).unwrap_or_default()
        };
        let named = |facts: Facts| {
            let method = facts.method().map(|version| version.to_string());
            let Facts { engine_version, driver, tokpace_version, caches, .. } = facts;
            [
                ("engine", engine_version),
                ("driver", driver),
                ("tokpace", tokpace_version),
                ("tokpace's method", method),
                ("caches", caches),
            ]
        };
        let pairs = named(facts(finding.after)).into_iter().zip(named(facts(finding.last)));
        let changed = pairs.filter_map(|((what, old), (_, new))| {
            old.zip(new).filter(|(old, new)| old != new).map(|both| (what, both))
        });
        changed.map(|(what, (old, new))| format!("{what} {old} → {new}")).collect()
    }

    /// For the regressions that the commit may have caused, or with none for all that stand.
    pub fn acceptances(&self, commit: Option<&str>, select: Option<&str>, reason: &str) -> Result<Vec<Acceptance>> {
        let named = |id: &str| {
            let starts = self
                .history
                .commits
                .iter()
                .enumerate()
                .filter(|(_, known)| id.len() >= 4 && known.commit.id.starts_with(id));
            let only = <[_; 1]>::try_from(Vec::from_iter(starts)).ok().map(|[(place, _)]| place);
            self.history
                .place_of(id)
                .or(only)
                .ok_or_else(|| Error::input(format!("the history has no one commit {id}")))
        };
        let (named, mut by_commit) = (commit.map(named).transpose()?, BTreeMap::<[usize; 2], Vec<String>>::new());
        let tests = pattern(select)?;
        for finding in self.findings.iter().filter(|finding| finding.kind <= Kind::Accepted) {
            let is_meant =
                named.map_or(finding.kind != Kind::Accepted, |place| finding.after < place && place <= finding.last);
            let (trend, place) = (&self.trends[finding.trend], named.unwrap_or(finding.likeliest));
            if let Some(before) = self.before(trend, place).filter(|_| is_meant && tests.is_match(&trend.series.test)) {
                by_commit.entry([before, place]).or_default().push(trend.key());
            }
        }
        let hint = self.regressions().next().map(|finding| format!("; one stands {}", self.culprit(finding)));
        require!(
            !by_commit.is_empty() || named.is_none(),
            "no regression stands at that commit{}",
            hint.unwrap_or_default()
        );
        let acceptance = |([before, place], covered): ([usize; 2], _)| Acceptance {
            after: self.commit(before).id.clone(),
            commit: self.commit(place).id.clone(),
            select: select.map(String::from),
            covered,
            reason: reason.into(),
        };
        Ok(by_commit.into_iter().map(acceptance).collect())
    }
}

impl<'a> Trend<'a> {
    fn all(
        series: &'a Series,
        measurements: &'a Measurements,
        places: &[usize],
        branch: &'a str,
        asked: &[String],
    ) -> Vec<Self> {
        let points = |figure: &str, is_suspect: bool| -> Vec<(usize, f64)> {
            let median = |place| median_of(measurements.at(place).filter(|m| m.is_suspect() == is_suspect), figure);
            places.iter().filter_map(|place| Some((*place, median(*place).filter(|&figure| figure > 0.0)?))).collect()
        };
        let has = |figure: &str| {
            places.iter().flat_map(|&place| measurements.at(place)).any(|m| m.figures.get(figure) > Some(0.0))
        };
        let trend = |figure| Self {
            series,
            name: series.test.clone(),
            branch,
            figure,
            points: points(figure, false),
            suspect: points(figure, true),
            levels: Levels::default(),
            measurements,
        };
        followed(series.benchmark, asked, has).into_iter().map(trend).collect()
    }

    pub fn can_be_judged(&self) -> bool {
        self.points.len() >= 2 * SHORTEST_LEVEL
    }

    pub fn method_at(&self, place: usize) -> Option<u32> {
        self.measurements.at(place).filter_map(|measurement| measurement.facts.method()).max()
    }

    /// Why its newest result is suspect, if it is.
    pub fn newest_doubt(&self) -> Option<&'a str> {
        let (place, _) = self.suspect.last().filter(|last| self.points.last().is_none_or(|point| point.0 < last.0))?;
        Some(self.measurements.at(*place).flat_map(|m| &m.facts.doubts).next().map_or("", String::as_str))
    }

    fn key(&self) -> String {
        format!("{}/{}", self.series.id(), self.figure)
    }
}

/// Adds the branch where there are several, and to namesakes the conditions in which they differ.
fn name_apart(trends: &mut [Trend]) {
    let has_branches = trends.iter().any(|trend| trend.branch != trends[0].branch);
    let mut namesakes = HashMap::<&str, Vec<&Series>>::new();
    for Trend { series, .. } in trends.iter() {
        let known = namesakes.entry(&series.test).or_default();
        known.extend(known.last().is_none_or(|last| !std::ptr::eq(*last, *series)).then_some(*series));
    }
    for trend in trends {
        let others = &namesakes[trend.series.test.as_str()];
        let own = trend
            .series
            .conditions
            .0
            .iter()
            .filter(|(name, value)| others.iter().any(|s| s.conditions.get(name) != Some(value)));
        let marks = has_branches
            .then(|| trend.branch.into())
            .into_iter()
            .chain(own.map(|(name, value)| format!("{name} {value:.40}")));
        trend
            .name
            .extend(marks.take(4).reduce(|all, mark| format!("{all}, {mark}")).map(|marks| format!(" ({marks})")));
    }
}
