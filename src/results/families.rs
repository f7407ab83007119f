//! Which results belong together: the loads of one curve, repeats, and variants to set against each other.

use super::collection::Collection;
use super::comparison::Change;
use super::conditions::Conditions;
use super::grouping::grouped;
use super::row::ResultRow;
use super::run_result::RunResult;
use super::setup::SuitePart;
use super::variants::VARIANT_PREFIX;
use super::verdict::Trust;
use crate::analysis::{Metric, Total};
use crate::settings::{Benchmark, USUAL_RUN_NOISE};
use crate::stats::median;
use std::collections::HashSet;

/// A load is within `--goodput` if this share of its requests are.
pub const ATTAINMENT: f64 = 0.99;

/// The repeats of one measurement.
pub struct LoadPoint<'a> {
    pub rows: Vec<&'a ResultRow>,
}

/// Measurements that differ only in their load.
pub struct TestFamily<'a> {
    pub name: String,
    pub benchmark: Benchmark,
    pub points: Vec<LoadPoint<'a>>,
}

/// One load of one test under several variants.
pub struct Variants<'a> {
    pub name: String,
    pub variants: Vec<(String, LoadPoint<'a>)>,
}

pub fn families(collection: &Collection) -> Vec<TestFamily<'_>> {
    let groups = grouped(collection.measured(), |(row, result)| (row.source.clone(), family_key(row, result)));
    let mut families = Vec::new();
    let mut names = HashSet::new();
    for group in groups {
        let mut name = family_name(group[0].0, group[0].1, group.len());
        let benchmark = group[0].1.benchmark;
        if !names.insert(name.clone()) {
            name = format!("{name} ({})", group[0].0.entry.part.name);
        }
        let points = grouped(group.into_iter().map(|(row, _)| row), |row| load_name(&row.entry.part));
        families.push(TestFamily {
            name,
            benchmark,
            points: points.into_iter().map(|rows| LoadPoint { rows }).collect(),
        });
    }
    families
}

/// Only those with something to compare. A variant that is in several folders is set against itself in the first.
pub fn comparisons(collection: &Collection) -> Vec<Variants<'_>> {
    let own_name = |row: &ResultRow| named_with(load_name(&row.entry.part), matrix_variant(row));
    let alike = grouped(&collection.rows, |row| own_name(row));
    let (across, within): (Vec<_>, Vec<_>) =
        alike.into_iter().partition(|rows| rows.iter().any(|r| r.source != rows[0].source));
    let mut all: Vec<_> = across
        .into_iter()
        .map(|rows| comparison(own_name(rows[0]), rows, |row| row.source.clone().unwrap_or_default()))
        .collect();
    let is_loose =
        |row: &&ResultRow| collection.is_picked && row.entry.part.test.is_empty() && row.measured().is_some();
    let (loose, rest): (Vec<_>, Vec<_>) = within.concat().into_iter().partition(is_loose);
    let loads = grouped(rest, |row| (row.source.clone(), load_name(&row.entry.part)));
    all.extend(loads.into_iter().map(|rows| comparison(load_name(&rows[0].entry.part), rows, variant)));
    let kinds =
        grouped(loose, |&row| (row.measured().map(|result| result.benchmark), LoadPoint { rows: vec![row] }.load()));
    all.extend(kinds.into_iter().map(|rows| comparison(String::new(), rows, ResultRow::name)));
    all.retain(|each| each.variants.len() > 1 || each.variants[0].1.rows.len() > 1);
    all
}

fn comparison<'a>(name: String, rows: Vec<&'a ResultRow>, variant: fn(&ResultRow) -> String) -> Variants<'a> {
    let variants = grouped(rows, |row| variant(row)).into_iter().map(|rows| (variant(rows[0]), LoadPoint { rows }));
    Variants { name, variants: variants.collect() }
}

impl<'a> TestFamily<'a> {
    /// Of the loads with `ATTAINMENT` of their requests within `--goodput`.
    pub fn highest_within_limits(&self) -> Option<&LoadPoint<'a>> {
        let within = self.points.iter().filter(|point| point.figure(Total::GoodShare) >= Some(ATTAINMENT));
        let served = |point: &LoadPoint| point.figure(Total::RequestThroughput).unwrap_or(0.0);
        within.max_by(|one, other| served(one).total_cmp(&served(other)))
    }
}

impl<'a> TestFamily<'a> {
    /// The point with the most of this figure, and how much that is.
    pub fn highest(&self, metric: Metric) -> Option<(&LoadPoint<'a>, f64)> {
        let figures = self.points.iter().filter_map(|point| Some((point, point.figure(metric)?)));
        figures.max_by(|one, other| one.1.total_cmp(&other.1))
    }
}

impl<'a> Variants<'a> {
    /// The first variant that was measured.
    pub fn base(&self) -> &(String, LoadPoint<'a>) {
        self.variants.iter().find(|(_, point)| point.measured().next().is_some()).unwrap_or(&self.variants[0])
    }
}

fn named_with(name: String, more: String) -> String {
    [name, more].into_iter().filter(|words| !words.is_empty()).collect::<Vec<_>>().join(", ")
}

/// The name that a result would have without its variant and repeat.
fn load_name(part: &SuitePart) -> String {
    let loads = part.matrix.iter().filter_map(|(key, value)| Some(format!("_{}_{value}", SuitePart::load_word(key)?)));
    if part.test.is_empty() { part.name.clone() } else { part.test.clone() + &loads.collect::<String>() }
}

fn matrix_variant(row: &ResultRow) -> String {
    let values = row.entry.part.matrix.iter().filter(|(key, _)| SuitePart::load_word(key).is_none());
    values.map(|(key, value)| format!("{key} {value}")).fold(String::new(), named_with)
}

fn variant(row: &ResultRow) -> String {
    named_with(row.source.clone().unwrap_or_default(), matrix_variant(row))
}

/// The test that one of the scripts' results is from.
fn scripts_test(row: &ResultRow) -> Option<&str> {
    row.entry.part.name.rsplit_once("_qps_").map(|(test, _)| test)
}

fn family_key(row: &ResultRow, result: &RunResult) -> String {
    let part = &row.entry.part;
    let subject = (result.model(), result.engine_version(), result.goodput_limits(), &row.variant);
    if !part.test.is_empty() {
        return format!("{} {} {subject:?}", part.test, variant(row));
    } else if result.benchmark != Benchmark::Serve {
        return part.name.clone();
    } else if let Some(test) = scripts_test(row) {
        return format!("{test} {subject:?}");
    }
    format!("{:?} {:?} {subject:?}", result.label(), Conditions::of(result).without_load())
}

fn family_name(row: &ResultRow, result: &RunResult, members: usize) -> String {
    let part = &row.entry.part;
    let label = result.label();
    let model = result.model();
    let shared = scripts_test(row).or(label).or(model.as_deref()).filter(|_| members > 1);
    let name = if part.test.is_empty() { shared.unwrap_or(&part.name) } else { &part.test };
    // A label is its name already, and so is that of a file which holds it alone.
    let marks =
        row.variant.0.iter().filter(|(_, value)| *value != name && (members > 1 || row.entry.stem != part.name));
    let marks = marks.map(|(key, value)| format!("{} {value}", key.trim_start_matches(VARIANT_PREFIX)));
    marks.fold(named_with(name.into(), variant(row)), named_with)
}

impl<'a> LoadPoint<'a> {
    pub fn measured(&self) -> impl Iterator<Item = &'a RunResult> + '_ {
        self.rows.iter().filter_map(|row| row.measured())
    }

    fn sorted(&self, figure: Metric) -> Vec<f64> {
        let mut figures: Vec<f64> = self.measured().filter_map(|result| result.figure(figure)).collect();
        figures.sort_by(f64::total_cmp);
        figures
    }

    /// The median of the repeats.
    pub fn figure(&self, metric: impl Into<Metric>) -> Option<f64> {
        median(&mut self.sorted(metric.into()))
    }

    /// The least and the most, of several repeats.
    pub fn range(&self, metric: Metric) -> Option<(f64, f64)> {
        let [least, .., most] = self.sorted(metric)[..] else { return None };
        Some((least, most))
    }

    /// As `compare` would give it for these runs alone.
    pub fn change_from(&self, base: &Self, metric: Metric) -> Option<Change> {
        let sides = [base, self].map(|point| Vec::from_iter(point.measured()));
        // The other figures of searches are at different loads.
        if metric != Total::Capacity && sides.iter().flatten().any(|result| result.capacity().is_some()) {
            return None;
        }
        let mut change = Change::of(metric, &sides, false, USUAL_RUN_NOISE)?;
        change.set_noise(1);
        Some(change)
    }

    /// What keeps its change from being that of the variant alone.
    pub fn caveats(&self, base: &Self) -> Vec<String> {
        let Some((first, this)) = base.measured().next().zip(self.measured().next()) else { return Vec::new() };
        let is_suspect = self.measured().any(|result| result.trust == Trust::Suspect);
        let mut caveats = Vec::from_iter(is_suspect.then(|| "suspect".into()));
        if base.rows[0].entry.part.matrix == self.rows[0].entry.part.matrix {
            caveats.extend(Conditions::of(first).differences(&Conditions::of(this)));
        }
        caveats
    }

    /// Such as "4 req/s, at most 16 at once".
    pub fn load(&self) -> String {
        let Some(result) = self.measured().next() else { return String::new() };
        let rate = result.request_rate().filter(|rate| rate != "inf").map(|rate| format!("{rate} req/s"));
        match (rate, result.figure(Total::MaxConcurrency)) {
            _ if result.settings().self_timed => "the trace's pace".into(),
            _ if result.of_requests().is_some_and(|all| !all.by_stage.is_empty()) => "a load in stages".into(),
            _ if result.is_ramp() => "a rising rate".into(),
            (Some(rate), Some(cap)) => format!("{rate}, at most {cap} at once"),
            (Some(rate), None) => rate,
            (None, Some(cap)) => format!("{cap} at once"),
            (None, None) if result.request_rate().is_none() => "not stated".into(),
            (None, None) => "all sent at once".into(),
        }
    }
}
