//! Which saved results are runs of one test, and which test of A is which of B.

use crate::analysis::Total;
use crate::error::{Error, Result};
use crate::results::collection::Collection;
use crate::results::conditions::Conditions;
use crate::results::grouping::grouped;
use crate::results::row::ResultRow;
use crate::results::run_result::RunResult;
use crate::results::suite_state::{Entry, State};
use crate::settings::Benchmark;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

const RULES: usize = 7;

/// The runs of one test on one side.
pub struct Group<'a> {
    pub name: String,
    /// What tells it from others of its name. Empty if there are none.
    pub marks: String,
    pub rows: Vec<&'a ResultRow>,
    /// With its variant and goodput limits. Empty for a suite's or a study's test, which its name stands for.
    conditions: Conditions,
}

pub struct Matching<'a> {
    pub pairs: Vec<[Group<'a>; 2]>,
    /// The names on each side that the other lacks.
    pub left: [Vec<String>; 2],
}

impl Group<'_> {
    /// Only their names and settings say that its runs are repeats.
    pub fn is_guessed(&self) -> bool {
        self.rows.len() > 1 && self.rows[0].entry.part.test.is_empty()
    }

    pub fn whole_name(&self) -> String {
        if self.marks.is_empty() { self.name.clone() } else { format!("{}, {}", self.name, self.marks) }
    }

    fn result(&self) -> Option<&RunResult> {
        self.rows.iter().find_map(|row| row.result.as_deref())
    }

    /// Its kind and load.
    fn shape(&self) -> Option<(Benchmark, Option<String>, Option<f64>)> {
        self.result().map(|result| (result.benchmark, result.request_rate(), result.figure(Total::MaxConcurrency)))
    }

    /// What it must have in common with a test of the other side, from the strictest rule on.
    fn keys(&self) -> [Option<String>; RULES] {
        let Self { name, conditions, rows, .. } = self;
        let shape = self.shape();
        let variant = &rows[0].variant;
        // Two sweeps may have other labels, but a suite's tests are what their names say.
        let is_a_load =
            rows[0].entry.part.fingerprint.is_empty() && shape.as_ref().is_some_and(|s| s.0 == Benchmark::Serve);
        [
            Some(format!("{name} {conditions:?}")),
            Some(format!("{name} {shape:?} {variant:?}")),
            Some(name.clone()),
            is_a_load.then(|| format!("{shape:?} {conditions:?}")),
            is_a_load.then(|| format!("{shape:?} {variant:?}")),
            is_a_load.then(|| format!("{shape:?}")),
            // It is the only one.
            Some(String::new()),
        ]
    }
}

fn groups<'a>(collection: &'a Collection) -> Result<Vec<Group<'a>>> {
    let pattern = |text| Regex::new(text).map_err(Error::failed);
    let passing = pattern(r"(?i)(-\d{8}-\d{6}(-\d+)?|[-_. ]?(run|round|rep|repeat|trial)[-_]?\d+)?( \(\d+\))?$")?;
    let numbered = pattern(r"(?:^[a-zA-Z]?|[-_])(\d+)$")?;
    let rows = collection.rows.iter().filter(|row| row.entry.state != State::Skipped);
    let name_of = |ResultRow { entry: Entry { part, .. }, .. }: &ResultRow| match part.test.is_empty() {
        true => passing.replace(&part.name, "").into_owned(),
        false => part.without_repeat(&part.name).into(),
    };
    let mut numbers = BTreeMap::<String, BTreeSet<u64>>::new();
    for name in rows.clone().map(name_of) {
        let number = numbered.captures(&name).and_then(|found| found[1].parse::<u64>().ok());
        numbers.entry(numbered.replace(&name, "").into()).or_default().extend(number);
    }
    // Unlike tp_1, tp_2 and tp_4.
    let is_count = |all: &BTreeSet<u64>| (0..=1).any(|first| all.iter().copied().eq((first..).take(all.len())));
    numbers.retain(|stem, all| stem.is_empty() || (all.len() > 2 && is_count(all)));
    let described = rows.map(|row| {
        let part = &row.entry.part;
        let result = row.result.as_deref();
        let name = name_of(row);
        // vLLM's offline results have too few settings to tell a repeat's number from a test's.
        let is_described = result.is_some_and(|result| result.benchmark == Benchmark::Serve || result.ours().is_some());
        let stem = Some(numbered.replace(&name, "").into_owned());
        let stem = stem.filter(|stem| is_described && part.test.is_empty() && numbers.contains_key(stem));
        let conditions = result.filter(|_| part.test.is_empty()).map(|result| conditions_of(row, result));
        ((stem.unwrap_or(name.clone()), conditions.unwrap_or_default()), name, row)
    });
    let group = |alike: Vec<((String, Conditions), String, &'a ResultRow)>| {
        let ((stem, conditions), first_name, _) = alike[0].clone();
        // A copy of a run is no further run.
        let mut seen = HashSet::new();
        let is_alone = alike.len() == 1;
        let runs = alike
            .into_iter()
            .filter(|(.., row)| is_alone || row.result.as_ref().is_none_or(|result| seen.insert(result.digest())));
        let (names, rows): (Vec<_>, _) = runs.map(|(_, name, row)| (name, row)).unzip();
        let name = if names.iter().all(|name| *name == first_name) { first_name } else { stem };
        Group { name, marks: String::new(), rows, conditions }
    };
    let mut groups = Vec::from_iter(grouped(described, |(key, ..)| key.clone()).into_iter().map(group));
    for namesakes in grouped(&mut groups, |group| group.name.clone()) {
        let marks = Conditions::marks(&Vec::from_iter(namesakes.iter().map(|group| &group.conditions)));
        namesakes.into_iter().zip(marks).for_each(|(group, marks)| group.marks = marks);
    }
    Ok(groups)
}

fn conditions_of(row: &ResultRow, result: &RunResult) -> Conditions {
    let mut conditions = Conditions::of(result);
    conditions.0.extend(row.variant.0.clone());
    conditions.set("goodput", result.goodput_limits());
    conditions.set("engine_version", result.engine_version());
    conditions
}

/// The places of those whose key no other has.
fn by_unique_key(keys: &[[Option<String>; RULES]], rule: usize) -> HashMap<&String, Option<usize>> {
    let mut places = HashMap::new();
    for (place, key) in keys.iter().enumerate().filter_map(|(place, keys)| Some((place, keys[rule].as_ref()?))) {
        places.entry(key).and_modify(|only| *only = None).or_insert(Some(place));
    }
    places
}

impl<'a> Matching<'a> {
    pub fn of(a: &'a Collection, b: &'a Collection) -> Result<Self> {
        let sides = [groups(a)?, groups(b)?];
        let keys = sides.each_ref().map(|side| Vec::from_iter(side.iter().map(Group::keys)));
        let [mut ours, mut theirs] = sides.map(|side| Vec::from_iter(side.into_iter().map(Some)));
        let mut pairs = BTreeMap::new();
        for rule in 0..RULES {
            let [our_places, their_places] = keys.each_ref().map(|keys| by_unique_key(keys, rule));
            for (one, other) in our_places.iter().filter_map(|(key, one)| one.zip(*their_places.get(key)?)) {
                if ours[one].is_some() && theirs[other].is_some() {
                    pairs.extend(ours[one].take().zip(theirs[other].take()).map(|pair| (one, pair.into())));
                }
            }
        }
        let left = [ours, theirs].map(|side| side.iter().flatten().map(Group::whole_name).collect());
        Ok(Self { pairs: pairs.into_values().collect(), left })
    }
}
