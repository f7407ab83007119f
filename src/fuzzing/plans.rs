//! What a user gives to say what is sent: datasets, flags and suites. Nothing is sent.

use super::files::{FOLDER, as_file};
use crate::run::{Cancel, Notes, Session};
use crate::settings::{self, Benchmark, Flag, Property, RunSpec, Shape, SuiteSettings};
use crate::suite::{Source, Suite};
use std::ops::ControlFlow;
use std::sync::LazyLock;

const DRY_RUN: &str = "--engine sim --dry-run --show-bodies --num-prompts 3 --max-model-len 100000";
/// A file's name, and its flags.
const DATASETS: [(&str, &str); 16] = [
    ("a.json", "sharegpt"),
    ("b.json", "sharegpt --backend openai-chat --multi-turn"),
    ("c.jsonl", "custom --skip-chat-template --custom-output-len -1"),
    ("d.jsonl", "custom --backend anthropic-messages"),
    ("e.csv", "custom --backend openai-responses"),
    ("f.txt", "sonnet --backend openai-chat"),
    ("g.jsonl", "spec_bench --backend openai-chat"),
    ("h.csv", "burstgpt --self-timed"),
    ("i.jsonl", "timed_trace"),
    ("j.jsonl", "hf --backend openai-chat"),
    ("k.wav", "custom_audio"),
    ("l.jsonl", "custom_audio --backend openai-chat"),
    ("m.json", "random --backend sglang --random-input-len 40"),
    ("n.jsonl", "mooncake"),
    ("o.jsonl", "sessions"),
    ("p.csv", "sessions"),
];
/// Loads that need no file, for further flags to change.
const LOADS: [&str; 10] = [
    "--dataset-name random",
    "--dataset-name random-mm --random-mm-bucket-config {(32,32,2):1}",
    "--dataset-name random-audio",
    "--dataset-name prefix_repetition",
    "--dataset-name agents",
    "--backend openai-audio-speech",
    "--backend openai-embeddings",
    "--backend sglang --dataset-name random-ids",
    "--backend sglang --dataset-name generated-shared-prefix",
    "--backend sglang-oai-chat --dataset-name image --image-resolution 32x32",
];
const AWKWARD_VALUES: &str = "0 1 2 7 -1 0.5 0.999 1e-300 1e300 inf nan 65536 4294967295 18446744073709551615 1s 0s 999999h \
                              100% 0:0 1:1s 1,2 0x0 1x1 {} []";
const SUITES: [&str; 4] = ["suite.toml", "serving-tests.json", "latency-tests.json", "throughput-tests.json"];

pub fn dataset(choice: usize, bytes: &[u8]) {
    static SETTINGS: LazyLock<[RunSpec; DATASETS.len()]> = LazyLock::new(|| {
        let flags = |(name, flags)| {
            format!("{DRY_RUN} --dataset-path {} --dataset-name {flags}", FOLDER.path().join(name).display())
        };
        DATASETS.map(|dataset| RunSpec::from_flags(&flags(dataset)).unwrap())
    });
    let choice = choice % DATASETS.len();
    as_file(DATASETS[choice].0, bytes);
    write_requests(SETTINGS[choice].clone());
}

/// Each pair of bytes is a flag of the load, and its value.
pub fn flags(choice: usize, bytes: &[u8]) {
    let is_of_load = |flag: &&Flag| flag.has(Property::OfWorkload) && !flag.has(Property::Path);
    let flags = Vec::from_iter(Flag::all().iter().filter(is_of_load).filter(|flag| flag.name() != "num-prompts"));
    let mut words = Vec::from_iter(DRY_RUN.split(' ').chain(LOADS[choice % LOADS.len()].split(' ')).map(String::from));
    for &[flag, value] in bytes.as_chunks().0 {
        let flag = flags[usize::from(flag) % flags.len()];
        let mut values = flag.choices();
        if values.is_empty() {
            values.extend(AWKWARD_VALUES.split_whitespace().map(String::from));
        }
        words.push(match flag.shape() {
            Shape::Switch => format!("--{}", flag.name()),
            _ => format!("--{}={}", flag.name(), values[usize::from(value) % values.len()]),
        });
    }
    let Ok(settings) = RunSpec::of(Benchmark::Serve, &words, &[]) else { return };
    let written = settings.words(&[]);
    let again = RunSpec::of(Benchmark::Serve, &written[1..written.len() - 1], &[]);
    assert_eq!(again.map(|again| again.words(&[])).ok(), Some(written), "{words:?} is not repeated by its own command");
    write_requests(settings);
}

fn write_requests(settings: RunSpec) {
    let is_json = |line: &str| {
        serde_json::from_str::<serde::de::IgnoredAny>(line).expect("a request is not JSON");
        Ok(ControlFlow::Continue(()))
    };
    let planned = Session::new(&Cancel::default()).dry_run(settings, &mut Notes::default());
    let _ = planned.and_then(|planned| planned.bodies(is_json));
}

pub fn suite(choice: usize, text: String) {
    static SETTINGS: LazyLock<SuiteSettings> = LazyLock::new(|| settings::parse(["suite.toml"]).unwrap());
    let _ = Suite::of(vec![Source { path: SUITES[choice % SUITES.len()].into(), text }], &SETTINGS, Vec::new());
}
