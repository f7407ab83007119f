//! Running suites: servers, caches, failures, and going on after a kill.

use crate::mock::*;
use crate::support::{Ran, Workspace, signal, wait_for};
use serde_json::json;

pub const SMALL: &str = "[defaults]\nengine = 'sim'\nnum-prompts = 4\ninput-len = 64\noutput-len = 4\n";
const PROMPTS: &str = "[defaults]\ndataset-name = 'custom'\ndataset-path = 'prompts.jsonl'\nnum-prompts = 2\n\
                       output-len = 2\nskip-tokenizer-init = true\n";

pub fn suite(workspace: &Workspace, toml: &str, flags: &str) -> Ran {
    workspace.write("suite.toml", toml);
    let ran = workspace.run(&format!("suite suite.toml {flags}"));
    assert_eq!(workspace.processes(), []);
    ran
}

fn results(workspace: &Workspace) -> Vec<String> {
    workspace.files("results").iter().filter_map(|name| Some(name.strip_suffix(".json")?.into())).collect()
}

fn starts(ran: &Ran) -> usize {
    ran.stderr.matches("Starting: ").count()
}

fn with_prompts() -> Workspace {
    let workspace = Workspace::new().with_scripts();
    let words = "word ".repeat(200);
    workspace
        .write("prompts.jsonl", format!("{}\n{}", json!({"prompt": words}), json!({"prompt": format!("1 {words}")})));
    workspace
}

#[test]
fn one_server_serves_each_engine_settings_loads_and_repeats_with_no_cache_between_them() {
    let workspace = Workspace::new();
    let test = "[[test]]\nname = 't'\nseed = 1\nrepeats = 2\n\
                matrix = { request-rate = [200, inf], engine-flags.step-ms = [15, 30] }";
    let ran = suite(&workspace, &format!("{SMALL}{test}"), "");
    assert_eq!((ran.exit, starts(&ran), results(&workspace).len()), (Some(0), 2, 8));
    let mut logs = Vec::new();
    for name in results(&workspace) {
        let ours = &workspace.json(&format!("results/{name}.json"))["tokpace"];
        assert_eq!((&ours["metrics"]["cached_tokens"], &ours["workload"]["cache_reset"]), (&json!(0), &json!(true)));
        assert_eq!((&ours["suite"]["name"], &ours["settings"]["max_error_rate"]), (&json!(name), &json!(0.0)));
        logs.push((name.contains("step-ms_30"), ours["engine"]["log"].to_string()));
    }
    logs.sort();
    logs.dedup();
    assert_eq!((logs.len(), results(&workspace)[0].as_str()), (2, "t_qps_200_step-ms_15_run_1"));
    let report = workspace.read("results/benchmark_results.md");
    let change = report.lines().find(|line| line.starts_with("| t_qps_inf | step-ms 30 |    2 |")).unwrap();
    assert_eq!(change.matches(" to ").count(), 3);
    assert_eq!(change.matches('%').count(), 3);

    suite(&workspace, &format!("{SMALL}{test}"), "--result-dir after --select qps_inf --num-prompts 5");
    let report = workspace.run("report results after --format md").stdout;
    let rows = Vec::from_iter(report.lines().filter(|line| line.starts_with("| t_qps_inf, step-ms 30 |")));
    assert!(rows.len() == 2);
    assert!(!rows[0].contains('%'));
    assert!(rows[1].trim_end_matches([' ', '|']).ends_with(" num_prompts 4 → 5"));

    let line = workspace.json("results/t_qps_inf_step-ms_30_run_2.json")["tokpace"]["command"].to_string();
    let again = workspace
        .run(&line.trim_matches('"').replace("tokpace serve", "serve --save-result --result-filename result.json"));
    assert_eq!(
        (again.outcome(), again.ours("/command").as_str().unwrap().ends_with("-- --step-ms 30")),
        ((0, 4, 0), true)
    );
}

#[test]
fn a_cache_that_cannot_be_emptied_is_switched_off_or_else_makes_the_result_suspect() {
    for (owner, status, switch) in [("llamacpp", "valid", json!(false)), ("other", "suspect", json!(null))] {
        let list = json!({"data": [{"id": "m", "owned_by": owner}]});
        let mock = Mock::new(move |request| (request.path == "/v1/models").then(|| plain(200, &list)));
        let workspace = with_prompts();
        let tests = "[[test]]\nname = 'a'\n[[test]]\nname = 'b'\n";
        suite(&workspace, &format!("{PROMPTS}{tests}"), &format!("--base-url {}", mock.url));
        let is_warm = |name| workspace.read(name).contains("an earlier run sent these prompts");
        assert_eq!([is_warm("results/a.json"), is_warm("results/b.json")], [false, status == "suspect"]);
        assert_eq!(
            Vec::from_iter(mock.generations().iter().map(|sent| sent.body["cache_prompt"].clone())),
            vec![switch; 4]
        );
        std::fs::remove_file(workspace.path("results/b.json")).unwrap();
        workspace.run(&format!("suite suite.toml --resume --base-url {}", mock.url));
        assert_eq!(is_warm("results/b.json"), status == "suspect");
    }
}

#[test]
fn a_failed_test_leaves_its_reason_and_no_good_looking_file_and_the_rest_go_on() {
    let workspace = Workspace::new().with("GITHUB_STEP_SUMMARY", "summary.md");
    let fault = "engine-flags.fault = 'http-500:0.25'";
    let tests = |first: &str, second: &str| {
        format!(
            "{SMALL}[[test]]\nname = 'dead'\nmatrix.request-rate = [50, 100]\n{first}\n\
             [[test]]\nname = 'lossy'\n{second}\n[[test]]\nname = 'fine'\n"
        )
    };
    assert_eq!(suite(&workspace, &tests("", ""), "").exit, Some(0));
    workspace.write("summary.md", "Before\n");
    let broken = tests("engine-flags.no-such-flag = true", fault);
    let ran = suite(&workspace, &broken, "");
    assert_eq!((ran.exit, starts(&ran), results(&workspace)), (Some(1), 3, vec!["fine".into()]));
    assert!(
        ran.stdout.contains("failed: dead_qps_50, dead_qps_100\n  the engine exited with status 2 before it was ready")
    );
    assert!(ran.stdout.contains("failed: lossy\n  error_rate: 1 of 4"));
    assert!(ran.stdout.contains("Of 4 results: 3 failed; 1 "));
    let failed = ["dead_qps_100.txt", "dead_qps_50.txt", "lossy.json.invalid", "lossy.records.jsonl", "lossy.txt"];
    assert_eq!(workspace.files("results/failed"), failed);
    assert!(workspace.read("results/logs/dead_qps_50.log").contains("--no-such-flag"));
    let earlier = format!("results/earlier/{}", workspace.files("results/earlier")[0]);
    assert_eq!(workspace.json(&format!("{earlier}/lossy.json"))["completed"], 4);

    let report = workspace.read("results/benchmark_results.md");
    assert_eq!(workspace.read("summary.md"), format!("Before\n\n{report}"));
    assert_eq!(workspace.run("report results --format markdown").stdout, report);
    assert!(!report.contains("| lossy"));
    assert!(workspace.read("results/benchmark_results.html").contains("1 × http_status"));

    let ran = suite(&workspace, &broken, "--fail-fast");
    assert_eq!((ran.exit, starts(&ran), results(&workspace)), (Some(1), 1, vec![]));
    assert!(ran.stdout.contains("not run: dead_qps_100, lossy, fine\n  --fail-fast"));
}

#[test]
fn an_engine_that_dies_under_one_load_is_started_again_for_the_next() {
    let workspace = Workspace::new().with_scripts();
    workspace.script("engine", r#"echo $$ >pid; exec "$TOKPACE" "$@""#);
    workspace.write(
        "suite.toml",
        format!("{SMALL}[[test]]\nname = 't'\nengine-path = 'bin/engine'\nmatrix.request-rate = [0.01, inf]"),
    );
    let client = workspace.start("suite suite.toml", &[]);
    wait_for("the run", || workspace.path("results/.running/t_qps_0.01.records.jsonl.partial").exists());
    signal(workspace.read("pid").trim(), "KILL");
    let ran = workspace.finish(client);
    assert_eq!((ran.exit, starts(&ran), results(&workspace)), (Some(1), 2, vec!["t_qps_inf".into()]));
    assert!(ran.stdout.contains("engine_died: the engine was killed by SIGKILL"));
}

#[test]
fn a_missed_slo_fails_the_suite_and_keeps_the_result_which_a_new_limit_judges_again() {
    let workspace = Workspace::new();
    let tests = |limit| {
        format!(
            "{SMALL}slo = ['p99_ttft_ms < {limit}', 'tokens_per_second > 0']\n\
             [[test]]\nname = 'a'\n[[test]]\nname = 'b'\nbenchmark = 'throughput'"
        )
    };
    let ran = suite(&workspace, &tests(1), "");
    assert_eq!((ran.exit, results(&workspace).len()), (Some(1), 2));
    assert!(ran.stdout.contains(", missed SLO: a\n  p99_ttft_ms < 1, but it was "));
    assert!(ran.stdout.contains("1 missed an SLO"));
    assert!(workspace.run("report results/a.json --format md").stdout.contains("1 missed an SLO"));
    let ran = suite(&workspace, &tests(1_000_000), "--resume");
    assert_eq!((ran.exit, starts(&ran)), (Some(0), 0));
    let unmeasured = "[[test]]\nname = 'a'\ndisable-stream = true\nslo = 'median_ttft_ms < 1e9'";
    assert!(suite(&workspace, &format!("{SMALL}{unmeasured}"), "").stdout.contains("but it was not measured"));
}

#[test]
fn the_time_limit_ends_a_load_a_start_and_vllms_own_benchmark() {
    let workspace = Workspace::new().with_scripts();
    workspace.script("vllm", "sleep 1000");
    let tests = "time-limit = 3\n[[test]]\nname = 'load'\nmatrix.request-rate = [0.001, 0.002]\n\
                 [[test]]\nname = 'start'\nengine = 'vllm'\nmodel = 'm'\ntime-limit = 0.2\n\
                 [[test]]\nname = 'own'\nengine = 'vllm'\nmodel = 'm'\ntime-limit = 0.2\nbenchmark = 'latency'\nin-process = true\n\
                 [[test]]\nname = 'fine'\ntime-limit = '1h'";
    let ran = suite(&workspace, &format!("{SMALL}{tests}"), "");
    assert_eq!((ran.exit, results(&workspace)), (Some(1), vec!["fine".into()]));
    for name in ["load_qps_0.001", "load_qps_0.002", "start", "own"] {
        assert!(workspace.read(&format!("results/failed/{name}.txt")).starts_with("the test reached its time limit"));
    }
}

/// The second result takes for ever while there is a file `slow`.
fn stop_midway(workspace: &Workspace, name: &str) -> Ran {
    workspace.script(
        "engine",
        r#"[ -e slow ] && [ "$*" != "${*#*--model b}" ] && set -- "$@" --step-ms 1e6; exec "$TOKPACE" "$@""#,
    );
    workspace.write("slow", "");
    let test = "[[test]]\nname = 't'\nengine = 'sim'\nengine-path = 'bin/engine'\nmatrix.model = ['a', 'b', 'c']";
    workspace.write("suite.toml", format!("{PROMPTS}{test}"));
    let client = workspace.start("suite suite.toml", &[]);
    wait_for("the second run", || workspace.path("results/.running/t_model_b.records.jsonl.partial").exists());
    let rival = workspace.command(crate::support::PROGRAM).args(["suite", "suite.toml"]).output().unwrap();
    assert!(String::from_utf8_lossy(&rival.stderr).contains("another suite is running in results"));
    signal(format!("-{}", client.0.id()), name);
    std::fs::remove_file(workspace.path("slow")).unwrap();
    workspace.finish(client)
}

#[test]
fn a_suite_that_was_killed_or_interrupted_goes_on_and_repeats_nothing() {
    for (name, exit) in [("KILL", None), ("INT", Some(130))] {
        let workspace = with_prompts();
        assert_eq!((stop_midway(&workspace, name).exit, results(&workspace)), (exit, vec!["t_model_a".into()]));
        assert!(workspace.read("results/benchmark_results.md").contains(" not run; 1 "));
        let first = workspace.read("results/t_model_a.json");
        let ran = workspace.run("suite suite.toml --resume");
        assert_eq!((ran.exit, starts(&ran), results(&workspace).len(), workspace.processes()), (Some(0), 2, 3, vec![]));
        assert_eq!(workspace.read("results/t_model_a.json"), first);
        assert!(!workspace.path("results/failed").exists());
        assert!(!workspace.path("results/.running").exists());
    }
}

#[test]
fn resuming_notices_changed_settings_and_prompts_and_keeps_what_is_not_selected() {
    let workspace = with_prompts();
    let tests = |more: &str| format!("{PROMPTS}engine = 'sim'\n[[test]]\nname = 'a'\n[[test]]\nname = 'b'\n{more}");
    assert_eq!(starts(&suite(&workspace, &tests(""), "--select ^a")), 1);
    assert_eq!(starts(&suite(&workspace, &tests(""), "--select ^b --resume")), 1);
    assert_eq!(starts(&suite(&workspace, &tests("stop-timeout = 9"), "--resume")), 0);
    let ran = suite(&workspace, &tests("output-len = 3"), "--resume");
    assert!(starts(&ran) == 1);
    assert!(ran.stderr.contains("b is not kept: its settings have changed, from --output-len 2 to --output-len 3"));
    workspace.write("prompts.jsonl", "{\"prompt\": \"other\"}\n{\"prompt\": \"words\"}");
    assert_eq!(starts(&suite(&workspace, &tests("output-len = 3"), "--resume --select ^a")), 1);
    assert_eq!(results(&workspace), ["a"]);
    assert_eq!(starts(&suite(&workspace, &tests("output-len = 3"), "--resume")), 1);

    // As if a kill had come between the saving and the move.
    std::fs::create_dir(workspace.path("results/.running")).unwrap();
    std::fs::rename(workspace.path("results/a.json"), workspace.path("results/.running/a.json")).unwrap();
    let ran = suite(&workspace, &tests("output-len = 4"), "--resume --select ^a");
    assert_eq!((ran.exit, starts(&ran), results(&workspace)), (Some(0), 0, vec!["a".into()]));
}

#[test]
fn a_resumed_suite_waits_until_the_killed_ones_engine_is_gone() {
    let workspace = Workspace::new().with_scripts();
    let stubborn = r#"[ -e old ] && { [ -e "/proc/$(cat old)" ] && exit 9; exec "$TOKPACE" "$@"; }
        trap '' TERM; echo $$ >new; mv new old; sleep 1000"#;
    workspace.script("engine", stubborn);
    workspace.write("suite.toml", format!("{SMALL}[[test]]\nname = 't'\nengine-path = 'bin/engine'\nstop-timeout = 2"));
    let client = workspace.start("suite suite.toml", &[]);
    wait_for("the engine", || workspace.path("old").exists());
    drop(client);
    assert_eq!(workspace.run("suite suite.toml --resume").exit, Some(0));
}

#[test]
fn every_download_and_check_comes_before_the_first_server() {
    let workspace = Workspace::new();
    for (keys, exit, words) in [
        ("dataset-name = 'sharegpt'", 1, "suite.toml:9: "),
        (
            "dataset-name = 'custom'\ndataset-path = 'absent.jsonl'",
            2,
            "suite.toml:11: cannot read the dataset absent.jsonl",
        ),
        ("engine = 'vllm'\nmodel = 'm'", 2, "cannot launch vllm"),
    ] {
        let ran = suite(&workspace, &format!("{SMALL}[[test]]\nname = 'a'\n[[test]]\nname = 'b'\n{keys}"), "");
        assert!(ran.exit == Some(exit), "{keys}");
        assert!(starts(&ran) == 0, "{keys}");
        assert!(ran.stderr.contains(words), "{keys}");
    }
    workspace.write("a.json", "{\"name\": \"a package\"}");
    let ran = suite(&workspace, &format!("{SMALL}[[test]]\nname = 'a'"), "--result-dir .");
    assert!(ran.exit == Some(2));
    assert!(ran.stderr.contains("a.json is in the way"));
    assert!(workspace.path("a.json").exists());
}

#[test]
fn no_secret_reaches_a_file_and_no_name_leaves_the_folder() {
    let workspace = Workspace::new();
    let test = "[[test]]\nname = '../../up/<b>'\napi-key = 'hunter22'\nengine-flags.api-key = 'hunter22'\n\
                engine-env.HF_TOKEN = 'hunter33'\nmatrix.header = [['X-Key=hunter44'], ['X-Key=hunter55']]";
    let ran = suite(&workspace, &format!("{SMALL}{test}"), "--result-dir results");
    assert_eq!((ran.exit, results(&workspace)[0].as_str()), (Some(0), "_._.._up__b__header_1"));
    let files =
        ["results", "results/logs"].map(|at| workspace.files(at).into_iter().map(move |name| format!("{at}/{name}")));
    let texts = files.into_iter().flatten().filter(|path| path != "results/logs").map(|path| workspace.read(&path));
    assert!(
        !texts
            .chain([ran.stdout, ran.stderr, workspace.run("suite suite.toml --dry-run").stdout])
            .any(|text| text.contains("hunter"))
    );
}
