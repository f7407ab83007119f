//! One commit's results against the history's latest levels, as for a pull request.

use super::entries::{Addition, Snapshot, TRUNKS};
use super::gate::{self, Gap, Gaps, may_be_loss};
use super::intake::new_series_notes;
use super::measurement::Reading;
use super::trends::{Review, Scope, Trend, followed, pattern, sensitivity_for};
use crate::analysis::{Metric, part_that_moved};
use crate::error::Result;
use crate::results::{Change, Conditions, Gate, Significance, grouped};
use crate::stats::{Interval, Sensitivity, Shift};
use std::collections::{HashMap, HashSet};

pub struct CommitComparison {
    /// The worst first.
    pub rows: Vec<ComparedFigure>,
    pub failures: Vec<String>,
    pub notes: Vec<String>,
    /// What the history's newest commit has, and these results do not.
    lacking: Vec<(Gap, String)>,
}

pub struct ComparedFigure {
    pub test: String,
    pub figure: Metric,
    pub now: Reading,
    /// The code of its first reason, if it is suspect.
    doubt: String,
    method: Option<u32>,
    pub usual: Option<f64>,
    pub shift: Option<Shift>,
    pub outcome: Assessment,
    /// The part of a request's time that moved most since the history's newest commit.
    pub moved: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assessment {
    Worse,
    MethodChanged,
    Better,
    Usual,
    Suspect,
    Unproven,
    NoHistory,
}

impl CommitComparison {
    /// `is_ours` picks the tests of the history that the results should have.
    pub fn of(addition: &Addition, history: &Snapshot, scope: Scope, is_ours: &dyn Fn(&str) -> bool) -> Result<Self> {
        let failing = addition.measurements.iter().filter(|(.., measurement)| measurement.has_errors());
        let failing = HashSet::from_iter(failing.map(|(_, series, _)| series.test.as_str()));
        let review = Review::with_errors_of(history, scope, &failing)?;
        let select = pattern(scope.select)?;
        let selected = addition.measurements.iter().filter(|(_, series, _)| select.is_match(&series.test));
        let mut by_test = HashMap::<&str, Vec<&Trend>>::new();
        review.trends.iter().for_each(|trend| by_test.entry(&trend.series.test).or_default().push(trend));
        let mut pairs: Vec<(ComparedFigure, Option<&Trend>)> = Vec::new();
        for namesakes in grouped(selected, |(_, series, _)| &series.test) {
            let groups = grouped(namesakes, |(_, series, _)| series.id());
            let marks = Conditions::marks(&Vec::from_iter(groups.iter().map(|group| &group[0].1.conditions)));
            for (group, marks) in groups.iter().zip(marks) {
                let series = &group[0].1;
                let repeats = group.iter().map(|(.., measurement)| measurement);
                let test = if marks.is_empty() { series.test.clone() } else { format!("{} ({marks})", series.test) };
                let method = repeats.clone().filter_map(|measurement| measurement.facts.method()).max();
                let doubts = repeats.clone().flat_map(|measurement| &measurement.facts.doubts);
                let doubt = doubts.filter_map(|words| words.split(':').next()).next().unwrap_or_default();
                let limits = group[0].2.facts.goodput_limits.as_deref();
                let reading = |figure: Metric| Reading::of(repeats.clone(), figure);
                for figure in followed(series, &scope.trends.metric, failing.contains(&*series.test), |name| {
                    reading(name).is_some()
                }) {
                    let has_its_limits =
                        |trend: &&Trend| !figure.is_of_limits() || trend.limits.is_none_or(|its| Some(its) == limits);
                    let trends = by_test.get(&*series.test).into_iter().flatten().copied();
                    let trends =
                        trends.filter(|trend| trend.series == series && trend.figure == figure).filter(has_its_limits);
                    let trend = trends.rev().max_by_key(|trend| (TRUNKS.contains(&trend.branch), trend.points.len()));
                    let test = test.clone();
                    let doubt = doubt.into();
                    let outcome = Assessment::NoHistory;
                    let moved = trend.filter(|_| !series.is_of_capacity()).and_then(|trend| {
                        let before = |metric| trend.figure_at(trend.newest_place()?, metric);
                        part_that_moved([&before, &|metric| reading(metric).map(|reading| reading.value)])
                    });
                    let row = |now| ComparedFigure {
                        test,
                        figure,
                        now,
                        doubt,
                        method,
                        usual: None,
                        shift: None,
                        outcome,
                        moved,
                    };
                    pairs.extend(reading(figure).map(|now| (row(now), trend)));
                }
            }
        }
        let sensitivity = Sensitivity { histories: pairs.len().max(1), ..review.sensitivity };
        let mut rows: Vec<ComparedFigure> =
            pairs.into_iter().map(|(row, trend)| row.judged(trend, sensitivity)).collect();
        rows.sort_by_key(|row| row.outcome);
        let failures = addition.failures.iter().map(|failure| format!("Failed: {}", failure.in_words())).collect();
        let notes = new_series_notes(addition, history);
        let lacking = lacking(addition, &review, is_ours);
        Ok(Self { rows, failures, notes, lacking })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.failures.is_empty()
    }

    pub fn has_regressions(&self) -> bool {
        self.rows.iter().any(|row| row.outcome == Assessment::Worse)
    }

    pub fn gaps(&self) -> Gaps {
        let gap = |row: &ComparedFigure| match row.outcome {
            Assessment::MethodChanged => Some((Gap::MethodChanged, row.test.clone())),
            Assessment::Suspect => Some((Gap::Suspect, format!("{}, {} ({})", row.test, row.figure, row.doubt))),
            Assessment::Unproven => Some((Gap::Unproven, format!("{}, {}", row.test, row.figure))),
            Assessment::NoHistory => Some((Gap::NoBaseline, row.test.clone())),
            Assessment::Worse | Assessment::Better | Assessment::Usual => None,
        };
        let lacking = self.lacking.iter().cloned();
        let nothing = self.is_empty().then(|| (Gap::Lacking, "none has a figure to compare".into()));
        Gaps(self.rows.iter().filter_map(gap).chain(lacking).chain(nothing).collect())
    }
}

impl ComparedFigure {
    fn judged(mut self, trend: Option<&Trend>, sensitivity: Sensitivity) -> Self {
        let Some(trend) = trend else { return self };
        self.usual = trend.levels.levels.last().map(|(_, level)| *level).or(trend.points.last().map(|point| point.1));
        self.shift = trend.levels.shift_of(self.now.value, sensitivity);
        let Some((usual, shift)) = self.usual.zip(self.shift) else { return Self { moved: None, ..self } };
        let Reading { value, bounds } = self.now;
        let change =
            Change::from_level(self.figure, [usual, value], Interval { low: shift.low, high: shift.high }, bounds);
        let smallest = sensitivity_for(self.figure, sensitivity).smallest_change;
        let is_loss = change.gate(smallest) == Gate::Shown;
        let is_gain = change.significance() == Significance::Better && change.size().abs() >= smallest;
        let is_open = may_be_loss(&trend.levels, self.figure, bounds, sensitivity);
        let has_new_method = trend.points.last().is_some_and(|point| trend.method_at(point.0) != self.method);
        self.outcome = match () {
            () if is_loss && has_new_method => Assessment::MethodChanged,
            () if is_loss => Assessment::Worse,
            () if is_open && bounds.is_exact() => Assessment::Unproven,
            () if is_open => Assessment::Suspect,
            () if is_gain => Assessment::Better,
            () => Assessment::Usual,
        };
        self.moved.take_if(|_| !is_loss && !is_gain);
        self
    }
}

fn lacking(addition: &Addition, review: &Review, is_ours: &dyn Fn(&str) -> bool) -> Vec<(Gap, String)> {
    let ours = || review.trends.iter().filter(|trend| is_ours(&trend.series.test));
    let has_trunk = ours().any(|trend| TRUNKS.contains(&trend.branch));
    let trends = ours().filter(|trend| !has_trunk || TRUNKS.contains(&trend.branch));
    let newest = trends.clone().filter_map(Trend::newest_place).max();
    // A failure is told by itself.
    let has_failed = |trend: &Trend| {
        addition.failures.iter().any(|failure| failure.test.is_empty() || failure.test == trend.series.test)
    };
    let earlier = Vec::from_iter(trends.filter(|trend| trend.newest_place() == newest && !has_failed(trend)));
    let mut now = Vec::new();
    for (_, series, measurement) in &addition.measurements {
        let figures = Metric::kept().iter().copied().filter(|&figure| measurement.bounds(figure).is_some());
        now.extend(figures.map(|figure| (series, figure)));
    }
    gate::lacking(&earlier, &now)
}

impl Assessment {
    pub fn words(self) -> &'static str {
        match self {
            Self::Worse => "worse",
            Self::MethodChanged => "changed along with tokpace's method, so not judged",
            Self::Better => "better",
            Self::Usual => "not distinguishable",
            Self::Suspect => "suspect, so not judged",
            Self::Unproven => "seemingly worse, so not judged",
            Self::NoHistory => "with too little history",
        }
    }
}
