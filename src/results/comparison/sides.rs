//! B against A, test by test and figure by figure.

use super::change::{Change, Gate, Mismatch, Sides, differ};
use super::matching::{Group, Matching};
use crate::analysis::{Metric, Total};
use crate::error::{Error, Result, require};
use crate::results::collection::Collection;
use crate::results::row::ResultRow;
use crate::results::run_result::RunResult;
use crate::results::statement::{NamedResult, metric_of};
use crate::settings::JudgingSettings;
use crate::stats::FEWEST_EVENTS;
use crate::words::{counted, listed};
use indexmap::{IndexMap, IndexSet};

pub const SIDES: [&str; 2] = ["A", "B"];

#[derive(Clone)]
pub struct Comparison {
    pub settings: JudgingSettings,
    /// What each side is.
    pub names: [String; 2],
    pub tests: Vec<ComparedTest>,
    /// The runs at one place on the two sides were made back to back.
    pub is_paired: bool,
    pub(super) refusals: Vec<String>,
    /// Whether A has a test that B lacks, and the reverse.
    pub(super) has_lone_tests: [bool; 2],
    /// The figures that only some runs have.
    pub(super) dropped: IndexSet<Metric>,
    pub(super) remarks: Vec<String>,
}

#[derive(Clone)]
pub struct ComparedTest {
    pub name: String,
    /// Neither is empty.
    pub sides: [Vec<NamedResult>; 2],
    pub changes: Vec<Change>,
}

impl ComparedTest {
    fn runs(&self) -> Sides<'_> {
        self.sides.each_ref().map(|runs| runs.iter().map(|run| &*run.result).collect())
    }

    /// Those that are compared unless `--metric` names others.
    fn usual_metrics(&self) -> Vec<Metric> {
        // The other figures of searches are at different loads, so the faster server's would look worse.
        if self.runs().iter().flatten().all(|result| result.capacity().is_some()) {
            return vec![Total::Capacity.into()];
        }
        let mut metrics = self.sides[0][0].result.usual_metrics();
        let failed =
            |runs: &Vec<&RunResult>| runs.iter().filter_map(|result| result.figure(Total::Failed)).sum::<f64>();
        if self.runs().iter().any(|runs| failed(runs) >= FEWEST_EVENTS) {
            metrics.push(Total::ErrorRate.into());
        }
        metrics
    }
}

impl Comparison {
    fn new(names: [String; 2], settings: &JudgingSettings) -> Self {
        Self {
            settings: settings.clone(),
            names,
            tests: Vec::new(),
            is_paired: false,
            refusals: Vec::new(),
            has_lone_tests: [false; 2],
            dropped: IndexSet::new(),
            remarks: Vec::new(),
        }
    }

    /// Each side has a run for each round, and there is at least one.
    pub fn of_rounds(sides: [Vec<NamedResult>; 2], settings: &JudgingSettings) -> Result<Self> {
        let names = sides.each_ref().map(|runs| {
            let result = &runs[0].result;
            let url = result.server().and_then(|server| server.urls.first());
            result.engine().map(|engine| &engine.command).or(url).cloned().unwrap_or_default()
        });
        let test = ComparedTest { name: counted(sides[0].len(), "round"), sides, changes: Vec::new() };
        Self { tests: vec![test], is_paired: true, ..Self::new(names, settings) }.with_changes()
    }

    pub fn of_files(names: [String; 2], [a, b]: &[Collection; 2], settings: &JudgingSettings) -> Result<Self> {
        let Matching { pairs, left } = Matching::of(a, b)?;
        let mut comparison = Self::new(names, settings);
        for (side, names) in SIDES.iter().zip(&left).filter(|(_, names)| !names.is_empty()) {
            comparison.remarks.push(format!("Only {side} has: {:.300}", names.join(", ")));
        }
        if pairs.is_empty() {
            let words = format!("A and B have no test in common. {}", comparison.remarks.join(". "));
            return Err(if settings.fail_over.is_some() { Error::Failed(words) } else { Error::Input(words) });
        }
        comparison.has_lone_tests = left.each_ref().map(|names| !names.is_empty());
        pairs.iter().try_for_each(|pair| comparison.add_test(pair))?;
        if comparison.tests.is_empty() {
            return Err(Error::failed(comparison.refusals.join("\n")));
        }
        comparison.with_changes()
    }

    fn add_test(&mut self, pair: &[Group; 2]) -> Result<()> {
        let earlier_refusals = self.refusals.len();
        for (side, group) in SIDES.iter().zip(pair) {
            if group.is_guessed() {
                let names = Vec::from_iter(group.rows.iter().map(|row| row.entry.part.name.as_str()));
                self.remarks.push(format!("Taken as repeats of {side}: {:.300}", names.join(", ")));
            }
            for row in group.rows.iter().filter(|row| row.measured().is_none()) {
                let why = row.entry.reason.as_deref().and_then(|why| why.lines().next()).unwrap_or("it was not run");
                self.refusals.push(format!("{side}'s {} is invalid, and is not compared: {why}", row.entry.part.name));
            }
        }
        if self.refusals.len() > earlier_refusals {
            return Ok(());
        }
        let named = |row: &&ResultRow| Some(NamedResult { part: row.entry.part.clone(), result: row.result.clone()? });
        let sides = pair.each_ref().map(|group| Vec::from_iter(group.rows.iter().filter_map(named)));
        let [one, other] = sides.each_ref().map(|runs| runs[0].result.benchmark.name());
        require!(one == other, "A is a result of `{one}` and B of `{other}`, which measure different things");

        let [a, b] = pair;
        let name = if a.name == b.name { a.name.clone() } else { format!("{} → {}", a.name, b.name) };
        let marks = pair.iter().map(|group| &group.marks).find(|marks| !marks.is_empty());
        let marks = marks.map(|marks| format!(", {marks}")).unwrap_or_default();
        let [of_a, of_b] = sides.each_ref().map(|runs| counted(runs.len(), "run"));
        self.tests.push(ComparedTest {
            name: format!("{name}{marks} (A: {of_a}, B: {of_b})"),
            sides,
            changes: Vec::new(),
        });
        Ok(())
    }

    fn with_changes(mut self) -> Result<Self> {
        let asked = Vec::from_iter(self.settings.metric.iter().filter_map(|key| Metric::named(key)));
        let is_asked = !self.settings.metric.is_empty();
        for test in &mut self.tests {
            let metrics = if is_asked { asked.clone() } else { test.usual_metrics() };
            let runs = test.runs();
            require!(
                !metrics.contains(&Total::Capacity.into()) || !differ(&runs, |result| result.capacity()?.vary),
                "one capacity is a rate, and the other a concurrency"
            );
            let mut changes = Vec::new();
            for metric in metrics {
                let is_had = |result: &&RunResult| result.figure(metric).is_some_and(|value| metric.is_measured(value));
                match Change::of(metric, &runs, self.is_paired, self.settings.run_noise) {
                    Some(change) => changes.push(change),
                    None if runs.iter().flatten().any(is_had) => _ = self.dropped.insert(metric),
                    None => {}
                }
            }
            test.changes = changes;
        }
        self.check_asked_metrics()?;
        let among = self.changes().filter(|change| change.can_be_judged()).count();
        self.tests.iter_mut().flat_map(|test| &mut test.changes).for_each(|change| change.set_noise(among));
        Ok(self)
    }

    fn check_asked_metrics(&self) -> Result<()> {
        for key in &self.settings.metric {
            let metric = Metric::named(key);
            if self.changes().all(|change| Some(change.metric) != metric) {
                self.runs().try_for_each(|run| metric_of(&run.result, key, "--metric").map(drop))?;
            }
            let has_a_better_way = metric.is_some_and(|metric| metric.better().is_some());
            require!(has_a_better_way, "--metric: neither more nor less of {key} is better; choose another");
        }
        Ok(())
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> + Clone {
        self.tests.iter().flat_map(|test| &test.changes)
    }

    pub fn runs(&self) -> impl Iterator<Item = &NamedResult> + Clone {
        self.tests.iter().flat_map(|test| test.sides.iter().flatten())
    }

    /// `None` unless it is part of a gate. A percentile that a single run is too short for is so only if it was named.
    pub fn gate(&self, change: &Change) -> Option<Gate> {
        let is_gated = !change.has_few_samples || !self.settings.metric.is_empty();
        self.settings.fail_over.filter(|_| is_gated).map(|limit| change.gate(limit))
    }

    /// Of the whole. `None` with no `--fail-over`.
    pub fn whole_gate(&self) -> Option<Gate> {
        self.settings.fail_over?;
        Some(match () {
            () if self.changes().any(|change| self.gate(change) == Some(Gate::Shown)) => Gate::Shown,
            () if self.needs().is_empty() => Gate::RuledOut,
            () => Gate::Open,
        })
    }

    /// What a gate would need in order to judge all that it was to.
    pub(super) fn needs(&self) -> Vec<String> {
        let mut figures_by_need = IndexMap::<&str, IndexSet<Metric>>::new();
        for change in self.changes().filter(|change| self.gate(change) == Some(Gate::Open)) {
            let need = match change.mismatch {
                Some(Mismatch::Method) => "both sides measured by one version of tokpace",
                Some(Mismatch::Limits) => "the same --goodput and --attainment on both sides",
                None if change.is_suspect() => "runs that are not suspect",
                None if change.metric == Total::Capacity => {
                    "searches that find both ends of a narrow bracket (--max-load, --tolerance), or a wider --fail-over"
                }
                None if self.is_paired => "more --rounds, a wider --fail-over, or fewer figures (--metric)",
                None => "more runs (--num-runs), a wider --fail-over, or fewer figures (--metric)",
            };
            figures_by_need.entry(need).or_default().insert(change.metric);
        }
        let in_words = |(need, figures): (&str, IndexSet<Metric>)| format!("{need}, for {}", listed(figures));
        let [only_a, only_b] = self.has_lone_tests;
        let others = [
            (only_a, "B's results of the tests that only A has"),
            (
                only_b && !self.settings.baseline.allow_missing_baseline,
                "A's results of the tests that only B has, or --allow-missing-baseline",
            ),
            (!self.dropped.is_empty(), "the figures that a run lacks"),
            (self.changes().all(|change| self.gate(change).is_none()), "a figure that these runs can show"),
        ];
        let others = others.into_iter().filter(|(is_needed, _)| *is_needed && self.settings.fail_over.is_some());
        figures_by_need.into_iter().map(in_words).chain(others.map(|(_, need)| need.into())).collect()
    }
}
