//! Files as each format was first written. They are never made anew: a later release must still read them whole.

use crate::mock::{Mock, Request, plain};
use crate::support::{PROGRAM, Ran, Workspace};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::process::Command;

fn with_samples(version: u32) -> Workspace {
    let workspace = Workspace::new();
    let samples = format!("{}/tests/formats/{version}/.", env!("CARGO_MANIFEST_DIR"));
    assert!(Command::new("cp").args(["-R", &samples]).arg(workspace.path("")).status().unwrap().success());
    workspace
}

#[test]
fn results_and_records_of_format_1_give_the_same_report_and_comparison() {
    let workspace = with_samples(1);
    let report = workspace.run("report single sweep.json --output report.html");
    assert_eq!((report.exit, report.stderr.contains("note:")), (Some(0), false));
    insta::assert_snapshot!(workspace.run("report single sweep.json --format csv").stdout);
    let compared = workspace.run("compare sweep.json sweep.runs --json").json();
    assert_eq!(compared["tokpace"]["comparison"]["tests"].as_array().unwrap().len(), 2);
}

/// The order in which squares are summed moves the last digits of a deviation.
fn with_rounded_deviations(key: &str, value: &Value) -> Value {
    match value {
        Value::Object(all) => all.iter().map(|(key, value)| (key, with_rounded_deviations(key, value))).collect(),
        Value::Number(number) if key.starts_with("std_") => format!("{:.9e}", number.as_f64().unwrap()).into(),
        other => other.clone(),
    }
}

#[test]
fn ranks_of_format_1_merge_to_the_figures_that_they_did() {
    let workspace = with_samples(1);
    let now = workspace.run("merge ranks --save-result --result-filename result.json");
    let then = workspace.json("merged.json");
    let [now, then] = [&now.result, &then].map(|result| with_rounded_deviations("", result));
    let figures = then
        .as_object()
        .unwrap()
        .iter()
        .filter(|(key, value)| value.is_number() || value.is_array() || key.starts_with("std_"));
    assert!(figures.clone().count() > 20);
    figures.for_each(|(key, value)| assert_eq!(&now[key], value, "{key}"));
    for (name, times) in then["tokpace"]["metrics"]["latencies"].as_object().unwrap() {
        assert_eq!(now["tokpace"]["metrics"]["latencies"].get(name), Some(times), "{name}");
    }
    for place in ["/server_metrics", "/ranks"] {
        assert_eq!(
            now["tokpace"].pointer(place),
            Some(then["tokpace"].pointer(place).filter(|value| !value.is_null()).unwrap())
        );
    }
}

#[test]
fn a_history_file_of_format_1_opens_and_takes_more() {
    let workspace = with_samples(1);
    let before = workspace.run("history show").stdout;
    assert!(before.contains("output_throughput        1   65.58"));
    assert!(before.contains("tokens_per_second        1  349.54"));
    let added = workspace
        .run(&format!("history add single --commit {} --date 1772409600 --title later --branch main", "b".repeat(40)));
    assert!(added.exit == Some(0));
    assert!(workspace.run("history show").stdout.contains("output_throughput        2"));
}

/// Each kind of result: ours, a sweep's, a suite's and vLLM's.
const ALL_RESULTS: &str = "single sweep.json suite/results vllm";

fn add_all(workspace: &Workspace) -> Ran {
    workspace.run(&format!("history add {ALL_RESULTS} --commit {} --date 1772409600 --db new.db", "b".repeat(40)))
}

#[test]
fn results_of_format_1_keep_their_series_and_their_documents() {
    let workspace = with_samples(1);
    assert_eq!(add_all(&workspace).exit, Some(0));
    let history = workspace.run("history show --json --db new.db").json();
    let trends = history["trends"].as_array().unwrap().iter();
    let series = BTreeSet::from_iter(trends.map(|trend| format!("series {} of {}", trend["series"], trend["test"])));

    let index = Mock::new(|request| {
        let confirmed = json!({"items": vec![json!({"index": {"status": 201}}); request.documents().len()]});
        let nothing = json!({"hits": {"total": {"value": 0}, "hits": []}});
        Some(plain(200, if request.path.contains("_bulk") { confirmed } else { nothing }))
    });
    let published = workspace.run(&format!("publish --db new.db --include-suspect --es-url {}", index.url));
    assert_eq!(published.exit, Some(0));
    let requests = index.requests();
    let actions = requests.iter().flat_map(Request::documents);
    let documents =
        BTreeSet::from_iter(actions.map(|action| format!("document {} in {}", action["_id"], action["_index"])));
    insta::assert_snapshot!(Vec::from_iter(series.into_iter().chain(documents)).join("\n"));
}

#[test]
fn results_that_a_history_of_format_1_has_are_not_added_twice() {
    let workspace = with_samples(1);
    std::fs::rename(workspace.path("all.db"), workspace.path("new.db")).unwrap();
    assert!(add_all(&workspace).stdout.contains("0 results added, 10 there already"));
}

#[test]
fn a_suite_of_format_1_resumes_with_all_its_results_kept() {
    let workspace = with_samples(1);
    let mut command = workspace.command(PROGRAM);
    command.current_dir(workspace.path("suite"));
    command.args(["suite", "suite.toml", "--dataset-path", "prompts.jsonl", "--resume"]);
    let before = workspace.read("suite/results/chat_qps_50.json");
    let resumed = workspace.finish(workspace.spawn(&mut command));
    assert_eq!(resumed.exit, Some(0));
    assert_eq!(resumed.stderr.matches("is finished already").count(), 3);
    assert_eq!(workspace.read("suite/results/chat_qps_50.json"), before);
}
