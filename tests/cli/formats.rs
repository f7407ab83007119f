//! Files as each format was first written. They are never made anew: a later release must still read them whole.

use crate::support::Workspace;
use serde_json::Value;
use std::process::Command;

fn with_samples(version: u32) -> Workspace {
    let (workspace, samples) = (Workspace::new(), format!("{}/tests/formats/{version}/.", env!("CARGO_MANIFEST_DIR")));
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
    let (now, then) =
        (workspace.run("merge ranks --save-result --result-filename result.json"), workspace.json("merged.json"));
    let [now, then] = [&now.result, &then].map(|result| with_rounded_deviations("", result));
    let figures = then
        .as_object()
        .unwrap()
        .iter()
        .filter(|(key, value)| value.is_number() || value.is_array() || key.starts_with("std_"));
    assert!(figures.clone().count() > 20);
    figures.for_each(|(key, value)| assert_eq!(&now[key], value, "{key}"));
    for place in ["/metrics/latencies", "/server_metrics", "/ranks"] {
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
    assert!(
        before.contains("output_throughput        1   65.58") && before.contains("tokens_per_second        1  349.54")
    );
    let added = workspace
        .run(&format!("history add single --commit {} --date 1772409600 --title later --branch main", "b".repeat(40)));
    assert!(added.exit == Some(0) && workspace.run("history show").stdout.contains("output_throughput        2"));
}
