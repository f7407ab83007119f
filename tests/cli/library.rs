//! The public Rust items.

use crate::mock::*;
use crate::support::Workspace;
use serde_json::Value;
use tokpace::{Benchmark, Error, Status};

/// This process has the machine's environment, so nothing is left to a default that reads it.
fn flags(url: &str, more: &str) -> Vec<String> {
    let line = format!("--base-url {url} --skip-tokenizer-init --hardware none --input-len 8 --output-len 4 {more}");
    line.split_whitespace().map(String::from).collect()
}

#[test]
fn a_run_gives_its_figures_and_saves_the_same() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let more = format!("--num-prompts 5 --api-key hunter2 --save-result --result-dir {}", workspace.path("").display());
    let benchmark = Benchmark::serve(flags(&mock.url, &more)).unwrap();
    let outcome = benchmark.run().unwrap();
    let keys = ["completed", "total_output_tokens", "/tokpace/metrics/error_rate", "request_goodput", "nothing"];
    assert_eq!(keys.map(|key| outcome.figure(key)), [Some(5.0), Some(20.0), Some(0.0), None, None]);
    assert!(outcome.status() < Status::Invalid);
    assert!(outcome.to_string().contains("Mean TTFT"));
    let saved = std::fs::read_to_string(outcome.saved().unwrap().unwrap()).unwrap();
    let [saved, own] = [saved, outcome.to_json()].map(|json| serde_json::from_str::<Value>(&json).unwrap());
    assert_eq!(saved["tokpace"]["metrics"], own["tokpace"]["metrics"]);
    assert!(!format!("{benchmark:?} {outcome:?}").contains("hunter"));

    let throughput = Benchmark::throughput(flags(&mock.url, "--num-prompts 3")).unwrap().run().unwrap();
    let latency = Benchmark::latency(flags(&mock.url, "--num-iters 2 --num-iters-warmup 0")).unwrap().run().unwrap();
    assert!(throughput.figure("num_requests") == Some(3.0));
    assert!(latency.figure("avg_latency") > Some(0.0));
    assert_eq!(latency.saved(), Ok(None));
}

#[test]
fn failed_requests_are_a_verdict_and_the_rest_are_errors() {
    let mock = Mock::generating(|_| plain(500, "oops"));
    let outcome = Benchmark::serve(flags(&mock.url, "--num-prompts 2 --sharegpt-output-len 3")).unwrap().run().unwrap();
    assert_eq!((outcome.status(), outcome.reasons()[0].code.as_str()), (Status::Invalid, "no_tokens"));
    assert!(outcome.reasons()[0].message.contains("oops"));
    assert!(outcome.figure("mean_ttft_ms").is_none());
    assert!(outcome.notes().iter().any(|note| note.contains("--sharegpt-output-len")));

    let (_held, nowhere) = closed_port();
    assert!(matches!(Benchmark::serve(flags(&nowhere, "")).unwrap().run(), Err(Error::Failed(_))));
    for wrong in [&["--no-such-flag"][..], &["--engine", "sim"], &["--dry-run"], &["--help"]] {
        assert!(matches!(Benchmark::serve(wrong.iter().copied()), Err(Error::Input(_))), "{wrong:?}");
    }
    assert!(matches!(Benchmark::latency(["--model", "m"]), Err(Error::Input(_))));
}

#[test]
fn a_change_is_refused_where_its_flag_would_be() {
    let mock = Mock::healthy();
    let throughput = Benchmark::throughput(flags(&mock.url, "")).unwrap();
    assert!(throughput.with_num_prompts(3).is_ok());
    assert!(matches!(throughput.with_request_rate(2.0), Err(Error::Input(_))));
    let latency = Benchmark::latency(flags(&mock.url, "")).unwrap();
    assert!(matches!(latency.with_num_prompts(3), Err(Error::Input(_))));
    assert!(matches!(latency.with_max_concurrency(3), Err(Error::Input(_))));
}
