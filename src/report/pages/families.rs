//! Which results belong together: the loads of one curve, repeats, and variants to set against each other.

use crate::analysis::median;
use crate::report::{Collection, Conditions, Row, Saved, SuitePart, VARIANT_PREFIX};
use crate::settings::Benchmark;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;

/// The settings in which the runs of one curve differ.
const LOAD_SETTINGS: [&str; 5] =
    ["request_rate", "max_concurrency", "multi_turn_concurrency", "num_prompts", "duration"];

/// The repeats of one measurement.
pub struct Point<'a> {
    pub rows: Vec<&'a Row>,
}

/// Measurements that differ only in their load.
pub struct Family<'a> {
    pub name: String,
    pub benchmark: Benchmark,
    pub points: Vec<Point<'a>>,
}

/// One load of one test under several variants.
pub struct Comparison<'a> {
    pub name: String,
    pub variants: Vec<(String, Point<'a>)>,
}

/// In the order in which their keys first appear.
pub fn grouped<T, K: Hash + Eq>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let (mut groups, mut places) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

pub fn families(collection: &Collection) -> Vec<Family<'_>> {
    let groups = grouped(collection.measured(), |(row, saved)| (row.source.clone(), family_key(row, saved)));
    let (mut families, mut names) = (Vec::new(), HashSet::new());
    for group in groups {
        let (mut name, benchmark) = (family_name(group[0].0, group[0].1, group.len()), group[0].1.benchmark);
        if !names.insert(name.clone()) {
            name = format!("{name} ({})", group[0].0.entry.part.name);
        }
        let points = grouped(group.into_iter().map(|(row, _)| row), |row| load_name(&row.entry.part));
        families.push(Family { name, benchmark, points: points.into_iter().map(|rows| Point { rows }).collect() });
    }
    families
}

/// Only those with something to compare. A variant that is in several folders is set against itself in the first.
pub fn comparisons(collection: &Collection) -> Vec<Comparison<'_>> {
    let own_name = |row: &Row| named_with(load_name(&row.entry.part), matrix_variant(row));
    let alike = grouped(&collection.rows, |row| own_name(row));
    let (across, within): (Vec<_>, Vec<_>) =
        alike.into_iter().partition(|rows| rows.iter().any(|r| r.source != rows[0].source));
    let mut all: Vec<_> = across
        .into_iter()
        .map(|rows| comparison(own_name(rows[0]), rows, |row| row.source.clone().unwrap_or_default()))
        .collect();
    let is_loose = |row: &&Row| collection.is_picked && row.entry.part.test.is_empty() && row.measured().is_some();
    let (loose, rest): (Vec<_>, Vec<_>) = within.concat().into_iter().partition(is_loose);
    let loads = grouped(rest, |row| (row.source.clone(), load_name(&row.entry.part)));
    all.extend(loads.into_iter().map(|rows| comparison(load_name(&rows[0].entry.part), rows, variant)));
    let kinds = grouped(loose, |&row| (row.measured().map(|saved| saved.benchmark), Point { rows: vec![row] }.load()));
    all.extend(kinds.into_iter().map(|rows| comparison(String::new(), rows, Row::name)));
    all.retain(|each| each.variants.len() > 1 || each.variants[0].1.rows.len() > 1);
    all
}

fn comparison<'a>(name: String, rows: Vec<&'a Row>, variant: fn(&Row) -> String) -> Comparison<'a> {
    let variants = grouped(rows, |row| variant(row)).into_iter().map(|rows| (variant(rows[0]), Point { rows }));
    Comparison { name, variants: variants.collect() }
}

impl<'a> Comparison<'a> {
    /// The first variant that was measured.
    pub fn base(&self) -> &(String, Point<'a>) {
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

fn matrix_variant(row: &Row) -> String {
    let values = row.entry.part.matrix.iter().filter(|(key, _)| SuitePart::load_word(key).is_none());
    values.map(|(key, value)| format!("{key} {value}")).fold(String::new(), named_with)
}

fn variant(row: &Row) -> String {
    named_with(row.source.clone().unwrap_or_default(), matrix_variant(row))
}

/// The test that one of the scripts' results is from.
fn scripts_test(row: &Row) -> Option<&str> {
    row.entry.part.name.rsplit_once("_qps_").map(|(test, _)| test)
}

fn family_key(row: &Row, saved: &Saved) -> String {
    let part = &row.entry.part;
    let subject = (saved.model(), saved.text("/server/version"), saved.goodput_limits(), &row.variant);
    if !part.test.is_empty() {
        return format!("{} {} {subject:?}", part.test, variant(row));
    } else if saved.benchmark != Benchmark::Serve {
        return part.name.clone();
    } else if let Some(test) = scripts_test(row) {
        return format!("{test} {subject:?}");
    }
    let mut conditions = Conditions::of(saved);
    conditions.0.retain(|name, _| !LOAD_SETTINGS.contains(&name.as_str()));
    format!("{} {conditions:?} {subject:?}", saved.stated("label"))
}

fn family_name(row: &Row, saved: &Saved, members: usize) -> String {
    let (part, label, model) = (&row.entry.part, saved.stated("label"), saved.model());
    let shared = scripts_test(row).or(label.as_str()).or(model.as_deref()).filter(|_| members > 1);
    let name = if part.test.is_empty() { shared.unwrap_or(&part.name) } else { &part.test };
    // A label is its name already, and so is that of a file which holds it alone.
    let marks =
        row.variant.0.iter().filter(|(_, value)| *value != name && (members > 1 || row.entry.stem != part.name));
    let marks = marks.map(|(key, value)| format!("{} {value}", key.trim_start_matches(VARIANT_PREFIX)));
    marks.fold(named_with(name.into(), variant(row)), named_with)
}

impl<'a> Point<'a> {
    pub fn measured(&self) -> impl Iterator<Item = &'a Saved> + '_ {
        self.rows.iter().filter_map(|row| row.measured())
    }

    fn sorted(&self, figure: &str) -> Vec<f64> {
        let mut figures: Vec<f64> = self.measured().filter_map(|saved| saved.figure(figure)).collect();
        figures.sort_by(f64::total_cmp);
        figures
    }

    /// The median of the repeats.
    pub fn figure(&self, name: &str) -> Option<f64> {
        median(&mut self.sorted(name))
    }

    /// The least and the most, of several repeats.
    pub fn range(&self, name: &str) -> Option<(f64, f64)> {
        let [least, .., most] = self.sorted(name)[..] else { return None };
        Some((least, most))
    }

    /// In percent.
    pub fn change_from(&self, base: &Self, name: &str) -> Option<f64> {
        Some((self.figure(name)? / base.figure(name)? - 1.0) * 100.0).filter(|change| change.is_finite())
    }

    /// Such as "4 req/s, at most 16 at once".
    pub fn load(&self) -> String {
        let Some(saved) = self.measured().next() else { return String::new() };
        let rate = saved.request_rate().filter(|rate| rate != "inf").map(|rate| format!("{rate} req/s"));
        match (rate, saved.figure("max_concurrency")) {
            _ if saved.ours("/settings/self_timed") == true => "the trace's pace".into(),
            _ if saved.stated("ramp_up_strategy").is_string() => "a rising rate".into(),
            (Some(rate), Some(cap)) => format!("{rate}, at most {cap} at once"),
            (Some(rate), None) => rate,
            (None, Some(cap)) => format!("{cap} at once"),
            (None, None) => "all sent at once".into(),
        }
    }
}
