//! Each mistake gets one message that names its cause, before any load.

use crate::mock::*;
use crate::support::{Ran, Workspace};
use serde_json::json;

#[track_caller]
pub fn assert_refused(ran: &Ran, exit: i32, words: &str) {
    let errors = ran.stderr.lines().filter(|line| line.starts_with("error:")).count();
    assert_eq!((ran.exit, errors, ran.stdout.as_str()), (Some(exit), 1, ""));
    assert!(ran.stderr.contains(words), "no {words:?} in {:?}", ran.stderr);
    assert!(ran.result.is_null(), "no {words:?} in {:?}", ran.stderr);
}

#[test]
fn wrong_flags() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    workspace.write("file", "text");
    workspace.write("folder/file", "");
    for (flags, words) in [
        ("--num-prompts 0", "--num-prompts must be a whole number from 1"),
        ("--num-prompts -5", "--num-prompts must be a whole number from 1"),
        ("--request-rate 0", "above zero"),
        ("--request-rate nan", "above zero"),
        ("--burstiness -1", "above zero"),
        ("--max-concurrency 0", "from 1"),
        ("--random-output-len 0", "from 1"),
        ("--duration 0", "a time above zero"),
        ("--random-range-ratio 1", "below 1"),
        ("--metric-percentiles 50,101", "from 0 to 100"),
        ("--goodput itl:5", "ttft, tpot or e2el"),
        ("--goodput ttft:5 --disable-stream", "no ttft"),
        ("--extra-body [1]", "a JSON object"),
        ("--extra-body.n 2", "several choices"),
        ("--ramp-up-strategy linear", "--ramp-up-start-rps"),
        ("--ramp-up-strategy linear --ramp-up-start-rps 2 --ramp-up-end-rps 1", "must not be above"),
        ("--backend openai-audio", "openai-audio"),
        ("--plot_timeline", "does not have vLLM's --plot-timeline"),
        ("--num-promts 3", "--num-prompts"),
        ("--endpoint /v1/chat/completions", "use --backend openai-chat"),
        ("--base-url localhost:8000", "must start with http://"),
        ("--model other", "does not list the model \"other\", only: m"),
        ("--tokenizer ./missing", "neither a file or folder"),
        ("--tokenizer file", "file is not a usable tokenizer"),
        ("--dataset-path file", "--dataset-name"),
        ("--dataset-name sharegpt --dataset-path missing.json", "cannot read the dataset missing.json"),
        ("--result-dir file/below", "cannot write results in file/below"),
        ("--result-filename folder", "is a folder"),
        ("--base-url https://localhost --ca-cert file", "holds no PEM certificate"),
    ] {
        assert_refused(&workspace.serve(&mock.url, flags), 2, words);
    }
    assert_refused(&workspace.run(&format!("serve --base-url {} --duration 5", mock.url)), 2, "without limit");
    assert!(mock.generations().is_empty());
}

#[test]
fn wrong_servers() {
    let workspace = Workspace::new();
    let (_held, nowhere) = closed_port();
    assert_refused(&workspace.serve(&nowhere, ""), 1, &format!("{nowhere}: cannot connect: Connection refused"));
    assert_refused(&workspace.serve(&nowhere, "--ready-check-timeout-sec 0.1"), 1, "was not ready within 100ms");
    let small = json!({"data": [{"id": "m", "max_model_len": 39}]});
    for (reply, exit, words) in [
        (plain(404, "<h1>Not Found</h1>"), 2, "/v1/models answered HTTP 404 <h1>Not Found</h1>, which lists no model"),
        (plain(401, json!({"error": "bad key"})), 2, "HTTP 401 bad key; check --api-key"),
        (plain(503, "Loading model"), 1, "--ready-check-timeout-sec"),
        (plain(200, small), 2, "has 40 tokens of prompt and reply, and the server takes 39"),
        (vec![write("SSH-2.0-OpenSSH\r\n"), Step::Close], 1, "not HTTP"),
    ] {
        let mock = Mock::new(move |_| Some(reply.clone()));
        assert_refused(&workspace.serve(&mock.url, ""), exit, words);
        assert!(mock.generations().is_empty());
    }
    let mock = Mock::healthy();
    assert_refused(&workspace.serve(&mock.url, "--profile"), 1, "/start_profile: HTTP 404");
    assert_refused(&workspace.serve(&mock.url, "--reset-prefix-cache"), 1, "it has no route for that");
    assert_refused(&workspace.serve(&format!("{}/v1", mock.url), "--endpoint /v1/completions"), 2, "/v1 twice");
    assert!(mock.generations().is_empty());
    let failing = Mock::generating(|_| plain(400, "no"));
    assert_refused(&workspace.serve(&failing.url, "--num-warmups 2"), 1, "2 of 2 warm-up requests failed");
}
