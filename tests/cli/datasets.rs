//! Random prompts, ShareGPT files, and the dry run.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::support::Workspace;
use crate::tokenizers::{Flavour, tokenizer_json};
use serde_json::{Value, json};

const SHAREGPT: &str =
    "--dataset-name sharegpt --dataset-path data.json --tokenizer tokenizer.json --max-concurrency 1";

/// Row 3 has one turn, row 5 a short prompt, row 7 a long one, and row 9 a short answer.
fn rows() -> Vec<Value> {
    let row = |i: usize| {
        let prompt = format!(
            "{i}{}",
            " w".repeat(match i {
                5 => 1,
                7 => 1023,
                _ => 2 + i,
            })
        );
        let turns = [("human", prompt), ("gpt", "w ".repeat(if i == 9 { 2 } else { 3 + i }))];
        let turns =
            turns.iter().take(if i == 3 { 1 } else { 2 }).map(|(from, value)| json!({"from": from, "value": value}));
        json!({"id": "ü", "conversations": turns.collect::<Value>()})
    };
    (0..12).map(row).collect()
}

fn workspace_with(data: impl AsRef<[u8]>) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("tokenizer.json", tokenizer_json(Flavour::WordsWithBos));
    workspace.write("data.json", data);
    workspace
}

fn rows_sent(workspace: &Workspace, flags: &str) -> Vec<u64> {
    let mock = Mock::healthy();
    assert_eq!(workspace.serve(&mock.url, &format!("{SHAREGPT} {flags}")).exit, Some(0));
    let row = |request: &Request| {
        let row: u64 = request.prompt().split(' ').next().unwrap().parse().unwrap();
        assert_eq!((request.body["max_tokens"].as_u64(), request.body.get("ignore_eos")), (Some(4 + row), None));
        row
    };
    mock.generations().iter().map(row).collect()
}

#[test]
fn a_seed_picks_the_rows_that_vllms_python_client_picks() {
    let workspace = workspace_with(json!(rows()).to_string());
    // From CPython's `random`, by vLLM's rule. Eight rows pass the filter, so twelve requests repeat four.
    for (flags, expected) in [
        ("--seed 0 --num-prompts 6", &[10, 1, 2, 6, 4, 8][..]),
        ("--seed 42 --num-prompts 12", &[8, 4, 2, 6, 10, 0, 1, 11, 4, 8, 10, 6][..]),
        ("--disable-shuffle --no-oversample --num-prompts 12", &[0, 1, 2, 4, 6, 8, 10, 11]),
    ] {
        assert_eq!(rows_sent(&workspace, flags), expected, "{flags}");
    }
}

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let pretty = serde_json::to_string_pretty(&rows()).unwrap();
    let expected = rows_sent(&workspace_with(&pretty), "");
    let mut padded = rows();
    padded.iter_mut().for_each(|row| row["note"] = json!([1.5e10, "é".repeat(400_000)]));
    for saved in [
        format!("\u{feff}{}", pretty.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        rows().iter().map(|row| format!("{row}\n\n")).collect::<String>().into(),
        pretty.replace("\"from\"", "\"role\"").replace("\"value\"", "\"content\"").into(),
        json!(padded).to_string().into(),
    ] {
        assert_eq!(rows_sent(&workspace_with(saved), ""), expected);
    }
}

#[test]
fn a_broken_file_is_refused_with_its_line() {
    let mock = Mock::healthy();
    let row = &rows()[0];
    for (data, words) in [
        (format!("[\n{row},\n{{\"conversations\": [\n}}"), "data.json, line 4: expected value"),
        (format!("[\n{row},\n{{\"conversations\": [\"a"), "line 3: the file ends inside a row"),
        (format!("[\n{row},\n{row}"), "line 3: the file ends before its closing ]"),
        (format!("[\n{row}\n{row}]"), "line 3: expected a comma"),
        (
            format!("{row}\n{{\"conversations\": [{{}}, {{}}]}}"),
            "line 2: one of this row's first two turns has no \"value\"",
        ),
        ("prompt,answer\n".into(), "line 1: expected a JSON array or JSON Lines"),
        ("version https://git-lfs.github.com/spec/v1\n".into(), "Git LFS pointer"),
        ("[{\"prompt\": \"a\"}]".into(), "it has 1 row with too few turns (line 1)"),
        (String::new(), "data.json has no usable row: it is empty"),
        (rows()[5].to_string(), "1 row outside the length limits (line 1); the limits are"),
    ] {
        assert_refused(&workspace_with(data).serve(&mock.url, SHAREGPT), 2, words);
    }
    assert!(mock.generations().is_empty());
}

#[test]
fn repeated_rows_get_caches_of_their_own_or_else_a_warning() {
    let long = json!({"conversations": [{"value": "w ".repeat(99)}, {"value": "w w w w"}]});
    let workspace = workspace_with(long.to_string());
    let (_sim, url) = workspace.sim("");
    assert_eq!(workspace.serve(&url, &format!("{SHAREGPT} --num-warmups 1")).ours("/metrics/cached_tokens"), 0);
    assert!(workspace.serve(&Mock::healthy().url, SHAREGPT).codes().contains(&"cache_hits"));
}

#[test]
fn random_text_is_fresh_unless_a_seed_replays_it_and_lengths_always_repeat() {
    let workspace = Workspace::new();
    let run = |flags: &str| {
        let mock = Mock::healthy();
        let ran = workspace.serve(&mock.url, &format!("--random-range-ratio 0.5 --max-concurrency 1 {flags}"));
        (mock.prompts(), ran.result["input_lens"].clone(), ran.ours("/workload/text_seed").clone())
    };
    let first = run("");
    let second = run("");
    assert!(first.0.iter().all(|prompt| !second.0.contains(prompt)));
    assert!(first.1 == second.1);
    assert_eq!(run(&format!("--text-seed {}", first.2)), first);
    assert!(run("--seed 3") == run("--seed 3"));
    assert!(run("--seed 3").1 != first.1);
}

#[test]
fn a_dry_run_shows_the_plan_and_needs_no_server() {
    let workspace = workspace_with(json!(rows()).to_string());
    let (_held, nowhere) = closed_port();
    let ran = workspace.serve(&nowhere, &format!("{SHAREGPT} --model m --request-rate 2 --dry-run"));
    assert!(ran.exit == Some(0));
    assert!(ran.result.is_null());
    insta::assert_snapshot!(ran.stdout.replace(&nowhere, "URL"));
    let mock = Mock::healthy();
    assert!(workspace.serve(&mock.url, "--dry-run").stdout.contains("32/32.0/32"));
    assert!(mock.generations().is_empty());
}
