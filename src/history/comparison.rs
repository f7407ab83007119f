//! One commit's results against the history's latest levels, as for a pull request.

use super::entries::{Addition, Figures, Snapshot, TRUNKS};
use super::trends::{Review, Scope, Trend, followed, pattern};
use crate::analysis::{Sensitivity, Shift};
use crate::error::Result;
use crate::report::{Page, Table, decimal, grouped, is_worse, percent};
use std::collections::HashMap;

pub struct Comparison {
    rows: Vec<Row>,
    failures: Vec<String>,
    notes: Vec<String>,
}

struct Row {
    test: String,
    figure: &'static str,
    now: f64,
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
    NoHistory,
}

impl Comparison {
    pub fn of(addition: &Addition, history: &Snapshot, scope: Scope) -> Result<Self> {
        let (review, select) = (Review::of(history, scope)?, pattern(scope.select)?);
        let selected = addition.measurements.iter().filter(|(_, series, _)| select.is_match(&series.test));
        let mut by_test = HashMap::<&str, Vec<&Trend>>::new();
        review.trends.iter().for_each(|trend| by_test.entry(&trend.series.test).or_default().push(trend));
        let mut pairs: Vec<(Row, Option<&Trend>)> = Vec::new();
        for group in grouped(selected, |(_, series, _)| series.id()) {
            let (series, repeats) = (&group[0].1, group.iter().map(|(.., measurement)| measurement));
            let is_suspect = repeats.clone().all(|measurement| measurement.is_suspect());
            let method = repeats.clone().filter_map(|measurement| measurement.facts.method()).max();
            let figures = Figures::of_repeats(repeats.filter(|measurement| measurement.is_suspect() == is_suspect));
            for figure in followed(series.benchmark, &scope.trends.metric, |name| figures.get(name) > Some(0.0)) {
                let namesakes = by_test.get(&*series.test).into_iter().flatten().copied();
                let trends = namesakes.filter(|trend| trend.series == series && trend.figure == figure);
                let outcome = if is_suspect { Outcome::Suspect } else { Outcome::NoHistory };
                let now = figures.get(figure).unwrap_or_default();
                let row = Row { test: series.test.clone(), figure, now, method, usual: None, shift: None, outcome };
                pairs
                    .push((row, trends.rev().max_by_key(|trend| (TRUNKS.contains(&trend.branch), trend.points.len()))));
            }
        }
        let sensitivity = Sensitivity { histories: pairs.len().max(1), ..review.sensitivity };
        let mut rows: Vec<Row> = pairs.into_iter().map(|(row, trend)| row.judged(trend, sensitivity)).collect();
        rows.sort_by_key(|row| row.outcome);
        let failures = addition.failures.iter().map(|failure| format!("Failed: {}", failure.in_words())).collect();
        Ok(Self { rows, failures, notes: super::new_series_notes(addition, history) })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.failures.is_empty()
    }

    pub fn has_regressions(&self) -> bool {
        self.rows.iter().any(|row| row.outcome == Outcome::Worse)
    }

    /// Whether a figure is worse that the history has by another version of tokpace's method.
    pub fn has_method_changes(&self) -> bool {
        self.rows.iter().any(|row| row.outcome == Outcome::MethodChanged)
    }

    pub fn page(&self) -> Page {
        let outcomes = [
            Outcome::Worse,
            Outcome::MethodChanged,
            Outcome::Better,
            Outcome::Usual,
            Outcome::Suspect,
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
        table.add("Now", true, rows().map(|row| Some(decimal(row.now))));
        table.add("Change", true, rows().map(|row| row.usual.map(|usual| percent(row.now / usual - 1.0))));
        table.add(
            "Interval",
            true,
            rows().map(|row| row.shift.map(|s| format!("{} to {}", percent(s.low), percent(s.high)))),
        );
        table.add("Verdict", false, rows().map(|row| Some(row.outcome.words().into())));
        Page::new(
            "This commit against the history",
            verdict,
            vec![table],
            [self.failures.clone(), self.notes.clone()].concat(),
        )
    }
}

impl Row {
    fn judged(mut self, trend: Option<&Trend>, sensitivity: Sensitivity) -> Self {
        let Some(trend) = trend else { return self };
        self.usual = trend.levels.levels.last().map(|(_, level)| *level).or(trend.points.last().map(|point| point.1));
        self.shift = trend.levels.shift_of(self.now, sensitivity);
        if let Some(shift) = self.shift.filter(|_| self.outcome != Outcome::Suspect) {
            let is_clear = shift.low * shift.high > 0.0 && shift.size.abs() >= sensitivity.smallest_change;
            self.outcome = match is_worse(self.figure, shift.size) {
                _ if !is_clear => Outcome::Usual,
                true if trend.points.last().is_some_and(|point| trend.method_at(point.0) != self.method) => {
                    Outcome::MethodChanged
                }
                true => Outcome::Worse,
                false => Outcome::Better,
            };
        }
        self
    }
}

impl Outcome {
    fn words(self) -> &'static str {
        match self {
            Self::Worse => "worse",
            Self::MethodChanged => "changed along with tokpace's method, so not judged",
            Self::Better => "better",
            Self::Usual => "not distinguishable",
            Self::Suspect => "suspect, so not judged",
            Self::NoHistory => "with too little history",
        }
    }
}
