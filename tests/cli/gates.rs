//! The exit status of `compare` and `history`: 3 for a loss that is shown, 0 where one is ruled out, and else 1.

use crate::support::Workspace;
use crate::support::history::*;
use serde_json::{Value, json};

fn reason(code: &str) -> Value {
    json!([{"code": code}])
}

/// The client's lateness may have cost up to this share of the throughput.
fn lag(share: f64) -> Value {
    json!([{"code": "client_lag", "ranges": [{"figure": "request_throughput", "least": 10.0, "most": 10.0 * (1.0 + share)}]}])
}

fn with_history(commits: usize) -> Workspace {
    let workspace = Workspace::new();
    for number in 0..commits {
        workspace.add(number, &[("chat", judged(serving(1000.0 * noise(number), json!({})), json!([])))], "");
    }
    workspace
}

#[test]
fn a_suspect_run_is_judged_as_far_as_its_doubt_allows() {
    let workspace = with_history(8);
    workspace.write("before/chat.json", judged(serving(1000.0, json!({})), json!([])).to_string());
    for (tokens_per_second, reasons, exit) in [
        (860.0, reason("merged_stamps"), 3),
        (860.0, reason("rate_missed"), 3),
        (860.0, reason("cache_hits"), 3),
        (860.0, lag(0.03), 3),
        (860.0, lag(0.3), 1),
        (860.0, reason("other_traffic"), 1),
        (1000.0, reason("cache_hits"), 1),
        (1000.0, reason("merged_stamps"), 1),
        (1000.0, lag(0.03), 0),
        (1000.0, reason("other_traffic"), 0),
    ] {
        workspace.write("now/chat.json", judged(serving(tokens_per_second, json!({})), reasons.clone()).to_string());
        for gate in ["history compare now", "compare before now --fail-over 5% --run-noise 1%"] {
            let ran = workspace.run(gate);
            assert_eq!(ran.exit, Some(exit), "{gate}: {tokens_per_second}, {reasons}");
            assert!(
                exit != 1
                    || ran.stdout.contains("Remove the cause")
                    || ran.stdout.contains("runs that are not suspect")
            );
        }
    }
}

#[test]
fn a_history_finds_a_loss_in_suspect_runs_and_does_not_pass_one_that_they_may_hide() {
    for (tokens_per_second, reasons, exit) in
        [(200.0, reason("rate_missed"), 3), (800.0, lag(0.05), 3), (800.0, lag(0.5), 1), (1000.0, lag(0.05), 0)]
    {
        let workspace = with_history(6);
        for number in 6..10 {
            let result = judged(serving(tokens_per_second * noise(number), json!({})), reasons.clone());
            workspace.add(number, &[("chat", result)], "");
        }
        assert_eq!(workspace.run("history check").exit, Some(exit), "{reasons}");
    }
}

#[test]
fn suspect_commits_are_no_baseline() {
    let workspace = Workspace::new();
    for number in 0..6 {
        workspace.add(number, &[("chat", judged(serving(1000.0, json!({})), reason("other_traffic")))], "");
    }
    workspace.add(6, &[("chat", judged(serving(500.0, json!({})), json!([])))], "");
    let ran = workspace.run("history check --allow-missing-baseline");
    assert_eq!(ran.exit, Some(1));
    assert!(ran.stdout.contains("too many of its earlier results are suspect"));
}

#[test]
fn only_a_first_run_is_let_through_without_a_baseline() {
    let exits = |workspace: &Workspace, line: &str| {
        ["", "--allow-missing-baseline"].map(|flag| workspace.run(&format!("{line} {flag}")).exit.unwrap())
    };
    let chat = judged(serving(1000.0, json!({})), json!([]));
    let other = latency(1.0);
    for workspace in [with_history(0), with_history(2)] {
        workspace.write("now/chat.json", chat.to_string());
        for line in ["history check", "history compare now", "compare absent now --fail-over 5%"] {
            assert_eq!(exits(&workspace, line), [1, 0], "{line}");
        }
    }

    let workspace = with_history(8);
    for (name, result) in [("one/chat", &chat), ("both/chat", &chat), ("both/other", &other), ("new/other", &other)] {
        workspace.write(&format!("{name}.json"), result.to_string());
    }
    for (line, expected) in [
        ("history compare one", [0, 0]),
        ("history compare both", [1, 0]),
        ("history compare new", [1, 1]),
        ("compare one both --fail-over 9%", [1, 0]),
        ("compare both one --fail-over 9%", [1, 1]),
    ] {
        assert_eq!(exits(&workspace, line), expected, "{line}");
    }
    workspace.add(8, &[("other", other)], "");
    assert_eq!(exits(&workspace, "history check"), [1, 1]);
    assert!(workspace.run("history check").stdout.contains("the newest results lack it: chat."));
}

#[test]
fn a_history_whose_newest_commits_failed_does_not_pass_until_one_is_measured() {
    let workspace = with_history(8);
    workspace.add(8, &[("chat", serving(0.0, json!({"total_output_tokens": 0})))], "");
    let ran = workspace.run("history check --allow-missing-baseline");
    assert!(ran.exit == Some(1));
    assert!(ran.stdout.contains("the newest commit failed: 0000008c"));
    workspace.add(9, &[("chat", judged(serving(1000.0, json!({})), json!([])))], "");
    assert_eq!(workspace.run("history check").exit, Some(0));
}

#[test]
fn changes_to_and_from_zero_are_changes() {
    let goodput = |rate: f64| json!({"request_goodput": rate});
    let failing = |failed: u32| json!({"failed": failed, "completed": 1000 - failed});
    for (figure, before, after, exit) in [
        ("request_goodput", goodput(10.0), goodput(0.0), 3),
        ("request_goodput", goodput(0.0), goodput(10.0), 0),
        ("request_goodput", goodput(0.0), goodput(0.0), 0),
        ("error_rate", failing(0), failing(9), 3),
        ("error_rate", failing(9), failing(0), 0),
    ] {
        let workspace = Workspace::new();
        let [a, b] = [&before, &after].map(|members| serving(1000.0, members.clone()));
        workspace.write("a/chat.json", a.to_string());
        workspace.write("b/chat.json", b.to_string());
        let exit_of = |line: &str| workspace.run(&format!("{line} --metric {figure}")).exit.unwrap();
        (0..8).for_each(|number| _ = workspace.add(number, &[("chat", a.clone())], ""));
        let single = [exit_of("compare a b --fail-over 5%"), exit_of("history compare b")];
        (8..12).for_each(|number| _ = workspace.add(number, &[("chat", b.clone())], ""));
        assert_eq!((single, exit_of("history check")), ([exit; 2], exit), "{before} to {after}");
    }

    let workspace = Workspace::new();
    [0, 1, 9]
        .iter()
        .for_each(|&count| workspace.write(&format!("{count}.json"), serving(1000.0, failing(count)).to_string()));
    assert_eq!(workspace.run("compare 0.json 1.json --metric error_rate --fail-over 5%").exit, Some(1));
    assert_eq!(workspace.run("compare 0.json 9.json --fail-over 9%").exit, Some(3));
}

#[test]
fn an_acceptance_can_be_taken_back_and_given_again() {
    let workspace = Workspace::new();
    (0..12).for_each(|n| _ = workspace.add(n, &[("a", latency(if n < 6 { 1.0 } else { 1.5 } * noise(n)))], ""));
    assert_eq!(workspace.run("history accept --undo --all").exit, Some(2));
    for (flags, exit) in [("0000006 --reason why", 0), ("0000006 --undo", 3), ("--all", 0), ("--all --undo", 3)] {
        assert_eq!(workspace.run(&format!("history accept {flags}")).exit, Some(0));
        assert_eq!(workspace.run("history check").exit, Some(exit), "{flags}");
    }
}

#[test]
fn a_suites_assertion_is_met_only_if_the_doubt_leaves_it_so() {
    use crate::mock::*;
    let workspace = Workspace::new();
    // It sends each reply in one lump, which leaves the time of its first token in doubt, and not that of its last.
    let mock =
        Mock::generating(|request| vec![write(format!("{STREAM_HEAD}{}{}", token().repeat(8), ending(request, 8)))]);
    for (rule, exit) in [("median_ttft_ms < 100000", 1), ("completed >= 4", 0)] {
        let test = format!("[[test]]\nname = 't'\nnum-prompts = 4\ninput-len = 8\noutput-len = 8\nslo = ['{rule}']");
        workspace.write("suite.toml", test);
        let ran = workspace.run(&format!("suite suite.toml --base-url {}", mock.url));
        assert_eq!((ran.exit, ran.stdout.contains("whose true figure may miss that")), (Some(exit), exit == 1));
    }
}

fn with_throughputs(all: &[f64]) -> Workspace {
    let workspace = Workspace::new();
    for (number, &tokens_per_second) in all.iter().enumerate() {
        workspace.add(number, &[("chat", judged(serving(tokens_per_second, json!({})), json!([])))], "");
    }
    workspace
}

#[test]
fn a_loss_that_a_history_cannot_prove_yet_does_not_pass() {
    let usual = [1000.0, 1030.0, 975.0, 1020.0, 980.0, 1010.0, 990.0];
    for (newest, exit) in [(&[650.0][..], 1), (&[780.0, 780.0], 1), (&[985.0], 0), (&[650.0, 1000.0], 0)] {
        assert_eq!(with_throughputs(&[&usual, newest].concat()).run("history check").exit, Some(exit), "{newest:?}");
    }
    let sliding = Vec::from_iter((0..12).map(|number| 1000.0 * 0.97f64.powi(number)));
    assert_ne!(with_throughputs(&sliding).run("history check").exit, Some(0));
    let workspace = with_throughputs(&[1000.0, 1080.0, 930.0]);
    for (tokens_per_second, exit) in [(600.0, 1), (950.0, 0)] {
        workspace.write("now/chat.json", judged(serving(tokens_per_second, json!({})), json!([])).to_string());
        assert_eq!(workspace.run("history compare now").exit, Some(exit));
    }
}

#[test]
fn suspect_runs_do_not_make_a_historys_noise_seem_less() {
    let workspace = with_throughputs(&[1000.0, 1040.0, 960.0, 1030.0, 970.0]);
    (5..25).for_each(|number| _ = workspace.add(number, &[("chat", judged(serving(950.0, json!({})), lag(0.1)))], ""));
    workspace.write("now/chat.json", judged(serving(960.0, json!({})), json!([])).to_string());
    assert_eq!(workspace.run("history compare now").exit, Some(0));
}

#[test]
fn by_default_a_history_minds_goodput_errors_and_a_figure_or_variant_that_is_gone() {
    let both = |members: Value| {
        let [mut a, mut b] = ["a", "b"].map(|route| serving(1000.0, json!({"route": route, "request_goodput": 9.0})));
        members.as_object().unwrap().iter().for_each(|(key, value)| a[key] = value.clone());
        b["output_throughput"] = json!(2000.0);
        format!("{a}\n{b}")
    };
    let workspace = Workspace::new();
    let add = |number: usize| {
        workspace.run(&format!("history add chat.json --commit c{number} --date 2026-01-{number} --again"))
    };
    workspace.write("chat.json", both(json!({})));
    (10..18).for_each(|number| _ = add(number));
    for (results, exit) in [
        (both(json!({})), 0),
        (both(json!({"request_goodput": 0.0})), 3),
        (both(json!({"failed": 9})), 3),
        (both(json!({"median_ttft_ms": null})), 1),
        (both(json!({})).lines().next().unwrap().into(), 1),
    ] {
        workspace.write("chat.json", &results);
        assert_eq!(workspace.run("history compare chat.json").exit, Some(exit), "{results}");
    }
    add(18);
    assert!(workspace.run("history check").stdout.contains("the newest results lack it: chat (route b)."));
}

#[test]
fn a_failed_run_does_not_pass_on_the_result_that_it_was_to_replace_or_for_want_of_a_baseline() {
    use crate::mock::*;
    let workspace = Workspace::new();
    for mock in [Mock::healthy(), Mock::generating(|_| plain(500, "broken"))] {
        workspace.serve(&mock.url, "--result-filename s/r.json");
    }
    workspace.write("base/r.json", workspace.read("s/r.json"));
    for line in
        ["compare base s", "history add s --commit c --date 2026-01-01", "compare absent s --allow-missing-baseline"]
    {
        let ran = workspace.run(line);
        assert!(ran.exit == Some(1), "{line}");
        assert!((ran.stdout + &ran.stderr).contains("a later run of that name was invalid"), "{line}");
    }
    assert_eq!(workspace.run("compare s base").exit, Some(0));
}
