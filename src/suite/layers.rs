//! Settings in layers: a suite's defaults, a test, its matrix, and the command line. A later layer wins.

use super::files::Place;
use crate::error::{Error, Result};
use crate::net::Secrets;
use crate::settings::{Benchmark, Flag, Given, PARALLEL_FLAGS, Property, RunSpec, TestKind, names_secret};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

/// A longer value is no label.
const LONGEST_LABEL: usize = 60;
/// The size of each point of a sweep. A rate of `inf` needs a count.
const TIME_AT_A_RATE: (&str, &str) = ("duration", "60");
const PROMPTS_AT_A_RATE: (&str, &str) = ("num-prompts", "200");
/// Each of these says which server is measured.
const SERVER_FLAGS: [&str; 4] = ["engine", "launch", "base-url", "host"];
/// SGLang knows these of vLLM's flags too.
const ALSO_SGLANGS: [&str; 7] = [
    "tensor-parallel-size",
    "pipeline-parallel-size",
    "data-parallel-size",
    "dtype",
    "kv-cache-dtype",
    "quantization",
    "load-format",
];
/// tokpace hands these to an engine in its own terms.
const HANDED_ON: [&str; 5] = ["max-model-len", "served-model-name", "tokenizer", "tokenizer-mode", "trust-remote-code"];

#[derive(Debug, Clone)]
pub enum Key {
    /// With any dotted member.
    Ours(&'static Flag, String),
    /// With its dashes.
    Engine(String),
    Variable(String),
    /// Only to take them back.
    AllEngineFlags,
}

#[derive(Debug, Clone)]
pub struct Setting {
    pub key: Key,
    /// `None` takes back an earlier layer's.
    pub values: Option<Vec<String>>,
    pub place: Place,
}

#[derive(Debug, Clone, Default)]
pub struct Layer {
    pub settings: Vec<Setting>,
    pub axes: Vec<Axis>,
}

#[derive(Debug, Clone)]
pub struct Axis {
    pub name: String,
    /// `None` for variants, which may each set several.
    pub key: Option<Key>,
    pub choices: Vec<Choice>,
    pub place: Place,
}

#[derive(Debug, Clone)]
pub struct Choice {
    pub label: String,
    pub settings: Vec<Setting>,
}

/// Whether a layer is meant for several benchmarks, so that each leaves out what it lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    OneTest,
    Defaults,
    CommandLine,
}

/// The layers so far, as one.
#[derive(Debug, Clone, Default)]
pub struct Merged {
    /// With the number of each one's layer.
    settings: Vec<(Rc<Setting>, Reach, usize)>,
    layers: usize,
    /// As in the scripts' files, a flag of the client's is not the server's of the same name.
    pub keeps_sides_apart: bool,
    /// Engine flags and variables that were for another server than the one measured.
    pub left_out: Vec<Rc<Setting>>,
}

impl Key {
    fn flag(&self) -> Option<&'static Flag> {
        if let Self::Ours(flag, _) = self { Some(flag) } else { None }
    }

    pub fn is(&self, name: &str) -> bool {
        self.flag().is_some_and(|flag| flag.name() == name)
    }

    /// An engine's switch has the name of its opposite.
    pub fn engine_name(&self) -> Option<String> {
        let Self::Engine(flag) = self else { return None };
        let name = flag.trim_start_matches('-').replace('_', "-");
        let long = PARALLEL_FLAGS.iter().find(|names| names.contains(&name.as_str())).map(|names| names[0]);
        Some(long.unwrap_or(name.trim_start_matches("no-")).into())
    }

    /// As a test would write it.
    pub fn name(&self) -> String {
        match self {
            Self::Ours(flag, member) => format!("--{}{member}", flag.name()),
            Self::Engine(name) | Self::Variable(name) => name.clone(),
            Self::AllEngineFlags => "engine-flags".into(),
        }
    }

    pub fn replaces(&self, earlier: &Self) -> bool {
        let holds =
            |key: &str, inner: &str| inner.strip_prefix(key).is_some_and(|r| r.is_empty() || r.starts_with('.'));
        match (self, earlier) {
            (Self::Ours(flag, member), Self::Ours(other, its)) => flag.name() == other.name() && holds(member, its),
            (Self::Engine(_), Self::Engine(_)) => {
                self.engine_name().zip(earlier.engine_name()).is_some_and(|(key, its)| holds(&key, &its))
            }
            (Self::Variable(name), Self::Variable(other)) => name == other,
            (Self::AllEngineFlags, Self::Engine(_)) => true,
            (_, Self::Variable(_)) => self.is("engine-env"),
            _ => false,
        }
    }
}

impl Setting {
    pub fn new(flag: &'static Flag, values: Vec<String>, place: &Place) -> Self {
        Self { key: Key::Ours(flag, String::new()), values: Some(values), place: place.clone() }
    }

    /// From `NAME=VALUE`. Anything else is left for the flag to refuse.
    pub fn variables(flag: &'static Flag, pairs: &[String], place: &Place) -> Vec<Self> {
        let variable = |pair: &String| match pair.split_once('=') {
            Some((name, value)) => {
                Self { key: Key::Variable(name.into()), ..Self::new(flag, vec![value.into()], place) }
            }
            None => Self::new(flag, vec![pair.clone()], place),
        };
        pairs.iter().map(variable).collect()
    }

    /// From the words of a command line.
    pub fn engine_flags(words: &[String], place: &Place) -> Result<Vec<Self>> {
        let is_flag = |word: &String| word.starts_with('-') && word.parse::<f64>().is_err();
        let setting = |words: &[String]| {
            let (flag, first) =
                words[0].split_once('=').map_or((&*words[0], None), |(flag, value)| (flag, Some(value.into())));
            if !is_flag(&words[0]) || flag.contains(' ') {
                return Err(
                    place.error("the engine's flags must start with a flag, and each value be a word of its own")
                );
            }
            let values = Some(first.into_iter().chain(words[1..].iter().cloned()).collect());
            Ok(Self { key: Key::Engine(flag.into()), values, place: place.clone() })
        };
        words.chunk_by(|_, next| !is_flag(next)).map(setting).collect()
    }

    /// One that comes from no line of a file.
    pub fn given(flag: &str, value: String, origin: &str) -> Option<Self> {
        Some(Self::new(Flag::named(flag)?, vec![value], &Place::whole(origin)))
    }

    /// Makes whole those of its paths that lead somewhere from the folder. Another may be an id on a hub.
    pub fn locate_paths(&mut self, folder: &Path) {
        let name = self.key.flag().filter(|flag| flag.has(Property::Path)).map(Flag::name);
        for value in self.values.iter_mut().flatten().filter(|_| name.is_some()) {
            let start = if name == Some("lora-modules") { value.find('=').map_or(value.len(), |at| at + 1) } else { 0 };
            let given = &value[start..];
            let path = folder.join(&value[start..]);
            let is_there = match name {
                Some("engine-path") => path.is_file() && given.contains('/'),
                Some("download-path") => true,
                _ => path.exists() && !["", "sim", "server"].contains(&given),
            };
            if let Some(whole) = std::path::absolute(path).ok().filter(|_| is_there) {
                value.replace_range(start.., &whole.to_string_lossy());
            }
        }
    }

    pub fn engine_words(&self) -> Vec<String> {
        let (Key::Engine(flag), Some(values)) = (&self.key, &self.values) else { return Vec::new() };
        [flag].into_iter().chain(values).cloned().collect()
    }

    fn our_words(&self) -> Vec<String> {
        match (&self.key, self.values.clone()) {
            (Key::Ours(flag, member), Some(values)) => {
                Given { flag, values }.words(&format!("{}{member}", flag.name()))
            }
            (Key::Variable(name), Some(values)) => vec![format!("--engine-env={name}={}", values.concat())],
            _ => Vec::new(),
        }
    }

    fn is_of_a_study(&self) -> bool {
        self.key.flag().is_some_and(Flag::is_of_a_study)
    }

    fn names_server(&self) -> bool {
        self.values.is_some() && SERVER_FLAGS.iter().any(|name| self.key.is(name))
    }
}

impl Axis {
    pub fn new(name: String, key: Option<Key>, choices: Vec<Choice>, place: &Place) -> Result<Self> {
        match choices.is_empty() {
            true => Err(place.error(format_args!("the list for {name} is empty"))),
            false => Ok(Self { name, key, choices, place: place.clone() }),
        }
    }

    pub fn varies(&self, key: &Key) -> bool {
        self.key.as_ref().is_some_and(|own| own.replaces(key))
    }

    pub fn is_for(&self, kind: TestKind, in_process: bool) -> bool {
        self.key.as_ref().and_then(Key::flag).is_none_or(|flag| flag.is_for(kind, in_process))
    }
}

impl Choice {
    /// `None` for a value that is long, or may hold a secret.
    pub fn label_for(key: &str, value: &str) -> Option<String> {
        let has_secret = names_secret(key) || Secrets::default().hide_in_command(value) != value;
        let is_private = has_secret || ["header", "launch", "proxy"].contains(&key) || value.contains(['@', '?']);
        let last = value.trim().trim_end_matches('/').rsplit('/').next()?;
        let label = if last.parse() == Ok(f64::INFINITY) { "inf" } else { last };
        Some(label.into()).filter(|_| !is_private && (1..=LONGEST_LABEL).contains(&label.len()) && !label.contains('{'))
    }
}

impl Merged {
    pub fn add(&mut self, layer: &[Setting], reach: Reach) {
        let before = self.server().or((reach == Reach::CommandLine).then(|| "engine vllm".into()));
        let speaks_for_engine = reach == Reach::CommandLine || !self.keeps_sides_apart;
        self.layers += 1;
        let is_replaced = |earlier: &Setting| {
            layer.iter().any(|new| {
                let rivals = new.key.flag().zip(earlier.key.flag()).is_some_and(|(new, earlier)| new.excludes(earlier));
                let is_handed_on = |name: String| HANDED_ON.contains(&name.as_str()) && new.key.is(&name);
                new.key.replaces(&earlier.key)
                    || (rivals && new.values.is_some())
                    || (new.names_server() && earlier.names_server())
                    || (speaks_for_engine && earlier.key.engine_name().is_some_and(is_handed_on))
            })
        };
        self.settings.retain(|(earlier, ..)| !is_replaced(earlier));
        let new = Self {
            settings: layer.iter().map(|setting| (Rc::new(setting.clone()), reach, self.layers)).collect(),
            ..Self::default()
        };
        if let Some((_, after)) = before.zip(new.server()).filter(|(before, after)| before != after) {
            self.change_server(&after, &new);
        }
        self.settings.extend(new.settings.into_iter().filter(|(setting, ..)| setting.values.is_some()));
    }

    fn server(&self) -> Option<String> {
        let (setting, ..) = self.settings.iter().rfind(|(setting, ..)| setting.names_server())?;
        let engine = setting.values.as_ref()?.concat();
        Some(match setting.key.flag()?.name() {
            "engine" => format!("engine {}", if engine.starts_with("llama") { "llama.cpp" } else { &engine }),
            "launch" => "launch".into(),
            _ => "running".into(),
        })
    }

    /// What was meant for one engine would fail on another, or mean something else there.
    fn change_server(&mut self, to: &str, new: &Self) {
        let is_engine = to.starts_with("engine");
        for (mut setting, reach, layer) in std::mem::take(&mut self.settings) {
            let name = setting.key.engine_name().unwrap_or_default();
            let ours = Flag::named(&name).filter(|_| is_engine && HANDED_ON.contains(&name.as_str()));
            match (&setting.key, ours) {
                (Key::Engine(_), _) if to == "engine sglang" && ALSO_SGLANGS.contains(&name.as_str()) => {}
                (Key::Engine(_), Some(flag)) if !new.has(flag.name()) => {
                    Rc::make_mut(&mut setting).key = Key::Ours(flag, String::new())
                }
                (Key::Engine(_), _) | (Key::Variable(_), _) if !name.is_empty() || to == "running" => {
                    self.left_out.push(setting);
                    continue;
                }
                (key, _) if key.is("engine-path") || (key.is("in-process") && to != "engine vllm") => continue,
                _ => {}
            }
            self.settings.push((setting, reach, layer));
        }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.settings.iter().any(|(setting, ..)| setting.key.is(flag))
    }

    /// For running in another checkout. The data stays the same for every commit, and the engine's program is each one's.
    pub fn move_to(&mut self, checkout: &Path, worktree: &Path) {
        for (setting, ..) in &mut self.settings {
            let setting = Rc::make_mut(setting);
            setting.locate_paths(".".as_ref());
            for program in
                setting.values.iter_mut().flatten().filter(|p| setting.key.is("engine-path") && p.contains('/'))
            {
                // A link in the checkout may lead out of it, so only the folder is resolved.
                let path = Path::new(&program);
                let folder = Path::new(&program).parent().and_then(|f| f.canonicalize().ok());
                let path = folder
                    .zip(path.file_name())
                    .filter(|_| path.is_absolute())
                    .map_or(path.into(), |(f, name)| f.join(name));
                if let Some(within) = path.strip_prefix(checkout).ok().filter(|_| !path.starts_with(worktree)) {
                    *program = worktree.join(within).display().to_string();
                }
            }
        }
    }

    /// Leaves out the shared settings that such a test lacks.
    pub fn fit(&mut self, kind: TestKind) {
        let in_process = self.has("in-process") && kind.benchmark() != Benchmark::Serve;
        self.settings.retain(|(setting, reach, _)| {
            let is_its = setting.key.flag().is_none_or(|flag| flag.is_for(kind, in_process));
            is_its || *reach == Reach::OneTest || setting.names_server()
        });
    }

    /// The results of a matrix have most of their settings in common, so each is kept once.
    pub fn share(&mut self, known: &mut HashMap<String, Rc<Setting>>) {
        for setting in self.settings.iter_mut().map(|(setting, ..)| setting).chain(&mut self.left_out) {
            let Setting { key, values, place } = &**setting;
            let identity = format!("{:?}", (std::mem::discriminant(key), key.name(), values, place));
            *setting = known.entry(identity).or_insert_with(|| setting.clone()).clone();
        }
        self.settings.shrink_to_fit();
    }

    /// A study's is resolved in part, since each of its runs has a load of its own.
    pub fn parse(&self, kind: TestKind) -> Result<RunSpec> {
        let of_run = || self.all().filter(|setting| !setting.is_of_a_study());
        let ours = Vec::from_iter(of_run().flat_map(Setting::our_words));
        let engines = Vec::from_iter(of_run().flat_map(Setting::engine_words));
        let spec = RunSpec::unresolved(kind.benchmark(), &ours, &engines)?;
        if let TestKind::Study(_) = kind { spec.resolved_in_part() } else { spec.resolved() }
    }

    /// By itself, a sweep sends more where replies are slower. A history could not follow such a point.
    pub fn fix_size_of_listed_rates(&mut self) {
        let rates = self.all().find(|setting| setting.key.is("sweep-request-rate"));
        let Some(rates) = rates.filter(|_| !self.has("num-prompts") && !self.has("duration")) else { return };
        let is_endless = |rate: &str| rate.trim().parse().is_ok_and(f64::is_infinite);
        let has_endless = rates.values.iter().flatten().flat_map(|list| list.split(',')).any(is_endless);
        let (name, value) = if has_endless { PROMPTS_AT_A_RATE } else { TIME_AT_A_RATE };
        let Some(flag) = Flag::named(name) else { return };
        let size = Setting { key: Key::Ours(flag, String::new()), values: Some(vec![value.into()]), ..rates.clone() };
        self.settings.push((Rc::new(size), Reach::OneTest, self.layers));
    }

    pub fn study_words(&self) -> Vec<String> {
        self.all().filter(|setting| setting.is_of_a_study()).flat_map(Setting::our_words).collect()
    }

    fn all(&self) -> impl Iterator<Item = &Setting> {
        self.settings.iter().map(|(setting, ..)| &**setting)
    }

    /// Leaves out the settings that a later layer's stand for.
    pub fn resolve(&mut self, kind: TestKind) -> Result<RunSpec> {
        let settings = self.parse(kind)?;
        // An earlier `input-len` would win over a later `random-input-len`.
        let dataset = settings.dataset.dataset_name.to_string();
        let flags =
            || self.settings.iter().enumerate().filter_map(|(at, (s, _, layer))| Some((at, s.key.flag()?, *layer)));
        let shadows = |(_, flag, layer): &(_, &Flag, usize)| {
            flags().any(|(_, other, its)| its > *layer && flag.shadows(other, &dataset))
        };
        let Some((place, ..)) = flags().find(shadows) else { return Ok(settings) };
        self.settings.remove(place);
        self.resolve(kind)
    }

    /// The error, at the line of the first setting that it names, or else at `test`.
    pub fn locate(&self, error: Error, test: &Place) -> Error {
        let message = error.to_string();
        let first_mention = |setting: &Setting| {
            let name = setting.key.flag().map_or_else(|| setting.key.name(), |flag| format!("--{}", flag.name()));
            let goes_on = |at: usize| message[at..].starts_with(|c: char| c.is_alphanumeric() || c == '-');
            let paths = setting.values.iter().flatten().filter(|value| value.contains(['/', '.']) && value.len() > 4);
            let by_name = message.match_indices(&name).map(|(at, _)| at).find(|at| !goes_on(at + name.len()));
            by_name.into_iter().chain(paths.filter_map(|path| message.find(path))).min()
        };
        let mentioned = self.settings.iter().rev().filter_map(|(setting, ..)| Some((first_mention(setting)?, setting)));
        let found = mentioned.min_by_key(|(at, _)| *at).map(|(_, setting)| &setting.place);
        let is_implied = |place: &&Place| place.line.is_none() && place.file == test.file;
        error.about(&found.filter(|place| !is_implied(place)).unwrap_or(test).to_string())
    }
}
