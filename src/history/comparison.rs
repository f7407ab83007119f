//! One commit's results against the history's latest levels, as for a pull request.

use super::entries::{Addition, FIGURES, Reading, Snapshot, TRUNKS};
use super::gate::{self, Gap, Gaps, may_be_loss};
use super::trends::{Review, Scope, Trend, followed, pattern};
use crate::analysis::{Sensitivity, Shift, is_of_limits, is_worse};
use crate::error::Result;
use crate::report::{Conditions, Page, Table, decimal, grouped, percent};
use std::collections::{HashMap, HashSet};

pub struct Comparison {
    rows: Vec<Row>,
    failures: Vec<String>,
    notes: Vec<String>,
    /// What the history's newest commit has, and these results do not.
    lacking: Vec<(Gap, String)>,
}

struct Row {
    test: String,
    figure: &'static str,
    now: Reading,
    /// The code of its first reason, if it is suspect.
    doubt: String,
    method: Option<u32>,
    usual: Option<f64>,
    shift: Option<Shift>,
    outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Worse,
    MethodChanged,
    Better,
    Usual,
    Suspect,
    Unproven,
    NoHistory,
}

impl Comparison {
    /// `is_ours` picks the tests of the history that the results should have.
    pub fn of(addition: &Addition, history: &Snapshot, scope: Scope, is_ours: &dyn Fn(&str) -> bool) -> Result<Self> {
        let failing = addition.measurements.iter().filter(|(.., measurement)| measurement.has_errors());
        let failing = HashSet::from_iter(failing.map(|(_, series, _)| series.test.as_str()));
        let (review, select) = (Review::with_errors_of(history, scope, &failing)?, pattern(scope.select)?);
        let selected = addition.measurements.iter().filter(|(_, series, _)| select.is_match(&series.test));
        let mut by_test = HashMap::<&str, Vec<&Trend>>::new();
        review.trends.iter().for_each(|trend| by_test.entry(&trend.series.test).or_default().push(trend));
        let mut pairs: Vec<(Row, Option<&Trend>)> = Vec::new();
        for namesakes in grouped(selected, |(_, series, _)| &series.test) {
            let groups = grouped(namesakes, |(_, series, _)| series.id());
            let marks = Conditions::marks(&Vec::from_iter(groups.iter().map(|group| &group[0].1.conditions)));
            for (group, marks) in groups.iter().zip(marks) {
                let (series, repeats) = (&group[0].1, group.iter().map(|(.., measurement)| measurement));
                let test = if marks.is_empty() { series.test.clone() } else { format!("{} ({marks})", series.test) };
                let method = repeats.clone().filter_map(|measurement| measurement.facts.method()).max();
                let doubts = repeats.clone().flat_map(|measurement| &measurement.facts.doubts);
                let doubt = doubts.filter_map(|words| words.split(':').next()).next().unwrap_or_default();
                let limits = group[0].2.facts.goodput_limits.as_deref();
                let reading = |figure: &str| Reading::of(repeats.clone(), figure);
                for figure in
                    followed(series.benchmark, &scope.trends.metric, failing.contains(&*series.test), |name| {
                        reading(name).is_some()
                    })
                {
                    let has_its_limits =
                        |trend: &&Trend| !is_of_limits(figure) || trend.limits.is_none_or(|its| Some(its) == limits);
                    let trends = by_test.get(&*series.test).into_iter().flatten().copied();
                    let trends =
                        trends.filter(|trend| trend.series == series && trend.figure == figure).filter(has_its_limits);
                    let trend = trends.rev().max_by_key(|trend| (TRUNKS.contains(&trend.branch), trend.points.len()));
                    let (test, doubt, outcome) = (test.clone(), doubt.into(), Outcome::NoHistory);
                    let row = |now| Row { test, figure, now, doubt, method, usual: None, shift: None, outcome };
                    pairs.extend(reading(figure).map(|now| (row(now), trend)));
                }
            }
        }
        let sensitivity = Sensitivity { histories: pairs.len().max(1), ..review.sensitivity };
        let mut rows: Vec<Row> = pairs.into_iter().map(|(row, trend)| row.judged(trend, sensitivity)).collect();
        rows.sort_by_key(|row| row.outcome);
        let failures = addition.failures.iter().map(|failure| format!("Failed: {}", failure.in_words())).collect();
        let (notes, lacking) = (super::new_series_notes(addition, history), lacking(addition, &review, is_ours));
        Ok(Self { rows, failures, notes, lacking })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.failures.is_empty()
    }

    pub fn has_regressions(&self) -> bool {
        self.rows.iter().any(|row| row.outcome == Outcome::Worse)
    }

    pub fn gaps(&self) -> Gaps {
        let gap = |row: &Row| match row.outcome {
            Outcome::MethodChanged => Some((Gap::MethodChanged, row.test.clone())),
            Outcome::Suspect => Some((Gap::Suspect, format!("{}, {} ({})", row.test, row.figure, row.doubt))),
            Outcome::Unproven => Some((Gap::Unproven, format!("{}, {}", row.test, row.figure))),
            Outcome::NoHistory => Some((Gap::NoBaseline, row.test.clone())),
            Outcome::Worse | Outcome::Better | Outcome::Usual => None,
        };
        let lacking = self.lacking.iter().cloned();
        let nothing = self.is_empty().then(|| (Gap::Lacking, "none has a figure to compare".into()));
        Gaps(self.rows.iter().filter_map(gap).chain(lacking).chain(nothing).collect())
    }

    pub fn page(&self, gaps: &Gaps) -> Page {
        let outcomes = [
            Outcome::Worse,
            Outcome::MethodChanged,
            Outcome::Better,
            Outcome::Usual,
            Outcome::Suspect,
            Outcome::Unproven,
            Outcome::NoHistory,
        ];
        let counts = outcomes.map(|outcome| (outcome, self.rows.iter().filter(|row| row.outcome == outcome).count()));
        let parts = counts
            .iter()
            .filter(|(_, count)| *count > 0)
            .map(|(outcome, count)| format!("{count} {}", outcome.words()));
        let verdict = parts
            .reduce(|all, part| format!("{all}; {part}"))
            .map_or("Nothing was measured.".into(), |all| format!("Figures: {all}."));
        let rows = || self.rows.iter();
        let mut table =
            Table::new("Against the history", "The intervals hold together 95% of the time, if the noise is as usual.");
        table.add("Test", false, rows().map(|row| Some(row.test.clone())));
        table.add("Figure", false, rows().map(|row| Some(row.figure.into())));
        table.add("History", true, rows().map(|row| row.usual.map(decimal)));
        table.add("Now", true, rows().map(|row| Some(decimal(row.now.value))));
        table.add(
            "Change",
            true,
            rows().map(|row| {
                row.usual.map(|usual| percent(if usual == row.now.value { 0.0 } else { row.now.value / usual - 1.0 }))
            }),
        );
        table.add(
            "Interval",
            true,
            rows().map(|row| {
                row.shift.filter(|s| s.size.is_finite()).map(|s| format!("{} to {}", percent(s.low), percent(s.high)))
            }),
        );
        table.add("Verdict", false, rows().map(|row| Some(row.outcome.words().into())));
        Page::new(
            "This commit against the history",
            verdict,
            vec![table],
            [self.failures.clone(), self.notes.clone(), gaps.in_words()].concat(),
        )
    }
}

impl Row {
    fn judged(mut self, trend: Option<&Trend>, sensitivity: Sensitivity) -> Self {
        let Some(trend) = trend else { return self };
        self.usual = trend.levels.levels.last().map(|(_, level)| *level).or(trend.points.last().map(|point| point.1));
        self.shift = trend.levels.shift_of(self.now.value, sensitivity);
        let (levels, figure, bounds) = (&trend.levels, self.figure, self.now.bounds);
        let [Some(at_best), Some(at_worst)] =
            bounds.best_and_worst(figure).map(|end| levels.shift_of(end, sensitivity))
        else {
            return self;
        };
        let is_loss = at_best.is_clear(sensitivity) && is_worse(figure, at_best.size);
        let is_open = may_be_loss(levels, figure, bounds, sensitivity);
        let has_new_method = trend.points.last().is_some_and(|point| trend.method_at(point.0) != self.method);
        self.outcome = match () {
            () if is_loss && has_new_method => Outcome::MethodChanged,
            () if is_loss => Outcome::Worse,
            () if is_open && bounds.is_exact() => Outcome::Unproven,
            () if is_open => Outcome::Suspect,
            () if at_worst.is_clear(sensitivity) => Outcome::Better,
            () => Outcome::Usual,
        };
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
        let figures = FIGURES.into_iter().filter(|figure| measurement.bounds(figure).is_some());
        now.extend(figures.map(|figure| (series, figure)));
    }
    gate::lacking(&earlier, &now)
}

impl Outcome {
    fn words(self) -> &'static str {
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
