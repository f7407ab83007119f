//! B against A, figure by figure.

use super::matching::Matching;
use super::{Conclusion, Measured, check_figures, dotted, share_words};
use crate::analysis::{Difference, Interval, Side, has_too_few_samples};
use crate::error::{Error, Result, counted, require};
use crate::report::pages::{can_be_worse, main_figure};
use crate::report::{
    Chart, Collection, Conditions, Mark, Page, Row, Saved, Scale, Table, Tone, decimal, is_worse, percent,
};
use crate::settings::JudgingSettings;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeSet;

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
    /// A has a test that B lacks.
    lacks_tests: bool,
    remarks: Vec<String>,
    shown: Vec<Row>,
}

struct Test<'a> {
    name: String,
    sides: [Vec<(&'a str, &'a Saved)>; 2],
}

struct Change {
    test: usize,
    figure: String,
    levels: [f64; 2],
    /// `None` where a figure is zero.
    difference: Option<Difference>,
    interval: Option<Interval>,
    has_few_samples: bool,
    /// The sides were measured by different versions of tokpace's method.
    spans_methods: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Worse,
    Better,
    NotDistinguishable,
    NotJudged,
}

impl Outcome {
    const ALL: [Self; 4] = [Self::Worse, Self::Better, Self::NotDistinguishable, Self::NotJudged];

    fn words(self) -> &'static str {
        ["worse", "better", "not distinguishable", "not judged"][self as usize]
    }
}

impl Test<'_> {
    fn methods(&self) -> BTreeSet<u32> {
        self.sides.iter().flatten().filter_map(|(_, saved)| saved.method_version()).collect()
    }
}

impl Change {
    fn size(&self) -> Option<f64> {
        Some(self.levels[1] / self.levels[0] - 1.0).filter(|size| size.is_finite())
    }

    fn outcome(&self) -> Outcome {
        match self.interval {
            _ if self.spans_methods => Outcome::NotJudged,
            None => Outcome::NotJudged,
            Some(Interval { low, high }) if low * high <= 0.0 => Outcome::NotDistinguishable,
            Some(Interval { low, .. }) if is_worse(&self.figure, low) => Outcome::Worse,
            Some(_) => Outcome::Better,
        }
    }

    fn seems_past(&self, limit: Option<f64>) -> bool {
        self.size().zip(limit).is_some_and(|(size, limit)| is_worse(&self.figure, size) && size.abs() > limit + 1e-9)
    }

    /// With no interval the plain change counts, or a gate on such files would always be open.
    fn is_past(&self, limit: Option<f64>) -> bool {
        self.seems_past(limit)
            && !self.spans_methods
            && (self.outcome() == Outcome::Worse || (self.interval.is_none() && !self.has_few_samples))
    }
}

impl<'a> Comparison<'a> {
    fn new(names: [String; 2], settings: &'a JudgingSettings) -> Self {
        let (tests, refusals, remarks, shown) = Default::default();
        Self { settings, names, tests, is_paired: false, refusals, lacks_tests: false, remarks, shown }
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
        require!(!pairs.is_empty(), "A and B have no test in common. {}", comparison.remarks.join(". "));
        comparison.lacks_tests = !left[0].is_empty();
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
            comparison.tests.push(Test { name: format!("{name} (A: {of_a}, B: {of_b})"), sides });
        }
        match comparison.tests.is_empty() {
            true => Err(Error::failed(comparison.refusals.join("\n"))),
            false => Ok(comparison),
        }
    }

    fn change(&self, test: usize, figure: String) -> Option<Change> {
        let sides = &self.tests[test].sides;
        let [a, b] = sides
            .each_ref()
            .map(|runs| runs.iter().map(|(_, saved)| saved.figure(&figure)).collect::<Option<Vec<_>>>());
        let figures = [a?, b?];
        let are_positive = figures.iter().flatten().all(|&figure| figure > 0.0);
        let [a, b] = [0, 1].map(|side| match figures[side][..] {
            [only] => Side::of_one_run(only, sides[side][0].1.interval(&figure), self.settings.run_noise),
            _ => Side::of_runs(&figures[side]),
        });
        let difference = are_positive.then(|| match self.is_paired {
            true => Difference::of_pairs(&Vec::from_iter(figures[0].iter().copied().zip(figures[1].iter().copied()))),
            false => Difference::between(a, b),
        });
        let plain_means = figures.each_ref().map(|all| all.iter().sum::<f64>() / all.len() as f64);
        let levels = if are_positive { [a.figure(), b.figure()] } else { plain_means };
        let percent = figure.strip_prefix('p').and_then(|rest| rest.split('_').next()?.parse().ok());
        let samples =
            sides.iter().flatten().filter_map(|(_, saved)| saved.figure("completed").or(saved.figure("num_iters")));
        let has_few_samples =
            samples.reduce(f64::min).zip(percent).is_some_and(|(count, percent)| has_too_few_samples(count, percent));
        let spans_methods = self.tests[test].methods().len() > 1;
        Some(Change { test, figure, levels, difference, interval: None, has_few_samples, spans_methods })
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
        let spans_methods = self.tests[test].methods().len() > 1;
        let figure = CAPACITY.into();
        Ok(Some(Change { test, figure, levels, difference: None, interval, has_few_samples: false, spans_methods }))
    }

    /// Also returns the figures that A has and B lacks.
    fn changes(&self) -> Result<(Vec<Change>, Vec<String>)> {
        let (asked, mut changes, mut dropped) = (&self.settings.metric, Vec::new(), Vec::new());
        for (place, test) in self.tests.iter().enumerate() {
            if let Some(change) = self.capacity_change(place)? {
                changes.push(change);
                continue;
            }
            let names = if asked.is_empty() { test.sides[0][0].1.figure_names() } else { asked.clone() };
            for name in names {
                match self.change(place, name.clone()) {
                    Some(change) => changes.push(change),
                    None if test.sides[0][0].1.figure(&name).is_some() && !dropped.contains(&name) => {
                        dropped.push(name)
                    }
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
            change.interval = change.difference.map_or(change.interval, |difference| difference.interval(among));
        }
        Ok((changes, dropped))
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
        table.add("Change", true, rows().map(|change| change.size().map(percent)));
        let ends = |Interval { low, high }| {
            format!(
                "{} to {}{}",
                percent(low),
                if high > WIDEST_SHOWN { "over " } else { "" },
                percent(high.min(WIDEST_SHOWN))
            )
        };
        table.add("Interval", true, rows().map(|change| change.interval.map(ends)));
        let mark = |change: &Change| if change.is_past(self.settings.fail_over) { "; past --fail-over" } else { "" };
        table.add("B is", false, rows().map(|change| Some(format!("{}{}", change.outcome().words(), mark(change)))));
        table
    }

    /// For one test: its main figure, after the largest change each way that this does not stand for.
    fn telling_figures(&self, changes: &[Change]) -> Option<String> {
        let [test] = &self.tests[..] else { return None };
        let mains = [CAPACITY, main_figure(test.sides[0][0].1).0];
        let main = changes.iter().find(|change| mains.contains(&change.figure.as_str()));
        let largest = |outcome| {
            let distance = |change: &Change| change.size().map_or(0.0, |size| size.ln_1p().abs());
            let alike = changes.iter().filter(|change| change.outcome() == outcome);
            alike.max_by(|one, other| distance(one).total_cmp(&distance(other)))
        };
        let others =
            [Outcome::Worse, Outcome::Better].into_iter().filter(|&way| main.map(Change::outcome) != Some(way));
        let words = |change: &Change| {
            Some(format!("{} {}, {}", change.figure, percent(change.size()?), change.outcome().words()))
        };
        others.filter_map(largest).chain(main).filter_map(words).reduce(|all, next| format!("{all}; {next}"))
    }

    fn verdict(&self, changes: &[Change]) -> String {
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
        let past = changes.iter().filter(|change| change.is_past(self.settings.fail_over));
        let plain = past.clone().filter(|change| change.interval.is_none()).count();
        let how = if plain > 0 { format!(" ({plain} by the plain change, which may be noise)") } else { String::new() };
        let gate = self.settings.fail_over.map(|limit| {
            format!(" Past --fail-over {}: {}{how}.", share_words(limit), counted(past.count(), "figure"))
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
        let limit = self.settings.fail_over;
        let noisy =
            changes.iter().filter(|change| change.seems_past(limit) && !change.is_past(limit) && !change.spans_methods);
        let noisy = Vec::from_iter(BTreeSet::from_iter(noisy.map(|change| change.figure.as_str()))).join(", ");
        let caveats = [
            changes.iter().any(|change| change.spans_methods).then(|| {
                "tokpace's method of measuring differs between these runs, so a change may be a correction and not the \
                 engine's. Measure both sides with one version."
                    .into()
            }),
            changes.iter().filter(is_single).any(|change| change.interval.is_some()).then(|| {
                let noise = share_words(self.settings.run_noise);
                format!("A side has one run, so its intervals take runs to differ by {noise} (--run-noise). --num-runs measures that.")
            }),
            changes.iter().any(|change| change.figure == CAPACITY).then(|| {
                "A capacity's interval is from the two brackets. Its other figures are at other loads, and left out.".into()
            }),
            changes.iter().filter(is_single).any(|change| change.interval.is_none()).then(|| {
                "A figure is not judged where a side has one run with no interval. Use --num-runs, or compare the servers live.".into()
            }),
            (!noisy.is_empty()).then(|| {
                format!("These seem past --fail-over, but are too noisy to count without more runs: {noisy}")
            }),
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
                conditions
                    .set("goodput", saved.ours("/settings/goodput").as_array().filter(|limits| !limits.is_empty()));
                conditions.set("attainment", saved.ours("/capacity/attainment"));
                conditions.0.retain(|name, _| !(self.is_paired && ["launch", "server"].contains(&name.as_str())));
                conditions
            });
            a.differences(&b)
        };
        let mut remarks: Vec<String> =
            SIDES.iter().zip(&self.names).map(|(side, name)| format!("{side}: {name}")).collect();
        for words in self.tests.iter().flat_map(differences).map(|words| format!("Differs: {words}")) {
            remarks.extend((!remarks.contains(&words)).then_some(words));
        }
        remarks.extend(self.remarks.iter().chain(&self.refusals).cloned().chain(self.caveats(&changes)));
        remarks.extend(
            (!dropped.is_empty()).then(|| format!("Not compared, as a run lacks them: {}", dropped.join(", "))),
        );
        let limit = self.settings.fail_over;
        let change = |change: &Change| {
            json!({
                "figure": change.figure, "a": change.levels[0], "b": change.levels[1], "change": change.size(),
                "interval": change.interval.map(Interval::ends), "outcome": change.outcome(), "past_fail_over": change.is_past(limit),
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
            "tests": Value::from_iter(self.tests.iter().enumerate().map(test)),
        });
        let tables = changes.chunk_by(|one, next| one.test == next.test).map(|changes| self.table(changes)).collect();
        let page = Page::new("Comparison", self.verdict(&changes), tables, remarks);
        let tone = match () {
            () if !self.refusals.is_empty() => Tone::Bad,
            () if changes.iter().any(|change| change.spans_methods && change.seems_past(limit)) => Tone::Bad,
            () if changes.iter().any(|change| change.spans_methods) => Tone::Doubtful,
            () if self.lacks_tests || !dropped.is_empty() => Tone::Doubtful,
            () if changes.iter().all(|change| change.interval.is_none()) => Tone::Doubtful,
            () => Tone::Good,
        };
        let mut conclusion = Conclusion::new("comparison", facts, page, tone);
        conclusion.doubt(self.runs());
        conclusion.is_regression = changes.iter().any(|change| change.is_past(limit));
        (conclusion.charts, conclusion.shown) = (self.charts(), self.shown.clone());
        Ok(Some(conclusion))
    }
}
