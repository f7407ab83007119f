//! tokpace's own suite format, which `docs/suites.md` describes.

use super::document::{Data, Node, hyphenated};
use super::test::Test;
use super::values::{self, Syntax};
use crate::error::Result;
use crate::settings::{Benchmark, Flag, StudyKind, TestKind, nearest};
use crate::suite::errors::Errors;
use crate::suite::layers::{Axis, Choice, Layer, Setting};
use std::path::Path;

const TOP_KEYS: [&str; 3] = ["title", "defaults", "test"];
/// Besides the flags.
pub const TEST_KEYS: [&str; 8] =
    ["name", "benchmark", "engine-flags", "matrix", "repeats", "slo", "time-limit", "devices"];
pub const MOST_REPEATS: u32 = 1000;

struct Reader<'a> {
    folder: &'a Path,
    errors: &'a mut Errors,
}

pub fn read(document: &Node, path: &Path, errors: &mut Errors) -> (Option<String>, Vec<Test>) {
    for (key, node) in document.members("").unwrap_or_default().iter().filter(|(key, _)| !TOP_KEYS.contains(&&**key)) {
        let advice = nearest(key, TOP_KEYS)
            .map_or("it belongs under [defaults] or [[test]]".into(), |meant| format!("did you mean {meant}?"));
        errors.add(node.place.error(format_args!("unknown key {key} at the top; {advice}")));
    }
    let title = document.get("title").and_then(|title| errors.keep(title.scalar("title")));
    let mut reader = Reader { folder: path.parent().unwrap_or(path), errors };
    let defaults = document.get("defaults");
    if let Some(name) = defaults.and_then(|defaults| defaults.get("name")) {
        reader.errors.add(name.place.error("a name belongs to one test; the suite's is its title"));
    }
    let shared = defaults.map(|defaults| reader.layer(defaults, None)).unwrap_or_default();
    let mut tests = Vec::new();
    for node in document.get("test").map_or(&[][..], Node::items) {
        let test = test_keys(node, defaults);
        let own = reader.layer(node, test.as_ref().ok().map(|test| test.kind));
        tests.extend(reader.errors.keep(test).map(|test| Test { defaults: shared.clone(), own, ..test }));
    }
    (title, tests)
}

fn test_keys(node: &Node, defaults: Option<&Node>) -> Result<Test> {
    let get = |key: &str| node.get(key).or_else(|| defaults?.get(key));
    let name = node.get("name").ok_or_else(|| node.place.error("this test has no name"))?;
    let mut test = Test::new(name.scalar("name")?, &name.place, TestKind::Run(Benchmark::Serve));
    if let Some(given) = get("benchmark") {
        let is_named = |kind: &TestKind| kind.name() == given.word().replace("serving", "serve");
        let wrong = || given.place.error("benchmark must be serve, latency, throughput, sweep or capacity");
        test.kind = TestKind::all().find(is_named).ok_or_else(wrong)?;
    }
    let whole = |key: &str, least: u32, most: u32| {
        let count = |node: &Node| node.word().parse().ok().filter(|count| (least..=most).contains(count));
        let wrong = |node: &Node| node.place.error(format_args!("{key} must be a whole number from {least} to {most}"));
        get(key).map(|node| count(node).ok_or_else(|| wrong(node))).transpose()
    };
    test.repeats = whole("repeats", 1, MOST_REPEATS)?.unwrap_or(1);
    test.devices = whole("devices", 0, 1_000_000)?.map(|count| count as usize);
    let time = |node: &Node| node.word().parse().map_err(|why| node.place.error(format_args!("time-limit: {why}")));
    test.time_limit = get("time-limit").map(time).transpose()?;
    for rule in get("slo").map_or(&[][..], Node::items) {
        let wrong = |_| rule.place.error("slo must be a list of texts, such as [\"p99_ttft_ms <= 500\"]");
        test.slo.push((rule.scalar("").map_err(wrong)?, rule.place.clone()));
    }
    test.inherits_slo = node.get("slo").is_none();
    Ok(test)
}

impl Reader<'_> {
    /// With no kind, it may have the keys of any.
    fn layer(&mut self, table: &Node, kind: Option<TestKind>) -> Layer {
        let mut layer = Layer::default();
        let mut seen = Vec::new();
        for (key, node) in self.errors.keep(table.members("a test")).unwrap_or_default() {
            let name = values::flag_of(key).filter(|_| !key.contains('.')).map_or(hyphenated(key), |f| f.name().into());
            if seen.contains(&name) {
                self.errors.add(node.place.error(format_args!("{name} is given twice")));
            } else if name == "matrix" {
                layer.axes = self.errors.keep(self.axes(node, kind)).unwrap_or_default();
            } else if name == "engine-flags" || !TEST_KEYS.contains(&name.as_str()) {
                layer.settings.extend(self.errors.keep(self.settings(key, node, kind)).unwrap_or_default());
            }
            seen.push(name);
        }
        for axis in layer.axes.iter().filter(|axis| layer.settings.iter().any(|setting| axis.varies(&setting.key))) {
            self.errors.add(axis.place.error(format_args!("{} is given outside the matrix too", axis.name)));
        }
        layer
    }

    fn settings(&self, key: &str, node: &Node, kind: Option<TestKind>) -> Result<Vec<Setting>> {
        if hyphenated(key) == "engine-flags" {
            return values::engine_flags(node);
        } else if TEST_KEYS.contains(&hyphenated(key).as_str()) {
            return Err(node.place.error(format_args!("{key} is of the whole test; write it above the matrix")));
        }
        let otherwise =
            if key == "title" { "it goes at the top of the file" } else { "an engine's flag goes in engine-flags" };
        let unknown = || values::unknown_key(key, node, &TEST_KEYS, otherwise);
        let flag = values::flag_of(key).ok_or_else(unknown)?;
        // As on a sweep's command line, a list may be given to the flag of one load.
        let is_list_of_loads = kind == Some(TestKind::Study(StudyKind::Sweep)) && matches!(node.data, Data::List(_));
        let flag = Flag::named(&format!("sweep-{}", flag.name())).filter(|_| is_list_of_loads).unwrap_or(flag);
        kind.iter().try_for_each(|&kind| values::check_is_for(kind, flag, key, node))?;
        // As for a rate, that is no limit.
        let is_endless = flag.name() == "max-concurrency" && node.word() == "inf";
        let node = &if is_endless { Node { data: Data::Null, ..node.clone() } } else { node.clone() };
        let mut settings = values::ours(flag, key, node, Syntax::Toml)?;
        settings.iter_mut().for_each(|setting| setting.locate_paths(self.folder));
        Ok(settings)
    }

    fn axes(&self, matrix: &Node, kind: Option<TestKind>) -> Result<Vec<Axis>> {
        let mut axes = Vec::new();
        for (key, node) in matrix.members("matrix")? {
            match (hyphenated(key).as_str(), &node.data) {
                (group @ ("engine-flags" | "engine-env"), Data::Table(members)) => {
                    for (name, node) in members {
                        let one = |item: &Node| Node {
                            data: Data::Table(vec![(name.clone(), item.clone())]),
                            ..item.clone()
                        };
                        let name =
                            if group == "engine-env" { name.clone() } else { hyphenated(name.trim_start_matches('-')) };
                        axes.push(Axis::over(name, node, |item| self.settings(group, &one(item), kind))?);
                    }
                }
                (_, Data::Table(variants)) => {
                    let choices = variants.iter().map(|(label, table)| {
                        let members = table.members(&format!("the variant {label} of {key}"))?.iter();
                        let settings = members.map(|(key, node)| self.settings(key, node, kind));
                        Ok(Choice { label: label.clone(), settings: settings.collect::<Result<Vec<_>>>()?.concat() })
                    });
                    axes.push(Axis::new(key.clone(), None, choices.collect::<Result<_>>()?, &node.place)?);
                }
                (name, _) => {
                    let name = values::flag_of(key).filter(|_| !key.contains('.')).map_or(name, |flag| flag.name());
                    axes.push(Axis::over(name.into(), node, |item| self.settings(key, item, kind))?);
                }
            }
        }
        Ok(axes)
    }
}

impl Axis {
    pub(super) fn over(name: String, list: &Node, settings: impl Fn(&Node) -> Result<Vec<Setting>>) -> Result<Self> {
        let choice = |(number, item): (usize, &Node)| {
            let label = match item.data {
                Data::Bool(is_on) => Some(if is_on { "on" } else { "off" }.into()),
                Data::List(_) | Data::Table(_) | Data::Null => None,
                _ => Choice::label_for(&name, &item.word()),
            };
            Ok(Choice { label: label.unwrap_or_else(|| number.to_string()), settings: settings(item)? })
        };
        let mut choices: Vec<Choice> = (1..).zip(list.items()).map(choice).collect::<Result<_>>()?;
        let is_shared = |choice: &Choice| choices.iter().filter(|other| other.label == choice.label).count() > 1;
        // Two paths can end alike.
        if choices.len() < 100 && choices.iter().any(is_shared) && list.items().iter().any(|i| i.word().contains('/')) {
            (1..).zip(&mut choices).for_each(|(number, choice)| choice.label = format!("{number}-{}", choice.label));
        }
        let first = choices.iter().flat_map(|choice| &choice.settings).map(|setting| setting.key.clone()).next();
        // A list of whole sets of flags or variables is not about the first of them.
        let key = first.filter(|_| !["engine-flags", "engine-env"].contains(&name.as_str()));
        Self::new(name, key, choices, &list.place)
    }
}
