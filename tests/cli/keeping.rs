//! No good result, and no file that the user did not name, is lost.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::support::history::latency;
use crate::support::{PROGRAM, Workspace, serve_line, wait_for};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

const MINE: &str = "# My notes\n\n**Key results** of three weeks";
const ENDLESS: &str = "--num-prompts 1000000";

fn lines(workspace: &Workspace, name: &str) -> usize {
    std::fs::read_to_string(workspace.path(name)).unwrap_or_default().lines().count()
}

#[test]
fn an_invalid_run_replaces_no_good_result_and_a_good_one_only_its_own_records() {
    let workspace = Workspace::new();
    let good = Mock::healthy();
    let bad = Mock::generating(|_| plain(500, "broken"));
    let serve = |mock: &Mock| workspace.serve(&mock.url, "--result-filename r/base.json");
    workspace.write("r/base.records.jsonl", "mine");
    for mock in [&bad, &good, &good] {
        serve(mock);
    }
    let kept = || ["r/base.json", "r/base.records-2.jsonl", "r/base.records.jsonl"].map(|name| workspace.read(name));
    let before = kept();
    assert!(serve(&bad).stderr.contains("Saved r/base.json.invalid; r/base.json stays as it was"));
    serve(&bad);
    assert!(kept() == before);
    assert!(before[2] == "mine");
    assert!(workspace.json("r/base.json")["completed"] == 6);
    let invalid = workspace.json("r/base.json.invalid-2");
    assert_eq!(invalid["tokpace"]["records_file"], "base.json.invalid-2.records.jsonl");
    assert_eq!(workspace.files("r").len(), 7);
}

#[test]
fn a_file_that_has_a_pages_name_is_moved_aside_and_our_own_page_is_replaced() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    workspace.add(1, &[("a", latency(1.0))], "");
    let sweep =
        format!("sweep --base-url {} --max-concurrency 1,2 --num-prompts 2 --input-len 8 --output-len 2", mock.url);
    for (line, name) in [
        ("history show", "tokpace.html"),
        ("report added", "added/benchmark_results.md"),
        ("report added -o out/", "out/benchmark_results.csv"),
        ("report added/a.json", "benchmark_results.html"),
        ("compare added added --result-filename both.json", "both.html"),
        (&format!("{sweep} --result-filename index.json"), "index.html"),
    ] {
        workspace.write(name, MINE);
        assert!(workspace.run(line).stderr.contains(&format!("{name}.earlier-1")), "{line}");
        assert!(!workspace.run(line).stderr.contains("was in the way"), "{line}");
        assert!(workspace.read(&format!("{name}.earlier-1")) == MINE);
        assert!(workspace.read(name) != MINE);
    }
}

#[test]
fn commands_that_start_together_take_names_of_their_own() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let flags =
        format!("--base-url {} --num-prompts 2 --input-len 8 --output-len 2 --save-result --result-dir r", mock.url);
    let start = |command: &str| {
        let mut program = workspace.command(PROGRAM);
        program
            .args(format!("{command} {flags}").split(' '))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut all = Vec::from_iter(["serve", "sweep --max-concurrency 1,2"].repeat(4).into_iter().map(start));
    assert!(all.iter_mut().all(|command| command.wait().unwrap().success()));
    let count = |ending: &str| workspace.files("r").iter().filter(|name| name.ends_with(ending)).count();
    assert_eq!([".json", ".jsonl", ".html", ".runs"].map(count), [8, 4, 4, 4]);

    let named = format!("sweep --max-concurrency 1,2 {flags} --result-filename same.json {ENDLESS}");
    let _first = crate::support::Process(
        workspace.command(PROGRAM).args(named.split(' ')).stderr(Stdio::null()).spawn().unwrap(),
    );
    wait_for("its first run", || workspace.path("r/same.runs").read_dir().is_ok_and(|mut runs| runs.next().is_some()));
    assert!(workspace.run(&named).stderr.contains("another study is saving in r/same.runs"));
}

#[test]
fn a_hang_up_saves_the_run_unless_nohup_has_it_go_on() {
    let workspace = Workspace::new().with_scripts();
    let mock = Mock::healthy();
    let process = workspace.start(&serve_line(&mock.url, ENDLESS), &[]);
    workspace.wait_for_reply();
    process.signal("HUP");
    let ran = workspace.finish(process);
    assert_eq!((ran.exit, ran.lasting_codes()), (Some(129), vec!["interrupted"]));

    let process = workspace
        .spawn(workspace.command("nohup").arg(PROGRAM).args(serve_line(&mock.url, ENDLESS).split_whitespace()));
    let partial = "result.records.jsonl.partial";
    wait_for("a reply", || lines(&workspace, partial) > 1);
    process.signal("HUP");
    let at_the_signal = lines(&workspace, partial);
    wait_for("further replies", || lines(&workspace, partial) > at_the_signal + 100);
    process.signal("TERM");
    assert_eq!(workspace.finish(process).exit, Some(143));
}

#[test]
fn a_killed_runs_records_give_its_figures_marked_as_cut_short() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    let process = workspace.start(&serve_line(&mock.url, &format!("{ENDLESS} --result-dir o")), &[]);
    let partial = "o/result.records.jsonl.partial";
    wait_for("replies", || lines(&workspace, partial) > 10);
    drop(process);
    let whole: String = workspace.read(partial).lines().take(9).map(|line| format!("{line}\n")).collect();
    workspace.write(partial, whole + r#"{"request":{"ask"#);
    for path in ["o", partial] {
        assert_refused(
            &workspace.run(&format!("report {path}")),
            2,
            &format!("`tokpace merge {partial}` gives its figures"),
        );
        let ran = workspace.run(&format!("merge {path} --save-result --result-dir . --result-filename result.json"));
        assert_eq!((ran.outcome(), ran.lasting_codes()), ((1, 8, 0), vec!["interrupted"]));
        assert!(ran.stdout.contains("killed and is cut short"));
        assert!(ran.result["total_output_tokens"] == 64);
    }
}

#[test]
fn a_path_that_is_not_utf8_is_refused() {
    let workspace = Workspace::new();
    for line in ["serve --engine sim --save-result --result-dir", "report", "history check --db", "suite"] {
        let process =
            workspace.spawn(workspace.command(PROGRAM).args(line.split(' ')).arg(OsStr::from_bytes(b"a\xff")));
        assert_refused(&workspace.finish(process), 2, "is not UTF-8");
    }
}
