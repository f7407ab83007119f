//! A comparison in words, and as its file has it.

use super::change::{Change, Gate, Mismatch, Significance};
use super::sides::{ComparedTest, Comparison, SIDES};
use crate::analysis::{Metric, Total, part_that_moved};
use crate::results::conditions::Conditions;
use crate::results::statement::Statement;
use crate::results::verdict::Trust;
use crate::stats::{Interval, median};
use crate::words::{counted, listed, percent, share_words};
use indexmap::IndexSet;
use serde_json::{Value, json};

impl Comparison {
    pub fn statement(&self) -> Statement {
        let needs = self.needs();
        let mut remarks = Vec::from_iter(SIDES.iter().zip(&self.names).map(|(side, name)| format!("{side}: {name}")));
        let differing = IndexSet::<String>::from_iter(self.tests.iter().flat_map(|test| self.differences(test)));
        remarks.extend(differing.iter().map(|words| format!("Differs: {words}")));
        remarks.extend(self.remarks.iter().chain(&self.refusals).cloned());
        remarks.extend(self.tests.iter().filter_map(|test| self.what_moved(test)));
        remarks.extend(self.caveats());
        if !self.dropped.is_empty() {
            remarks.push(format!("Not compared, as a run lacks them: {}", listed(&self.dropped)));
        }
        let trust = match () {
            () if !self.refusals.is_empty() => Trust::Invalid,
            () if self.changes().any(|change| change.mismatch.is_some()) => Trust::Suspect,
            () if self.has_lone_tests[0] || !self.dropped.is_empty() || !needs.is_empty() => Trust::Suspect,
            () if self.changes().all(|change| change.noise.is_none()) => Trust::Suspect,
            () => Trust::Valid,
        };
        let mut statement = Statement { answer: self.answer(), remarks, trust };
        statement.add_doubts(self.runs());
        statement.remarks.extend(needs.iter().map(|need| format!("To judge, the gate needs {need}.")));
        statement
    }

    pub fn facts(&self) -> Value {
        let of_change = |change: &Change| {
            json!({
                "figure": change.metric,
                "a": change.levels[0],
                "b": change.levels[1],
                "change": change.size(),
                "interval": change.interval().map(Interval::ends),
                "outcome": change.significance(),
                "past_fail_over": self.gate(change) == Some(Gate::Shown),
                "gate": self.gate(change),
            })
        };
        let of_test = |test: &ComparedTest| {
            json!({
                "name": test.name,
                "runs": test.sides.each_ref().map(|runs| Vec::from_iter(runs.iter().map(|run| &run.part.name))),
                "settings_that_differ": self.differences(test),
                "moved": self.what_moved(test),
                "figures": Value::from_iter(test.changes.iter().map(of_change)),
            })
        };
        json!({
            "a": self.names[0],
            "b": self.names[1],
            "paired": self.is_paired,
            "fail_over": self.settings.fail_over,
            "refused": self.refusals,
            "needs": self.needs(),
            "tests": Value::from_iter(self.tests.iter().map(of_test)),
        })
    }

    /// Only for a test that has changed.
    fn what_moved(&self, test: &ComparedTest) -> Option<String> {
        let is_shown = |change: &&Change| matches!(change.significance(), Significance::Worse | Significance::Better);
        test.changes.iter().filter(is_shown).find(|change| change.metric != Total::Capacity)?;
        let [a, b] = test.sides.each_ref().map(|runs| {
            move |metric: Metric| {
                median(&mut runs.iter().map(|run| run.result.figure(metric)).collect::<Option<Vec<_>>>()?)
            }
        });
        let limits = test.sides.each_ref().map(|runs| Some(runs[runs.len() / 2].result.diagnosis()?.limit));
        let limit = limits[0]
            .zip(limits[1])
            .filter(|(old, new)| old != new)
            .map(|(old, new)| format!("; the limit {old} → {new}"));
        let name = if self.tests.len() > 1 { format!(" in {}", test.name) } else { String::new() };
        Some(format!(
            "Moved most{name}, of a request's time: {}{}.",
            part_that_moved([&a, &b])?,
            limit.unwrap_or_default()
        ))
    }

    fn differences(&self, test: &ComparedTest) -> Vec<String> {
        let [a, b] = test.sides.each_ref().map(|runs| {
            let result = &runs[0].result;
            let mut conditions = Conditions::of(result);
            conditions.set("method_version", result.method_version());
            conditions.set("engine_version", result.engine_version());
            conditions.set("goodput", result.goodput_limits());
            conditions.0.retain(|name, _| !(self.is_paired && ["launch", "server"].contains(&name.as_str())));
            conditions
        });
        a.differences(&b)
    }

    fn answer(&self) -> String {
        let count = |kind| self.changes().filter(|change| change.significance() == kind).count();
        let opening = match Significance::ALL.map(count) {
            [0, 0, _, 0] => "B is not distinguishable from A",
            [0, 0, ..] => "These runs cannot show whether B differs from A",
            [0, ..] => "B is better than A",
            [_, 0, ..] => "B is worse than A",
            _ => "B is better than A in some figures, and worse in others",
        };
        let telling = self.telling_figures().map(|words| format!(": {words}")).unwrap_or_default();
        let kinds = Significance::ALL.into_iter().filter(|&kind| count(kind) > 0);
        let counts = listed(kinds.map(|kind| format!("{} {}", count(kind), kind.words())));
        let limit = self.settings.fail_over.map(share_words).unwrap_or_default();
        let past = self.changes().filter(|change| self.gate(change) == Some(Gate::Shown)).count();
        let gate = match self.whole_gate() {
            None => String::new(),
            Some(Gate::RuledOut) => format!(" A loss past --fail-over {limit} is ruled out."),
            Some(Gate::Open) => {
                format!(" A loss past --fail-over {limit} is not ruled out, so the gate does not pass.")
            }
            Some(Gate::Shown) => format!(" Past --fail-over {limit}: {}.", counted(past, "figure")),
        };
        let refused = if self.refusals.is_empty() { "" } else { " Invalid runs were left out." };
        format!("{opening}{telling}. Figures: {counts}.{gate}{refused}")
    }

    /// For one test: its main figure, after the largest change each way that this does not stand for.
    fn telling_figures(&self) -> Option<String> {
        let [test] = &self.tests[..] else { return None };
        let mains = [Total::Capacity.into(), test.sides[0][0].result.main_figure().0];
        let main = test.changes.iter().find(|change| mains.contains(&change.metric));
        let largest = |way| {
            let distance = |change: &Change| change.size().ln_1p().abs();
            let alike = test.changes.iter().filter(|change| change.significance() == way);
            alike.max_by(|one, other| distance(one).total_cmp(&distance(other)))
        };
        let ways = [Significance::Worse, Significance::Better];
        let others = ways.into_iter().filter(|&way| main.map(Change::significance) != Some(way));
        let words = |change: &Change| {
            format!("{} {}, {}", change.metric, percent(change.size()), change.significance().words())
        };
        others.filter_map(largest).chain(main).map(words).reduce(|all, next| format!("{all}; {next}"))
    }

    fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        let has = |mismatch| self.changes().any(|change| change.mismatch == Some(mismatch));
        if has(Mismatch::Method) {
            caveats.push(
                "tokpace's method of measuring differs between these runs, so a change may be a correction and not the \
                 engine's. Measure both sides with one version."
                    .into(),
            );
        }
        if has(Mismatch::Limits) {
            caveats.push("The limits differ between these runs, so what counts within them is not judged.".into());
        }
        let with_one_run =
            self.tests.iter().filter(|test| !self.is_paired && test.sides.iter().any(|runs| runs.len() == 1));
        let of_one_run = with_one_run.flat_map(|test| &test.changes).filter(|change| change.metric != Total::Capacity);
        if of_one_run.clone().any(|change| change.noise.is_some()) {
            let noise = share_words(self.settings.run_noise);
            caveats.push(format!(
                "A side has one run, so its intervals take runs to differ by {noise} (--run-noise). --num-runs measures that."
            ));
        }
        if self.changes().any(|change| change.metric == Total::Capacity) {
            caveats.push(
                "A capacity's interval is from the two brackets, or from repeated searches. Its other figures are at \
                 other loads, and left out."
                    .into(),
            );
        }
        if of_one_run.clone().any(|change| change.noise.is_none()) {
            caveats.push(
                "A figure is not judged where a side has one run with no interval. Use --num-runs, or compare the \
                 servers live."
                    .into(),
            );
        }
        let ungated = self.changes().filter(|change| self.settings.fail_over.is_some() && self.gate(change).is_none());
        let ungated = IndexSet::<Metric>::from_iter(ungated.map(|change| change.metric));
        if !ungated.is_empty() {
            caveats.push(format!("Not held to --fail-over, as one run has too few samples: {}", listed(ungated)));
        }
        caveats
    }
}
