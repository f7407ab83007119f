//! Users who are out of step, and sessions in the commands that make several runs.

use crate::conversations::{numbering_server, records, talks};
use crate::mock::*;
use crate::session_files::{SESSIONS, lines, weka_request, weka_trace};
use crate::sessions::moment;
use crate::studies::{SMALL, limited};
use crate::support::Workspace;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::Mutex;

pub fn workspace_with_traces() -> Workspace {
    let workspace = Workspace::new();
    let trace = weka_trace([weka_request(0.0, 100, [1]), weka_request(0.11, 200, [1, 2, 3])]);
    workspace.write("a.jsonl", lines(&vec![trace; 3]));
    workspace
}

#[test]
fn users_who_think_start_out_of_step_and_that_is_a_condition_of_the_result() {
    let workspace = Workspace::new();
    let mock = numbering_server(|_| false);
    let flags = "--multi-turn --multi-turn-num-turns 1 --num-prompts 40 --max-concurrency 40 --threads 2";
    let starts_ms = || {
        let mut all = Vec::from_iter(records(&workspace).iter().map(|record| moment(record, "/dispatch/due")));
        all.sort();
        Vec::from_iter(all.iter().map(|due| (due - all[0]) / 1_000_000))
    };
    let thinking = workspace.serve(&mock.url, &format!("{flags} --multi-turn-delay-ms 1000"));
    assert_eq!(thinking.ours("/workload/starts_spread_over_s"), 1.0);
    let starts = starts_ms();
    for quarter in 0..4 {
        let count = starts.iter().filter(|&&ms| ms / 250 == quarter).count();
        assert!((5..=15).contains(&count), "{starts:?}");
    }
    assert!(starts[39] < 1000);

    let mut in_step = thinking.result.clone();
    in_step["tokpace"]["workload"].as_object_mut().unwrap().remove("starts_spread_over_s");
    workspace.write("new.json", thinking.result.to_string());
    workspace.write("old.json", in_step.to_string());
    let compared = workspace.run("compare old.json new.json");
    assert!((compared.stdout + &compared.stderr).contains("out of step"));

    workspace.serve(&mock.url, flags);
    assert_eq!(starts_ms(), [0; 40]);
}

#[test]
fn a_capacity_probe_does_not_fail_on_its_opening_wave_alone() {
    let workspace = Workspace::new();
    // Only each user's very first request is slow.
    let connections = Mutex::new(HashSet::new());
    let mock = Mock::generating(move |request| {
        let is_new = connections.lock().unwrap().insert(request.connection);
        [vec![Step::Sleep(if is_new { 1_200 } else { 0 })], good(request)].concat()
    });
    let search = "--vary concurrency --goodput ttft:1000 --max-concurrency 4 --max-load 4 --num-prompts 20";
    let ran = workspace.run(&format!("capacity --base-url {} {SMALL} {search}", mock.url));
    assert_eq!((ran.exit, ran.ours("/capacity/load")), (Some(0), &json!(4.0)));
}

#[test]
fn the_count_the_rate_and_the_cap_are_of_root_sessions() {
    let workspace = workspace_with_traces();
    let mock = limited(2, 20, 503);
    let flags = format!("{SESSIONS} a.jsonl --output-len 1");
    let capped = workspace.serve(&mock.url, &format!("{flags} --num-prompts 7 --max-concurrency 2"));
    assert_eq!((capped.outcome(), talks(&capped)), ((0, 14, 0), [7, 0, 0, 0]));

    workspace.serve(&Mock::healthy().url, &format!("{flags} --request-rate 20 --burstiness inf --max-concurrency 9"));
    let firsts = Vec::from_iter(records(&workspace).iter().step_by(2).map(|record| moment(record, "/dispatch/due")));
    assert_eq!(Vec::from_iter(firsts.windows(2).map(|pair| (pair[1] - pair[0] + 500) / 1_000)), [50_000; 5]);
}

#[test]
fn sweep_and_capacity_count_agents() {
    let workspace = workspace_with_traces();
    let mock = limited(4, 100, 503);
    let flags = format!("--base-url {} {SMALL} {SESSIONS} a.jsonl --max-think-time 0", mock.url);
    let sweep = workspace.run(&format!("sweep {flags} --sweep-max-concurrency 2,4,8 --sweep-num-prompts-factor 2"));
    let findings = sweep.ours("/sweep/points").as_array().unwrap().iter().map(|point| point["finding"].clone());
    assert_eq!(Value::from_iter(findings), json!(["kept_up", "kept_up", "failures"]));

    let search = "--vary concurrency --goodput ttft:60000 --max-concurrency 2 --num-prompts 4";
    let capacity = workspace.run(&format!("capacity {flags} {search}"));
    assert_eq!((capacity.exit, capacity.ours("/capacity/load")), (Some(0), &json!(4.0)));
    assert!(capacity.stdout.contains("4 sessions"), "{}", capacity.stdout);
}

#[test]
fn a_search_over_rates_starts_from_the_sessions_that_its_scout_completed_a_second() {
    let workspace = workspace_with_traces();
    let flags = format!("--base-url {} {SMALL} {SESSIONS} a.jsonl", limited(99, 300, 503).url);
    let ran = workspace.run(&format!("capacity {flags} --goodput ttft:60000 --max-load 40 --num-prompts 4"));
    let scout = workspace.json("result.runs/scout_1.json.scout");
    let served = scout["tokpace"]["metrics"]["conversations"]["per_second"].as_f64().unwrap();
    assert!((ran.ours("/capacity/probes/0/load").as_f64().unwrap() / served - 1.0).abs() < 0.01);
    assert!(ran.stdout.contains("sessions/s"));
}

#[test]
fn a_suite_plays_sessions_and_compare_judges_their_figures() {
    let workspace = workspace_with_traces();
    let suite = |step_ms: u32| {
        format!(
            "[defaults]\nengine = 'sim'\nengine-flags = ['--step-ms', '{step_ms}']\nrepeats = 3\n[[test]]\nname = 'agents'\n\
             dataset-name = 'sessions'\ndataset-path = 'a.jsonl'\nmax-concurrency = 3\noutput-len = 4\n"
        )
    };
    for (name, step_ms) in [("quick", 2), ("slow", 100)] {
        workspace.write("s.toml", suite(step_ms));
        assert_eq!(workspace.run(&format!("suite s.toml --result-dir {name}")).exit, Some(0));
    }
    let ran = workspace.run("compare quick slow --metric median_session_time_ms --json");
    assert!(ran.stdout.contains("median_session_time_ms") && ran.stdout.contains("worse"), "{}", ran.stdout);
}
