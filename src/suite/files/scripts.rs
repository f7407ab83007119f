//! The JSON test files that vLLM's and vllm-ascend's shell scripts read.

use super::document::{Data, Node, hyphenated};
use super::test::Test;
use super::values::{self, Syntax};
use crate::error::{Error, Result, require};
use crate::net::variable;
use crate::settings::{
    Benchmark, DEFAULT_PROMPTS, Dialect, Flag, SuiteSettings, TestKind, misspelling, nearest, refusal,
};
use crate::suite::errors::Errors;
use crate::suite::layers::{Axis, Setting};
use std::path::Path;

const SERVING_KEYS: [&str; 6] = [
    "test_name",
    "qps_list",
    "max_concurrency_list",
    "server_parameters",
    "client_parameters",
    "server_environment_variables",
];
const OFFLINE_KEYS: [&str; 3] = ["test_name", "parameters", "environment_variables"];
/// Only vLLM's own script reads these.
const VLLMS_KEYS: [&str; 3] = ["max_concurrency_list", "server_environment_variables", "environment_variables"];
const THIS_MACHINE: [&str; 3] = ["localhost", "127.0.0.1", "0.0.0.0"];

/// A test, which goes by the defaults where it is silent.
struct Entry<'a> {
    test: &'a Node,
    defaults: Option<&'a Node>,
    suite: &'a SuiteSettings,
}

/// As against vllm-ascend's.
pub fn is_vllms(path: &Path, document: &Node) -> bool {
    let is_in_vllm = path.canonicalize().is_ok_and(|path| path.iter().any(|part| part == ".buildkite"));
    let has_its_keys = document.items().iter().any(|test| VLLMS_KEYS.iter().any(|key| test.get(key).is_some()));
    is_in_vllm || has_its_keys || document.get("tests").is_some()
}

pub fn tests(
    document: &Node,
    dialect: Dialect,
    settings: &SuiteSettings,
    notes: &mut Vec<String>,
    errors: &mut Errors,
) -> Vec<Test> {
    let list = document.get("tests").unwrap_or(document);
    let defaults = document.get("defaults");
    if !matches!(list.data, Data::List(_)) {
        errors.add(list.place.error("expected a list of tests, or an object with one under \"tests\""));
        return Vec::new();
    } else if document.get("tests").is_some() {
        errors.keep(check_keys(document, &["defaults", "tests"], notes));
        defaults.map(|defaults| errors.keep(check_keys(defaults, &[&SERVING_KEYS[..], &OFFLINE_KEYS].concat(), notes)));
    }
    let remote = (dialect == Dialect::Vllm).then(|| errors.keep(from_environment(settings, notes))).flatten();
    let mut tests = Vec::new();
    for test in list.items() {
        let read = Entry { test, defaults, suite: settings }.read(dialect, notes, errors);
        tests.extend(
            errors.keep(read).flatten().map(|test| Test { remote: remote.clone().unwrap_or_default(), ..test }),
        );
    }
    tests
}

fn say_once(notes: &mut Vec<String>, note: String) {
    if !notes.contains(&note) {
        notes.push(note);
    }
}

/// The scripts ignore a key that they do not know, which is wrong for a misspelt one.
fn check_keys(table: &Node, known: &[&str], notes: &mut Vec<String>) -> Result<()> {
    for (key, node) in table.members("a test")?.iter().filter(|(key, _)| !known.contains(&&*key.replace('-', "_"))) {
        if let Some(meant) = nearest(key, known.iter().copied())
            .filter(|meant| strsim::osa_distance(key, meant) <= 3 || key.contains("param") || key.contains("env"))
        {
            return Err(node.place.error(format_args!("unknown key {key}; did you mean {meant}?")));
        }
        say_once(notes, format!("{}: the key {key:?} is ignored, as by the scripts", node.place.file));
    }
    Ok(())
}

/// The running server that the variables of vLLM's script name, if any.
fn from_environment(settings: &SuiteSettings, notes: &mut Vec<String>) -> Result<Vec<Setting>> {
    let is_on = |name| variable(name).is_some_and(|value| value == "1");
    require!(!is_on("DRY_RUN") || settings.dry_run, "DRY_RUN=1 is for vLLM's script; give --dry-run instead");
    require!(!is_on("ENABLE_ADAPTIVE_CONCURRENCY"), "ENABLE_ADAPTIVE_CONCURRENCY=1 is not supported; unset it");
    let Some(host) = variable("REMOTE_HOST") else { return Ok(Vec::new()) };
    say_once(notes, format!("REMOTE_HOST names a running server, {host}"));
    let port = variable("REMOTE_PORT").and_then(|port| Setting::given("port", port, "REMOTE_PORT"));
    Ok(Setting::given("host", host, "REMOTE_HOST").into_iter().chain(port).collect())
}

impl Entry<'_> {
    fn get(&self, key: &str) -> Option<&Node> {
        self.test.get(key).or_else(|| self.defaults?.get(key))
    }

    /// Merged one level deep.
    fn table(&self, key: &str) -> Result<Node> {
        let mut members: Vec<(String, Node)> = Vec::new();
        for table in [self.defaults, Some(self.test)].into_iter().flatten().filter_map(|node| node.get(key)) {
            for (name, node) in table.members(key)? {
                match members.iter_mut().find(|(earlier, _)| hyphenated(earlier) == hyphenated(name)) {
                    Some((_, earlier)) => *earlier = node.clone(),
                    None => members.push((name.clone(), node.clone())),
                }
            }
        }
        Ok(Node { data: Data::Table(members), place: self.get(key).unwrap_or(self.test).place.clone() })
    }

    /// `None` for a kind of test that tokpace does not have.
    fn read(&self, dialect: Dialect, notes: &mut Vec<String>, errors: &mut Errors) -> Result<Option<Test>> {
        let Some(node) = self.test.get("test_name") else {
            check_keys(self.test, &SERVING_KEYS, &mut Vec::new())?;
            return Err(self.test.place.error("this test has no test_name"));
        };
        let name = node.scalar("test_name")?;
        let benchmark = match name.split_once('_').map(|(kind, _)| kind) {
            Some("serving") => Benchmark::Serve,
            Some("latency") => Benchmark::Latency,
            Some("throughput") => Benchmark::Throughput,
            Some("startup") => {
                say_once(
                    notes,
                    "the startup_ tests are left out; each launched engine's result has its startup_s".into(),
                );
                return Ok(None);
            }
            _ => return Err(node.place.error("test_name must start with serving_, latency_ or throughput_")),
        };
        check_keys(self.test, if benchmark == Benchmark::Serve { &SERVING_KEYS } else { &OFFLINE_KEYS }, notes)?;
        let mut test = Test { dialect: Some(dialect), ..Test::new(name, &node.place, TestKind::Run(benchmark)) };
        match benchmark {
            Benchmark::Serve => self.serving(&mut test, dialect, errors)?,
            _ => self.offline(&mut test, errors)?,
        }
        let has_dollar = |setting: &&Setting| setting.values.iter().flatten().any(|value| value.contains('$'));
        for setting in test.own.settings.iter().filter(has_dollar) {
            say_once(notes, format!("{}: the $ is passed on as it is, since no shell reads it", setting.place));
        }
        Ok(Some(test))
    }

    fn offline(&self, test: &mut Test, errors: &mut Errors) -> Result<()> {
        let parameters = self.table("parameters")?;
        parameters.get("model").ok_or_else(|| parameters.place.error("parameters needs a model"))?;
        test.defaults.settings.extend(Setting::given("engine", "vllm".into(), &test.place.file));
        test.defaults
            .settings
            .extend(Flag::named("in-process").map(|flag| Setting::new(flag, Vec::new(), &test.place)));
        test.own.settings = values::variables(&self.table("environment_variables")?, Syntax::Script)?;
        for (key, node) in parameters.members("")? {
            let name = hyphenated(key);
            let names = Flag::all().iter().flat_map(Flag::spellings);
            let is_wrong = misspelling(&name, names).is_some() || refusal(&format!("--{name}")).is_some();
            let settings = match values::flag_of(key) {
                Some(flag) => ours(flag, key, node, test.kind.benchmark()),
                None if is_wrong => Err(values::unknown_key(key, node, &[], "")),
                None => values::engines(key, node, Syntax::Script).map(|setting| vec![setting]),
            };
            test.own.settings.extend(errors.keep(settings).unwrap_or_default());
        }
        Ok(())
    }

    fn serving(&self, test: &mut Test, dialect: Dialect, errors: &mut Errors) -> Result<()> {
        let server = self.table("server_parameters")?;
        let client = self.table("client_parameters")?;
        let model = server.get("model").ok_or_else(|| server.place.error("server_parameters needs a model"))?;
        if let Some(other) = client.get("model").filter(|other| other.word() != model.word()) {
            test.skip = Some(format!("its server's model is {}, and its client's {}", model.word(), other.word()));
        }
        let of_launch = &mut test.defaults.settings;
        of_launch.extend(Setting::given("engine", "vllm".into(), &test.place.file));
        of_launch.extend(values::variables(&self.table("server_environment_variables")?, Syntax::Script)?);
        for (key, node) in server.members("")? {
            let settings = match values::flag_of(key).filter(|flag| ["model", "port"].contains(&flag.name())) {
                Some(flag) => values::ours(flag, key, node, Syntax::Script),
                None => values::engines(key, node, Syntax::Script).map(|setting| vec![setting]),
            };
            of_launch.extend(errors.keep(settings).unwrap_or_default());
        }
        let is_launched_one = |(key, node): &&(String, Node)| key == "host" && THIS_MACHINE.contains(&&*node.word());
        for (key, node) in client.members("")?.iter().filter(|member| !is_launched_one(member)) {
            let flag =
                values::flag_of(key).ok_or_else(|| values::unknown_key(key, node, &[], "see tokpace serve --help"));
            let settings = flag.and_then(|flag| ours(flag, key, node, Benchmark::Serve));
            test.own.settings.extend(errors.keep(settings).unwrap_or_default());
        }
        let rates = self.get("qps_list").ok_or_else(|| self.test.place.error("this test has no qps_list"))?;
        let caps = self.get("max_concurrency_list");
        for (list, key) in [(Some(rates), "request_rate"), (caps, "max_concurrency")] {
            if let (Some(_), Some(node)) = (list, client.get(key)) {
                return Err(node.place.error(format_args!("{key} would override the list that names the results")));
            }
        }
        test.own.axes.push(axis("request-rate", rates)?);
        let prompts = Node { data: Data::Whole(DEFAULT_PROMPTS.into()), place: client.place.clone() };
        let usual = client.get("max_concurrency").or(client.get("num_prompts")).unwrap_or(&prompts);
        if let Some(caps) = caps.or(Some(usual).filter(|_| dialect == Dialect::Vllm)) {
            let given = self.suite.overrides.0.iter().find(|given| given.flag.name() == "max-concurrency");
            let given = given.map(|given| Node { data: Data::Text(given.values.concat()), ..caps.clone() });
            let mut axis = axis("max-concurrency", given.as_ref().unwrap_or(caps))?;
            if dialect == Dialect::Vllm {
                scale_prompts(&mut axis)?;
            }
            test.own.axes.push(axis);
        }
        Ok(())
    }
}

fn ours(flag: &'static Flag, key: &str, node: &Node, benchmark: Benchmark) -> Result<Vec<Setting>> {
    values::check_is_for(TestKind::Run(benchmark), flag, key, node)?;
    values::ours(flag, key, node, Syntax::Script)
}

fn axis(name: &str, list: &Node) -> Result<Axis> {
    let flag = Flag::named(name).ok_or_else(|| Error::failed(format!("there is no flag --{name}")))?;
    Axis::over(name.into(), list, |item| {
        Ok(vec![Setting::new(flag, vec![item.scalar(name)?.trim().into()], &item.place)])
    })
}

/// `PROMPTS_PER_CONCURRENCY`, with its limits.
fn scale_prompts(caps: &mut Axis) -> Result<()> {
    let count = |name: &str| {
        let parsed = variable(name).map(|value| value.parse::<u64>()).transpose();
        parsed.map_err(|_| Error::input(format!("{name} must be a whole number")))
    };
    let Some(factor) = count("PROMPTS_PER_CONCURRENCY")? else { return Ok(()) };
    let least = count("MIN_NUM_PROMPTS")?.unwrap_or(1);
    let most = count("MAX_NUM_PROMPTS")?.unwrap_or(1_000_000);
    for choice in &mut caps.choices {
        let prompts = choice.label.parse().map(|cap: u64| cap.saturating_mul(factor).max(least).min(most));
        let setting =
            prompts.ok().and_then(|n| Setting::given("num-prompts", n.to_string(), "PROMPTS_PER_CONCURRENCY"));
        choice.settings.extend(setting);
    }
    Ok(())
}
