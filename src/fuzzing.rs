//! What `tests/fuzz/run.sh` feeds. It is in no other build. An input's first byte picks among the parser's uses.

use crate::analysis::{Accounts, Confidence, Summary, Verdict};
use crate::protocol::ReplyDecoder;
use crate::record::{Asked, Dispatch, Nanos, Record, Reply, Run};
use crate::run::{Cancel, Notes, Session};
use crate::settings::{self, Api, RunSpec, SuiteSettings};
use crate::suite::{Source, Suite};
use std::ops::ControlFlow;
use std::sync::LazyLock;
use tempfile::TempDir;

const APIS: [Api; 9] = [
    Api::Completions,
    Api::Chat,
    Api::Responses,
    Api::Anthropic,
    Api::Embeddings,
    Api::Rerank,
    Api::Generate,
    Api::Transcription,
    Api::Speech,
];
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
const SUITES: [&str; 4] = ["suite.toml", "serving-tests.json", "latency-tests.json", "throughput-tests.json"];

/// Panics where the parser does, or is found wrong.
pub fn feed(parser: &str, input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let choice = usize::from(choice);
    let text = || String::from_utf8_lossy(bytes);
    match parser {
        "stream" => stream(APIS[choice % APIS.len()], 1 + choice / APIS.len(), bytes),
        "metrics" => crate::server::fuzz_metrics(&text()),
        "devices" => crate::server::fuzz_devices(&text()),
        "datasets" => dataset(choice % DATASETS.len(), bytes),
        "suites" => suite(SUITES[choice % SUITES.len()], text().into()),
        other => panic!("there is no parser {other}"),
    }
}

fn stream(api: Api, piece: usize, bytes: &[u8]) {
    static SETTINGS: LazyLock<RunSpec> = LazyLock::new(|| RunSpec::from_flags("--goodput tpot:1").unwrap());
    let asked = Asked { input_tokens: 8, output_tokens: 8, ..Asked::default() };
    let decode = |piece: usize| {
        let mut decoder = ReplyDecoder::new(api, &asked, 1);
        bytes.chunks(piece).zip(1..).for_each(|(part, at)| decoder.feed(part, Nanos::millis(at)));
        decoder.close(Nanos::millis(1 << 30));
        decoder.into_reply()
    };
    let whole = decode(usize::MAX);
    let reply = decode(piece);
    // Audio has an event for each read.
    let events = |reply: &Reply| (api != Api::Speech).then_some(reply.token_times.len());
    let gist = |r: &Reply| (events(r), r.text.clone(), r.usage, r.failure.as_ref().map(|failure| failure.kind));
    assert_eq!(gist(&whole), gist(&reply), "where the bytes were cut changed the reply");
    let dispatch = Dispatch { sent: Some(Nanos::ZERO), ..Dispatch::default() };
    let mut record = Record { asked, dispatch, reply, ..Record::default() };
    Accounts::new(&SETTINGS.request, None).balance(&mut record);
    let run = Run { records: [record.clone(), record].into_iter().collect(), ..Run::default() };
    let summary = Summary::of(&run, &SETTINGS);
    let _ = (Verdict::of(&run, &summary, &SETTINGS), Confidence::of(&run, &summary, None, &SETTINGS));
}

fn dataset(choice: usize, bytes: &[u8]) {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    static SETTINGS: LazyLock<[RunSpec; DATASETS.len()]> = LazyLock::new(|| {
        let common = "--engine sim --dry-run --show-bodies --num-prompts 3 --max-model-len 100000";
        let flags = |(name, flags)| {
            format!("{common} --dataset-path {} --dataset-name {flags}", FOLDER.path().join(name).display())
        };
        DATASETS.map(|dataset| RunSpec::from_flags(&flags(dataset)).unwrap())
    });
    std::fs::write(FOLDER.path().join(DATASETS[choice].0), bytes).unwrap();
    let is_json = |line: &str| {
        serde_json::from_str::<serde::de::IgnoredAny>(line).expect("a request is not JSON");
        Ok(ControlFlow::Continue(()))
    };
    let _ = Session::new(&Cancel::default())
        .dry_run(SETTINGS[choice].clone(), &mut Notes::default())
        .and_then(|planned| planned.bodies(is_json));
}

fn suite(name: &str, text: String) {
    static SETTINGS: LazyLock<SuiteSettings> = LazyLock::new(|| settings::parse(["suite.toml"]).unwrap());
    let _ = Suite::of(vec![Source { path: name.into(), text }], &SETTINGS, Vec::new());
}
