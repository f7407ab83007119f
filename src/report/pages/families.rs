//! Which results belong together: the loads of one curve, repeats, and variants to set against each other.

use crate::report::{Collection, Row, Saved, SuitePart};
use crate::settings::Benchmark;
use std::collections::HashMap;
use std::hash::Hash;

/// The settings in which the runs of one curve differ.
const LOAD_SETTINGS: [&str; 3] = ["request_rate", "max_concurrency", "multi_turn_concurrency"];
/// Settings that change nothing on a curve.
const IDLE_SETTINGS: [&str; 5] = ["num_prompts", "duration", "result_dir", "result_filename", "disable_tqdm"];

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

/// One load of one test under several variants, of which the first is the base.
pub struct Comparison<'a> {
    pub name: String,
    pub variants: Vec<(String, Point<'a>)>,
}

/// In the order in which their keys first appear.
fn grouped<T, K: Hash + Eq>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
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
    let mut families: Vec<Family> = Vec::new();
    for group in groups {
        let (mut name, benchmark) = (family_name(group[0].0, group[0].1, group.len()), group[0].1.benchmark);
        if families.iter().any(|earlier| earlier.name == name) {
            name = format!("{name} ({})", group[0].0.entry.part.name);
        }
        let points = grouped(group.into_iter().map(|(row, _)| row), |row| load_name(&row.entry.part));
        families.push(Family { name, benchmark, points: points.into_iter().map(|rows| Point { rows }).collect() });
    }
    families
}

/// Only those with something to compare: variants or repeats.
pub fn comparisons<'a>(collection: &'a Collection) -> Vec<Comparison<'a>> {
    let loads = grouped(&collection.rows, |row| load_name(&row.entry.part));
    let comparison = |rows: Vec<&'a Row>| Comparison {
        name: load_name(&rows[0].entry.part),
        variants: (grouped(rows, |row: &&Row| variant(row)).into_iter())
            .map(|rows| (variant(rows[0]), Point { rows }))
            .collect(),
    };
    loads.into_iter().filter(|rows| rows.len() > 1).map(comparison).collect()
}

/// The name that a result would have without its variant and repeat.
fn load_name(part: &SuitePart) -> String {
    let loads = part.matrix.iter().filter_map(|(key, value)| Some(format!("_{}_{value}", SuitePart::load_word(key)?)));
    if part.test.is_empty() { part.name.clone() } else { part.test.clone() + &loads.collect::<String>() }
}

fn variant(row: &Row) -> String {
    let values = row.entry.part.matrix.iter().filter(|(key, _)| SuitePart::load_word(key).is_none());
    let words: Vec<_> = row.source.iter().cloned().chain(values.map(|(key, value)| format!("{key} {value}"))).collect();
    words.join(", ")
}

/// The test that one of the scripts' results is from.
fn scripts_test(row: &Row) -> Option<&str> {
    row.entry.part.name.rsplit_once("_qps_").map(|(test, _)| test)
}

fn family_key(row: &Row, saved: &Saved) -> String {
    let part = &row.entry.part;
    if !part.test.is_empty() {
        return format!("{} {}", part.test, variant(row));
    } else if saved.benchmark != Benchmark::Serve {
        return part.name.clone();
    } else if let Some(test) = scripts_test(row) {
        return test.into();
    }
    let mut settings = saved.ours("/settings").as_object().cloned().unwrap_or_default();
    settings.retain(|key, _| !LOAD_SETTINGS.contains(&key.as_str()) && !IDLE_SETTINGS.contains(&key.as_str()));
    let server = saved.text("/engine/command").map_or_else(|| saved.ours("/server/urls").clone(), Into::into);
    // Of vLLM's own result, only the lengths tell one workload from another.
    let lengths = ["total_input_tokens", "total_output_tokens"].map(|key| {
        let mean = saved.figure(key).zip(saved.figure("completed")).map(|(all, count)| (all / count).round());
        mean.filter(|_| settings.is_empty())
    });
    serde_json::json!([saved.model(), saved.json["label"], saved.json["backend"], server, settings, lengths])
        .to_string()
}

fn family_name(row: &Row, saved: &Saved, members: usize) -> String {
    let part = &row.entry.part;
    let shared = scripts_test(row).or(saved.json["label"].as_str()).or(saved.model()).filter(|_| members > 1);
    let name = if part.test.is_empty() { shared.unwrap_or(&part.name) } else { &part.test };
    Some(variant(row)).filter(|variant| !variant.is_empty()).map_or(name.into(), |variant| format!("{name}, {variant}"))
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
        let figures = self.sorted(name);
        Some(figures.get(figures.len() / 2)?.midpoint(figures[(figures.len() - 1) / 2]))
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
            _ if saved.json["ramp_up_strategy"].is_string() => "a rising rate".into(),
            (Some(rate), Some(cap)) => format!("{rate}, at most {cap} at once"),
            (Some(rate), None) => rate,
            (None, Some(cap)) => format!("{cap} at once"),
            (None, None) => "all at once".into(),
        }
    }
}
