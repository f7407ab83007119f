//! The loop over commits, with a stand-in for vLLM that reports the time which each commit has in a file.

use crate::bad_input::assert_refused;
use crate::support::history::noise;
use crate::support::{Ran, Workspace, wait_for};

const SUITE: &str = "[[test]]\nname = 'a'\nbenchmark = 'latency'\nin-process = true\nmodel = 'm'\nnum-iters = 1\n\
                     engine-path = './engine'\nhardware = 'none'";
const ENGINE: &str = r#"while [ $# -gt 0 ]; do [ "$1" = --output-json ] && out=$2; shift; done
seconds=$(cat "$(dirname "$0")/seconds")
[ "$seconds" = broken ] && { echo out of memory; exit 1; }
[ "$seconds" = hangs ] && { touch ../hanging; sleep 1000; }
echo "{\"latencies\": [$seconds]}" >"$out"
"#;
const NIGHTLY: &str =
    "nightly repo/suite.toml --repo repo --worktree tree --result-dir results --allow-missing-baseline";
const LOGGING: &str = r#"echo "$TOKPACE_COMMIT $PWD" >>../setups"#;

fn repository(seconds: &[String]) -> (Workspace, Vec<String>) {
    let workspace = Workspace::new().with_scripts();
    workspace.script("engine", ENGINE);
    workspace.write("repo/suite.toml", SUITE);
    std::fs::rename(workspace.path("bin/engine"), workspace.path("repo/engine")).unwrap();
    let commit =
        |(number, seconds): (usize, &String)| workspace.commit(&format!("change-{number}"), &[("seconds", seconds)]);
    let ids = seconds.iter().enumerate().map(commit).collect();
    (workspace, ids)
}

fn stepping(count: usize, slow_from: usize) -> Vec<String> {
    (0..count).map(|number| (if number < slow_from { 1.0 } else { 1.3 } * noise(number)).to_string()).collect()
}

fn nightly(workspace: &Workspace, flags: &str, setup: &str) -> Ran {
    workspace.write("setups", "");
    let ran = workspace.finish(workspace.start(&format!("{NIGHTLY} {flags}"), &["--setup", setup]));
    assert_eq!(workspace.processes(), []);
    ran
}

/// The numbers of the commits that were set up, in order.
fn visited(workspace: &Workspace, ids: &[String]) -> Vec<usize> {
    let number = |line: &str| ids.iter().position(|id| line.starts_with(id) && line.ends_with("/tree")).unwrap();
    workspace.read("setups").lines().map(number).collect()
}

#[test]
fn it_names_the_slow_commit_leaves_the_broken_one_out_and_measures_nothing_twice() {
    let mut seconds = stepping(20, 13);
    seconds[4] = "broken".into();
    let (workspace, ids) = repository(&seconds);
    let workspace = workspace.with("GITHUB_STEP_SUMMARY", "summary.md");
    // Neither is in any commit, and the suite must be the same for all.
    workspace.write("repo/seconds", "7");
    workspace.write("repo/suite.toml", SUITE.replace("'a'", "'edited'"));
    let checkout = || {
        ["status --porcelain", "rev-parse HEAD", "symbolic-ref HEAD", "reflog", "diff"].map(|line| workspace.git(line))
    };
    let before = checkout();
    assert!(workspace.run(&format!("{NIGHTLY} --dry-run")).stdout.contains("20 of 20 commits are to be measured"));
    assert!(!workspace.path("tokpace.db").exists());
    assert!(!workspace.path("tree").exists());

    let ran = nightly(&workspace, "", LOGGING);
    assert!(ran.exit == Some(3));
    assert!(ran.stdout.ends_with(&format!("A regression stands at {:.8} \"change-13\".\n", ids[13])));
    assert!(ran.stdout.contains("19 measured now, 1 failed now, 0 left"));
    assert!(ran.stderr.contains("  | out of memory"));
    let order = visited(&workspace, &ids);
    assert_eq!((&order[..6], order.len(), order[20]), (&[19, 0, 10, 15, 13, 12][..], 21, 4));
    assert!(checkout() == before);
    assert!(workspace.read("summary.md").contains("change-4"));
    let history = workspace.run("history show --json").json();
    assert_eq!(
        (&history["trends"][0]["test"], &history["failed"][0]["commit"]),
        (&"edited".into(), &ids[4].as_str().into())
    );
    assert!(!history["trends"].to_string().contains(&ids[4]));
    assert!(history["trends"][0]["points"].as_array().unwrap().len() == 19);

    assert_eq!((nightly(&workspace, "", LOGGING).exit, visited(&workspace, &ids)), (Some(3), vec![]));
    workspace.run(&format!("history accept {}", ids[13]));
    assert_eq!((nightly(&workspace, "--retries 2", LOGGING).exit, visited(&workspace, &ids)), (Some(1), vec![4]));
    let mended = format!("{LOGGING}; echo 1 >seconds");
    assert_eq!((nightly(&workspace, "", &mended).exit, visited(&workspace, &ids)), (Some(0), vec![4]));
    assert_eq!(workspace.run("history check --json").json()["failed"].to_string(), "[]");
}

#[test]
fn filters_pick_the_commits_and_those_left_out_are_not_blamed() {
    let (workspace, mut ids) = repository(&stepping(1, 9));
    for (number, seconds) in stepping(9, 5).iter().enumerate().skip(1) {
        workspace.commit("docs", &[("docs/seconds", seconds)]);
        ids.push(workspace.commit(&format!("change-{number}"), &[("seconds", seconds)]));
    }
    let filters = "--path *seconds --exclude-path docs";
    nightly(&workspace, &format!("{filters} --range {}..", ids[6]), LOGGING);
    assert_eq!(visited(&workspace, &ids), [8, 7]);
    nightly(&workspace, &format!("{filters} --max-commits 3"), LOGGING);
    assert_eq!(visited(&workspace, &ids), [6]);
    assert!(
        nightly(&workspace, filters, LOGGING).stdout.ends_with(&format!("stands at {:.8} \"change-5\".\n", ids[5]))
    );
}

#[test]
fn a_set_up_that_fails_or_hangs_fails_its_commit_and_leaves_no_process_or_file() {
    let (workspace, _) = repository(&["1".into(), "2".into(), "3".into()]);
    let setup = "test ! -e litter; touch litter; setsid sleep 1000 & case $(cat seconds) in 1) echo no compiler; false ;; 2) sleep 1000 ;; esac";
    let ran = nightly(&workspace, "--retries 0 --setup-timeout 2", setup);
    assert!(ran.exit == Some(1));
    assert!(ran.stdout.contains("1 measured now, 2 failed now"));
    assert!(ran.stderr.contains("  | no compiler"));
    assert!(ran.stdout.contains("--setup exited with status 1"));
    assert!(ran.stdout.contains("--setup did not end in time"));
}

#[test]
fn the_budget_a_signal_or_a_kill_ends_it_with_no_blame_on_the_commit_in_hand() {
    for signal in [None, Some("INT"), Some("KILL")] {
        let (workspace, ids) = repository(&["hangs".into(), "1".into()]);
        nightly(&workspace, "--max-commits 1", LOGGING);
        let client =
            workspace.start(&format!("{NIGHTLY} {}", if signal.is_none() { "--time-budget 3" } else { "" }), &[]);
        if let Some(name) = signal {
            wait_for("the engine", || workspace.path("hanging").exists());
            client.signal(name);
        }
        let ran = workspace.finish(client);
        assert_eq!(ran.exit, signal.map_or(Some(1), |name| (name == "INT").then_some(130)));
        assert!(signal.is_some() || ran.stdout.contains("0 measured now, 0 failed now, 1 left for next time"));
        assert_eq!(workspace.run("history check --json").json()["failed"].to_string(), "[]");
        assert_eq!(
            (nightly(&workspace, "", &format!("{LOGGING}; echo 1 >seconds")).exit, visited(&workspace, &ids)),
            (Some(0), vec![0])
        );
    }
}

#[test]
fn the_current_commit_is_set_against_the_history_which_stays_as_it_is() {
    let (workspace, _) = repository(&stepping(6, 9));
    let workspace = workspace.with("GITHUB_STEP_SUMMARY", "summary.md");
    nightly(&workspace, "", "true");
    let before = std::fs::read(workspace.path("tokpace.db")).unwrap();
    let lost = nightly(&workspace, "--current --db lost.db", "true");
    assert!(lost.stdout.contains("Nothing was compared"), "{}", lost.stderr);
    assert!(!lost.stderr.contains("moved files"), "{}", lost.stderr);
    workspace.git("checkout -qb pull-request");
    for (seconds, exit, words) in
        [("1.001", 0, "1 not distinguishable"), ("1.5", 3, "1 worse"), ("broken", 1, "Nothing was measured")]
    {
        workspace.commit("proposal", &[("seconds", seconds)]);
        workspace.write("summary.md", "");
        assert!(nightly(&workspace, "--current", "true").exit == Some(exit));
        assert!(workspace.read("summary.md").contains(words));
    }
    assert!(std::fs::read(workspace.path("tokpace.db")).unwrap() == before);
}

#[test]
fn the_worktree_is_only_ever_its_own_and_outlives_a_new_clone() {
    let (workspace, ids) = repository(&stepping(2, 9));
    workspace.write("mine/file", "precious");
    workspace.git("worktree add -q ../linked");
    for (flags, words) in [
        ("--worktree mine", "has files that are not tokpace's"),
        ("--worktree repo", "has files that are not tokpace's"),
        ("--worktree linked", "has files that are not tokpace's"),
        ("--db tree/h.db", "is in the worktree"),
        ("--range nowhere", "--range nowhere: git says"),
        ("--repo mine", "--repo mine: git says"),
        ("--path absent", "no commit has ever changed a --path"),
    ] {
        assert_refused(&workspace.run(&format!("{NIGHTLY} {flags}")), 2, words);
    }
    nightly(&workspace, "--max-commits 1", LOGGING);
    workspace.git("clone -q . ../clone");
    std::fs::remove_dir_all(workspace.path("repo")).unwrap();
    std::fs::rename(workspace.path("clone"), workspace.path("repo")).unwrap();
    assert_eq!((nightly(&workspace, "", LOGGING).exit, visited(&workspace, &ids)), (Some(0), vec![0]));

    assert_eq!(
        workspace.run("nightly repo/suite.toml --repo repo --db other.db --allow-missing-baseline").exit,
        Some(0)
    );
    assert_eq!(
        (workspace.files("home/.cache/tokpace/nightly").len(), workspace.git("status --porcelain")),
        (1, "".into())
    );
}

#[test]
fn a_commit_that_outlasts_the_budget_does_not_keep_the_others_from_their_turn() {
    let (workspace, ids) = repository(&["1".into(), "hangs".into()]);
    let ran = nightly(&workspace, "--time-budget 3", LOGGING);
    assert!(ran.exit == Some(1));
    assert!(ran.stdout.contains("did not end within the whole --time-budget"));
    assert_eq!(
        (nightly(&workspace, "", &format!("{LOGGING}; echo 1 >seconds")).exit, visited(&workspace, &ids)),
        (Some(0), vec![0, 1])
    );
}

#[test]
fn an_outage_leaves_a_try_for_the_next_run_and_giving_up_is_said() {
    let (workspace, ids) = repository(&stepping(2, 9));
    let setup = format!("{LOGGING}; test -e ../online");
    for expected in [vec![1, 0], vec![1, 0], vec![]] {
        let ran = nightly(&workspace, "", &setup);
        assert_eq!(visited(&workspace, &ids), expected);
        assert!(ran.stdout.contains("2 left") != ran.stdout.contains("Given up: 2 failed commits"));
    }
    workspace.write("online", "");
    assert!(nightly(&workspace, "--again", &setup).stdout.contains("2 measured now, 0 failed now, 0 left"));
    nightly(&workspace, "--again --max-commits 1", "echo 5 >seconds");
    assert_eq!(workspace.run("history show --json").json()["trends"][0]["points"][1][1], 5000.0);
}

#[test]
fn a_part_of_a_suite_neither_stands_for_the_whole_nor_clears_its_other_failures() {
    let (workspace, ids) = repository(&stepping(1, 9));
    workspace.write(
        "repo/suite.toml",
        format!("{SUITE}\n{}", SUITE.replace("'a'", "'b'").replace("./engine", "/bin/false")),
    );
    let failed = || workspace.run("history check --json").json()["failed"][0]["failures"][0]["test"].take();
    assert_eq!(nightly(&workspace, "--select ^a", LOGGING).exit, Some(0));
    assert_eq!((nightly(&workspace, "", LOGGING).exit, failed()), (Some(1), "b".into()));
    nightly(&workspace, "--select ^a", LOGGING);
    assert_eq!(visited(&workspace, &ids), [0usize; 0]);
    workspace.write("repo/suite.toml", SUITE.replace("'a'", "'c'"));
    assert_eq!((nightly(&workspace, "", LOGGING).exit, failed()), (Some(0), "b".into()));
}

#[test]
fn a_branch_starts_from_the_main_ones_history_and_rewritten_commits_leave_it() {
    let (workspace, mut ids) = repository(&stepping(6, 9));
    workspace.git("checkout -qb release");
    ids.extend(stepping(9, 0)[6..].iter().map(|seconds| workspace.commit("slow", &[("seconds", seconds)])));
    let ran = nightly(&workspace, "", LOGGING);
    assert!(ran.stdout.contains("9 commits on release"));
    assert!(ran.stdout.contains(&format!("stands at {:.8}", ids[6])));
    let points = |branch: &str| {
        workspace.run(&format!("history show --json --branch {branch}")).json()["trends"][0]["points"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!((points("main"), points("release"), workspace.run("history check").exit), (6, 9, Some(3)));

    workspace.git("reset -q --hard main");
    ids.extend(stepping(3, 9).iter().map(|seconds| workspace.commit("mended", &[("seconds", seconds)])));
    assert_eq!((nightly(&workspace, "", LOGGING).exit, visited(&workspace, &ids)), (Some(0), vec![11, 9, 10]));
    assert_eq!((points("release"), workspace.run("history check").exit), (9, Some(0)));
    workspace.git("branch -f main");
    assert_eq!(
        (nightly(&workspace, "", LOGGING).exit, visited(&workspace, &ids), points("main")),
        (Some(0), vec![], 9)
    );
}

#[test]
fn results_in_the_worktree_are_refused_however_the_path_is_spelt() {
    let (workspace, _) = repository(&stepping(1, 9));
    std::fs::create_dir(workspace.path("tree")).unwrap();
    std::os::unix::fs::symlink("tree", workspace.path("link")).unwrap();
    for flags in
        ["--result-dir repo/../tree/r", "--result-dir link/r", "--db absent/../tree/h.db", "--worktree repo/../results"]
    {
        assert_refused(&workspace.run(&format!("{NIGHTLY} {flags}")), 2, "is in the worktree");
    }
}

#[test]
fn a_commit_that_the_index_has_only_partly_is_measured_again() {
    use crate::mock::{Mock, plain};
    use serde_json::json;
    let (workspace, ids) = repository(&stepping(1, 9));
    workspace.write("repo/suite.toml", format!("{SUITE}\n{}", SUITE.replace("'a'", "'b'")));
    for (results_of_commit, measured) in [(1, vec![]), (2, vec![0])] {
        let ours = json!({
            "format_version": 1, "conditions": "{}", "verdict": "valid", "figures": {"mean_latency_ms": 1.0},
            "results_of_commit": results_of_commit,
        });
        let source =
            json!({"commit_id": ids[0], "created_at": "2026-03-01T11:00:00", "test_name": "a", "tokpace": ours});
        let index = Mock::new(move |request| {
            let hits = Vec::from_iter(request.path.contains("latency").then(|| json!({"_source": source})));
            Some(plain(200, json!({"hits": {"total": {"value": hits.len()}, "hits": hits}})))
        });
        nightly(&workspace, &format!("--es-url {} --no-publish --db {results_of_commit}.db", index.url), LOGGING);
        assert_eq!(visited(&workspace, &ids), measured);
    }
}
