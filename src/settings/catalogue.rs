//! The benchmarks' flags as data, for suite files, which have them as keys.

use super::given::GivenFlags;
use super::properties::{Described, Property, Secrecy};
use super::run_spec::OfflineFlags;
use super::study_spec::StudyKind;
use super::{Benchmark, scope};
use clap::{Arg, ArgAction, Args, Command};
use std::sync::LazyLock;

#[derive(Debug)]
pub struct Flag {
    arg: Arg,
    /// The ids of those that cannot be given with it.
    rivals: Vec<String>,
    /// Empty unless it is a study's, and so no part of a run.
    studies: Vec<StudyKind>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Switch,
    One,
    /// One word, with commas.
    Joined,
    Several,
}

#[derive(Debug, Clone)]
pub struct Given {
    pub flag: &'static Flag,
    /// None for a switch.
    pub values: Vec<String>,
}

/// The command that a suite's test stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TestKind {
    Run(Benchmark),
    Study(StudyKind),
}

impl TestKind {
    pub fn all() -> impl Iterator<Item = Self> {
        Benchmark::ALL.map(Self::Run).into_iter().chain(StudyKind::ALL.map(Self::Study))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Run(benchmark) => benchmark.name(),
            Self::Study(study) => study.name(),
        }
    }

    /// That of its runs.
    pub fn benchmark(self) -> Benchmark {
        match self {
            Self::Run(benchmark) => benchmark,
            Self::Study(_) => Benchmark::Serve,
        }
    }
}

static ALL: LazyLock<Vec<Flag>> = LazyLock::new(|| {
    let command = OfflineFlags::augment_args(Command::new(""));
    let rivals = |arg| command.get_arg_conflicts_with(arg).iter().map(|rival| rival.get_id().to_string()).collect();
    let named = command.get_arguments().filter(|arg| arg.get_long().is_some());
    let mut all = Vec::from_iter(named.map(|arg| Flag { arg: arg.clone(), rivals: rivals(arg), studies: Vec::new() }));
    for study in StudyKind::ALL {
        for arg in study.flags() {
            match all.iter_mut().find(|known| known.arg.get_id() == arg.get_id()) {
                Some(known) => known.studies.push(study),
                None => all.push(Flag { arg, rivals: Vec::new(), studies: vec![study] }),
            }
        }
    }
    all
});

impl Flag {
    pub fn all() -> &'static [Self] {
        &ALL
    }

    /// By any of its names, written with hyphens.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|flag| flag.spellings().any(|spelling| spelling == name))
    }

    pub fn name(&self) -> &str {
        self.arg.get_long().unwrap_or_default()
    }

    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        [self.name()].into_iter().chain(self.arg.get_all_aliases().unwrap_or_default())
    }

    pub fn id(&self) -> &str {
        self.arg.get_id().as_str()
    }

    pub fn help(&self) -> String {
        self.arg.get_help().map(ToString::to_string).unwrap_or_default()
    }

    pub fn shape(&self) -> Shape {
        if !self.arg.get_action().takes_values() {
            Shape::Switch
        } else if self.arg.get_value_delimiter().is_some() {
            Shape::Joined
        } else if self.arg.get_num_args().is_some_and(|count| count.max_values() > 1) {
            Shape::Several
        } else {
            Shape::One
        }
    }

    /// Empty where it takes any value.
    pub fn choices(&self) -> Vec<String> {
        let values = self.arg.get_possible_values();
        values.iter().flat_map(|value| value.get_name_and_aliases().map(String::from)).collect()
    }

    pub fn has(&self, property: Property) -> bool {
        self.arg.has(property)
    }

    pub fn secrecy(&self) -> Option<Secrecy> {
        self.arg
            .properties()
            .find_map(|property| if let Property::Holds(secrecy) = property { Some(secrecy) } else { None })
    }

    /// Whether `fit` leaves it to the user.
    pub fn is_for_fit(&self) -> bool {
        is_for_fit(&self.arg)
    }

    pub fn is_of_a_study(&self) -> bool {
        !self.studies.is_empty()
    }

    pub fn is_for(&self, kind: TestKind, in_process: bool) -> bool {
        match kind {
            TestKind::Study(study) if self.is_of_a_study() => self.studies.contains(&study),
            _ => !self.is_of_a_study() && scope::takes(kind.benchmark(), in_process, &self.arg),
        }
    }

    pub fn excludes(&self, other: &Self) -> bool {
        self.rivals.iter().any(|id| id == other.id()) || other.rivals.iter().any(|id| id == self.id())
    }

    /// Whether it wins over the other when both are given, and this dataset would have read the other.
    pub fn shadows(&self, other: &Self, dataset: &str) -> bool {
        let name = self.name();
        let its = other.name();
        let is_general = match name {
            "input-len" | "prefix-len" => {
                ["random-", "sonnet-"].iter().any(|start| its.strip_prefix(start) == Some(name))
            }
            "output-len" => its.ends_with("-output-len"),
            _ => (name, its) == ("multi-turn-concurrency", "max-concurrency"),
        };
        is_general && super::dataset_reads(dataset, other.id())
    }

    /// From the values as clap holds them.
    pub(super) fn join(&self, values: &[String]) -> Vec<String> {
        match self.shape() {
            Shape::Switch => Vec::new(),
            Shape::Joined => vec![values.join(",")],
            Shape::One | Shape::Several => values.to_vec(),
        }
    }

    /// The same flag with no checks, which each test that gets it then makes.
    pub(super) fn unchecked(&'static self) -> Arg {
        let arg = Arg::new(self.id()).long(self.name()).aliases(self.spellings().skip(1));
        let arg = arg.help(self.help()).value_names(self.arg.get_value_names().unwrap_or_default());
        match self.shape() {
            Shape::Switch => arg.action(ArgAction::SetTrue).value_name(None),
            Shape::One | Shape::Joined => arg.action(ArgAction::Set),
            Shape::Several => arg.action(ArgAction::Append).num_args(1..),
        }
    }
}

impl Given {
    /// `name` is the flag's, or a dotted member of it.
    pub fn words(&self, name: &str) -> Vec<String> {
        match &self.values[..] {
            [value] => vec![format!("--{name}={value}")],
            values => [format!("--{name}")].into_iter().chain(values.iter().cloned()).collect(),
        }
    }
}

pub fn is_for_fit(flag: &Arg) -> bool {
    !flag.has(Property::OfWorkload) || flag.has(Property::AlsoFit)
}

impl GivenFlags {
    /// Those that a benchmark has, in the order of its help.
    pub fn listed(&self) -> Vec<Given> {
        let given = |flag: &'static Flag| Some(Given { flag, values: flag.join(self.values(flag.id())?) });
        Flag::all().iter().filter_map(given).collect()
    }
}
