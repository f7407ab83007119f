//! B against A, figure by figure.

use super::change::{Change, Gate, Mismatch, Outcome, Sides};
use super::matching::Matching;
use super::{Conclusion, Measured, check_figures, dotted, share_words};
use crate::analysis::{Difference, FEWEST_EVENTS, Interval, can_be_worse, is_measured};
use crate::error::{Error, Result, counted, require};
use crate::report::pages::main_figure;
use crate::report::{Chart, Collection, Conditions, Mark, Page, Row, Saved, Scale, Table, Tone, decimal, percent};
use crate::settings::JudgingSettings;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

const SIDES: [&str; 2] = ["A", "B"];
const CAPACITY: &str = "capacity";
/// A larger share is not spelt out.
const WIDEST_SHOWN: f64 = 99.0;

pub struct Comparison<'a> {
    settings: &'a JudgingSettings,
    /// What each side is.
    names: [String; 2],
    tests: Vec<Test<'a>>,
    /// The runs at one place on the two sides were made back to back.
    is_paired: bool,
    refusals: Vec<String>,
    /// Whether A has a test that B lacks, and the reverse.
    has_lone_tests: [bool; 2],
    remarks: Vec<String>,
    shown: Vec<Row>,
}

struct Test<'a> {
    name: String,
    sides: [Vec<(&'a str, &'a Saved)>; 2],
}

impl<'a> Test<'a> {
    fn runs(&self) -> Sides<'a> {
        self.sides.each_ref().map(|runs| runs.iter().map(|(_, saved)| *saved).collect())
    }

    /// Those that are compared unless `--metric` names others.
    fn usual_figures(&self) -> Vec<String> {
        let mut names = self.sides[0][0].1.figure_names();
        let failed = |runs: &Vec<&Saved>| runs.iter().filter_map(|saved| saved.figure("failed")).sum::<f64>();
        names.extend(self.runs().iter().any(|runs| failed(runs) >= FEWEST_EVENTS).then(|| "error_rate".into()));
        names
    }
}

impl<'a> Comparison<'a> {
    fn new(names: [String; 2], settings: &'a JudgingSettings) -> Self {
        let (tests, refusals, remarks, shown) = Default::default();
        Self { settings, names, tests, is_paired: false, refusals, has_lone_tests: [false; 2], remarks, shown }
    }

    pub fn of_rounds(names: [String; 2], rounds: &'a [[Measured; 2]], settings: &'a JudgingSettings) -> Self {
        let sides = [0, 1].map(|side| Vec::from_iter(super::named(rounds.iter().map(|round| &round[side]))));
        let tests = Vec::from_iter(rounds.first().map(|_| Test { name: counted(rounds.len(), "round"), sides }));
        let shown = rounds.iter().take(1).flatten().map(Measured::row).collect();
        Self { tests, is_paired: true, shown, ..Self::new(names, settings) }
    }

    pub fn of_files(names: [String; 2], [a, b]: &'a [Collection; 2], settings: &'a JudgingSettings) -> Result<Self> {
        let (Matching { pairs, left }, mut comparison) = (Matching::of(a, b)?, Self::new(names, settings));
        for (side, names) in SIDES.iter().zip(&left).filter(|(_, names)| !names.is_empty()) {
            comparison.remarks.push(format!("Only {side} has: {:.300}", names.join(", ")));
        }
        if pairs.is_empty() {
            let words = format!("A and B have no test in common. {}", comparison.remarks.join(". "));
            return Err(if settings.fail_over.is_some() { Error::Failed(words) } else { Error::Input(words) });
        }
        comparison.has_lone_tests = left.each_ref().map(|names| !names.is_empty());
        for pair in pairs {
            for (side, group) in SIDES.iter().zip(&pair).filter(|(_, group)| group.is_guessed()) {
                let names = Vec::from_iter(group.rows.iter().map(|row| row.entry.part.name.as_str()));
                comparison.remarks.push(format!("Taken as repeats of {side}: {:.300}", names.join(", ")));
            }
            let rows = SIDES.iter().zip(&pair).flat_map(|(side, group)| group.rows.iter().map(move |row| (side, *row)));
            let invalid = rows.filter(|(_, row)| row.measured().is_none()).map(|(side, row)| {
                let why = row.entry.reason.as_deref().and_then(|why| why.lines().next()).unwrap_or("it was not run");
                format!("{side}'s {} is invalid, and is not compared: {why}", row.entry.part.name)
            });
            let invalid: Vec<String> = invalid.collect();
            if !invalid.is_empty() {
                comparison.refusals.extend(invalid);
                continue;
            }
            let sides = pair.each_ref().map(|group| {
                Vec::from_iter(
                    group.rows.iter().filter_map(|&row| Some((row.entry.part.name.as_str(), row.measured()?))),
                )
            });
            let [one, other] = sides.each_ref().map(|runs| runs[0].1.benchmark.name());
            require!(one == other, "A is a result of `{one}` and B of `{other}`, which measure different things");
            let [of_a, of_b] = sides.each_ref().map(|runs| counted(runs.len(), "run"));
            let name = if pair[0].name == pair[1].name {
                pair[0].name.clone()
            } else {
                format!("{} → {}", pair[0].name, pair[1].name)
            };
            let marks = pair.iter().map(|group| &group.marks).find(|marks| !marks.is_empty());
            let marks = marks.map(|marks| format!(", {marks}")).unwrap_or_default();
            comparison.tests.push(Test { name: format!("{name}{marks} (A: {of_a}, B: {of_b})"), sides });
        }
        match comparison.tests.is_empty() {
            true => Err(Error::failed(comparison.refusals.join("\n"))),
            false => Ok(comparison),
        }
    }

    /// The other figures of two searches' answers are at different loads, so the faster server's would look worse.
    fn capacity_change(&self, test: usize) -> Result<Option<Change>> {
        let [[(_, a)], [(_, b)]] = self.tests[test].sides.each_ref().map(|runs| &runs[..]) else { return Ok(None) };
        let both = |pointer: &str| Some([a.ours(pointer).as_f64()?, b.ours(pointer).as_f64()?]);
        let Some(levels) = both("/capacity/load").filter(|_| self.settings.metric.is_empty()) else { return Ok(None) };
        require!(
            a.ours("/capacity/vary") == b.ours("/capacity/vary"),
            "one capacity is a rate, and the other a concurrency"
        );
        let ends = both("/capacity/bracket/0").zip(both("/capacity/bracket/1"));
        let interval = ends.map(|(low, high)| Interval { low: low[1] / high[0] - 1.0, high: high[1] / low[0] - 1.0 });
        Ok(Some(Change::of_capacity(test, &self.tests[test].runs(), levels, interval)))
    }

    /// Also returns the figures that only some runs have.
    fn changes(&self) -> Result<(Vec<Change>, Vec<String>)> {
        let (asked, mut changes, mut dropped) = (&self.settings.metric, Vec::new(), Vec::new());
        for (place, test) in self.tests.iter().enumerate() {
            if let Some(change) = self.capacity_change(place)? {
                changes.push(change);
                continue;
            }
            let (names, runs) = (if asked.is_empty() { test.usual_figures() } else { asked.clone() }, test.runs());
            for name in names {
                let is_had = |saved: &&Saved| saved.figure(&name).is_some_and(|value| is_measured(&name, value));
                match Change::of(place, name.clone(), &runs, self.is_paired, self.settings.run_noise) {
                    Some(change) => changes.push(change),
                    None if runs.iter().flatten().any(is_had) && !dropped.contains(&name) => dropped.push(name),
                    None => {}
                }
            }
        }
        let lacking =
            Vec::from_iter(asked.iter().filter(|name| changes.iter().all(|change| change.figure != **name)).cloned());
        self.runs().try_for_each(|(_, saved)| check_figures("metric", &lacking, saved))?;
        if let Some(name) = asked.iter().find(|name| !can_be_worse(name)) {
            return Err(Error::input(format!("--metric: neither more nor less of {name} is better; choose another")));
        }
        let among = changes.iter().filter(|change| change.difference.is_some_and(Difference::can_be_judged)).count();
        for change in &mut changes {
            let noise = |difference: Difference| Some([difference.interval(among)?, difference.not_ruled_out()?]);
            change.noise = change.difference.map_or(change.noise, noise);
        }
        Ok((changes, dropped))
    }

    /// `None` unless it is part of a gate. A percentile that a single run is too short for is so only if it was named.
    fn gate(&self, change: &Change) -> Option<Gate> {
        let is_gated = !change.has_few_samples || !self.settings.metric.is_empty();
        self.settings.fail_over.filter(|_| is_gated).map(|limit| change.gate(limit))
    }

    /// What a gate would need in order to judge all that it was to.
    fn needs(&self, changes: &[Change], dropped: &[String]) -> Vec<String> {
        let mut figures_by_need = IndexMap::<&str, IndexSet<&str>>::new();
        for change in changes.iter().filter(|change| self.gate(change) == Some(Gate::Open)) {
            let need = match change.mismatch {
                Some(Mismatch::Method) => "both sides measured by one version of tokpace",
                Some(Mismatch::Limits) => "the same --goodput and --attainment on both sides",
                None if change.is_suspect() => "runs that are not suspect",
                None if change.figure == CAPACITY => {
                    "searches that find both ends of a narrow bracket (--max-load, --tolerance)"
                }
                None if self.is_paired => "more --rounds, a wider --fail-over, or fewer figures (--metric)",
                None => "more runs (--num-runs), a wider --fail-over, or fewer figures (--metric)",
            };
            figures_by_need.entry(need).or_default().insert(&change.figure);
        }
        let listed =
            |(need, figures): (&str, IndexSet<&str>)| format!("{need}, for {}", Vec::from_iter(figures).join(", "));
        let [only_a, only_b] = self.has_lone_tests;
        let others = [
            (only_a, "B's results of the tests that only A has"),
            (
                only_b && !self.settings.baseline.allow_missing_baseline,
                "A's results of the tests that only B has, or --allow-missing-baseline",
            ),
            (!dropped.is_empty(), "the figures that a run lacks"),
            (changes.iter().all(|change| self.gate(change).is_none()), "a figure that these runs can show"),
        ];
        let others = others.into_iter().filter(|(is_needed, _)| *is_needed && self.settings.fail_over.is_some());
        figures_by_need.into_iter().map(listed).chain(others.map(|(_, need)| need.into())).collect()
    }

    fn runs(&self) -> impl Iterator<Item = (&'a str, &'a Saved)> + Clone + '_ {
        self.tests.iter().flat_map(|test| test.sides.iter().flatten().copied())
    }

    fn table(&self, changes: &[Change]) -> Table {
        let note =
            "A and B are geometric means of their runs. All the report's intervals hold together 95% of the time.";
        let (mut table, rows) =
            (Table::new(format!("B against A: {}", self.tests[changes[0].test].name), note), || changes.iter());
        table.add("Figure", false, rows().map(|change| Some(change.figure.clone())));
        (0..2).for_each(|side| table.add(SIDES[side], true, rows().map(|change| Some(decimal(change.levels[side])))));
        table.add("Change", true, rows().map(|change| Some(percent(change.size()))));
        let ends = |Interval { low, high }| {
            format!(
                "{} to {}{}",
                percent(low),
                if high > WIDEST_SHOWN { "over " } else { "" },
                percent(high.min(WIDEST_SHOWN))
            )
        };
        table.add(
            "Interval",
            true,
            rows().map(|change| change.interval().filter(|interval| interval.low.is_finite()).map(ends)),
        );
        let mark = |change: &Change| match self.gate(change) {
            Some(Gate::Shown) => "; past --fail-over",
            Some(Gate::Open) => "; may be past --fail-over",
            _ => "",
        };
        table.add("B is", false, rows().map(|change| Some(format!("{}{}", change.outcome().words(), mark(change)))));
        table
    }

    /// For one test: its main figure, after the largest change each way that this does not stand for.
    fn telling_figures(&self, changes: &[Change]) -> Option<String> {
        let [test] = &self.tests[..] else { return None };
        let mains = [CAPACITY, main_figure(test.sides[0][0].1).0];
        let main = changes.iter().find(|change| mains.contains(&change.figure.as_str()));
        let largest = |outcome| {
            let distance = |change: &Change| change.size().ln_1p().abs();
            let alike = changes.iter().filter(|change| change.outcome() == outcome);
            alike.max_by(|one, other| distance(one).total_cmp(&distance(other)))
        };
        let others =
            [Outcome::Worse, Outcome::Better].into_iter().filter(|&way| main.map(Change::outcome) != Some(way));
        let words =
            |change: &Change| format!("{} {}, {}", change.figure, percent(change.size()), change.outcome().words());
        others.filter_map(largest).chain(main).map(words).reduce(|all, next| format!("{all}; {next}"))
    }

    fn verdict(&self, changes: &[Change], is_open: bool) -> String {
        let count = |outcome| changes.iter().filter(|change| change.outcome() == outcome).count();
        let opening = match Outcome::ALL.map(count) {
            [0, 0, _, 0] => "B is not distinguishable from A",
            [0, 0, ..] => "These runs cannot show whether B differs from A",
            [0, ..] => "B is better than A",
            [_, 0, ..] => "B is worse than A",
            _ => "B is better than A in some figures, and worse in others",
        };
        let counts = Outcome::ALL
            .into_iter()
            .filter(|&outcome| count(outcome) > 0)
            .map(|outcome| format!("{} {}", count(outcome), outcome.words()));
        let past = changes.iter().filter(|change| self.gate(change) == Some(Gate::Shown)).count();
        let gate = self.settings.fail_over.map(share_words).map(|limit| match (past, is_open) {
            (0, false) => format!(" A loss past --fail-over {limit} is ruled out."),
            (0, true) => format!(" A loss past --fail-over {limit} is not ruled out, so the gate does not pass."),
            _ => format!(" Past --fail-over {limit}: {}.", counted(past, "figure")),
        });
        let refused = (!self.refusals.is_empty()).then_some(" Invalid runs were left out.");
        format!(
            "{opening}{}. Figures: {}.{}{}",
            self.telling_figures(changes).map(|words| format!(": {words}")).unwrap_or_default(),
            Vec::from_iter(counts).join(", "),
            gate.unwrap_or_default(),
            refused.unwrap_or_default()
        )
    }

    fn caveats(&self, changes: &[Change]) -> impl Iterator<Item = String> {
        let is_single = |change: &&Change| {
            !self.is_paired
                && change.figure != CAPACITY
                && self.tests[change.test].sides.iter().any(|runs| runs.len() == 1)
        };
        let has = |mismatch| changes.iter().any(|change| change.mismatch == Some(mismatch));
        let ungated = changes.iter().filter(|change| self.settings.fail_over.is_some() && self.gate(change).is_none());
        let ungated =
            Vec::from_iter(IndexSet::<&str>::from_iter(ungated.map(|change| change.figure.as_str()))).join(", ");
        let caveats = [
            has(Mismatch::Method).then(|| {
                "tokpace's method of measuring differs between these runs, so a change may be a correction and not the \
                 engine's. Measure both sides with one version."
                    .into()
            }),
            has(Mismatch::Limits).then(|| "The limits differ between these runs, so what counts within them is not judged.".into()),
            changes.iter().filter(is_single).any(|change| change.noise.is_some()).then(|| {
                let noise = share_words(self.settings.run_noise);
                format!("A side has one run, so its intervals take runs to differ by {noise} (--run-noise). --num-runs measures that.")
            }),
            changes.iter().any(|change| change.figure == CAPACITY).then(|| {
                "A capacity's interval is from the two brackets. Its other figures are at other loads, and left out.".into()
            }),
            changes.iter().filter(is_single).any(|change| change.noise.is_none()).then(|| {
                "A figure is not judged where a side has one run with no interval. Use --num-runs, or compare the servers live.".into()
            }),
            (!ungated.is_empty()).then(|| format!("Not held to --fail-over, as one run has too few samples: {ungated}")),
        ];
        caveats.into_iter().flatten()
    }

    fn charts(&self) -> Vec<Chart> {
        let Some(test) = self.tests.first().filter(|_| self.tests.len() == 1) else { return Vec::new() };
        let chart = |figure: &str| {
            let line = |side: usize| {
                let runs = test.sides[side].iter().zip(1..);
                let points = runs.filter_map(|((_, saved), n)| {
                    Some((format!("{} {n}", SIDES[side]), (f64::from(n), saved.figure(figure)?)))
                });
                dotted(&format!("c{side}"), Mark::Line, points)
            };
            let across = (
                if self.is_paired { "round" } else { "run" },
                Scale::UpTo(test.sides[0].len().max(test.sides[1].len()) as f64),
            );
            let mut chart = Chart::new(figure, across, ("", Scale::Close), vec![line(0), line(1)])?.with_whole_x();
            chart.key = [0, 1].map(|side| (format!("c{side}"), SIDES[side].into())).into();
            Some(chart)
        };
        [main_figure(test.sides[0][0].1).0, "median_ttft_ms", "median_tpot_ms", "median_e2el_ms"]
            .into_iter()
            .filter_map(chart)
            .collect()
    }

    /// `None` before the first round.
    pub fn conclusion(&self) -> Result<Option<Conclusion>> {
        if self.tests.is_empty() {
            return Ok(None);
        }
        let (changes, dropped) = self.changes()?;
        let differences = |test: &Test| {
            let [a, b] = test.sides.each_ref().map(|runs| {
                let (mut conditions, saved) = (Conditions::of(runs[0].1), runs[0].1);
                conditions.set("method_version", saved.method_version());
                conditions.set("engine_version", saved.text("/server/version"));
                conditions.set("goodput", saved.goodput_limits());
                conditions.set("attainment", saved.ours("/capacity/attainment"));
                conditions.0.retain(|name, _| !(self.is_paired && ["launch", "server"].contains(&name.as_str())));
                conditions
            });
            a.differences(&b)
        };
        let mut remarks: Vec<String> =
            SIDES.iter().zip(&self.names).map(|(side, name)| format!("{side}: {name}")).collect();
        let differing = IndexSet::<String>::from_iter(self.tests.iter().flat_map(differences));
        remarks.extend(differing.iter().map(|words| format!("Differs: {words}")));
        remarks.extend(self.remarks.iter().chain(&self.refusals).cloned().chain(self.caveats(&changes)));
        remarks.extend(
            (!dropped.is_empty()).then(|| format!("Not compared, as a run lacks them: {}", dropped.join(", "))),
        );
        let (limit, needs) = (self.settings.fail_over, self.needs(&changes, &dropped));
        let change = |change: &Change| {
            json!({
                "figure": change.figure, "a": change.levels[0], "b": change.levels[1], "change": change.size(),
                "interval": change.interval().map(Interval::ends), "outcome": change.outcome(),
                "past_fail_over": self.gate(change) == Some(Gate::Shown), "gate": self.gate(change),
            })
        };
        let test = |(place, test): (usize, &Test)| {
            let own = changes[changes.partition_point(|change| change.test < place)..].iter();
            json!({
                "name": test.name,
                "runs": test.sides.each_ref().map(|runs| Vec::from_iter(runs.iter().map(|(name, _)| name))),
                "settings_that_differ": differences(test),
                "figures": Value::from_iter(own.take_while(|change| change.test == place).map(change)),
            })
        };
        let facts = json!({
            "a": self.names[0], "b": self.names[1], "paired": self.is_paired, "fail_over": limit, "refused": self.refusals,
            "needs": needs,
            "tests": Value::from_iter(self.tests.iter().enumerate().map(test)),
        });
        let tables = changes.chunk_by(|one, next| one.test == next.test).map(|changes| self.table(changes)).collect();
        let page = Page::new("Comparison", self.verdict(&changes, !needs.is_empty()), tables, remarks);
        let tone = match () {
            () if !self.refusals.is_empty() => Tone::Bad,
            () if changes.iter().any(|change| change.mismatch.is_some()) => Tone::Doubtful,
            () if self.has_lone_tests[0] || !dropped.is_empty() || !needs.is_empty() => Tone::Doubtful,
            () if changes.iter().all(|change| change.noise.is_none()) => Tone::Doubtful,
            () => Tone::Good,
        };
        let mut conclusion = Conclusion::new("comparison", facts, page, tone);
        conclusion.doubt(self.runs());
        conclusion.page.remarks.extend(needs.iter().map(|need| format!("To judge, the gate needs {need}.")));
        conclusion.is_regression = changes.iter().any(|change| self.gate(change) == Some(Gate::Shown));
        conclusion.is_open = !needs.is_empty();
        (conclusion.charts, conclusion.shown) = (self.charts(), self.shown.clone());
        Ok(Some(conclusion))
    }
}
