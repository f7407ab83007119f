//! Tests into steps: every combination of each matrix, under the command line's settings.

use super::errors::Errors;
use super::files::{Place, Test};
use super::layers::{Axis, Choice, Layer, Merged, Reach, Setting};
use super::steps::Step;
use crate::error::{Result, require};
use crate::hub::short_hash;
use crate::run::engine_command;
use crate::server::Demand;
use crate::settings::{Benchmark, Flag, Given, RunSpec, SuiteSettings, TestKind};
use std::collections::{HashMap, HashSet};

const MOST_RESULTS: usize = 10_000;
const COMMAND_LINE: &str = "the command line";

/// A value from each axis, with the layer that the axis is of.
type Combination<'a> = Vec<(&'a Axis, &'a Choice, Reach)>;

pub fn expand(tests: &[Test], suite: &SuiteSettings) -> Result<Vec<Step>> {
    let mut steps = Vec::<Step>::new();
    let mut errors = Errors::default();
    let overrides = overrides(suite)?;
    let mut names = HashMap::new();
    for test in tests {
        if let Some(first) = names.insert(&test.name, &test.place) {
            errors.add(test.place.error(format_args!("the test at {first} has this name too")));
        } else if let Some(mut own) = errors.keep(of_test(test, suite, &overrides, MOST_RESULTS - steps.len())) {
            let first_server = steps.last().map_or(0, |step| step.server + 1);
            own.iter_mut().for_each(|step| step.server += first_server);
            steps.extend(own);
        }
    }
    // Some file systems do not tell case apart.
    let mut stems = HashMap::new();
    for step in &steps {
        if let Some(first) = stems.insert(step.stem.to_lowercase(), &step.place) {
            let message = format!("two results would be saved as {}.json; the other is from {first}", step.stem);
            errors.add(step.place.error(message));
        }
    }
    errors.finish()?;
    let checked: HashSet<&str> = steps.iter().flat_map(|step| &step.slo).map(|rule| rule.as_written.as_str()).collect();
    if let Some((rule, place)) = tests.iter().flat_map(|test| &test.slo).find(|(rule, _)| !checked.contains(&**rule)) {
        return Err(place.error(format_args!("no test of this suite measures what {rule:?} is about")));
    }
    for given in suite.overrides.0.iter().filter(|given| given.flag.name() != "engine-env") {
        let name = given.flag.name();
        require!(steps.iter().any(|step| step.merged.has(name)), "no test of this suite takes --{name}");
    }
    Ok(steps)
}

fn overrides(suite: &SuiteSettings) -> Result<Vec<Setting>> {
    let place = Place::whole(COMMAND_LINE);
    let mut layer = Setting::engine_flags(&suite.engine_flags, &place)?;
    layer.extend(suite.overrides.0.iter().flat_map(|Given { flag, values }| match flag.name() {
        "engine-env" => Setting::variables(flag, values, &place),
        _ => vec![Setting::new(flag, values.clone(), &place)],
    }));
    let has = |name| layer.iter().any(|setting| setting.key.is(name));
    // As for the other commands, a port alone names a running server.
    if has("port") && !["engine", "launch", "host", "base-url"].into_iter().any(has) {
        layer.extend(Setting::given("host", "127.0.0.1".into(), COMMAND_LINE));
    }
    let in_process = Flag::named("in-process").filter(|_| suite.no_in_process);
    layer.extend(in_process.map(|flag| Setting { values: None, ..Setting::new(flag, Vec::new(), &place) }));
    Ok(layer)
}

fn merge(test: &Test, combination: &Combination, overrides: &[Setting]) -> Merged {
    let mut merged = Merged::default();
    merged.keeps_sides_apart = test.dialect.is_some();
    let strictness = Setting::given("max-error-rate", "0".into(), &test.place.file);
    merged.add(&Vec::from_iter(strictness.filter(|_| test.kind == TestKind::Run(Benchmark::Serve))), Reach::Defaults);
    for (Layer { settings, .. }, reach) in [(&test.defaults, Reach::Defaults), (&test.own, Reach::OneTest)] {
        merged.add(settings, reach);
        let chosen = combination.iter().filter(|(.., of)| *of == reach);
        chosen.for_each(|(_, choice, _)| merged.add(&choice.settings, reach));
    }
    merged.add(&test.remote, Reach::CommandLine);
    merged.add(overrides, Reach::CommandLine);
    merged.fit(test.kind);
    merged
}

/// A flag on the command line takes the place of a whole list, so that the names stay true.
fn axes(test: &Test, overrides: &[Setting]) -> Vec<(Axis, Reach)> {
    let in_process = merge(test, &Vec::new(), overrides).has("in-process");
    let is_inherited = |axis: &&Axis| {
        axis.is_for(test.kind, in_process)
            && test.own.axes.iter().all(|own| own.name != axis.name)
            && test.own.settings.iter().all(|own| !axis.varies(&own.key))
    };
    let inherited = test.defaults.axes.iter().filter(is_inherited).map(|axis| (axis.clone(), Reach::Defaults));
    let mut axes: Vec<_> = inherited.chain(test.own.axes.iter().map(|axis| (axis.clone(), Reach::OneTest))).collect();
    for (axis, _) in &mut axes {
        if let Some(given) = overrides.iter().find(|given| axis.varies(&given.key)) {
            let label = match given.values.as_deref() {
                None => Some("off".into()),
                Some([]) => Some(if given.key.name().starts_with("--no-") { "off" } else { "on" }.into()),
                Some(values) => Choice::label_for(&axis.name, &values.join(",")),
            };
            axis.choices.truncate(1);
            axis.choices[0].label = label.unwrap_or_else(|| "given".into());
        }
    }
    axes
}

/// Numbers its servers from 0.
fn of_test(test: &Test, suite: &SuiteSettings, overrides: &[Setting], room: usize) -> Result<Vec<Step>> {
    let axes = axes(test, overrides);
    let count = axes.iter().try_fold(test.repeats as usize, |count, (axis, _)| count.checked_mul(axis.choices.len()));
    if count.is_none_or(|count| count > room) {
        return Err(test.place.error(format_args!("with this test, the suite has over {MOST_RESULTS} results")));
    }
    let mut combinations: Vec<Combination> = vec![Vec::new()];
    for (axis, reach) in &axes {
        combinations = combinations
            .iter()
            .flat_map(|start| axis.choices.iter().map(move |choice| [&start[..], &[(axis, choice, *reach)]].concat()))
            .collect();
    }
    let mut steps = Vec::new();
    let mut servers = HashMap::new();
    let mut commands = HashSet::new();
    let mut shared = HashMap::new();
    let mut first_client = None;
    for repeat in 1..=test.repeats {
        for combination in &combinations {
            let labels = combination.iter().map(|(axis, choice, _)| (axis.name.clone(), choice.label.clone()));
            let (mut step, settings) =
                Step::new(test, labels.collect(), repeat, merge(test, combination, overrides), suite)?;
            let client = settings.dataset.flags_of;
            if *first_client.get_or_insert(client) != client && !step.merged.has("flags-of") {
                return Err(test.place.error(
                    "some of its results would be read as SGLang's client reads them and some as vLLM's, and so get \
                     other prompts; set flags-of to sglang or vllm",
                ));
            }
            step.merged.share(&mut shared);
            let engine = engine_command(&settings, Demand::default()).map_err(|error| step.locate(error))?;
            // vLLM's own benchmark ends with its result.
            let alone = settings.is_in_process().then_some(steps.len());
            let launch = &settings.launch;
            let target = &settings.target;
            let how =
                format!("{:?}", (target.port, settings.watch.hardware, launch.stop_timeout, launch.cleanup_timeout));
            let count = servers.len();
            step.server = *servers.entry((engine, alone, how)).or_insert(count);
            let is_repeated = repeat == 1 && !commands.insert((what_is_run(&settings), step.study_words()));
            step.objection = objection(&step, combination, overrides, is_repeated).map(|why| test.place.error(why));
            steps.push(step);
        }
    }
    steps.sort_by_key(|step| step.server);
    Ok(steps)
}

/// As a hash.
fn what_is_run(settings: &RunSpec) -> String {
    let resolved = serde_json::json!(settings);
    let is_plain =
        |flag: &&Flag| resolved.get(flag.name().replace('-', "_")).is_some_and(|v| v.is_number() || v.is_null());
    let plain = Flag::all().iter().filter(is_plain).map(Flag::name).chain([
        "input-len",
        "prefix-len",
        "multi-turn-concurrency",
    ]);
    short_hash(&format!("{resolved} {:?}", settings.words(&Vec::from_iter(plain))))
}

/// Why the step's name would not be true of it.
fn objection(step: &Step, combination: &Combination, overrides: &[Setting], is_repeated: bool) -> Option<String> {
    let name = &step.part.name;
    let way_out = "--without KEY takes a key out of the matrix";
    let variants =
        combination.iter().filter(|(axis, ..)| axis.key.is_none()).flat_map(|(_, choice, _)| &choice.settings);
    let is_overridden = |setting: &&Setting| overrides.iter().any(|given| given.key.replaces(&setting.key));
    if let Some(setting) = variants.into_iter().find(is_overridden) {
        return Some(format!(
            "the command line would replace {} in a variant that names {name}; {way_out}",
            setting.key.name()
        ));
    }
    let why = step.notes.first().map_or("a value is repeated, or another setting wins over it", String::as_str);
    is_repeated.then(|| format!("{name} would be the same run as another: {why}; {way_out}"))
}
