//! Sweeps and searches as tests of a suite, and a capacity in the history.

use crate::mock::*;
use crate::studies::limited;
use crate::suites::{SMALL, suite};
use crate::support::{Workspace, signal, wait_for};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const SEARCH: &str = "[[test]]\nname = 'c'\nbenchmark = 'capacity'\nvary = 'concurrency'\ngoodput = 'e2el:1e6'\n\
                      max-concurrency = 2\nnum-prompts = 8\ninput-len = 16\noutput-len = 2\n";

fn capacity_of(workspace: &Workspace, name: &str) -> Value {
    workspace.json(&format!("results/{name}.json"))["tokpace"]["capacity"].clone()
}

#[test]
fn each_combination_of_a_search_is_one_result_with_its_assertions() {
    let workspace = Workspace::new();
    let servers = [3, 5].map(|slots| limited(slots, 150, 503));
    let matrix =
        format!("matrix.size = {{ small.base-url = '{}', large.base-url = '{}' }}", servers[0].url, servers[1].url);
    let toml = format!("{SEARCH}slo = ['capacity >= 4']\n{matrix}");
    let ran = suite(&workspace, &toml, "");
    assert_eq!(ran.exit, Some(1));
    assert!(ran.stdout.contains("capacity >= 4, but it was 3.00"));
    assert_eq!(capacity_of(&workspace, "c_size_small")["load"], 3.0);
    let large = capacity_of(&workspace, "c_size_large");
    assert_eq!(large["load"], 5.0);
    assert_eq!(workspace.json(&format!("results/{}", large["result"].as_str().unwrap()))["max_concurrency"], 5);
    assert!(workspace.read("results/c_size_large.html").contains("Capacity: 5 streams"));

    let report = workspace.read("results/benchmark_results.md");
    assert!(report.contains("5.00 (+66.7%"), "{report}");
    assert_eq!(workspace.run("report results --format md").stdout, report);
    let again = suite(&workspace, &toml, "--resume");
    assert_eq!(again.stderr.matches("is finished already").count(), 2);
    let stricter = suite(&workspace, &toml, "--resume --attainment 100% --select small");
    assert!(stricter.stderr.contains("c_size_small is not kept"));
}

#[test]
fn a_sweep_stands_in_the_reports_and_the_history_as_its_points() {
    let workspace = Workspace::new();
    let toml = format!("{SMALL}[[test]]\nname = 's'\nbenchmark = 'sweep'\nrequest-rate = [100, 200]\nrepeats = 2");
    let planned = suite(&workspace, &toml, "--dry-run").stdout;
    assert!(planned.contains("repeat: tokpace sweep --sweep-request-rate=100,200 --engine sim"), "{planned}");
    let ran = suite(&workspace, &toml, "");
    assert_eq!(ran.exit, Some(0));
    assert_eq!(ran.stderr.matches("Starting: ").count(), 1);
    assert_eq!(workspace.json("results/s_run_2.json")["tokpace"]["sweep"]["points"][1]["load"], 200.0);
    let table = workspace.read("results/benchmark_results.csv");
    let names = Vec::from_iter(table.lines().skip(1).map(|line| line.split(',').next().unwrap()));
    assert_eq!(names, ["s_qps_100_run_1", "s_qps_200_run_1", "s_qps_100_run_2", "s_qps_200_run_2"]);
    assert_eq!(workspace.run("report results --format csv").stdout, table);

    workspace.run("history add results --commit a --date 1772409600");
    let history = workspace.run("history show --json --metric output_throughput").json();
    let tests = Vec::from_iter(history["trends"].as_array().unwrap().iter().map(|trend| &trend["test"]));
    assert_eq!(json!(tests), json!(["s_qps_100", "s_qps_200"]));

    suite(&workspace, &toml, "");
    let earlier = format!("results/earlier/{}", workspace.files("results/earlier")[0]);
    assert_eq!(workspace.files(&format!("{earlier}/s_run_1.runs")).len(), 5);
}

#[test]
fn a_search_in_which_no_load_passes_is_a_failed_result_and_is_made_anew() {
    let workspace = Workspace::new();
    let server = limited(9, 30, 503);
    let toml = format!("{}base-url = '{}'", SEARCH.replace("1e6", "1"), server.url);
    for flags in ["", "--resume"] {
        let sent = server.generations().len();
        let ran = suite(&workspace, &toml, flags);
        assert_eq!(ran.exit, Some(1));
        assert!(workspace.read("results/failed/c.txt").starts_with("No load passes"));
        assert!(!workspace.path("results/c.json").exists());
        assert!(server.generations().len() > sent);
    }
}

#[test]
fn a_suite_that_was_killed_in_a_search_goes_on_from_its_probes() {
    let workspace = Workspace::new();
    let server = limited(5, 150, 503);
    workspace.write("suite.toml", format!("{SEARCH}base-url = '{}'", server.url));
    let process = workspace.start("suite suite.toml", &[]);
    wait_for("the second probe", || workspace.read("stderr").contains("[2] 8 streams"));
    signal(process.0.id(), "KILL");
    workspace.finish(process);
    let first = workspace.read("results/c.runs/c_concurrency_2_run_1.json");

    let resumed = workspace.run("suite suite.toml --resume");
    assert_eq!(resumed.exit, Some(0));
    assert!(resumed.stderr.contains("[1] c_concurrency_2_run_1 is finished already"));
    assert_eq!(workspace.read("results/c.runs/c_concurrency_2_run_1.json"), first);
    assert_eq!(capacity_of(&workspace, "c")["load"], 5.0);
}

#[test]
fn a_key_of_another_kind_of_test_is_refused_at_its_line() {
    let workspace = Workspace::new();
    let server = Mock::healthy();
    for (keys, words) in [
        ("attainment = '95%'", "suite.toml:4: a serve test has no attainment"),
        ("benchmark = 'sweep'\ntolerance = '1%'", "suite.toml:5: a sweep test has no tolerance"),
        ("benchmark = 'capacity'", "capacity needs the SLO"),
        ("benchmark = 'capacity'\ngoodput = 'ttft:9'\nattainment = '5%'", "suite.toml:6: invalid value '5%'"),
        ("slo = ['capacity > 1']", "a serve test has no figure capacity"),
    ] {
        let ran = suite(&workspace, &format!("[[test]]\nname = 'a'\nbase-url = '{}'\n{keys}", server.url), "");
        assert_eq!(ran.exit, Some(2), "{keys}");
        assert!(ran.stderr.contains(words), "{words}");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn the_history_follows_a_capacity_whatever_load_was_found() {
    let workspace = Workspace::new();
    let server = limited(3, 150, 503);
    suite(&workspace, &format!("{SEARCH}base-url = '{}'", server.url), "");
    let mut result = workspace.json("results/c.json");
    let mut add = |number: usize, load: u32, limited_by: &str| {
        result["max_concurrency"] = load.into();
        let ours = &mut result["tokpace"];
        ours["verdict"] = json!({"status": "valid"});
        ours["settings"]["max_concurrency"] = load.into();
        ours["settings"]["num_prompts"] = (load * 5).into();
        ours["capacity"]["load"] = load.into();
        ours["capacity"]["bracket"] = json!([load, (limited_by == "server").then_some(load + 1)]);
        ours["capacity"]["limited_by"] = limited_by.into();
        workspace.add(number, &[("c", result.clone())], "");
        workspace.run("history check")
    };
    // A search cannot tell loads apart that are as close as these.
    let steady = [100, 100, 100, 100, 97, 97, 97, 100];
    let exits = Vec::from_iter(steady.into_iter().enumerate().map(|(number, load)| add(number, load, "server").exit));
    assert_eq!(exits[5..], [Some(0); 3]);
    assert_eq!(add(8, 60, "client").exit, Some(1), "the server's own limit was not found");

    let checks = Vec::from_iter((9..12).map(|number| add(number, 70, "server")));
    assert_eq!(checks[2].exit, Some(3));
    let history = workspace.run("history show --json").json();
    assert_eq!(history["trends"].as_array().unwrap().len(), 1);
    assert_eq!(history["changes"][0]["figure"], "capacity");
}

#[test]
fn the_nightly_records_a_capacity_as_its_folder_has_it() {
    let workspace = Workspace::new().with_scripts();
    let server = limited(3, 150, 503);
    let commit = workspace.commit("first", &[("suite.toml", &format!("{SEARCH}base-url = '{}'", server.url))]);
    let night = workspace
        .run("nightly repo/suite.toml --repo repo --worktree tree --result-dir results --allow-missing-baseline");
    assert_eq!(night.exit, Some(0));
    assert_eq!(workspace.run("history show --json").json()["trends"][0]["figure"], "capacity");
    let again = workspace.run(&format!("history add results/{commit:.12} --repo repo"));
    assert!(again.stdout.contains("0 results added, 1 there already"));
}

#[test]
fn each_load_of_a_sweep_has_its_own_assertions_also_when_its_file_is_named() {
    let workspace = Workspace::new();
    let test = "[[test]]\nname = 's'\nbenchmark = 'sweep'\nrequest-rate = [100, 200]\nslo = ['mean_e2el_ms < 0']";
    assert_eq!(suite(&workspace, &format!("{SMALL}{test}"), "").exit, Some(1));
    for path in ["results", "results/s.json"] {
        let table = workspace.run(&format!("report {path} --format csv")).stdout;
        assert_eq!(table.matches("missed SLO").count(), 2, "{table}");
    }
}

#[test]
fn a_search_that_meets_its_ceiling_is_suspect_and_no_repeats_of_it_pass_a_gate() {
    let workspace = Workspace::new();
    let server = limited(9, 30, 503);
    let toml = format!("{SEARCH}base-url = '{}'\nmax-load = 2\nrepeats = 2\nstrict = true", server.url);
    for folder in ["a", "b"] {
        let ran = suite(&workspace, &toml, &format!("--result-dir {folder}"));
        assert_eq!(ran.exit, Some(1));
        assert!(ran.stdout.contains("open_search: Capacity: at least 2 streams"), "{}", ran.stdout);
    }
    let gate = workspace.run("compare a b --fail-over 5%");
    assert_eq!(gate.exit, Some(1));
    assert!(gate.stdout.contains("not judged"), "{}", gate.stdout);

    // Against a capacity that is surely lower, a lower bound is enough.
    let mut result = workspace.json("a/c_run_1.json");
    result["tokpace"]["verdict"] = json!({"status": "valid"});
    for (folder, load, above, limit) in [("d", 8, None, "max_load"), ("c", 4, Some(5), "server")] {
        let found = &mut result["tokpace"]["capacity"];
        found["load"] = load.into();
        found["bracket"] = json!([load, above]);
        found["limited_by"] = limit.into();
        workspace.write(&format!("{folder}/c.json"), result.to_string());
    }
    let loss = workspace.run("compare d c --fail-over 5%");
    assert_eq!(loss.exit, Some(3), "{}", loss.stdout);
    assert_eq!(workspace.run("compare c d --fail-over 5%").exit, Some(0));
}

#[test]
fn a_search_that_ran_out_of_time_says_what_it_had_found_and_goes_on_from_there() {
    let workspace = Workspace::new();
    let is_stalling = Arc::new(AtomicBool::new(true));
    let stalls = is_stalling.clone();
    let server = Mock::generating(move |request| match request.number >= 10 && stalls.load(SeqCst) {
        true => vec![write(STREAM_HEAD), Step::Forever(token(), 20)],
        false => good(request),
    });
    let toml = format!("{SEARCH}base-url = '{}'\nmax-load = 8\ntime-limit = '5s'", server.url);
    assert_eq!(suite(&workspace, &toml, "").exit, Some(1));
    assert!(workspace.read("results/failed/c.txt").contains("Capacity: at least 2 streams"));

    is_stalling.store(false, SeqCst);
    let resumed = suite(&workspace, &toml, "--resume");
    assert!(resumed.stderr.contains("[1] c_concurrency_2_run_1 is finished already"));
    assert_eq!(capacity_of(&workspace, "c")["load"], 8.0);
}

#[track_caller]
fn assert_passes_with_a_note(workspace: &Workspace, server: &Mock) {
    let load = "num-prompts = 2\ninput-len = 16\noutput-len = 2";
    let ran = suite(workspace, &format!("[[test]]\nname = 'a'\nbase-url = '{}'\n{load}", server.url), "");
    assert_eq!(ran.exit, Some(0));
    assert!(ran.stderr.contains("note: cannot write"), "{}", ran.stderr);
}

#[test]
fn a_summary_that_cannot_be_written_costs_no_result() {
    let workspace = Workspace::new();
    let folder = workspace.path("results/logs/a.txt");
    let server = Mock::generating(move |request| {
        std::fs::create_dir_all(&folder).unwrap();
        good(request)
    });
    assert_passes_with_a_note(&workspace, &server);
}

#[test]
fn a_result_is_kept_when_only_its_records_cannot_be() {
    let workspace = Workspace::new();
    let records = workspace.path("results/.running/a.records.jsonl.partial");
    let server = Mock::generating(move |request| {
        let _ = std::fs::remove_file(&records);
        good(request)
    });
    assert_passes_with_a_note(&workspace, &server);
    assert_eq!(workspace.json("results/a.json")["completed"], 2);
}

#[test]
fn listed_rates_have_a_fixed_size_that_their_command_shows() {
    let workspace = Workspace::new();
    for (rates, size) in [("[1, 2]", "--duration 60"), ("[1, inf]", "--num-prompts 200")] {
        let toml = format!("[[test]]\nname = 's'\nengine = 'sim'\nbenchmark = 'sweep'\nrequest-rate = {rates}");
        let planned = suite(&workspace, &toml, "--dry-run").stdout;
        assert!(planned.contains(size), "{planned}");
    }
}

#[test]
fn a_sweep_with_no_usable_run_is_a_failed_result() {
    let workspace = Workspace::new();
    let server = Mock::generating(|request| if request.number % 2 == 0 { good(request) } else { plain(500, "no") });
    let test = "[[test]]\nname = 's'\nbenchmark = 'sweep'\nmax-concurrency = [1, 2]\nnum-prompts = 10\noutput-len = 2";
    assert_eq!(suite(&workspace, &format!("{test}\nbase-url = '{}'", server.url), "").exit, Some(1));
    assert!(workspace.read("results/failed/s.txt").starts_with("At no load"));
}
