//! What the server says of itself, and how that is set against our own counts.

use crate::mock::*;
use crate::support::{Workspace, serve_line};
use serde_json::json;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Its counters start above zero, and rise by the run's tokens once the first reading has been taken.
fn counting(names: &'static [(&str, u64)], gauges: &'static str) -> Mock {
    let readings = AtomicU64::new(0);
    Mock::new(move |request| {
        request.path.ends_with("/metrics").then(|| {
            let runs = readings.fetch_add(1, SeqCst).min(1);
            let counters = names.iter().map(|(name, rise)| format!("{name}{{a=\"b\"}} {}\n", 1000 + runs * rise));
            plain(200, counters.collect::<String>() + gauges)
        })
    })
}

#[test]
fn the_queue_cache_and_preemptions_of_a_busy_engine_are_shown() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--max-num-seqs 2 --kv-cache-tokens 200 --step-ms 5");
    let ran = workspace.serve(
        &url,
        "--num-prompts 8 --max-concurrency 8 --random-prefix-len 32 --output-len 64 --sample-interval 0.02",
    );
    let figure = |key: &str| ran.ours(&format!("/server_metrics/{key}")).as_f64().unwrap();
    assert_eq!([figure("running/max"), figure("prompt_tokens"), figure("generated_tokens")], [2.0, 512.0, 512.0]);
    assert!(figure("waiting/max") >= 3.0);
    assert!(figure("preemptions") > 0.0);
    assert!(figure("kv_cache_percent/max") > 60.0);
    assert!([37.5, 43.75].contains(&figure("prefix_cache_hit_percent")));
    assert!(ran.lasting_codes().is_empty());
}

#[test]
fn another_clients_traffic_makes_the_run_suspect() {
    let workspace = Workspace::new();
    let elsewhere = Workspace::new();
    let (_sim, url) = workspace.sim("");
    let _other = elsewhere.start(&serve_line(&url, "--num-prompts 1000000"), &[]);
    elsewhere.wait_for_reply();
    assert_eq!(workspace.serve(&url, "--output-len 64").lasting_codes(), ["other_traffic"]);
}

#[test]
fn engines_behind_a_gateway_are_added_up_and_get_no_key() {
    let workspace = Workspace::new().with("OPENAI_API_KEY", "key-from-variable");
    let gateway = Mock::healthy();
    let sglang = counting(
        &[
            ("sglang:prompt_tokens_total", 96),
            ("sglang:generation_tokens_total", 40),
            ("sglang:cached_tokens_total", 12),
        ],
        "sglang:num_queue_reqs 3\nsglang:token_usage 0.5\nsglang:spec_accept_length 2.5",
    );
    let llama = counting(
        &[("llamacpp:prompt_tokens_total", 96), ("llamacpp:tokens_predicted_total", 200)],
        "llamacpp:requests_deferred 4\nllamacpp:kv_cache_usage_ratio 0.25",
    );
    let flags = format!(
        "--metrics-url {} {}/own/metrics --header X-Key=hidden --output-len 40 --sample-interval 0.01",
        sglang.url, llama.url
    );
    let ran = workspace.serve(&gateway.url, &flags);
    let keys = ["generated_tokens", "waiting/max", "kv_cache_percent/max", "prefix_cache_hit_percent"];
    assert_eq!(keys.map(|key| ran.ours(&format!("/server_metrics/{key}")).as_f64().unwrap()), [240.0, 7.0, 37.5, 12.5]);
    assert!((ran.ours("/server_metrics/speculative_acceptance_length").as_f64().unwrap() - 2.5).abs() < 1e-9);
    assert!(ran.lasting_codes().is_empty());
    assert!(gateway.requests().iter().all(|request| request.path != "/metrics"));
    let seen = &llama.requests()[0];
    assert_eq!((seen.path.as_str(), seen.header("authorization"), seen.header("x-key")), ("/own/metrics", None, None));
}

#[test]
fn counts_that_differ_from_ours_are_told_in_either_direction() {
    let workspace = Workspace::new();
    let fewer = workspace.serve(&counting(&[("vllm:generation_tokens_total", 24)], "").url, "");
    assert!(fewer.lasting_codes().is_empty());
    assert!(fewer.stdout.contains("cover 24 of the run's 48 output tokens"));
    let prompts = counting(&[("vllm:generation_tokens_total", 48), ("vllm:prompt_tokens_total", 200)], "");
    assert_eq!(workspace.serve(&prompts.url, "").lasting_codes(), ["other_traffic"]);
}

#[test]
fn metrics_that_were_named_must_be_there_and_others_need_not() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let ran = workspace.serve(&mock.url, &format!("--metrics-url {}", mock.url));
    assert!(ran.exit == Some(1));
    assert!(ran.stderr.contains("/metrics: HTTP 404"));
    assert!(mock.generations().is_empty());
    assert_eq!(workspace.serve(&mock.url, "").ours("/server_metrics"), &json!(null));
}
