//! What keeps a history's check from passing, short of a regression: all that it could not judge.

use super::entries::{Failure, Series, TRUNKS};
use super::trends::{Review, Trend, sensitivity_for};
use crate::analysis::{Bounds, Metric};
use crate::results::{VARIANT_PREFIX, grouped};
use crate::stats::{Levels, SHORTEST_LEVEL, Sensitivity, Shift};
use indexmap::IndexSet;
use std::collections::HashMap;

const MOST_NAMED: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Gap {
    Failed,
    Lacking,
    Suspect,
    Unconfirmed,
    Unproven,
    DoubtedHistory,
    MethodChanged,
    NoBaseline,
}

/// Each gap, with the test or commit that has it.
#[derive(Default)]
pub struct Gaps(pub Vec<(Gap, String)>);

impl Gaps {
    pub fn allowing(mut self, missing_baseline: bool) -> Self {
        self.0.retain(|(gap, _)| !missing_baseline || *gap != Gap::NoBaseline);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A sentence for each kind: what could not be judged, and what that needs.
    pub fn in_words(&self) -> Vec<String> {
        let mut kinds = grouped(&self.0, |(gap, _)| *gap);
        kinds.sort_by_key(|same| same[0].0);
        let sentence = |same: Vec<&(Gap, String)>| {
            let names = IndexSet::<&str>::from_iter(same.iter().map(|(_, name)| name.as_str()));
            let more =
                names.len().checked_sub(MOST_NAMED).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
            let (why, need) = same[0].0.words();
            let listed = Vec::from_iter(names.into_iter().take(MOST_NAMED)).join("; ");
            format!("Not judged, as {why}: {listed}{}. {need}.", more.unwrap_or_default())
        };
        kinds.into_iter().map(sentence).collect()
    }
}

impl Gap {
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Failed => ("the newest commit failed", "Mend it, and measure it again"),
            Self::Lacking => ("the newest results lack it", "Measure it, or leave it out with --select or --metric"),
            Self::Suspect => {
                ("the newest result is suspect, and may hide a loss", "Remove the cause, and measure it again")
            }
            Self::Unconfirmed => (
                "the newest commits seem worse, which is not yet certain",
                "Further commits will tell, and measuring them again (--again) clears a fluke",
            ),
            Self::Unproven => {
                ("it seems worse, but the history is too short to be sure", "Measure more of the commits before it")
            }
            Self::DoubtedHistory => {
                ("too many of its earlier results are suspect", "Remove the cause, and measure those again (--again)")
            }
            Self::MethodChanged => {
                ("tokpace's method changed with it", "Measure the commits before it again (--again), or accept it")
            }
            Self::NoBaseline => ("there is too little history", "For a first run, give --allow-missing-baseline"),
        }
    }
}

/// Whether a figure may truly be worse than the last level, given its doubt and how little of the noise is known.
pub fn may_be_loss(levels: &Levels, figure: Metric, bounds: Bounds, sensitivity: Sensitivity) -> bool {
    let sensitivity = sensitivity_for(figure, sensitivity);
    let [_, worst] = bounds.best_and_worst(figure);
    let is_loss = |shift: Shift| shift.is_clear(sensitivity) && figure.is_worse(shift.size);
    worst.is_infinite() || levels.seeming_shift_of(worst, sensitivity).is_none_or(is_loss)
}

/// Of the earlier trends, those that nothing takes the place of. `now` has each series and figure that was measured.
pub fn lacking(earlier: &[&Trend], now: &[(&Series, Metric)]) -> Vec<(Gap, String)> {
    let mut by_test = HashMap::<&str, Vec<(&Series, Metric)>>::new();
    now.iter().for_each(|&(series, figure)| by_test.entry(&series.test).or_default().push((series, figure)));
    let without_variant = |series: &Series| {
        let mut conditions = series.conditions.clone();
        conditions.0.retain(|name, _| !name.starts_with(VARIANT_PREFIX));
        conditions
    };
    let lack = |trend: &&Trend| {
        let Some(namesakes) = by_test.get(&*trend.series.test) else { return Some(trend.name.clone()) };
        let has = |is_meant: &dyn Fn(&Series, Metric) -> bool| {
            namesakes.iter().any(|(series, figure)| is_meant(series, *figure))
        };
        let is_variant = |series: &Series| without_variant(series) != series.conditions;
        match () {
            () if has(&|series, figure| series == trend.series && figure == trend.figure) => None,
            () if has(&|series, _| series == trend.series) => Some(format!("{}, {}", trend.name, trend.figure)),
            // Under other conditions, such as another machine, it is a series of its own.
            () => (is_variant(trend.series)
                && has(&|series, _| without_variant(series) == without_variant(trend.series)))
            .then(|| trend.name.clone()),
        }
    };
    earlier.iter().filter_map(lack).map(|name| (Gap::Lacking, name)).collect()
}

impl Review<'_> {
    /// At the newest commit of each branch that is in use. `is_ours` picks the tests and results that it is about.
    pub fn gaps(&self, is_ours: &dyn Fn(&str) -> bool) -> Gaps {
        let mut gaps = Vec::from_iter(
            self.method_changes().map(|found| (Gap::MethodChanged, self.trends[found.trend].name.clone())),
        );
        let branches = self.branches_in_use();
        if branches.is_empty() {
            gaps.push((Gap::NoBaseline, "no commit has been measured".into()));
        }
        for branch in branches {
            let trends = self.trends.iter().filter(|trend| trend.branch == branch && is_ours(&trend.series.test));
            let trends = Vec::from_iter(trends);
            let newest = trends.iter().filter_map(|trend| trend.newest_place()).max();
            let is_our_failure = |failure: &Failure| failure.test.is_empty() || is_ours(&failure.test);
            let since = self.lines[branch].iter().filter(|&&place| Some(place) >= newest);
            let failed = since.filter(|&&place| self.history.commits[place].failures.iter().any(is_our_failure));
            gaps.extend(failed.rev().map(|&place| (Gap::Failed, self.commit(place).in_words())));
            if newest.is_none() {
                gaps.push((Gap::NoBaseline, format!("no commit of {branch} has been measured")));
            }

            let (current, older): (Vec<&Trend>, Vec<_>) =
                trends.iter().partition(|trend| trend.newest_place() == newest);
            gaps.extend(current.iter().filter_map(|trend| self.gap_of(trend)));
            // A test that has been gone for longer was given up.
            let places = current.iter().flat_map(|trend| trend.points.iter().rev().take(2).map(|point| Some(point.0)));
            let before =
                places.chain(older.iter().map(|trend| trend.newest_place())).filter(|&place| place < newest).max();
            let earlier = Vec::from_iter(older.into_iter().filter(|trend| Some(trend.newest_place()) == before));
            gaps.extend(lacking(&earlier, &Vec::from_iter(current.iter().map(|trend| (trend.series, trend.figure)))));
        }
        Gaps(gaps)
    }

    /// The main ones, and the one with the newest commit. One that was left behind must not fail every later check.
    fn branches_in_use(&self) -> Vec<&str> {
        let commits = self.history.commits.iter().map(|known| &known.commit);
        let newest = commits.filter(|commit| self.is_in_scope(commit)).max_by_key(|commit| (commit.time, commit.depth));
        let is_in_use =
            |branch: &&str| TRUNKS.contains(branch) || newest.is_some_and(|commit| commit.branch == *branch);
        self.history.branches().into_iter().filter(|branch| self.lines.contains_key(branch)).filter(is_in_use).collect()
    }

    fn gap_of(&self, trend: &Trend) -> Option<(Gap, String)> {
        let Trend { name, figure, levels, .. } = trend;
        let doubted = trend.suspect.last().filter(|(place, _)| Some(*place) == trend.newest_place());
        let is_new = trend.commits < 2 * SHORTEST_LEVEL;
        match doubted {
            _ if is_new => Some((Gap::NoBaseline, name.clone())),
            Some((place, reading)) if may_be_loss(levels, *figure, reading.bounds, self.sensitivity) => {
                let code = trend.doubt_at(*place).split(':').next().filter(|code| !code.is_empty());
                Some((Gap::Suspect, format!("{name}, {figure} ({})", code.unwrap_or("no reason is stored"))))
            }
            None if !trend.can_be_judged() => Some((Gap::DoubtedHistory, format!("{name}, {figure}"))),
            _ => self.ends_worse(trend).then(|| (Gap::Unconfirmed, format!("{name}, {figure}"))),
        }
    }

    fn ends_worse(&self, Trend { figure, points, levels, .. }: &Trend) -> bool {
        let figures = Vec::from_iter(points.iter().map(|point| point.1));
        levels
            .seeming_changes(&figures, sensitivity_for(*figure, self.sensitivity))
            .into_iter()
            .any(|change| figure.is_worse(change))
    }
}
