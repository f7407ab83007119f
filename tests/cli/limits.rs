//! Sizes from outside that are past their limits, and a client that is short of something. `docs/limits.md` has both.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::support::{PROGRAM, Ran, Workspace, serve_line};

/// In 512 MB and a minute of processor time, so that going on regardless would end the process.
fn capped(workspace: &Workspace, limits: &str, line: &str) -> Ran {
    let script = format!("ulimit -d 524288; ulimit -t 60; {limits} exec \"$0\" {line}");
    workspace.finish(workspace.spawn(workspace.command("/bin/sh").args(["-c", &script, PROGRAM])))
}

fn nested(open: &str, inner: &str, close: &str) -> String {
    [open.repeat(100_000), inner.into(), close.repeat(100_000)].concat()
}

#[test]
fn an_endless_dribbling_or_nested_reply_fails_and_ends_the_run() {
    let until_close = |status: u16, opening: &str| write(format!("HTTP/1.1 {status} X\r\n\r\n{opening}"));
    let forever = |text: &str, pause_ms| Step::Forever(text.into(), pause_ms);
    let filler = "x".repeat(1 << 16);
    let large_token = event(serde_json::json!({"choices": [{"text": filler}]}));
    let deep = event(format!(r#"{{"error":{}}}"#, nested("[", "", "]")));
    for (steps, flags, words) in [
        (vec![write("HTTP/1.1 200 OK\r\nA: "), forever(&filler, 0)], "", "headers are over 64 KiB"),
        (vec![until_close(200, "data: "), forever(&filler, 0)], "", "the event is over the limit of 16 MiB"),
        (vec![until_close(200, "{"), forever(&filler, 0)], "", "the reply is over the limit of 64 MiB"),
        (vec![until_close(500, "oops"), forever(&filler, 0)], "", "HTTP 500 oopsxx"),
        (vec![write(STREAM_HEAD), forever(&large_token, 0)], "", "the text is over the limit of 64 MiB"),
        (vec![write(STREAM_HEAD), forever(&token().repeat(100), 0)], "", "over the limit of 131088 token events"),
        (vec![write(STREAM_HEAD), write(deep)], "", "error_event"),
        (vec![until_close(200, ": ping"), forever(" ", 20)], "--request-timeout 0.5", "--request-timeout"),
        (vec![write(STREAM_HEAD), forever(&token(), 20)], "--request-timeout 0.5", "--request-timeout"),
        (vec![write(STREAM_HEAD), write(token()), forever("1\r\n:\r\n", 20)], "--stall-timeout 0.3", "--stall-timeout"),
    ] {
        let workspace = Workspace::new();
        let mock = Mock::generating(move |_| steps.clone());
        let ran = capped(&workspace, "", &serve_line(&mock.url, &format!("--num-prompts 1 {flags}")));
        assert!(ran.outcome() == (1, 0, 1), "{words}");
        assert!(ran.stdout.contains(words), "{words}");
        assert!(ran.stdout.len() < 20_000, "{words}");
    }
}

#[test]
fn a_file_that_is_too_deep_long_or_wide_is_refused() {
    let workspace = Workspace::new();
    let values = format!("{:?}", Vec::from_iter(1..=1000));
    let long = "a".repeat(70 << 20);
    let matrix = ["input-len", "output-len", "seed", "top-k", "num-prompts", "max-concurrency", "num-warmups"];
    let matrix = matrix.map(|key| format!("{key} = {values}\n")).concat();
    let dataset = "serve --engine sim --dry-run --skip-chat-template --dataset-name custom --dataset-path";
    for (command, name, content, words) in [
        (dataset, "deep.jsonl", format!("{{\"prompt\":{}}}\n", nested("[", "", "]")), "recursion limit"),
        (dataset, "long.jsonl", format!("{{\"prompt\":\"{long}\"}}\n"), "over the limit"),
        (dataset, "long.csv", format!("prompt\n\"{long}"), "this row is over the limit of 64 MiB"),
        ("suite --dry-run", "deep.json", nested("{\"a\":", "1", "}"), "nesting depth"),
        ("suite --dry-run", "deep.toml", format!("a = {}", nested("[", "", "]")), "recursion depth"),
        (
            "suite --dry-run",
            "wide.toml",
            format!("[[test]]\nname = 'a'\n[test.matrix]\n{matrix}"),
            "over 10000 results",
        ),
        ("suite --dry-run", "long.toml", long.clone(), "it is over 16 MiB"),
        ("report", "deep-result.json", nested("[", "", "]"), "recursion limit"),
    ] {
        workspace.write(name, content);
        assert_refused(&capped(&workspace, "", &format!("{command} {name}")), 2, words);
        std::fs::remove_file(workspace.path(name)).unwrap();
    }
    assert_refused(&capped(&workspace, "", "serve --dry-run --engine sim --input-len 16000001"), 2, "16000000");
    let batch = "--backend openai-embeddings --input-len 1000000 --random-batch-size 500";
    assert_refused(&capped(&workspace, "", &format!("serve --dry-run --engine sim {batch}")), 2, "limit is 16000000");
    let images = "--backend sglang-oai-chat --dataset-name image --image-resolution 4k --image-count 10000";
    assert_refused(&capped(&workspace, "", &format!("serve --engine sim {images}")), 2, "MiB, and the limit is 512");
    assert_refused(&capped(&workspace, "", &format!("{dataset} /dev/zero")), 2, "it is a device");
}

#[test]
fn a_body_that_stays_open_after_its_finish_reason_adds_nothing_to_the_run() {
    let finish = event(serde_json::json!({"choices": [{"text": " word", "finish_reason": "length"}]}));
    let mock = Mock::generating(move |_| vec![write(STREAM_HEAD), write(finish.clone()), Step::Sleep(600_000)]);
    let ran = Workspace::new().serve(&mock.url, "--num-prompts 1 --output-len 1 --stall-timeout 1h");
    let beyond_s = ran.result["duration"].as_f64().unwrap() - ran.result["latencies"][0].as_f64().unwrap();
    assert!(ran.outcome() == (0, 1, 0), "the wait for the body's end was counted");
    assert!(beyond_s < 5.0, "the wait for the body's end was counted");
}

#[test]
fn when_the_records_cannot_be_written_the_figures_are_still_shown_and_saved() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let load = "--num-prompts 300 --max-concurrency 8 --input-len 8 --output-len 2";
    let line = format!("serve --base-url {} {load} --save-result --result-filename result.json", mock.url);
    let ran = capped(&workspace, "ulimit -f 100;", &line);
    assert!(ran.outcome() == (1, 300, 0));
    assert!(ran.ours("/records_file").is_null());
    assert!(ran.stdout.contains("Mean TTFT"));
    assert!(ran.stderr.contains("cannot write result.records.jsonl: File too large"));
}

fn with_many_results(count: usize) -> Workspace {
    let workspace = Workspace::new();
    let sample = |name| std::fs::read(format!("{}/tests/formats/1/single/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    workspace.write("many/serving.records.jsonl", sample("serving.records.jsonl"));
    for number in 0..count {
        workspace.write(&format!("many/{number}.json"), sample("serving.json"));
    }
    workspace
}

#[test]
fn the_reports_on_500_results_are_made_in_32_mb() {
    let workspace = with_many_results(500);
    assert_eq!(capped(&workspace, "ulimit -d 32768;", "report many").exit, Some(0));
    let page = workspace.read("many/benchmark_results.html");
    assert!(page.matches("in the order sent").count() == 500);
    assert!(page.ends_with("</html>"));
    assert_eq!(workspace.read("many/benchmark_results.csv").lines().count(), 501);
}

#[test]
fn reports_are_the_same_with_no_room_for_temporary_files_and_leave_none_behind() {
    let workspace = with_many_results(40);
    let [with, without] = ["mkdir spare; export TMPDIR=spare;", "export TMPDIR=missing;"].map(|setting| {
        assert_eq!(capped(&workspace, setting, "report many").exit, Some(0));
        ["html", "md", "csv"].map(|ending| workspace.read(&format!("many/benchmark_results.{ending}")))
    });
    assert!(with == without);
    assert!(with[0].matches("in the order sent").count() == 40);
    let to_stdout = capped(&workspace, "ulimit -f 200;", "report many --format markdown");
    assert_eq!((to_stdout.exit, &to_stdout.stdout), (Some(0), &with[1]));
    assert_eq!(capped(&workspace, "rmdir spare || exit;", "--version").exit, Some(0));
}

#[test]
fn a_client_that_runs_out_of_ports_takes_the_blame() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("");
    let library = workspace.compile("few_ports.c", "-shared -fPIC", "ports.so");
    let line = serve_line(&url, "--num-prompts 30 --max-concurrency 30 --sample-interval 0 --max-error-rate 1");
    let ran = capped(&workspace, &format!("export LD_PRELOAD={};", library.display()), &line);
    assert_eq!((ran.outcome(), ran.lasting_codes()), ((0, 10, 20), vec!["client_resources"]));
}

#[test]
fn a_client_that_gets_no_processor_time_takes_the_blame() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--step-ms 20");
    let load = "--num-prompts 100 --max-concurrency 100 --request-rate 20 --burstiness inf --output-len 20";
    let client = workspace.start(&serve_line(&url, load), &[]);
    workspace.wait_for_reply();
    client.signal("STOP");
    std::thread::sleep(std::time::Duration::from_secs(1));
    client.signal("CONT");
    let ran = workspace.finish(client);
    assert_eq!((ran.outcome(), ran.lasting_codes()), ((0, 100, 0), vec![]));
    assert!(ran.codes().contains(&"client_lag"));
    assert!(ran.codes().contains(&"merged_stamps"));
}
