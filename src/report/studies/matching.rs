//! Which saved results are runs of one test, and which test of A is which of B.

use crate::error::{Error, Result};
use crate::report::{Collection, Conditions, Entry, Row, Saved, State};
use crate::settings::Benchmark;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};

/// The runs of one test on one side.
pub struct Group<'a> {
    pub name: String,
    pub rows: Vec<&'a Row>,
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

    fn saved(&self) -> Option<&Saved> {
        self.rows.iter().find_map(|row| row.saved.as_ref())
    }

    /// Its kind and load.
    fn shape(&self) -> Option<(Benchmark, Option<String>, Option<f64>)> {
        self.saved().map(|saved| (saved.benchmark, saved.request_rate(), saved.figure("max_concurrency")))
    }
}

fn groups(collection: &Collection) -> Result<Vec<Group<'_>>> {
    let pattern = |text| Regex::new(text).map_err(Error::failed);
    let passing = pattern(r"(?i)(-\d{8}-\d{6}(-\d+)?|[-_. ]?(run|round|rep|repeat|trial)[-_]?\d+)?( \(\d+\))?$")?;
    let numbered = pattern(r"(?:^[a-zA-Z]?|[-_])(\d+)$")?;
    let rows = collection.rows.iter().filter(|row| row.entry.state != State::Skipped);
    let name_of = |Row { entry: Entry { part, .. }, .. }: &Row| match part.test.is_empty() {
        true => passing.replace(&part.name, "").into_owned(),
        false => part.without_repeat(&part.name).into(),
    };
    let mut numbers = BTreeMap::<String, BTreeSet<u64>>::new();
    for name in rows.clone().map(name_of) {
        let number = numbered.captures(&name).and_then(|found| found[1].parse::<u64>().ok());
        numbers.entry(numbered.replace(&name, "").into()).or_default().extend(number);
    }
    // Unlike tp_1, tp_2 and tp_4.
    let counts_runs = |stem: &str| {
        let is_count = |all: &BTreeSet<u64>| (0..=1).any(|first| all.iter().copied().eq((first..).take(all.len())));
        stem.is_empty() || numbers.get(stem).is_some_and(|all| all.len() > 2 && is_count(all))
    };
    let mut groups: Vec<(String, Option<Conditions>, Group)> = Vec::new();
    for row in rows {
        let (part, saved, name) = (&row.entry.part, row.saved.as_ref(), name_of(row));
        // vLLM's offline results have too few settings to tell a repeat's number from a test's.
        let is_described = saved.is_some_and(|saved| saved.benchmark == Benchmark::Serve || saved.is_ours());
        let stem = Some(numbered.replace(&name, "").into_owned());
        let stem =
            stem.filter(|stem| is_described && part.test.is_empty() && counts_runs(stem)).unwrap_or(name.clone());
        let conditions = saved.filter(|_| part.test.is_empty()).map(Conditions::of);
        match groups.iter_mut().find(|(its_stem, its, _)| (its_stem, its) == (&stem, &conditions)) {
            // A copy of a run is no further run.
            Some((.., group))
                if saved.is_some_and(|new| group.rows.iter().flat_map(|r| &r.saved).any(|old| new.is_copy_of(old))) => {
            }
            Some((.., group)) => {
                group.name = if group.name == name { name } else { stem };
                group.rows.push(row);
            }
            None => groups.push((stem, conditions, Group { name, rows: vec![row] })),
        }
    }
    Ok(groups.into_iter().map(|(.., group)| group).collect())
}

impl<'a> Matching<'a> {
    pub fn of(a: &'a Collection, b: &'a Collection) -> Result<Self> {
        let (mut ours, mut theirs, mut pairs) = (groups(a)?, groups(b)?, Vec::new());
        let are_alone = ours.len() == 1 && theirs.len() == 1;
        let is_study = |group: &Group| group.rows[0].entry.part.fingerprint.is_empty();
        type Rule<'a> = &'a dyn Fn(&Group, &Group) -> bool;
        let rules: [Rule; 4] = [
            &|one, other| one.name == other.name && one.shape() == other.shape(),
            &|one, other| one.name == other.name,
            // Two sweeps may have other labels, but a suite's tests are what their names say.
            &|one, other| {
                one.shape() == other.shape()
                    && one.shape().is_some_and(|s| s.0 == Benchmark::Serve)
                    && is_study(one)
                    && is_study(other)
            },
            &|_, _| are_alone,
        ];
        for is_alike in rules {
            let mut place = 0;
            while let Some(one) = ours.get(place) {
                let found: Vec<usize> = (0..theirs.len()).filter(|&at| is_alike(one, &theirs[at])).collect();
                match found[..] {
                    [at] if ours.iter().filter(|any| is_alike(any, &theirs[at])).count() == 1 => {
                        pairs.push([ours.remove(place), theirs.remove(at)]);
                    }
                    _ => place += 1,
                }
            }
        }
        Ok(Self { pairs, left: [ours, theirs].map(|side| side.into_iter().map(|group| group.name).collect()) })
    }
}
