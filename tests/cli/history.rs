//! `history`, on results whose figures are chosen.

use crate::bad_input::assert_refused;
use crate::support::history::*;
use crate::support::{PROGRAM, Workspace};
use serde_json::{Value, json};

/// `slowness` is a factor on both tests' times.
fn add_all(workspace: &Workspace, commits: impl Iterator<Item = usize>, slowness: impl Fn(usize) -> f64) {
    for number in commits {
        let factor = slowness(number) * noise(number);
        let results = [("latency_a", latency(factor)), ("throughput_b", throughput(100.0 / factor))];
        assert_eq!(workspace.add(number, &results, "").exit, Some(0));
    }
}

fn changes(workspace: &Workspace) -> (i32, Vec<(String, usize)>) {
    let ran = workspace.run("history check --json");
    let number = |change: &Value| usize::from_str_radix(&change["commit"].as_str().unwrap()[..7], 16).unwrap();
    let changes = ran.json()["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|c| (c["kind"].as_str().unwrap().into(), number(c)))
        .collect();
    (ran.exit.unwrap(), changes)
}

fn both(kind: &str, commit: usize) -> Vec<(String, usize)> {
    vec![(kind.into(), commit); 2]
}

#[test]
fn a_lasting_step_stands_until_it_is_accepted_or_undone_and_an_outlier_never_does() {
    let workspace = Workspace::new().with("GITHUB_STEP_SUMMARY", "summary.md");
    let slowness = |number| match number {
        6 => 1.5,
        ..12 => 1.0,
        12..20 | 26.. => 1.2,
        _ => 1.5,
    };
    add_all(&workspace, (0..14).rev(), slowness);
    let ran = workspace.run("history check");
    assert!(ran.exit == Some(1));
    assert!(ran.stdout.contains("not yet told from an outlier"));
    assert!(ran.stdout.contains("change-12"));
    add_all(&workspace, 14..17, slowness);
    assert_eq!(changes(&workspace), (3, both("regression", 12)));
    insta::assert_snapshot!(workspace.run("history show").stdout);
    assert!(workspace.read("summary.md").contains("**A regression stands at 000000cc \"change-12\""));
    assert_eq!(workspace.read("tokpace.html").matches("(regression): 000000cc").count(), 2);
    assert_eq!(workspace.run("history check --min-change 25%").exit, Some(0));

    assert_refused(
        &workspace.run("history accept 0000003"),
        2,
        "no regression stands at that commit; one stands at 000000cc",
    );
    assert!(workspace.run("history accept 000000c --select ^lat").stdout.contains("accepted: 1. Still standing: 1."));
    assert_eq!(workspace.run("history accept --all --reason safer").exit, Some(0));
    assert_eq!(changes(&workspace), (0, both("accepted", 12)));
    workspace.run("history accept 000000c --reason exacter");
    let shown = workspace.run("history show").stdout;
    assert!(shown.contains("exacter"), "{shown}");
    assert!(!shown.contains("safer"), "{shown}");
    add_all(&workspace, 17..25, slowness);
    assert_eq!(changes(&workspace), (3, [both("regression", 20), both("accepted", 12)].concat()));
    add_all(&workspace, 25..32, slowness);
    assert_eq!(changes(&workspace), (0, [both("accepted", 12), both("undone", 20), both("improvement", 26)].concat()));
}

#[test]
fn an_invalid_result_is_a_failure_and_no_data_until_a_good_one_replaces_it() {
    let workspace = Workspace::new();
    let points = |test: &str| {
        let all = workspace.run("history show --json").json();
        let trend = all["trends"].as_array().unwrap().iter().find(|trend| trend["test"] == test).cloned();
        (trend.map_or(0, |trend| trend["points"].as_array().unwrap().len()), all["failed"].as_array().unwrap().len())
    };
    let bad = [("latency_a", latency(1.0)), ("throughput_b", throughput(0.0))];
    for added in ["1 result added", "0 results added, 1 there already"] {
        let ran = workspace.add(1, &bad, "");
        assert!(ran.exit == Some(1));
        assert!(ran.stdout.contains(added));
        assert!(ran.stdout.contains("\n  throughput_b: no_tokens"));
    }
    assert_eq!([points("latency_a"), points("throughput_b")], [(1, 1), (0, 1)]);
    assert_eq!(workspace.add(1, &[("throughput_b", throughput(5.0))], "").exit, Some(0));
    workspace.add(1, &bad, "");
    assert_eq!(points("throughput_b"), (1, 0));

    let ran = workspace.add(2, &[("latency_a", latency(1.0))], "");
    assert!(ran.stderr.contains("the very same results are recorded for 0000001c"));
    workspace.write("added/throughput_b.json", "{\"elapsed");
    assert!(workspace.run("history add added --commit 0000002").stdout.contains("throughput_b.json is not whole JSON"));
    assert_eq!(workspace.run("history add absent --commit v3 --date 2026-04-01 --failed build").exit, Some(1));
    assert_eq!(points("latency_a"), (2, 2));
    let ran = workspace.run("history add added/latency_a.json absent --commit v4 --date 2026-04-02 --failed crash");
    assert_eq!((ran.exit, points("latency_a")), (Some(1), (3, 3)));
}

#[test]
fn unlike_runs_are_apart_repeats_are_one_point_and_a_suspect_one_is_no_data() {
    let workspace = Workspace::new();
    let run = |number: usize, flags: &str| {
        workspace.write(
            "s.toml",
            format!("{}[[test]]\nname = 't'\nbenchmark = 'throughput'\nrepeats = 2", crate::suites::SMALL),
        );
        workspace.run(&format!("suite s.toml {flags}"));
        for name in ["results/t_run_1.json", "results/t_run_2.json"] {
            let mut result = workspace.json(name);
            result["tokpace"]["verdict"]["status"] = json!(if number == 3 { "suspect" } else { "valid" });
            result["tokens_per_second"] = json!(if name.contains('1') { 10.0 } else { 20.0 });
            workspace.write(name, result.to_string());
        }
        workspace.run(&format!("history add results --commit c{number} --date 2026-01-0{number}")).stderr
    };
    let same = [
        run(1, "-- --step-ms 1 --lora-ms 1"),
        run(2, "--stop-timeout 9 -- --lora-ms 1 --step-ms 1"),
        run(3, "-- --step-ms 1 --lora-ms 1"),
    ];
    assert_eq!(same, [""; 3]);
    assert!(
        run(4, "--num-prompts 5 -- --step-ms 2")
            .contains("engine_flags --lora-ms 1 --step-ms 1 → --step-ms 2; num_prompts 4 → 5")
    );
    let trends = workspace.run("history show --json").json()["trends"].take();
    assert_eq!(
        [&trends[0]["points"], &trends[0]["suspect"]],
        [&json!([["c1", 15.0], ["c2", 15.0]]), &json!([["c3", 15.0]])]
    );
    assert_eq!((trends.as_array().unwrap().len(), &trends[1]["points"]), (2, &json!([["c4", 15.0]])));
    assert!(workspace.run("history show").stdout.contains("t (engine_flags --step-ms 2, num_prompts 5)"));

    workspace.add(5, &[("latency_a", latency(1.0))], "--device A100");
    assert!(workspace.add(6, &[("latency_a", latency(2.0))], "--device H100").stderr.contains("hardware A100 → H100"));
}

#[test]
fn git_gives_the_commits_facts_and_their_order_and_each_branch_has_its_own_trend() {
    let workspace = Workspace::new().with_scripts();
    let ids: Vec<String> = (0..9).map(|number| workspace.commit(&format!("<b>{number}"), &[("f", "")])).collect();
    workspace.git(&format!("tag v1 {}", ids[1]));
    workspace.git("checkout -qb feature");
    workspace.commit("work", &[]);
    let add = |seconds: f64, flags: &str| {
        workspace.write("r/latency_a.json", latency(seconds).to_string());
        assert_eq!(workspace.run(&format!("history add r --repo repo {flags}")).exit, Some(0));
    };
    add(9.0, "");
    for number in [8, 1, 7, 0, 2, 6, 5, 3] {
        add(if number < 4 { 1.0 } else { 2.0 } * noise(number), &format!("--commit {}", &ids[number][..9]));
    }
    let commits = workspace.run("history show --json --branch main").json()["commits"].take();
    let expected = json!({"id": ids[1], "time": "2026-03-01T11:00:00Z", "title": "<b>1", "branch": "main", "tags": ["v1"], "parent": ids[0], "depth": 2});
    assert_eq!(commits[1], expected);
    let verdict =
        |words: String| assert!(workspace.run("history check").stdout.ends_with(&format!("stands {words}.\n")));
    verdict(format!("after {:.8}, up to {:.8} \"<b>5\"", ids[3], ids[5]));
    add(2.0, &format!("--commit {}", ids[4]));
    verdict(format!("at {:.8} \"<b>4\"", ids[4]));
    workspace.run("history show");
    assert!(!workspace.read("tokpace.html").contains("<b>"));
    assert!(workspace.read("tokpace.html").contains("latency_a (feature)"));
}

#[test]
fn accepting_a_branchs_first_commit_accepts_nothing_on_main() {
    let workspace = Workspace::new().with_scripts();
    let add = |number: usize, seconds: f64| {
        let id = workspace.commit(&format!("change-{number}"), &[("f", "")]);
        workspace.write("r/latency_a.json", latency(seconds * noise(number)).to_string());
        assert_eq!(workspace.run("history add r --repo repo").exit, Some(0));
        id
    };
    (0..8).for_each(|number| _ = add(number, 1.0));
    workspace.git("checkout -qb feature");
    let first = Vec::from_iter((8..13).map(|number| add(number, 2.0))).remove(0);
    assert_eq!(workspace.run(&format!("history accept {first}")).exit, Some(0));
    assert_eq!(workspace.run("history check").exit, Some(0));
    workspace.git("checkout -q main");
    (13..20).for_each(|number| _ = add(number, if number < 15 { 1.0 } else { 1.5 }));
    let ran = workspace.run("history check");
    assert!(ran.exit == Some(3));
    assert!(ran.stdout.ends_with("\"change-15\".\n"));
}

#[test]
fn one_run_is_set_against_the_latest_level() {
    let workspace = Workspace::new();
    add_all(&workspace, 0..16, |number| if number < 8 { 1.0 } else { 2.0 });
    let before = std::fs::read(workspace.path("tokpace.db")).unwrap();
    for (seconds, exit, words) in [(2.01, 0, "1 not distinguishable"), (2.3, 3, "1 worse"), (1.0, 0, "1 better")] {
        workspace.write("pr/latency_a.json", latency(seconds).to_string());
        workspace.write("pr/latency_new.json", latency(1.0).to_string());
        let ran = workspace.run("history compare pr --select latency --allow-missing-baseline");
        assert!(ran.exit == Some(exit));
        assert!(ran.stdout.ends_with(&format!("Figures: {words}; 1 with too little history.\n")));
    }
    assert!(std::fs::read(workspace.path("tokpace.db")).unwrap() == before);
}

#[test]
fn writers_that_start_together_lose_nothing() {
    let workspace = Workspace::new();
    workspace.write("r/latency_a.json", latency(1.0).to_string());
    let start = |number| {
        let line = format!("history add r --commit c{number} --date 2026-01-01");
        workspace
            .command(PROGRAM)
            .args(line.split(' '))
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    assert!(Vec::from_iter((0..16).map(start)).iter_mut().all(|writer| writer.wait().unwrap().success()));
    assert_eq!(workspace.run("history show --json").json()["trends"][0]["points"].as_array().unwrap().len(), 16);
}

#[test]
fn the_first_format_still_opens_whole() {
    let workspace = Workspace::new();
    rusqlite::Connection::open(workspace.path("tokpace.db"))
        .unwrap()
        .execute_batch(include_str!("../fixtures/history-1.sql"))
        .unwrap();
    insta::assert_snapshot!(workspace.run("history show").stdout);
}

#[test]
fn wrong_input_is_refused_and_changes_no_file() {
    let workspace = Workspace::new().with_scripts();
    workspace.write("r/latency_a.json", latency(1.0).to_string());
    workspace.write("notes.txt", "words, and no database. ".repeat(9));
    rusqlite::Connection::open(workspace.path("other.db")).unwrap().execute_batch("CREATE TABLE t (c)").unwrap();
    for (line, words) in [
        ("show", "there is no history at tokpace.db"),
        ("add r", "give --commit and --date"),
        ("add r --commit abc", "give its --date"),
        ("add r --commit a/b --date 2026-01-01", "nor a hash or plain name"),
        ("add r --commit abc --date 01/02/2026", "is not a time"),
        ("add absent --commit abc --date 2026-01-01", "give --failed REASON"),
        ("add notes.txt --commit abc --date 2026-01-01", "notes.txt"),
        ("add r --commit abc --date 2026-01-01 --db notes.txt", "notes.txt is not a tokpace history"),
        ("add r --commit abc --date 2026-01-01 --db other.db", "but no tokpace history"),
    ] {
        assert_refused(&workspace.run(&format!("history {line}")), 2, words);
    }
    assert!(!workspace.path("tokpace.db").exists());
    assert!(workspace.read("notes.txt").starts_with("words"));
    workspace.add(1, &[("latency_a", latency(1.0))], "");
    for (line, words) in [
        ("check --metric mean_latency", "did you mean mean_latency_ms?"),
        ("check --branch mian", "branches are: main"),
        ("compare r --branch mian", "branches are: main"),
        ("compare r --select nothing", "nothing matches --select"),
        ("check --min-change 0.5", "give it in percent"),
        ("show -o tokpace.db", "would replace the history"),
        ("pull", "no search index is named"),
    ] {
        assert_refused(&workspace.run(&format!("history {line}")), 2, words);
    }
}

#[test]
fn a_change_that_comes_with_a_new_method_is_not_judged_a_regression() {
    let workspace = Workspace::new();
    let add = |number: usize, slowness: f64, version: u32| {
        workspace.add(number, &[("latency_a", by_method(latency(slowness * noise(number)), version))], "");
    };
    (0..8).for_each(|number| add(number, 1.0, 1));
    workspace.write("new/latency_a.json", by_method(latency(1.2), 2).to_string());
    let compared = workspace.run("history compare new");
    assert_eq!(compared.exit, Some(1));
    assert!(compared.stdout.contains("changed along with tokpace's method"));

    (8..16).for_each(|number| add(number, 1.2, 2));
    assert_eq!(changes(&workspace), (1, vec![("method_changed".into(), 8)]));
    assert!(workspace.run("history check").stdout.contains("tokpace's method 1 → 2"));
    workspace.run("history accept --all");
    (16..24).for_each(|number| add(number, 1.5, 2));
    assert_eq!(changes(&workspace), (3, vec![("regression".into(), 16), ("accepted".into(), 8)]));
}
